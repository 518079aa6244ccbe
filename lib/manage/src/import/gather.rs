//! Collects the servers that people gave their agents, and says which layer each belongs in.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use agents::entry::{self, Reading, has_effect};
use agents::{Kind, Place, Roster, Shape, Side, wsl};
use compile::record::{Record, Secrecy, Table};
use compile::route::secrecy_of;
use compile::store::{git, real_path};
use compile::{Notes, shown};
use config::{Config, Connection, Layer, files, gateway};
use document::{Document, Map};
use serde_json::Value;

use super::Sources;
use super::candidate::{Candidate, Location, Status};
use super::file::File;
use crate::Result;
use crate::edit::Section;
use crate::readme::{note_samples, without_cmd};
use crate::source::{Source, tables};
use crate::table::{leads_to_config, portable, within};

pub struct Gatherer<'a> {
    /// Those that an agent prefers come first.
    pub candidates: Vec<Candidate>,
    /// The agents' files that could not be read, which stop no other.
    pub failures: Vec<String>,
    pub tracked: Notes,
    config: &'a Config,
    names: &'a [String],
    scope: Option<Layer>,
    record: Record,
    gateway_token: Option<String>,
    /// Each file with an agent that it has been read for.
    seen: HashSet<(PathBuf, String)>,
    notes: &'a mut Notes,
}

impl<'a> Gatherer<'a> {
    pub fn new(config: &'a Config, sources: &'a Sources, notes: &'a mut Notes) -> Result<Self> {
        let (record, gateway_token) = (Record::load()?, gateway::existing_token()?);
        let (candidates, failures, tracked, seen) = Default::default();
        let (names, scope) = (&sources.names, sources.scope);
        Ok(Gatherer {
            candidates,
            failures,
            tracked,
            config,
            names,
            scope,
            record,
            gateway_token,
            seen,
            notes,
        })
    }

    /// With a scope, a project's files count even if their agent is not installed.
    pub fn everything(&mut self, roster: &Roster) -> Result<()> {
        let files = File::all(roster, self.config, self.scope.is_some(), self.notes)?;
        self.read_all(files);
        Ok(())
    }

    /// An agent's name, or a file.
    pub fn operand(&mut self, roster: &Roster, operand: &str) -> Result<()> {
        let path = Path::new(operand);
        match roster.find(operand) {
            Ok(agent) => {
                let files = File::of_agent(roster, self.config, agent)?;
                self.read_all(files);
                return Ok(());
            }
            Err(unknown) if !path.exists() && !operand.contains(['/', '.']) => return Err(unknown),
            Err(_) => {}
        }
        let (text, real) = (files::read_text(path)?, real_path(path)?);
        let other_side = wsl::profile_above(&real)
            .map(|home| Roster::new(Some(self.config), Side::windows(home.into())));
        let other_side = other_side.transpose()?;
        for roster in [Some(roster), other_side.as_ref()].into_iter().flatten() {
            if let Some(file) = File::named(roster, &real)? {
                self.read_all(vec![file]);
                return Ok(());
            }
        }
        self.foreign(path, Some(real), &text)
    }

    /// The servers in a text that is no agent's.
    pub fn foreign(&mut self, path: &Path, real_path: Option<PathBuf>, text: &str) -> Result<()> {
        let source = Source::recognize(path, text)?;
        if matches!(&source.entries[..], [(name, _)] if name.is_empty()) {
            Err(format!("{} holds a server without a name; use `twmcp add NAME -`", shown(path)))?;
        }
        let (path, shape) = (path.into(), source.shape);
        let from = Rc::new(Location {
            place: Place { path, at: None, shape, kind: Kind::User, is_companion: false },
            real_path,
            agent: None,
            windows: false,
            folder: None,
            section: Section::of(self.scope.unwrap_or(Layer::User), self.config)?,
            is_adopted: false,
        });
        let table = self.recorded(&from);
        for (name, entry) in &source.entries {
            let is_known = self.config.has_server(name);
            let status = if is_known { status(&table, name, entry, shape) } else { Status::New };
            self.add(&from, [name, name], entry, source.read(name, entry), status);
        }
        Ok(())
    }

    fn read_all(&mut self, files: Vec<File>) {
        let in_projects = files.iter().filter(|file| file.place.kind == Kind::Project);
        let real_paths =
            Vec::from_iter(in_projects.filter_map(|file| real_path(&file.place.path).ok()));
        let tracked = git::tracked(real_paths.iter().map(PathBuf::as_path));
        for file in &files {
            let read = real_path(&file.place.path).and_then(|real| {
                let is_tracked = file.place.kind == Kind::Project && tracked.contains(&real);
                match self.seen.insert((real.clone(), file.agent.name().into())) {
                    true => self.read(file, &real, is_tracked),
                    false => Ok(()),
                }
            });
            self.failures.extend(read.err().map(|error| format!("{}: {error}", file.agent.name())));
        }
    }

    fn read(&mut self, file: &File, real: &Path, is_tracked: bool) -> Result<()> {
        let File { agent, place, folder, .. } = file;
        let text = files::read_text(&place.path)?;
        let document = Document::parse(&place.path, &text, place.shape.syntax)?;
        if let Some(key) = agent.row.local_scope.filter(|_| place.kind == Kind::User) {
            self.local_scope(file, real, key, &document);
        }
        for key in ["mcpServers", "servers"] {
            if !document.has(place.shape.key) && !document.keys(&[key]).is_empty() {
                let (path, name) = (shown(&place.path), agent.name());
                self.notes.say(format!(
                    "{path}: {name} does not read `{key}`; `twmcp add - < {path}` does"
                ));
            }
        }
        let scope =
            self.scope.filter(|scope| *scope != Layer::User && (is_tracked || file.is_named));
        let section = match (folder.clone(), scope) {
            (None, _) => Section::User,
            (Some(root), Some(Layer::Team)) => Section::Team(root),
            (Some(root), _) => Section::Local(root),
        };
        for (at, entries) in tables(&place.path, &document, place.shape)? {
            let from = Location {
                is_adopted: !is_tracked || section.layer() == Layer::Team,
                ..file.location(Place { at, ..place.clone() }, real, section.clone())
            };
            match is_tracked && scope.is_none() {
                true => self.name_tracked(&entries, &from),
                false => self.table(file, &entries, Rc::new(from)),
            }
        }
        Ok(())
    }

    /// Projects stand under `key` in the user's file, each with its own table of servers.
    fn local_scope(&mut self, file: &File, real: &Path, key: &str, document: &Document) {
        let shape = file.place.shape;
        for project in document.keys(&[key]) {
            let keys = [&[key, &project], shape.key].concat();
            let Some(entries) = document.table(&keys).ok().filter(|it| !it.is_empty()) else {
                continue;
            };
            if !Path::new(&project).is_absolute() || file.windows {
                let before = format!("{}: not importing the servers of", shown(&file.place.path));
                self.notes.list(before, &project, ", whose folder is not on this side");
                continue;
            }
            let at = Some(keys.into_iter().map(str::to_owned).collect());
            let place = Place { at, kind: Kind::Local, ..file.place.clone() };
            let root = real_path(Path::new(&project)).unwrap_or(project.into());
            self.table(file, &entries, Rc::new(file.location(place, real, Section::Local(root))));
        }
    }

    /// A tracked file may be a stranger's, and its commands would reach every agent.
    fn name_tracked(&mut self, entries: &Map, from: &Location) {
        let table = self.recorded(from);
        for (name, entry) in entries {
            if status(&table, name, entry, from.place.shape) != Status::Unchanged
                && !self.config.names_in(Layer::Team).any(|it| it == name)
            {
                let before =
                    format!("{}: git tracks it, so not importing", shown(&from.place.path));
                let ways = "; `twmcp import --scope local` copies them for you alone, and \
                            `--scope project` moves them to .twmcp.toml for the team";
                self.tracked.list(before, name, ways);
            }
        }
    }

    fn table(&mut self, file: &File, entries: &Map, from: Rc<Location>) {
        let (shape, table) = (from.place.shape, self.recorded(&from));
        let config = real_path(self.config.path()).unwrap_or_default();
        let has_config = config.exists();
        let others =
            table.claims.iter().filter(|claim| claim.config != config && claim.config.exists());
        let of_others = HashSet::<&String>::from_iter(others.flat_map(|claim| &claim.servers));
        for (key, entry) in entries.iter().filter(|(key, _)| !of_others.contains(key)) {
            let name = table.entries.get(key).and_then(|it| it.server.as_ref()).unwrap_or(key);
            let mut status = status(&table, key, entry, shape);
            // A copy may yet be moved to the team's file. With the config gone, an entry is the
            // only copy of its server again.
            if from.is_adopted && !table.knows(key) || !has_config {
                status = Status::New;
            }
            let unwrapped = without_cmd(entry).filter(|_| !file.windows);
            let mut reading = entry::read(name, unwrapped.as_ref().unwrap_or(entry), shape);
            if let Section::Team(root) = &from.section {
                reading = reading.and_then(|it| within(root, it));
                if status != Status::Unchanged && secrecy_of(entry, shape) != Secrecy::None {
                    let before = format!("{} still has the secret of", shown(&from.place.path));
                    let advice = "; revoke it, and store the new one with `twmcp secret set`";
                    self.notes.list(before, key, advice);
                }
            }
            if let Ok(Reading { server, extras, enabled, .. }) = &mut reading {
                *enabled &= !file.rules.switch_off(key, from.folder.as_deref());
                server.windows = file.windows && matches!(server.connection, Connection::Stdio(_));
                if let Some(known) = table.owned(key, entry, shape)
                    && extras.iter().any(|it| !known.extras.contains(it))
                {
                    status = Status::Changed(known.source);
                }
            }
            self.add(&from, [name, key], entry, reading, status);
        }
    }

    /// Leaves out an entry that only leads to the config, and says what a new one would lose.
    fn add(
        &mut self,
        from: &Rc<Location>,
        [name, key]: [&String; 2],
        entry: &Value,
        mut reading: std::result::Result<Reading, String>,
        status: Status,
    ) {
        if !self.names.is_empty() && !self.names.contains(key) {
            return;
        }
        if status != Status::Unchanged {
            reading = reading.and_then(portable);
            let file = || shown(&from.place.path);
            match &reading {
                Ok(it) if leads_to_config(&it.server.connection, self.gateway_token.as_deref()) => {
                    return;
                }
                Ok(Reading { server, unknown, .. }) => {
                    note_samples(server, self.notes);
                    for (field, _) in unknown.iter().filter(|(key, value)| has_effect(key, value)) {
                        let before = format!("{}: the config has no key for", file());
                        self.notes.list(before, field, "; these stay in that file");
                    }
                }
                Err(why) => {
                    self.notes.list(format!("{}: not importing", file()), key, format!(": {why}"))
                }
            }
        }
        let (name, key, entry, from) = (name.clone(), key.clone(), entry.clone(), from.clone());
        self.candidates.push(Candidate { name, key, entry, reading: reading.ok(), status, from });
    }

    fn recorded(&self, from: &Location) -> Table {
        let table = from.real_path.as_ref().and_then(|it| self.record.table(it, &from.place.at));
        table.cloned().unwrap_or_default()
    }
}

fn status(table: &Table, name: &str, entry: &Value, shape: &Shape) -> Status {
    let copied = table.copied.get(name).filter(|copied| copied.source.is_some());
    if table.owned(name, entry, shape).is_some()
        || copied.is_some_and(|it| it.matches(entry, shape))
    {
        return Status::Unchanged;
    }
    table.entries.get(name).or(copied).map_or(Status::New, |known| Status::Changed(known.source))
}
