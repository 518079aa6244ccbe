"""Real agents keep a tool denied, whichever of them the rule was written for."""

import json

import pytest

from harness.agents import Call, call_tools
from harness.sandbox import Sandbox

FILES = {
    "claude-code": ".claude.json",
    "gemini-cli": ".gemini/settings.json",
    "opencode": ".config/opencode/opencode.json",
}
SERVERS = ["mine", "theirs", "later"]


def deny(sandbox: Sandbox, agent: str, server: str, in_project: bool = False) -> None:
    """Writes the agent's own rule against that server's `get-env`."""
    path, rule = {
        "claude-code": (
            "project/.claude/settings.json" if in_project else ".claude/settings.json",
            json.dumps({"permissions": {"deny": [f"mcp__{server}__get-env"]}}),
        ),
        "gemini-cli": (
            "project/.gemini/settings.json",
            json.dumps({"tools": {"exclude": [f"mcp_{server}_get-env"]}}),
        )
        if in_project
        else (
            ".gemini/policies/mine.toml",
            f'[[rule]]\nmcpName = "{server}"\ntoolName = "get-env"\n'
            'decision = "deny"\npriority = 9\n',
        ),
        "opencode": (
            "project/opencode.json" if in_project else FILES["opencode"],
            json.dumps({"permission": {f"{server}_get-e*": "deny"}}),
        ),
    }[agent]
    sandbox.write(path, rule)


def marks(agent: str) -> list[pytest.MarkDecorator]:
    return [pytest.mark.needs(agent), *([] if agent == "claude-code" else [pytest.mark.slow])]


@pytest.mark.needs("server-everything")
@pytest.mark.parametrize("agent", [pytest.param(it, marks=marks(it)) for it in FILES])
def test_a_deny_rule_holds_in_every_agent_and_in_the_hub(sandbox: Sandbox, agent: str) -> None:
    command = json.dumps(sandbox.which("mcp-server-everything"))
    tables = [f"[servers.{name}]\ncommand = {command}\n" for name in SERVERS]
    sandbox.write(".config/twmcp/config.toml", 'scope = "user"\n' + "".join(tables))
    sandbox.run("git", "init", "-q")
    deny(sandbox, agent, "mine")
    deny(sandbox, "opencode" if agent == "claude-code" else "claude-code", "theirs")
    sandbox.run("twmcp", "import")
    sandbox.run("twmcp", "compile", agent, "--via", "direct")
    settings = json.loads((sandbox.home / FILES[agent]).read_text())
    own_entry = settings.get("mcpServers", settings.get("mcp"))["mine"]
    assert "mcp-server-everything" in json.dumps(own_entry["command"])

    echoes = [Call(name, "echo", {"message": name}) for name in SERVERS]
    run = call_tools(sandbox, agent, [*echoes, *(Call(name, "get-env") for name in SERVERS)])
    assert [answer is not None for answer in run.answers] == [True] * 3 + [False, False, True]

    # As in a repository that is cloned after the compile.
    sandbox.run("twmcp", "compile", agent, "--via", "hub")
    deny(sandbox, agent, "later", in_project=True)
    calls = [Call("wmcp", "later_echo", {"message": "hi"}), Call("wmcp", "later_get_env")]
    run = call_tools(sandbox, agent, calls)
    assert "hi" in run.answer(0)
    assert run.answers[1] is None
