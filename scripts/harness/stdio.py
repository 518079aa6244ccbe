"""A plain MCP client on a process's pipes, one request at a time."""

import itertools
import json
import subprocess
from typing import Any

HANDSHAKE = "2025-11-25"
STATELESS = "2026-07-28"
CLIENT = {"name": "harness", "version": "1"}
INITIALIZE = {"protocolVersion": HANDSHAKE, "capabilities": {}, "clientInfo": CLIENT}
STATELESS_META = {
    "io.modelcontextprotocol/protocolVersion": STATELESS,
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": CLIENT,
}

Json = dict[str, Any]


def encode(method: str, params: Json | None = None, identity: int | str | None = None) -> bytes:
    """A request, or without `identity` a notification."""
    member = {} if identity is None else {"id": identity}
    message = {"jsonrpc": "2.0", **member, "method": method, "params": params or {}}
    return json.dumps(message, separators=(",", ":")).encode()


class Client:
    """Shakes hands with a process from `Sandbox.start`."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin
        assert process.stdout
        self.process = process
        self._input, self._output = process.stdin, process.stdout
        self._numbers = itertools.count(1)
        self.request("initialize", INITIALIZE)
        self._send(encode("notifications/initialized"))

    def request(self, method: str, params: Json | None = None) -> Json:
        """The result. An error raises, and notifications are skipped."""
        number = next(self._numbers)
        self._send(encode(method, params, number))
        for line in self._output:
            reply = json.loads(line)
            if reply.get("id") == number and "method" not in reply:
                if "error" in reply:
                    raise RuntimeError(f"{method}: {reply['error']}")
                return dict(reply["result"])
        raise RuntimeError(f"{self.process.args!r} ended without answering {method}")

    def call(self, tool: str, arguments: Json) -> str:
        """The text of a tool's result."""
        result = self.request("tools/call", {"name": tool, "arguments": arguments})
        if result.get("isError"):
            raise RuntimeError(f"{tool}: {result}")
        return str(result["content"][0]["text"])

    def _send(self, message: bytes) -> None:
        self._input.write(message + b"\n")
        self._input.flush()
