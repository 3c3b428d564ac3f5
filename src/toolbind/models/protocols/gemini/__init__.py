"""Gemini's `generateContent`."""

from toolbind.models.protocols.gemini.decoder import Decoder
from toolbind.models.protocols.gemini.encoder import encode, is_modern

__all__ = ["LABEL", "Decoder", "encode", "is_modern"]

LABEL = "gemini"  # Stored with replay data, so it never changes
