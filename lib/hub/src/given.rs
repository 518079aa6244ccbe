//! Reads what models give to `search`, `describe` and `call`, in any form whose meaning is plain.

use mcp::Object;
use serde_json::Value;

/// What models call the name of a tool, and its arguments. Ours comes first.
const NAME_KEYS: [&str; 4] = ["name", "tool", "tool_name", "toolName"];
const ARGUMENT_KEYS: [&str; 5] = ["arguments", "args", "params", "parameters", "input"];

/// A text or a number, or a list of them as one text. `None` if it is absent or empty.
pub fn text(given: &Object, key: &str) -> Result<Option<String>, String> {
    let texts =
        items(given.get(key).unwrap_or_default()).ok_or(format!("`{key}` must be a string"))?;
    Ok(Some(texts.join(" ")).filter(|text| !text.trim().is_empty()))
}

pub fn number(given: &Object, key: &str) -> Result<Option<f64>, String> {
    let fault = || format!("`{key}` must be a number");
    let text = text(given, key).map_err(|_| fault())?;
    text.map(|text| text.trim().parse().map_err(|_| fault())).transpose()
}

/// A list, that list as JSON in a text, or names with commas between them.
pub fn names(given: &Object) -> Vec<String> {
    let value = ["names", "tools"].iter().chain(&NAME_KEYS).find_map(|key| given.get::<Value>(key));
    let texts = value.and_then(items).unwrap_or_default();
    let names = texts.iter().flat_map(|text| text.split([',', '[', ']', '"', ' ', '\n']));
    names.filter(|name| !name.is_empty()).map(str::to_owned).collect()
}

/// The tool to run, and all else that was given.
pub fn tool(given: &Object) -> Option<(String, Object)> {
    let key = NAME_KEYS.iter().find(|key| given.has(key))?;
    let [name] = <[String; 1]>::try_from(items(given.get(key)?)?).ok()?;
    let mut rest = given.clone();
    rest.remove(key);
    Some((name.trim().into(), rest))
}

/// The arguments for a tool with this schema: in an object, in a text, or beside its name.
pub fn arguments(mut rest: Object, schema: &Value) -> Result<Object, String> {
    let is_its_own = |key: &str| schema["properties"].get(key).is_some();
    let is_wrapper = |key: &&str| match *key {
        "arguments" => rest.has(key),
        other => rest.len() == 1 && !is_its_own(other) && rest.object(other).is_some(),
    };
    let Some(key) = ARGUMENT_KEYS.into_iter().find(is_wrapper) else { return Ok(rest) };
    let wrapped = match rest.text(key) {
        Some(text) if text.trim().is_empty() => Some(Object::new()),
        // Through `Value`, since the text may have line breaks and a message may not.
        Some(text) => serde_json::from_str::<Value>(&text)
            .ok()
            .filter(Value::is_object)
            .map(|it| Object::of(&it)),
        None if rest.raw(key).is_some_and(|json| json.get() == "null") => Some(Object::new()),
        None => rest.object(key),
    };
    let mut arguments = wrapped.ok_or("`arguments` must be an object")?;
    rest.remove(key);
    if arguments.is_empty() {
        return Ok(rest);
    }
    for (key, value) in rest.iter() {
        match arguments.raw(key) {
            Some(inner) if inner.get() == value.get() => {}
            Some(_) => return Err(format!("`{key}` is given twice")),
            None if is_its_own(key) || schema["properties"].is_null() => {
                arguments.set_raw(key.to_owned(), value.to_owned());
            }
            None => return Err(format!("it has no argument `{key}`")),
        }
    }
    Ok(arguments)
}

/// `None` if there is anything but texts and numbers.
fn items(value: Value) -> Option<Vec<String>> {
    match value {
        Value::Null => Some(Vec::new()),
        Value::String(text) => Some(vec![text]),
        Value::Number(number) => Some(vec![number.to_string()]),
        Value::Array(all) => Some(all.into_iter().map(items).collect::<Option<Vec<_>>>()?.concat()),
        Value::Bool(_) | Value::Object(_) => None,
    }
}
