//! Renames the fields that one agent alone spells its way, so that reading knows one spelling.

use document::Map;
use serde_json::{Value, json};

use super::keys::{ALLOWED, BEARER, DENIED};
use crate::{CommandStyle, Shape, Tools, is_shell_word};

pub fn normalize(fields: &mut Map, shape: &Shape) {
    // Zed used to write `"command": {"path": …, "args": …}`.
    if let Some(Value::Object(command)) = fields.get_mut("command") {
        rename(command, "path", "command");
    }
    for wrapper in ["transport", "requestInit", "command"] {
        unwrap(fields, wrapper);
    }
    if let Some(Value::Object(auth)) = fields.get_mut("auth")
        && auth.get("type").is_some_and(|kind| kind == "static")
    {
        auth.shift_remove("type");
        unwrap(fields, "auth");
    }
    for (theirs, usual) in [
        (shape.command_key, "command"),
        (shape.cwd_key, "cwd"),
        (shape.env, "env"),
        ("uri", "url"),
        ("bearerTokenEnvVar", BEARER),
    ] {
        rename(fields, theirs, usual);
    }
    key_header(fields);
    tool_filter(fields, shape);
    if shape.command == CommandStyle::Shell {
        shell_line(fields);
    }
    // YAML 1.1 has more words for false.
    if let Some(enabled) = fields.get_mut("enabled")
        && enabled.as_str().is_some_and(|it| ["no", "off", "false"].contains(&&*it.to_lowercase()))
    {
        *enabled = false.into();
    }
}

fn rename(fields: &mut Map, theirs: &str, usual: &str) {
    if let Some(value) = fields.shift_remove(theirs) {
        fields.insert(usual.into(), value);
    }
}

fn unwrap(fields: &mut Map, wrapper: &str) {
    if let Some(Value::Object(inner)) = fields.get(wrapper).cloned() {
        fields.shift_remove(wrapper);
        fields.extend(inner);
    }
}

/// Mistral Vibe names the variable of one header, that header, and its format.
fn key_header(fields: &mut Map) {
    let mut take = |key, usual: &str| match fields.shift_remove(key) {
        Some(Value::String(text)) => text,
        _ => usual.into(),
    };
    let (variable, header) = (take("api_key_env", ""), take("api_key_header", "Authorization"));
    let value = take("api_key_format", "Bearer {token}")
        .replace("{token}", &format!("${{env:{variable}}}"));
    if !variable.is_empty()
        && let Value::Object(headers) = fields.entry("headers").or_insert(json!({}))
    {
        headers.entry(header).or_insert(value.into());
    }
}

fn tool_filter(fields: &mut Map, shape: &Shape) {
    let (allowed, denied) = match shape.tools {
        Tools::NonEmpty(key) => (fields.shift_remove(key), None),
        Tools::Nested(key) => {
            let Some(Value::Object(filter)) = fields.get(key) else { return };
            let is_names = |list: &Value| list.is_array() && !list.to_string().contains('*');
            // Patterns have no equal in the config, and stay unknown.
            if ![ALLOWED, DENIED].iter().filter_map(|key| filter.get(*key)).all(is_names) {
                return;
            }
            let lists = (filter.get(ALLOWED).cloned(), filter.get(DENIED).cloned());
            fields.shift_remove(key);
            lists
        }
        _ => return,
    };
    let allowed = allowed.filter(|list| *list != json!([]));
    fields.extend(allowed.map(|list| ("enabled_tools".into(), list)));
    fields.extend(denied.map(|list| ("disabled_tools".into(), list)));
}

/// The words that a shell makes of the command and its arguments, or else that shell.
fn shell_line(fields: &mut Map) {
    let Some(command) = fields.get("command") else { return };
    let args = fields.get("args").and_then(Value::as_array).into_iter().flatten();
    let Some(given) =
        [command].into_iter().chain(args).map(Value::as_str).collect::<Option<Vec<_>>>()
    else {
        return;
    };
    let line = given.join(" ");
    let words = line.split(' ').filter(|word| !word.is_empty());
    let command =
        if words.clone().all(is_shell_word) { words.collect() } else { json!(["sh", "-c", line]) };
    fields.insert("command".into(), command);
    fields.shift_remove("args");
}
