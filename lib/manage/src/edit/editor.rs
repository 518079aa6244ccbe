//! Starts a config, and opens it in the user's editor.

use std::path::Path;
use std::process::Command;

use agents::Roster;
use compile::shown;
use config::files::{Access, Staged};

use super::schema;
use crate::Result;

const TEMPLATE: &str = r#"# Every MCP server, once. `twmcp compile --all` writes each agent's own file.

# Which of an agent's files gets these servers: "user", or "project" for the current folder's.
scope = "user"

# A dotenv file beside this one. The environment wins over it.
# env_file = "secrets.env"

# How agents reach the servers: "direct", "stdio" (wmcp), "http" (wmcp-http) or "hub" (one entry).
# via = "direct"

[servers.example]
command = "npx"
args = ["-y", "@modelcontextprotocol/server-everything"]
# env = { API_KEY = "${API_KEY}", LOG_LEVEL = "${LOG_LEVEL:-info}" }

# [servers.remote]
# type = "http"
# url = "https://example.com/mcp"
# headers = { Authorization = "Bearer ${REMOTE_TOKEN}" }

# Servers of one project only.
# [projects."~/src/billing".servers.db]
# command = "db-mcp"

# A secret that a program prints, such as a password manager.
# [variables.GITHUB_TOKEN]
# command = ["gh", "auth", "token"]

# Subsets, for `twmcp compile --profile NAME`.
# [profiles]
# work = ["example", "remote"]

# An agent that is named here is part of --all. Its path may hold ~ and variables.
"#;

/// Writes the template, unless there is a file.
pub fn init(path: &Path, roster: &Roster) -> Result<()> {
    if path.exists() {
        Err(format!("{} already exists; open it with `twmcp edit`", path.display()))?;
    }
    let mut text = format!("{}\n{TEMPLATE}", schema::DIRECTIVE);
    for agent in roster.agents() {
        if let Some(file) = roster.main_file(agent, None)? {
            let path = serde_json::Value::from(shown(&file));
            text += &format!("\n# [agents.{}]\n# config_path = {path}\n", agent.name());
        }
    }
    Staged::new(path, text.as_bytes(), Access::Private)?.create()?;
    schema::write_beside(path)
}

/// Gives the editor's exit status.
pub fn open(path: &Path) -> Result<u8> {
    const NOT_FOUND: i32 = 127;
    if !path.exists() {
        return Err(config::Error::NoFile(path.into()));
    }
    let chosen = |name| std::env::var(name).ok().filter(|editor| !editor.trim().is_empty());
    let usual = if cfg!(windows) { "notepad" } else { "vi" };
    let editor = chosen("EDITOR").or_else(|| chosen("VISUAL")).unwrap_or(usual.into());
    // As for git, the variable is a shell's words and the path is not.
    let mut command = Command::new(if cfg!(windows) { "cmd" } else { "/bin/sh" });
    if cfg!(windows) {
        command.arg("/c").args(editor.split_whitespace());
    } else {
        command.args(["-c", &format!("{editor} \"$@\""), "twmcp"]);
    }
    match command.arg(std::path::absolute(path)?).status()?.code() {
        Some(NOT_FOUND) => Err(format!("editor not found: {editor}; set EDITOR"))?,
        code => Ok(code.and_then(|code| code.try_into().ok()).unwrap_or(1)),
    }
}
