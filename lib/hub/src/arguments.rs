//! Fits a model's arguments to a tool's schema, which the model may not have seen.

use mcp::{Error, Object, Outcome, Raw, raw};
use serde_json::Value;
use serde_json::value::RawValue;

/// Converts each argument of the wrong type whose meaning is plain, and says what is plainly wrong.
/// It looks only at the top level: the server has the last word on all the rest.
pub fn fitted(arguments: &Object, schema: &Value) -> Result<Object, String> {
    let mut required =
        schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    if let Some(missing) = required.find(|name| !arguments.has(name)) {
        return Err(format!("`{missing}` is missing"));
    }
    let is_closed = schema["additionalProperties"] == false
        && ["patternProperties", "anyOf", "oneOf", "allOf"].iter().all(|it| schema[it].is_null());
    let mut fitted = Object::new();
    for (name, value) in arguments.iter() {
        let property = &schema["properties"][name];
        if is_closed && property.is_null() {
            return Err(format!("it has no argument `{name}`"));
        }
        let wanted = || format!("`{name}` must be of type {}", types_of(property).join(" or "));
        fitted.set_raw(name.to_owned(), converted(value, property).ok_or_else(wanted)?);
    }
    Ok(fitted)
}

fn converted(value: &RawValue, schema: &Value) -> Option<Raw> {
    let types = types_of(schema);
    let is_fit = |json: &RawValue| types.iter().any(|it| may_be(json.get(), it));
    if types.is_empty() || value.get() == "null" || is_fit(value) {
        return Some(value.to_owned());
    }
    // Such as "5", "true" or "[1, 2]".
    let text = serde_json::from_str::<String>(value.get()).ok();
    let in_text = text.and_then(|text| serde_json::from_str::<Raw>(&text).ok());
    if let Some(value) = in_text.filter(|it| is_fit(it)) {
        // Through `Value`, since the text may have line breaks and a message may not.
        return Some(raw(&serde_json::from_str::<Value>(value.get()).ok()?));
    }
    let list = alternatives(schema).find(|it| types_of(it).contains(&"array"))?;
    Some(raw(&[converted(value, &list["items"])?]))
}

/// The parts of a schema of which a value has to fit one.
fn alternatives(schema: &Value) -> std::slice::Iter<'_, Value> {
    let parts = schema["anyOf"].as_array().or(schema["oneOf"].as_array());
    parts.map_or(std::slice::from_ref(schema), Vec::as_slice).iter()
}

/// None if any type may do.
fn types_of(schema: &Value) -> Vec<&str> {
    let mut types = Vec::new();
    for part in alternatives(schema) {
        match &part["type"] {
            Value::String(one) => types.push(&**one),
            Value::Array(several) => types.extend(several.iter().filter_map(Value::as_str)),
            _ => return Vec::new(),
        }
    }
    types
}

fn may_be(json: &str, wanted: &str) -> bool {
    match wanted {
        "null" => json == "null",
        "string" => json.starts_with('"'),
        "object" => json.starts_with('{'),
        "array" => json.starts_with('['),
        "boolean" => json == "true" || json == "false",
        "number" | "integer" => json.starts_with(|c: char| c == '-' || c.is_ascii_digit()),
        _ => true,
    }
}

/// The server's words, if it has refused the arguments. The official SDKs do that in a result.
pub fn refusal(outcome: &Outcome) -> Option<String> {
    match outcome {
        Err(error) => (error.code == Error::INVALID_PARAMS).then(|| error.message.clone()),
        Ok(result) if result.get("isError") == Some(true) => {
            let [item] = &result.get::<Vec<Object>>("content")?[..] else { return None };
            let signs = ["-32602", "validation error", "invalid arguments"];
            let text: String = item.get("text")?;
            let lower = text.to_lowercase();
            signs.iter().any(|sign| lower.contains(sign)).then_some(text)
        }
        Ok(_) => None,
    }
}
