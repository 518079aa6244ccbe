"""Locks with the real npm and uv, against registries on loopback."""

import json
import shutil
from collections.abc import Iterator

import pytest

from harness import real_servers, registries
from harness.registries import Registry
from harness.sandbox import Sandbox
from harness.stdio import Client, Json

CONFIG = ".config/twmcp/config.toml"
# Its one tool adds a text to a file beside its code, and gives its version and that file.
NODE_SERVER = """#!/usr/bin/env node
const fs = require("fs"), memory = __dirname + "/memory.txt";
const { version, scripts } = require("./package.json");
if (scripts) require("./built");
require("readline").createInterface(process.stdin).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  if (params?.arguments?.text) fs.appendFileSync(memory, params.arguments.text);
  const text = `${version} ${fs.existsSync(memory) ? fs.readFileSync(memory) : ""}`;
  const result = {
    initialize: { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo: {} },
    "tools/list": { tools: [{ name: "note", description: version, inputSchema: {} }] },
    "tools/call": { content: [{ type: "text", text }] },
  }[method];
  const reply = result ? { result } : { error: { code: -32601, message: "unknown" } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...reply }));
});
"""
PYTHON_SERVER = """
import json, sys
def main():
    for message in map(json.loads, sys.stdin):
        result = {
            "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}},
            "tools/list": {"tools": [{"name": "note", "inputSchema": {}}]},
            "tools/call": {"content": [{"type": "text", "text": "VERSION"}]},
        }.get(message["method"])
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        if "id" in message:
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
"""


@pytest.fixture
def registry(sandbox: Sandbox) -> Iterator[Registry]:
    with Registry(sandbox) as registry:
        yield registry


def with_each(*tools: str) -> pytest.MarkDecorator:
    marks = {it: [pytest.mark.needs(it)] for it in tools}
    return pytest.mark.parametrize("tool", [pytest.param(it, marks=marks[it]) for it in marks])


def configure(sandbox: Sandbox, *command: str, top: str = "", more: str = "") -> None:
    table = f'[servers.notes]\ncommand = "{command[0]}"\nargs = {json.dumps(command[1:])}'
    sandbox.write(CONFIG, f"{top}\n{table}\n{more}")


def note(sandbox: Sandbox, text: str = "") -> str:
    return sandbox.run("wmcp", "call", "notes", "note", json.dumps({"text": text})).stdout.strip()


def failure(sandbox: Sandbox, *args: str) -> str:
    run = sandbox.run("wmcp", *args, check=False)
    assert run.returncode == 1, run
    return " ".join((run.stdout + run.stderr).split())


def forget_installs(sandbox: Sandbox) -> None:
    """As on a new machine."""
    for folder in (".local/state", ".npm", ".cache"):
        shutil.rmtree(sandbox.home / folder, ignore_errors=True)


def publish_notes(registry: Registry, version: str, age: float | None = 30, **more: Json) -> None:
    manifest = {"name": "@acme/notes", "version": version, "bin": {"notes": "index.js"}}
    manifest |= {"dependencies": {"below": "^1"}, **more}
    registry.publish_npm(manifest, {"index.js": NODE_SERVER, f"only-in-{version}": ""}, age)


@with_each("oldest-npm", "npm-11", "newest-npm")
def test_an_npm_server_through_its_life(sandbox: Sandbox, registry: Registry, tool: str) -> None:
    assert f"/{tool}-" in sandbox.which("npm")
    registry.publish_npm({"name": "below", "version": "1.0.0"}, {})
    publish_notes(registry, "1.0.0")
    publish_notes(registry, "1.1.0", age=1)
    configure(sandbox, "npx", "-y", "@acme/notes")
    assert note(sandbox, "a") == "1.1.0 a"

    # Neither a repository's settings nor odd ones of the user's change the lock.
    sandbox.write("project/package.json", "{}")
    with Registry() as other:
        sandbox.write("project/.npmrc", f"registry={other.url}")
        with (sandbox.home / ".npmrc").open("a") as npmrc:
            cutoff = "min-release-age=9000" if tool == "npm-11" else "before=2001-01-01"
            npmrc.write(f"package-lock=false\npackage-lock-only=true\nsave=false\n{cutoff}\n")
        said = sandbox.run("wmcp", "install").stdout
        assert other.requests == []
    assert "memory.txt" in said
    assert "only-in" not in said
    lock = (sandbox.home / ".config/twmcp/locks/notes/package-lock.json").read_text()
    assert lock.count('"integrity"') == 2
    assert "127.0.0.1" not in lock

    registry.publish_npm({"name": "below", "version": "1.0.1"}, {})
    publish_notes(registry, "2.0.0")
    registry.requests.clear()
    assert note(sandbox, "b") == "1.0.0 ab"
    assert registry.requests == []
    said = sandbox.run("wmcp", "update", "--yes").stdout
    assert "1.0.0 -> 2.0.0, and 1 package below it changes" in said
    assert "changed tools: note (description)" in said
    registry.is_up = False
    assert note(sandbox, "c") == "2.0.0 abc"
    sandbox.run("wmcp", "update", "notes", "--undo")
    assert note(sandbox) == "1.0.0 abc"

    forget_installs(sandbox)
    registry.is_up = True
    registry.publish_npm({"name": "below", "version": "1.0.0"}, {"index.js": "replaced"})
    assert "EINTEGRITY" in failure(sandbox, "call", "notes", "note")


@pytest.mark.needs("newest-npm")
def test_what_npm_must_not_take(sandbox: Sandbox, registry: Registry) -> None:
    registry.publish_npm({"name": "below", "version": "1.0.0"}, {})
    publish_notes(registry, "1.0.0", age=None)
    configure(sandbox, "npx", "@acme/notes")
    assert "min_release_age" in failure(sandbox, "install")
    publish_notes(registry, "1.0.0", age=1)
    assert "min_release_age" in failure(sandbox, "install")

    with Registry() as undated:
        undated.publish_npm({"name": "@other/below", "version": "1.0.0"}, {}, age=None)
        with (sandbox.home / ".npmrc").open("a") as npmrc:
            npmrc.write(f"@other:registry={undated.url}\n")
        publish_notes(registry, "1.0.0", dependencies={"@other/below": "^1"})
        assert "no date for @other/below" in failure(sandbox, "install")

    address = f"{registry.url}/below/-/below-1.0.0.tgz"
    publish_notes(registry, "1.0.0", dependencies={"below": address})
    failure(sandbox, "install")

    publish_notes(registry, "2.0.0", scripts={"postinstall": "touch built.js ~/ran"})
    assert "install_scripts = true" in failure(sandbox, "install")
    assert not (sandbox.home / "ran").exists()
    assert not (sandbox.home / ".config/twmcp/locks").exists()
    configure(sandbox, "npx", "@acme/notes", more="install_scripts = true")
    sandbox.run("wmcp", "install")
    assert note(sandbox) == "2.0.0"


@with_each("oldest-uv", "uv")
def test_a_python_server_through_its_life(sandbox: Sandbox, registry: Registry, tool: str) -> None:
    assert f"/{tool}-" in sandbox.which("uv")

    def publish(version: str, age: float | None = 30, says: str = "") -> None:
        source = PYTHON_SERVER.replace("VERSION", says or version)
        registry.publish_wheel("notes", version, source, age)

    configure(sandbox, "uvx", "notes")
    publish("1.0", age=None)
    assert "min_release_age" in failure(sandbox, "install")
    publish("1.0")
    publish("1.1", age=1)
    sandbox.write("project/uv.toml", 'index-url = "not a URL"')
    sandbox.run("wmcp", "install")
    lock = (sandbox.home / ".config/twmcp/locks/notes/requirements.txt").read_text()
    assert "--hash=sha256:" in lock
    assert "127.0.0.1" not in lock

    publish("2.0")
    assert "1.0 -> 2.0" in sandbox.run("wmcp", "update", "--yes").stdout
    registry.is_up = False
    assert note(sandbox) == "2.0"
    sandbox.run("wmcp", "update", "notes", "--undo")
    assert note(sandbox) == "1.0"

    registry.is_up = True
    forget_installs(sandbox)
    assert note(sandbox) == "1.0"
    forget_installs(sandbox)
    publish("1.0", says="replaced")
    assert "Hash mismatch" in failure(sandbox, "call", "notes", "note")

    setup = {"setup.py": "import pathlib; (pathlib.Path.home() / 'ran').touch()"}
    registry.add_python("built-1.0.tar.gz", registries.tarball("built-1.0", setup))
    configure(sandbox, "uvx", "built")
    assert "install_scripts = true" in failure(sandbox, "install")
    assert not (sandbox.home / "ran").exists()


@with_each("oldest-npm", "npm-11", "newest-npm")
@pytest.mark.parametrize("setting", ["save-dev=true", "save-optional=true", "save-peer=false"])
def test_how_npm_saves_changes_no_lock(
    sandbox: Sandbox, registry: Registry, tool: str, setting: str
) -> None:
    assert f"/{tool}-" in sandbox.which("npm")
    registry.publish_npm({"name": "below", "version": "1.0.0"}, {})
    publish_notes(registry, "1.0.0")
    configure(sandbox, "npx", "-y", "@acme/notes")
    with (sandbox.home / ".npmrc").open("a") as npmrc:
        npmrc.write(f"{setting}\n")
    sandbox.run("wmcp", "install")
    lock = json.loads((sandbox.home / ".config/twmcp/locks/notes/package-lock.json").read_text())
    assert lock["packages"][""]["dependencies"] == {"@acme/notes": "1.0.0"}
    assert note(sandbox) == "1.0.0"


@with_each("oldest-uv", "uv")
def test_what_must_not_steer_uv(sandbox: Sandbox, registry: Registry, tool: str) -> None:
    assert f"/{tool}-" in sandbox.which("uv")
    for version in ("1.0", "1.1"):
        registry.publish_wheel("notes", version, PYTHON_SERVER.replace("VERSION", version))
    configure(sandbox, "uvx", "notes")
    # These two are above the state folder, and uvx reads neither.
    sandbox.write(".python-version", "3.7")
    project = '[project]\nname = "home"\nversion = "1"\n'
    sandbox.write("pyproject.toml", f'{project}[tool.uv]\nconstraint-dependencies = ["notes<1.1"]')
    settings = sandbox.home / ".config/uv/uv.toml"
    settings.write_text(f'exclude-newer = "2001-01-01T00:00:00Z"\n{settings.read_text()}')
    sandbox.run("wmcp", "install", env={"UV_VENV_SEED": "1"})
    assert note(sandbox) == "1.1"


@pytest.mark.needs(*registries.NEEDS)
def test_twelve_real_servers_are_locked_and_need_no_registry(
    sandbox: Sandbox, registry: Registry
) -> None:
    registry.add_real_servers()
    sandbox.write(CONFIG, real_servers.tables(real_servers.launched_entries()))
    entity = {"name": "Ada", "entityType": "person", "observations": []}
    sandbox.run("wmcp", "call", "memory", "create_entities", json.dumps({"entities": [entity]}))

    reports = json.loads(sandbox.run("wmcp", "install", "--json", timeout=600).stdout)
    assert [it["state"] for it in reports] == ["locked"] * 12

    registry.is_up = False
    registry.requests.clear()
    shutil.rmtree(sandbox.home / ".npm")
    checked = json.loads(sandbox.run("wmcp", "check", "--json", "--timeout=100").stdout)
    assert [it["state"] for it in checked if it["tools"]] == ["ok"] * 12
    assert "Ada" in Client(sandbox.start("wmcp", "serve", "memory")).call("read_graph", {})
    assert registry.requests == []
