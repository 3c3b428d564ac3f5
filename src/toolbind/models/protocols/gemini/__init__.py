"""Gemini's `generateContent`."""

from toolbind.models.protocols.gemini.decoder import Decoder
from toolbind.models.protocols.gemini.encoder import encode

__all__ = ["LABEL", "Decoder", "encode"]

LABEL = "gemini"  # Stored with replay data, so it never changes
