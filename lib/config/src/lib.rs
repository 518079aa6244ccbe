//! The TOML file, its variables, the toolkit's paths and safe file writes.
//!
//! This crate knows neither the agents' formats nor MCP. A fault in one server's table is that
//! server's alone: the config still loads, and [`Config::resolve`] reports it. No error holds a
//! value from the config or the dotenv file.

pub mod dotenv;
pub mod files;
pub mod gateway;
pub mod hash;
pub mod paths;
pub mod secret;
pub mod template;
pub mod text;

mod definition;
mod resolve;
mod schema;
mod server;
mod settings;
mod source;
mod sys;

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

pub use resolve::Origin;
pub use server::{Auth, Aws, Connection, Field, OAuth, Process, Remote, Server, Transport};
pub use settings::{AgentSettings, Scope, Secrets, Via};
pub use source::{did_you_mean, line_of};

use definition::Definition;
use hash::NameMap;
use schema::Schema;
use source::Source;

#[derive(Debug, Clone, PartialEq)]
pub enum Error {
    /// There is no config file at this path.
    NoFile(PathBuf),
    /// Variables without a value, one line for each use.
    Unresolved(Vec<String>),
    Invalid(String),
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Error::NoFile(path) => write!(
                out,
                "no config file at {}; create one with `twmcp import` or `twmcp edit --init`",
                path.display()
            ),
            Error::Unresolved(uses) => write!(
                out,
                "unresolved variables; set them in the environment or the env_file:\n  {}",
                uses.join("\n  ")
            ),
            Error::Invalid(message) => out.write_str(message),
        }
    }
}

impl std::error::Error for Error {}

impl From<String> for Error {
    fn from(message: String) -> Self {
        Error::Invalid(message)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Error::Invalid(error.to_string())
    }
}

/// A config file and its dotenv file, as they were when loaded.
pub struct Config {
    source: Source,
    schema: Schema,
    /// Each server's position in `schema.servers`.
    index: NameMap<String, usize>,
    dotenv_path: Option<PathBuf>,
    /// `None` if the config names a dotenv file that does not exist.
    dotenv: Option<HashMap<String, String>>,
}

impl Config {
    pub fn load(path: &Path) -> Result<Config, Error> {
        match files::read_text(path) {
            Ok(text) => Config::parse(path, &text),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(Error::NoFile(path.into())),
            Err(error) => Err(error.into()),
        }
    }

    /// Reads `text` as though it were the file at `path`.
    pub fn parse(path: &Path, text: &str) -> Result<Config, Error> {
        let source = Source::new(path, text);
        let schema = Schema::read(&source)?;
        let index = schema.servers.iter().map(|(name, _)| name.clone()).zip(0..).collect();
        let folder = path.parent().unwrap_or(path);
        let dotenv_path = schema.env_file.as_ref().map(|name| folder.join(paths::untilde(name)));
        let dotenv = match dotenv_path.as_deref().map(dotenv::load) {
            None => Some(HashMap::new()),
            Some(Ok(pairs)) => Some(pairs.into_iter().collect()),
            Some(Err(error)) if error.kind() == ErrorKind::NotFound => None,
            Some(Err(error)) => return Err(error.into()),
        };
        Ok(Config { source, schema, index, dotenv_path, dotenv })
    }

    pub fn path(&self) -> &Path {
        &self.source.path
    }

    /// The file that `env_file` names, whether or not it exists.
    pub fn dotenv_path(&self) -> Option<&Path> {
        self.dotenv_path.as_deref()
    }

    /// The dotenv file's variables; an error if `env_file` names no file.
    pub fn dotenv(&self) -> Result<&HashMap<String, String>, Error> {
        self.dotenv.as_ref().ok_or_else(|| {
            let path = self.dotenv_path().unwrap_or(self.path());
            self.error_at(&["env_file"], format_args!("{} does not exist", path.display()))
        })
    }

    /// Every server in the file's order, even those that are faulty or have `enabled = false`.
    pub fn server_names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.schema.servers.iter().map(|(name, _)| name.as_str())
    }

    pub fn has_server(&self, name: &str) -> bool {
        self.index.contains_key(name)
    }

    /// False only for a server that says `enabled = false`, itself or in `agent`'s overrides.
    pub fn is_enabled(&self, name: &str, agent: Option<&str>) -> bool {
        self.sound_definition(name).is_none_or(|definition| definition.is_enabled(agent))
    }

    /// The agents for which a server has overrides.
    pub fn overridden_agents(&self, name: &str) -> impl Iterator<Item = &str> {
        self.sound_definition(name).into_iter().flat_map(Definition::agents)
    }

    /// The variables that any server refers to, in any override, even a faulty server.
    pub fn variable_names(&self) -> &BTreeSet<String> {
        &self.schema.variables
    }

    pub fn profiles(&self) -> &[(String, Vec<String>)] {
        &self.schema.profiles
    }

    pub fn agents(&self) -> &[AgentSettings] {
        &self.schema.agents
    }

    pub fn via(&self) -> Option<Via> {
        self.schema.via
    }

    pub fn secrets(&self) -> Option<Secrets> {
        self.schema.secrets
    }

    /// Keys that a server's type has no use for, each as a line to show.
    pub fn warnings(&self, name: &str) -> Vec<String> {
        let unused = self.sound_definition(name).map(Definition::unused_keys).unwrap_or_default();
        let warn = |key| self.error_at(&["servers", name, key], "has no effect on this type");
        unused.into_iter().map(|key| warn(key).to_string()).collect()
    }

    /// An error that starts with the file, the line and the dotted `key`.
    pub fn error_at(&self, key: &[&str], message: impl fmt::Display) -> Error {
        Error::Invalid(format!("{}: {message}", self.source.locate(key)))
    }

    pub fn unknown_server(&self, name: &str) -> Error {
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

    /// Makes no error, since that for an unknown name searches all the others.
    fn sound_definition(&self, name: &str) -> Option<&Definition> {
        self.schema.servers[*self.index.get(name)?].1.as_ref().ok()
    }

    fn definition(&self, name: &str) -> Result<&Definition, Error> {
        let position = self.index.get(name).ok_or_else(|| self.unknown_server(name))?;
        self.schema.servers[*position].1.as_ref().map_err(Error::clone)
    }
}
