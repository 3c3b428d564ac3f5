"""The places that keep a journal's records."""
