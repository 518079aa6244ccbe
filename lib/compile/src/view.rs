//! The config as one job sees it, with each server worked out once for all the agents.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use agents::WINDOWS_SUFFIX;
use agents::entry::digest;
use config::template::FOLDER;
use config::{Config, Layer, Origin, Server, secret};
use document::Map;

use crate::Result;
use crate::meaning::meaning;

pub struct View {
    pub config: Config,
    /// By name, or with overrides by `name`, a NUL and theirs.
    known: RefCell<HashMap<String, Result<Rc<Defined>>>>,
}

/// One server for one agent.
#[derive(Clone)]
pub struct Defined {
    /// With templates for values.
    pub written: Server,
    /// With the values that the templates have now.
    pub expanded: Result<Server>,
    /// The name of the overrides that apply, if they make a difference.
    pub overrides: Option<String>,
    pub variables: Vec<Variable>,
    /// The hash of [`Defined::meaning`], which changes with any edit or rotation that reaches it.
    pub source: u64,
}

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    /// `None` if it is not set.
    pub value: Option<(String, Origin)>,
    /// Its value in a dotenv file.
    pub stored: Option<String>,
    pub has_command: bool,
}

impl View {
    pub fn new(config: Config) -> Rc<View> {
        Rc::new(View { config, known: RefCell::default() })
    }

    /// The name of the overrides that a server has for an agent.
    pub fn overrides(&self, name: &str, agent: &str, windows: bool) -> Option<&str> {
        let find = |suffix| {
            self.config.overridden_agents(name).find(|it| it.strip_suffix(suffix) == Some(agent))
        };
        windows.then(|| find(WINDOWS_SUFFIX)).flatten().or_else(|| find(""))
    }

    pub fn defined(&self, name: &str, overrides: Option<&str>) -> Result<Rc<Defined>> {
        let key = overrides.map_or(Cow::from(name), |it| format!("{name}\0{it}").into());
        if let Some(known) = self.known.borrow().get(&*key) {
            return known.clone();
        }
        let defined = Defined::new(&self.config, name, overrides).map(Rc::new);
        self.known.borrow_mut().insert(key.into(), defined.clone());
        defined
    }

    /// Whether the project has a say in a server: by a layer, or by a value in its dotenv file.
    pub fn is_projects(&self, name: &str) -> bool {
        let uses_dotenv = self.config.dotenv_of(Layer::Local).is_some_and(|dotenv| {
            let defined = self.defined(name, None);
            defined
                .is_ok_and(|it| it.variables.iter().any(|it| dotenv.values.contains_key(&it.name)))
        });
        uses_dotenv || self.config.layer(name) != Some(Layer::User)
    }

    /// Whether the team's file alone says what a server is.
    pub fn is_teams(&self, name: &str) -> bool {
        self.config.layer(name) == Some(Layer::Team) && !self.is_refined(name)
    }

    pub fn is_refined(&self, name: &str) -> bool {
        self.config.layer(name) != self.config.defining_layer(name)
    }

    pub fn has_own_servers(&self) -> bool {
        self.config.project().is_some() && self.config.server_names().any(|it| self.is_projects(it))
    }
}

impl Defined {
    fn new(config: &Config, name: &str, overrides: Option<&str>) -> Result<Defined> {
        let written = config.unexpanded(name, overrides)?;
        let lookup = config.variables_of(&written, overrides)?;
        let variable = |name: String| Variable {
            value: lookup.get(&name).ok().flatten(),
            stored: lookup.stored(&name).map(str::to_owned),
            has_command: lookup.command(&name).is_some(),
            name,
        };
        let is_usual = || {
            config.is_enabled(name, None) && config.unexpanded(name, None).as_ref() == Ok(&written)
        };
        let mut defined = Defined {
            variables: written.variable_names().into_iter().map(variable).collect(),
            expanded: config.expand(written.clone(), overrides),
            overrides: overrides.filter(|_| !is_usual()).map(str::to_owned),
            written,
            source: 0,
        };
        defined.source = digest(&defined.meaning(config.is_enabled(name, overrides)).into());
        Ok(defined)
    }

    /// A variable counts by its value if the user keeps it, and else by its name.
    pub fn meaning(&self, enabled: bool) -> Map {
        meaning(&self.written, enabled, |name| {
            let variable =
                self.variable(name).filter(|it| it.stored.is_some() || it.has_command)?;
            variable.value.as_ref().map(|(value, _)| value.clone())
        })
    }

    /// `None` if it has none.
    pub fn without_sandbox(&self) -> Option<Defined> {
        let mut freed = self.written.sandbox.is_some().then(|| self.clone())?;
        for server in [&mut freed.written].into_iter().chain(&mut freed.expanded) {
            server.sandbox = None;
        }
        Some(freed)
    }

    pub fn variable(&self, name: &str) -> Option<&Variable> {
        self.variables.iter().find(|variable| variable.name == name)
    }

    pub fn uses_folder(&self) -> bool {
        self.variable(FOLDER).is_some()
    }
}

impl Variable {
    /// Whether its value is one that only the current shell has.
    pub fn is_from_shell(&self) -> bool {
        let is_constant = secret::is_plain_variable(&self.name) && self.name != "PWD";
        matches!(&self.value, Some((value, Origin::Environment))
            if !is_constant && self.stored.as_ref() != Some(value))
    }
}
