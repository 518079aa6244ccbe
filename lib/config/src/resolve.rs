//! From a server as written to one that can be started.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::dotenv::Dotenv;
use crate::template::{self, Piece};
use crate::variable_command::VariableCommand;
use crate::variables::{Origin, Variables};
use crate::view::Config;
use crate::{Connection, Error, Field, Layer, Mask, Secrets, Server, paths, project, secret};

impl Config {
    /// One server, ready to start but for [`Server::with_commands_run`]: with `agent`'s overrides
    /// applied, its variables expanded, its `env_file` read, and in its project's root.
    pub fn resolve(&self, name: &str, agent: Option<&str>) -> Result<Server, Error> {
        let written = self.unexpanded(name, agent)?;
        let refusal = |why| Err(format!("{}: {why}", self.locate(name, &[])).into());
        if !self.is_enabled(name, agent) {
            return refusal("is switched off by `enabled = false`");
        }
        if written.windows && !cfg!(windows) {
            return refusal("is a Windows program, for the agents on that side");
        }
        let mut server = self.expand(written, agent)?;
        let Connection::Stdio(process) = &mut server.connection else { return Ok(server) };
        let is_projects = self.layer(name) != Some(Layer::User);
        if let Some(root) = self.project().filter(|_| is_projects) {
            let cwd = process.cwd.as_ref().map_or(root.into(), |cwd| root.join(cwd));
            process.cwd = Some(cwd.display().to_string());
        }
        if let Some(path) = self.env_file(name, agent)? {
            let Dotenv { exists: true, mut values, .. } = Dotenv::open(path.clone())? else {
                return refusal(&format!("its env_file {} does not exist", path.display()));
            };
            values.retain(|name, _| !process.env.iter().any(|(set, _)| set == name));
            process.env.extend(values.clone());
            server.add_secrets(values.into_iter().filter(is_secret).map(|(_, value)| value));
        }
        Ok(server)
    }

    /// Fills in the templates of what [`Config::unexpanded`] gave.
    pub fn expand(&self, mut server: Server, agent: Option<&str>) -> Result<Server, Error> {
        let (name, variables) = (server.name.clone(), self.variables_of(&server, agent)?);
        let layer = self.defining_layer(&name).unwrap_or(Layer::User);
        let mut expansion = Expansion::new(self, layer, &variables);
        let mut fault = None;
        if let Connection::Remote(remote) = &mut server.connection {
            remote.note_header_variables();
        }
        server.each_value(|field, label, value| {
            let place = || self.locate_value(&name, agent, field, label);
            match expansion.expand(value, place) {
                Ok(Some(expanded)) => *value = expanded,
                Ok(None) => return,
                Err(error) => return fault = Some(error),
            }
            if field.is_path() && value.starts_with('~') {
                *value = paths::untilde(value).display().to_string();
            }
            // With a command's placeholder in it, it is checked once the command has run.
            if expansion.commands.iter().any(|it| value.contains(&it.placeholder())) {
                return;
            }
            let leaves = field == Field::Cwd && self.leaves_project(&name, Path::new(value));
            if let Some(flaw) = field.flaw(label, value).or(leaves.then_some(project::OUTSIDE)) {
                fault = Some(Error::Invalid(format!("{}: {flaw}", place())));
            }
            let found = secret::find(label, value).into_iter();
            expansion.secrets.extend(found.map(|it| value[it.range].to_owned()));
        });
        let Expansion { secrets, commands, unresolved, .. } = expansion;
        if !unresolved.is_empty() {
            return Err(Error::Unresolved(unresolved));
        }
        server.commands = commands;
        server.add_secrets(secrets);
        fault.map_or(Ok(server), Err)
    }

    /// The variables of what [`Config::unexpanded`] gave, those of its own `env_file` included.
    pub fn variables_of(
        &self,
        server: &Server,
        agent: Option<&str>,
    ) -> Result<Variables<'_>, Error> {
        let mut variables =
            self.variables(self.defining_layer(&server.name).unwrap_or(Layer::User));
        let settings = self.agents().iter().find(|it| Some(it.name.as_str()) == agent);
        let secrets = server.secrets_mode.or(settings.and_then(|it| it.secrets)).or(self.secrets());
        variables.prefers_environment |= secrets == Some(Secrets::Reference);
        if let Connection::Stdio(process) = &server.connection {
            variables.reads_op =
                Path::new(&process.command).file_stem().is_some_and(|it| it == "op");
        }
        if server.env_file.is_some() {
            match self.env_file(&server.name, agent) {
                Ok(Some(path)) => variables.own = Some(Dotenv::open(path)?),
                // Such as `${workspaceFolder}/.env` outside any project. Expanding reports it.
                Ok(None) | Err(Error::Unresolved(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(variables)
    }

    /// Every file whose edit, or coming into being, changes this view.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut files = self.layer_files();
        for name in self.server_names() {
            files.extend(self.variants(name).filter_map(|agent| self.env_file(name, agent).ok()?));
        }
        files
    }

    /// Whether a server cannot run without a project's folder.
    pub fn needs_project(&self, name: &str, agent: Option<&str>) -> bool {
        self.unexpanded(name, agent).is_ok_and(|server| server.needs_project())
    }

    /// The secrets of every server and dotenv file in this view. Also what the environment holds
    /// under a variable's name, even where the config wins, since a child may inherit that.
    pub fn all_secrets(&self) -> Vec<String> {
        let dotenvs = Layer::CHOICES.iter().filter_map(|(_, layer)| self.dotenv_of(*layer));
        let mut stored = Vec::from_iter(dotenvs.flat_map(|dotenv| dotenv.values.clone()));
        let names = self.variable_names().iter().filter(|name| !secret::is_plain_variable(name));
        stored.extend(names.filter_map(|name| Some((name.clone(), std::env::var(name).ok()?))));
        let mut secrets = BTreeSet::new();
        for name in self.server_names() {
            for agent in self.variants(name) {
                let Ok(written) = self.unexpanded(name, agent) else { continue };
                if written.env_file.is_some()
                    && let Ok(Variables { own: Some(file), .. }) =
                        self.variables_of(&written, agent)
                {
                    stored.extend(file.values);
                }
                secrets.extend(self.expand(written, agent).into_iter().flat_map(|it| it.secrets));
            }
        }
        let (stored, paths): (Vec<_>, Vec<_>) = stored.into_iter().partition(is_secret);
        secrets.extend(stored.into_iter().map(|(_, value)| value));
        for (_, path) in &paths {
            secrets.remove(path);
        }
        secrets.into_iter().collect()
    }

    pub fn mask(&self) -> Mask {
        Mask::new(self.all_secrets())
    }

    /// Expands variables and `~` in the file name that stands at `key` of the user's file.
    pub fn expand_path(&self, key: &[&str], path: &str) -> Result<PathBuf, Error> {
        self.file_name(Layer::User, path, || self.locate_setting(key))
    }

    /// A relative one is beside the config, or for a project's server in the project.
    pub fn env_file(&self, name: &str, agent: Option<&str>) -> Result<Option<PathBuf>, Error> {
        let Some(written) = self.unexpanded(name, agent)?.env_file else { return Ok(None) };
        let layer = self.defining_layer(name).unwrap_or(Layer::User);
        let place = || self.locate_value(name, agent, Field::EnvFile, "");
        let file = self.file_name(layer, &written, place)?;
        if self.leaves_project(name, &file) {
            return Err(format!("{}: {}", place(), project::OUTSIDE).into());
        }
        let root = self.defining_project(name);
        Ok(Some(std::path::absolute(root.or(self.path().parent()).unwrap_or(&file).join(&file))?))
    }

    fn file_name(
        &self,
        layer: Layer,
        template: &str,
        place: impl Fn() -> String,
    ) -> Result<PathBuf, Error> {
        let variables = self.variables(layer);
        let mut expansion = Expansion::new(self, layer, &variables);
        let path = expansion.expand(template, &place)?;
        let path = path.ok_or(Error::Unresolved(expansion.unresolved))?;
        if path.is_empty() || path.ends_with(std::path::is_separator) || path.contains('\0') {
            return Err(format!("{}: must name a file", place()).into());
        }
        Ok(paths::untilde(&path))
    }

    fn leaves_project(&self, server: &str, path: &Path) -> bool {
        self.defining_layer(server) == Some(Layer::Team)
            && self.project().is_some_and(|root| !project::is_inside(root, &root.join(path)))
    }

    fn locate_value(&self, name: &str, agent: Option<&str>, field: Field, label: &str) -> String {
        let mut key = vec!["overrides", agent.unwrap_or_default(), field.key()];
        if !self.has_key(name, &key) {
            key.drain(..2);
        }
        match field {
            // Such a name is a whole `Name: value` or `NAME=value`, and may hold a secret.
            Field::Env | Field::Header if label.contains([':', '=']) => {}
            Field::Env | Field::Header => key.push(label),
            Field::Auth => key.extend(label.split('.')),
            _ => {}
        }
        self.locate(name, &key)
    }
}

/// Whatever a variable holds may be a secret, unless it is a path.
fn is_secret((name, value): &(String, String)) -> bool {
    let is_path = ["/", "~/", "./"].iter().any(|start| value.starts_with(start));
    !value.is_empty() && (!is_path || secret::is_credential_name(name))
}

/// Expands templates, and keeps what it learns on the way.
struct Expansion<'a> {
    config: &'a Config,
    layer: Layer,
    variables: &'a Variables<'a>,
    secrets: Vec<String>,
    commands: Vec<VariableCommand>,
    unresolved: Vec<String>,
}

impl<'a> Expansion<'a> {
    fn new(config: &'a Config, layer: Layer, variables: &'a Variables) -> Self {
        let (secrets, commands, unresolved) = Default::default();
        Expansion { config, layer, variables, secrets, commands, unresolved }
    }

    /// `None` if a variable is not set.
    fn expand(&mut self, text: &str, place: impl Fn() -> String) -> Result<Option<String>, Error> {
        let (mut expanded, unresolved_before) = (String::new(), self.unresolved.len());
        for piece in template::pieces(text) {
            let (name, default) = match piece {
                Piece::Variable { name, default } => (name, default),
                Piece::Text(text) => {
                    expanded += text;
                    continue;
                }
            };
            if let Some((value, origin)) = self.variables.get(name)? {
                expanded += &value;
                self.remember(name, value, origin);
                continue;
            }
            match default {
                Some(default) if default.contains("${") => {
                    return Err(format!("{}: variables do not nest", place()).into());
                }
                Some(default) => expanded += default,
                None if name == template::FOLDER => {
                    self.unresolved.push(format!("{}: {name} is set only in a project", place()));
                }
                None => self.unresolved.push(format!("{}: {}", place(), self.advice(name))),
            }
        }
        Ok((self.unresolved.len() == unresolved_before).then_some(expanded))
    }

    /// A project's variable belongs in that project's file, and the reader may be anywhere.
    fn advice(&self, name: &str) -> String {
        let command = self.config.command_to_set(self.layer, name);
        if let Some(root) = self.config.project().filter(|_| self.layer != Layer::User) {
            let or = match self.variables.is_withheld(name) {
                true => ", or `twmcp trust` there, since its trust does not cover your general one",
                false => "",
            };
            let root = root.display();
            return format!("{name} is not set for this project; run `{command}` in {root}{or}");
        }
        match self.variables.general.filter(|it| !it.exists) {
            Some(Dotenv { path, .. }) => {
                format!("{name} is not set, and {} does not exist; run `{command}`", path.display())
            }
            None => format!("{name} is not set; run `{command}`"),
        }
    }

    fn remember(&mut self, name: &str, value: String, origin: Origin) {
        match origin {
            Origin::Command if !self.commands.iter().any(|it| it.name == name) => {
                self.commands.extend(self.variables.command(name).cloned());
            }
            Origin::Command | Origin::Folder => {}
            Origin::Environment if secret::is_plain_variable(name) => {}
            _ => self.secrets.extend(Some(value).filter(|value| !value.is_empty())),
        }
    }
}
