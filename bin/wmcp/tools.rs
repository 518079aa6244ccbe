//! `wmcp tools`.

use cli::Args;
use config::text;
use dialoguer::console::style;
use gateway::catalog::Live;
use serde_json::Value;

use crate::{inspect, target, terminal};

/// The annotations worth knowing before a call.
const HINTS: [(&str, &str); 2] =
    [("readOnlyHint", "read-only"), ("destructiveHint", "destructive")];

pub fn run(args: &Args) -> cli::Result {
    let tools = match target::is_hub(args, 0)? {
        true => inspect::hub(args)?.tools().iter().map(|tool| tool.definition.clone()).collect(),
        false => inspect::inspector(args)?.tools(Live::Ask)?,
    };
    if args.has("json") {
        return cli::print(terminal::json(&serde_json::to_string(&tools)?));
    }
    let mut listing = String::new();
    for tool in &tools {
        let unreadable = |_| serde_json::json!({ "name": mcp::tools::name_of(tool), "description": "(see --json)" });
        listing += &entry(&serde_json::from_str(tool.get()).unwrap_or_else(unreadable));
    }
    let size = terminal::size(tools.iter().map(|tool| tool.get().len()).sum());
    cli::print(format_args!("{listing}{} in {size}\n", text::count(tools.len(), "tool")))
}

fn entry(tool: &Value) -> String {
    let mut entry =
        style(terminal::word(tool["name"].as_str().unwrap_or_default())).bold().to_string();
    let hint = HINTS.iter().find(|(key, _)| tool["annotations"][key] == true);
    entry.extend(hint.map(|(_, hint)| style(format!("  ({hint})")).dim().to_string()));
    entry += &format!("\n{}", description(tool, 2));

    let schema = &tool["inputSchema"];
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let is_required = schema["required"]
            .as_array()
            .is_some_and(|names| names.iter().any(|other| other == name));
        let mut facts = kind(property);
        facts.extend(is_required.then_some(", required"));
        facts.extend(property.get("default").map(|value| format!(", default {value}")));
        entry += &format!(
            "    {}: {}\n",
            style(terminal::word(name)).cyan(),
            style(terminal::word(&facts)).dim()
        );
        entry += &description(property, 6);
    }
    entry + "\n"
}

fn description(of: &Value, margin: usize) -> String {
    terminal::indented(of["description"].as_str().unwrap_or_default().trim(), margin)
}

/// A schema's type in few words, such as `string[]` or `"open" | "closed"`.
fn kind(schema: &Value) -> String {
    let either = |choices: &[Value], name: fn(&Value) -> String| {
        choices.iter().map(name).collect::<Vec<_>>().join(" | ")
    };
    let variants = schema["anyOf"].as_array().or(schema["oneOf"].as_array());
    match (&schema["enum"], variants, &schema["type"]) {
        (Value::Array(values), ..) => either(values, Value::to_string),
        _ if schema.get("const").is_some() => schema["const"].to_string(),
        (_, Some(variants), _) => either(variants, kind),
        (.., Value::Array(names)) => {
            either(names, |name| name.as_str().unwrap_or("any").to_owned())
        }
        (.., Value::String(name)) if name == "array" => match kind(&schema["items"]) {
            item if item.contains(" | ") => format!("({item})[]"),
            item => format!("{item}[]"),
        },
        (.., Value::String(name)) => name.clone(),
        _ => schema["$ref"]
            .as_str()
            .and_then(|path| path.rsplit('/').next())
            .unwrap_or("any")
            .to_owned(),
    }
}
