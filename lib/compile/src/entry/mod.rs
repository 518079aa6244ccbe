//! One server in one agent's spelling.

mod read;

pub use read::{Reading, read};

use std::env::split_paths;

use config::hash::stable_hash;
use config::template::{self, Piece};
use config::{Connection, Process, Remote, Server};

use crate::agents::{CommandStyle, Quirk, Shape, Tools};
use crate::document::{Data, Node};

/// The keys of [`Quirk::ByName`]: variables to pass on, a bearer token, and whole headers.
const FORWARDED: &str = "env_vars";
const BEARER: &str = "bearer_token_env_var";
const HEADER_VARIABLES: &str = "env_http_headers";

/// The entry of a server that the shape is able to hold, with its values already spelled.
pub fn write<'a>(server: &'a Server, shape: &Shape) -> Node<'a> {
    let tools = tools(server, shape).map(|(key, list)| Node::list(key, list));
    let mut fields = Vec::with_capacity(4);
    match &server.connection {
        Connection::Stdio(Process { command, args, env, cwd }) => {
            fields.extend(shape.stdio.map(|kind| Node::text(shape.type_key, kind)));
            if shape.command == CommandStyle::List {
                fields.push(Node::list("command", [command].into_iter().chain(args)));
            } else {
                fields.push(Node::text("command", command));
                let has_args = !args.is_empty() || shape.command == CommandStyle::WithArgs;
                fields.extend(has_args.then(|| Node::list("args", args)));
            }
            fields.extend(cwd.as_ref().map(|cwd| Node::text("cwd", cwd)));
            fields.extend(tools);
            fields.extend(table(shape.env, env));
        }
        Connection::Remote(Remote { transport, url, headers, .. }) => {
            let endpoint = shape.endpoint(*transport).expect("routing checks the transport");
            fields.extend(endpoint.kind.map(|kind| Node::text(shape.type_key, kind)));
            fields.push(Node::text(endpoint.url_key, url));
            fields.extend(table(shape.headers.1, headers).map(|headers| match shape.headers.0 {
                Some(wrapper) => Node::table(wrapper, vec![headers]),
                None => headers,
            }));
            fields.extend(tools);
        }
        Connection::Builtin(_) => unreachable!("routing sends builtins through wmcp"),
    }
    Node::table("", fields)
}

/// None for an empty one.
fn table<'a>(key: &'a str, pairs: &'a [(String, String)]) -> Option<Node<'a>> {
    let fields = Vec::from_iter(pairs.iter().map(|(name, value)| Node::text(name, value)));
    (!fields.is_empty()).then(|| Node::table(key, fields))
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
pub fn name_variables(server: &mut Server) -> Result<Vec<Node<'static>>, String> {
    let is_stdio = matches!(server.connection, Connection::Stdio(_));
    let pairs = match &mut server.connection {
        Connection::Stdio(process) => &mut process.env,
        Connection::Remote(remote) => &mut remote.headers,
        Connection::Builtin(_) => return Ok(Vec::new()),
    };
    let (mut fields, mut forwarded, mut headers) = (Vec::new(), Vec::new(), Vec::new());
    for (label, value) in
        pairs.extract_if(.., |(_, value)| template::variables(value).next().is_some())
    {
        match template::pieces(&value).collect::<Vec<_>>()[..] {
            [Piece::Variable { name, .. }] if is_stdio && name == label => forwarded.push(label),
            [Piece::Variable { name, .. }] if !is_stdio => headers.push((label, name.into())),
            [Piece::Text("Bearer "), Piece::Variable { name, .. }]
                if !is_stdio && label.eq_ignore_ascii_case("authorization") =>
            {
                fields = vec![Node::text(BEARER, name.to_owned())];
            }
            _ => return Err(label),
        }
    }
    fields.extend((!forwarded.is_empty()).then(|| Node::list(FORWARDED, &forwarded).owned()));
    fields.extend(table(HEADER_VARIABLES, &headers).as_ref().map(Node::owned));
    Ok(fields)
}

/// Whether the config decides this field of an entry. All others are the user's or the agent's.
pub fn is_managed(key: &str, shape: &Shape) -> bool {
    let is_common = matches!(key, "type" | "transport" | "command" | "args" | "env" | "cwd")
        || matches!(key, "url" | "httpUrl" | "serverUrl" | "headers");
    let by_name = shape.variables.as_ref().is_some_and(|it| it.quirk == Quirk::ByName);
    is_common
        || [shape.env, shape.headers.0.unwrap_or(shape.headers.1)].contains(&key)
        || shape.tools_key() == Some(key)
        || by_name && [FORWARDED, BEARER, HEADER_VARIABLES].contains(&key)
}

/// Adds to `new` the fields of `old` that are the user's or the agent's.
pub fn keep_unmanaged<'a>(new: &mut Node<'a>, old: &Node<'a>, shape: &Shape) {
    let is_stdio = new.get("command").is_some();
    let goes = |key: &str| is_managed(key, shape) || is_stdio && shape.remote_only.contains(&key);
    old.fields().iter().filter(|it| !goes(&it.key)).for_each(|field| new.push(field.clone()));
    // The object around the headers may hold options of the user's.
    let (Some(wrapper), headers) = shape.headers else { return };
    for option in
        old.get(wrapper).map_or(&[][..], Node::fields).iter().filter(|it| it.key != headers)
    {
        match new.get_mut(wrapper) {
            Some(options) => options.push(option.clone()),
            None => new.push(Node::table(wrapper, vec![option.clone()])),
        }
    }
}

/// A compile from a shell with fewer folders, such as cron's, takes none away and is no drift.
pub fn keep_wider_path<'a>(new: &mut Node<'a>, old: &Node<'a>, shape: &Shape) {
    if let Some(ours) = new.get_mut(shape.env).and_then(|env| env.get_mut("PATH"))
        && let Some(theirs) = old.get(shape.env).and_then(|env| env.get("PATH"))
        && let (Data::Text(needed), Data::Text(known)) = (&ours.data, &theirs.data)
        && split_paths(&**needed).all(|folder| split_paths(&**known).any(|it| it == folder))
    {
        *ours = theirs.clone();
    }
}

/// Tells whether an entry's managed fields are still what was written, in any order.
/// It is stored, so it must never change.
pub fn fingerprint(entry: &Node, shape: &Shape) -> u64 {
    fn of_field(field: &Node) -> u64 {
        stable_hash(field.key.bytes().chain(of(field).to_le_bytes()))
    }
    fn of(value: &Node) -> u64 {
        match &value.data {
            Data::Text(text) | Data::Literal(text) => stable_hash(text.bytes()),
            Data::List(items) => stable_hash(items.iter().flat_map(|item| of(item).to_le_bytes())),
            Data::Table(fields) => fields.iter().map(of_field).fold(1, u64::wrapping_add),
        }
    }
    let managed = entry.fields().iter().filter(|field| is_managed(&field.key, shape));
    managed.map(of_field).fold(0, u64::wrapping_add)
}
