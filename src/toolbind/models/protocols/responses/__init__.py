"""OpenAI's Responses API, used without state: the provider stores nothing, and reasoning travels encrypted."""

from toolbind.models.protocols.responses.decoder import Decoder
from toolbind.models.protocols.responses.encoder import encode

__all__ = ["LABEL", "Decoder", "encode"]

LABEL = "responses"  # Stored with replay data, so it never changes
