//! The `wmcp login` that would reach one server.

use std::sync::Arc;

use config::text::shell_words;
use config::{Config, Connection};

pub struct LoginCommand {
    pub name: String,
    pub remote: config::Remote,
    pub config: Option<Arc<Config>>,
}

impl LoginCommand {
    pub fn text(&self, scopes: &[String]) -> String {
        let mut words = vec!["wmcp".to_owned(), "login".to_owned()];
        let mut flags = Vec::new();
        match &self.config {
            Some(config) => {
                words.push(self.name.clone());
                if config::paths::default_config().ok().is_none_or(|usual| usual != config.path()) {
                    flags.push(("--config", config.path().display().to_string()));
                }
                flags.extend(self.agent(config).map(|agent| ("--agent", agent.to_owned())));
            }
            // What the name leaves out of a URL may be secret.
            None if self.name != self.remote.url => words.push("URL".to_owned()),
            None => words.push(self.name.clone()),
        }
        flags.extend(scopes.iter().map(|scope| ("--scope", scope.clone())));
        words.extend(flags.into_iter().flat_map(|(flag, value)| [flag.to_owned(), value]));
        // Scopes come from the server.
        shell_words(words)
    }

    /// Whose overrides lead to this login, if the plain definition does not.
    fn agent<'a>(&self, config: &'a Config) -> Option<&'a str> {
        let leads_here = |agent: &Option<&str>| {
            matches!(config.resolve(&self.name, *agent).map(|server| server.connection),
                Ok(Connection::Remote(other)) if other.url == self.remote.url && other.auth == self.remote.auth)
        };
        config.variants(&self.name).find(leads_here)?
    }
}
