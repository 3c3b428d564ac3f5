"""The models behind an HTTP API."""
