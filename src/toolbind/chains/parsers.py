"""`StrOutputParser`: the step after a model that keeps only the reply's text."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator

from toolbind.concurrency.drivers import Driver
from toolbind.messages.types import BaseMessage
from toolbind.runtime.config import Config
from toolbind.runtime.invocations import observable, step_of
from toolbind.runtime.observe import is_watched
from toolbind.runtime.runnable import Runnable
from toolbind.util.ignored import warn_of_keywords


class StrOutputParser(Runnable[str | BaseMessage, str]):
    """A reply's text. In a stream, each piece of it as it comes."""

    def parse(self, text: str) -> str:
        return text

    @observable("parser")
    async def __invoke__(self, driver: Driver, input: str | BaseMessage, config: Config, **kwargs: object) -> str:
        if kwargs:
            warn_of_keywords(kwargs, "a parser reads only its input")
        return self.parse(_text_of(input))

    def __transform__(self, driver: Driver, chunks: AsyncIterator[object], config: Config) -> AsyncGenerator[str, None]:
        if not is_watched(config):
            return self.__texts(chunks)
        return step_of(self, driver, None, config, "parser").over(lambda: self.__texts(chunks))

    async def __texts(self, chunks: AsyncIterator[object]) -> AsyncGenerator[str, None]:
        async for chunk in chunks:
            text = self.parse(_text_of(chunk))
            if text:
                yield text


def _text_of(reply: object) -> str:
    if isinstance(reply, BaseMessage):
        return str(reply.text)
    if isinstance(reply, str):
        return reply
    raise TypeError(f"StrOutputParser takes a message or a string, not {type(reply).__name__}.")
