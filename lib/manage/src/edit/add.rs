//! `add`: servers as people type or paste them.

use std::collections::BTreeSet;
use std::path::Path;

use agents::entry::{Reading, has_effect, variable_name};
use compile::Notes;
use config::{Config, Connection, Layer, secret};
use document::Map;
use serde_json::{Value, json};

use super::add_line;
use super::{Draft, Section};
use crate::Result;
use crate::credentials::Credentials;
use crate::readme::note_samples;
use crate::source::Source;
use crate::table::{portable, unset_variables};

/// A server as a command line gives it.
#[derive(Default)]
pub struct Typed {
    /// A URL, or a command and its arguments.
    pub words: Vec<String>,
    pub transport: Option<String>,
    /// Each is `NAME=value`, or `NAME` for a value that is to be asked for.
    pub env: Vec<String>,
    pub headers: Map,
}

impl Typed {
    pub fn add_header(&mut self, line: &str) -> std::result::Result<(), &'static str> {
        let (name, value) = line.split_once(':').ok_or("a header has the form 'Name: value'")?;
        self.headers.insert(name.trim().into(), value.trim().into());
        Ok(())
    }

    /// In the form that Claude Code has.
    pub fn entry(&self, server: &str) -> std::result::Result<Value, &'static str> {
        let Typed { words, transport, env, headers } = self;
        let variable = |line: &String| match line.split_once('=') {
            Some((name, value)) => (name.to_owned(), value.into()),
            None if secret::is_bare_name(line) && !secret::is_plain_variable(line) => {
                (line.clone(), format!("${{{}}}", variable_name(server, line)).into())
            }
            None => (line.clone(), format!("${{{line}}}").into()),
        };
        let is_url = |word: &str| word.contains("://") && transport.as_deref() != Some("stdio");
        match &words[..] {
            [] => Err("'add' needs a URL, `-- COMMAND`, or `-` for a README's text on stdin"),
            [url] if is_url(url) && env.is_empty() => {
                let mut entry = json!({"url": url, "headers": headers});
                transport.iter().for_each(|it| entry["type"] = json!(it));
                Ok(entry)
            }
            [url] if is_url(url) => Err("--env is for a command; a URL takes --header"),
            [url, ..] if is_url(url) => Err("nothing can follow a URL but flags"),
            _ if !headers.is_empty() || transport.as_ref().is_some_and(|it| it != "stdio") => {
                Err("that needs a URL, which starts with http:// or https://")
            }
            [command, args @ ..] => Ok(
                json!({"command": command, "args": args, "env": Map::from_iter(env.iter().map(variable))}),
            ),
        }
    }
}

pub struct Addition {
    pub layer: Layer,
    /// The values that the user gave when asked.
    pub answers: Vec<(String, String)>,
    readings: Vec<Reading>,
}

impl Addition {
    pub fn typed(name: &str, entry: Value) -> Result<Addition> {
        Addition::of(Source::of(vec![(name.into(), entry)]), &mut Notes::default())
    }

    /// `name` picks one of several servers, or renames the only one.
    pub fn pasted(name: Option<&str>, text: &str, notes: &mut Notes) -> Result<Addition> {
        let text = &config::text::with_plain_lines(text);
        let (mut source, layer) = match add_line::is_in(text) {
            true => of_lines(text)?,
            false => (Source::recognize(Path::new("stdin"), text)?, Layer::User),
        };
        let names = Vec::from_iter(source.entries.iter().map(|(name, _)| name.clone()));
        match (name, &mut source.entries[..]) {
            (_, []) => Err("stdin: found no servers".to_owned())?,
            (Some(wanted), [(name, _)]) => *name = wanted.into(),
            (Some(wanted), _) if names.iter().any(|it| it == wanted) => {
                source.entries.retain(|(name, _)| name == wanted)
            }
            (Some(wanted), _) => {
                Err(format!("stdin has no server '{wanted}', but {}", names.join(", ")))?
            }
            (None, _) if names == [""] => {
                Err("this server has no name; use `twmcp add NAME -`".to_owned())?
            }
            (None, _) => {}
        }
        Ok(Addition { layer, ..Addition::of(source, notes)? })
    }

    fn of(source: Source, notes: &mut Notes) -> Result<Addition> {
        let mut readings = Vec::new();
        for (name, entry) in &source.entries {
            let reading = source.read(name, entry).and_then(portable);
            let reading =
                reading.map_err(|why| format!("cannot add '{}': {why}", name.escape_debug()))?;
            for (key, _) in reading.unknown.iter().filter(|(key, value)| has_effect(key, value)) {
                notes.list("left out, since the config has no such key:".into(), key, "");
            }
            note_samples(&reading.server, notes);
            readings.push(with_blanks_for_empty_credentials(reading));
        }
        Ok(Addition { layer: Layer::User, answers: Vec::new(), readings })
    }

    pub fn names(&self) -> Vec<String> {
        self.readings.iter().map(|it| it.server.name.clone()).collect()
    }

    /// Fails if a name is taken. Gives the variables that the servers need and that have no value.
    pub fn check(&self, config: &Config) -> Result<BTreeSet<String>> {
        let (layer, view) = (self.layer, Section::of(self.layer, config)?.view(config)?);
        let servers = self.readings.iter().map(|reading| &reading.server);
        if let Some(name) =
            view.names_in(layer).find(|it| servers.clone().any(|new| new.name == *it))
        {
            Err(format!(
                "the {layer} scope has a server '{name}' already; remove or rename it first"
            ))?;
        }
        Ok(servers.flat_map(|it| unset_variables(it, &view.variables(layer))).collect())
    }
}

pub fn add(draft: &mut Draft, mut addition: Addition) -> Result<()> {
    addition.check(&draft.config)?;
    let section = Section::of(addition.layer, &draft.config)?;
    let view = section.view(&draft.config)?;
    let mut credentials = Credentials::for_section(draft, &section, &view)?;
    addition.answers.iter().for_each(|(name, value)| credentials.store(name, value));
    addition.readings.iter_mut().for_each(|it| credentials.reserve(&mut it.server));
    let table = |it: &Reading| (it.server.name.clone(), credentials.table(it).into());
    let tables = addition.readings.iter().map(table).collect();
    credentials.save(draft, &section, &view, &tables)?;
    draft.put_servers(&section, tables).map(drop)
}

/// The servers of `mcp add` lines, and the layer that their `--scope` names.
fn of_lines(text: &str) -> Result<(Source, Layer)> {
    let lines = add_line::read(text)?;
    let (scope, mut names) = (lines.first().and_then(|line| line.scope), BTreeSet::new());
    if let Some(line) = lines.iter().find(|line| !names.insert(&line.name)) {
        Err(format!("stdin adds '{}' twice; paste one line for it", line.name.escape_debug()))?;
    }
    if lines.iter().any(|line| line.scope != scope) {
        Err("the lines differ in --scope; paste them one by one".to_owned())?;
    }
    let entries = lines.into_iter().map(|line| (line.name, line.entry));
    Ok((Source::of(entries.collect()), scope.unwrap_or(Layer::User)))
}

/// A README leaves `"API_KEY": ""` for its reader to fill in.
fn with_blanks_for_empty_credentials(mut reading: Reading) -> Reading {
    let name = reading.server.name.clone();
    let pairs = match &mut reading.server.connection {
        Connection::Stdio(process) => &mut process.env,
        Connection::Remote(remote) => &mut remote.headers,
        Connection::Builtin(_) => return reading,
    };
    for (label, value) in pairs.iter_mut().filter(|(label, _)| secret::is_credential_name(label)) {
        if let scheme @ ("" | "Bearer") = value.trim() {
            *value = format!("{scheme} ${{{}}}", variable_name(&name, label)).trim_start().into();
        }
    }
    reading
}
