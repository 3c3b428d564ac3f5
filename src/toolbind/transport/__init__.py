"""HTTP, for models and for tools that call a JSON API."""
