//! One server in one agent's spelling.

mod read;

pub use read::{Reading, read};

use config::hash::stable_hash;
use config::template::{self, Piece};
use config::{Connection, Process, Remote, Server};
use serde_json::Value;

use crate::agents::{CommandStyle, Quirk, Shape, Tools};
use crate::document::Map;

/// The keys of [`Quirk::ByName`]: variables to pass on, a bearer token, and whole headers.
const FORWARDED: &str = "env_vars";
const BEARER: &str = "bearer_token_env_var";
const HEADER_VARIABLES: &str = "env_http_headers";

/// The fields of a server that the shape is able to hold, with its values already spelled.
pub fn write(server: Server, shape: &Shape) -> Map {
    let tools = tools(&server, shape).map(|(key, list)| (key, Value::from(list)));
    let mut entry = Map::with_capacity(4);
    let mut set = |field: Option<(&str, Value)>| {
        if let Some((key, value)) = field {
            entry.insert(key.into(), value);
        }
    };
    let table = |pairs: Vec<(String, String)>| (!pairs.is_empty()).then(|| Value::from_iter(pairs));
    match server.connection {
        Connection::Stdio(Process { command, mut args, env, cwd }) => {
            set(shape.stdio.map(|kind| (shape.type_key, kind.into())));
            if shape.command == CommandStyle::List {
                args.insert(0, command);
                set(Some(("command", args.into())));
            } else {
                set(Some(("command", command.into())));
                let has_args = !args.is_empty() || shape.command == CommandStyle::WithArgs;
                set(has_args.then(|| ("args", args.into())));
            }
            set(cwd.map(|cwd| ("cwd", cwd.into())));
            set(tools);
            set(table(env).map(|env| (shape.env, env)));
        }
        Connection::Remote(Remote { transport, url, headers, .. }) => {
            let endpoint = shape.endpoint(transport).expect("routing checks the transport");
            set(endpoint.kind.map(|kind| (shape.type_key, kind.into())));
            set(Some((endpoint.url_key, url.into())));
            set(table(headers).map(|headers| match shape.headers {
                (None, key) => (key, headers),
                (Some(wrapper), key) => (wrapper, Value::from_iter([(key, headers)])),
            }));
            set(tools);
        }
        Connection::Builtin(_) => unreachable!("routing sends builtins through wmcp"),
    }
    entry
}

/// Whether the agent enforces this server's tool filter, if it has one.
pub fn can_filter(server: &Server, shape: &Shape) -> bool {
    server.tool_filter().is_none() || tools(server, shape).is_some()
}

fn tools<'a>(server: &'a Server, shape: &Shape) -> Option<(&'static str, &'a [String])> {
    let (listed, filter) = (server.listed_tools.as_deref(), server.tool_filter());
    let list = match shape.tools {
        Tools::None | Tools::Removed => None,
        Tools::Ignored => listed.filter(|_| filter.is_none()),
        Tools::Wildcard => filter.or(listed),
        Tools::StdioOnly => filter.filter(|_| matches!(server.connection, Connection::Stdio(_))),
        Tools::Key(_) => filter,
    };
    shape.tools_key().zip(list)
}

/// Takes the variables out of a server whose values are templates, and gives the fields that name
/// them instead. An error gives the label of a value that no field can stand for.
pub fn name_variables(server: &mut Server) -> Result<Map, String> {
    let is_stdio = matches!(server.connection, Connection::Stdio(_));
    let pairs = match &mut server.connection {
        Connection::Stdio(process) => &mut process.env,
        Connection::Remote(remote) => &mut remote.headers,
        Connection::Builtin(_) => return Ok(Map::new()),
    };
    let (mut fields, mut forwarded, mut headers) = (Map::new(), Vec::new(), Map::new());
    for (label, value) in
        pairs.extract_if(.., |(_, value)| template::variables(value).next().is_some())
    {
        match template::pieces(&value).collect::<Vec<_>>()[..] {
            [Piece::Variable { name, .. }] if is_stdio && name == label => forwarded.push(label),
            [Piece::Variable { name, .. }] if !is_stdio => drop(headers.insert(label, name.into())),
            [Piece::Text("Bearer "), Piece::Variable { name, .. }]
                if !is_stdio && label.eq_ignore_ascii_case("authorization") =>
            {
                fields.insert(BEARER.into(), name.into());
            }
            _ => return Err(label),
        }
    }
    fields.extend((!forwarded.is_empty()).then(|| (FORWARDED.into(), forwarded.into())));
    fields.extend((!headers.is_empty()).then(|| (HEADER_VARIABLES.into(), headers.into())));
    Ok(fields)
}

/// Whether the config decides this field of an entry. All others are the user's or the agent's.
pub fn is_managed(key: &str, shape: &Shape) -> bool {
    const COMMON: &[&str] = &[
        "type",
        "transport",
        "command",
        "args",
        "env",
        "cwd",
        "url",
        "httpUrl",
        "serverUrl",
        "headers",
    ];
    let by_name = shape.variables.as_ref().is_some_and(|it| it.quirk == Quirk::ByName);
    COMMON.contains(&key)
        || [shape.env, shape.headers.0.unwrap_or(shape.headers.1)].contains(&key)
        || shape.tools_key() == Some(key)
        || by_name && [FORWARDED, BEARER, HEADER_VARIABLES].contains(&key)
}

/// `old` with its managed fields set to `fields`.
pub fn merged(old: &Value, fields: Map, shape: &Shape) -> Value {
    let is_stdio = fields.contains_key("command");
    let goes = |key: &str| is_managed(key, shape) || is_stdio && shape.remote_only.contains(&key);
    let theirs = old.as_object().into_iter().flatten().filter(|(key, _)| !goes(key));
    let mut entry = fields;
    for (key, value) in theirs {
        entry.insert(key.clone(), value.clone());
    }
    // The object around the headers may hold options of the user's.
    let wrapped = shape.headers.0.and_then(|wrapper| Some((wrapper, old[wrapper].as_object()?)));
    if let Some((wrapper, options)) = wrapped {
        for (key, value) in options.iter().filter(|(key, _)| *key != shape.headers.1) {
            entry.entry(wrapper).or_insert(Value::Null)[key] = value.clone();
        }
    }
    entry.into()
}

/// Tells whether an entry's managed fields are still what was written, in any order.
/// It is stored, so it must never change.
pub fn fingerprint(entry: &Value, shape: &Shape) -> u64 {
    fn of_pair((key, value): (&String, &Value)) -> u64 {
        stable_hash(key.bytes().chain(of(value).to_le_bytes()))
    }
    fn of(value: &Value) -> u64 {
        match value {
            Value::String(text) => stable_hash(text.bytes()),
            Value::Array(items) => {
                stable_hash(items.iter().flat_map(|item| of(item).to_le_bytes()))
            }
            Value::Object(table) => table.iter().map(of_pair).fold(1, u64::wrapping_add),
            other => stable_hash(other.to_string().bytes()),
        }
    }
    let fields = entry.as_object().into_iter().flatten();
    let managed = fields.filter(|(key, _)| is_managed(key, shape));
    managed.map(of_pair).fold(0, u64::wrapping_add)
}
