"""Homes as released versions left them.

Stored files and their names hold hashes of paths and URLs. So a home is always mounted at /home/me,
and its servers have fixed ports, in a network of its own.
"""

import contextlib
import json
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl
from urllib.request import Request, urlopen

from harness import ROOT, TARGET, network, stdio
from harness.sandbox import Sandbox, Service
from harness.stdio import Json

FIXTURES = ROOT / "fixtures/releases"
HOME = "/home/me"
PROJECT = "src/billing"
GATEWAY_PORT, WIKI_PORT = 18820, 18821
WIKI = f"http://127.0.0.1:{WIKI_PORT}"
WIKI_TOKEN = "made-up-wiki-token"

CLAUDE_JSON = {"numStartups": 7, "mcpServers": {"mine": {"command": "troublemaker"}}}
CONFIG = f"""env_file = "secrets.env"

[servers.notes]
command = "troublemaker"
env = {{ NOTES_TOKEN = "${{NOTES_TOKEN}}" }}

[servers.wiki]
url = "{WIKI}/mcp"
auth.oauth.client_id = "made-up-client"
"""
TEAM_FILE = '[servers.db]\ncommand = "troublemaker"\nenv = { DB_URL = "${DB_URL}" }\n'
LOCAL_LAYER = f"""
[servers.spare]
command = "troublemaker"

[projects."~/{PROJECT}"]
env_file = "billing.env"
"""


class Home:
    """A sandbox whose commands see it as /home/me, with the binaries of `folder` installed."""

    def __init__(self, sandbox: Sandbox, folder: Path) -> None:
        self.sandbox = sandbox
        installed = sandbox.home / ".local/bin"
        installed.mkdir(parents=True)
        for program in ("twmcp", "wmcp", "wmcp-http"):
            shutil.copy(folder / program, installed)
        shutil.copy(TARGET / "debug/examples/troublemaker", installed)
        (sandbox.home / PROJECT).mkdir(parents=True)
        self._mounted: list[str | Path] = [
            *("bwrap", "--die-with-parent", "--dev-bind", "/", "/", "--tmpfs", "/home"),
            *("--bind", sandbox.home, HOME, "--chdir", f"{HOME}/{PROJECT}"),
        ]
        self._env = {"HOME": HOME, "PATH": f"{HOME}/.local/bin:/usr/bin:/bin"}
        self._env |= {"MCP_PORT": str(GATEWAY_PORT), "BROWSER": "curl --location"}
        self.run("git init --quiet")

    def run(self, line: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        return self.sandbox.run(*self._mounted, *line.split(), env=self._env, check=check)

    def read(self, path: str) -> Any:  # noqa: ANN401
        return json.loads((self.sandbox.home / path).read_text())

    def launch(self, entry: Json) -> stdio.Client:
        """Starts an agent's entry as the agent would."""
        command = [*self._mounted, entry["command"], *entry.get("args", [])]
        return stdio.Client(self.sandbox.start(*command, env=self._env | entry.get("env", {})))

    def gateway(self) -> Service:
        return self.sandbox.serve(*self._mounted, "wmcp-http", port=GATEWAY_PORT, env=self._env)

    def files(self) -> dict[str, Json]:
        def is_stored(name: str) -> bool:
            is_gits = "/.git/" in name and not name.endswith("/.git/info/exclude")
            return not (is_gits or name.startswith(".local/bin/") or name.endswith(".log"))

        root = self.sandbox.home
        paths = {str(path.relative_to(root)): path for path in sorted(root.rglob("*"))}
        return {
            name: {"mode": f"{path.stat().st_mode & 0o777:o}", "text": path.read_text()}
            for name, path in paths.items()
            if path.is_file() and is_stored(name)
        }

    def unpack(self, version: str) -> None:
        for name, file in json.loads((FIXTURES / f"{version}.json").read_text()).items():
            self.sandbox.write(name, file["text"]).chmod(int(file["mode"], 8))


def post(entry: Json, method: str, params: Json, session: str = "") -> tuple[str, str]:
    """Sends a request to an agent's HTTP entry. Returns the session's id and the reply."""
    headers = entry["headers"] | {"Content-Type": "application/json", "Accept": "application/json"}
    headers |= {"Mcp-Session-Id": session} if session else {}
    with urlopen(Request(entry["url"], stdio.encode(method, params, 1), headers)) as response:
        return response.headers.get("Mcp-Session-Id", session), response.read().decode()


class _Wiki(BaseHTTPRequestHandler):
    """A server with one tool, and the issuer of the token that it wants."""

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        if path == "/authorization":
            asked = dict(parse_qsl(query))
            self.send_response(302)
            self.send_header("Location", f"{asked['redirect_uri']}?code=c&state={asked['state']}")
            return self.end_headers()
        metadata: Json = {f"{it}_endpoint": f"{WIKI}/{it}" for it in ("authorization", "token")}
        metadata |= {"issuer": WIKI, "code_challenge_methods_supported": ["S256"]}
        metadata |= {"resource": f"{WIKI}/mcp", "authorization_servers": [WIKI]}
        return self._reply(200 if ".well-known" in path else 405, metadata)

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/token":
            return self._reply(200, {"access_token": WIKI_TOKEN, "token_type": "Bearer"})
        if self.headers["Authorization"] != f"Bearer {WIKI_TOKEN}":
            return self._reply(401, {})
        message = json.loads(body)
        result = {
            "initialize": {"protocolVersion": stdio.HANDSHAKE, "capabilities": {"tools": {}}},
            "tools/list": {"tools": [{"name": "read", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": "a page"}]},
        }.get(message["method"], {})
        return self._reply(200, {"jsonrpc": "2.0", "id": message.get("id"), "result": result})

    def _reply(self, status: int, value: Json) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("WWW-Authenticate", "Bearer")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, *_: object) -> None:
        pass


@contextlib.contextmanager
def wiki() -> Iterator[None]:
    with ThreadingHTTPServer(("127.0.0.1", WIKI_PORT), _Wiki) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


def live_in(home: Home, has_projects: bool) -> None:
    """Makes a version store something of every kind that it knows."""
    write = home.sandbox.write
    write(".claude.json", json.dumps(CLAUDE_JSON))
    write(".config/twmcp/config.toml", CONFIG + (LOCAL_LAYER if has_projects else ""))
    write(".config/twmcp/secrets.env", "NOTES_TOKEN=made-up-first-token\n").chmod(0o600)
    if has_projects:
        write(".config/twmcp/billing.env", "DB_URL=made-up-billing-url\n").chmod(0o600)
        write(f"{PROJECT}/.twmcp.toml", TEAM_FILE)
        home.run("twmcp trust --yes")
    home.run("twmcp compile claude-code --scope user")
    home.run("twmcp compile cursor --scope user --via stdio")
    home.run("twmcp compile gemini-cli --scope user --via http")
    home.run("wmcp login wiki")
    home.launch(home.read(".cursor/mcp.json")["mcpServers"]["notes"]).request("tools/list")
    home.gateway()
    post(home.read(".gemini/settings.json")["mcpServers"]["notes"], "initialize", stdio.INITIALIZE)
    if has_projects:
        home.run("twmcp compile qwen-code --scope user --via hub")
        saved = home.read(".cursor/mcp.json")
        saved["mcpServers"]["spare"]["autoApprove"] = ["echo"]
        write(".cursor/mcp.json", json.dumps(saved))
        home.run("twmcp disable spare")


def main() -> None:
    network.isolate()
    with Sandbox([]) as sandbox, wiki():
        home = Home(sandbox, Path(sys.argv[1]))
        version = home.run("twmcp --version").stdout.split()[-1]
        live_in(home, has_projects=version != "0.1.0")
        FIXTURES.mkdir(exist_ok=True)
        (FIXTURES / f"{version}.json").write_text(json.dumps(home.files(), indent=1) + "\n")


if __name__ == "__main__":
    main()
