//! Which definitions the hub may pass on. A strict client, such as the official TypeScript SDK,
//! rejects a whole list over one item, and the hub's list is every server's.

use mcp::Object;
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// A member that may be absent, and what it must be otherwise.
type Field = (&'static str, fn(&RawValue) -> bool);

const COMMON: [Field; 4] =
    [("title", is_text), ("description", is_text), ("icons", are_icons), ("_meta", is_object)];
const ANNOTATIONS: [Field; 5] = [
    ("title", is_text),
    ("readOnlyHint", is_flag),
    ("destructiveHint", is_flag),
    ("idempotentHint", is_flag),
    ("openWorldHint", is_flag),
];
const SCHEMA: [Field; 2] = [("properties", are_schemas), ("required", are_texts)];
const ICON: [Field; 3] = [
    ("mimeType", is_text),
    ("sizes", are_texts),
    ("theme", |it| matches!(it.get(), r#""light""# | r#""dark""#)),
];
const PROMPT_ARGUMENT: [Field; 2] = [("description", is_text), ("required", is_flag)];

/// Makes a tool fit to be listed, or says why it cannot be.
pub fn tool(tool: &mut Object) -> Result<(), String> {
    if tool.object("execution").is_some_and(|it| it.is("taskSupport", "required")) {
        return Err("it runs only as a task".into());
    }
    tool.remove("execution");
    if !is_for_model(tool) {
        return Err("it is not meant for the model".into());
    }
    if tool.raw("inputSchema").is_none_or(|schema| schema.get() == "null") {
        tool.set("inputSchema", &json!({ "type": "object" }));
    }
    check(tool, &COMMON)?;
    check(
        tool,
        &[("annotations", |it| fits(it, &ANNOTATIONS)), ("outputSchema", is_output_schema)],
    )?;
    let schema = tool.object("inputSchema").filter(|schema| schema.is("type", "object"));
    let schema = schema.ok_or("its `inputSchema` is not of type `object`")?;
    check(&schema, &SCHEMA).map_err(|fault| format!("in its `inputSchema`, {fault}"))
}

pub fn prompt(prompt: &mut Object) -> Result<(), String> {
    check(prompt, &COMMON)?;
    check(prompt, &[("arguments", |it| are_objects_with(it, "name", &PROMPT_ARGUMENT))])
}

/// An MCP App keeps some tools for its own page, such as the one behind a "Pay" button.
fn is_for_model(tool: &Object) -> bool {
    let Some(meta) = tool.object("_meta") else { return true };
    let audience = meta.object("ui").and_then(|ui| ui.get::<Vec<String>>("visibility"));
    audience.is_none_or(|audience| audience.iter().any(|it| it == "model"))
        && !meta.is("openai/visibility", "private")
}

fn check(object: &Object, fields: &[Field]) -> Result<(), String> {
    match fields.iter().find(|(key, is_fit)| object.raw(key).is_some_and(|it| !is_fit(it))) {
        Some((key, _)) => Err(format!("`{key}` is not as MCP defines it")),
        None => Ok(()),
    }
}

fn parsed<T: serde::de::DeserializeOwned>(json: &RawValue) -> Option<T> {
    serde_json::from_str(json.get()).ok()
}

fn fits(json: &RawValue, fields: &[Field]) -> bool {
    parsed(json).is_some_and(|object| check(&object, fields).is_ok())
}

fn is_text(json: &RawValue) -> bool {
    json.get().starts_with('"')
}

fn is_flag(json: &RawValue) -> bool {
    matches!(json.get(), "true" | "false")
}

fn is_object(json: &RawValue) -> bool {
    json.get().starts_with('{')
}

fn are_texts(json: &RawValue) -> bool {
    parsed::<Vec<String>>(json).is_some()
}

fn are_schemas(json: &RawValue) -> bool {
    parsed::<Object>(json).is_some_and(|all| all.iter().all(|(_, schema)| is_object(schema)))
}

fn are_icons(json: &RawValue) -> bool {
    are_objects_with(json, "src", &ICON)
}

/// A list of objects that each have a text under `key`.
fn are_objects_with(json: &RawValue, key: &str, fields: &[Field]) -> bool {
    let is_fit = |item: &Object| item.raw(key).is_some_and(is_text) && check(item, fields).is_ok();
    parsed::<Vec<Object>>(json).is_some_and(|items| items.iter().all(is_fit))
}

/// Clients compile it as they list, so a reference that leads nowhere fails the list. Its type is
/// left to the transport, which knows what the client's revision allows.
fn is_output_schema(json: &RawValue) -> bool {
    fn resolves(part: &Value, root: &Value) -> bool {
        match part {
            Value::Array(items) => items.iter().all(|item| resolves(item, root)),
            Value::Object(members) => {
                let pointer = part["$ref"].as_str().and_then(|it| it.strip_prefix('#'));
                let pointer = pointer.filter(|it| it.starts_with('/') && !it.contains('%'));
                pointer.is_none_or(|pointer| root.pointer(pointer).is_some())
                    && members.values().all(|member| resolves(member, root))
            }
            _ => true,
        }
    }
    fits(json, &SCHEMA)
        && (!json.get().contains("$ref") || parsed(json).is_some_and(|root| resolves(&root, &root)))
}
