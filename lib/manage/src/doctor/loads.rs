//! What an agent will load in this folder, whoever wrote it.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use agents::entry::{self, Reading};
use agents::{Agent, Kind, Place, Roster, Shape};
use compile::record::Record;
use compile::store::{git, real_path};
use config::text::shell_word;
use config::{Config, Connection, Process, Scope, files, gateway};
use document::Document;
use serde::Serialize;

use crate::Result;
use crate::source::tables;
use crate::table::{leads_to_config, portable};

#[derive(Serialize)]
pub struct Loads {
    pub name: String,
    /// Without those that another of the same name hides.
    pub servers: Vec<Loaded>,
    #[serde(skip)]
    pub(super) hidden: Vec<Loaded>,
    /// Files that the agent cannot read either.
    #[serde(skip)]
    pub(super) faults: Vec<(PathBuf, String)>,
}

#[derive(Serialize)]
pub struct Loaded {
    pub name: String,
    pub file: PathBuf,
    pub scope: Kind,
    pub enabled: bool,
    pub owner: Owner,
    /// Whether the agent loads it only in a folder that it trusts.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub needs_trust: bool,
    /// For the hub's entry, the servers behind it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serves: Option<Vec<String>>,
    /// The server's name in the config, if the entry has a substitute; and else the entry's.
    #[serde(skip)]
    pub server: String,
    /// Whose file it is in. Some agents read others' too.
    #[serde(skip)]
    pub agent: String,
    /// Whether it is in a project's file that git tracks.
    #[serde(skip)]
    pub is_tracked: bool,
    /// Whether it only points at a server of the config, by way of wmcp or the gateway.
    #[serde(skip)]
    pub leads_to_config: bool,
    /// Whether the config has a server of that name here.
    #[serde(skip)]
    pub(crate) is_in_config: bool,
    #[serde(skip)]
    pub(crate) is_importable: bool,
    #[serde(skip)]
    pub(crate) reading: Option<Reading>,
    #[serde(skip)]
    pub(super) shape: &'static Shape,
    /// The hash of what the config said when twmcp last wrote or adopted it.
    #[serde(skip)]
    pub(super) source: Option<u64>,
}

#[derive(Serialize, Clone, Copy, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Owner {
    Twmcp,
    /// Ours, until somebody changed it.
    Edited,
    /// Somebody else's, of which the config has a copy.
    Copied,
    Other,
}

impl Loaded {
    pub fn connection(&self) -> Option<&Connection> {
        Some(&self.reading.as_ref()?.server.connection)
    }

    /// Whether the agent reaches the server by itself.
    pub fn is_direct(&self) -> bool {
        self.enabled && self.reading.is_some() && !self.leads_to_config
    }

    /// The config's servers that it stands for.
    pub fn servers(&self) -> &[String] {
        self.serves.as_deref().unwrap_or(std::slice::from_ref(&self.server))
    }

    /// The command that writes it as the config has it, and keeps every route and selection.
    pub fn rewrite_command(&self) -> String {
        format!("twmcp sync --rewrite {}", shell_word(&format!("{}/{}", self.agent, self.name)))
    }
}

/// What reading an entry takes, beside the entry.
struct Reader<'a> {
    config: &'a Config,
    record: &'a Record,
    gateway_token: Option<String>,
}

impl Loads {
    /// Of each agent that is installed, or named in the config.
    pub fn all(config: &Config, roster: &Roster, record: &Record) -> Result<Vec<Loads>> {
        let reader = Reader { config, record, gateway_token: gateway::existing_token()? };
        let installed = roster.agents().iter().filter(|agent| roster.is_wanted(agent, false));
        let mut all =
            installed.map(|agent| reader.agent(agent, roster)).collect::<Result<Vec<_>>>()?;
        let entries = all.iter_mut().flat_map(|it| it.servers.iter_mut().chain(&mut it.hidden));
        let mut files = BTreeMap::<PathBuf, Vec<&mut Loaded>>::new();
        for entry in entries.filter(|it| it.scope == Kind::Project) {
            files.entry(real_path(&entry.file)?).or_default().push(entry);
        }
        for path in git::tracked(files.keys().map(PathBuf::as_path)) {
            files.get_mut(&path).into_iter().flatten().for_each(|entry| entry.is_tracked = true);
        }
        Ok(all)
    }
}

impl Reader<'_> {
    fn agent(&self, agent: &Agent, roster: &Roster) -> Result<Loads> {
        let (servers, hidden, faults) = Default::default();
        let mut loads = Loads { name: agent.name().into(), servers, hidden, faults };
        let (mut seen, mut names) = (HashSet::new(), HashSet::new());
        for (owner, place) in places(agent, self.config, roster)? {
            let real = real_path(&place.path)?;
            if !real.is_file() || !seen.insert((real.clone(), place.at.clone())) {
                continue;
            }
            match self.file(owner, &place, &real) {
                Ok(mut entries) => {
                    let scope = if place.kind == Kind::User { Scope::User } else { Scope::Project };
                    let needs_trust = agent.row.needs_trust.contains(&scope);
                    entries.iter_mut().for_each(|it| it.needs_trust = needs_trust);
                    let (new, hidden): (Vec<_>, Vec<_>) =
                        entries.into_iter().partition(|it| names.insert(it.name.clone()));
                    loads.servers.extend(new);
                    loads.hidden.extend(hidden);
                }
                Err(error) => loads.faults.push((place.path, error.to_string())),
            }
        }
        Ok(loads)
    }

    fn file(&self, agent: &Agent, place: &Place, real: &Path) -> Result<Vec<Loaded>> {
        let (text, shape, mut found) = (files::read_text(&place.path)?, place.shape, Vec::new());
        let document = Document::parse(&place.path, &text, shape.syntax)?;
        let tables = match place.at {
            Some(_) => vec![(place.at.clone(), document.table(&place.keys())?)],
            None => tables(&place.path, &document, shape)?,
        };
        for (at, entries) in tables {
            let table = self.record.table(real, &at);
            for (name, entry) in entries {
                let owner = match table {
                    Some(table) if table.owned(&name, &entry, shape).is_some() => Owner::Twmcp,
                    Some(table) if table.knows(&name) => Owner::Edited,
                    Some(table) if table.copied.contains_key(&name) => Owner::Copied,
                    _ => Owner::Other,
                };
                let written = table.and_then(|it| it.entries.get(&name));
                let reading = entry::read(&name, &entry, shape).ok();
                let connection = reading.as_ref().map(|it| &it.server.connection);
                let leads_to_config =
                    connection.is_some_and(|it| leads_to_config(it, self.gateway_token.as_deref()));
                found.push(Loaded {
                    file: place.path.clone(),
                    scope: place.kind,
                    enabled: reading.as_ref().is_none_or(|reading| reading.enabled),
                    owner,
                    needs_trust: false,
                    serves: connection
                        .filter(|_| leads_to_config)
                        .and_then(|it| self.hub_members(it)),
                    server: written.and_then(|it| it.server.clone()).unwrap_or(name.clone()),
                    agent: agent.name().into(),
                    is_tracked: false,
                    is_in_config: self.config.has_server(&name),
                    leads_to_config,
                    is_importable: !leads_to_config
                        && reading.clone().is_some_and(|it| portable(it).is_ok()),
                    source: written.and_then(|it| it.source),
                    name,
                    reading,
                    shape,
                });
            }
        }
        Ok(found)
    }

    /// `None` unless this starts the hub.
    fn hub_members(&self, connection: &Connection) -> Option<Vec<String>> {
        let (Connection::Stdio(Process { args, .. }), config) = (connection, self.config) else {
            return None;
        };
        let values = |flag: &'static str| {
            args.windows(2).filter(move |it| it[0] == flag).map(|it| it[1].as_str())
        };
        let profile =
            values("--profile").next().map(|name| config.profiles().iter().find(|it| it.0 == name));
        let (agent, except) =
            (values("--agent").next(), HashSet::<_>::from_iter(values("--except")));
        let is_member = |name: &&str| {
            profile
                .is_none_or(|it| it.is_some_and(|(_, servers)| servers.iter().any(|it| it == name)))
                && !except.contains(name)
                && config.is_hub_member(name, agent)
                && !config.is_refused(name)
        };
        let is_hub = profile.is_some() || args.iter().any(|arg| arg == "--all");
        is_hub.then(|| config.server_names().filter(is_member).map(String::from).collect())
    }
}

/// The agent's tables, the one that wins first, each with the agent whose file it is in.
fn places<'a>(
    agent: &'a Agent,
    config: &Config,
    roster: &'a Roster,
) -> Result<Vec<(&'a Agent, Place)>> {
    let here = std::env::current_dir()?;
    let folders = [Some(here.as_path()), config.project()]
        .into_iter()
        .flatten()
        .filter(|_| roster.side.is_local());
    let others = |scope| {
        let named = agent.row.also_reads.iter().filter(move |(_, it)| *it == scope);
        named.filter_map(|(name, _)| roster.get(name))
    };
    let top = config::git_root(&here).unwrap_or(&here);
    let mut places =
        Vec::from_iter(roster.local_place(agent, top).map(|(place, _)| (agent, place)));
    for folder in folders {
        let mut own = roster.project_sources(agent, folder)?;
        // An agent with a second file reads that, or else the one that it would hide.
        if let Some(at) = own.iter().position(|place| place.is_companion) {
            own = own.drain(at..).filter(|place| place.path.exists()).take(1).collect();
        }
        places.extend(own.into_iter().map(|place| (agent, place)));
        for other in others(Scope::Project) {
            places.extend(
                roster.project_places(other, folder)?.into_iter().take(1).map(|it| (other, it)),
            );
        }
    }
    for owner in [agent].into_iter().chain(others(Scope::User)) {
        places.extend(roster.user_place(owner)?.map(|place| (owner, place)));
    }
    Ok(places)
}
