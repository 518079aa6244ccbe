//! Which fields of an entry are ours, and whether they still are what we wrote.

use config::hash::stable_hash;
use serde_json::Value;

use crate::{Quirk, Shape, Tools};

/// The keys of [`Quirk::ByName`]: variables to pass on, a bearer token, and whole headers.
pub const FORWARDED: &str = "env_vars";
pub const BEARER: &str = "bearer_token_env_var";
pub const HEADER_VARIABLES: &str = "env_http_headers";

/// The keys within [`Tools::Nested`].
pub const ALLOWED: &str = "include";
pub const DENIED: &str = "exclude";

/// Whether it is one of the agent's own extensions, and no server.
pub fn is_builtin(entry: &Value, shape: &Shape) -> bool {
    shape.builtin_types.iter().any(|kind| entry[shape.type_key] == *kind)
}

/// The fields of an entry. One that is no object has none.
pub fn fields(entry: &Value) -> impl Iterator<Item = (&String, &Value)> {
    entry.as_object().into_iter().flatten()
}

/// Whether the config always decides this field of an entry. Any other is the user's or the
/// agent's, unless we wrote or adopted it: the record lists those, such as a timeout, as extras.
pub fn is_managed(key: &str, shape: &Shape) -> bool {
    let is_common = matches!(key, "type" | "transport" | "command" | "args" | "env" | "cwd")
        || matches!(key, "url" | "httpUrl" | "serverUrl" | "headers");
    let by_name = shape.variables.as_ref().is_some_and(|it| it.quirk == Quirk::ByName);
    is_common
        || [shape.command_key, shape.cwd_key].contains(&key)
        || shape.http.as_ref().is_some_and(|http| http.url_key == key)
        || [shape.env, shape.headers.0.unwrap_or(shape.headers.1)].contains(&key)
        || shape.tools_key() == Some(key)
        || by_name && [FORWARDED, BEARER, HEADER_VARIABLES].contains(&key)
}

/// Whether a field that is the user's or the agent's changes what the agent does.
pub fn has_effect(key: &str, value: &Value) -> bool {
    const LABELS: &[&str] = &["description", "name", "source", "gallery", "version"];
    match value {
        Value::Null => false,
        Value::Bool(flag) if ["enabled", "disabled"].contains(&key) => *flag != (key == "enabled"),
        Value::Array(items) => !items.is_empty(),
        Value::Object(table) => !table.is_empty(),
        _ => !LABELS.contains(&key),
    }
}

/// Adds to `new` the fields of `old` that are the user's or the agent's: neither managed, nor
/// among the `extras` that we had written there, nor set by `new` itself.
pub fn keep_unmanaged(new: &mut Value, old: &Value, shape: &Shape, extras: &[String]) {
    let is_stdio = new.get(shape.command_key).is_some();
    let has_headers = new.get(shape.headers.1).is_some();
    for (key, value) in fields(old) {
        let goes = is_managed(key, shape)
            || extras.contains(key)
            || is_stdio && shape.remote_only.contains(&key.as_str())
            || has_headers && shape.not_with_headers.contains(&key.as_str());
        if !goes && new.get(key).is_none() || is_required(key, shape) {
            new[key] = value.clone();
        }
    }
    // The objects around the headers and the tool filter may hold options of the user's.
    let mut keep_options = |wrapper: &str, ours: &[&str]| {
        for (key, option) in fields(&old[wrapper]).filter(|(key, _)| !ours.contains(&key.as_str()))
        {
            new[wrapper][key] = option.clone();
        }
    };
    if let (Some(wrapper), headers) = shape.headers {
        keep_options(wrapper, &[headers]);
    }
    if let Tools::Nested(wrapper) = shape.tools {
        keep_options(wrapper, &[ALLOWED, DENIED]);
    }
}

fn is_required(key: &str, shape: &Shape) -> bool {
    shape.required.iter().any(|(required, _)| *required == key)
}

/// Tells whether an entry's managed fields and `extras` are still what was written, in any order.
/// It is stored, so it must never change.
pub fn fingerprint(entry: &Value, shape: &Shape, extras: &[String]) -> u64 {
    let ours = fields(entry).filter(|(key, _)| {
        is_managed(key, shape) || extras.contains(key) && !is_required(key, shape)
    });
    ours.map(field_digest).fold(0, u64::wrapping_add)
}

/// The same for any value, whole.
pub fn digest(value: &Value) -> u64 {
    match value {
        Value::String(text) => stable_hash(text.bytes()),
        Value::Array(items) => stable_hash(items.iter().flat_map(|it| digest(it).to_le_bytes())),
        Value::Object(table) => table.iter().map(field_digest).fold(1, u64::wrapping_add),
        literal => stable_hash(literal.to_string().bytes()),
    }
}

fn field_digest((key, value): (&String, &Value)) -> u64 {
    stable_hash(key.bytes().chain(digest(value).to_le_bytes()))
}
