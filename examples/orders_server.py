"""An MCP server with 50 made-up orders, written with the official SDK. code_mode.py starts it."""

import random
from typing import Literal

from mcp.server import MCPServer
from pydantic import BaseModel

server = MCPServer("orders", log_level="WARNING")


class Line(BaseModel):
    product: str
    quantity: int
    cents_each: int


class Order(BaseModel):
    id: int
    status: Literal["open", "shipped", "returned"]
    city: str
    lines: list[Line]


def make_order(id):
    dice = random.Random(id)
    products = dice.sample(["kettle", "lamp", "rug", "stool", "teapot", "vase"], dice.randint(1, 4))
    lines = [Line(product=each, quantity=dice.randint(1, 5), cents_each=dice.randint(500, 9000)) for each in products]
    status = dice.choice(["open", "shipped", "returned"])
    return Order(id=id, status=status, city=dice.choice(["Lyon", "Oslo", "Porto", "Seoul"]), lines=lines)


ORDERS = {id: make_order(id) for id in range(1001, 1051)}


@server.tool()
def list_orders() -> list[int]:
    """List the ids of all orders."""
    return list(ORDERS)


@server.tool()
def get_order(id: int) -> Order:
    """Look up one order."""
    return ORDERS[id]


if __name__ == "__main__":
    server.run()
