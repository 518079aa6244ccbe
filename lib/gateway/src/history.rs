//! What the history needs to know from the config.

use std::sync::Arc;

use activity::{ServerId, Source};
use config::Config;

use crate::catalog;
use crate::definitions::definition::Definition;
use crate::definitions::environment::Neighbours;

/// Obeys its `log`. A program without a config file leaves things as they are.
pub fn follow(config: &Config) {
    if !config.path().as_os_str().is_empty() {
        activity::keep_history(config.keeps_log());
    }
}

pub fn server_id(config: Option<&Config>, name: &str, agent: Option<&str>) -> ServerId {
    let Some(config) = config else { return ServerId::new(name, None, None) };
    let overrides = agent.filter(|agent| config.overridden_agents(name).any(|it| it == *agent));
    ServerId::new(name, config.defining_project(name), overrides)
}

pub fn source(config: Option<&Config>, name: &str, agent: Option<&str>) -> Source {
    Source::new(server_id(config, name, agent), agent, config.and_then(Config::folder))
}

pub fn locked_version(config: &Config, name: &str, agent: Option<&str>) -> Option<String> {
    packages::Package::named(config, name, agent)?.version()
}

/// How many tools an agent gets from a server and how many bytes they take, if the catalog knows.
pub fn tool_text(config: &Arc<Config>, name: &str) -> Option<(usize, usize)> {
    let server = config.resolve(name, None).ok()?;
    let definition = Definition::here(server, Neighbours::of(config.clone()));
    let mut tools = catalog::remembered_tools(&definition)?;
    let is_allowed = |name: String| definition.server.allows_tool(&name);
    tools.retain(|tool| mcp::tools::name_of(tool).is_some_and(is_allowed));
    Some((tools.len(), tools.iter().map(|tool| tool.get().len()).sum()))
}
