//! One rule, and which of a server's tools it is about.

use std::path::PathBuf;

use config::Connection;
use config::text::pattern;

use crate::hub_names;

/// A name that no rule is written for, so that only wildcards match it.
const STRANGER: &str = "0z0z0z";

#[derive(Clone, PartialEq)]
pub struct Rule {
    pub file: PathBuf,
    /// The project in which it holds. `None` if it holds everywhere.
    pub folder: Option<PathBuf>,
    /// As the file has it.
    pub text: String,
    pub effect: Effect,
    /// False if it depends on a call's arguments or on a mode, or if the agent may ignore it.
    pub is_certain: bool,
    /// Whether it is in a file that teams commit.
    pub(super) is_shared: bool,
    /// Of the rules that match a tool, the highest decides.
    pub(super) rank: usize,
    pub(super) target: Target,
}

/// In rising strictness.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Effect {
    Allow,
    Ask,
    Deny,
}

#[derive(Clone, PartialEq)]
pub(super) enum Target {
    /// The entry of this name.
    Entry(String),
    /// An entry that runs exactly this.
    Command(Vec<String>),
    /// An entry whose URL matches this pattern.
    Url(String),
    /// The tools whose full names match `pattern`; with `entry`, only that entry's.
    Tools { spelling: Spelling, entry: Option<String>, pattern: String },
}

/// How an agent makes a tool's full name.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Spelling {
    /// `mcp__db__drop`
    Claude,
    /// `mcp_db_drop`
    Gemini,
    /// `db_drop`
    Opencode,
}

/// How an agent reaches a server, which decides what it calls the tools.
#[derive(Clone, Copy)]
pub enum Reached<'a> {
    /// By an entry of this name.
    Directly(&'a str),
    /// Through the hub, under this prefix.
    InHub(&'a str),
}

impl Spelling {
    fn full_name(self, entry: &str, tool: &str) -> String {
        self.spelled(&match self {
            Spelling::Claude => format!("mcp__{entry}__{tool}"),
            Spelling::Gemini => format!("mcp_{entry}_{tool}"),
            Spelling::Opencode => format!("{entry}_{tool}"),
        })
    }

    /// With `_` for each character that the agent does not keep.
    pub fn spelled(self, name: &str) -> String {
        let marks = if self == Spelling::Gemini { "*-.:" } else { "*-" };
        name.replace(|c: char| !c.is_ascii_alphanumeric() && !marks.contains(c), "_")
    }

    fn start(self, reached: Reached) -> String {
        match reached {
            Reached::Directly(entry) => self.full_name(entry, ""),
            Reached::InHub(prefix) => self.full_name(hub_names::ENTRY, &format!("{prefix}_")),
        }
    }
}

impl Rule {
    /// Patterns for those of a server's tools that it is about, as the agent spells them.
    pub fn tools(&self, reached: Reached) -> Vec<&str> {
        let name = match reached {
            Reached::Directly(entry) => entry,
            Reached::InHub(_) => hub_names::ENTRY,
        };
        match &self.target {
            Target::Entry(entry) if entry == name => vec!["*"],
            Target::Tools { spelling, entry, pattern }
                if entry.as_ref().is_none_or(|entry| entry == name) =>
            {
                let mut tools = pattern::after(pattern, &spelling.start(reached));
                // In `mcp__*__drop`, the `*` is meant to end where the server's name does.
                let has_two_parts = |(_, rest): (_, &str)| rest.contains("__");
                if *spelling == Spelling::Claude
                    && pattern.split_once('*').is_some_and(has_two_parts)
                {
                    tools.retain(|it| !it.starts_with('_') && !it.contains("__"));
                }
                tools
            }
            _ => Vec::new(),
        }
    }

    /// As opposed to one on an entry as a whole.
    pub fn is_on_tools(&self) -> bool {
        matches!(self.target, Target::Tools { .. })
    }

    /// Whether it is about this tool, or about every tool that this pattern matches.
    pub(super) fn covers(&self, reached: Reached, tool: &str) -> bool {
        let tool = self.spelled(tool);
        self.tools(reached).iter().any(|it| pattern::matches(it, &tool))
    }

    /// Whether it is about any tool that this pattern matches.
    pub(super) fn touches(&self, reached: Reached, tool: &str) -> bool {
        let tool = self.spelled(tool);
        self.tools(reached).iter().any(|it| pattern::overlap(it, &tool))
    }

    /// Whether it is about all tools of all servers, and so holds whatever they are called.
    pub fn is_blanket(&self, reached: Reached) -> bool {
        self.tools(reached.of_stranger()).contains(&"*")
    }

    /// Whether it says something of this server that it does not say of every other.
    pub(super) fn singles_out(&self, reached: Reached) -> bool {
        self.tools(reached) != self.tools(reached.of_stranger())
    }

    pub(super) fn lists(&self, connection: &Connection) -> bool {
        match (&self.target, connection) {
            (Target::Command(words), Connection::Stdio(process)) => {
                words.iter().eq([&process.command].into_iter().chain(&process.args))
            }
            (Target::Url(listed), Connection::Remote(remote)) => {
                let (listed, url) = (listed.to_lowercase(), remote.url.to_lowercase());
                let (listed, url) = (listed.trim_end_matches('/'), url.trim_end_matches('/'));
                // A pattern without a path is for every path.
                let any_path = if listed.matches('/').count() == 2 { "/*" } else { "" };
                pattern::matches(listed, url)
                    || pattern::matches(&format!("{listed}{any_path}"), &format!("{url}/"))
            }
            _ => false,
        }
    }

    /// The same rule for a server that is reached so, as the agent would have it written.
    pub fn rewritten(&self, from: Reached, to: Reached) -> String {
        match (&self.target, to) {
            (Target::Tools { spelling, .. }, _) => {
                spelling.start(to) + self.tools(from).last().unwrap_or(&"*")
            }
            (_, Reached::Directly(name) | Reached::InHub(name)) => name.to_owned(),
        }
    }

    fn spelled(&self, tool: &str) -> String {
        match self.target {
            Target::Tools { spelling, .. } => spelling.spelled(tool),
            _ => tool.to_owned(),
        }
    }
}

impl Reached<'_> {
    fn of_stranger(self) -> Reached<'static> {
        match self {
            Reached::Directly(_) => Reached::Directly(STRANGER),
            Reached::InHub(_) => Reached::InHub(STRANGER),
        }
    }
}
