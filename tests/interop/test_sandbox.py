"""The manual's recipes, with the real servers, locked and confined."""

import json
import re
import socket
import ssl
import sys
import threading
import tomllib
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from harness import ROOT, TARGET, real_servers, registries, tools
from harness.registries import Registry
from harness.sandbox import Sandbox
from harness.stdio import Client, Json

NEEDS = ["bubblewrap", *registries.NEEDS]
pytestmark = pytest.mark.needs(*NEEDS)

CONFIG = ".config/twmcp/config.toml"
PAGE = "<html><title>Stand-in</title><body><h1>News</h1><p>A stand-in answers.</p></body></html>"
ANSWERS: dict[str, Json] = {
    "api.github.com": {"total_count": 4242, "incomplete_results": False, "items": []},
    "slack.com": {"ok": True, "channels": [{"name": "stand-in"}]},
    "api.notion.com": {"object": "user", "name": "stand-in"},
    "context7.com": {"results": [{"id": "/a/b", "title": "stand-in", "description": ""}]},
}
# The port of playwright's recipe. The tests have a network of their own.
PORT = 3000


def recipes() -> dict[str, str]:
    """For each server, the lines that the manual adds to its table."""
    manual = (ROOT / "docs/sandbox.md").read_text().partition("## Recipes")[2]
    block = manual.partition("```toml\n")[2].partition("```")[0]
    return dict(re.findall(r"^\[servers\.(.*)\]\n((?:.+\n)+)", block, re.MULTILINE))


class StandIn(BaseHTTPRequestHandler):
    """A web site, and the user's own proxy, which answers in place of every host over TLS."""

    protocol_version = "HTTP/1.1"
    tls: ssl.SSLContext
    connection: socket.socket

    def do_CONNECT(self) -> None:
        self.send_response(200)
        self.end_headers()
        with self.tls.wrap_socket(self.connection, server_side=True) as inner:
            StandIn(inner, self.client_address, self.server)
        self.close_connection = True

    def do_GET(self) -> None:
        answer = ANSWERS.get(self.headers["Host"])
        body = (json.dumps(answer) if answer else PAGE).encode()
        self.send_response(404 if self.path == "/robots.txt" else 200)
        self.send_header("Content-Type", "application/json" if answer else "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


@pytest.fixture(scope="module")
def home() -> Iterator[Sandbox]:
    """One for all tests, since it holds their installs."""
    theirs = [folder for name in NEEDS for folder in tools.search_path(name)]
    with Sandbox([TARGET / "debug", *theirs, Path(sys.executable).parent]) as home:
        home.write(".gitconfig", "[user]\nname = Ada\nemail = ada@example.com\n")
        home.write(".ssh/id", "private")
        home.run("git", "init", "--initial-branch=main")
        home.run("git", "commit", "--allow-empty", "--message=First")

        certificate, key = home.home / "stand-in.pem", home.home / "stand-in.key"
        names = ",".join(f"DNS:{it}" for it in [*ANSWERS, "docs.python.org"])
        request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=stand-in"]
        request += ["-addext", f"subjectAltName={names}"]
        home.run("openssl", *request, "-out", certificate, "-keyout", key)
        StandIn.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        StandIn.tls.load_cert_chain(certificate, key)
        home.env |= dict.fromkeys(["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"], str(certificate))
        home.env |= {"HTTPS_PROXY": f"http://127.0.0.1:{PORT}", "NO_PROXY": "127.0.0.1"}

        with ThreadingHTTPServer(("127.0.0.1", PORT), StandIn) as web, Registry(home) as registry:
            threading.Thread(target=web.serve_forever, args=[0.05], daemon=True).start()
            registry.add_real_servers()
            yield home
            web.shutdown()


def configure(home: Sandbox, name: str, more: str = "") -> None:
    home.write(CONFIG, real_servers.tables({name: real_servers.launched_entries()[name]}) + more)


def confine(home: Sandbox, name: str) -> None:
    """The install's own trial of the server is confined too."""
    configure(home, name, recipes()[name])
    home.run("wmcp", "install", timeout=300)


def serve(home: Sandbox, name: str, cwd: Path | None = None) -> Client:
    return Client(home.start("wmcp", "serve", name, cwd=cwd))


def test_every_real_server_has_a_recipe() -> None:
    assert recipes().keys() == real_servers.AS_IN_READMES.keys()
    assert all(tomllib.loads(lines)["sandbox"] for lines in recipes().values())


THOUGHT = {"thought": "a", "thoughtNumber": 1, "totalThoughts": 1, "nextThoughtNeeded": False}


@pytest.mark.parametrize(
    ("name", "tool", "arguments", "expected"),
    [
        ("time", "get_current_time", {"timezone": "Asia/Tokyo"}, "+09:00"),
        ("sequential-thinking", "sequentialthinking", THOUGHT, "thoughtHistoryLength"),
        ("everything", "get-env", {}, "twmcp/homes/"),
        ("github", "search_repositories", {"query": "a"}, "4242"),
        ("slack", "slack_list_channels", {}, "stand-in"),
        ("notion", "API-get-self", {}, "stand-in"),
        ("context7", "resolve-library-id", {"libraryName": "a", "query": "a"}, "stand-in"),
        pytest.param(
            "playwright",
            "browser_navigate",
            {"url": f"http://localhost:{PORT}/"},
            "Page Title: Stand-in",
            marks=pytest.mark.needs("chromium"),
        ),
    ],
)
def test_a_recipe(home: Sandbox, name: str, tool: str, arguments: Json, expected: str) -> None:
    confine(home, name)
    assert expected in home.run("wmcp", "call", name, tool, json.dumps(arguments)).stdout


def test_filesystem_has_the_project_and_no_more(home: Sandbox) -> None:
    # By itself it would serve the whole home.
    entry = real_servers.launched_entries()["filesystem"]
    entry["args"] = [*entry["args"], str(home.home)]
    table = real_servers.tables({"filesystem": entry})
    key = {"path": str(home.home / ".ssh/id")}
    home.write(CONFIG, table)
    home.run("wmcp", "install", timeout=300)
    assert (
        home.run("wmcp", "call", "filesystem", "read_file", json.dumps(key)).stdout == "private\n"
    )

    home.write(CONFIG, table + recipes()["filesystem"])
    server = serve(home, "filesystem")
    server.call("write_file", {"path": str(home.project / "written"), "content": "text"})
    assert (home.project / "written").read_text() == "text"
    with pytest.raises(RuntimeError, match="is sandboxed"):
        server.call("read_file", key)


def test_git_commits_in_a_checkout_and_in_a_linked_worktree(home: Sandbox) -> None:
    confine(home, "git")
    linked = home.home / "linked"
    home.run("git", "worktree", "add", linked)
    for folder in (home.project, linked):
        (folder / "new").write_text(folder.name)
        server, repository = serve(home, "git", folder), {"repo_path": str(folder)}
        server.call("git_add", {**repository, "files": ["new"]})
        server.call("git_commit", {**repository, "message": folder.name})
        last = home.run("git", "log", "-1", "--format=%an %s", cwd=folder).stdout
        assert last == f"Ada {folder.name}\n"


def test_memory_keeps_what_it_knew(home: Sandbox) -> None:
    def remember(name: str) -> None:
        entities = [{"name": name, "entityType": "person", "observations": []}]
        home.run("wmcp", "call", "memory", "create_entities", json.dumps({"entities": entities}))

    configure(home, "memory")
    remember("Ada")
    home.run("wmcp", "install", timeout=300)
    saved = re.search(r"it has saved (\S+),", home.run("twmcp", "sandbox", "memory").stderr)
    assert saved
    moved = home.home / ".local/share/memory/memory.jsonl"
    moved.parent.mkdir(parents=True)
    Path(saved[1]).rename(moved)

    configure(home, "memory", recipes()["memory"])
    assert "has saved" not in home.run("twmcp", "sandbox", "memory").stderr
    remember("Grace")
    assert [json.loads(it)["name"] for it in moved.read_text().splitlines()] == ["Ada", "Grace"]


def test_fetch_reads_its_sites_and_is_told_how_to_get_another(home: Sandbox) -> None:
    confine(home, "fetch")
    # As on a machine whose Node is the system's.
    home.run("twmcp", "sandbox", "fetch", "--read", tools.install("node"))
    server = serve(home, "fetch")
    assert "A stand-in answers." in server.call("fetch", {"url": "https://docs.python.org/3/"})

    other = ["wmcp", "call", "fetch", "fetch", json.dumps({"url": "https://slack.com/"})]
    remedy = re.search(r"`(twmcp sandbox .*)`", home.run(*other, check=False).stderr)
    assert remedy
    home.run(*remedy[1].split())
    assert "channels" in home.run(*other).stdout
