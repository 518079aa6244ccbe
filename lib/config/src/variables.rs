//! Where a variable's value comes from.

use std::collections::BTreeSet;
use std::env;
use std::path::Path;

use crate::dotenv::Dotenv;
use crate::variable_command::VariableCommand;
use crate::{Error, secret, template};

/// Names, between commas, the variables that an agent sets for `wmcp` from references. Where one
/// is not set, the agent leaves it empty or leaves the reference, and neither is a value.
pub const FORWARDED: &str = "WMCP_FORWARDED";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Origin {
    Environment,
    Dotenv,
    /// The value is only a placeholder for the command's output.
    Command,
    /// `${workspaceFolder}`.
    Folder,
}

/// Where a variable's value is kept.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Provider<'a> {
    /// A server's own `env_file`.
    ServerFile(&'a Path),
    /// The dotenv file of a `[projects]` entry, or of a team.
    ProjectFile(&'a Path),
    /// The top level's `env_file`.
    GeneralFile(&'a Path),
    Command(&'a VariableCommand),
    Environment,
}

impl Provider<'_> {
    /// Whether it serves all projects, so that a team's server has to be trusted with it.
    pub fn is_general(&self) -> bool {
        matches!(self, Provider::GeneralFile(_) | Provider::Command(_))
    }
}

/// The variables as one server sees them.
#[derive(Clone)]
pub struct Variables<'a> {
    pub(crate) folder: Option<&'a Path>,
    pub(crate) own: Option<Dotenv>,
    /// Yours for the project, and the team's.
    pub(crate) projects: [Option<&'a Dotenv>; 2],
    pub(crate) general: Option<&'a Dotenv>,
    pub(crate) commands: &'a [VariableCommand],
    /// For a team's server, the only names that `general` and `commands` give it.
    pub(crate) granted: Option<&'a BTreeSet<String>>,
    pub(crate) reads_environment: bool,
    /// Whether the environment wins over `general`.
    pub(crate) prefers_environment: bool,
    /// Whether the server is 1Password's `op`, which looks up `op://` values itself.
    pub(crate) reads_op: bool,
}

impl Variables<'_> {
    /// An empty value is a value.
    pub fn get(&self, name: &str) -> Result<Option<(String, Origin)>, Error> {
        if let Some(folder) = self.folder.filter(|_| name == template::FOLDER) {
            return Ok(Some((folder.display().to_string(), Origin::Folder)));
        }
        if let (Some((Provider::GeneralFile(path), _)), Some(_)) =
            (self.file_with(name), self.command(name))
        {
            let path = path.display();
            return Err(format!("{path}: {name} also has a command in the config; keep one").into());
        }
        Ok(match (self.provider(name), self.file_with(name)) {
            (Some(Provider::Environment), _) => {
                let value = env::var(name);
                let value =
                    value.map_err(|_| format!("the variable {name} is not valid Unicode"))?;
                Some((value, Origin::Environment))
            }
            (Some(Provider::Command(command)), _) => Some((command.placeholder(), Origin::Command)),
            (_, Some((_, file))) => Some((file.value(name, self.reads_op)?.into(), Origin::Dotenv)),
            (_, None) => None,
        })
    }

    /// The config comes before the environment, which was not set up for this server.
    pub fn provider(&self, name: &str) -> Option<Provider<'_>> {
        let may_read = self.reads_environment || secret::is_plain_variable(name) && name != "PWD";
        let environment = || (may_read && is_in_environment(name)).then_some(Provider::Environment);
        match self.file_with(name) {
            Some((general @ Provider::GeneralFile(_), _)) if self.prefers_environment => {
                environment().or(Some(general))
            }
            Some((file, _)) => Some(file),
            None => self.command(name).map(Provider::Command).or_else(environment),
        }
    }

    /// Its value in a dotenv file, whatever the environment says.
    pub fn stored(&self, name: &str) -> Option<&str> {
        Some(&self.file_with(name)?.1.values[name])
    }

    pub fn is_stored(&self, name: &str) -> bool {
        self.stored(name).is_some()
    }

    /// The names in the server's own `env_file`.
    pub fn own_names(&self) -> impl Iterator<Item = &str> {
        self.own.iter().flat_map(|file| file.values.keys()).map(String::as_str)
    }

    /// The command that gives it, unless a file for this server or project does.
    pub fn command(&self, name: &str) -> Option<&VariableCommand> {
        let is_general = || self.file_with(name).is_none_or(|(file, _)| file.is_general());
        self.commands.iter().find(|it| it.name == name && self.is_granted(name) && is_general())
    }

    /// Whether the user has it for all projects, and has not trusted this server with it.
    pub fn is_withheld(&self, name: &str) -> bool {
        let is_in_file = self.general.is_some_and(|file| file.values.contains_key(name));
        !self.is_granted(name) && (is_in_file || self.commands.iter().any(|it| it.name == name))
    }

    fn is_granted(&self, name: &str) -> bool {
        self.granted.is_none_or(|names| names.contains(name))
    }

    fn file_with(&self, name: &str) -> Option<(Provider<'_>, &Dotenv)> {
        let own = self.own.iter().map(|it| (Provider::ServerFile(&it.path), it));
        let projects = self.projects.into_iter().flatten();
        let general = self.general.filter(|_| self.is_granted(name));
        own.chain(projects.map(|it| (Provider::ProjectFile(&it.path), it)))
            .chain(general.map(|it| (Provider::GeneralFile(&it.path), it)))
            .find(|(_, file)| file.values.contains_key(name))
    }
}

fn is_in_environment(name: &str) -> bool {
    let is_forwarded = || env::var(FORWARDED).is_ok_and(|all| all.split(',').any(|it| it == name));
    let is_unexpanded = |value: &str| value.is_empty() || value.ends_with(&format!("{name}}}"));
    env::var_os(name).is_some_and(|it| !(is_unexpanded(&it.to_string_lossy()) && is_forwarded()))
}
