//! The top level of the user's file and of a team's.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;
use toml::de::DeValue;

use crate::definition::{Definition, Fields, ServerTable};
use crate::keys::{self, AGE, FLAG, Form, TEXT, Table, WORDS, table};
use crate::settings::Choice;
use crate::source::{Node, Source};
use crate::variable_command::{Lines, VariableCommand};
use crate::{AgentSettings, Error, Expose, Scope, Secrets, Via, files, paths, template};

table! {
    /// What each of the three layers may have.
    pub struct LayerTable {
        /// A dotenv file, relative to this one.
        env_file: Option<String> = TEXT,
        /// The servers, by name.
        servers: Servers = SERVERS,
    }
}

table! {
    /// What only the user's file may have.
    pub struct Settings {
        /// Which of an agent's files gets [servers].
        scope: Option<Scope> = Scope::FORM,
        /// How agents reach servers.
        via: Option<Via> = Via::FORM,
        /// Write variables' values, or references to them.
        secrets: Option<Secrets> = Secrets::FORM,
        /// How the hub shows its tools.
        expose: Option<Expose> = Expose::FORM,
        /// How old a package's release must be to be locked: days, or a text such as "12h".
        min_release_age: Option<Duration> = AGE,
        /// With false, wmcp keeps no history of starts and calls.
        log: Option<bool> = FLAG,
        /// Your own servers in one project, by its path.
        projects: Projects = Form { read: read_projects, schema: || keys::map(LayerTable::schema()) },
        /// Variables that a command prints.
        variables: Vec<VariableCommand> = COMMANDS,
        /// Named lists of servers.
        profiles: Vec<(String, Vec<String>)> = PROFILES,
        /// Settings for one agent.
        agents: Vec<AgentSettings> = AgentSettings::ALL,
    }
}

table! {
    struct CommandTable {
        /// The program and its arguments.
        command: Vec<String> = WORDS,
        /// Takes only the first line of its output, as for `pass`.
        first_line: bool = FLAG,
        /// Takes all lines of its output, as for a PEM key.
        multiline: bool = FLAG,
    }
}

#[derive(Default)]
pub struct Servers {
    pub tables: Vec<(String, Result<Definition, Error>)>,
    /// Those that any server refers to, in any override, even a faulty server.
    pub variables: BTreeSet<String>,
}

/// By real path, each with its key as written.
pub type Projects = HashMap<PathBuf, (String, LayerTable)>;

const SERVERS: Form<Servers> =
    Form { read: read_servers, schema: || keys::map(json!({"$ref": "#/definitions/server"})) };
const COMMANDS: Form<Vec<VariableCommand>> = Form {
    read: |table| table.children()?.map(|it| read_command(&it)).collect(),
    schema: || keys::map(CommandTable::schema()),
};
const PROFILES: Form<Vec<(String, Vec<String>)>> =
    Form { read: |table| keys::each(table, WORDS.read), schema: || keys::map((WORDS.schema)()) };

pub fn read_user_file(source: &Source) -> Result<(LayerTable, Settings), Error> {
    Table::read(&Node::root(source, &source.parse()?))
}

pub fn read_team_file(source: &Source) -> Result<LayerTable, Error> {
    let document = source.parse()?;
    let root = Node::root(source, &document);
    let personal = Settings::keys();
    match root.children()?.find(|node| personal.iter().any(|key| key.name == node.key)) {
        Some(node) => Err(node.error("belongs in your own config, not in a project's file")),
        None => LayerTable::read(&root),
    }
}

/// The JSON Schema from which editors complete and check a config.
pub fn json_schema() -> String {
    let mut schema = <(LayerTable, Settings)>::schema();
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "twmcp config".into();
    schema["definitions"] = json!({"server": ServerTable::schema(), "overrides": Fields::schema()});
    format!("{schema:#}\n")
}

fn read_servers(table: &Node) -> Result<Servers, Error> {
    let mut variables = BTreeSet::new();
    collect_variables(table.value, &mut variables);
    Ok(Servers { tables: keys::each(table, |server| Ok(Definition::read(server)))?, variables })
}

fn read_projects(table: &Node) -> Result<Projects, Error> {
    let mut projects = Projects::new();
    for project in table.children()? {
        let path = paths::untilde(project.key);
        if !path.is_absolute() {
            return Err(project.error("a project's path must be absolute, or start with ~"));
        }
        let root = files::real_path(&path).unwrap_or(path);
        let layer = (project.key.into(), LayerTable::read(&project)?);
        if let Some((other, _)) = projects.insert(root, layer) {
            return Err(project.error(format_args!("is the same folder as \"{other}\"")));
        }
    }
    Ok(projects)
}

fn read_command(table: &Node) -> Result<VariableCommand, Error> {
    let CommandTable { command: words, first_line, multiline } = CommandTable::read(table)?;
    if words.is_empty() {
        return Err(table.error("needs `command`, such as [\"gh\", \"auth\", \"token\"]"));
    }
    let lines = match (first_line, multiline) {
        (false, false) => Lines::One,
        (true, false) => Lines::First,
        (false, true) => Lines::All,
        (true, true) => return Err(table.error("takes `first_line` or `multiline`, not both")),
    };
    let mut folder = std::path::absolute(table.file())?;
    folder.pop();
    Ok(VariableCommand { name: table.key.into(), words, folder, lines })
}

fn collect_variables(value: &DeValue, names: &mut BTreeSet<String>) {
    match value {
        DeValue::String(text) if text.contains('$') => {
            names.extend(template::variables(text).map(str::to_owned));
        }
        DeValue::Array(items) => items.iter().for_each(|it| collect_variables(it.get_ref(), names)),
        DeValue::Table(table) => {
            table.values().for_each(|it| collect_variables(it.get_ref(), names))
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use crate::Config;

    #[test]
    fn an_age_is_days_unless_it_names_a_unit() {
        for (line, hours) in [
            ("", 72),
            ("min_release_age = 0", 0),
            ("min_release_age = 7", 168),
            ("min_release_age = '12h'", 12),
            ("min_release_age = '2 Weeks'", 336),
            ("min_release_age = '120m'", 2),
        ] {
            let config = Config::parse(Path::new("config.toml"), line).unwrap();
            assert_eq!(config.min_release_age().as_secs(), hours * 3600, "{line}");
        }
    }
}
