"""The real agents read what twmcp wrote and connect, and awkward secrets arrive intact."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import network
from harness.sandbox import Sandbox

WITNESS = Path(__file__).with_name("witness.py")
SERVERS = {"near", "far"}
# Every agent has a spelling for the first in an env value. The second makes most need wmcp.
SPELLABLE = r"""a$bc $& "q" 'r' #s %PATH% `t` $$ u$"""
EXPANDABLE = r"""$HOME ${HOME} ${env:HOME} {env:HOME} \$x \\ "q" \n"""


@dataclass(frozen=True)
class Scene:
    sandbox: Sandbox
    port: int
    # What the agent's shell has set.
    env: dict[str, str]

    def run(self, *command: str, **env: str) -> str:
        done = self.sandbox.run(*command, env=self.env | env, check=False)
        return re.sub(r"\x1b\[[0-9;]*m", "", done.stdout + done.stderr)

    def seen(self, key: str) -> list:
        lines = (self.sandbox.home / "seen").read_text().splitlines()
        return [record[key] for record in map(json.loads, lines) if key in record]


def connected_in(listing: str) -> set[str]:
    print(listing)
    return set(
        re.findall(r"\b(near|far)\b.*(?:[✓✔-] Connected|(?<=near |.far )connected)", listing)
    )


def claude_code(scene: Scene) -> set[str]:
    path = scene.sandbox.home / ".claude.json"
    state = json.loads(path.read_text()) if path.exists() else {}
    state["projects"] = {str(scene.sandbox.project): {"hasTrustDialogAccepted": True}}
    path.write_text(json.dumps(state))
    settings = '{"enableAllProjectMcpServers": true}'
    scene.sandbox.write("project/.claude/settings.local.json", settings)
    return connected_in(scene.run("claude", "mcp", "list"))


def copilot_cli(scene: Scene) -> set[str]:
    env = {
        "COPILOT_ALLOW_ALL": "true",
        "COPILOT_OFFLINE": "true",
        "COPILOT_MODEL": "m",
        "COPILOT_PROVIDER_BASE_URL": f"http://127.0.0.1:{scene.port}/v1",
    }
    print(scene.run("copilot", "-p", "hi", **env))
    return {name for name in SERVERS if any(f"{name}-wave" in it for it in scene.seen("offered"))}


def codex(scene: Scene) -> set[str]:
    process = scene.sandbox.start("codex", "app-server", env=scene.env)
    hello = {"clientInfo": {"name": "test", "version": "1"}}
    for number, (method, params) in enumerate(
        [("initialize", hello), ("mcpServerStatus/list", {})]
    ):
        request = {"id": number, "method": method, "params": params}
        process.stdin.write(json.dumps(request).encode() + b"\n")
        process.stdin.flush()
        reply = next(it for it in map(json.loads, process.stdout) if it.get("id") == number)
    print(reply)
    return {server["name"] for server in reply["result"]["data"] if "wave" in server["tools"]}


def gemini_cli(scene: Scene) -> set[str]:
    return connected_in(scene.run("gemini", "mcp", "list", GEMINI_CLI_TRUST_WORKSPACE="true"))


def qwen_code(scene: Scene) -> set[str]:
    scene.run("qwen", "mcp", "approve", "--all")
    return connected_in(scene.run("qwen", "mcp", "list"))


def opencode(scene: Scene) -> set[str]:
    return connected_in(scene.run("opencode", "mcp", "list"))


AGENTS: dict[str, Callable[[Scene], set[str]]] = {
    ask.__name__.replace("_", "-"): ask
    for ask in (claude_code, copilot_cli, codex, gemini_cli, qwen_code, opencode)
}


@pytest.mark.parametrize(
    ("flags", "secret"),
    [
        pytest.param("--via direct", SPELLABLE, id="direct"),
        pytest.param("--via direct --scope user", EXPANDABLE, id="direct-expandable"),
        pytest.param("--via stdio", SPELLABLE + EXPANDABLE, id="stdio"),
        pytest.param("--via http", SPELLABLE + EXPANDABLE, id="http"),
        pytest.param("--secrets reference", "a b#c'd", id="reference"),
    ],
)
@pytest.mark.parametrize("agent", [pytest.param(it, marks=pytest.mark.needs(it)) for it in AGENTS])
def test_agent_connects(sandbox: Sandbox, agent: str, flags: str, secret: str) -> None:
    port, log = network.free_port(), sandbox.write("seen", "")
    sandbox.serve("python", WITNESS, "http", log, port, port=port)
    refers = "reference" in flags
    argument = "plain" if refers else "${WITNESSED}"
    sandbox.write(".config/twmcp/secrets.env", f"WITNESSED='{secret}'\n")
    sandbox.write(
        ".config/twmcp/config.toml",
        f"""
        env_file = "secrets.env"
        # Codex's app-server reads no project's file.
        agents.codex.scope = "user"
        [servers.near]
        command = "python"
        args = ["{WITNESS}", "stdio", "{log}", "{argument}"]
        env.WITNESSED = "${{WITNESSED}}"
        [servers.far]
        url = "http://127.0.0.1:{port}/mcp"
        headers.X-Secret = "${{WITNESSED}}"
        tools = ["*"]
        """,
    )
    gateway = {"MCP_PORT": str(sandbox.wmcp_http().port)} if "http" in flags else {}
    print(sandbox.run("twmcp", "compile", agent, *flags.split(), env=gateway).stderr)
    scene = Scene(sandbox, port, {"WITNESSED": secret} if refers else {})

    assert AGENTS[agent](scene) == SERVERS
    assert set(scene.seen("env")) == set(scene.seen("header")) == {secret}
    assert set(scene.seen("argument")) == {"plain" if refers else secret}
    # An agent may rewrite its file. That must neither look like drift nor expose a secret.
    assert not sandbox.run("twmcp", "compile", agent, *flags.split(), "--diff", env=gateway).stdout
    for file in sandbox.project.rglob("*"):
        if file.is_file() and re.search("%PATH%|Bearer ", file.read_text()):
            assert 0 in {file.stat().st_mode & 0o077, file.parent.stat().st_mode & 0o077}


@pytest.mark.needs("claude-code", "copilot-cli", "codex")
def test_agents_list_every_server_of_the_example(sandbox: Sandbox) -> None:
    example = Path(__file__).parents[2] / "fixtures/example/config.toml"
    sandbox.write("project/.github/mcp.json", '{"mcpServers": {"team": {"command": "true"}}}')
    sandbox.write(".codex/config.toml", f'projects."{sandbox.project}".trust_level = "trusted"\n')
    sandbox.run("twmcp", "compile", "--all", "--config", example)
    for program in ("claude", "copilot", "codex"):
        listing = sandbox.run(program, "mcp", "list", env={"COPILOT_ALLOW_ALL": "true"}).stdout
        for name in ["github", "wiki", "time", *(["team"] if program == "copilot" else [])]:
            assert re.search(rf"^\W*{name}\b", listing, re.MULTILINE), listing


@pytest.mark.needs("codex")
@pytest.mark.parametrize("via", ["direct", "stdio", "http"])
@pytest.mark.parametrize("scope", ["project", "user"])
def test_codex_starts_after_import_and_compile(sandbox: Sandbox, via: str, scope: str) -> None:
    sandbox.write(
        ".codex/config.toml",
        f"""
        projects."{sandbox.project}".trust_level = "trusted"
        [mcp_servers]
        near.command = "true"
        far.url = "http://127.0.0.1:9/mcp"
        signed = {{ url = "http://127.0.0.1:9/mcp", auth = "oauth" }}
        """,
    )
    sandbox.run("twmcp", "import")
    sandbox.run("twmcp", "compile", "codex", "--via", via, "--scope", scope)
    listing = sandbox.run("codex", "mcp", "list").stdout
    for name in ["near", "far", "signed"]:
        assert re.search(rf"^{name}\b", listing, re.MULTILINE), listing


@pytest.mark.needs("copilot-cli")
def test_a_compile_for_claude_code_hides_nothing_from_copilot(sandbox: Sandbox) -> None:
    sandbox.write("project/.github/mcp.json", '{"mcpServers": {"team": {"command": "true"}}}')
    sandbox.write(".config/twmcp/config.toml", "[servers.mine]\ncommand = 'true'\n")
    sandbox.run("twmcp", "compile", "claude-code")
    listing = sandbox.run("copilot", "mcp", "list", env={"COPILOT_ALLOW_ALL": "true"}).stdout
    assert "team" in listing
    assert "mine" in listing
