"""Tests against programs that we did not write. Run them with scripts/interop.

A test names its tools with `@pytest.mark.needs("codex")` and runs them, like our own binaries and
examples, by name: `sandbox.run("codex", "mcp", "list")`. Only the selected tests' tools are
installed; after that the whole session is confined to loopback.
"""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import ROOT, TARGET, network, tools
from harness.sandbox import Sandbox


def needs(test: pytest.Item) -> list[str]:
    return [name for mark in test.iter_markers("needs") for name in mark.args]


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--all-agents", action="store_true", help="also run the tests marked slow")
    parser.addoption("--shard", default="1/1", metavar="K/N", help="run only the Kth of N parts")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    has_all = config.getoption("--all-agents")
    shard, shards = map(int, config.getoption("--shard").split("/"))
    kept = [it for it in items if has_all or not it.get_closest_marker("slow")][shard - 1 :: shards]
    config.hook.pytest_deselected(items=[it for it in items if it not in kept])
    items[:] = kept


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session: pytest.Session) -> None:
    if session.config.option.collectonly:
        return
    build = ["cargo", "build", "--locked", "--bins", "--examples", "--target-dir", TARGET]
    subprocess.run(build, cwd=ROOT, check=True)
    for test in session.items:
        for name in needs(test):
            tools.search_path(name)
    network.isolate()


@pytest.fixture
def sandbox(request: pytest.FixtureRequest) -> Iterator[Sandbox]:
    """A scratch home, with the debug build, the test's tools and this Python on PATH."""
    ours = [TARGET / "debug", TARGET / "debug/examples"]
    theirs = [folder for name in needs(request.node) for folder in tools.search_path(name)]
    with Sandbox([*ours, *theirs, Path(sys.executable).parent]) as sandbox:
        yield sandbox
        # Pytest shows this when the test has failed.
        for log in sandbox.home.glob("*.log"):
            print(f"--- {log.name}\n{log.read_text(errors='replace')[-5000:]}")
