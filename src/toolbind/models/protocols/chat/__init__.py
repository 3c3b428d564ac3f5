"""OpenAI's Chat Completions, as OpenAI and the many compatible servers speak it."""

from toolbind.models.protocols.chat.decoder import Decoder
from toolbind.models.protocols.chat.encoder import encode

__all__ = ["LABEL", "Decoder", "encode"]

LABEL = "chat"  # Stored with replay data, so it never changes
