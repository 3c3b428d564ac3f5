"""Tools: from a function to a schema, and from a call to a result. Start with `call.py`."""
