"""Names that LangChain's and LangGraph's programs use in annotations, or to catch a signal."""

from __future__ import annotations

from typing import TypeAlias

from toolbind.control import GraphSignal
from toolbind.messages.convert import MessageLike, ModelInput
from toolbind.messages.types import BaseMessage
from toolbind.runtime.runnable import Runnable

MessageLikeRepresentation: TypeAlias = MessageLike
LanguageModelInput: TypeAlias = ModelInput
LanguageModelLike: TypeAlias = Runnable[ModelInput, BaseMessage | str]
RunnableSerializable = Runnable
GraphBubbleUp = GraphSignal
