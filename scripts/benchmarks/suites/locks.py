"""From a start to its tool list: a locked server through wmcp, beside a warm npx or uvx."""

import statistics
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.core import Bench, Row, check, milliseconds, processor_ms
from harness import processes, real_servers, registries
from harness.registries import Registry
from harness.sandbox import Sandbox, stop
from harness.stdio import Client

NEEDS = registries.NEEDS
# How many times better than each launcher: at most 45% and 65% of npx, 100% and 75% of uvx.
TARGETS = {"npx": (2.23, 1.54), "uvx": (1.0, 1.34)}
QUICK = ["memory", "time"]


@dataclass(frozen=True)
class Start:
    """Of the process that was started and all below it, so wmcp counts too."""

    milliseconds: float
    processor_ms: float
    megabytes: float
    tools: int


def run(bench: Bench) -> Iterator[Row]:
    with bench.sandbox() as sandbox, Registry(sandbox) as registry:
        registry.add_real_servers()
        entries = real_servers.launched_entries()
        entries = {name: entries[name] for name in (QUICK if bench.quick else entries)}
        # Without this the catalog would answer, and nothing would start.
        tables = [
            real_servers.tables({name: it}) + "lazy = false\n" for name, it in entries.items()
        ]
        sandbox.write(".config/twmcp/config.toml", "".join(tables))
        for variables in real_servers.VARIABLES.values():
            sandbox.env |= variables
        sandbox.run("wmcp", "install", timeout=900)

        for launcher, targets in TARGETS.items():
            names = [name for name, it in entries.items() if it["command"] == launcher]
            columns = zip(*(compare(sandbox, registry, it) for it in names), strict=True)
            theirs, *ours = columns
            for state, starts in zip(("up", "down"), ours, strict=True):
                case = f"Median of {len(names)} {launcher} servers, registry {state}"
                yield from rows(case, starts, launcher, theirs, targets)


def compare(sandbox: Sandbox, registry: Registry, name: str) -> list[Start]:
    """The launcher, and ours with the registry up and down."""
    written, locked = real_servers.AS_IN_READMES[name], ["wmcp", "serve", name]
    registry.is_up = True
    # This fills the launcher's cache.
    start(sandbox, written)
    starts = [start(sandbox, written)]
    registry.requests.clear()
    for is_up in (True, False):
        registry.is_up = is_up
        starts.append(start(sandbox, locked))
    check(not registry.requests, f"{name} asked the registry")
    check(len({it.tools for it in starts}) == 1, f"the tools of {name}")
    return starts


def start(sandbox: Sandbox, command: list[str]) -> Start:
    process = sandbox.start(*command, stderr=subprocess.DEVNULL)
    tools: list[object] = []
    elapsed = milliseconds(lambda: tools.extend(Client(process).request("tools/list")["tools"]))
    family = processes.with_descendants([process.pid])
    processor = sum(map(processor_ms, family))
    megabytes = sum(map(processes.proportional_megabytes, family))
    stop(process)
    return Start(elapsed, processor, megabytes, len(tools))


def median(starts: tuple[Start, ...]) -> Start:
    return Start(
        statistics.median(it.milliseconds for it in starts),
        statistics.median(it.processor_ms for it in starts),
        statistics.median(it.megabytes for it in starts),
        starts[0].tools,
    )


def rows(
    case: str,
    all_ours: tuple[Start, ...],
    peer: str,
    all_theirs: tuple[Start, ...],
    targets: tuple[float, float],
) -> Iterator[Row]:
    ours, theirs = median(all_ours), median(all_theirs)
    time, memory = targets
    yield Row(f"{case}: time", "ms", ours.milliseconds, peer, theirs.milliseconds)
    yield Row(f"{case}: processor time", "ms", ours.processor_ms, peer, theirs.processor_ms, time)
    yield Row(f"{case}: memory", "MB", ours.megabytes, peer, theirs.megabytes, memory)
