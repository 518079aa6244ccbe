//! `twmcp show`: all that is known of one server here. It starts none, and holds no secret.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use agents::{Agent, Roster};
use compile::meaning::table_of;
use compile::record::Record;
use compile::view::View;
use config::template::{self, Piece};
use config::{Config, Connection, Error, Layer, Location, Server, Variables, Via, secret};
use document::Map;
use packages::Package;
use serde::Serialize;
use serde_json::{Value, json};

use crate::Result;
use crate::doctor::{Loaded, Loads, Owner};
use crate::secrets::Source;
use crate::table::unset_variables;

#[derive(Serialize)]
pub struct Details {
    pub name: String,
    pub enabled: bool,
    #[serde(flatten)]
    pub defined: Location,
    pub refinements: Vec<Location>,
    /// Why it cannot start, unless only variables are missing.
    pub fault: Option<String>,
    /// Its keys after overrides and refinements. Empty if it is refused or unreadable.
    pub definition: Map,
    /// The file that its command names, or the words that stand in for `npx` or `uvx` and a package.
    pub program: Vec<String>,
    pub variables: Vec<Variable>,
    /// `None` unless it is a package.
    pub lock: Option<String>,
    pub locked_version: Option<String>,
    pub agents: Vec<AgentEntries>,
}

#[derive(Serialize)]
pub struct Variable {
    pub name: String,
    pub source: String,
    /// The command that gives it a value, if it needs one.
    pub fix: Option<String>,
}

#[derive(Serialize)]
pub struct AgentEntries {
    pub name: String,
    /// Whether the config gives this agent the server.
    pub enabled: bool,
    pub entries: Vec<AgentEntry>,
}

#[derive(Serialize)]
pub struct AgentEntry {
    pub name: String,
    pub file: PathBuf,
    pub via: Via,
    pub enabled: bool,
    pub owner: Owner,
}

impl Details {
    /// With an `agent`, as that one gets it.
    pub fn of(config: &Config, roster: &Roster, name: &str, agent: Option<&Agent>) -> Result<Self> {
        let mut locations = config.locations(name).into_iter();
        let defined = locations.next().ok_or_else(|| config.unknown_server(name))?;
        let view = View::new(config.clone());
        let overrides = agent.and_then(|it| view.overrides(name, it.name(), false));
        let mut details = Details {
            name: name.into(),
            enabled: config.is_enabled(name, overrides),
            defined,
            refinements: locations.collect(),
            fault: None,
            definition: Map::new(),
            program: Vec::new(),
            variables: Vec::new(),
            lock: None,
            locked_version: None,
            agents: agents(&view, roster, name, agent)?,
        };
        details.fault = match details.add_definition(config, overrides) {
            Ok(()) | Err(Error::Unresolved(_)) if details.lacks_variables() => None,
            result => result.err().map(|error| config.mask().hide(&error.to_string())),
        };
        Ok(details)
    }

    fn lacks_variables(&self) -> bool {
        self.variables.iter().any(|it| it.fix.is_some())
    }

    fn add_definition(&mut self, config: &Config, agent: Option<&str>) -> Result<()> {
        let name = &self.name;
        let written = config.unexpanded(name, agent)?;
        let variables = config.variables_of(&written, agent)?;
        self.definition = all_keys(&readable(config, written.clone(), &variables));
        self.variables = sources(config, self.defined.layer, &written, &variables);
        if let Some(package) = Package::named(config, name, agent) {
            self.lock = Some(package.state().to_string());
            self.locked_version = package.version();
            self.program = package.installed_program().unwrap_or_default();
        }
        if !self.enabled || written.windows {
            return Ok(());
        }
        let resolved = config.resolve(name, agent);
        if let Connection::Stdio(process) = &resolved.as_ref().unwrap_or(&written).connection
            && self.locked_version.is_none()
        {
            let folder = config.folder().unwrap_or(Path::new("."));
            match process.program(&process.folder(folder)) {
                Some(program) => self.program = vec![program.display().to_string()],
                None if resolved.is_ok() => Err("its command was not found".to_owned())?,
                None => {}
            }
        }
        resolved.map(drop)
    }
}

/// With such variables as `HOME` filled in, the others left as references, and secrets hidden.
fn readable(config: &Config, mut server: Server, variables: &Variables) -> Server {
    let mask = config.mask();
    let is_reference = |text: &str| {
        template::pieces(text).all(|it| matches!(it, Piece::Variable { default: None, .. }))
    };
    let plain_value = |name: &str| {
        let is_plain = name == template::FOLDER || secret::is_plain_variable(name);
        Some(variables.get(name).ok().filter(|_| is_plain)??.0)
    };
    server.each_value(|_, label, value| {
        let filled = String::from_iter(template::pieces(value).map(|piece| match piece {
            Piece::Text(text) => template::escape(text),
            Piece::Variable { name, default } => plain_value(name).unwrap_or_else(|| {
                format!("${{{name}{}}}", default.map(|it| format!(":-{it}")).unwrap_or_default())
            }),
        }));
        let stand_in = |it: &str| if is_reference(it) { it.into() } else { "***".into() };
        *value = mask.hide_suspected(label, &filled, stand_in);
    });
    server
}

/// Without those that have their default.
fn all_keys(server: &Server) -> Map {
    let unusual = |value: bool, usual: bool| (value != usual).then_some(Value::from(value));
    let sandbox = server.sandbox.as_ref();
    let others = [
        ("read_only", (!server.read_only.is_empty()).then(|| json!(server.read_only))),
        ("via", server.via.map(|it| json!(it))),
        ("secrets", server.secrets_mode.map(|it| json!(it))),
        ("lazy", unusual(server.lazy, true)),
        ("share", unusual(server.share, false)),
        ("idle_timeout", server.idle_timeout.map(|it| it.as_secs().into())),
        ("lock", unusual(server.lock, true)),
        ("install_scripts", unusual(server.install_scripts, false)),
        (
            "sandbox",
            sandbox.map(|it| json!({"read": it.read, "write": it.write, "hosts": it.hosts})),
        ),
    ];
    let mut keys = table_of(server, true);
    keys.extend(others.into_iter().filter_map(|(key, value)| Some((key.into(), value?))));
    keys
}

fn sources(
    config: &Config,
    layer: Layer,
    written: &Server,
    variables: &Variables,
) -> Vec<Variable> {
    let unset = unset_variables(written, variables);
    let mut names = BTreeSet::from_iter(written.variable_names());
    names.retain(|name| name != template::FOLDER && !secret::is_plain_variable(name));
    names.extend(unset.iter().cloned().chain(variables.own_names().map(str::to_owned)));
    let describe = |name: String| {
        let fix = unset.contains(&name).then(|| config.command_to_set(layer, &name));
        let source = match Source::of(variables.provider(&name)) {
            Source::Unset if variables.is_withheld(&name) => {
                "not set for this project (`twmcp trust` would let it have your general one)".into()
            }
            Source::Unset if fix.is_none() => "default".into(),
            source => source.to_string(),
        };
        Variable { name, source, fix }
    };
    names.into_iter().map(describe).collect()
}

/// What the agents' files hold now, which is not always what a compile would write.
fn agents(
    view: &View,
    roster: &Roster,
    name: &str,
    only: Option<&Agent>,
) -> Result<Vec<AgentEntries>> {
    let mut all = Loads::all(&view.config, roster, &Record::load()?)?;
    all.retain(|loads| only.is_none_or(|agent| agent.name() == loads.name));
    let leads_here = |entry: &Loaded| entry.servers().iter().any(|it| it == name);
    let of_agent = |loads: Loads| AgentEntries {
        enabled: view.config.is_enabled(name, view.overrides(name, &loads.name, false)),
        entries: loads.servers.into_iter().filter(leads_here).map(AgentEntry::of).collect(),
        name: loads.name,
    };
    Ok(all.into_iter().map(of_agent).collect())
}

impl AgentEntry {
    fn of(entry: Loaded) -> AgentEntry {
        let via = match entry.connection().filter(|_| entry.leads_to_config) {
            _ if entry.serves.is_some() => Via::Hub,
            Some(Connection::Remote(_)) => Via::Http,
            Some(_) => Via::Stdio,
            None => Via::Direct,
        };
        let Loaded { name, file, enabled, owner, .. } = entry;
        AgentEntry { name, file, via, enabled, owner }
    }
}
