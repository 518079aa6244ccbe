//! From a server as written to one that can be started.

use std::env::VarError;
use std::path::PathBuf;

use crate::hash::NameSet;
use crate::template::{self, Piece};
use crate::{Config, Error, Field, Server, paths, secret};

/// Where a variable's value came from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Origin {
    Environment,
    Dotenv,
}

impl Config {
    /// One server with `agent`'s overrides applied and its variables expanded.
    pub fn resolve(&self, name: &str, agent: Option<&str>) -> Result<Server, Error> {
        let mut server = self.unexpanded(name, agent)?;
        if !self.is_enabled(name, agent) {
            return Err(self.error_at(&["servers", name], "is switched off by `enabled = false`"));
        }
        let (mut secrets, mut unresolved, mut fault) = (Vec::new(), Vec::new(), None);
        server.each_value(|field, label, value| {
            let place = || self.locate_value(name, agent, field, label);
            match self.expand(value, &mut secrets, place) {
                Ok(expanded) => *value = expanded,
                Err(Error::Unresolved(uses)) => return unresolved.extend(uses),
                Err(error) => return fault = Some(error),
            }
            if matches!(field, Field::Command | Field::Cwd) && value.starts_with('~') {
                *value = paths::untilde(value).display().to_string();
            }
            if let Some(flaw) = field.flaw(label, value) {
                fault = Some(Error::Invalid(format!("{}: {flaw}", place())));
            }
            secrets.extend(secret::find(label, value).into_iter().map(|it| value[it.range].into()));
        });
        if !unresolved.is_empty() {
            return Err(Error::Unresolved(unresolved));
        }
        let mut seen = NameSet::default();
        secrets.retain(|secret| seen.insert(secret.clone()));
        secrets.sort_by_cached_key(|secret| usize::MAX - secret.len());
        fault.map_or(Ok(Server { secrets, ..server }), Err)
    }

    /// One server with `agent`'s overrides applied, and its values still [templates](template).
    pub fn unexpanded(&self, name: &str, agent: Option<&str>) -> Result<Server, Error> {
        self.definition(name)?.server(name, agent).map_err(|lack| {
            let key = ["servers", name, "overrides", agent.unwrap_or_default()];
            self.error_at(if self.source.contains(&key) { &key } else { &key[..2] }, lack)
        })
    }

    /// The environment comes before the dotenv file. An empty value is a value.
    pub fn variable(&self, name: &str) -> Result<Option<(String, Origin)>, Error> {
        match std::env::var(name) {
            Ok(value) => Ok(Some((value, Origin::Environment))),
            Err(VarError::NotPresent) => {
                Ok(self.dotenv()?.get(name).map(|value| (value.clone(), Origin::Dotenv)))
            }
            Err(VarError::NotUnicode(_)) => {
                Err(Error::Invalid(format!("the variable {name} is not valid Unicode")))
            }
        }
    }

    /// Expands variables and `~` in the file name that stands at `key`.
    pub fn expand_path(&self, key: &[&str], path: &str) -> Result<PathBuf, Error> {
        let path = self.expand(path, &mut Vec::new(), || self.source.locate(key))?;
        if path.is_empty() || path.ends_with(std::path::is_separator) {
            return Err(self.error_at(key, "must name a file"));
        }
        Ok(paths::untilde(&path))
    }

    fn expand(
        &self,
        text: &str,
        secrets: &mut Vec<String>,
        place: impl Fn() -> String,
    ) -> Result<String, Error> {
        let (mut expanded, mut unresolved) = (String::new(), Vec::new());
        for piece in template::pieces(text) {
            match piece {
                Piece::Text(text) => expanded += text,
                Piece::Variable { name, default } => match (self.variable(name)?, default) {
                    (Some((value, origin)), _) => {
                        expanded += &value;
                        let plain =
                            origin == Origin::Environment && secret::is_plain_variable(name);
                        secrets.extend((!plain && !value.is_empty()).then_some(value));
                    }
                    (None, Some(default)) if default.contains("${") => {
                        return Err(Error::Invalid(format!("{}: variables do not nest", place())));
                    }
                    (None, Some(default)) => expanded += default,
                    (None, None) => unresolved.push(format!("{}: {name} is not set", place())),
                },
            }
        }
        if unresolved.is_empty() { Ok(expanded) } else { Err(Error::Unresolved(unresolved)) }
    }

    fn locate_value(&self, name: &str, agent: Option<&str>, field: Field, label: &str) -> String {
        let mut key = vec!["servers", name, "overrides", agent.unwrap_or_default(), field.key()];
        if !self.source.contains(&key) {
            key.drain(2..4);
        }
        match field {
            // Such a name is a whole `Name: value` or `NAME=value`, and may hold a secret.
            Field::Env | Field::Header if label.contains([':', '=']) => {}
            Field::Env | Field::Header => key.push(label),
            Field::Auth => key.extend(label.split('.')),
            _ => {}
        }
        self.source.locate(&key)
    }
}
