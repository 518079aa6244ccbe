//! What a view says of each server, before any variable is expanded.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{Config, Merged, Position};
use crate::definition::Definition;
use crate::source::{Source, did_you_mean};
use crate::{Error, Layer, Server, sandbox};

const NOT_A_REFINEMENT: &str = "a table without `command`, `url` or `builtin` refines the earlier \
                                server, and may hold only `enabled`, `deny_tools` and `sandbox`";

/// Where one of a server's tables stands.
#[derive(Serialize)]
pub struct Location {
    pub layer: Layer,
    pub file: PathBuf,
    pub line: usize,
}

impl Config {
    /// Every server in the files' order, even those that are faulty, untrusted or switched off.
    pub fn server_names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.servers.iter().map(|server| server.name.as_str())
    }

    /// Those that one layer mentions, whether or not a later one replaces them.
    pub fn names_in(&self, layer: Layer) -> impl Iterator<Item = &str> {
        let tables = self.table(layer).into_iter().flat_map(|it| &it.servers.tables);
        tables.map(|(name, _)| name.as_str())
    }

    /// Whether a layer's table of that name is sound, and has no `command`, `url` or `builtin`.
    pub fn is_refinement(&self, layer: Layer, name: &str) -> bool {
        let mut tables = self.table(layer).into_iter().flat_map(|it| &it.servers.tables);
        tables.any(|(it, table)| it == name && table.as_ref().is_ok_and(|it| !it.is_whole()))
    }

    pub fn has_server(&self, name: &str) -> bool {
        self.index.contains_key(name)
    }

    /// Whether a name is out of use because the team's file has a say in it and is not trusted, or
    /// may have one and does not parse. A whole definition of your own for the project stands.
    pub fn is_refused(&self, name: &str) -> bool {
        let Some(team) = self.team().filter(|_| !self.team_counts()) else { return false };
        let Some(server) = self.server(name) else { return false };
        match team.content {
            Ok(_) => server.positions().any(|(layer, _)| layer == Layer::Team),
            Err(_) => server.definition.0 == Layer::User && team.source.mentions(name),
        }
    }

    /// Whether one of its tables has a `sandbox` key, even a table that is faulty.
    pub fn asks_for_sandbox(&self, name: &str) -> bool {
        let layers = self.server(name).into_iter().flat_map(Merged::positions);
        let mut keys = layers.map(|(layer, _)| self.key_in(layer, name, &["sandbox"]));
        keys.any(|(source, key)| source.contains(&key))
    }

    /// False for a server that is refused or faulty.
    pub fn is_sandboxed(&self, name: &str, agent: Option<&str>) -> bool {
        self.unexpanded(name, agent).is_ok_and(|server| server.sandbox.is_some())
    }

    /// The last layer that mentions it.
    pub fn layer(&self, name: &str) -> Option<Layer> {
        Some(self.server(name)?.positions().last()?.0)
    }

    /// That of its definition, and then those of its refinements.
    pub fn locations(&self, name: &str) -> Vec<Location> {
        let locate = |(layer, _)| {
            let (source, key) = self.key_in(layer, name, &[]);
            Location { layer, file: source.path.clone(), line: source.line(&key).unwrap_or(1) }
        };
        self.server(name).into_iter().flat_map(Merged::positions).map(locate).collect()
    }

    /// The layer that says how to reach it.
    pub fn defining_layer(&self, name: &str) -> Option<Layer> {
        self.server(name).map(|server| server.definition.0)
    }

    /// The root of the project whose own server this is. One that it only refines is the user's.
    pub fn defining_project(&self, name: &str) -> Option<&Path> {
        self.project().filter(|_| self.defining_layer(name).is_some_and(|it| it != Layer::User))
    }

    /// False only for a server that says `enabled = false`, itself or in `agent`'s overrides.
    pub fn is_enabled(&self, name: &str, agent: Option<&str>) -> bool {
        let Some(server) = self.server(name) else { return true };
        // A refused server counts as on, so that whoever asks for it is told the cause.
        let counts = |at: &Position| at.0 != Layer::Team || self.team_counts();
        let says = |at| self.at(Some(at).filter(counts)?).ok()?.enabled(agent);
        match server.refinements.iter().rev().copied().find_map(says) {
            // Switching a server on does not give it to an agent whose overrides refuse it.
            Some(true) => {
                self.at(server.definition).is_ok_and(|it| it.overridden(agent) != Some(false))
            }
            Some(false) => false,
            None => says(server.definition).unwrap_or(true),
        }
    }

    /// One server with `agent`'s overrides and every refinement applied, and its values still
    /// [templates](crate::template).
    pub fn unexpanded(&self, name: &str, agent: Option<&str>) -> Result<Server, Error> {
        let merged = self.server(name).ok_or_else(|| self.unknown_server(name))?;
        if self.is_refused(name) {
            let why = self.untrusted().unwrap_or_default();
            return Err(format!("'{name}' is refused: {why}").into());
        }
        let server = self.refined(merged, agent)?;
        let Some(why) = sandbox::obstacle(&server) else { return Ok(server) };
        let mut places = merged.positions().rev().map(|at| self.key_in(at.0, name, &["sandbox"]));
        let place = places.find(|(source, key)| source.contains(key));
        let (source, key) = place.unwrap_or_else(|| self.key_of(name, &["sandbox"]));
        Err(format!("{}: {why}", source.locate(&key)).into())
    }

    fn refined(
        &self,
        Merged { name, definition, refinements }: &Merged,
        agent: Option<&str>,
    ) -> Result<Server, Error> {
        let mut server = self.at(*definition)?.server(name, agent).map_err(|lack| {
            let key = ["overrides", agent.unwrap_or_default()];
            let place = self.locate(name, if self.has_key(name, &key) { &key } else { &[] });
            format!("{place}: {lack}")
        })?;
        for &(layer, at) in refinements {
            let refinement = self.at((layer, at))?;
            if let Some(other) = &refinement.other_key {
                let (source, key) = self.key_in(layer, name, &[other]);
                return Err(format!("{}: {NOT_A_REFINEMENT}", source.locate(&key)).into());
            }
            refinement.refine(&mut server, layer == Layer::Local);
        }
        Ok(server)
    }

    /// The agents for which a server has overrides.
    pub fn overridden_agents(&self, name: &str) -> impl Iterator<Item = &str> {
        self.sound_definition(name).into_iter().flat_map(Definition::agents)
    }

    /// Every value of `agent` that may give another server: `None`, and then those with overrides.
    pub fn variants(&self, name: &str) -> impl Iterator<Item = Option<&str>> {
        [None].into_iter().chain(self.overridden_agents(name).map(Some))
    }

    /// Keys that a server's type has no use for, each as a line to show.
    pub fn warnings(&self, name: &str) -> Vec<String> {
        let unused = self.sound_definition(name).map(Definition::unused_keys).unwrap_or_default();
        let warn = |key| format!("{}: has no effect on this type", self.locate(name, &[key]));
        unused.into_iter().map(warn).collect()
    }

    pub fn unknown_server(&self, name: &str) -> Error {
        if let Some(team) = self.team().filter(|team| team.source.mentions(name))
            && let Err(why) = &team.content
        {
            return format!("'{name}' is refused: {why}").into();
        }
        let mut names: Vec<_> = self.server_names().take(31).collect();
        if let Some(last) = names.get_mut(30) {
            *last = "...";
        }
        Error::Invalid(format!(
            "unknown server '{name}'{} (available: {})",
            did_you_mean(name, self.server_names()),
            names.join(", ")
        ))
    }

    /// `FILE:LINE: KEY` of a key below a server's table.
    pub fn locate(&self, name: &str, below: &[&str]) -> String {
        let (source, key) = self.key_of(name, below);
        source.locate(&key)
    }

    pub(crate) fn has_key(&self, name: &str, below: &[&str]) -> bool {
        let (source, key) = self.key_of(name, below);
        source.contains(&key)
    }

    fn key_of<'a>(&'a self, name: &'a str, below: &[&'a str]) -> (&'a Source, Vec<&'a str>) {
        self.key_in(self.defining_layer(name).unwrap_or(Layer::User), name, below)
    }

    fn key_in<'a>(
        &'a self,
        layer: Layer,
        name: &'a str,
        below: &[&'a str],
    ) -> (&'a Source, Vec<&'a str>) {
        let key = [&["servers", name], below].concat();
        match (layer, self.team(), self.project_key()) {
            (Layer::Team, Some(team), _) => (&team.source, key),
            (Layer::Local, _, Some(project)) => {
                (&self.user.source, [&["projects", project], &key[..]].concat())
            }
            _ => (&self.user.source, key),
        }
    }

    /// Makes no error, since that for an unknown name searches all the others.
    fn sound_definition(&self, name: &str) -> Option<&Definition> {
        self.at(self.server(name).filter(|_| !self.is_refused(name))?.definition).ok()
    }

    fn server(&self, name: &str) -> Option<&Merged> {
        Some(&self.servers[*self.index.get(name)?])
    }

    fn at(&self, (layer, at): Position) -> Result<&Definition, Error> {
        let table = self.table(layer).expect("it was merged from there");
        table.servers.tables[at].1.as_ref().map_err(Error::clone)
    }
}

impl Merged {
    fn positions(&self) -> impl DoubleEndedIterator<Item = Position> {
        [self.definition].into_iter().chain(self.refinements.iter().copied())
    }
}
