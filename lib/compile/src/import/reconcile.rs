//! Makes one server of the entries that share a name: the commonest form, and overrides for the
//! agents that differ from it.

use config::{Config, Connection, Server};
use serde_json::{Value, json};

use super::gather::Sighting;
use super::table_of;
use super::vault::Vault;
use crate::document::Map;
use crate::entry::Reading;
use crate::{Notes, Roster};

pub struct Reconciler<'a, 'n> {
    config: &'a Config,
    roster: &'a Roster<'a>,
    vault: Vault<'a>,
    notes: &'n mut Notes,
    /// New servers, and for old ones their new overrides.
    additions: Map,
}

impl<'a, 'n> Reconciler<'a, 'n> {
    pub fn new(
        config: &'a Config,
        roster: &'a Roster<'a>,
        vault: Vault<'a>,
        notes: &'n mut Notes,
    ) -> Self {
        Reconciler { config, roster, vault, notes, additions: Map::new() }
    }

    pub fn finish(self) -> (Map, Vault<'a>) {
        (self.additions, self.vault)
    }

    pub fn add(&mut self, name: &str, mut sightings: Vec<Sighting>) {
        let configured = self.config.has_server(name).then(|| self.config.unexpanded(name, None));
        let Ok(configured) = configured.transpose() else {
            return self.notes.list("not importing".into(), name, ": the config's own has a fault");
        };
        settle_transports(&mut sightings, configured.as_ref());
        let meanings: Vec<_> =
            sightings.iter().map(|it| Some(self.meaning(it.reading.as_ref()?))).collect();
        let base = match &configured {
            Some(server) => {
                table_of(&self.vault.meaning(server), self.config.is_enabled(name, None))
            }
            None => {
                let votes = |meaning: &Map| {
                    let equal = meanings.iter().flatten().filter(|other| *other == meaning).count();
                    (!meaning.contains_key("enabled"), equal)
                };
                let candidates = meanings
                    .iter()
                    .zip(&sightings)
                    .filter_map(|(it, by)| it.as_ref().zip(by.reading.as_ref()));
                let Some((meaning, reading)) = candidates.rev().max_by_key(|(it, _)| votes(it))
                else {
                    return;
                };
                let table = self.stored(reading);
                self.additions.insert(name.into(), table.into());
                meaning.clone()
            }
        };
        let switched_off = self.switch_off(name, &sightings);
        for (at, sighting) in sightings.iter().enumerate() {
            let Sighting { agent, file, reading, .. } = sighting;
            let meaning = &meanings[at];
            let first = sightings.iter().position(|other| other.agent == *agent).unwrap_or(at);
            match agent {
                None if meaning.as_ref() != Some(&base) => self.add_renamed(sighting),
                None => {}
                Some(_) if first < at && *meaning == meanings[first] => {}
                Some(agent) if first < at => {
                    let why = format!(": {agent} has another in {}", sightings[first].file);
                    self.notes.list(format!("{file}: not importing"), name, why);
                }
                Some(agent) if self.has_overrides(name, agent) => {
                    let enabled = self.config.is_enabled(name, Some(agent));
                    let server = self.config.unexpanded(name, Some(agent)).ok();
                    if enabled
                        && server.map(|it| table_of(&self.vault.meaning(&it), true)) != *meaning
                    {
                        let why = format!(": the config already has other overrides for {agent}");
                        self.notes.list(format!("{file}: not importing"), name, why);
                    }
                }
                Some(agent) if switched_off.contains(&agent.as_str()) => {}
                Some(agent) => {
                    if let Some((reading, meaning)) = reading.as_ref().zip(meaning.as_ref()) {
                        let overrides = self.overrides(&base, meaning, reading);
                        self.add_overrides(name, agent, overrides);
                    }
                }
            }
        }
    }

    /// Keeps compiles from writing over an entry that must stay, also by way of another agent that
    /// shares a file with its owner. Gives the agents that this concerns.
    fn switch_off(&mut self, name: &str, sightings: &[Sighting]) -> Vec<&'a str> {
        let mut switched_off = Vec::new();
        for sighting in sightings.iter().filter(|it| it.must_stay) {
            let Some(owner) = &sighting.agent else { continue };
            let preferred = sightings.iter().find(|other| other.agent == sighting.agent);
            if preferred.is_some_and(|it| !it.must_stay) || self.has_overrides(name, owner) {
                continue;
            }
            for agent in self.roster.sharing_with(owner) {
                if !switched_off.contains(&agent) && !self.has_overrides(name, agent) {
                    switched_off.push(agent);
                    let why = format!(", so that the entry in {} still counts", sighting.file);
                    self.notes.list(format!("{agent} gets `enabled = false` for"), name, why);
                    *self.overrides_of(name, agent) = json!({"enabled": false});
                }
            }
        }
        switched_off
    }

    fn has_overrides(&self, name: &str, agent: &str) -> bool {
        self.config.overridden_agents(name).any(|it| it == agent)
    }

    fn overrides_of(&mut self, name: &str, agent: &str) -> &mut Value {
        &mut self.additions.entry(name).or_insert(Value::Null)["overrides"][agent]
    }

    /// The fields in which `meaning` departs from `base`.
    fn overrides(&mut self, base: &Map, meaning: &Map, reading: &Reading) -> Map {
        if base == meaning {
            return Map::new();
        }
        // What undoes a field that the base has and this agent lacks.
        let mut fields = match reading.server.connection {
            Connection::Stdio(_) => json!({"args": [], "cwd": "", "env": {}}),
            _ => json!({"headers": {}}),
        };
        (fields["tools"], fields["enabled"]) = (json!(["*"]), true.into());
        let mut overrides = self.stored(reading);
        for (key, nothing) in fields.as_object().into_iter().flatten() {
            overrides.entry(key).or_insert(nothing.clone());
        }
        overrides.retain(|key, _| base.get(key) != meaning.get(key));
        overrides
    }

    fn add_overrides(&mut self, name: &str, agent: &str, overrides: Map) {
        if !overrides.is_empty() {
            let keys = Vec::from_iter(overrides.keys().map(String::as_str)).join(", ");
            self.notes.list(format!("{agent} differs in {keys} of"), name, "; kept as overrides");
            *self.overrides_of(name, agent) = overrides.into();
        }
    }

    /// A file that is no agent's can have no overrides, so its server gets a name of its own.
    fn add_renamed(&mut self, sighting: &Sighting) {
        let Some(reading) = &sighting.reading else { return };
        let (name, meaning) = (&reading.server.name, self.meaning(reading));
        for other in (2..).map(|number| format!("{name}-{number}")) {
            if self.config.has_server(&other) {
                let server = self.config.unexpanded(&other, None);
                if server
                    .is_ok_and(|it| table_of(&self.vault.meaning(&it), reading.enabled) == meaning)
                {
                    return;
                }
            } else if !self.additions.contains_key(&other) {
                self.notes.say(format!(
                    "{}: '{name}' differs from the one known, and is now '{other}'",
                    sighting.file
                ));
                let table = self.stored(reading);
                self.additions.insert(other, table.into());
                return;
            }
        }
    }

    fn meaning(&self, reading: &Reading) -> Map {
        table_of(&self.vault.meaning(&reading.server), reading.enabled)
    }

    fn stored(&mut self, reading: &Reading) -> Map {
        let mut server = reading.server.clone();
        self.vault.deposit(&mut server);
        table_of(&server, reading.enabled)
    }
}

/// An agent that tries both transports takes the word of one that knows.
fn settle_transports(sightings: &mut [Sighting], configured: Option<&Server>) {
    let readings = sightings.iter().filter_map(|sighting| sighting.reading.as_ref());
    let sure = readings.filter(|reading| reading.knows_transport).map(|reading| &reading.server);
    let known =
        Vec::from_iter(configured.into_iter().chain(sure).filter_map(|it| match &it.connection {
            Connection::Remote(remote) => Some((remote.url.clone(), remote.transport)),
            _ => None,
        }));
    for reading in
        sightings.iter_mut().filter_map(|it| it.reading.as_mut()).filter(|it| !it.knows_transport)
    {
        if let Connection::Remote(remote) = &mut reading.server.connection
            && let Some((_, transport)) = known.iter().find(|(url, _)| *url == remote.url)
        {
            remote.transport = *transport;
        }
    }
}
