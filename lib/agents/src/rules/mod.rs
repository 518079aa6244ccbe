//! What an agent's own settings say of servers and tools, outside the entries. Such a rule goes by a
//! name, a command or a URL, so it would lapse unseen if one of those changed.

mod claude;
mod gemini;
mod opencode;
mod reader;
mod rule;

use std::path::Path;

use config::Connection;

use reader::Reader;
use rule::Target;
pub use rule::{Effect, Reached, Rule};

use crate::{Agent, Result, Roster};

#[derive(Default, Clone, PartialEq)]
pub struct Rules(Vec<Rule>);

impl Rules {
    /// Those of the user, of the organisation, and of the projects in `folders`, outermost first.
    pub fn of(roster: &Roster, agent: &Agent, folders: &[&Path]) -> Result<Rules> {
        let mut reader = Reader::new(roster, agent, folders)?;
        reader.settings();
        reader.claude_switches();
        Ok(Rules(reader.rules))
    }

    /// The same without the switches in `~/.claude.json`, which can be megabytes long.
    pub fn in_settings(roster: &Roster, agent: &Agent, folders: &[&Path]) -> Result<Rules> {
        let mut reader = Reader::new(roster, agent, folders)?;
        reader.settings();
        Ok(Rules(reader.rules))
    }

    /// Those that hold in this project, or else everywhere.
    pub fn within(&self, folder: Option<&Path>) -> Rules {
        self.only(|rule| [None, folder].contains(&rule.folder.as_deref()))
    }

    /// Those that hold for everyone who clones the project.
    pub fn shared(&self) -> Rules {
        self.only(|rule| rule.is_shared)
    }

    fn only(&self, keeps: impl Fn(&Rule) -> bool) -> Rules {
        Rules(self.0.iter().filter(|rule| keeps(rule)).cloned().collect())
    }

    /// Whether any of them asks or denies.
    pub fn restrict(&self) -> bool {
        self.0.iter().any(|rule| rule.effect != Effect::Allow)
    }

    /// Those about some of this server's tools.
    pub fn about(&self, reached: Reached) -> impl Iterator<Item = &Rule> {
        self.0.iter().filter(move |it| !it.tools(reached).is_empty() && !it.is_blanket(reached))
    }

    /// A file with a rule that the agent can apply only if the server has an entry of its own.
    pub fn file_about(&self, entry: &str) -> Option<&Path> {
        let reached = Reached::Directly(entry);
        let rule = self.about(reached).find(|it| it.singles_out(reached));
        Some(&rule.or_else(|| self.asking(reached))?.file)
    }

    /// Those that would no longer match if the server were reached another way, and have no twin
    /// that would.
    pub fn lost(&self, from: Reached, to: Reached) -> impl Iterator<Item = &Rule> {
        let has_twin = move |rule: &Rule, tool: &str| {
            self.0.iter().any(|twin| {
                twin.effect == rule.effect
                    && (twin.folder.is_none() || twin.folder == rule.folder)
                    && twin.covers(to, tool)
            })
        };
        self.about(from).filter(move |it| it.tools(from).iter().any(|tool| !has_twin(it, tool)))
    }

    /// Whether an entry of the user's, or of the project in `folder`, is blocked wherever it counts.
    pub fn switch_off(&self, entry: &str, folder: Option<&Path>) -> bool {
        let mut rules = self.0.iter().filter(|it| [None, folder].contains(&it.folder.as_deref()));
        rules.any(|rule| {
            rule.effect == Effect::Deny && matches!(&rule.target, Target::Entry(it) if it == entry)
        })
    }

    /// The rule that denies this tool, or all that this pattern matches, unless a higher one surely
    /// lets some through. It may be one that is not certain.
    pub fn denying(&self, reached: Reached, tool: &str) -> Option<&Rule> {
        self.about(reached).find(|rule| {
            rule.effect == Effect::Deny
                && rule.covers(reached, tool)
                && !self.above(rule, reached, tool).any(|it| it.is_certain)
        })
    }

    /// Whether the agent surely refuses this tool by itself, or all that this pattern matches.
    pub fn enforce(&self, reached: Reached, tool: &str) -> bool {
        self.0.iter().any(|rule| {
            rule.effect == Effect::Deny
                && rule.is_certain
                && rule.covers(reached, tool)
                && self.above(rule, reached, tool).next().is_none()
        })
    }

    /// The rules that outrank a deny rule, and let some of these tools through.
    pub fn above(&self, deny: &Rule, reached: Reached, tool: &str) -> impl Iterator<Item = &Rule> {
        self.0.iter().filter(move |it| {
            it.rank > deny.rank && it.effect != Effect::Deny && it.touches(reached, tool)
        })
    }

    /// A rule by which the agent asks before it runs one of this server's tools.
    pub fn asking(&self, reached: Reached) -> Option<&Rule> {
        self.about(reached).find(|rule| {
            let is_denied = |tool: &&str| self.denying(reached, tool).is_some();
            rule.effect == Effect::Ask && !rule.tools(reached).iter().all(is_denied)
        })
    }

    /// The item of an allow list or a deny list that would judge this entry otherwise if it had
    /// another command or URL; a denial first.
    pub fn listing(&self, entry: &str, connection: &Connection) -> Option<&Rule> {
        let allowed = || self.0.iter().filter(|rule| rule.effect == Effect::Allow);
        let listed = self.0.iter().filter(|rule| rule.lists(connection));
        listed.max_by_key(|rule| rule.effect as u8).or_else(|| {
            // A name counts only for a kind of entry of which the list has no command or URL.
            allowed().find(|it| matches!(&it.target, Target::Entry(name) if name == entry))?;
            allowed().find(|it| matches!(it.target, Target::Command(_) | Target::Url(_)))
        })
    }
}
