"""A stdio server on the official Python SDK, written as its users write theirs."""

from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, Image, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel

server = MCPServer("python", version="1.2.3", instructions="Ask me about numbers.")


class Division(BaseModel):
    quotient: int
    remainder: int


class Person(BaseModel):
    name: str


@server.tool()
def divide(dividend: int, divisor: int) -> Division:
    """Divides whole numbers."""
    if not divisor:
        raise ToolError("cannot divide by zero")
    return Division(quotient=dividend // divisor, remainder=dividend % divisor)


@server.tool()
def picture() -> Image:
    return Image(data=bytes(range(256)) * 400, format="png")


def ask_name() -> Elicit[Person]:
    return Elicit("Who are you?", Person)


@server.tool()
def greet(person: Annotated[Person, Resolve(ask_name)]) -> str:
    """Asks in the way that works in both eras."""
    return f"Hello, {person.name}"


@server.tool()
async def greet_midway(context: Context) -> str:
    """Asks in the older way, which works only after a handshake."""
    answer = await context.elicit("Who are you?", Person)
    return f"Hello, {answer.data.name}"


@server.resource("notes://motto")
def motto() -> str:
    return "Naïve ✓"


@server.resource("notes://square/{number}")
def square(number: int) -> str:
    return str(number**2)


@server.prompt()
def explain(topic: str) -> str:
    return f"Explain {topic}."


server.run()
