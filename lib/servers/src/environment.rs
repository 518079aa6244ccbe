//! Which of our own variables a child must not inherit.

use std::collections::HashSet;
use std::ffi::OsString;

use config::{Config, secret, template};

/// A shorter value that equals a secret does so by chance.
const SHORTEST_TELLING_VALUE: usize = 8;
/// The service manager's words to us, which a child would take as meant for itself.
const MANAGERS: [&str; 4] = ["NOTIFY_SOCKET", "LISTEN_FDS", "LISTEN_PID", "LISTEN_FDNAMES"];

/// The variables that only other servers refer to, and any that holds such a server's secret or
/// the gateway's token.
pub fn withheld(config: Option<&Config>, own: &config::Server) -> Vec<OsString> {
    let mut names: HashSet<&str> = MANAGERS.into();
    let mut values = HashSet::new();
    if let Some(config) = config {
        let own_names = referred_to(config, &own.name);
        let others = config.variable_names().iter().filter(|name| !own_names.contains(*name));
        names.extend(others.map(String::as_str));
        let resolved = config.server_names().flat_map(|name| {
            variants(config, name).flat_map(move |agent| config.resolve(name, agent))
        });
        values.extend(
            resolved.flat_map(|server| server.secrets).filter(|value| !own.secrets.contains(value)),
        );
    }
    let token = config::gateway::existing_token().ok().flatten();
    let is_withheld = |name: &str, value: &str| {
        let is_secret = value.len() >= SHORTEST_TELLING_VALUE && values.contains(value);
        let has_token = token.as_ref().is_some_and(|token| value.contains(token));
        !secret::is_plain_variable(name) && (names.contains(name) || is_secret || has_token)
    };
    let withheld = std::env::vars_os()
        .filter(|(name, value)| is_withheld(&name.to_string_lossy(), &value.to_string_lossy()));
    withheld.map(|(name, _)| name).collect()
}

/// No agent, and then each agent for which the server has overrides.
pub fn variants<'a>(
    config: &'a Config,
    name: &str,
) -> impl Iterator<Item = Option<&'a str>> + use<'a> {
    let agents: Vec<_> = config.overridden_agents(name).collect();
    [None].into_iter().chain(agents.into_iter().map(Some))
}

fn referred_to(config: &Config, name: &str) -> HashSet<String> {
    let mut names = HashSet::new();
    for mut server in variants(config, name).flat_map(|agent| config.unexpanded(name, agent)) {
        server
            .each_value(|_, _, value| names.extend(template::variables(value).map(str::to_owned)));
    }
    names
}
