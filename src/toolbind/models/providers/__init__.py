"""The models behind an HTTP API.

To add a provider that speaks OpenAI's protocol, add a row to `PROVIDERS` in hosts.py. If it has habits that the
defaults do not cover, add a row to `_RULES` in ../profiles.py.

For a provider with an API of its own, do the same, and then:

1. Write its wire format in ../protocols/, as a module with `LABEL`, `encode` and `Decoder`.
2. Write a file like anthropic.py. It has an `HttpModel` with the provider's fields, and an `HttpBackend` that says
   which fields are sent, to which path, and with which headers.
3. Name the model's class in the provider's row, and export it from toolbind/__init__.py and .pyi.

The rest is shared: http.py has the two base classes, keys.py hides keys, planning.py fits a request to the model,
attempts.py sends it and retries it, decoding.py reads the reply, failures.py makes typed errors,
lessons.py learns from them, and presets.py has `init_chat_model`.
"""
