"""The client that the conformance suite runs: an agent in front of `wmcp serve`.

It speaks only stdio, so all that the suite sees on HTTP is wmcp's own work. It knows no scenario:
it uses everything that the server lists, as a user would. With `--browse` it is the user's browser.
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path
from typing import Any

Json = dict[str, Any]

# Where the suite expects a client's metadata document to be.
METADATA_URL = "https://conformance-test.local/client-metadata.json"
STATELESS = "2026-07-28"
CAPABILITIES: Json = {"elicitation": {"form": {}}}
METHOD_NOT_FOUND = -32601
SAMPLES = {"number": 2, "integer": 3, "string": "text", "boolean": True}


class Agent:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdin
        assert process.stdout
        self._input, self._output = process.stdin, process.stdout
        self._numbers = itertools.count(1)
        self._meta: Json = {}

    def open(self, revision: str) -> Json:
        """The server's capabilities."""
        me = {
            "protocolVersion": revision,
            "clientInfo": {"name": "agent", "version": "1"},
        }
        if revision < STATELESS:
            result = self.request("initialize", **me, capabilities=CAPABILITIES)
            self.send(method="notifications/initialized")
        else:
            reserved = {**me, "clientCapabilities": CAPABILITIES}.items()
            self._meta = {"_meta": {f"io.modelcontextprotocol/{key}": it for key, it in reserved}}
            result = self.request("server/discover")
        return dict(result["capabilities"])

    def send(self, **message: object) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self._input, flush=True)

    def request(self, method: str, **params: object) -> Json:
        result = self._exchange(method, params)
        while result.get("resultType") == "input_required":
            answers = {key: accept(it) for key, it in result.get("inputRequests", {}).items()}
            state = {key: result[key] for key in result.keys() & {"requestState"}}
            result = self._exchange(method, {**params, **state, "inputResponses": answers})
        return result

    def _exchange(self, method: str, params: Json) -> Json:
        self.send(id=next(self._numbers), method=method, params=params | self._meta)
        for message in map(json.loads, self._output):
            if message.get("method") == "elicitation/create":
                self.send(id=message["id"], result=accept(message))
            elif message.get("error", {}).get("code") == METHOD_NOT_FOUND:
                # Some of the suite's servers list a tool and implement no call.
                return {}
            elif "error" in message:
                sys.exit(f"{method}: {message['error']}")
            elif "result" in message:
                return dict(message["result"])
        sys.exit(f"wmcp ended without answering {method}")


def accept(elicitation: Json) -> Json:
    return {"action": "accept", "content": fill_in(elicitation["params"]["requestedSchema"])}


def fill_in(schema: Json) -> Json:
    """A value for each simple property: its default, or else a sample."""
    return {
        name: field.get("default", SAMPLES[field["type"]])
        for name, field in schema.get("properties", {}).items()
        if field.get("type") in SAMPLES
    }


def use_everything(agent: Agent, context: Json) -> None:
    capabilities = agent.open(os.environ["MCP_CONFORMANCE_PROTOCOL_VERSION"])
    if "tools" in capabilities:
        tools = agent.request("tools/list")["tools"]
        samples = [{"name": it["name"], "arguments": fill_in(it["inputSchema"])} for it in tools]
        for call in context.get("toolCalls", samples):
            agent.request("tools/call", **call)
    if "resources" in capabilities:
        for resource in agent.request("resources/list")["resources"]:
            agent.request("resources/read", uri=resource["uri"])
    if "prompts" in capabilities:
        for prompt in agent.request("prompts/list")["prompts"]:
            agent.request("prompts/get", name=prompt["name"])


def server_operands(url: str, context: Json, home: Path) -> list[str]:
    """The bare URL, unless the suite may want a client that only a config can name."""
    if not os.environ["MCP_CONFORMANCE_SCENARIO"].startswith("auth/"):
        return [url]
    client = {key: context[key] for key in ("client_id", "client_secret") if key in context}
    client["client_metadata_url"] = METADATA_URL
    settings = "".join(f"auth.oauth.{key} = {json.dumps(it)}\n" for key, it in client.items())
    config = home / "config.toml"
    config.write_text(f'[servers.suite]\nurl = "{url}"\n{settings}')
    return ["suite", "--config", str(config)]


def main(url: str) -> None:
    context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    with tempfile.TemporaryDirectory() as home:
        command = ["wmcp", "serve", *server_operands(url, context, Path(home))]
        env = {**os.environ, "HOME": home, "BROWSER": f"python {__file__} --browse"}
        pipe = subprocess.PIPE
        with subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, text=True) as process:
            use_everything(Agent(process), context)


if __name__ == "__main__":
    if sys.argv[1] == "--browse":
        urllib.request.urlopen(sys.argv[2]).close()
    else:
        main(sys.argv[1])
