//! Where a config is treated as twmcp 1.3.0 would treat it.

use config::{Config, Layer};

/// That program has no `scope`, so a config without that key may have been written for it.
pub struct Compatibility {
    /// `--all` includes its four agents, even where they are not installed.
    pub includes_absent_agents: bool,
    /// An agent has one file here, and no second place for a project's own servers.
    pub has_one_file: bool,
    /// An agent goes without a server whose transport it lacks: the machine may have no wmcp.
    pub skips_missing_transport: bool,
    /// A fault in one of `[servers]` stops a compile before any write.
    pub fault_stops_all: bool,
    /// A config without servers is a mistake, and no wish to clear every agent.
    pub refuses_empty_config: bool,
}

impl Compatibility {
    pub fn of(config: Option<&Config>) -> Compatibility {
        let applies = config.and_then(Config::scope).is_none();
        let team = config.filter(|it| it.team_path().is_some());
        let is_only_teams = team.is_some_and(|it| it.names_in(Layer::User).next().is_none());
        Compatibility {
            includes_absent_agents: applies && !is_only_teams,
            has_one_file: applies
                && team.is_none()
                && config.and_then(Config::project_key).is_none(),
            skips_missing_transport: applies,
            fault_stops_all: applies,
            refuses_empty_config: applies,
        }
    }
}
