//! What the command line or the URL asks of a hub.

use std::path::PathBuf;
use std::time::Duration;

use config::{Config, Expose};

#[derive(Clone, Default)]
pub struct Options {
    /// Without one, every server.
    pub profile: Option<String>,
    /// Whose overrides and rules apply.
    pub agent: Option<String>,
    /// What the client is shown as.
    pub client: Option<String>,
    /// Servers that the agent reaches by entries of their own.
    pub except: Vec<String>,
    /// Without one, the config decides.
    pub expose: Option<Expose>,
    /// Where the project is looked for.
    pub folder: Option<PathBuf>,
    /// Whether the client's first root stands in for a folder that is in no project.
    pub follows_root: bool,
    /// How long a listing waits for every server. Without one, as long as an agent can.
    pub patience: Option<Duration>,
}

impl Options {
    /// The servers that are asked for, in the config's order. A faulty one is among them, so that a
    /// call to it is told why it fails.
    pub fn servers<'a>(&self, config: &'a Config) -> Result<Vec<&'a str>, String> {
        let profile = self.profile.as_ref().map(|wanted| {
            let found = config.profiles().iter().find(|(name, _)| name == wanted);
            found.map(|(_, servers)| servers).ok_or_else(|| {
                let names = config.profiles().iter().map(|(name, _)| name.as_str());
                format!("unknown profile '{wanted}'{}", config::did_you_mean(wanted, names))
            })
        });
        let profile = profile.transpose()?;
        let is_asked_for = |name: &&str| {
            profile.is_none_or(|servers| servers.iter().any(|it| it == name))
                && !self.except.iter().any(|it| it == name)
                && config.is_hub_member(name, self.agent.as_deref())
        };
        Ok(config.server_names().filter(is_asked_for).collect())
    }
}
