"""`wmcp serve` beside the official SDKs, and `compose` on a small pack beside a large one."""

import functools
import subprocess
from collections.abc import Callable, Iterator

from benchmarks.core import Bench, Row, check, milliseconds, processor_seconds
from benchmarks.load import SDK_ECHO, prose
from harness import tools
from harness.sandbox import Sandbox, stop
from harness.stdio import Client

NEEDS = ["rmcp", "typescript"]
# Both packs take one code path, so the ratio is 1 but for noise.
SAME_COST = 0.9


def run(bench: Bench) -> Iterator[Row]:
    with bench.sandbox() as sandbox:
        sdk = ["node", str(tools.javascript(SDK_ECHO))]
        commands = [["wmcp", "serve", "example"], ["rmcp-echo"], sdk]
        start, *starts = [functools.partial(first_listing, sandbox, it) for it in commands]
        # In pairs, since whoever follows Node finds the processor's caches cold.
        for peer, other, target in zip(("rmcp", "TypeScript SDK"), starts, (2, 100), strict=True):
            ours, theirs = bench.in_turn(start, other, rounds=21)
            yield Row("From spawn to tools/list", "ms", ours, peer, theirs, target)

        clients = [Client(sandbox.start(*command)) for command in commands]
        for case, size, calls in (("20 B", 20, 2000), ("1 MB", 1_000_000, 20)):
            text = prose(size)
            costs = [call_cost(it, "echo", {"message": text}, text, calls) for it in clients]
            ours, rust, node = bench.in_turn(*costs, rounds=3)
            yield Row(f"{case}: processor time", "µs", ours, "rmcp", rust)
            yield Row(f"{case}: processor time", "µs", ours, "TypeScript SDK", node)

        large, small = bench.in_turn(*(compose_cost(sandbox, it) for it in (1000, 10)), rounds=15)
        yield Row("compose, 1,000 prompts", "µs", large, "10 prompts", small, SAME_COST)


def first_listing(sandbox: Sandbox, command: list[str]) -> float:
    """Milliseconds. Finding the program on PATH is left out, since it would differ among them."""
    program = sandbox.which(command[0])
    processes: list[subprocess.Popen[bytes]] = []

    def start_and_list() -> None:
        processes.append(sandbox.start(program, *command[1:]))
        listed = Client(processes[0]).request("tools/list")["tools"]
        check(listed[0]["name"] == "echo", f"the tools of {command}")

    elapsed = milliseconds(start_and_list)
    stop(processes[0])
    return elapsed


def call_cost(
    client: Client, tool: str, arguments: dict[str, object], expected: str, calls: int
) -> Callable[[], float]:
    def microseconds() -> float:
        before = processor_seconds(client.process.pid)
        for _ in range(calls):
            check(client.call(tool, arguments) == expected, f"{tool} of {client.process.args!r}")
        return (processor_seconds(client.process.pid) - before) / calls * 1e6

    return microseconds


def compose_cost(sandbox: Sandbox, prompts: int) -> Callable[[], float]:
    body = prose(1000).strip()
    for number in range(prompts):
        sandbox.write(f"{prompts}/personas/role{number}.md", f"{number} {{{{stack}}}} {body}")
    pack = {"PERSONAS_DIR": str(sandbox.home / str(prompts))}
    client = Client(sandbox.start("wmcp", "serve", "personas", env=pack))
    arguments: dict[str, object] = {"persona": "role7", "args": {"stack": "Rust"}}
    return call_cost(client, "compose", arguments, f"7 Rust {body}", 500)
