"""An agent that does what each message says. Its effects and its gates are files in the folder BANK_FOLDER."""

import asyncio
import itertools
import os
from contextlib import asynccontextmanager
from pathlib import Path

from toolbind import RunnableConfig, ScriptedModel, create_agent, get_stream_writer, tool

_replies = itertools.count(1)


def folder():
    return Path(os.environ.get("BANK_FOLDER", "."))


@tool(approval=True, preview=lambda amount: f"Pay {amount} EUR")
def pay(amount: int) -> str:
    """Pay an amount."""
    with (folder() / "paid").open("a") as ledger:
        print(amount, file=ledger)
    return f"Paid {amount}"


@tool
async def hold(gate: str) -> str:
    """Wait until the file of this name exists."""
    get_stream_writer()("Holding")
    (folder() / f"at-{gate}").touch()
    while not (folder() / gate).exists():
        await asyncio.sleep(0.01)
    return "Held"


@tool
def whoami(config: RunnableConfig) -> str:
    """Name the user."""
    user = config["configurable"]["langgraph_auth_user"]
    return f"{user.identity} of {user['team']}"


def call(name, **args):
    return {"name": name, "args": args}


def reply(messages):
    """`pay 5 then 7` makes one call after the other, and `pay 5 and 7` both at once."""
    asked = max(index for index, message in enumerate(messages) if message.type == "human")
    results = [message.text for message in messages[asked:] if message.type == "tool"]
    match messages[asked].text.split(), len(results):
        case ["pay", first, "and", second], 0:
            return [call("pay", amount=int(first)), call("pay", amount=int(second))]
        case ["pay", amount, *_], 0:
            return call("pay", amount=int(amount))
        case ["pay", _, "then", amount], 1:
            return call("pay", amount=int(amount))
        case ["hold", gate], 0:
            return call("hold", gate=gate)
        case ["whoami"], 0:
            return call("whoami")
        case ["fail"], _:
            raise ValueError("No luck")
        case ["count"], _:
            return f"Reply {next(_replies)}"
    return " and ".join(results) or f"You said {messages[asked].text}"


graph = create_agent(ScriptedModel(reply), [pay, hold, whoami])


@asynccontextmanager
async def build(config):
    greeting = config["configurable"].get("greeting", "Hello")
    yield create_agent(ScriptedModel(lambda messages: f"{greeting} from {os.environ.get('BANK_NAME')}"))
