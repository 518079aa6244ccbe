//! `doctor`.

use agents::{Kind, Roster};
use cli::{Args, Failure};
use compile::shown;
use config::{Config, Error};
use manage::doctor::{Diagnosis, Loaded, Loads, Owner};
use serde_json::json;

use crate::loading::{config_path, load_quietly, side};

pub fn doctor(args: &Args) -> cli::Result {
    let diagnosis = match diagnose(args) {
        Err(Failure::Error(message)) if args.has("json") => {
            let finding =
                json!({"kind": "config", "fault": true, "message": message, "fix": "twmcp edit"});
            let report = json!({"project": null, "agents": [], "missing_variables": [], "findings": [finding]});
            cli::print(format_args!("{report:#}\n"))?;
            return Err(Failure::Exit(1));
        }
        other => other?,
    };
    match args.has("json") {
        true => cli::print(serde_json::to_string_pretty(&diagnosis)? + "\n")?,
        false => cli::print(report(&diagnosis))?,
    }
    if diagnosis.findings.iter().any(|finding| finding.fault) {
        Err(Failure::Exit(1))
    } else {
        Ok(())
    }
}

/// What agents load is worth knowing before there is a config.
fn diagnose(args: &Args) -> cli::Result<Diagnosis> {
    let config = match load_quietly(args) {
        Err(Error::NoFile(_)) if !args.has("config") => {
            Config::parse(&config_path(args)?, "")?.in_folder(&std::env::current_dir()?)?
        }
        loaded => loaded?,
    };
    Ok(Diagnosis::of(&config, &Roster::new(Some(&config), side(args)?)?)?)
}

fn report(diagnosis: &Diagnosis) -> String {
    let mut lines = Vec::from_iter(diagnosis.agents.iter().flat_map(agent_lines));
    if diagnosis.agents.is_empty() {
        lines.push("No agent was found".into());
    }
    lines.push(String::new());
    for finding in &diagnosis.findings {
        lines.push(format!(
            "{}: {}",
            if finding.fault { "Fault" } else { "Note" },
            finding.message
        ));
        lines.push(format!("  fix: {}", finding.fix));
    }
    if !diagnosis.findings.iter().any(|finding| finding.fault) {
        lines.push("No faults".into());
    }
    lines.join("\n") + "\n"
}

/// One line for each table that the agent takes servers from.
fn agent_lines(agent: &Loads) -> Vec<String> {
    let name = |server: &Loaded| {
        let remark = match server.owner {
            _ if !server.enabled => " (off)",
            Owner::Other => " (not twmcp's)",
            Owner::Edited => " (edited)",
            Owner::Twmcp | Owner::Copied => "",
        };
        let behind = server.serves.as_ref().map(|names| match names.is_empty() {
            true => " (the hub, with no servers)".into(),
            false => format!(" (the hub, with {})", names.join(", ").escape_debug()),
        });
        format!("{}{}{remark}", server.name.escape_debug(), behind.unwrap_or_default())
    };
    let mut lines = vec![format!(
        "{}{}",
        agent.name,
        if agent.servers.is_empty() { ": no servers" } else { "" }
    )];
    for servers in agent.servers.chunk_by(|a, b| a.file == b.file && a.scope == b.scope) {
        let scope = if servers[0].scope == Kind::Local { ", for this project" } else { "" };
        let trust =
            servers[0].needs_trust.then(|| format!(", if {} trusts this folder", agent.name));
        lines.push(format!(
            "  {}{scope}{}: {}",
            shown(&servers[0].file),
            trust.unwrap_or_default(),
            Vec::from_iter(servers.iter().map(name)).join(", ")
        ));
    }
    lines
}
