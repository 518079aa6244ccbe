//! `agents`, `servers` and `profiles`. A config that does not load earns a warning and no failure.

use std::path::Path;

use agents::Roster;
use cli::Args;
use compile::shown;
use config::Config;
use packages::{Package, State};
use serde_json::{Value, json};

use crate::loading::{self, load_optional, side};

pub fn agents(args: &Args) -> cli::Result {
    let config = load_optional(args).map_err(warn).unwrap_or_default();
    let roster = match Roster::new(config.as_ref(), side(args)?) {
        Ok(roster) => roster,
        Err(error) => {
            warn(error);
            Roster::new(None, side(args)?)?
        }
    };
    let spell =
        |path: &Path| if args.has("json") { path.display().to_string() } else { shown(path) };
    let mut rows = Vec::new();
    for agent in roster.agents() {
        let file = roster.main_file(agent, args.value("scope")?).map_err(warn).unwrap_or_default();
        rows.push(json!({
            "name": agent.name(),
            "config_path": file.map(|file| spell(&file)),
            "top_level_key": agent.top_level_key(),
            "found": roster.is_installed(agent),
            "in_all": roster.is_in_all(agent),
        }));
    }
    print(args, &["Agent", "Config path", "Key", "Found", "In --all"], rows)
}

pub fn servers(args: &Args) -> cli::Result {
    let mut rows = load(args)
        .inspect(loading::mention_move)
        .map(|config| server_rows(&config))
        .unwrap_or_default();
    rows.sort_by(|a, b| a["name"].as_str().cmp(&b["name"].as_str()));
    let mut headings = vec!["Server", "Type", "Layer", "On"];
    headings.extend(rows.iter().any(|row| row.get("locked").is_some()).then_some("Locked"));
    print(args, &headings, rows)
}

pub fn profiles(args: &Args) -> cli::Result {
    let mut profiles = load(args).map(|config| config.profiles().to_vec()).unwrap_or_default();
    profiles.sort_by_cached_key(|(name, _)| name.clone());
    let rows =
        profiles.into_iter().map(|(name, servers)| json!({"name": name, "servers": servers}));
    print(args, &["Profile", "Servers"], rows.collect())
}

pub fn warn_of_faults(args: &Args) -> cli::Result {
    if let Some(config) = load(args) {
        server_rows(&config);
        Roster::new(Some(&config), side(args)?).err().into_iter().for_each(warn);
    }
    Ok(())
}

fn load(args: &Args) -> Option<Config> {
    let config = loading::load(args).map_err(warn).ok()?;
    if let Err(error) = config.check_dotenv() {
        warn(error);
    }
    Some(config)
}

/// Warns of each server that has a fault.
fn server_rows(config: &Config) -> Vec<Value> {
    let row = |name| {
        let kind = match config.is_refused(name) {
            true => "untrusted",
            false => config
                .unexpanded(name, None)
                .map_err(warn)
                .map_or("invalid", |it| it.connection.kind()),
        };
        let enabled = config.is_enabled(name, None) && !config.is_refused(name);
        let mut row =
            json!({"name": name, "type": kind, "layer": config.layer(name), "enabled": enabled});
        match Package::named(config, name, None).map(|package| package.state()) {
            Some(State::Locked(lock)) => row["locked"] = lock.version().into(),
            Some(State::Refused(why)) => warn(format_args!("'{name}' is refused: {why}")),
            _ => {}
        }
        row
    };
    config.server_names().map(row).collect()
}

fn warn(problem: impl std::fmt::Display) {
    cli::note(format_args!("Warning: {problem}"));
}

pub fn print(args: &Args, headings: &[&str], rows: Vec<Value>) -> cli::Result {
    if args.has("json") {
        return cli::print(format_args!("{:#}\n", Value::Array(rows)));
    }
    let mut table = vec![Vec::from_iter(headings.iter().map(|heading| heading.to_string()))];
    table.extend(
        rows.iter().filter_map(Value::as_object).map(|row| row.values().map(cell).collect()),
    );
    let width = |column: usize| {
        table.iter().flat_map(|row| row.get(column)).map(|it| it.chars().count()).max().unwrap_or(0)
    };
    let widths: Vec<_> = (0..headings.len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).map(|(cell, &width)| {
            format!("{cell}{}", " ".repeat(width + 2 - cell.chars().count()))
        });
        format!("{}\n", cells.collect::<String>().trim_end())
    };
    cli::print(table.iter().map(line).collect::<String>())
}

fn cell(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(", "),
        Value::Bool(true) => "yes".into(),
        Value::Bool(false) => "no".into(),
        _ => "-".into(),
    }
}
