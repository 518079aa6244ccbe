//! `wmcp call`.

use std::io::{self, Read};

use cli::{Args, Failure};
use mcp::{MAX_MESSAGE_BYTES, Object};

use crate::{inspect, target, terminal};

pub fn run(args: &Args) -> cli::Result {
    let (is_hub, operands) = (target::is_hub(args, 2)?, args.operands()?);
    let [tool, rest @ ..] = &operands[usize::from(!is_hub)..] else {
        return Err(Failure::Usage("'call' needs TOOL".into()));
    };
    let arguments = arguments(rest.first().map_or("{}", String::as_str))?;
    let inspector = if is_hub { None } else { Some(inspect::inspector(args)?) };
    let outcome = match &inspector {
        Some(inspector) => inspector.call(tool, &arguments),
        None => inspect::hub(args)?.call(tool, &arguments),
    };
    let failed = gateway::outcome_of(&outcome) != Some(activity::Outcome::Ok);
    for warning in inspector.iter().filter(|_| !failed).flat_map(|it| it.sandbox_warnings()) {
        cli::note(format_args!("warning: {warning}"));
    }
    let printed = match (outcome, args.has("json")) {
        (outcome, true) => {
            let reply = outcome.unwrap_or_else(|error| Object::new().with("error", &error));
            cli::print(terminal::json(mcp::raw(&reply).get()))
        }
        (Ok(result), false) if failed => {
            // The official SDKs report an unknown tool as that tool's error.
            let suggestion = inspector.map(|it| it.suggestion(tool)).unwrap_or_default();
            Err(format!("the tool failed: {}{suggestion}", readable(&result).trim_end()).into())
        }
        (Ok(result), false) => cli::print(terminal::text(&readable(&result))),
        (Err(error), false) => Err(error.into()),
    };
    inspect::conclude(printed, failed)
}

fn arguments(operand: &str) -> cli::Result<Object> {
    let mut json = operand.to_owned();
    if operand == "-" {
        json = io::read_to_string(io::stdin().take(MAX_MESSAGE_BYTES as u64 + 1))
            .map_err(|cause| format!("cannot read the arguments: {cause}"))?;
    }
    if json.len() > MAX_MESSAGE_BYTES {
        return Err(mcp::Error::too_large().into());
    }
    // The parser's own message would quote a value, which may be a secret.
    serde_json::from_str(json.trim_start_matches('\u{feff}')).map_err(|cause| {
        let fault = if cause.is_data() { String::new() } else { format!(": {cause}") };
        Failure::Usage(format!(
            r#"the arguments must be a JSON object, such as '{{"key": "value"}}'{fault}"#
        ))
    })
}

/// Each item of the content on lines of its own, or else the structured content.
fn readable(result: &Object) -> String {
    let content: Vec<Object> = result.get("content").unwrap_or_default();
    let mut parts: Vec<String> = content.iter().map(item).collect();
    if parts.is_empty() {
        parts.extend(result.raw("structuredContent").map(|json| json.get().to_owned()));
    }
    parts.into_iter().map(|part| if part.ends_with('\n') { part } else { part + "\n" }).collect()
}

fn item(item: &Object) -> String {
    let resource = item.object("resource");
    let body = resource.as_ref().unwrap_or(item);
    body.get("text").unwrap_or_else(|| {
        let base64 = body.get::<String>("data").or_else(|| body.get("blob"));
        let size = base64.map(|data| terminal::size(data.trim_end_matches('=').len() * 3 / 4));
        let facts = [item.get("type"), body.get("uri"), body.get("mimeType"), size];
        format!("[{}]", facts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    })
}
