"""Openings with twelve real servers that are not the usual one: the first, one in a new worktree,
and one beside a hung server."""

import functools
import itertools
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.core import Bench, Row, check
from harness import processes, real_servers
from harness.sandbox import Sandbox, stop
from harness.stdio import Client

NEEDS = real_servers.NEEDS
CONFIG = ".config/twmcp/config.toml"
HUB = [["wmcp", "serve", "--all"]]
HUNG = '[servers.hung]\ncommand = "sleep"\nargs = ["600"]\n'


class Agent:
    """Starts every entry at once and lists its tools."""

    def __init__(self, sandbox: Sandbox, entries: list[list[str]], folder: Path) -> None:
        began = time.perf_counter()
        self.started = [sandbox.start(*it, stderr=subprocess.DEVNULL, cwd=folder) for it in entries]
        with ThreadPoolExecutor(len(entries)) as pool:
            lists = pool.map(lambda it: Client(it).request("tools/list")["tools"], self.started)
            self.tools = sum(map(len, lists))
        self.milliseconds = (time.perf_counter() - began) * 1000

    def family(self) -> list[int]:
        return list(processes.with_descendants([process.pid for process in self.started]))

    def megabytes(self) -> float:
        return sum(map(processes.proportional_megabytes, self.family()))

    def close(self) -> None:
        for process in self.started:
            stop(process)


def run(bench: Bench) -> Iterator[Row]:
    with bench.sandbox() as sandbox:
        entries = real_servers.entries(sandbox)
        tables = real_servers.tables(entries)
        sandbox.write(CONFIG, tables)
        for variables in real_servers.VARIABLES.values():
            sandbox.env |= variables
        git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.test"]
        sandbox.run(*git, "init")
        sandbox.run(*git, "commit", "--allow-empty", "-m", "Begin")

        commands = [[it["command"], *it["args"]] for it in entries.values()]
        direct = Agent(sandbox, commands, sandbox.project)
        direct_megabytes = direct.megabytes()
        direct.close()

        each = [["wmcp", "serve", name] for name in entries]
        first = Agent(sandbox, each, sandbox.project)
        check(len(first.family()) >= 2 * len(each), "a first opening has started too few servers")
        time.sleep(15 if bench.quick else 60)
        case = "wmcp serve NAME: memory a minute after a first opening"
        yield Row(case, "MB", first.megabytes(), "direct", direct_megabytes, 10)
        first.close()

        yield from worktrees(bench, sandbox, {"hub": HUB, "wmcp serve NAME": each})
        sandbox.write(CONFIG, tables + HUNG)
        yield beside_a_hung_server(bench, sandbox)


def worktrees(bench: Bench, sandbox: Sandbox, ways: dict[str, list[list[str]]]) -> Iterator[Row]:
    numbers = itertools.count()

    def opening(entries: list[list[str]], *, is_new: bool) -> float:
        folder = sandbox.home / f"task{next(numbers)}" if is_new else sandbox.project
        if is_new:
            sandbox.run("git", "worktree", "add", folder)
        agent = Agent(sandbox, entries, folder)
        check(agent.tools > 100, "an opening lacks tools")
        check(len(agent.family()) == len(entries), f"a server has started in {folder.name}")
        agent.close()
        return agent.milliseconds

    for way, entries in ways.items():
        turns = (functools.partial(opening, entries, is_new=it) for it in (True, False))
        new, warm = bench.in_turn(*turns, rounds=21)
        yield Row(f"{way}: until listed, in a new worktree", "ms", new, "warm + 50%", 1.5 * warm, 1)


def beside_a_hung_server(bench: Bench, sandbox: Sandbox) -> Row:
    def opening() -> float:
        agent = Agent(sandbox, HUB, sandbox.project)
        check(agent.tools > 100, "a hung server has cost the others' tools")
        agent.close()
        return agent.milliseconds

    opening()
    (later,) = bench.in_turn(opening, rounds=5)
    return Row("hub: a second opening with one hung server", "ms", later, "the budget", 50, 1)
