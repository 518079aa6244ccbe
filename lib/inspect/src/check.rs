//! Tries many servers at once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use builtins::Settings;
use config::text::pattern;
use config::{Config, Via};
use gateway::catalog::Live;
use gateway::{Address, Resolved};
use mcp::Raw;
use serde::Serialize;

use crate::{Inspector, pace};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// A server to try.
#[derive(Default)]
pub struct Candidate {
    pub name: String,
    /// How agents reach it, if it is in the config.
    via: Option<Via>,
    /// Behind a gateway, this is all that we know of it.
    written: Option<config::Server>,
    warnings: Vec<String>,
    /// `None` if it is switched off.
    found: Option<Result<Resolved, String>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    Failed,
    #[default]
    Disabled,
}

/// What a failure kept from being known is `None`.
#[derive(Default, Serialize)]
pub struct Report {
    pub name: String,
    pub state: Verdict,
    #[serde(rename = "type")]
    pub kind: Option<&'static str>,
    pub via: Option<String>,
    pub revision: Option<&'static str>,
    pub connect_ms: Option<u64>,
    pub tools: Option<usize>,
    /// The size of the tools' definitions, which an agent puts into every prompt.
    pub tools_bytes: Option<usize>,
    pub error: Option<String>,
    /// Whether `wmcp login` may mend the error.
    pub needs_sign_in: bool,
    /// What is odd about its part of the config.
    pub warnings: Vec<String>,
}

impl Candidate {
    /// `config` is the one that `address` would find, if there is one.
    pub fn at(mut address: Address, config: Option<&Arc<Config>>) -> Candidate {
        let is_url = address.server.contains("://");
        let name = if is_url { net::redact(&address.server) } else { address.server.clone() };
        let agent = address.agent.clone();
        let config = config.filter(|config| config.has_server(&name) && address.headers.is_empty());
        let written = config.and_then(|config| config.unexpanded(&name, agent.as_deref()).ok());
        let via = match address.gateway {
            Some(_) => Some(Via::Http),
            None => config.zip(written.as_ref()).map(|it| route(it.0, it.1, agent.as_deref())),
        };
        let found = match (via, config) {
            (Some(Via::Http), _) if address.gateway.is_some() => address.find(),
            (Some(Via::Http), _) => {
                config::gateway::port().map_err(|cause| cause.to_string()).and_then(|port| {
                    address.gateway = Some(format!("http://localhost:{port}"));
                    address.find()
                })
            }
            (_, Some(config)) => Resolved::in_config(config, &name, agent.as_deref()),
            (_, None) => address.find(),
        };
        let warnings = config.map(|config| config.warnings(&name)).unwrap_or_default();
        Candidate { name, via, written, warnings, found: Some(found) }
    }

    /// Every server of the config, in its order. `like` has all of an address but the name.
    pub fn configured(config: &Arc<Config>, like: &Address) -> Vec<Candidate> {
        let candidate = |name: &str| match config.is_enabled(name, like.agent.as_deref()) {
            true => Candidate::at(Address { server: name.into(), ..like.clone() }, Some(config)),
            false => Candidate { name: name.into(), ..Candidate::default() },
        };
        config.server_names().map(candidate).collect()
    }

    pub fn found(&self) -> Option<&Resolved> {
        self.found.as_ref()?.as_ref().ok()
    }

    fn check(self, settings: &Settings, timeout: Option<Duration>) -> Report {
        let Candidate { name, via, written, warnings, found } = self;
        let mut report =
            Report { name, via: via.map(|it| it.to_string()), warnings, ..Report::default() };
        if let Some(found) = found {
            let tried = found.and_then(|mut found| {
                let definition = match via {
                    Some(Via::Http) => written.unwrap_or_else(|| found.definition.clone()),
                    _ => found.definition.clone(),
                };
                let timeout = timeout.or(definition.startup_timeout).unwrap_or(DEFAULT_TIMEOUT);
                report.kind = Some(definition.connection.kind());
                // Only the whole list shows whether each item of a filter matches a tool.
                (found.definition.listed_tools, found.definition.deny_tools) = (None, Vec::new());
                let is_behind_gateway = via == Some(Via::Http);
                let tools = report.fill(found, settings, timeout, is_behind_gateway)?;
                let names = tools.iter().map(|it| mcp::tools::name_of(it).unwrap_or_default());
                let names = Vec::from_iter(names);
                report.warn_of_absent(&definition, &names, is_behind_gateway);
                let allowed = tools.iter().zip(&names).filter(|(_, it)| definition.allows_tool(it));
                report.tools_bytes = Some(allowed.clone().map(|(it, _)| it.get().len()).sum());
                report.tools = Some(allowed.count());
                Ok(())
            });
            report.error = tried.err();
            report.state = if report.error.is_some() { Verdict::Failed } else { Verdict::Ok };
        }
        report
    }
}

/// Without an agent, the gateway is tried if any agent goes through it.
fn route(config: &Config, server: &config::Server, agent: Option<&str>) -> Via {
    let of_agents = config.agents().iter().filter(|it| match agent {
        Some(agent) => it.name == agent,
        None => it.via == Some(Via::Http) && it.enabled != Some(false),
    });
    let of_agent = of_agents.filter_map(|it| it.via).next();
    server.via.or(of_agent).or(config.via()).unwrap_or(Via::Direct)
}

impl Report {
    /// Returns the tools.
    fn fill(
        &mut self,
        found: Resolved,
        settings: &Settings,
        timeout: Duration,
        is_behind_gateway: bool,
    ) -> Result<Vec<Raw>, String> {
        let began = Instant::now();
        let inspector = Inspector::new(found, settings.clone(), Some(timeout))?;
        let mut explained = |error: mcp::Error| {
            self.needs_sign_in = error.needs_sign_in;
            match began.elapsed() >= timeout {
                true => format!(
                    "{error}\nif it is only slow, allow it more than {timeout:?} with --timeout"
                ),
                false => error.message,
            }
        };
        inspector.connect().map_err(|error| match is_behind_gateway {
            true => format!("through wmcp-http: {}", explained(error)),
            false => explained(error),
        })?;
        self.connect_ms = Some(began.elapsed().as_millis() as u64);
        self.revision = inspector.revision().map(mcp::Revision::name);
        if inspector.fell_back_to_sse() {
            let advice =
                r#"this URL speaks only SSE, which not every agent tries; set `type = "sse"`"#;
            self.warnings.push(advice.into());
        }

        let tools = inspector
            .tools(Live::Renew)
            .map_err(|error| format!("cannot list its tools: {}", explained(error)))?;
        self.warnings.extend(inspector.sandbox_warnings());
        if is_behind_gateway {
            // The gateway may have greeted us from its catalog.
            self.connect_ms = Some(began.elapsed().as_millis() as u64);
        }
        Ok(tools)
    }

    /// `names` are those of all the server's tools, unless a gateway has filtered them.
    fn warn_of_absent(&mut self, definition: &config::Server, names: &[String], is_filtered: bool) {
        let lists = [
            ("tools", definition.tool_filter().unwrap_or_default()),
            ("deny_tools", &definition.deny_tools),
            ("read_only", &definition.read_only),
        ];
        for (key, item) in lists.iter().flat_map(|(key, all)| all.iter().map(move |it| (key, it))) {
            let may_be_hidden = is_filtered && !definition.allows_tool(item);
            if item == "*" || may_be_hidden || names.iter().any(|it| pattern::matches(item, it)) {
                continue;
            }
            let fault = match pattern::is_pattern(item) {
                true => "which matches none of the server's tools",
                false => "which the server does not have",
            };
            // Agents' rules have `_` for the marks in a tool's name.
            let spelled = names.iter().find(|it| it.replace(['.', '/', ':', '-'], "_") == *item);
            let typed = spelled.unwrap_or(item).replace('*', "");
            let nearest = config::did_you_mean(&typed, names.iter().map(|it| &**it));
            self.warnings.push(format!("`{key}` names '{item}', {fault}{nearest}"));
        }
    }
}

/// Returns a report for each candidate, in order. `done` hears each one's position as it ends.
pub fn all(
    candidates: Vec<Candidate>,
    settings: &Settings,
    timeout: Option<Duration>,
    done: impl Fn(usize) + Sync,
) -> Vec<Report> {
    // They all count as starting together, and share the runs of their variables' commands.
    let _starting = config::Starting::begin("");
    pace::map(candidates.into_iter().enumerate(), |(position, candidate)| {
        let report = candidate.check(settings, timeout);
        done(position);
        report
    })
}
