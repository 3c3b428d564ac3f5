"""Gemini's `generateContent`."""

from toolbind.models.protocols.gemini.decoder import Decoder
from toolbind.models.protocols.gemini.encoder import encode, is_gemini_3_or_later

__all__ = ["LABEL", "Decoder", "encode", "is_gemini_3_or_later"]

LABEL = "gemini"  # Stored with replay data, so it never changes
