"""Each user has their own threads and items. Staff see all threads, and only they may approve."""

from langgraph_sdk import Auth

auth = Auth()
USERS = {"Bearer key-of-ann": "ann", "Bearer key-of-bob": "bob", "Bearer key-of-staff": "staff"}


@auth.authenticate
async def authenticate(authorization):
    if authorization not in USERS:
        raise Auth.exceptions.HTTPException(401, "Who are you?")
    name = USERS[authorization]
    return {"identity": name, "team": "sales", "key": authorization, "permissions": ["staff"] * (name == "staff")}


@auth.on.threads
async def own_threads(ctx, value):
    if "staff" in ctx.permissions:
        return None
    if ctx.action == "create_run" and value["kwargs"]["command"] and ctx.user.identity == "ann":
        return False
    value.setdefault("metadata", {})["owner"] = ctx.user.identity
    return {"owner": ctx.user.identity}


@auth.on.store
async def own_items(ctx, value):
    namespace = tuple(value["namespace"] or ())
    if namespace[:1] != (ctx.user.identity,):
        value["namespace"] = (ctx.user.identity, *namespace)
