//! What a view says of its files, variables and settings.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Config;
use crate::dotenv::Dotenv;
use crate::project::TEAM_FILE;
use crate::variables::Variables;
use crate::{AgentSettings, Error, Expose, Layer, Scope, Secrets, Via, paths, trust};

impl Config {
    /// The user's file.
    pub fn path(&self) -> &Path {
        &self.user.source.path
    }

    /// The project's root.
    pub fn project(&self) -> Option<&Path> {
        Some(&self.project.as_ref()?.root)
    }

    /// What the project has in common with its other worktrees: see [`crate::repository`].
    pub fn repository(&self) -> Option<PathBuf> {
        self.project().map(crate::repository)
    }

    /// The project's root, or else the folder itself, unless that is the home folder or `/`.
    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    pub fn team_path(&self) -> Option<&Path> {
        Some(&self.team()?.source.path)
    }

    /// The project's key in `[projects]`, as written.
    pub fn project_key(&self) -> Option<&str> {
        Some(&self.local()?.0)
    }

    /// The roots of the projects that are named or were trusted.
    pub fn known_projects(&self) -> BTreeSet<PathBuf> {
        self.user.settings.projects.keys().cloned().chain(trust::projects()).collect()
    }

    /// What to tell the user, while the project's file is not trusted or does not parse.
    pub fn untrusted(&self) -> Option<String> {
        let team = self.team().filter(|_| !self.team_counts())?;
        Some(match &team.content {
            Err(error) => error.to_string(),
            Ok(_) => format!(
                "{} is not trusted; run `twmcp trust` there to review it",
                team.source.path.display()
            ),
        })
    }

    /// The layers' files, whether or not they exist.
    pub(crate) fn layer_files(&self) -> Vec<PathBuf> {
        let mut files = vec![self.path().to_owned()];
        let dotenvs = Layer::CHOICES.iter().filter_map(|(_, layer)| self.dotenv_of(*layer));
        files.extend(dotenvs.map(|dotenv| dotenv.path.clone()));
        if let Some(folder) = &self.folder {
            files.push(folder.join(TEAM_FILE));
            files.extend(trust::locations(folder));
        }
        files
    }

    /// Where the locks of the user's own servers are.
    pub fn locks_folder(&self) -> PathBuf {
        std::path::absolute(self.path()).unwrap_or_default().with_file_name("locks")
    }

    /// The dotenv files of all entries under `[projects]`.
    pub fn project_dotenvs(&self) -> impl Iterator<Item = PathBuf> {
        let names = self.user.settings.projects.values().flat_map(|(_, layer)| &layer.env_file);
        names.map(|name| self.path().with_file_name(paths::untilde(name)))
    }

    /// The file that a layer's `env_file` names.
    pub fn dotenv_of(&self, layer: Layer) -> Option<&Dotenv> {
        match layer {
            Layer::User => self.user.dotenv.as_ref(),
            Layer::Team => self.team()?.content.as_ref().ok()?.1.as_ref(),
            Layer::Local => self.project.as_ref()?.dotenv.as_ref(),
        }
    }

    /// Fails if the top level's `env_file` names no file.
    pub fn check_dotenv(&self) -> Result<(), Error> {
        match self.user.dotenv.as_ref().filter(|dotenv| !dotenv.exists) {
            Some(Dotenv { path, .. }) => {
                Err(self.error_at(&["env_file"], format_args!("{} does not exist", path.display())))
            }
            None => Ok(()),
        }
    }

    /// The variables as a server of `layer` sees them. A team's dotenv file is only for its own.
    pub fn variables(&self, layer: Layer) -> Variables<'_> {
        let team = self.project.as_ref().filter(|_| layer == Layer::Team);
        Variables {
            folder: self.folder.as_deref(),
            own: None,
            projects: [self.dotenv_of(Layer::Local), team.and(self.dotenv_of(Layer::Team))],
            general: self.dotenv_of(Layer::User),
            commands: &self.user.settings.variables,
            granted: team.and_then(|project| project.granted.as_ref()),
            reads_environment: self.reads_environment,
            prefers_environment: self.prefers_environment,
            reads_op: false,
        }
    }

    /// Whether a server of this layer refers to it.
    pub fn layer_refers_to(&self, layer: Layer, variable: &str) -> bool {
        self.table(layer).is_some_and(|table| table.servers.variables.contains(variable))
    }

    /// The command that gives a server of `layer` a variable which it lacks.
    pub fn command_to_set(&self, layer: Layer, variable: &str) -> String {
        let is_contested = layer == Layer::User
            && [Layer::Team, Layer::Local].iter().any(|it| self.layer_refers_to(*it, variable));
        format!("twmcp secret set {variable}{}", if is_contested { " --scope user" } else { "" })
    }

    /// The variables that any server refers to, in any override, even a faulty server.
    pub fn variable_names(&self) -> &BTreeSet<String> {
        &self.variable_names
    }

    /// Whether a server refers to it, here or in another project of the user's file.
    pub fn refers_to(&self, variable: &str) -> bool {
        let mut projects = self.user.settings.projects.values();
        self.variable_names.contains(variable)
            || projects.any(|(_, it)| it.servers.variables.contains(variable))
    }

    /// The variables of `[variables]`.
    pub fn command_names(&self) -> impl Iterator<Item = &str> {
        self.user.settings.variables.iter().map(|command| command.name.as_str())
    }

    pub fn profiles(&self) -> &[(String, Vec<String>)] {
        &self.user.settings.profiles
    }

    pub fn agents(&self) -> &[AgentSettings] {
        &self.user.settings.agents
    }

    pub fn reads_environment(&self) -> bool {
        self.reads_environment
    }

    pub fn scope(&self) -> Option<Scope> {
        self.user.settings.scope
    }

    pub fn via(&self) -> Option<Via> {
        self.user.settings.via
    }

    pub fn secrets(&self) -> Option<Secrets> {
        self.user.settings.secrets
    }

    pub fn expose(&self, agent: Option<&str>) -> Expose {
        let settings = self.agents().iter().find(|it| Some(it.name.as_str()) == agent);
        settings.and_then(|it| it.expose).or(self.user.settings.expose).unwrap_or(Expose::Flat)
    }

    /// How old a package's release must be before it is locked.
    pub fn min_release_age(&self) -> Duration {
        self.user.settings.min_release_age.unwrap_or(Duration::from_hours(3 * 24))
    }

    /// Whether wmcp keeps a history of starts and calls.
    pub fn keeps_log(&self) -> bool {
        self.user.settings.log.unwrap_or(true)
    }

    /// An error that starts with the user's file, the line and the dotted `key`.
    pub fn error_at(&self, key: &[&str], message: impl fmt::Display) -> Error {
        Error::Invalid(format!("{}: {message}", self.locate_setting(key)))
    }

    pub(crate) fn locate_setting(&self, key: &[&str]) -> String {
        self.user.source.locate(key)
    }
}
