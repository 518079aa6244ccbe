//! Faults in what one agent loads.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use agents::entry::digest;
use compile::meaning::meaning;
use compile::record::Secrecy;
use compile::route::{is_launcher, literal_secrets};
use compile::shown;
use compile::view::View;
use config::text::shell_word;
use config::{Connection, Layer};

use super::finding::{Findings, Kind, edit_command};
use super::loads::{Loaded, Loads, Owner};

pub struct Entries<'a, 'c> {
    pub view: &'a View,
    /// The agents that a compile has been run for.
    pub compiled: &'a BTreeSet<&'a str>,
    pub windows: bool,
    pub findings: &'a mut Findings<'c>,
    /// Those with secrets that no import would take out of them.
    pub secret_files: BTreeSet<PathBuf>,
}

impl Entries<'_, '_> {
    pub fn check(&mut self, loads: &Loads) {
        for (path, error) in &loads.faults {
            self.findings.fault(Kind::Unreadable, error.clone(), edit_command(path));
        }
        let config = &self.view.config;
        // An entry of ours under its server's own name is nobody's stray twin.
        let has_others =
            loads.servers.iter().any(|it| it.owner != Owner::Twmcp || !config.has_server(&it.name));
        let mut meanings = HashMap::new();
        // Until the team's file is trusted, there is nothing to hold its servers' entries against.
        for entry in loads.servers.iter().filter(|it| !config.is_refused(&it.server)) {
            if !self.check_owner(loads, entry) || !entry.enabled {
                continue;
            }
            self.check_command(entry);
            let meaning = has_others.then(|| self.meaning(loads, entry)).flatten();
            if let Some(twin) = meaning.and_then(|it| meanings.insert(it, entry)) {
                self.check_twins(loads, twin, entry);
            }
        }
        loads.servers.iter().chain(&loads.hidden).for_each(|entry| self.check_secrets(entry));
    }

    /// False for an entry that stands in the way of the config's.
    fn check_owner(&mut self, loads: &Loads, entry: &Loaded) -> bool {
        let (config, name, file) = (&self.view.config, &entry.name, || shown(&entry.file));
        if matches!(entry.owner, Owner::Twmcp | Owner::Copied) {
            return true;
        }
        let hidden = loads.hidden.iter().find(|it| it.name == *name && it.owner == Owner::Twmcp);
        let is_configured =
            config.has_server(&entry.server) && config.is_enabled(&entry.server, Some(&loads.name));
        let is_as_configured = hidden.is_none()
            && self
                .configured(loads, &entry.server)
                .is_some_and(|it| Some(it) == self.meaning(loads, entry));
        let (kind, message, fix) = match entry.owner {
            _ if is_as_configured => return true,
            Owner::Other if entry.leads_to_config || hidden.is_none() && !is_configured => {
                return true;
            }
            _ if self.is_teams(entry) => {
                let message = format!("'{name}' in {} differs from {}", file(), config::TEAM_FILE);
                (Kind::OutOfDate, message, self.rewrite(entry))
            }
            Owner::Edited => {
                let now = self.view.overrides(&entry.server, &entry.agent, self.windows);
                let now = self.view.defined(&entry.server, now).ok().map(|it| it.source);
                // An import takes the edit only if the config has not changed too.
                let keeps_edit = entry.is_importable && !entry.is_tracked && now == entry.source;
                let message =
                    format!("'{name}' in {} was edited by hand, so sync leaves it alone", file());
                let fix = if keeps_edit { self.import(entry, "sync") } else { self.rewrite(entry) };
                (Kind::Edited, message, fix)
            }
            _ => {
                let ours = hidden
                    .map_or("the config's".into(), |it| format!("ours in {}", shown(&it.file)));
                let message = format!("{}: '{name}' in {} shadows {ours}", loads.name, file());
                (Kind::Shadowed, message, self.import(entry, "sync --here"))
            }
        };
        self.findings.fault(kind, message, fix);
        false
    }

    /// Two entries that mean the same are a fault, unless the config defines both.
    fn check_twins(&mut self, loads: &Loads, first: &Loaded, second: &Loaded) {
        let stands_for = |substitute: &Loaded, real: &Loaded| {
            substitute.shape.nearest_name(&real.name) == substitute.name
        };
        let keeps_second = match (first.owner, second.owner) {
            (Owner::Twmcp, Owner::Twmcp) => !stands_for(first, second),
            (first_owner, second_owner) => {
                second_owner == Owner::Twmcp || first_owner != Owner::Twmcp && second.is_tracked
            }
        };
        let (stray, kept) = if keeps_second { (first, second) } else { (second, first) };
        let (name, file) = (shell_word(&stray.name), shown(&stray.file));
        let message = format!(
            "{} loads one server twice: as '{}', and as '{}' from {file}",
            loads.name, kept.name, stray.name
        );
        match stray.owner {
            Owner::Twmcp if stands_for(kept, stray) => {
                let fix = format!("twmcp rename {name} {}", shell_word(&kept.name));
                self.findings.fault(Kind::Duplicate, message, fix);
            }
            Owner::Twmcp => {}
            _ => self.unwanted(Kind::Duplicate, message, stray, "remove"),
        }
    }

    /// The config's own commands are checked there.
    fn check_command(&mut self, entry: &Loaded) {
        let Some(Connection::Stdio(process)) = entry.connection() else { return };
        let is_ours = entry.owner == Owner::Twmcp;
        let has_variables = process.command.contains('$')
            || process.env.iter().any(|(name, it)| name == "PATH" && it.contains('$'));
        let folder = self.view.config.folder().unwrap_or(Path::new("."));
        let folder = process.folder(folder);
        if self.windows
            || is_ours && !is_launcher(process)
            || has_variables
            || process.program(&folder).is_some()
        {
            return;
        }
        let (name, file, command) =
            (&entry.name, shown(&entry.file), self.findings.command(&process.command));
        let message =
            format!("'{name}' in {file} needs the command {command}, which was not found");
        match is_ours && !entry.is_tracked {
            true => self.findings.fault(Kind::Command, message, "twmcp sync"),
            false => self.unwanted(Kind::Command, message, entry, "disable"),
        }
    }

    fn check_secrets(&mut self, entry: &Loaded) {
        let server = entry.reading.as_ref().map(|it| it.server.clone());
        if server.is_none_or(|mut it| literal_secrets(&mut it).1 == Secrecy::None) {
            return;
        }
        let message =
            format!("'{}' has a secret in clear text in {}", entry.name, shown(&entry.file));
        if entry.is_tracked {
            let fix = match (self.is_teams(entry), self.view.config.is_refused(&entry.server)) {
                (true, false) => self.rewrite(entry),
                (true, true) => format!("twmcp trust && {}", self.rewrite(entry)),
                _ if !entry.is_importable => edit_command(&entry.file),
                _ => {
                    let import = format!("twmcp import {} --scope project", self.selection(entry));
                    format!("{import} && twmcp trust && {}", self.rewrite(entry))
                }
            };
            self.findings.fault(Kind::Secret, message + ", which git tracks; revoke it", fix);
        } else if entry.owner == Owner::Other && entry.is_importable {
            self.findings.fault(Kind::Secret, message, self.import(entry, "sync --here"));
        } else {
            self.secret_files.insert(entry.file.clone());
        }
    }

    /// For somebody else's entry that had better go. It is a fault only if twmcp can take it over.
    fn unwanted(&mut self, kind: Kind, message: String, entry: &Loaded, verb: &str) {
        if entry.is_tracked || !entry.is_importable || self.view.config.has_server(&entry.name) {
            return self.findings.advice(kind, message, edit_command(&entry.file));
        }
        let fix = self.import(entry, &format!("{verb} {}", shell_word(&entry.name)));
        self.findings.fault(kind, message, fix);
    }

    /// A hash of what the entry runs, which for one of ours is what the config says.
    fn meaning(&self, loads: &Loads, entry: &Loaded) -> Option<u64> {
        match entry.owner {
            Owner::Twmcp => self.configured(loads, &entry.server),
            _ => Some(digest(&meaning(&entry.reading.as_ref()?.server, true, |_| None).into())),
        }
    }

    fn configured(&self, loads: &Loads, name: &str) -> Option<u64> {
        let name = Some(name).filter(|name| self.view.config.has_server(name))?;
        let defined = self.view.defined(name, self.view.overrides(name, &loads.name, self.windows));
        Some(digest(&defined.ok()?.meaning(true).into()))
    }

    fn is_teams(&self, entry: &Loaded) -> bool {
        entry.is_tracked
            && self.view.config.without_local().defining_layer(&entry.server) == Some(Layer::Team)
    }

    /// The command that takes this one entry into the config, followed by twmcp's `then`.
    fn import(&self, entry: &Loaded, then: &str) -> String {
        let scope = if entry.is_tracked { " --scope local" } else { "" };
        format!("twmcp import {}{scope} && twmcp {then}", self.selection(entry))
    }

    fn selection(&self, entry: &Loaded) -> String {
        let side = if self.windows { " --windows" } else { "" };
        format!("{} --select {}{side}", shell_word(&entry.agent), shell_word(&entry.name))
    }

    /// The command that writes this one entry as the config has it.
    fn rewrite(&self, entry: &Loaded) -> String {
        match self.compiled.contains(&*entry.agent) || entry.owner != Owner::Other {
            true => entry.rewrite_command(),
            false => format!("twmcp compile {}", shell_word(&entry.agent)),
        }
    }
}
