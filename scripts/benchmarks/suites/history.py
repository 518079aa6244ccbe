"""What the history costs an opening and a call, and how quickly a full one is read."""

import functools
import json
from collections.abc import Iterator

from benchmarks.core import Bench, Row, check, milliseconds
from benchmarks.load import Endpoint, Load, authorization, measure, prose
from benchmarks.suites.stdio import echo_cost, first_listing
from harness.sandbox import Sandbox
from harness.stdio import Client

NEEDS = ["bench-driver"]
NAMES = [f"server{number}" for number in range(12)]
SERVERS = "".join(
    f'[servers.{name}]\ncommand = "bench-child"\nargs = ["handshake", "20"]\n' for name in NAMES
)
FULL_BYTES = 37_000_000
CHATTY = "[servers.chatty]\ncommand = 'sh'\nargs = ['-c', 'yes a line of stderr | head -9999 >&2']"


def run(bench: Bench) -> Iterator[Row]:
    with bench.sandbox() as sandbox:
        sandbox.write(".config/twmcp/config.toml", SERVERS + CHATTY)
        unlogged = ["--config", str(sandbox.write("unlogged.toml", f"log = false\n{SERVERS}"))]
        commands = [["wmcp", "serve", NAMES[0]], ["wmcp", "serve", NAMES[0], *unlogged]]

        openings = [functools.partial(first_listing, sandbox, it) for it in commands]
        bench.in_turn(*openings, rounds=1)
        ours, without = bench.in_turn(*openings, rounds=101)
        yield Row("From spawn to tools/list", "ms", ours, "log = false", without, 0.95)

        costs = [echo_cost(Client(sandbox.start(*it)), prose(20), 10_000) for it in commands]
        ours, without = bench.in_turn(*costs, rounds=9)
        yield Row("A call on stdio: processor time", "µs", ours, "log = false", without)
        yield Row("Added to a call", "µs", max(ours - without, 0.1), "the limit", 10, 1)

        fill(bench, sandbox)
        for arguments, expected in (
            (["status"], NAMES[-1]),
            (["log"], "chatty"),
            (["log", "--failed"], "died"),
            (["log", "chatty", "--agent", "nobody"], ""),
        ):
            read = functools.partial(reading, sandbox, arguments, expected)
            (took,) = bench.in_turn(read, rounds=11)
            yield Row(f"Full history: wmcp {' '.join(arguments)}", "ms", took, "the limit", 100, 1)


def fill(bench: Bench, sandbox: Sandbox) -> None:
    """Calls every server until old lines have to go, and then floods stderr."""
    service, headers = sandbox.wmcp_http(), authorization(sandbox)
    endpoints = [Endpoint(name, service, f"/{name}?agent=bench", headers) for name in NAMES]
    folder = sandbox.home / ".local/state/twmcp/activity"
    while True:
        for endpoint in endpoints:
            measure(sandbox, Load(20, 8), endpoint, 0.1)
        if bench.quick or sum(it.stat().st_size for it in folder.glob("events-*")) > FULL_BYTES:
            break
    for _ in range(1 if bench.quick else 6):
        sandbox.run("wmcp", "check", "chatty", check=False)
    statuses = json.loads(sandbox.run("wmcp", "status", "--json").stdout)
    check(all(it["calls"] for it in statuses if it["name"] in NAMES), "the counts of calls")


def reading(sandbox: Sandbox, arguments: list[str], expected: str) -> float:
    def read() -> None:
        check(expected in sandbox.run("wmcp", *arguments).stdout, f"wmcp {arguments}")

    return milliseconds(read)
