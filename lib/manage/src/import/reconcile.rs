//! Makes one server of the entries that share a name in one layer: the commonest form, and
//! overrides for the agents that differ from it.

use std::collections::HashMap;

use agents::entry::Reading;
use compile::Notes;
use compile::meaning::defaults;
use compile::view::View;
use config::{Connection, Layer, Scope, Server, template};
use document::Map;
use serde_json::{Value, json};

use super::candidate::{Candidate, Status};
use crate::Result;
use crate::credentials::Credentials;
use crate::edit::{Draft, Section};
use crate::table::{comparable, refers, sandbox_value};

/// The tables that one section's candidates add or change, whole.
pub fn tables(
    draft: &mut Draft,
    section: &Section,
    view: &View,
    credentials: &mut Credentials,
    candidates: Vec<&mut Candidate>,
) -> Result<Map> {
    let (mut order, mut by_name) = (Vec::new(), HashMap::<String, Vec<&mut Candidate>>::new());
    for candidate in candidates {
        candidate.reading.iter_mut().for_each(|it| credentials.reserve(&mut it.server));
        let namesakes = by_name.entry(candidate.name.clone()).or_default();
        order.extend(namesakes.is_empty().then(|| candidate.name.clone()));
        namesakes.push(candidate);
    }
    let team_text = view.config.team_path().and_then(|it| config::files::read_text(it).ok());
    let mut reconciler = Reconciler {
        layer: section.layer(),
        view,
        tables: draft.servers(section)?,
        config_text: draft.file(&Section::User)?.1.clone() + &team_text.unwrap_or_default(),
        credentials,
        notes: &mut draft.notes,
        changed: Map::new(),
    };
    for name in &order {
        reconciler.add(name, by_name.get_mut(name).expect("it is in the order"));
    }
    Ok(reconciler.changed)
}

struct Reconciler<'a> {
    layer: Layer,
    /// The config as that layer's servers see it.
    view: &'a View,
    /// The layer's tables as they are written.
    tables: Map,
    /// The text in which variables are used, to tell those that one table alone needs.
    config_text: String,
    credentials: &'a mut Credentials,
    notes: &'a mut Notes,
    changed: Map,
}

/// A candidate with what it would run.
type Seen<'a> = (&'a Candidate, Option<Map>);

impl Reconciler<'_> {
    fn add(&mut self, name: &str, candidates: &mut [&mut Candidate]) {
        if candidates.iter().all(|it| it.status == Status::Unchanged) {
            return;
        }
        let is_defined = self.tables.contains_key(name)
            && self.view.config.defining_layer(name) == Some(self.layer);
        let known = self.view.config.has_server(name).then(|| self.view.defined(name, None));
        if is_defined && known.as_ref().is_some_and(Result::is_err) {
            return self.notes.list("not importing".into(), name, ": the config's own has a fault");
        }
        settle_transports(candidates, known.and_then(Result::ok).as_ref().map(|it| &it.written));
        if self.tables.contains_key(name) {
            candidates.iter_mut().for_each(|it| self.keep_denials(it));
        }
        let mut seen: Vec<Seen> = candidates
            .iter()
            .map(|it| (&**it, it.reading.as_ref().map(|it| self.meaning(it))))
            .collect();
        seen.retain(|(candidate, meaning)| !self.is_conflict(candidate, meaning));
        let is_users = self.view.config.layer(name) == Some(Layer::User);
        // Under `scope = "user"`, only a project's own server has an entry in its files.
        let may_inherit = is_defined || !is_users || self.view.config.scope() != Some(Scope::User);
        let is_said = |(it, meaning): &Seen| {
            it.status == Status::Unchanged && self.view.config.has_server(name)
                || self.configured(it) == *meaning && meaning.is_some()
        };
        if may_inherit && seen.iter().all(is_said) {
            return;
        }
        let replaces = seen.iter().all(|(it, _)| {
            matches!(it.status, Status::Changed(_)) && it.overrides(self.view).is_none()
        });
        let base = match self.view.defined(name, None) {
            Ok(defined) if is_defined && !replaces => {
                Some(self.comparable(&defined.written, self.view.config.is_enabled(name, None)))
            }
            _ => self.define(name, &seen),
        };
        // An entry that the config cannot express needs no overrides while nothing would replace it.
        let Some(base) = base.or(self.tables.contains_key(name).then(Map::new)) else { return };
        for (at, (candidate, meaning)) in seen.iter().enumerate() {
            let first =
                seen.iter().position(|(other, _)| other.agent() == candidate.agent()).unwrap_or(at);
            match candidate.agent() {
                _ if is_defined && candidate.status == Status::Unchanged => {}
                None if meaning.as_ref() != Some(&base) => self.add_renamed(candidate),
                None => {}
                Some(_) if first < at && *meaning == seen[first].1 => {}
                Some(agent) if first < at => self
                    .skip(candidate, &format!("{agent} has another in {}", seen[first].0.file())),
                Some(_) if is_defined && !replaces && self.configured(candidate) == *meaning => {}
                Some(agent) => self.add_overrides(&agent, &base, candidate, meaning.as_ref()),
            }
        }
    }

    /// An entry without a deny list says nothing against the config's, which may be an agent's rule.
    fn keep_denials(&self, candidate: &mut Candidate) {
        let defined = candidate.defined(self.view).filter(|_| candidate.from.agent.is_some());
        if let Some(((defined, _), reading)) = defined.zip(candidate.reading.as_mut())
            && reading.server.deny_tools.is_empty()
        {
            reading.server.deny_tools.clone_from(&defined.written.deny_tools);
        }
    }

    /// Whether the entry and the config have both changed, in different ways. Then neither wins.
    fn is_conflict(&mut self, candidate: &Candidate, meaning: &Option<Map>) -> bool {
        let Status::Changed(source) = candidate.status else { return false };
        let now = candidate.defined(self.view).map(|(defined, _)| defined.source);
        let is_conflict = now.is_some() && now != source && self.configured(candidate) != *meaning;
        if is_conflict {
            let why = "a conflict, since both the entry and the config have changed. The config \
                       stays; `twmcp compile` writes it over the entry";
            self.skip(candidate, why);
        }
        is_conflict
    }

    /// Makes the commonest form the server, and gives what that means.
    fn define(&mut self, name: &str, seen: &[Seen]) -> Option<Map> {
        let votes = |meaning: &Map| {
            let equal = seen.iter().filter(|(_, other)| other.as_ref() == Some(meaning)).count();
            (!meaning.contains_key("windows"), !meaning.contains_key("enabled"), equal)
        };
        let candidates = seen.iter().filter_map(|(by, it)| it.as_ref().zip(by.reading.as_ref()));
        let (meaning, reading) = candidates.rev().max_by_key(|(it, _)| votes(it))?;
        let old = self.tables.get(name).and_then(Value::as_object).cloned().unwrap_or_default();
        let mut table = self.replacing(&old, name, None, reading, |_| true);
        if self.layer == Layer::Local && self.view.config.defining_layer(name) != Some(self.layer) {
            self.inherit_restrictions(name, &reading.server, &mut table);
        }
        self.changed.insert(name.into(), table.into());
        Some(meaning.clone())
    }

    /// One agent's entry is about to replace an earlier layer's server for all agents here.
    fn inherit_restrictions(&mut self, name: &str, new: &Server, table: &mut Map) {
        let config = &self.view.config;
        let Ok(Server { sandbox, mut deny_tools, .. }) = config.unexpanded(name, None) else {
            return;
        };
        let mut say = |what: &str| {
            self.notes.list(
                "this project's own".into(),
                name,
                format!(" {what} of the server that it replaces"),
            );
        };
        if !deny_tools.iter().all(|tool| new.deny_tools.contains(tool)) {
            deny_tools.retain(|tool| !new.deny_tools.contains(tool));
            table.insert("deny_tools".into(), [&new.deny_tools[..], &deny_tools].concat().into());
            say("keeps the `deny_tools`");
        }
        let confined = Server { sandbox, ..new.clone() };
        if config::sandbox_obstacle(&confined).is_some() {
            say("cannot have the `sandbox`");
        } else if let Some(grants) = confined.sandbox {
            table.insert("sandbox".into(), sandbox_value(grants));
            say("keeps the `sandbox`");
        }
    }

    fn add_overrides(
        &mut self,
        agent: &str,
        base: &Map,
        candidate: &Candidate,
        meaning: Option<&Map>,
    ) {
        let name = &candidate.name;
        let old = self.tables.get(name).and_then(|it| it["overrides"][agent].as_object()).cloned();
        if old.is_some() && candidate.status == Status::New {
            if self.view.config.is_enabled(name, Some(agent)) {
                self.skip(
                    candidate,
                    &format!("the config already has other overrides for {agent}"),
                );
            }
            return;
        }
        let overrides = match candidate.reading.as_ref().zip(meaning) {
            Some((_, meaning)) if meaning == base && old.is_none() => return,
            Some((reading, meaning)) => {
                // A variable that is passed on may be written under either of these.
                let twins = ["env", "pass_env"];
                let differs = |key: &str| match twins.contains(&key) {
                    true => twins.iter().any(|key| base.get(*key) != meaning.get(*key)),
                    false => base.get(key) != meaning.get(key),
                };
                let mut overrides =
                    self.replacing(&old.unwrap_or_default(), name, Some(agent), reading, differs);
                for (key, nothing) in defaults(&reading.server.connection) {
                    if differs(&key)
                        && (base.contains_key(&key)
                            || key == "env" && base.contains_key("pass_env"))
                    {
                        overrides.entry(key).or_insert(nothing);
                    }
                }
                let keys =
                    Vec::from_iter(overrides.keys().map(String::as_str).filter(|key| differs(key)))
                        .join(", ");
                self.notes.list(
                    format!("{agent} differs in {keys} of"),
                    name,
                    "; kept as overrides",
                );
                overrides.into()
            }
            None => {
                let why = format!(", so that the entry in {} still counts", candidate.file());
                self.notes.list(format!("{agent} gets `enabled = false` for"), name, why);
                json!({"enabled": false})
            }
        };
        let table = self.tables.get(name).cloned().unwrap_or_default();
        self.changed.entry(name).or_insert(table)["overrides"][agent] = overrides;
    }

    /// `old` with what an entry can tell of taken from `reading`, for the keys that are `wanted`.
    /// A value that has not changed keeps its variables, and a secret that has keeps its name.
    fn replacing(
        &mut self,
        old: &Map,
        name: &str,
        agent: Option<&str>,
        reading: &Reading,
        wanted: impl Fn(&str) -> bool,
    ) -> Map {
        // An agent's reference stays one, even if a dotenv file happens to have that name.
        let had_references = old.is_empty() && refers(&reading.server, |_| false);
        let mut reading = reading.clone();
        if !old.is_empty()
            && let Ok(defined) = self.view.defined(name, agent)
            && let Ok(mut expanded) = defined.expanded.clone()
        {
            let (mut templates, mut values) = (Vec::new(), Vec::new());
            defined.written.clone().each_value(|_, _, template| templates.push(template.clone()));
            expanded.each_value(|_, _, value| values.push(template::escape(value)));
            let templates: HashMap<_, _> = values.into_iter().zip(templates).collect();
            reading.server.each_value(|_, _, value| {
                if let Some(template) = templates.get(value) {
                    value.clone_from(template);
                }
            });
            self.credentials.reserve(&mut reading.server);
            self.free_variables(old, &reading.server);
        }
        let mut new = self.credentials.table(&reading);
        let has_references = new.shift_remove("secrets").is_some();
        self.credentials.replaceable.clear();
        new.retain(|key, _| wanted(key));
        let mut table = old.clone();
        let is_told = |key: &str| {
            ["type", "command", "url", "builtin", "disabled"].contains(&key)
                || told_keys().contains_key(key)
        };
        table.retain(|key, _| !is_told(key) || new.contains_key(key));
        if !old.is_empty()
            && !old.contains_key("type")
            && new.get("type").is_some_and(|it| it == "stdio")
            && agent.is_none()
        {
            new.shift_remove("type");
        }
        table.extend(new);
        if had_references || has_references {
            table.entry("secrets").or_insert("reference".into());
        }
        if reading.server.windows {
            table.entry("via").or_insert("direct".into());
        }
        table
    }

    fn free_variables(&mut self, old: &Map, new: &Server) {
        let own = Value::from(Map::from_iter(
            old.clone().into_iter().filter(|(key, _)| key != "overrides"),
        ))
        .to_string();
        let still_used = new.variable_names();
        for name in template::variables(&own).filter(|name| !still_used.iter().any(|it| it == name))
        {
            let uses = |text: &str| template::variables(text).filter(|it| *it == name).count();
            if uses(&own) == uses(&self.config_text) && self.is_own_variable(name) {
                self.credentials.replaceable.insert(name.into());
            }
        }
    }

    fn is_own_variable(&self, name: &str) -> bool {
        let layer = if self.layer == Layer::User { Layer::User } else { Layer::Local };
        self.view.config.dotenv_of(layer).is_some_and(|dotenv| dotenv.values.contains_key(name))
    }

    /// A file that is no agent's can have no overrides, so its server gets a name of its own.
    fn add_renamed(&mut self, candidate: &Candidate) {
        let Some(reading) = &candidate.reading else { return };
        let (name, meaning) = (&reading.server.name, self.meaning(reading));
        for other in (2..).map(|number| format!("{name}-{number}")) {
            if self.view.config.has_server(&other) {
                if self
                    .view
                    .defined(&other, None)
                    .is_ok_and(|it| self.comparable(&it.written, reading.enabled) == meaning)
                {
                    return;
                }
            } else if !self.changed.contains_key(&other) {
                self.notes.say(format!(
                    "{}: '{name}' differs from the one known, and is now '{other}'",
                    candidate.file()
                ));
                let table = self.replacing(&Map::new(), &other, None, reading, |_| true);
                self.changed.insert(other, table.into());
                return;
            }
        }
    }

    fn skip(&mut self, candidate: &Candidate, why: &str) {
        let before = format!("{}: not importing", candidate.file());
        self.notes.list(before, &candidate.name, format!(": {why}"));
    }

    /// What the config has this candidate's agent run.
    fn configured(&self, candidate: &Candidate) -> Option<Map> {
        let (defined, enabled) = candidate.defined(self.view)?;
        Some(self.comparable(&defined.written, enabled))
    }

    fn meaning(&self, reading: &Reading) -> Map {
        self.comparable(&reading.server, reading.enabled)
    }

    fn comparable(&self, server: &Server, enabled: bool) -> Map {
        comparable(server, enabled, |name| self.credentials.stored.get(name).cloned())
    }
}

fn told_keys() -> Map {
    let kinds = [Connection::Stdio(Default::default()), Connection::Remote(Default::default())];
    kinds.iter().flat_map(defaults).collect()
}

/// An agent that tries both transports takes the word of one that knows.
fn settle_transports(candidates: &mut [&mut Candidate], configured: Option<&Server>) {
    let readings = candidates.iter().filter_map(|candidate| candidate.reading.as_ref());
    let sure = readings.filter(|reading| reading.knows_transport).map(|reading| &reading.server);
    let known =
        Vec::from_iter(configured.into_iter().chain(sure).filter_map(|it| match &it.connection {
            Connection::Remote(remote) => {
                Some((remote.url.clone(), remote.transport, remote.tries_both))
            }
            _ => None,
        }));
    for reading in
        candidates.iter_mut().filter_map(|it| it.reading.as_mut()).filter(|it| !it.knows_transport)
    {
        if let Connection::Remote(remote) = &mut reading.server.connection
            && let Some((_, transport, tries_both)) =
                known.iter().find(|(url, ..)| *url == remote.url)
        {
            (remote.transport, remote.tries_both) = (*transport, *tries_both);
        }
    }
}
