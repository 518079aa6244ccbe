//! Reads an entry back into a server. It takes any agent's spelling of a field, because people
//! paste entries from one agent's file into another's.

use std::path::Path;
use std::time::Duration;

use config::template;
use config::{Connection, Process, Remote, Server, Transport};
use document::{Document, Map, Syntax};
use serde_json::Value;

use super::keys::{BEARER, FORWARDED, HEADER_VARIABLES, has_effect, is_managed};
use super::placeholder::Placeholders;
use super::{dialect, oauth};
use crate::{Shape, Timeout, shell};

/// Fields without which a copy would fail to sign in, or be allowed more.
#[rustfmt::skip]
const BINDING: &[&str] = &[
    "auth", "authProviderType", "http_headers_helper", "oauth", "sandboxEnabled", "targetAudience",
    "targetServiceAccount", "env_keys", "toolExposure", "toolFilter",
];

#[derive(Clone)]
pub struct Reading {
    /// Its values are templates.
    pub server: Server,
    pub enabled: bool,
    /// False where the agent finds the transport by trying.
    pub knows_transport: bool,
    /// Fields for which the config has no key.
    pub unknown: Map,
    /// The fields that were understood, beyond those that are always managed.
    pub extras: Vec<String>,
    /// References that only the agent can expand. They stand in `server` as plain text.
    pub foreign_references: Vec<String>,
}

impl Reading {
    /// Why only its own agent can run it.
    pub fn restriction(&self) -> Option<String> {
        if !self.foreign_references.is_empty() {
            return Some("only the agent can expand its variables".into());
        }
        let binds = |(key, value): &(&String, &Value)| {
            BINDING.contains(&key.as_str()) && has_effect(key, value) && !value.is_boolean()
                || *key == "sandboxEnabled" && **value == true
        };
        let (key, _) = self.unknown.iter().find(binds)?;
        Some(format!("only the agent can act on its `{key}`"))
    }
}

/// The fields not yet accounted for.
struct Fields(Map);

/// The servers of a JSON file that lists them at its top level, with no key around them.
pub fn unwrapped_servers(document: &Document, shape: &Shape) -> Map {
    let may_have =
        shape.syntax == Syntax::Json && !document.keys(&[]).iter().any(|key| key == shape.key[0]);
    let mut servers = if may_have { document.table(&[]).unwrap_or_default() } else { Map::new() };
    servers.retain(|_, entry| entry.get("command").or(entry.get("url")).is_some());
    servers
}

pub fn read(name: &str, entry: &Value, shape: &Shape) -> Result<Reading, String> {
    let original = entry.as_object().ok_or("it is not an object")?;
    let mut fields = Fields(original.clone());
    fields.0.retain(|_, value| !value.is_null());
    dialect::normalize(&mut fields.0, shape);
    let kind = fields.text(&["type", "transport"])?.unwrap_or_default().to_lowercase();
    let is_remote = ["url", "httpUrl", "serverUrl"].iter().any(|key| fields.0.contains_key(*key))
        && (!fields.0.contains_key("command") || !["", "stdio", "local"].contains(&kind.as_str()));
    let (connection, knows_transport) = match is_remote {
        true => remote(&mut fields, &kind, shape)?,
        false => (process(&mut fields)?, true),
    };
    let mut server = Server {
        listed_tools: fields.names(&["tools", "enabled_tools", "includeTools", "enabledTools"])?,
        deny_tools: fields
            .names(&["disabled_tools", "excludeTools", "disabledTools"])?
            .unwrap_or_default(),
        startup_timeout: fields.timeout(shape.startup_timeout),
        timeout: fields.timeout(shape.timeout),
        env_file: if is_remote { None } else { fields.text(&["envFile"])? },
        ..Server::new(name, connection)
    };
    let mut placeholders = Placeholders::of(&server, shape.variables.as_ref());
    server.each_value(|field, label, value| *value = placeholders.template(field, label, value));
    add_named_variables(&mut fields, &mut server.connection)?;
    let disabled = fields.take(&["disabled"]) == Some(true.into());
    let enabled = fields.take(&["enabled"]) != Some(false.into()) && !disabled;
    let is_extra = |(key, value): &(&String, &Value)| {
        !fields.0.contains_key(*key) && !is_managed(key, shape) && has_effect(key, value)
    };
    Ok(Reading {
        extras: original.iter().filter(is_extra).map(|(key, _)| key.clone()).collect(),
        server,
        enabled,
        knows_transport,
        unknown: fields.0,
        foreign_references: placeholders.foreign,
    })
}

fn process(fields: &mut Fields) -> Result<Connection, String> {
    let mut words = match fields.0.get("command") {
        Some(Value::Array(_)) => fields.list("command")?,
        _ => fields.text(&["command"])?.map(split_command).unwrap_or_default(),
    };
    if words.first().is_none_or(String::is_empty) {
        return Err("it has neither a command nor a URL".into());
    }
    words.extend(fields.list("args")?);
    let env = fields.pairs(&["env", "environment"])?;
    let mut pass_env = fields.list(FORWARDED)?;
    pass_env.extend(container_variables(&words).cloned());
    let mut seen = Vec::from_iter(env.iter().map(|(name, _)| name.clone()));
    pass_env.retain(|name| {
        let is_new = !seen.contains(name);
        seen.push(name.clone());
        is_new
    });
    let cwd = fields.text(&["cwd"])?.filter(|cwd| !cwd.is_empty());
    Ok(Connection::Stdio(Process { command: words.remove(0), args: words, env, pass_env, cwd }))
}

/// Some agents take `"command": "npx -y server"`, and the others would look for a program of that
/// name. A path may hold blanks, and a script is for a shell to read, so those stay whole.
fn split_command(line: String) -> Vec<String> {
    let is_plain = line.split_once(' ').is_some_and(|(program, rest)| {
        !program.is_empty()
            && program.bytes().all(|byte| byte.is_ascii_alphanumeric())
            && !rest.contains(['\\', '$'])
    });
    match is_plain.then(|| shell::commands(&line)) {
        Some(Ok(mut commands)) if commands.len() == 1 => commands.remove(0).words,
        _ => vec![line],
    }
}

/// The names in `docker run -e NAME`, which takes each value from its own environment.
fn container_variables(words: &[String]) -> impl Iterator<Item = &String> {
    let program = Path::new(&words[0]).file_stem().unwrap_or_default();
    let words = if program == "docker" || program == "podman" { words } else { &[] };
    let values = words.windows(2).filter(|pair| pair[0] == "-e" || pair[0] == "--env");
    values.map(|pair| &pair[1]).filter(|name| template::leading_name(name) == Some(name))
}

fn remote(fields: &mut Fields, kind: &str, shape: &Shape) -> Result<(Connection, bool), String> {
    let only_sse_has_url = shape.http.as_ref().is_some_and(|http| http.url_key != "url")
        && shape.sse.as_ref().is_some_and(|sse| sse.url_key == "url");
    let stated = match kind {
        _ if fields.0.contains_key("httpUrl") => Some(Transport::Http),
        _ if only_sse_has_url => Some(Transport::Sse),
        "sse" => Some(Transport::Sse),
        "http" | "streamablehttp" | "streamable-http" | "streamable_http" => Some(Transport::Http),
        "" if shape.sse.is_none() && shape.http.is_some() => Some(Transport::Http),
        "" => shape.bare_url,
        "remote" => None,
        _ => return Err("its type is none of stdio, http and sse".into()),
    };
    let url = fields.text(&["httpUrl", "serverUrl", "url"])?.ok_or("its URL is null")?;
    let helper = fields.text(&["headersHelper"])?.filter(|line| !line.trim().is_empty());
    let remote = Remote {
        transport: stated.unwrap_or_default(),
        tries_both: stated.is_none() && may_be_sse(&url),
        url,
        headers: fields.pairs(&["headers", "http_headers"])?,
        headers_command: helper
            .map(|line| vec!["sh".into(), "-c".into(), line])
            .unwrap_or_default(),
        auth: oauth::take(&mut fields.0),
        ..Remote::default()
    };
    Ok((Connection::Remote(remote), stated.is_some()))
}

/// Such a path hints at SSE, but many servers take either transport there.
pub fn may_be_sse(url: &str) -> bool {
    url.split('?').next().unwrap_or_default().trim_end_matches('/').ends_with("/sse")
}

fn add_named_variables(fields: &mut Fields, connection: &mut Connection) -> Result<(), String> {
    let Connection::Remote(remote) = connection else { return Ok(()) };
    let reference = |name: &str| format!("${{{name}}}");
    let bearer = fields.text(&[BEARER])?.map(|name| format!("Bearer {}", reference(&name)));
    remote.headers.extend(bearer.map(|value| ("Authorization".into(), value)));
    let named = fields.pairs(&[HEADER_VARIABLES])?;
    remote.headers.extend(named.into_iter().map(|(header, name)| (header, reference(&name))));
    Ok(())
}

impl Fields {
    /// Removes all of `keys`, and gives the first that had a value.
    fn take(&mut self, keys: &[&str]) -> Option<Value> {
        let values: Vec<_> = keys.iter().filter_map(|key| self.0.shift_remove(*key)).collect();
        values.into_iter().next()
    }

    fn text(&mut self, keys: &[&str]) -> Result<Option<String>, String> {
        self.take(keys).map(|value| word(value, keys[0])).transpose()
    }

    fn list(&mut self, key: &str) -> Result<Vec<String>, String> {
        match self.take(&[key]) {
            None => Ok(Vec::new()),
            Some(Value::Array(items)) => items.into_iter().map(|item| word(item, key)).collect(),
            Some(_) => Err(format!("`{key}` is not a list")),
        }
    }

    /// The list under any of `keys`. Under one of them an agent may keep something else.
    fn names(&mut self, keys: &[&str]) -> Result<Option<Vec<String>>, String> {
        let key = keys.iter().find(|key| self.0.get(**key).is_some_and(Value::is_array));
        key.map(|key| self.list(key)).transpose()
    }

    /// Only in the agent's own form, since the others differ in their unit. Less than a second is
    /// a number of seconds that was pasted from one of those.
    fn timeout(&mut self, form: Option<Timeout>) -> Option<Duration> {
        let Timeout { key, unit } = form?;
        let seconds = self.0.get(key)?.as_f64()? * unit.as_secs_f64();
        let seconds = Some(seconds).filter(|it| (1.0..=f64::from(u32::MAX)).contains(it))?;
        self.0.shift_remove(key);
        Some(Duration::from_millis((seconds * 1000.0).round() as u64))
    }

    fn pairs(&mut self, keys: &[&str]) -> Result<Vec<(String, String)>, String> {
        match self.take(keys) {
            None => Ok(Vec::new()),
            Some(Value::Object(table)) => {
                let set = table.into_iter().filter(|(_, value)| !value.is_null());
                set.map(|(name, value)| Ok((name, word(value, keys[0])?))).collect()
            }
            Some(_) => Err(format!("`{}` does not map names to values", keys[0])),
        }
    }
}

fn word(value: Value, key: &str) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(format!("`{key}` holds something other than text")),
    }
}
