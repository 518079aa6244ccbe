"""twisp-mcp beside mcp-remote, each bridging stdio to the same server on loopback."""

import statistics
import time
from collections.abc import Iterator

from benchmarks.core import Bench, Row, check, milliseconds, resident_megabytes
from harness.sandbox import Argument, Sandbox, stop
from harness.stdio import Client

NEEDS = ["mcp-remote"]
MEASURES = [
    ("Start to the first tool list", "ms", 50),
    ("Sequential calls", "calls/s", 8),
    ("Memory after the calls", "MB", 20),
    ("One call of 1 MB", "ms", None),
]


def run(bench: Bench) -> Iterator[Row]:
    with bench.sandbox() as sandbox:
        url = f"{sandbox.wmcp_http().url}/example"
        sandbox.env["TWISP_MCP_BEARER_TOKEN"] = "token"
        ours: list[Argument] = ["twisp-mcp", "--mode", "cloud", "--account", "a", "--url", url]
        theirs: list[Argument] = ["mcp-remote", url, "--allow-http", "--transport", "http-only"]
        theirs += ["--silent", "--header", "Authorization: Bearer token"]
        rounds, seconds = (1, 0.3) if bench.quick else (5, 2)
        turns = [[measure(sandbox, it, seconds) for it in (ours, theirs)] for _ in range(rounds)]
    for index, (case, unit, target) in enumerate(MEASURES):
        mine, peer = (statistics.median(turn[side][index] for turn in turns) for side in (0, 1))
        yield Row(case, unit, mine, "mcp-remote", peer, target)


def measure(sandbox: Sandbox, command: list[Argument], seconds: float) -> list[float]:
    """One reading for each of MEASURES, from one process."""
    began = time.perf_counter()
    client = Client(sandbox.start(*command))
    tools = client.request("tools/list")["tools"]
    start = time.perf_counter() - began
    check(any(tool["name"] == "echo" for tool in tools), "the list lacks echo")

    def echo(message: str) -> None:
        check(client.call("echo", {"message": message}).endswith(message), "another echo")

    calls, began = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - began) < seconds:
        calls += 1
        echo(str(calls))
    memory = resident_megabytes(client.process.pid)
    large = milliseconds(lambda: echo("x" * 1_000_000))
    stop(client.process)
    return [start * 1000, calls / elapsed, memory, large]
