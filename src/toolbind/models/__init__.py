"""Chat models.

base.py         `BaseChatModel`: its fields, and what users call or override
turn.py         the path from `invoke` to a request and back
backend.py      what that path needs of a model
providers/      the backends behind an HTTP API, whose wire formats are in protocols/
local/          the backend that runs in this process
custom.py       the backend for a user's `_generate`
"""
