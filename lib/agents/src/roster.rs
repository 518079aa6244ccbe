//! The table's agents and the config's own, with their settings.

use std::path::{Path, PathBuf};

use config::{AgentSettings, Config, Layer, Scope, did_you_mean};
use serde::{Deserialize, Serialize};

use crate::{Compatibility, ROWS, Result, Row, Shape, Side, project_files};

/// Ends an override's name for an agent on the Windows side.
pub const WINDOWS_SUFFIX: &str = "@windows";

/// The keys that lead to a table, or `None` for the agent's usual one.
pub type At = Option<Vec<String>>;

/// Where an agent reads a table.
#[derive(Serialize, Deserialize, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Everywhere.
    User,
    /// In one project, from a file there.
    Project,
    /// In one repository and its worktrees, from the user's file.
    Local,
}

pub struct Roster<'a> {
    config: Option<&'a Config>,
    pub side: Side,
    agents: Vec<Agent>,
}

pub struct Agent {
    pub row: &'static Row,
    pub settings: AgentSettings,
}

/// A table of servers in one of an agent's files.
#[derive(Clone)]
pub struct Place {
    pub path: PathBuf,
    pub at: At,
    pub shape: &'static Shape,
    pub kind: Kind,
    pub is_companion: bool,
}

impl Place {
    pub fn keys(&self) -> Vec<&str> {
        Place::keys_of(&self.at, self.shape)
    }

    pub fn keys_of<'a>(at: &'a At, shape: &Shape) -> Vec<&'a str> {
        at.as_ref().map_or(shape.key.to_vec(), |keys| keys.iter().map(String::as_str).collect())
    }
}

impl Agent {
    pub fn name(&self) -> &str {
        &self.settings.name
    }

    pub fn top_level_key(&self) -> &'static str {
        self.row.shape.key[0]
    }

    pub fn is_custom(&self) -> bool {
        self.settings.like.is_some()
    }

    pub fn is_switched_off(&self) -> bool {
        self.settings.enabled == Some(false)
    }

    pub fn place(&self, path: PathBuf, kind: Kind, is_companion: bool) -> Place {
        let scope = if kind == Kind::Project { Scope::Project } else { Scope::User };
        let companion = self.row.companion.as_ref().filter(|_| is_companion);
        let shape = companion.map_or(self.row.shape_in(scope), |companion| &companion.shape);
        Place { path, at: None, shape, kind, is_companion }
    }
}

impl<'a> Roster<'a> {
    /// Fails on an agent's name that the config mistypes, in `[agents]` or in any override.
    pub fn new(config: Option<&'a Config>, side: Side) -> Result<Roster<'a>> {
        let unset = |row: &'static Row| Agent {
            row,
            settings: AgentSettings { name: row.name.into(), ..Default::default() },
        };
        let mut roster = Roster { config, side, agents: ROWS.iter().map(unset).collect() };
        let Some(config) = config else { return Ok(roster) };
        for settings in config.agents() {
            let key = ["agents", &settings.name, "like"];
            let position = ROWS.iter().position(|row| row.name == settings.name);
            match (position, &settings.like) {
                (Some(at), None) => roster.agents[at].settings = settings.clone(),
                (Some(_), Some(_)) => Err(config.error_at(&key, "is only for new agents"))?,
                (None, None) => {
                    let problem = roster.unknown(&settings.name);
                    let way = "a new agent needs `like` and `config_path`";
                    Err(config.error_at(&key[..2], format_args!("{problem} ({way})")))?;
                }
                (None, Some(_)) if settings.config_path.is_none() => {
                    Err(config.error_at(&key[..2], "a new agent needs `config_path`"))?;
                }
                (None, Some(model)) => {
                    let row = ROWS.iter().find(|row| row.name == model);
                    let row = row.ok_or_else(|| config.error_at(&key, roster.unknown(model)))?;
                    roster.agents.push(Agent { row, settings: settings.clone() });
                }
            }
        }
        // A team's file may name an agent that only a teammate defines.
        for server in
            config.server_names().filter(|it| config.defining_layer(it) != Some(Layer::Team))
        {
            let is_known =
                |name: &&str| roster.get(name.trim_end_matches(WINDOWS_SUFFIX)).is_some();
            if let Some(agent) = config.overridden_agents(server).find(|it| !is_known(it)) {
                let place = config.locate(server, &["overrides", agent]);
                Err(format!("{place}: {}", roster.unknown(agent)))?;
            }
        }
        Ok(roster)
    }

    pub fn agents(&self) -> &[Agent] {
        &self.agents
    }

    pub fn get(&self, name: &str) -> Option<&Agent> {
        self.agents.iter().find(|agent| agent.name() == name)
    }

    pub fn find(&self, name: &str) -> Result<&Agent> {
        let names: Vec<_> = self.agents.iter().map(Agent::name).collect();
        let unknown = || format!("{} (available: {})", self.unknown(name), names.join(", "));
        Ok(self.get(name).ok_or_else(unknown)?)
    }

    /// The agents that `--all` means.
    pub fn all(&self) -> Vec<&Agent> {
        self.agents.iter().filter(|agent| self.is_in_all(agent)).collect()
    }

    pub fn is_in_all(&self, agent: &Agent) -> bool {
        self.is_wanted(agent, Compatibility::of(self.config).includes_absent_agents)
    }

    /// Whether it is named or installed; or, with `always`, one of twmcp 1.3.0's.
    pub fn is_wanted(&self, agent: &Agent, always: bool) -> bool {
        // `[agents]` describes this system, and not the Windows beside it.
        let mut named = self.config.iter().flat_map(|config| config.agents());
        let named = self.side.is_local() && named.any(|it| it.name == agent.name());
        !agent.is_switched_off()
            && (named
                || !agent.is_custom() && (always && agent.row.always || self.is_installed(agent)))
    }

    pub fn is_installed(&self, agent: &Agent) -> bool {
        if !agent.is_custom() {
            return self.side.is_installed(agent.row);
        }
        self.chosen_path(agent).is_ok_and(|path| path.is_some_and(|path| path.exists()))
    }

    /// Which of its files gets `[servers]`. An agent with one scope keeps it.
    pub fn scope(&self, agent: &Agent, flag: Option<Scope>) -> Result<Scope> {
        if let Some(path) = self.chosen_path(agent)? {
            return Ok(if path.is_relative() { Scope::Project } else { Scope::User });
        }
        let configured = agent.settings.scope.or(self.config.and_then(Config::scope));
        let usual = if self.side.is_local() { configured } else { Some(Scope::User) };
        let only = agent.row.project.is_empty().then_some(Scope::User);
        Ok(only.or(flag).or(usual).unwrap_or(agent.row.default_scope()))
    }

    /// The file that gets `[servers]`; a project's is relative.
    pub fn main_file(&self, agent: &Agent, scope: Option<Scope>) -> Result<Option<PathBuf>> {
        let place = match self.scope(agent, scope)? {
            Scope::User => self.user_place(agent)?,
            Scope::Project => self.project_places(agent, Path::new(""))?.into_iter().next(),
        };
        Ok(place.map(|place| place.path))
    }

    pub fn user_place(&self, agent: &Agent) -> Result<Option<Place>> {
        let path = match self.chosen_path(agent)? {
            Some(path) => Some(path).filter(|path| path.is_absolute()),
            None => self.side.user_files(agent.row).into_iter().next(),
        };
        Ok(path.map(|path| agent.place(path, Kind::User, false)))
    }

    /// The agent's own file in a project's folder, and then any second one.
    pub fn project_places(&self, agent: &Agent, folder: &Path) -> Result<Vec<Place>> {
        let place = |path, is_companion| agent.place(path, Kind::Project, is_companion);
        if let Some(path) = self.chosen_path(agent)? {
            return Ok(Vec::from_iter(path.is_relative().then(|| place(folder.join(path), false))));
        }
        let own = project_files(agent.row, folder).into_iter().take(1).map(|it| place(it, false));
        let companion = agent.row.companion.iter().map(|it| place(folder.join(it.path), true));
        Ok(own.chain(companion).collect())
    }

    /// The agent's table for a project in its user file, with the folder that it goes by. That is
    /// a repository's main checkout, so a project in a subfolder can have none.
    pub fn local_place(&self, agent: &Agent, root: &Path) -> Option<(Place, PathBuf)> {
        let is_whole = config::git_root(root).is_none_or(|top| top == root);
        let key = agent
            .row
            .local_scope
            .filter(|_| is_whole && self.side.is_local() && agent.settings.config_path.is_none())?;
        let folder = config::main_checkout(root).unwrap_or(root.into());
        let path = self.side.user_files(agent.row).into_iter().next()?;
        // The agent spells the folder with slashes on Windows too.
        let name = folder.to_str()?.replace(std::path::MAIN_SEPARATOR, "/");
        let keys = [key, &name].into_iter().chain(agent.row.shape.key.iter().copied());
        let at = Some(keys.map(str::to_owned).collect());
        Some((Place { at, ..agent.place(path, Kind::Local, false) }, folder))
    }

    /// Where project files are written: the root of a project with servers, or else right here.
    pub fn folder(&self) -> Result<PathBuf> {
        let with_servers =
            self.config.filter(|it| it.team_path().is_some() || it.project_key().is_some());
        with_servers
            .and_then(Config::project)
            .map_or_else(|| Ok(std::env::current_dir()?), |it| Ok(it.into()))
    }

    /// Every place that a compile writes from here; with `scope`, only those of that scope.
    pub fn places(&self, agent: &Agent, scope: Option<Scope>) -> Result<Vec<Place>> {
        let is_user = self.scope(agent, scope)? == Scope::User;
        let mut places = Vec::from_iter(self.user_place(agent)?.filter(|_| is_user));
        let root = self
            .config
            .and_then(Config::project)
            .filter(|_| scope.is_none() && self.side.is_local());
        let root = root.filter(|_| !Compatibility::of(self.config).has_one_file);
        if let Some(folder) = if is_user { root.map(Path::to_owned) } else { Some(self.folder()?) }
        {
            places.extend(self.project_places(agent, &folder)?);
        }
        places.extend(root.and_then(|root| self.local_place(agent, root)).map(|(place, _)| place));
        Ok(places)
    }

    /// Every file from which the agent takes servers in a project's folder, the preferred first.
    pub fn project_sources(&self, agent: &Agent, folder: &Path) -> Result<Vec<Place>> {
        let mut places = self.project_places(agent, folder)?;
        if agent.settings.config_path.is_none() {
            let twins = project_files(agent.row, folder).into_iter().skip(1);
            places.extend(twins.map(|path| agent.place(path, Kind::Project, false)));
            let hidden = agent.row.companion.iter().map(|companion| folder.join(companion.hides));
            places.extend(hidden.map(|path| agent.place(path, Kind::Project, false)));
        }
        Ok(places)
    }

    /// The same for the user's files.
    pub fn user_sources(&self, agent: &Agent) -> Result<Vec<Place>> {
        let mut paths = Vec::from_iter(self.chosen_path(agent)?.filter(|path| path.is_absolute()));
        if !agent.is_custom() {
            paths.extend(self.side.user_files(agent.row));
        }
        Ok(paths.into_iter().map(|path| agent.place(path, Kind::User, false)).collect())
    }

    fn chosen_path(&self, agent: &Agent) -> Result<Option<PathBuf>> {
        let applies = self.side.is_local() || agent.is_custom();
        let chosen = self.config.zip(agent.settings.config_path.as_ref()).filter(|_| applies);
        let key = ["agents", agent.name(), "config_path"];
        chosen.map(|(config, path)| config.expand_path(&key, path)).transpose()
    }

    fn unknown(&self, name: &str) -> String {
        format!("unknown agent '{name}'{}", did_you_mean(name, self.agents.iter().map(Agent::name)))
    }
}
