"""`wmcp` as a client: its commands beside the official Inspector's, and `check` beside itself."""

import functools
import json
from collections.abc import Callable, Iterator

from benchmarks.core import Bench, Row, check, milliseconds
from benchmarks.load import prose
from harness.sandbox import Argument, Sandbox

NEEDS = ["bench-driver", "inspector"]
PEER = "MCP Inspector"
# All servers are tried at once, so the ratio is 1 but for starting the processes.
AS_THE_SLOWEST = 0.8


def run(bench: Bench) -> Iterator[Row]:
    for count in (10, 1000):
        with bench.sandbox() as sandbox:
            child = ["bench-child", "handshake", str(count)]
            configure(sandbox, child, 1)
            last = f"echo_{count}"
            ours, theirs = bench.in_turn(
                timer(sandbox, last, "wmcp", "tools", "s0", "--json"),
                timer(sandbox, last, "mcp-inspector", "--cli", *child, "--method", "tools/list"),
                rounds=5,
            )
            yield Row(f"tools, {count:,} tools", "ms", ours, PEER, theirs)

    with bench.sandbox() as sandbox:
        child = ["bench-child", "handshake", "10"]
        configure(sandbox, child, 1)
        url = f"{sandbox.wmcp_http('--no-auth').url}/s0"
        # One argument of a command may have 128 kB.
        for case, size in (("20 B", 20), ("100 kB", 100_000)):
            text = prose(size).strip()
            arguments, result = json.dumps({"message": text}), json.dumps(text)
            call = ["--method", "tools/call", "--tool-name", "echo", "--tool-arg"]
            for way, name, target in (("stdio", "s0", child), ("HTTP", url, [url])):
                transport = ["--transport", way.lower()]
                inspector = ["mcp-inspector", "--cli", *target, *transport, *call]
                ours, theirs = bench.in_turn(
                    timer(sandbox, result, "wmcp", "call", name, "echo", arguments, "--json"),
                    timer(sandbox, result, *inspector, f"message={text}"),
                    rounds=5,
                )
                yield Row(f"call, {case}, {way}", "ms", ours, PEER, theirs)

    with bench.sandbox() as sandbox:
        configure(sandbox, ["sh", "-c", "sleep 0.5; exec bench-child handshake 10"], 20)
        twenty, one = bench.in_turn(
            timer(sandbox, "20 of 20 servers ok", "wmcp", "check"),
            timer(sandbox, "1 of 1 server", "wmcp", "check", "s0"),
            rounds=3,
        )
        case = "check, 20 servers that take 0.5 s to start"
        yield Row(case, "ms", twenty, "1 server", one, AS_THE_SLOWEST)


def configure(sandbox: Sandbox, command: list[str], servers: int) -> None:
    table = f'command = "{command[0]}"\nargs = {json.dumps(command[1:])}\n'
    config = "".join(f"[servers.s{number}]\n{table}" for number in range(servers))
    sandbox.write(".config/twmcp/config.toml", config)


def timer(sandbox: Sandbox, expected: str, *command: Argument) -> Callable[[], float]:
    def run_and_check() -> None:
        check(expected in sandbox.run(*command).stdout, f"the output of {command[:2]}")

    return functools.partial(milliseconds, run_and_check)
