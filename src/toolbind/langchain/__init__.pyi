# To a type checker, the names that hand over LangChain's messages are the same as toolbind's own
from toolbind import *  # noqa: F403
from toolbind.langchain.adoption import from_langchain as from_langchain
from toolbind.langchain.wrappers import to_langchain as to_langchain
