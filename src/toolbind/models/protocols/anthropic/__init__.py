"""Anthropic's Messages API."""

from toolbind.models.protocols.anthropic.decoder import Decoder
from toolbind.models.protocols.anthropic.encoder import encode

__all__ = ["LABEL", "Decoder", "encode"]

LABEL = "anthropic"  # Stored with replay data, so it never changes
