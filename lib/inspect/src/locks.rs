//! The package servers that `wmcp install` and `wmcp update` work on, and the trial of a version.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use builtins::Settings;
use config::{Config, Error};
use gateway::Resolved;
use gateway::catalog::Live;
use packages::{Package, Start};
use serde::Serialize;
use serde_json::Value;

use crate::Inspector;
pub use crate::pace::map as side_by_side;

/// Each definition, by its tool's name.
pub type Tools = BTreeMap<String, Value>;

/// One lock's server.
pub struct Subject {
    pub name: String,
    /// One whose overrides ask for other packages than the rest get.
    pub agent: Option<String>,
    pub package: Package,
    /// A lock can be installed without the server's secrets, but not tried.
    resolved: Result<Resolved, String>,
}

/// The tools that differ between two versions.
#[derive(Default, Serialize)]
pub struct ToolChanges {
    pub added: Vec<String>,
    pub removed: Vec<String>,
    /// Each with the members of its definition that differ.
    pub changed: BTreeMap<String, Vec<String>>,
}

impl Subject {
    /// Empty for a server that no launcher fetches, or that no agent gets.
    pub fn of(config: &Arc<Config>, name: &str) -> Result<Vec<Subject>, Error> {
        let mut variants = Package::variants(config, name);
        if variants.is_empty() && config.is_enabled(name, None) {
            config.unexpanded(name, None)?;
        }
        variants.retain(|(agent, _)| config.is_enabled(name, *agent));
        let subject = |(agent, package): (Option<&str>, _)| Subject {
            name: name.into(),
            agent: agent.map(str::to_owned),
            package,
            resolved: Resolved::in_config(config, name, agent),
        };
        Ok(variants.into_iter().map(subject).collect())
    }

    pub fn label(&self) -> String {
        self.agent.as_ref().map_or(self.name.clone(), |agent| format!("{} ({agent})", self.name))
    }

    /// Runs its variables' commands, once: npm may need their values as the server does.
    pub fn with_secrets(mut self) -> Subject {
        self.resolved = self.resolved.and_then(|mut resolved| {
            let ready = resolved.definition.with_commands_run().map_err(|it| it.to_string())?;
            resolved.definition = config::Server { commands: Vec::new(), ..ready };
            Ok(resolved)
        });
        let package = self.resolved.as_ref().ok().and_then(Resolved::package);
        Subject { package: package.unwrap_or(self.package), ..self }
    }

    /// Why it could not be tried, if that is known beforehand.
    pub fn obstacle(&self) -> Option<&str> {
        self.resolved.as_ref().err().map(String::as_str)
    }

    /// Starts one version as any agent would, and lists its tools.
    pub fn trial(&self, start: Start, timeout: Option<Duration>) -> Result<Tools, String> {
        let resolved = self.resolved.as_ref()?.trying(start);
        let timeout = timeout.or(resolved.definition.startup_timeout);
        let timeout = timeout.unwrap_or(upstream::START_TIMEOUT);
        let inspector = Inspector::new(resolved, Settings::default(), Some(timeout))?;
        let tools = inspector.tools(Live::Ask).map_err(|error| error.message)?;
        let named = |tool: &mcp::Raw| {
            Some((mcp::tools::name_of(tool)?, serde_json::from_str(tool.get()).ok()?))
        };
        Ok(tools.iter().filter_map(named).collect())
    }
}

impl ToolChanges {
    pub fn between(old: &Tools, new: &Tools) -> ToolChanges {
        let only_in = |one: &Tools, other: &Tools| {
            one.keys().filter(|name| !other.contains_key(*name)).cloned().collect()
        };
        let changed = |(name, before): (&String, &Value)| {
            let after = new.get(name).filter(|after| *after != before)?;
            let members = [before, after].into_iter().flat_map(Value::as_object);
            let mut differing = Vec::from_iter(members.flat_map(|it| it.keys().cloned()));
            differing.retain(|member| before.get(member) != after.get(member));
            differing.sort();
            differing.dedup();
            Some((name.clone(), differing))
        };
        ToolChanges {
            added: only_in(new, old),
            removed: only_in(old, new),
            changed: old.iter().filter_map(changed).collect(),
        }
    }
}
