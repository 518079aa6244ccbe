//! `secret set`, `list`, `remove` and `move`: where each variable is kept, and who reads it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use compile::shown;
use config::dotenv::Dotenv;
use config::{Config, Layer, Provider, secret, template};
use serde_json::Value;

use crate::Result;
use crate::credentials::Credentials;
use crate::edit::{Draft, Section};

const BACKUPS: &str = "the backups still hold its old value; `twmcp restore --forget` deletes them";

/// Where a value comes from.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    ServerFile(PathBuf),
    ProjectFile(PathBuf),
    GeneralFile(PathBuf),
    Command,
    Environment,
    Unset,
}

impl Source {
    pub fn of(provider: Option<Provider>) -> Source {
        match provider {
            Some(Provider::ServerFile(path)) => Source::ServerFile(path.into()),
            Some(Provider::ProjectFile(path)) => Source::ProjectFile(path.into()),
            Some(Provider::GeneralFile(path)) => Source::GeneralFile(path.into()),
            Some(Provider::Command(_)) => Source::Command,
            Some(Provider::Environment) => Source::Environment,
            None => Source::Unset,
        }
    }

    fn file(&self) -> Option<&Path> {
        match self {
            Self::ServerFile(path) | Self::ProjectFile(path) | Self::GeneralFile(path) => {
                Some(path)
            }
            _ => None,
        }
    }
}

impl std::fmt::Display for Source {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match (self, self.file()) {
            (_, Some(path)) => out.write_str(&shown(path)),
            (Source::Command, _) => out.write_str("command"),
            (Source::Environment, _) => out.write_str("environment"),
            _ => out.write_str("not set"),
        }
    }
}

/// For each name, its sources here, each with the servers that read it from there.
pub type Listing = BTreeMap<String, BTreeMap<Source, BTreeSet<String>>>;

pub fn list(config: &Config) -> Listing {
    let mut listing = Listing::new();
    let mut add = |name: &str, source, server: Option<&str>| {
        let servers = listing.entry(name.into()).or_default().entry(source).or_default();
        servers.extend(server.map(str::to_owned));
    };
    for (_, layer) in Layer::CHOICES {
        let Some(Dotenv { path, values, .. }) = config.dotenv_of(*layer) else { continue };
        let source = if *layer == Layer::User { Source::GeneralFile } else { Source::ProjectFile };
        values.keys().for_each(|name| add(name, source(path.clone()), None));
    }
    config.command_names().for_each(|name| add(name, Source::Command, None));
    for server in config.server_names() {
        for agent in config.variants(server) {
            let Ok(written) = config.unexpanded(server, agent) else { continue };
            let Ok(variables) = config.variables_of(&written, agent) else { continue };
            let referred = written.variable_names();
            for name in referred.iter().map(String::as_str).chain(variables.own_names()) {
                let source = Source::of(variables.provider(name));
                let is_plain = source == Source::Environment && secret::is_plain_variable(name);
                if name != template::FOLDER && !is_plain {
                    add(name, source, Some(server));
                }
            }
        }
    }
    listing
}

/// The name is not quoted, since it may be a value that was typed in its place.
pub fn check_name(name: &str) -> Result<()> {
    if template::leading_name(name) != Some(name) || name == template::FOLDER {
        Err(
            "a variable's name has only letters, digits and `_`; the value is asked for, or read \
             from stdin"
                .to_owned(),
        )?;
    }
    Ok(())
}

/// Stores a value where the servers here read it, or in the file of `scope`.
pub fn set(draft: &mut Draft, name: &str, value: &str, scope: Option<Layer>) -> Result<()> {
    check_name(name)?;
    let mut listing = listing(&draft.config, scope)?;
    let sources = listing.remove(name).unwrap_or_default();
    let pair = [(name.to_owned(), value.to_owned())];
    let file = match destination(&draft.config, name, &sources, scope)? {
        Destination::ServerFile(path) => {
            draft.edit_dotenv(&path, |text| config::dotenv::with_values(text, &pair))?
        }
        Destination::Layer(Layer::User) if sources.contains_key(&Source::Command) => {
            Err(format!("{name} has a command in the config; `twmcp edit` opens it"))?
        }
        Destination::Layer(layer) => {
            let section = Section::of(layer, &draft.config)?;
            let file = draft.dotenv(&section)?;
            draft.store(&section, &pair)?;
            file
        }
    };
    if let Some(old) = file.values.get(name) {
        draft.gains.variables.clear();
        if old != value {
            draft.notes.say(format!("{name} is replaced, and {BACKUPS}"));
        }
    }
    if sources.values().all(BTreeSet::is_empty) {
        listing.retain(|_, sources| sources.values().any(|servers| !servers.is_empty()));
        let mut used = Vec::from_iter(listing.keys().map(String::as_str));
        config::text::sort_nearest_first(name, &mut used);
        let hint = match used.is_empty() {
            true => String::new(),
            false => format!("; servers here use {}", used.join(", ")),
        };
        draft.notes.say(format!("no server here uses {name} yet{hint}"));
    }
    mention_others(draft, name, &sources, &file.path);
    Ok(())
}

/// Deletes a value from the file that the servers here read it from, or from that of `scope`.
pub fn remove(draft: &mut Draft, name: &str, scope: Option<Layer>) -> Result<()> {
    check_name(name)?;
    let sources = listing(&draft.config, scope)?.remove(name).unwrap_or_default();
    let path = match destination(&draft.config, name, &sources, scope)? {
        Destination::ServerFile(path) => Some(path),
        Destination::Layer(layer) => draft.config.dotenv_of(layer).map(|it| it.path.clone()),
    };
    let Some(path) = path.filter(|path| sources.keys().any(|it| it.file() == Some(path))) else {
        let elsewhere = match sources.keys().find(|it| it.file().is_some()) {
            Some(file @ Source::GeneralFile(_)) => format!("; --scope user removes it from {file}"),
            Some(file) => format!("; {file} has it"),
            None => "; `twmcp secret list` shows what is".into(),
        };
        return Err(format!("{name} is not stored for this scope{elsewhere}").into());
    };
    draft.edit_dotenv(&path, |text| config::dotenv::without(text, name))?;
    draft.notes.say(format!("{name} is removed, and {BACKUPS}"));
    mention_others(draft, name, &sources, &path);
    Ok(())
}

/// Replaces the credentials that stand as text in a server's table with variables.
pub fn move_out(draft: &mut Draft, name: &str) -> Result<()> {
    let layer =
        draft.config.defining_layer(name).ok_or_else(|| draft.config.unknown_server(name))?;
    let section = Section::of(layer, &draft.config)?;
    let view = section.view(&draft.config)?;
    let mut credentials = Credentials::for_section(draft, &section, &view)?;
    let mut templates = HashMap::new();
    for agent in view.overridden_agents(name).map(Some).chain([None]) {
        let mut server = view.unexpanded(name, agent)?;
        credentials.reserve(&mut server);
        server.each_value(|field, label, value| {
            let template = credentials.without_credentials(name, field, label, value);
            templates.extend((template != *value).then(|| (value.clone(), template)));
        });
    }
    if templates.is_empty() {
        Err(format!("'{name}' has no secret in clear text"))?;
    }
    let mut tables = draft.servers(&section)?;
    tables.retain(|key, _| key == name);
    tables.values_mut().for_each(|table| replace_texts(table, &templates));
    credentials.save(draft, &section, &view, &tables)?;
    draft.notes.say(format!("the secret of '{name}' is moved, and {BACKUPS}"));
    draft.put_servers(&section, tables).map(drop)
}

fn replace_texts(value: &mut Value, by: &HashMap<String, String>) {
    match value {
        Value::String(text) => *text = by.get(text).unwrap_or(text).clone(),
        Value::Array(items) => items.iter_mut().for_each(|it| replace_texts(it, by)),
        Value::Object(table) => table.values_mut().for_each(|it| replace_texts(it, by)),
        _ => {}
    }
}

type Sources = BTreeMap<Source, BTreeSet<String>>;

/// A team's servers count before they are trusted, so that their values can be set first.
fn listing(config: &Config, scope: Option<Layer>) -> Result<Listing> {
    let view = match config.clone().as_if_trusted() {
        Err(_) if scope.is_some() => config.clone(),
        view => view?,
    };
    Ok(list(&view))
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Destination {
    ServerFile(PathBuf),
    /// The general dotenv file, or yours for the project.
    Layer(Layer),
}

fn destination(
    config: &Config,
    name: &str,
    sources: &Sources,
    scope: Option<Layer>,
) -> Result<Destination> {
    if let Some(layer) = scope {
        return Ok(Destination::Layer(layer));
    }
    let of = |source: &Source, server: &String| match (source, config.defining_layer(server)) {
        (Source::ServerFile(path), _) => Destination::ServerFile(path.clone()),
        (Source::ProjectFile(_), _) | (_, Some(Layer::Team)) => Destination::Layer(Layer::Local),
        (Source::GeneralFile(_), _) | (_, Some(Layer::User)) => Destination::Layer(Layer::User),
        _ => Destination::Layer(Layer::Local),
    };
    let uses =
        sources.iter().flat_map(|(source, servers)| servers.iter().map(move |it| (source, it)));
    let mut wanted = BTreeSet::from_iter(uses.map(|(source, server)| of(source, server)));
    // The project's file serves your other servers here as well.
    if wanted.contains(&Destination::Layer(Layer::Local)) {
        wanted.remove(&Destination::Layer(Layer::User));
    }
    let is_projects = sources.keys().any(|it| matches!(it, Source::ProjectFile(_)));
    match (wanted.pop_first(), wanted.is_empty()) {
        (Some(only), true) => Ok(only),
        (None, _) => Ok(Destination::Layer(if is_projects { Layer::Local } else { Layer::User })),
        _ => Err(format!(
            "the servers here read {name} from several files, which `twmcp secret list` shows; \
             edit a server's own env_file by hand, or add --scope user or --scope local"
        ))?,
    }
}

fn mention_others(draft: &mut Draft, name: &str, sources: &Sources, changed: &Path) {
    for other in sources.keys().filter(|it| it.file().is_some_and(|path| path != changed)) {
        draft.notes.say(format!("{other} has its own {name}, which stays as it is"));
    }
}
