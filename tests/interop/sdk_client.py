"""Drives the official TypeScript clients through sdk-client.ts."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness import tools
from harness.sandbox import Sandbox

STATELESS = "client-2-stateless"
CLIENTS = ["sdk-1", "client-2", STATELESS]


@dataclass
class Outcome:
    result: Any = None
    error: dict[str, Any] | None = None
    progress: list[float] = field(default_factory=list)
    asked: list[dict[str, Any]] = field(default_factory=list)
    """The sampling and elicitation requests that the client answered meanwhile."""

    @property
    def text(self) -> str:
        assert self.error is None
        return "\n".join(item["text"] for item in self.result["content"])


class SdkClient:
    """Connects to a command on stdio, or to a URL; one that ends in /sse means legacy SSE."""

    def __init__(
        self, sandbox: Sandbox, client: str, server: str | list[str], token: str | None = None
    ) -> None:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        target = "url" if isinstance(server, str) else "command"
        plan = json.dumps({"client": client, target: server, "headers": headers})
        script = tools.javascript(Path(__file__).with_name("sdk-client.ts"))
        self._process = sandbox.start("node", script, plan)

    def __call__(self, method: str, params: object = None) -> Outcome:
        self._process.stdin.write(json.dumps({"method": method, "params": params}).encode() + b"\n")
        self._process.stdin.flush()
        line = self._process.stdout.readline()
        assert line, "the client could not connect"
        return Outcome(**json.loads(line))

    def call(self, tool: str, /, **arguments: object) -> Outcome:
        return self("callTool", {"name": tool, "arguments": arguments})
