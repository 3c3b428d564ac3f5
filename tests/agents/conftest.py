from support.running import invoke  # noqa: F401
