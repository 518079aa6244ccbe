"""Twelve servers that people really use. Their tokens are made up, and they have no network."""

import json

from harness.sandbox import Sandbox
from harness.stdio import Json

NEEDS = ["server-everything", "server-filesystem", "server-git", "servers-npm", "servers-pip"]
COMMANDS = {
    "filesystem": ["mcp-server-filesystem", "."],
    "memory": ["mcp-server-memory"],
    "everything": ["mcp-server-everything"],
    "sequential-thinking": ["mcp-server-sequential-thinking"],
    "github": ["mcp-server-github"],
    "slack": ["mcp-server-slack"],
    "notion": ["notion-mcp-server"],
    "playwright": ["playwright-mcp"],
    "context7": ["context7-mcp"],
    "git": ["mcp-server-git"],
    "time": ["mcp-server-time", "--local-timezone", "UTC"],
    "fetch": ["mcp-server-fetch"],
}
# For the registry of `Registry.add_real_servers`.
AS_IN_READMES = {
    "filesystem": ["npx", "-y", "@modelcontextprotocol/server-filesystem", "."],
    "memory": ["npx", "-y", "@modelcontextprotocol/server-memory"],
    "everything": ["npx", "-y", "@modelcontextprotocol/server-everything"],
    "sequential-thinking": ["npx", "-y", "@modelcontextprotocol/server-sequential-thinking"],
    "github": ["npx", "-y", "@modelcontextprotocol/server-github"],
    "slack": ["npx", "-y", "@modelcontextprotocol/server-slack"],
    "notion": ["npx", "-y", "@notionhq/notion-mcp-server"],
    "playwright": ["npx", "@playwright/mcp@latest"],
    "context7": ["npx", "-y", "@upstash/context7-mcp"],
    "git": ["uvx", "mcp-server-git"],
    "time": ["uvx", "mcp-server-time", "--local-timezone=UTC"],
    "fetch": ["uvx", "mcp-server-fetch"],
}
VARIABLES = {"slack": {"SLACK_BOT_TOKEN": "xoxb-made-up", "SLACK_TEAM_ID": "T0"}}


def entries(sandbox: Sandbox) -> dict[str, Json]:
    """As under `mcpServers` in an agent's file."""
    return {
        name: {"command": sandbox.which(program), "args": args, "env": VARIABLES.get(name, {})}
        for name, (program, *args) in COMMANDS.items()
    }


def launched_entries() -> dict[str, Json]:
    """The same servers as their READMEs have them, which npx and uvx fetch."""
    return {
        name: {"command": launcher, "args": args, "env": VARIABLES.get(name, {})}
        for name, (launcher, *args) in AS_IN_READMES.items()
    }


def tables(servers: dict[str, Json]) -> str:
    """The same entries for the config."""
    lines = []
    for name, entry in servers.items():
        lines.append(f"[servers.{name}]")
        lines += [f"{key} = {json.dumps(entry[key])}" for key in ("command", "args")]
        lines += [f"env.{key} = {json.dumps(value)}" for key, value in entry["env"].items()]
    return "\n".join(lines) + "\n"
