//! Which of our own variables a child must not inherit.

use std::collections::HashSet;
use std::ffi::OsString;
use std::sync::{Arc, OnceLock};

use config::{Config, Connection, secret};

/// A shorter value that equals a secret does so by chance.
const SHORTEST_TELLING_VALUE: usize = 8;
/// The service manager's words to us, which a child would take as meant for itself.
const MANAGERS: [&str; 4] = ["NOTIFY_SOCKET", "LISTEN_FDS", "LISTEN_PID", "LISTEN_FDNAMES"];

/// A config, as what its servers must not learn of each other.
#[derive(Default)]
pub struct Neighbours {
    pub config: Option<Arc<Config>>,
    /// Those of all servers. Finding them resolves each, so it is done once.
    secrets: OnceLock<HashSet<String>>,
}

impl Neighbours {
    pub fn of(config: Arc<Config>) -> Arc<Neighbours> {
        Arc::new(Neighbours { config: Some(config), secrets: OnceLock::new() })
    }

    pub fn secrets(&self) -> &HashSet<String> {
        self.secrets.get_or_init(|| self.config.iter().flat_map(|it| it.all_secrets()).collect())
    }

    /// The variables that only other servers refer to, and any that holds such a server's secret
    /// or the gateway's token, but for those of its `pass_env`.
    pub fn withheld_from(&self, own: &config::Server) -> Vec<OsString> {
        let config = self.config.as_deref();
        let own_names = config.map(|config| referred_to(config, &own.name)).unwrap_or_default();
        let secrets = self.secrets();
        let token = config::gateway::existing_token().ok().flatten();
        let views = config.map(with_every_team).unwrap_or_default();
        let passed = match &own.connection {
            Connection::Stdio(process) => &process.pass_env[..],
            _ => &[],
        };
        let is_withheld = |name: &str, value: &str| {
            let is_foreign =
                !own_names.contains(name) && views.iter().any(|view| view.refers_to(name));
            let is_secret = value.len() >= SHORTEST_TELLING_VALUE
                && secrets.contains(value)
                && !own.secrets.iter().any(|own| own == value);
            let has_token = token.as_ref().is_some_and(|token| value.contains(token));
            !secret::is_plain_variable(name)
                && !passed.iter().any(|it| it == name)
                && (MANAGERS.contains(&name) || is_foreign || is_secret || has_token)
        };
        let withheld = std::env::vars_os()
            .filter(|(name, value)| is_withheld(&name.to_string_lossy(), &value.to_string_lossy()));
        withheld.map(|(name, _)| name).collect()
    }
}

/// This view, and that of each project whose own file has been trusted.
fn with_every_team(config: &Config) -> Vec<Config> {
    let roots = config::trust::projects();
    roots.iter().flat_map(|root| config.in_folder(root)).chain([config.clone()]).collect()
}

fn referred_to(config: &Config, name: &str) -> HashSet<String> {
    let variants = config.variants(name).flat_map(|agent| config.unexpanded(name, agent));
    variants.flat_map(|server| server.variable_names()).collect()
}
