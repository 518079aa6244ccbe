//! From what an entry says to a table of the config.

use std::collections::BTreeSet;
use std::path::Path;

use agents::entry::Reading;
use compile::meaning::meaning;
use compile::route::{TOKEN_VARIABLE, is_launcher, with_defaults};
use config::template::{self, FOLDER, Piece};
use config::{Connection, Field, Sandbox, Server, Variables, secret};
use document::{Document, Edit, Map, Syntax};
use serde_json::Value;

use crate::Result;

/// The variables whose value is the same in every shell.
const CONSTANTS: [&str; 2] = ["HOME", "USER"];

/// One server that the config would reject must not stop every later compile.
pub fn sound(mut reading: Reading) -> std::result::Result<Reading, String> {
    let name = &reading.server.name;
    let mut flaw = (name.is_empty() || name.contains(char::is_control))
        .then(|| "its name is not printable".into());
    reading.server.each_value(|field, label, value| {
        // A variable may bring the URL's scheme.
        let is_open = field == Field::Url && value.starts_with("${");
        let found = field.flaw(label, value).filter(|_| !is_open);
        flaw = flaw.take().or(found.map(|flaw| format!("`{}` {flaw}", field.key())));
    });
    flaw.map_or(Ok(reading), Err)
}

/// Fails unless the config can take the server, and any agent could run it.
pub fn portable(reading: Reading) -> std::result::Result<Reading, String> {
    reading.restriction().map_or_else(|| sound(reading), Err)
}

/// A team's file can name no folder or file outside the project.
pub fn within(root: &Path, mut reading: Reading) -> std::result::Result<Reading, String> {
    let mut outside = None;
    reading.server.each_value(|field, _, value| {
        let is_home = value.starts_with('~') || value.starts_with("${HOME}");
        if matches!(field, Field::Cwd | Field::EnvFile)
            && (is_home || !config::is_inside(root, &root.join(&value)))
        {
            outside = Some(format!(
                "its `{}` is outside the project; --scope local takes it",
                field.key()
            ));
        }
    });
    outside.map_or(Ok(reading), Err)
}

/// Whether it refers to a variable that is the shell's to give.
pub fn refers(server: &Server, is_stored: impl Fn(&str) -> bool) -> bool {
    let is_constant = |name: &str| name == FOLDER || CONSTANTS.contains(&name);
    server.variable_names().iter().any(|name| !is_constant(name) && !is_stored(name))
}

/// The variables that a server refers to, and that have neither a default nor a value.
pub fn unset_variables(server: &Server, variables: &Variables) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    server.clone().each_value(|_, _, value| names.extend(unset_in(value, variables)));
    names
}

pub fn unset_in(text: &str, variables: &Variables) -> Vec<String> {
    let required = template::pieces(text).filter_map(|piece| match piece {
        Piece::Variable { name, default: None } if name != FOLDER => Some(name),
        _ => None,
    });
    required
        .filter(|name| variables.get(name).is_ok_and(|it| it.is_none()))
        .map(Into::into)
        .collect()
}

/// What a server means, in a form that is the same before and after its credentials move out.
pub fn comparable(server: &Server, enabled: bool, stored: impl Fn(&str) -> Option<String>) -> Map {
    let mut server = server.clone();
    // A credential that stands as a default becomes the value of some variable.
    server.each_value(|_, label, value| {
        if value.contains(":-") && !secret::suspect(label, &with_defaults(value)).is_empty() {
            *value = String::from_iter(template::pieces(value).map(|piece| match piece {
                Piece::Text(text) => template::escape(text),
                Piece::Variable { name, default: None | Some("") } => format!("${{{name}}}"),
                Piece::Variable { default: Some(default), .. } => template::escape(default),
            }));
        }
    });
    let constant = |name: &str| std::env::var(name).ok().filter(|_| CONSTANTS.contains(&name));
    meaning(&server, enabled, |name| stored(name).or_else(|| constant(name)))
}

/// Servers as a config's text.
pub fn as_toml(at: &[String], servers: Map) -> Result<String> {
    let edit = Edit { at: at.to_vec(), set: servers.into_iter().collect(), ..Edit::default() };
    Document::parse(Path::new(""), "", Syntax::Toml)?.edited(&[edit])
}

/// Whether an entry leads to a server of the config, by way of wmcp or the gateway.
pub fn leads_to_config(connection: &Connection, gateway_token: Option<&str>) -> bool {
    match connection {
        Connection::Stdio(process) => is_launcher(process),
        Connection::Remote(remote) => remote.headers.iter().any(|(_, value)| {
            value.contains(TOKEN_VARIABLE)
                || gateway_token.is_some_and(|token| value.contains(token))
        }),
        Connection::Builtin(_) => true,
    }
}

pub fn sandbox_value(Sandbox { read, write, hosts }: Sandbox) -> Value {
    let lists = [("read", read), ("write", write), ("hosts", hosts)];
    let lists = Vec::from_iter(lists.into_iter().filter(|(_, list)| !list.is_empty()));
    if lists.is_empty() { true.into() } else { Value::from_iter(lists) }
}
