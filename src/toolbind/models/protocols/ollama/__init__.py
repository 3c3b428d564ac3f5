"""Ollama's native `/api/chat`."""

from toolbind.models.protocols.ollama.decoder import Decoder
from toolbind.models.protocols.ollama.encoder import encode

__all__ = ["LABEL", "Decoder", "encode"]

LABEL = "ollama"  # Stored with replay data, so it never changes
