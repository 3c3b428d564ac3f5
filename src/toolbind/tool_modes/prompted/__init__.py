"""Tool calling for models and servers that have none."""
