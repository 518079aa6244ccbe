//! A server's `sandbox`.

use std::fmt;
use std::path::Path;

use serde_json::json;

use crate::host::{self, Pattern};
use crate::keys::{Form, Table, WORDS, table};
use crate::source::Node;
use crate::{Connection, Error, Process, Server};

table! {
    /// What a confined server is granted. `sandbox = true` grants nothing.
    #[derive(Debug, Clone, PartialEq)]
    pub struct Sandbox {
        /// Files and folders that it may read.
        read: Vec<String> = WORDS,
        /// Files and folders that it may read and change.
        write: Vec<String> = WORDS,
        /// Hosts that it may reach, such as "api.github.com", "*.slack.com" or "localhost:5432".
        hosts: Vec<String> = HOSTS,
    }
}

const HOSTS: Form<Vec<String>> = Form { read: read_hosts, schema: WORDS.schema };
/// What `run` or `exec` starts is a daemon's child, or needs the daemon's socket.
const CONTAINER_TOOLS: &[&str] = &["docker", "docker-compose", "podman", "nerdctl"];

/// `false` is none.
pub const SANDBOX: Form<Option<Sandbox>> =
    Form { read, schema: || json!({"anyOf": [Sandbox::schema(), {"type": "boolean"}]}) };

fn read(node: &Node) -> Result<Option<Sandbox>, Error> {
    match node.value.as_bool() {
        Some(is_on) => Ok(is_on.then(Sandbox::default)),
        None if node.value.as_table().is_some() => Sandbox::read(node).map(Some),
        None => Err(node.expected("true, false or a table of `read`, `write` and `hosts`")),
    }
}

fn read_hosts(node: &Node) -> Result<Vec<String>, Error> {
    let entries = node.words()?;
    for entry in entries.iter().filter(|it| *it != host::ANY) {
        Pattern::parse(entry).map_err(|flaw| node.error(flaw))?;
    }
    Ok(entries)
}

impl fmt::Display for Sandbox {
    /// The grants, on one line.
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut parts = Vec::new();
        for (verb, paths) in [("reads", &self.read), ("writes", &self.write)] {
            parts.extend((!paths.is_empty()).then(|| format!("{verb} {}", paths.join(", "))));
        }
        if parts.is_empty() {
            parts.push("no files of yours".into());
        }
        parts.push(match &self.hosts[..] {
            [] => "no network".into(),
            hosts if hosts.iter().any(|it| it == host::ANY) => "the whole network".into(),
            hosts => format!("reaches {}", hosts.join(", ")),
        });
        out.write_str(&parts.join("; "))
    }
}

fn runs_container(Process { command, args, .. }: &Process) -> bool {
    CONTAINER_TOOLS.iter().any(|tool| Path::new(command).ends_with(tool))
        && args.iter().any(|arg| arg == "run" || arg == "exec")
}

/// Why the server's sandbox could not hold it.
pub fn obstacle(server: &Server) -> Option<&'static str> {
    let is_windows_program = |command: &str| {
        let extension = Path::new(command).extension().unwrap_or_default();
        server.windows || ["exe", "cmd", "bat"].iter().any(|it| extension.eq_ignore_ascii_case(it))
    };
    server.sandbox.as_ref().and(match &server.connection {
        Connection::Remote(_) => Some("confines a program, and this server is a URL"),
        Connection::Builtin(_) => Some("confines a program, and this server is part of wmcp"),
        Connection::Stdio(process) if runs_container(process) => {
            Some("cannot confine a container; use its own options, such as `--network none`")
        }
        Connection::Stdio(process) => {
            is_windows_program(&process.command).then_some("cannot confine a Windows program")
        }
    })
}
