"""What each released version stored, used by this one."""

import json
from collections.abc import Iterator

import pytest

from harness import TARGET, releases, stdio
from harness.releases import CLAUDE_JSON, FIXTURES, PROJECT, Home
from harness.sandbox import Sandbox

pytestmark = pytest.mark.needs("bubblewrap")
VERSIONS = sorted(path.stem for path in FIXTURES.iterdir())
FIRST_TOKEN = "NOTES_TOKEN=made-up-first-token"
every_version = pytest.mark.parametrize("home", VERSIONS, indirect=True)
since_projects = pytest.mark.parametrize("home", VERSIONS[1:], indirect=True)


@pytest.fixture
def home(request: pytest.FixtureRequest, sandbox: Sandbox) -> Iterator[Home]:
    home = Home(sandbox, TARGET / "debug")
    home.unpack(request.param)
    with releases.wiki():
        yield home


def servers(home: Home, path: str) -> stdio.Json:
    return dict(home.read(path)["mcpServers"])


@every_version
def test_its_entries_connect_with_its_sign_in_and_its_token(home: Home) -> None:
    for path in (".claude.json", ".cursor/mcp.json"):
        assert FIRST_TOKEN in home.launch(servers(home, path)["notes"]).call("env", {})
    assert home.launch(servers(home, ".cursor/mcp.json")["wiki"]).call("read", {}) == "a page"
    home.gateway()
    entry = servers(home, ".gemini/settings.json")["notes"]
    session, _ = releases.post(entry, "initialize", stdio.INITIALIZE)
    assert FIRST_TOKEN in releases.post(entry, "tools/call", {"name": "env"}, session)[1]


@every_version
def test_its_record_lets_a_rotation_and_an_uninstall_reach_every_file(home: Home) -> None:
    home.sandbox.write(".config/twmcp/secrets.env", "NOTES_TOKEN=made-up-second-token\n")
    home.run("twmcp sync")
    assert servers(home, ".claude.json")["notes"]["env"] == {"NOTES_TOKEN": "made-up-second-token"}
    assert "second" in home.launch(servers(home, ".cursor/mcp.json")["notes"]).call("env", {})
    home.run("twmcp sync --check")
    home.run("twmcp uninstall --yes")
    assert home.read(".claude.json") == CLAUDE_JSON
    left = [
        name for name in home.files() if not name.startswith((".local/", ".config/", ".cache/"))
    ]
    assert not [name for name in left if "notes" in home.files()[name]["text"]]


@every_version
def test_its_backups_bring_back_the_users_file(home: Home) -> None:
    home.sandbox.write(".claude.json", json.dumps(home.read(".claude.json") | {"numStartups": 8}))
    listed = home.run("twmcp restore claude-code --scope user --list").stdout.splitlines()
    oldest = [line.split()[0] for line in listed if ".claude.json" in line][-1]
    home.run(f"twmcp restore claude-code {oldest} --scope user")
    assert home.read(".claude.json") == CLAUDE_JSON | {"numStartups": 8}


@since_projects
def test_its_trust_its_hub_and_its_sessions_hold(home: Home) -> None:
    team = servers(home, f"{PROJECT}/.cursor/mcp.json")["db"]
    assert "DB_URL=made-up-billing-url" in home.launch(team).call("env", {})
    hub = home.launch(servers(home, ".qwen/settings.json")["wmcp"])
    assert "DB_URL=made-up-billing-url" in hub.call("db_env", {})
    home.gateway()
    [session] = (home.sandbox.home / ".local/state/twmcp/sessions").iterdir()
    entry = servers(home, ".gemini/settings.json")["notes"]
    assert FIRST_TOKEN in releases.post(entry, "tools/call", {"name": "env"}, session.name)[1]


@since_projects
def test_the_fields_that_it_set_aside_come_back(home: Home) -> None:
    home.run("twmcp enable spare")
    assert servers(home, ".cursor/mcp.json")["spare"]["autoApprove"] == ["echo"]
