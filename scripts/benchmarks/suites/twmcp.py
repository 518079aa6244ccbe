"""twmcp beside twmcp 1.3.0: whole commands, from start to exit."""

import itertools
import json
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.core import Bench, Row, check, milliseconds
from harness import tools
from harness.sandbox import Sandbox

NEEDS = ["twmcp-python"]
PEER = "twmcp 1.3.0"
ROUNDS = 9


def config(servers: int, revision: int) -> str:
    """Two stdio servers to each remote one, and every one with a secret."""
    local = 'command = "npx"\nargs = ["-y", "pkg-{0}@{1}"]\nenv = {{ API_KEY = "${{KEY}}" }}\n'
    remote = (
        'type = "http"\nurl = "https://example.com/{0}/{1}"\n'
        'headers = {{ Authorization = "Bearer ${{KEY}}" }}\n'
    )
    tables = (
        f"[servers.s{at}]\n" + (remote if at % 3 == 2 else local).format(at, revision)
        for at in range(servers)
    )
    return 'env_file = "secrets.env"\n' + "".join(tables)


def compiling(
    sandbox: Sandbox,
    command: list[str | Path],
    servers: int,
    *,
    changing: bool,
    extra: str = "",
    result: str = "project/.mcp.json",
) -> Callable[[], float]:
    """A timer of one compile, after a first that sets the scene."""
    sandbox.write(".config/twmcp/secrets.env", "KEY=0123456789abcdef\n")
    revisions = itertools.count() if changing else itertools.repeat(0)

    def once() -> float:
        revision = next(revisions)
        sandbox.write(".config/twmcp/config.toml", config(servers, revision) + extra)
        taken = milliseconds(lambda: sandbox.run(*command))
        written = json.loads((sandbox.home / result).read_text())["mcpServers"]
        check(len(written) == servers, "a server is missing")
        check(written["s0"]["args"][1] == f"pkg-0@{revision}", "a server is out of date")
        return taken

    once()
    return once


def beside(
    bench: Bench, servers: int, *, changing: bool, extra: str = "", in_git: bool = False
) -> list[float]:
    original = tools.install("twmcp-python") / "bin/twmcp"
    with bench.sandbox() as ours, bench.sandbox() as theirs:
        if in_git:
            ours.run("git", "init")
        return bench.in_turn(
            compiling(ours, ["twmcp", "compile", "--all"], servers, changing=changing, extra=extra),
            compiling(theirs, [original, "compile", "--all"], servers, changing=changing),
            rounds=ROUNDS if servers < 10_000 else 3,
        )


def large_file(bench: Bench) -> Row:
    """twmcp 1.3.0 cannot merge, so the peer is the least that a script would do."""
    history = [{"display": f"prompt {at} " * 8, "pastedContents": {}} for at in range(100)]
    state = {"projects": {f"/src/{at}": {"history": history} for at in range(320)}}
    rewrite = (
        "import json,sys; d=json.load(open(p:=sys.argv[1])); json.dump(d,open(p,'w'),indent=2)"
    )
    with bench.sandbox() as sandbox:
        path = sandbox.write(".claude.json", json.dumps(state, indent=2))
        command: list[str | Path] = ["twmcp", "compile", "claude-code", "--scope", "user"]
        python = tools.install("twmcp-python") / "bin/python"
        ours, theirs = bench.in_turn(
            compiling(sandbox, command, 10, changing=True, result=".claude.json"),
            lambda: milliseconds(lambda: sandbox.run(python, "-c", rewrite, path)),
            rounds=5,
        )
        case = f"merge into a {path.stat().st_size / 1e6:.0f} MB ~/.claude.json"
        return Row(case, "ms", ours, "Python's json, load and dump", theirs)


def importing(bench: Bench, servers: int) -> Row:
    entries = {f"s{at}": {"command": "npx", "env": {"API_KEY": f"k{at}"}} for at in range(servers)}
    original = tools.install("twmcp-python") / "bin/twmcp"
    with bench.sandbox() as sandbox:
        path = sandbox.write(".cursor/mcp.json", json.dumps({"mcpServers": entries}))

        def ours() -> float:
            for folder in (".config", ".local"):
                shutil.rmtree(sandbox.home / folder, ignore_errors=True)
            taken = milliseconds(lambda: sandbox.run("twmcp", "import"))
            dotenv = (sandbox.home / ".config/twmcp/secrets.env").read_text()
            check(len(dotenv.splitlines()) == servers, "a credential is missing")
            return taken

        mine, theirs = bench.in_turn(
            ours, lambda: milliseconds(lambda: sandbox.run(original, "extract", path)), rounds=5
        )
        return Row(f"import, {servers:,} servers", "ms", mine, f"{PEER} extract", theirs)


def other_commands(bench: Bench, servers: int) -> Iterator[Row]:
    """Each beside the nearest that twmcp 1.3.0 has, with what our stdout or stderr must hold."""
    original = tools.install("twmcp-python") / "bin/twmcp"
    last = f"s{servers - 1}"
    with bench.sandbox() as ours, bench.sandbox() as theirs:
        compiling(ours, ["twmcp", "compile", "--all"], servers, changing=True)()
        compiling(theirs, [original, "compile", "--all"], servers, changing=True)()

        def row(line: str, expected: str, nearest: str) -> Row:
            def mine() -> float:
                start = time.perf_counter()
                done = ours.run("twmcp", *line.split())
                taken = (time.perf_counter() - start) * 1000
                check(expected in done.stdout + done.stderr, f"{line} lacks {expected}")
                return taken

            our_time, their_time = bench.in_turn(
                mine, lambda: milliseconds(lambda: theirs.run(original, *nearest.split())), rounds=5
            )
            peer = PEER if line == nearest else f"{PEER} {nearest}"
            return Row(f"{line}, {servers:,} servers", "ms", our_time, peer, their_time)

        yield row("servers", last, "servers")
        yield row("extract .mcp.json", f"[servers.{last}]", "extract .mcp.json")
        yield row("compile --all --check", "", "compile --all --dry-run")
        ours.write(".config/twmcp/config.toml", config(servers, 2))
        yield row("compile --all --diff", f"@@ {last} @@", "compile --all --dry-run")
        yield row("restore claude-code", "Restored", "compile claude-code")


def run(bench: Bench) -> Iterator[Row]:
    for servers, changing, in_git, target in [
        (10, False, False, 20),
        (10, True, False, 20),
        (10, True, True, 20),
        (1_000, False, False, 3),
        (1_000, True, False, 3),
        (10_000, True, False, None),
    ]:
        ours, theirs = beside(bench, servers, changing=changing, in_git=in_git)
        change = "every file changes" if changing else "nothing changes"
        case = f"compile --all, {servers:,} servers, {change}" + ", in git" * in_git
        yield Row(case, "ms", ours, PEER, theirs, target)

    with bench.sandbox() as sandbox:
        agents = json.loads(sandbox.run("twmcp", "agents", "--json").stdout)
    named = "".join(f"[agents.{agent['name']}]\n" for agent in agents)
    ours, theirs = beside(bench, 50, changing=True, extra=named)
    case = f"compile --all, {len(agents)} agents, 50 servers, every file changes"
    yield Row(case, "ms", ours, f"{PEER}, 4 agents", theirs)
    yield large_file(bench)
    yield importing(bench, 10)
    yield importing(bench, 1_000)
    yield from other_commands(bench, 1_000)
