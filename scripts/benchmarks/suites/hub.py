"""An agent's start with twelve real servers: directly, through the catalog, and through peers."""

import contextlib
import functools
import json
import os
import signal
import statistics
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from benchmarks.catalogs import SEARCHING_HUB, names_in, searching_hub
from benchmarks.core import Bench, Row, check, milliseconds
from harness import processes, real_servers, tools
from harness.sandbox import Sandbox, stop
from harness.stdio import Client, Json

NEEDS = [*real_servers.NEEDS, "lazy-mcp", "fastmcp"]
FASTMCP_SEARCH = Path(__file__).parents[1] / "peers/fastmcp_search.py"
BUDGET = "the budget"
QUERIES = [
    "read a file",
    "create a pull request",
    "post a message to a slack channel",
    "take a screenshot of the web page",
    "what time is it in Tokyo",
    "show the commit history",
    "search the pages of the workspace",
    "download a url as markdown",
    "remember a fact about an entity",
    "documentation of a library",
    "git_status",
]


@dataclass(frozen=True)
class Opening:
    milliseconds: float
    megabytes: float
    # Those that were started, and all below them.
    processes: int
    listings: list[list[Json]]

    @property
    def kilobytes(self) -> float:
        return sum(map(size, self.listings))


def run(bench: Bench) -> Iterator[Row]:
    with bench.sandbox() as sandbox:
        entries = real_servers.entries(sandbox)
        sandbox.write(".config/twmcp/config.toml", real_servers.tables(entries))
        # For the servers that are started directly.
        for variables in real_servers.VARIABLES.values():
            sandbox.env |= variables
        contenders = commands(sandbox, entries)
        # Fills the catalog, and the system's cache of files.
        warm = open_agent(sandbox, contenders["wmcp serve NAME"])
        listings = dict(zip(entries, warm.listings, strict=True))
        yield from openings(bench, sandbox, contenders)
        yield from calls(bench, sandbox, entries)
    yield from searches(bench, listings)


def commands(sandbox: Sandbox, entries: dict[str, Json]) -> dict[str, list[list[str]]]:
    """The entries of an agent's file, for each way to reach the servers."""
    wmcp = sandbox.which("wmcp")
    lazy = [
        {
            "name": name,
            "description": name,
            "command": [it["command"], *it["args"]],
            "env": it["env"],
        }
        for name, it in entries.items()
    ]
    lazy_file = sandbox.write("lazy.json", json.dumps({"servers": lazy}))
    # Its children get no PATH unless they are given one.
    on_path = {name: it | {"env": it["env"] | sandbox.env} for name, it in entries.items()}
    fast_file = sandbox.write("fast.json", json.dumps({"mcpServers": on_path}))
    python = tools.install("fastmcp") / "bin/python"
    return {
        "direct": [[it["command"], *it["args"]] for it in entries.values()],
        "lazy-mcp": [[sandbox.which("lazy-mcp"), "--config", str(lazy_file)]],
        "FastMCP": [[str(python), str(FASTMCP_SEARCH), str(fast_file)]],
        "hub, search": [[wmcp, *SEARCHING_HUB[1:]]],
        "hub, flat": [[wmcp, "serve", "--all"]],
        "wmcp serve NAME": [[wmcp, "serve", name] for name in entries],
    }


def openings(
    bench: Bench, sandbox: Sandbox, contenders: dict[str, list[list[str]]]
) -> Iterator[Row]:
    readings: dict[str, list[Opening]] = {name: [] for name in contenders}
    for _ in range(1 if bench.quick else 5):
        for name, entries in contenders.items():
            readings[name].append(open_agent(sandbox, entries))
    for name in ("hub, search", "hub, flat", "wmcp serve NAME"):
        started = {it.processes for it in readings[name]}
        check(started == {len(contenders[name])}, f"{name} has started a server")
    counts = [sum(map(len, readings[it][0].listings)) for it in ("hub, flat", "wmcp serve NAME")]
    check(counts[0] > 100 and counts[1] - counts[0] <= 1, f"the hub lacks tools: {counts}")

    for what, reading, unit, targets in (
        ("until listed", "milliseconds", "ms", (200, 15, 50)),
        ("memory", "megabytes", "MB", (80, 15, 20)),
        ("tool text", "kilobytes", "kB", (None, None, None)),
    ):
        median = {
            name: statistics.median(getattr(it, reading) for it in all_rounds)
            for name, all_rounds in readings.items()
        }
        of_direct, of_peer, each_of_direct = targets
        for ours, theirs, target in (
            ("hub, search", "direct", of_direct),
            ("hub, search", "lazy-mcp", of_peer),
            ("hub, search", "FastMCP", of_peer),
            ("hub, flat", "direct", None),
            ("wmcp serve NAME", "direct", each_of_direct),
        ):
            yield Row(f"{ours}: {what}", unit, median[ours], theirs, median[theirs], target)
    yield Row("hub, search: tool text", "kB", readings["hub, search"][0].kilobytes, BUDGET, 2, 1)


def open_agent(sandbox: Sandbox, entries: list[list[str]]) -> Opening:
    """Starts every entry at once and lists its tools, as agents do."""
    with ThreadPoolExecutor(len(entries)) as pool:
        began = time.perf_counter()
        started = [sandbox.start(*it, stderr=subprocess.DEVNULL) for it in entries]
        listings = list(pool.map(lambda it: Client(it).request("tools/list")["tools"], started))
        elapsed = (time.perf_counter() - began) * 1000
    family = processes.with_descendants([process.pid for process in started])
    megabytes = sum(map(processes.proportional_megabytes, family))
    # Peers start servers in groups of their own, and those would slow the next contender.
    for pid in processes.with_descendants([process.pid for process in started]):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    for process in started:
        stop(process)
    return Opening(elapsed, megabytes, len(family), listings)


def calls(bench: Bench, sandbox: Sandbox, entries: dict[str, Json]) -> Iterator[Row]:
    """Each budget is the direct figure and the allowance on top of it."""
    server, tool = "filesystem", "list_allowed_directories"
    direct = [entries[server]["command"], *entries[server]["args"]]
    wrapped = {"name": f"{server}_{tool}"}
    ways: dict[str, tuple[list[str], str, Json]] = {
        "direct": (direct, tool, {}),
        "hub, call": (SEARCHING_HUB, "call", wrapped),
        "hub, call_read": (SEARCHING_HUB, "call_read", wrapped),
        "hub, flat": (["wmcp", "serve", "--all"], f"{server}_{tool}", {}),
        "wmcp serve NAME": (["wmcp", "serve", server], tool, {}),
    }

    def open_client(way: str) -> Client:
        client = Client(sandbox.start(*ways[way][0], stderr=subprocess.DEVNULL))
        client.request("tools/list")
        return client

    def timed_call(way: str, client: Client) -> float:
        _, name, arguments = ways[way]
        return milliseconds(lambda: check("project" in client.call(name, arguments), way))

    def first_call(way: str) -> float:
        clients: list[Client] = []
        opening = milliseconds(lambda: clients.append(open_client(way)))
        elapsed = timed_call(way, clients[0])
        stop(clients[0].process)
        return elapsed + (opening if way == "direct" else 0)

    firsts = bench.in_turn(*(functools.partial(first_call, way) for way in ways), rounds=21)
    clients = {way: open_client(way) for way in ways}
    rounds = [[timed_call(way, clients[way]) for way in ways] for _ in range(500)]
    laters = [statistics.median(column) for column in zip(*rounds, strict=True)]
    for case, (theirs, *ours), allowance in (("first", firsts, 5), ("later", laters, 0.2)):
        for way, reading in zip(list(ways)[1:], ours, strict=True):
            beside = f"direct + {allowance} ms"
            yield Row(f"{way}: {case} call", "ms", reading, beside, theirs + allowance, 1)


def searches(bench: Bench, listings: dict[str, list[Json]]) -> Iterator[Row]:
    """Larger catalogs are the twelve servers several times over, under numbered names."""
    each = sum(map(len, listings.values()))
    for count in (500, 3000):
        copies = range(-(-count // each))
        servers = {f"{name}{copy}": it for copy in copies for name, it in listings.items()}
        case = f"{len(copies) * each:,} tools"
        with bench.sandbox() as sandbox, searching_hub(sandbox, servers) as hub:
            if count == 500:
                text = size(hub.request("tools/list")["tools"])
                yield Row(f"hub, search: tool text, {case}", "kB", text, BUDGET, 3, 1)
                continue
            asks = [functools.partial(hub.call, "search", {"query": it}) for it in QUERIES]
            first = milliseconds(asks[0])
            replies = [ask() for ask in asks]
            check(all(map(names_in, replies)), "a search has found nothing")
            later = statistics.median(milliseconds(ask) for ask in asks * 10)
            reply = statistics.median(len(it.encode()) for it in replies) / 1000
            yield Row(f"first search, which indexes {case}", "ms", first, BUDGET, 20)
            yield Row(f"a later search, {case}", "ms", later, BUDGET, 5, 1)
            yield Row(f"a search's reply, {case}", "kB", reply, BUDGET, 2, 1)


def size(listing: list[Json]) -> float:
    return len(json.dumps(listing, separators=(",", ":"), ensure_ascii=False).encode()) / 1000
