//! `show`.

use std::path::Path;

use agents::{Roster, Side};
use cli::Args;
use compile::shown;
use config::text::shell_words;
use config::{Layer, Location, Via};
use manage::doctor::Owner;
use manage::show::{AgentEntries, AgentEntry, Details, Variable};
use serde_json::Value;

use crate::loading::load_quietly;

pub fn show(args: &Args) -> cli::Result {
    let config = load_quietly(args)?;
    let roster = Roster::new(Some(&config), Side::local()?)?;
    let agent = args.value::<String>("agent")?.map(|name| roster.find(&name)).transpose()?;
    let details = Details::of(&config, &roster, &args.operands()?[0], agent)?;
    match args.has("json") {
        true => cli::print(serde_json::to_string_pretty(&details)? + "\n"),
        false => cli::print(text(details)),
    }
}

/// A label, and its lines below one another. One without lines is left out.
#[derive(Default)]
struct Rows(String);

impl Rows {
    fn add(&mut self, label: &str, lines: impl IntoIterator<Item = String>) {
        for (at, line) in lines.into_iter().enumerate() {
            let label = if at == 0 { label } else { "" };
            self.0 += &format!("{label:<11}{}\n", line.replace(char::is_control, " "));
        }
    }
}

fn text(details: Details) -> String {
    let (mut rows, mut keys) = (Rows::default(), details.definition);
    let mut take = |key: &str| keys.shift_remove(key);
    let off = if details.enabled { "" } else { " (switched off)" };
    rows.add("Server", [format!("{}{off}", details.name)]);
    rows.add("Fault", details.fault);
    rows.add("Defined", [location(&details.defined)]);
    rows.add("Refined", details.refinements.iter().map(location));

    let kind = take("type").as_ref().map(plain).unwrap_or_default();
    let args = take("args").as_ref().map(items).unwrap_or_default();
    rows.add("Command", take("command").map(|it| shell_words([plain(&it)].iter().chain(&args))));
    let program = Vec::from_iter(details.program.iter().map(|it| shown(Path::new(it))));
    rows.add("Program", (!program.is_empty()).then(|| program.join(" ")));
    rows.add("URL", take("url").map(|url| format!("{} ({kind})", plain(&url))));
    rows.add("Builtin", take("builtin").as_ref().map(plain));
    rows.add("Env", pairs(take("env"), "="));
    rows.add("Headers", pairs(take("headers"), ": "));
    rows.add("Variables", details.variables.iter().map(variable));

    let rules = [("tools", "only"), ("deny_tools", "never"), ("read_only", "read-only")];
    let rules = rules.into_iter().filter_map(|(key, word)| Some(list(word, &take(key)?)));
    rows.add("Rules", or_else(rules.collect(), (!kind.is_empty()).then_some("all tools")));
    rows.add("Lock", details.lock);
    let grants =
        take("sandbox").map(|it| ["read", "write", "hosts"].map(|key| list(key, &it[key])));
    rows.add(
        "Sandbox",
        or_else(grants.into_iter().flatten().collect(), (kind == "stdio").then_some("none")),
    );
    rows.add("Settings", keys.iter().map(|(key, value)| format!("{key} = {value}")));

    let is_locked = details.locked_version.is_some();
    let agents = details.agents.iter().flat_map(|it| agent_lines(it, &details.name, is_locked));
    rows.add("Agents", or_else(agents.collect(), Some("none was found")));
    rows.0
}

fn location(Location { layer, file, line }: &Location) -> String {
    let whose = match layer {
        Layer::User => "yours, everywhere",
        Layer::Team => "the team's",
        Layer::Local => "yours, in this project",
    };
    format!("{}:{line} ({whose})", shown(file))
}

fn variable(Variable { name, source, fix }: &Variable) -> String {
    let fix = fix.as_ref().map(|it| format!("; run `{it}`")).unwrap_or_default();
    format!("{name}: {source}{fix}")
}

fn agent_lines(agent: &AgentEntries, server: &str, is_locked: bool) -> Vec<String> {
    let line = |AgentEntry { name, file, via, enabled, owner }: &AgentEntry| {
        let route = match via {
            Via::Stdio => "through wmcp",
            Via::Http => "through the gateway",
            Via::Hub => "through the hub",
            _ if is_locked => "directly, and so without the lock",
            _ => "directly",
        };
        let alias = if name == server { String::new() } else { format!(" as '{name}'") };
        let remark = match owner {
            _ if !enabled => " (off)",
            Owner::Other => " (not twmcp's)",
            Owner::Edited => " (edited)",
            Owner::Twmcp | Owner::Copied => "",
        };
        format!("{route}, in {}{alias}{remark}", shown(file))
    };
    let absent = if agent.enabled { "no entry" } else { "switched off" };
    let lines = or_else(agent.entries.iter().map(line).collect(), Some(absent));
    lines.iter().map(|line| format!("{}: {line}", agent.name)).collect()
}

fn or_else(lines: Vec<String>, otherwise: Option<&str>) -> Vec<String> {
    if lines.is_empty() { otherwise.into_iter().map(Into::into).collect() } else { lines }
}

fn list(label: &str, values: &Value) -> String {
    format!("{label}: {}", or_else(items(values), Some("none")).join(", "))
}

fn pairs(table: Option<Value>, between: &str) -> Vec<String> {
    let pairs = table.iter().filter_map(Value::as_object).flatten();
    pairs.map(|(name, value)| format!("{name}{between}{}", plain(value))).collect()
}

fn items(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().map(plain).collect()
}

fn plain(text: &Value) -> String {
    text.as_str().unwrap_or_default().into()
}
