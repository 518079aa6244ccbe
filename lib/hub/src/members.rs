//! The servers that a hub is made of, as of one reading of the config.

use std::path::PathBuf;
use std::sync::Arc;

use agents::hub_names;
use config::Expose;
use mcp::{Description, Error};
use serde_json::json;

use crate::instructions::{self, Section};
use crate::listing::Item;
use crate::member::Member;

pub struct Members {
    /// In the config's order.
    pub all: Vec<Arc<Member>>,
    /// The servers that were asked for and may not be used, each with the reason.
    pub refused: Vec<(String, String)>,
    pub expose: Expose,
    /// Where the project was looked for.
    pub folder: Option<PathBuf>,
}

impl Members {
    pub fn none() -> Members {
        Members { all: Vec::new(), refused: Vec::new(), expose: Expose::Flat, folder: None }
    }

    /// The member whose tool or prompt would have this name. Fails if that server is refused.
    pub fn owner_of(&self, name: &str) -> Result<Option<&Arc<Member>>, Error> {
        let prefix = hub_names::prefix_of(name);
        match self.all.iter().find(|member| member.prefix() == prefix) {
            Some(member) => Ok(Some(member)),
            None => {
                self.refusal(|server| hub_names::prefix(server) == prefix).map_or(Ok(None), Err)
            }
        }
    }

    /// By its name in the config, or as its tools' names begin.
    pub fn named(&self, name: &str) -> Result<&Arc<Member>, Error> {
        let by_prefix = || self.all.iter().find(|it| it.prefix().eq_ignore_ascii_case(name));
        let unknown = || {
            let nearest = config::did_you_mean(name, self.all.iter().map(|it| it.name()));
            Error::invalid_params(format!("unknown server '{name}'{nearest}"))
        };
        let found = self.all.iter().find(|it| it.name() == name).or_else(by_prefix);
        found.ok_or_else(|| self.refusal(|server| server == name).unwrap_or_else(unknown))
    }

    fn refusal(&self, is_meant: impl Fn(&str) -> bool) -> Option<Error> {
        let (server, reason) = self.refused.iter().find(|(server, _)| is_meant(server))?;
        Some(Error::invalid_params(format!("'{server}' is left out of the hub: {reason}")))
    }

    pub fn is_read_only(&self, tool: &Item) -> bool {
        tool.is_marked_read_only || self.named(&tool.server).is_ok_and(|it| it.vouches_for(tool))
    }

    /// Each server whose tools are not known, and why.
    pub fn faults(&self) -> impl Iterator<Item = (&str, String)> {
        self.all.iter().filter_map(|member| match member.tools.latest() {
            Some(Ok(_)) => None,
            Some(Err(error)) => Some((member.name(), error.message)),
            None => member.tools.deadline().map(|_| (member.name(), "still starting".into())),
        })
    }

    /// It declares everything, since any kind of server may join later.
    pub fn description(&self) -> Description {
        let capabilities = json!({
            "tools": { "listChanged": true },
            "prompts": { "listChanged": true },
            "resources": { "listChanged": true, "subscribe": true },
            "completions": {},
            "logging": {},
        });
        let greetings = Vec::from_iter(self.all.iter().filter_map(|it| Some((it, it.greeting()?))));
        let sections = greetings.iter().filter_map(|(member, greeting)| {
            let text =
                Some(greeting.instructions.as_deref()?.trim()).filter(|it| !it.is_empty())?;
            Some(Section { server: member.name(), prefix: member.prefix(), text })
        });
        let instructions = instructions::joined(&Vec::from_iter(sections));
        Description { instructions, ..Description::new("wmcp", capabilities) }
    }
}
