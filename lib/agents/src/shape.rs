//! How an agent's file spells its servers.

use std::time::Duration;

use config::hash::stable_hash;
use config::{Field, Transport};
use document::Syntax;

use super::hazard::Hazard;
use super::variables::Variables;

pub struct Shape {
    pub syntax: Syntax,
    /// The keys that lead to the servers.
    pub key: &'static [&'static str],
    pub reads_bom: bool,
    pub names: Names,
    pub type_key: &'static str,
    /// The type of a stdio server, if it has one.
    pub stdio: Option<&'static str>,
    pub command_key: &'static str,
    pub command: CommandStyle,
    pub env: &'static str,
    /// Variables that the agent leaves out of `env`. A last `*` stands for any rest.
    pub drops_env: &'static [&'static str],
    pub cwd: bool,
    pub cwd_key: &'static str,
    pub http: Option<Endpoint>,
    pub sse: Option<Endpoint>,
    /// What a URL without a transport's name means. `None` if the agent tries both.
    pub bare_url: Option<Transport>,
    /// The key of the headers, and the object that wraps it, if any.
    pub headers: (Option<&'static str>, &'static str),
    pub tools: Tools,
    pub deny_tools: Option<&'static str>,
    pub startup_timeout: Option<Timeout>,
    pub timeout: Option<Timeout>,
    pub env_file: Option<&'static str>,
    /// The key of a shell command that prints headers.
    pub headers_command: Option<&'static str>,
    /// False if a server gets only some of the agent's variables, and none that looks secret.
    pub inherits_env: bool,
    /// Fields that the agent keeps for itself, and that make it reject the file beside `command`.
    pub remote_only: &'static [&'static str],
    /// Fields that make it reject the file beside headers.
    pub not_with_headers: &'static [&'static str],
    /// Fields that every entry needs, each with the JSON of its first value. Then it is the user's.
    pub required: &'static [(&'static str, &'static str)],
    /// The field that repeats the entry's name.
    pub name_key: Option<&'static str>,
    /// The types of the agent's own extensions, which stand among the servers.
    pub builtin_types: &'static [&'static str],
    /// Whether an entry of the project's file is merged into the user's, rather than replacing it.
    pub merges_scopes: bool,
    /// False if the agent rewrites the file so that other users can read it.
    pub stays_private: bool,
    pub variables: Option<Variables>,
    pub hazards: &'static [Hazard],
}

#[derive(PartialEq)]
pub struct Endpoint {
    pub kind: Option<&'static str>,
    pub url_key: &'static str,
}

#[derive(Clone, Copy)]
pub struct Timeout {
    pub key: &'static str,
    pub unit: Duration,
}

#[derive(PartialEq)]
pub enum CommandStyle {
    Plain,
    /// `args` must be there even when empty.
    WithArgs,
    /// `command` is a list: the program, then its arguments.
    List,
    /// The agent joins `command` and `args` with blanks, and gives the line to a shell.
    Shell,
}

#[derive(PartialEq)]
pub enum Tools {
    None,
    /// No filter, though twmcp 1.3.0 wrote a `tools` list: one that is there is taken out.
    Removed,
    /// No filter, and `tools = ["*"]` is passed on.
    Ignored,
    /// `tools` lists what is allowed, with `*` for all.
    Wildcard,
    /// The same, but only stdio servers may have it.
    StdioOnly,
    /// This key lists what is allowed.
    Key(&'static str),
    /// The same, but an empty list allows all. The agent adds one, so it is not always ours.
    NonEmpty(&'static str),
    /// The object under this key has either `include`, in which empty allows all, or `exclude`.
    Nested(&'static str),
}

pub enum Names {
    Any,
    Except(&'static [&'static str]),
    /// ASCII letters and digits, and these.
    Only(&'static str),
    /// ASCII letters, digits, `-` and `_`, of which the last two count as the same.
    Folded,
    /// The same set, with no digit at the start and no `_` at the end.
    Identifier,
}

impl Shape {
    pub fn endpoint(&self, transport: Transport) -> Option<&Endpoint> {
        match transport {
            Transport::Http => self.http.as_ref(),
            Transport::Sse => self.sse.as_ref(),
        }
    }

    pub fn tries_both(&self) -> bool {
        self.bare_url.is_none() && self.http.is_some() && self.sse.is_some()
    }

    /// The key of the tool filter, if that is always ours.
    pub fn tools_key(&self) -> Option<&'static str> {
        match self.tools {
            Tools::None | Tools::NonEmpty(_) | Tools::Nested(_) => None,
            Tools::Key(key) => Some(key),
            _ => Some("tools"),
        }
    }

    /// The name under which the agent starts a server. A substitute that would say too little,
    /// or that `is_shared` with another server, ends in a hash of the real name.
    pub fn entry_name(&self, name: &str, is_shared: impl FnOnce(&str) -> bool) -> String {
        let nearest = self.nearest_name(name);
        if nearest == name {
            return nearest;
        }
        if name.is_ascii() && !is_shared(&nearest) {
            return if matches!(self.names, Names::Folded) { only(name, "-_") } else { nearest };
        }
        let stem = Some(nearest.trim_matches('-')).filter(|it| !it.is_empty()).unwrap_or("mcp");
        format!("{stem}-{:08x}", stable_hash(name.bytes()) as u32)
    }

    pub fn nearest_name(&self, name: &str) -> String {
        match self.names {
            Names::Except(reserved) if reserved.contains(&name) => format!("{name}-mcp"),
            Names::Only(marks) => only(name, marks),
            Names::Folded => only(name, "-"),
            Names::Identifier => {
                let start =
                    if name.starts_with(|c: char| c.is_ascii_digit()) { "mcp-" } else { "" };
                let end = if name.ends_with('_') { "mcp" } else { "" };
                format!("{start}{}{end}", only(name, "-_"))
            }
            _ => name.into(),
        }
    }

    /// Whether any entry can give its server a variable of the agent's environment.
    pub fn passes_variables(&self) -> bool {
        self.inherits_env
            || self.variables.as_ref().is_some_and(|it| it.fields.contains(&Field::Env))
    }

    pub fn drops(&self, variable: &str) -> bool {
        let variable = variable.to_ascii_uppercase();
        self.drops_env.iter().any(|pattern| match pattern.strip_suffix('*') {
            Some(start) => variable.starts_with(start),
            None => variable == *pattern,
        })
    }
}

/// `name` with `-` for all but ASCII letters, digits and `marks`.
fn only(name: &str, marks: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && !marks.contains(c), "-")
}
