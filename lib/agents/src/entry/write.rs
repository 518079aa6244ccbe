//! Writes a server as an entry.

use std::time::Duration;

use config::template::{self, Piece};
use config::text::{shell_word, shell_words};
use config::{Connection, Process, Remote, Server};
use document::Map;
use serde_json::{Value, json};

use super::keys::{ALLOWED, BEARER, DENIED, FORWARDED, HEADER_VARIABLES};
use crate::{CommandStyle, Quirk, Shape, Timeout, Tools, is_shell_word};

/// The entry of a server that the shape is able to hold, with its values already spelled.
pub fn write(server: &Server, shape: &Shape) -> Value {
    let tools = tools(server, shape);
    let mut fields: Vec<(&str, Value)> = Vec::new();
    fields.extend(shape.name_key.map(|key| (key, shape.nearest_name(&server.name).into())));
    match &server.connection {
        Connection::Stdio(Process { command, args, env, pass_env, cwd }) => {
            fields.extend(shape.stdio.map(|kind| (shape.type_key, kind.into())));
            fields.extend(command_line(command, args, shape));
            fields.extend(cwd.as_deref().map(|cwd| (shape.cwd_key, cwd.into())));
            fields.extend(tools);
            let (env, names) = passing_on(pass_env, env, shape);
            fields.extend((!names.is_empty()).then(|| (FORWARDED, names.into())));
            fields.extend(shape.env_file.zip(server.env_file.as_deref().map(Value::from)));
            fields.extend(table(shape.env, &env));
        }
        Connection::Remote(Remote {
            transport, tries_both, url, headers, headers_command, ..
        }) => {
            let endpoint = shape.endpoint(*transport).expect("routing checks the transport");
            let kind = endpoint.kind.filter(|_| !tries_both || shape.http == shape.sse);
            fields.extend(kind.map(|kind| (shape.type_key, kind.into())));
            fields.push((endpoint.url_key, url.as_str().into()));
            fields.extend(table(shape.headers.1, headers).map(|headers| match shape.headers.0 {
                Some(wrapper) => (wrapper, Value::from_iter([headers])),
                None => headers,
            }));
            fields.extend(shape.headers_command.zip(shell_line(headers_command).map(Value::from)));
            fields.extend(tools);
        }
        Connection::Builtin(_) => unreachable!("routing sends builtins through wmcp"),
    }
    let denied = Some(server.deny_tools.as_slice()).filter(|tools| !tools.is_empty());
    fields.extend(shape.deny_tools.zip(denied.map(Value::from)));
    for (form, limit) in timeouts(server, shape) {
        fields.extend(form.zip(limit).map(|(form, limit)| {
            (form.key, (limit.as_nanos().div_ceil(form.unit.as_nanos()) as u64).into())
        }));
    }
    for (key, json) in shape.required {
        fields.push((key, json.parse().expect("the table holds JSON")));
    }
    fields.into_iter().collect()
}

fn command_line(command: &str, args: &[String], shape: &Shape) -> Vec<(&'static str, Value)> {
    // Only the words that start wmcp can need this, such as a path with a blank in it.
    let word = |word: &str| match shape.command == CommandStyle::Shell && !is_shell_word(word) {
        true if cfg!(windows) => format!("\"{word}\"").into(),
        true => shell_word(word).into(),
        false => Value::from(word),
    };
    let (command, args) = (word(command), Vec::from_iter(args.iter().map(|arg| word(arg))));
    match shape.command {
        CommandStyle::List => {
            vec![(shape.command_key, [command].into_iter().chain(args).collect())]
        }
        CommandStyle::Plain | CommandStyle::Shell if args.is_empty() => {
            vec![(shape.command_key, command)]
        }
        _ => vec![(shape.command_key, command), ("args", args.into())],
    }
}

/// What the agent would do to one of the server's values, which are already spelled.
pub fn hazard(server: &mut Server, shape: &Shape) -> Option<&'static str> {
    let mut effect = None;
    for hazard in shape.hazards {
        server.each_value(|field, _, value| effect = effect.or(hazard.effect(field, value)));
    }
    effect
}

/// What the agent lacks to run this server by itself.
pub fn lack(server: &Server, shape: &Shape) -> Option<&'static str> {
    let can_deny = shape.deny_tools.is_some()
        || matches!(shape.tools, Tools::Nested(_)) && tools(server, shape).is_some();
    Some(match &server.connection {
        _ if server.sandbox.is_some() => "it runs in a sandbox",
        Connection::Builtin(_) => "builtin servers live there",
        Connection::Remote(Remote { auth: Some(_), .. }) => "it handles `auth`",
        Connection::Remote(remote) if remote.tries_both && !shape.tries_both() => {
            "the agent does not try both transports"
        }
        Connection::Remote(it) if shape.endpoint(it.transport).is_none() => {
            "the agent lacks its transport"
        }
        Connection::Remote(it)
            if !it.headers_command.is_empty() && shape.headers_command.is_none() =>
        {
            "the agent has no `headers_command`"
        }
        Connection::Stdio(process) if process.cwd.is_some() && !shape.cwd => {
            "the agent has no `cwd`"
        }
        Connection::Stdio(process)
            if process.env.iter().any(|(name, _)| shape.drops(name))
                || !shape.inherits_env && process.pass_env.iter().any(|name| shape.drops(name)) =>
        {
            "the agent would drop one of its variables"
        }
        Connection::Stdio(_) if server.env_file.is_some() && shape.env_file.is_none() => {
            "the agent has no `env_file`"
        }
        _ if server.filters_by_pattern() => "only wmcp matches patterns of tools",
        _ if server.tool_filter().is_some() && tools(server, shape).is_none() => {
            "the agent has no tool filter"
        }
        _ if !server.deny_tools.is_empty() && !can_deny => "the agent has no deny list",
        _ if timeouts(server, shape)
            .iter()
            .any(|(form, limit)| limit.is_some() && form.is_none()) =>
        {
            "the agent has no such timeout"
        }
        _ => return None,
    })
}

fn timeouts(server: &Server, shape: &Shape) -> [(Option<Timeout>, Option<Duration>); 2] {
    [(shape.startup_timeout, server.startup_timeout), (shape.timeout, server.timeout)]
}

/// For an agent that withholds variables: `env` with a reference to each of `names`, or the names
/// for its list of those to pass on.
fn passing_on(
    names: &[String],
    env: &[(String, String)],
    shape: &Shape,
) -> (Vec<(String, String)>, Vec<String>) {
    let (mut all, mut listed) = (env.to_vec(), Vec::new());
    let variables = shape.variables.as_ref().filter(|_| !shape.inherits_env);
    for name in names.iter().filter(|name| !env.iter().any(|(set, _)| set == *name)) {
        match variables {
            Some(variables) if variables.quirk == Quirk::ByName => listed.push(name.clone()),
            Some(variables) => all.push((name.clone(), variables.reference(name, None))),
            None => {}
        }
    }
    (all, listed)
}

fn shell_line(words: &[String]) -> Option<String> {
    match words {
        [] => None,
        [shell, flag, line] if shell == "sh" && flag == "-c" => Some(line.clone()),
        _ => Some(shell_words(words)),
    }
}

/// None for an empty one.
fn table<'a>(key: &'a str, pairs: &[(String, String)]) -> Option<(&'a str, Value)> {
    (!pairs.is_empty()).then(|| (key, pairs.iter().cloned().collect()))
}

/// The field that filters the server's tools, unless the agent's form cannot say the same.
fn tools(server: &Server, shape: &Shape) -> Option<(&'static str, Value)> {
    let (listed, filter) = (server.listed_tools.as_deref(), server.tool_filter());
    let list = match shape.tools {
        Tools::None | Tools::Removed => None,
        Tools::Ignored => listed.filter(|_| filter.is_none()),
        Tools::Wildcard => filter.or(listed),
        Tools::StdioOnly => filter.filter(|_| matches!(server.connection, Connection::Stdio(_))),
        Tools::Key(_) => filter,
        Tools::NonEmpty(key) => return Some((key, filter.filter(|it| !it.is_empty())?.into())),
        Tools::Nested(key) => {
            return match (filter, server.deny_tools.as_slice()) {
                (Some(allowed @ [_, ..]), []) => Some((key, json!({ALLOWED: allowed}))),
                (None, denied @ [_, ..]) => Some((key, json!({DENIED: denied}))),
                _ => None,
            };
        }
    };
    shape.tools_key().zip(list.map(Value::from))
}

/// Takes the variables out of a server whose values are templates, and gives the fields that name
/// them instead. An error gives the label of a value that no field can stand for.
pub fn name_variables(server: &mut Server) -> Result<Map, String> {
    let is_stdio = matches!(server.connection, Connection::Stdio(_));
    let (pairs, forwarded) = match &mut server.connection {
        Connection::Stdio(process) => (&mut process.env, &mut process.pass_env),
        Connection::Remote(remote) => (&mut remote.headers, &mut Vec::new()),
        Connection::Builtin(_) => return Ok(Map::new()),
    };
    let (mut fields, mut headers) = (Vec::new(), Vec::new());
    for (label, value) in
        pairs.extract_if(.., |(_, value)| template::variables(value).next().is_some())
    {
        match template::pieces(&value).collect::<Vec<_>>()[..] {
            [Piece::Variable { name, .. }] if is_stdio && name == label => forwarded.push(label),
            [Piece::Variable { name, .. }] if !is_stdio => headers.push((label, name.into())),
            [Piece::Text("Bearer "), Piece::Variable { name, .. }]
                if !is_stdio && label.eq_ignore_ascii_case("authorization") =>
            {
                fields = vec![(BEARER, name.into())];
            }
            _ => return Err(label),
        }
    }
    fields.extend(table(HEADER_VARIABLES, &headers));
    Ok(fields.into_iter().map(|(key, value)| (key.into(), value)).collect())
}
