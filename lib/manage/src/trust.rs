//! What a team's file would do, for the user to accept.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use compile::shown;
use config::text::shell_words;
use config::trust::{self, Trust, Version};
use config::{Config, Connection, Layer, Provider, Server, TEAM_FILE, files, template};
use document::{Document, Map, Syntax};
use serde_json::Value;

use crate::Result;

/// The keys that a server's first line tells of.
const IN_HEADLINE: [&str; 6] = ["type", "command", "args", "url", "builtin", "overrides"];

pub struct Review {
    pub path: PathBuf,
    /// Whether accepting it would change nothing.
    pub is_trusted: bool,
    /// Every key and variable. Nothing in it is hidden, or can move the cursor.
    pub summary: String,
    root: PathBuf,
    /// What was shown, and so all that is accepted.
    versions: Vec<Version>,
}

impl Review {
    pub fn of(config: &Config) -> Result<Review> {
        let root = config.project().filter(|_| config.team_path().is_some());
        let root = root.ok_or(format!("there is no {TEAM_FILE} in this project"))?;
        let path = root.join(TEAM_FILE);
        let text = files::read_text(&path)?;
        let team = config.in_project(root, Some(&text))?.without_local();
        let team = team.as_if_trusted()?.as_if_granted();
        let mut summary = Summary::default();
        for (name, table) in Document::parse(&path, &text, Syntax::Toml)?.table(&["servers"])? {
            summary.add_server(&team, &name, &table)?;
        }
        for name in config.names_in(Layer::Local).filter(|it| !config.has_server(it)) {
            summary.lines.push(format!(
                "{name}: there is no such server, so YOUR RESTRICTIONS of it hold for none of these"
            ));
        }
        let mut version = Version::new(TEAM_FILE, &text);
        let general = summary.variables.iter().filter(|(_, is_general)| **is_general);
        version.variables = general.map(|((name, _), _)| name.clone()).collect();
        let (locks, mut versions) = packages::trust::review(&team);
        summary.lines.extend(locks);
        versions.push(version);
        let trust = Trust::of(root);
        Ok(Review {
            summary: summary.text(),
            is_trusted: versions.iter().all(|version| trust.covers(version)),
            path,
            root: root.into(),
            versions,
        })
    }

    pub fn accept(&self) -> Result<()> {
        Ok(trust::accept(&self.root, &self.versions)?)
    }

    pub fn revoke(config: &Config) -> Result<()> {
        Ok(trust::revoke(config.project().ok_or("this folder is in no project".to_owned())?)?)
    }
}

#[derive(Default)]
struct Summary {
    lines: Vec<String>,
    /// For each name and the words for its source, whether that source serves all projects.
    variables: BTreeMap<(String, String), bool>,
}

impl Summary {
    fn add_server(&mut self, team: &Config, name: &str, table: &Value) -> Result<()> {
        let keys = |table: &Value| table.as_object().cloned().unwrap_or_default();
        let is_yours_too = team.names_in(Layer::User).any(|it| it == name);
        if team.is_refinement(Layer::Team, name) {
            let whose = if is_yours_too { "your own server" } else { "a server that you lack" };
            self.lines.push(format!("{name}: refines {whose}"));
            self.add_keys(keys(table));
            if table.get("sandbox").is_some()
                && let Ok(server) = team.unexpanded(name, None)
            {
                self.add_sandbox(team, &server);
            }
            return Ok(());
        }
        for agent in team.variants(name) {
            let server = match team.unexpanded(name, agent) {
                Ok(server) => server,
                Err(_) if !team.is_enabled(name, agent) => continue,
                Err(error) => return Err(error),
            };
            // This fails for an `env_file` outside the project.
            let variables = team.variables_of(&server, agent)?;
            for variable in server.variable_names().into_iter().filter(|it| it != template::FOLDER)
            {
                let provider = variables.provider(&variable);
                let source = source(team, &variable, provider);
                self.variables
                    .insert((variable, source), provider.is_some_and(|it| it.is_general()));
            }
            let what = match &server.connection {
                Connection::Stdio(process) => {
                    for variable in &process.pass_env {
                        let source = "from the environment, if it is set there".into();
                        self.variables.insert((variable.clone(), source), false);
                    }
                    let words = [&process.command].into_iter().chain(&process.args);
                    format!("runs {}", shell_words(words))
                }
                Connection::Remote(remote) => format!("connects to {}", remote.url),
                Connection::Builtin(builtin) => format!("is the builtin {builtin}"),
            };
            let whose = agent.map(|it| format!(", for {it}")).unwrap_or_default();
            let replaces = if is_yours_too { " (in place of your own)" } else { "" };
            self.lines.push(format!("{name}{whose}{replaces}: {what}"));
            let mut all = keys(table);
            all.extend(agent.map(|agent| keys(&table["overrides"][agent])).unwrap_or_default());
            self.add_keys(all);
            self.add_sandbox(team, &server);
        }
        Ok(())
    }

    fn add_sandbox(&mut self, team: &Config, server: &Server) {
        let own = team.without_project().unexpanded(&server.name, None);
        self.lines.extend(match (&server.sandbox, own.ok().and_then(|it| it.sandbox)) {
            (Some(grants), _) => Some(format!("    its sandbox: {grants}")),
            (None, Some(_)) => Some("    it is NOT sandboxed, though your own is".into()),
            (None, None) => None,
        });
    }

    fn add_keys(&mut self, keys: Map) {
        let others = keys.iter().filter(|(key, _)| !IN_HEADLINE.contains(&key.as_str()));
        self.lines.extend(others.map(|(key, value)| format!("    {key} = {value}")));
    }

    fn text(mut self) -> String {
        let names = BTreeSet::from_iter(self.variables.keys().map(|it| &*it.0));
        self.lines.push(match names.is_empty() {
            true => "It reads no variables".into(),
            false => format!("It reads these variables: {}", Vec::from_iter(names).join(", ")),
        });
        self.lines
            .extend(self.variables.keys().map(|(name, source)| format!("    {name}: {source}")));
        let printable = |c: char| match c.is_ascii_graphic() {
            true => c.to_string(),
            false => c.escape_debug().to_string(),
        };
        self.lines
            .iter()
            .flat_map(|line| line.chars().map(printable).chain(["\n".into()]))
            .collect()
    }
}

fn source(team: &Config, name: &str, provider: Option<Provider>) -> String {
    let set = team.command_to_set(Layer::Team, name);
    match provider {
        Some(Provider::GeneralFile(path)) => {
            format!("YOUR OWN, from {}; `{set}` gives this project another", shown(path))
        }
        Some(Provider::Command(_)) => {
            format!("YOUR OWN, from its command; `{set}` gives this project another")
        }
        Some(Provider::ServerFile(path) | Provider::ProjectFile(path)) => {
            format!("from {}", shown(path))
        }
        Some(Provider::Environment) => "from the environment".into(),
        None => format!("not set, but read from the environment if it is there; run `{set}`"),
    }
}
