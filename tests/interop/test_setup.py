"""`twmcp setup` on a home with three real agents, twelve real servers and two repositories."""

import json
import time
from pathlib import Path

import pytest

from harness import real_servers, registries
from harness.agents import Call, call_tools
from harness.registries import Registry
from harness.sandbox import Sandbox
from harness.stdio import Json

GITHUB_TOKEN = "ghp_4f9a1c77e0b24d58aa01bc3de5f6a7b8c9d0"
SECRETS = [GITHUB_TOKEN, real_servers.VARIABLES["slack"]["SLACK_BOT_TOKEN"]]
AGENTS_FILES = [".claude.json", ".codex/config.toml", ".gemini/settings.json"]


def as_codex_has(servers: dict[str, Json]) -> str:
    return real_servers.tables(servers).replace("[servers.", "[mcp_servers.")


def move_in(sandbox: Sandbox) -> tuple[Path, Path]:
    """Ten servers are the user's, spread over the agents, and each repository has one more."""
    entries = real_servers.launched_entries()
    entries["github"]["env"] = {"GITHUB_PERSONAL_ACCESS_TOKEN": GITHUB_TOKEN}

    def some(*names: str) -> dict[str, Json]:
        return {name: entries[name] for name in names}

    billing, search = (sandbox.write(f"{it}/README", it).parent for it in ("billing", "search"))
    for folder in billing, search:
        sandbox.run("git", "init", "--initial-branch", f"main-of-{folder.name}", cwd=folder)
    claude = {
        "mcpServers": some("github", "everything", "memory", "context7"),
        "projects": {str(billing): {"mcpServers": some("git")}},
    }
    sandbox.write(".claude.json", json.dumps(claude))
    rules = {"permissions": {"deny": ["mcp__everything__get-env"]}}
    sandbox.write(".claude/settings.json", json.dumps(rules))
    sandbox.write(".codex/config.toml", as_codex_has(some("time", "slack", "fetch")))
    gemini = some("notion", "playwright", "sequential-thinking", "memory")
    gemini["memory"] = {**gemini["memory"], "excludeTools": ["delete_entities"]}
    sandbox.write(".gemini/settings.json", json.dumps({"mcpServers": gemini}))
    sandbox.write("search/.gemini/settings.json", json.dumps({"mcpServers": some("filesystem")}))
    return billing, search


@pytest.mark.needs("claude-code", "codex", "gemini-cli", *registries.NEEDS)
def test_after_setup_every_agent_calls_tools_without_the_registry(sandbox: Sandbox) -> None:
    billing, search = move_in(sandbox)
    with Registry(sandbox).add_real_servers() as registry:
        for folder in billing, search:
            began = time.monotonic()
            done = sandbox.run("twmcp", "setup", "--yes", cwd=folder, timeout=900)
            said = done.stdout + done.stderr
            print(f"{said}--- {time.monotonic() - began:.0f} s, {len(said.splitlines())} lines")
            assert "All 11 servers work" in said
            assert "11 versions" in said
        registry.is_up = False
        registry.requests.clear()

        files = [sandbox.home / it for it in AGENTS_FILES]
        files += [it for folder in (billing, search) for it in folder.rglob("*") if it.is_file()]
        assert not [(it, key) for it in files for key in SECRETS if key.encode() in it.read_bytes()]

        # Each agent calls a server that only another had, and the one of its repository.
        echo = Call("everything", "echo", {"message": "hello"})
        denied = Call("everything", "get-env", {})
        status = Call("git", "git_status", {"repo_path": "."})
        read = Call("filesystem", "read_text_file", {"path": str(search / "README")})
        excluded = Call("memory", "delete_entities", {"entityNames": []})
        # The model waits only for its first tool, and Gemini CLI alone for every server.
        claude = call_tools(sandbox, "claude-code", [read, status], search)
        assert "search" in claude.answer(0)
        assert claude.answers[1] is None
        for agent in "claude-code", "codex":
            run = call_tools(sandbox, agent, [echo, denied], billing)
            assert "hello" in run.answer(0)
            assert run.answers[1] is None
        gemini = call_tools(sandbox, "gemini-cli", [echo, status, denied, excluded], billing)
        assert "hello" in gemini.answer(0)
        assert "main-of-billing" in gemini.answer(1)
        assert gemini.answers[2:] == [None, None]
        assert registry.requests == []
