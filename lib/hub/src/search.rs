//! The four tools of `--expose search`, which stand for all the others.

use std::fmt::Write;

use mcp::tools::{failure, text};
use mcp::{Error, Object, Outcome, Request};
use serde_json::{Value, json};

use crate::listing::Item;
use crate::members::Members;
use crate::ranker::first_sentence;
use crate::tools::Tools;
use crate::{arguments, given};

pub const DEFAULT_LIMIT: usize = 8;
const MAX_LIMIT: usize = 100;
const MAX_SUMMARY_CHARS: usize = 100;
const MAX_SHOWN_ARGUMENTS: usize = 6;
const MAX_SHOWN_FAULTS: usize = 5;

pub fn definitions(members: &Members) -> Vec<Value> {
    let servers = Vec::from_iter(members.all.iter().map(|member| member.name())).join(", ");
    let schema = |properties: Value, required: &[&str]| json!({ "type": "object", "properties": properties, "required": required });
    let call = json!({
        "name": { "type": "string" },
        "arguments": { "type": "object", "additionalProperties": true },
    });
    let search = json!({
        "query": { "type": "string", "description": "What to do, in a few words, or a tool's name" },
        "server": { "type": "string", "description": "Search only this server" },
        "limit": { "type": "integer" },
    });
    let describe = json!({ "names": { "type": "array", "items": { "type": "string" } } });
    let read_only = json!({ "readOnlyHint": true });
    vec![
        json!({
            "name": "search",
            "description": format!("Find the tools of these servers: {servers}."),
            "inputSchema": schema(search, &["query"]),
            "annotations": read_only,
        }),
        json!({
            "name": "describe",
            "description": "Get the full definitions of tools that `search` found.",
            "inputSchema": schema(describe, &["names"]),
            "annotations": read_only,
        }),
        json!({
            "name": "call_read",
            "description": "Run a tool that `search` marks read-only.",
            "inputSchema": schema(call.clone(), &["name"]),
            "annotations": read_only,
        }),
        json!({
            "name": "call",
            "description": "Run any tool that `search` found. Prefer `call_read` where it will do.",
            "inputSchema": schema(call, &["name"]),
            "annotations": { "readOnlyHint": false, "destructiveHint": true },
        }),
    ]
}

pub fn answer(tools: &Tools, request: &Request) -> Outcome {
    let given = request.params.object("arguments").unwrap_or_default();
    let outcome = match &*request.text("name")? {
        "search" => search(tools, &given),
        "describe" => describe(tools, &given::names(&given)),
        "call_read" => call(tools, &given, true, request),
        "call" => call(tools, &given, false, request),
        other => {
            let advice = "find tools with `search`, and run them with `call`";
            return Err(Error::invalid_params(format!("unknown tool: {other}; {advice}")));
        }
    };
    // The model can mend these, so it must see them.
    outcome.or_else(|error| match error.code {
        Error::INVALID_PARAMS => Ok(failure(&error.message)),
        _ => Err(error),
    })
}

fn search(tools: &Tools, given: &Object) -> Outcome {
    let query = given::text(given, "query").map_err(Error::invalid_params)?;
    let server = given::text(given, "server").map_err(Error::invalid_params)?;
    let limit = given::number(given, "limit").map_err(Error::invalid_params)?;
    let limit = limit.map_or(DEFAULT_LIMIT, |limit| limit as usize).clamp(1, MAX_LIMIT);
    let hits = match tools.search(&query.unwrap_or_default(), server.as_deref(), limit) {
        Err(error) if error.code != Error::CANCELLED => return Ok(failure(&error.message)),
        hits => hits?,
    };
    let members = &*tools.members;
    let mut reply = match hits.first() {
        Some(best) => in_full(best, members),
        None => "No tool matches. Try other words, or a `server` with an empty `query`.\n".into(),
    };
    if hits.len() > 1 {
        reply += "\nOther matches:\n";
    }
    for tool in hits.iter().skip(1) {
        reply += &one_line(tool, members);
    }
    if server.is_none() {
        for (name, fault) in members.faults().take(MAX_SHOWN_FAULTS) {
            let _ = write!(reply, "\nNot searched: {name} ({})", summary(&fault));
        }
    }
    Ok(text(reply.trim_end()))
}

fn describe(tools: &Tools, names: &[String]) -> Outcome {
    if names.is_empty() || names.len() > MAX_LIMIT {
        return Ok(failure(&format!("`names` must have from 1 to {MAX_LIMIT} names")));
    }
    let members = &*tools.members;
    let (mut parts, mut has_found_any) = (Vec::new(), false);
    for name in names {
        let found = tools.find_listed(name);
        has_found_any |= found.is_ok();
        parts.push(found.map_or_else(|it| format!("{it}\n"), |tool| in_full(&tool, members)));
    }
    let reply = parts.join("\n");
    Ok(if has_found_any { text(reply.trim_end()) } else { failure(reply.trim_end()) })
}

fn call(tools: &Tools, given: &Object, only_reads: bool, request: &Request) -> Outcome {
    const FORM: &str = r#"give {"name": TOOL, "arguments": {…}}"#;
    let Some((name, rest)) = given::tool(given) else {
        return Ok(failure(&format!("`name` must be the name of one tool; {FORM}")));
    };
    let (member, mut tool) = tools.find(&name)?;
    let fitted = |tool: &Item| {
        let arguments = given::arguments(rest.clone(), tool.schema());
        arguments::fitted(&arguments.map_err(|fault| format!("{fault}; {FORM}"))?, tool.schema())
    };
    let mut arguments = fitted(&tool);
    // A listing may be behind, and is no ground for running a tool or for refusing to.
    let needs_mark = only_reads && !member.vouches_for(&tool);
    if (needs_mark || arguments.is_err()) && !tools.is_resumed() {
        tool = tools.find_running(member, &name)?;
        arguments = fitted(&tool);
    }
    if needs_mark && !tool.is_marked_read_only {
        activity::refuse(member.name(), &tool.original, "`call_read` runs only read-only tools");
        return Ok(failure(&format!("{name} is not marked read-only; run it with `call`")));
    }
    let arguments = match arguments {
        Ok(arguments) => arguments,
        Err(fault) => return Ok(with_schema(&format!("{name} was not run: {fault}"), &tool)),
    };
    let outcome = tools.run(member, &tool, request.params.clone().with("arguments", &arguments));
    arguments::refusal(&outcome).map_or(outcome, |refusal| Ok(with_schema(&refusal, &tool)))
}

fn with_schema(fault: &str, tool: &Item) -> Object {
    failure(&format!("{fault}\nThe schema of its arguments: {}", tool.schema()))
}

fn in_full(tool: &Item, members: &Members) -> String {
    let mark = if members.is_read_only(tool) { " [read-only]" } else { "" };
    format!("{}{mark}\n{}\n", tool.name, tool.definition)
}

/// Such as `git_log(repo, limit?) [read-only]: Shows the commits`.
fn one_line(tool: &Item, members: &Members) -> String {
    let schema = tool.schema();
    let is_required = |name: &&String| {
        schema["required"].as_array().is_some_and(|all| all.iter().any(|it| it == *name))
    };
    let names = schema["properties"].as_object().into_iter().flat_map(|it| it.keys());
    let (required, optional): (Vec<_>, Vec<_>) = names.partition(is_required);
    let optional = optional.into_iter().map(|name| format!("{name}?"));
    let mut shown: Vec<_> = required.into_iter().cloned().chain(optional).collect();
    if shown.len() > MAX_SHOWN_ARGUMENTS {
        shown.splice(MAX_SHOWN_ARGUMENTS - 1.., ["…".to_owned()]);
    }
    let mark = if members.is_read_only(tool) { " [read-only]" } else { "" };
    format!("{}({}){mark}: {}\n", tool.name, shown.join(", "), summary(&tool.description()))
}

/// The first sentence, cut short.
pub fn summary(text: &str) -> String {
    let sentence = first_sentence(text.trim_start()).trim_end();
    activity::clipped(sentence, MAX_SUMMARY_CHARS).into()
}
