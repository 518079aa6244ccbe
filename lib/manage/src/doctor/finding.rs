//! Something that is wrong, and the command that fixes it.

use std::collections::HashSet;
use std::path::Path;

use config::text::shell_word;
use config::{Config, Mask, paths};
use serde::Serialize;

#[derive(Serialize, PartialEq)]
pub struct Finding {
    pub kind: Kind,
    /// False for what is only worth knowing.
    pub fault: bool,
    pub message: String,
    /// A line for a shell.
    pub fix: String,
}

#[derive(Serialize, Clone, Copy, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Config,
    Untrusted,
    Variable,
    Command,
    Lock,
    Sandbox,
    Unreadable,
    NotCompiled,
    OutOfDate,
    Orphan,
    Moved,
    Edited,
    Shadowed,
    Duplicate,
    Secret,
    Rule,
}

pub struct Findings<'a> {
    pub list: Vec<Finding>,
    /// Agents that share a file would each find the same.
    said: HashSet<String>,
    mask: Mask,
    config: &'a Config,
}

impl<'a> Findings<'a> {
    pub fn new(config: &'a Config) -> Self {
        Findings { list: Vec::new(), said: HashSet::new(), mask: config.mask(), config }
    }

    pub fn fault(&mut self, kind: Kind, message: String, fix: impl Into<String>) {
        self.add(Finding { kind, fault: true, message, fix: fix.into() });
    }

    pub fn advice(&mut self, kind: Kind, message: String, fix: impl Into<String>) {
        self.add(Finding { kind, fault: false, message, fix: fix.into() });
    }

    /// Whether a failure only repeats a fault that is known.
    pub fn explains(&self, failure: &str) -> bool {
        let failure = self.mask.hide(failure);
        self.list.iter().any(|it| failure.contains(&it.message) || it.message.contains(&failure))
    }

    fn add(&mut self, finding: Finding) {
        let message = self.mask.hide(&finding.message);
        let fix = for_config(self.config, &finding.fix);
        if self.said.insert(message.clone()) {
            self.list.push(Finding { message, fix, ..finding });
        }
    }

    /// A command from a config or an entry, which may be a whole line with a secret in it.
    pub fn command(&self, command: &str) -> String {
        self.mask.hide_suspected("", command, |_| "***".into())
    }
}

/// Our commands in a line for a shell, with what they need to find this config.
pub fn for_config(config: &Config, line: &str) -> String {
    let is_usual = paths::default_config().is_ok_and(|usual| usual == config.path());
    let with_flag = |command: &str| match command.split_once(' ') {
        Some(("twmcp" | "wmcp", rest)) if !is_usual && !rest.contains("--config") => {
            format!("{command} --config {}", path_word(config.path()))
        }
        _ => command.to_owned(),
    };
    Vec::from_iter(line.split(" && ").map(with_flag)).join(" && ")
}

/// For a file that only a person can mend.
pub fn edit_command(path: &Path) -> String {
    format!("${{EDITOR:-vi}} {}", path_word(path))
}

pub fn path_word(path: &Path) -> String {
    shell_word(&path.to_string_lossy())
}
