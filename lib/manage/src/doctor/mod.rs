//! `twmcp doctor`: what each agent will really load here, and what is wrong. It writes nothing,
//! and starts no server. Each fault comes with a command that mends it and changes nothing else.

mod direct;
mod entries;
mod files;
mod finding;
mod loads;
mod locks;
mod rules;
mod sandboxes;
mod servers;

use std::collections::BTreeSet;
use std::path::PathBuf;

use agents::Roster;
use compile::record::Record;
use compile::shown;
use compile::store::real_path;
use compile::view::View;
use config::Config;
use config::text::shell_word;
use serde::Serialize;

pub use direct::{DirectEntries, direct_entries};
use entries::Entries;
pub use finding::{Finding, Kind, for_config};
use finding::{Findings, edit_command};
pub use loads::{Loaded, Loads, Owner};
pub use locks::bypassed_locks;
use servers::Lacks;

use crate::Result;
use crate::edit::missing_projects;

#[derive(Serialize)]
pub struct Diagnosis {
    pub project: Option<PathBuf>,
    pub agents: Vec<Loads>,
    /// Those that servers need here, and that have no value.
    pub missing_variables: BTreeSet<String>,
    /// The servers that lack a variable, a program or what their sandbox needs.
    #[serde(skip)]
    pub unable_to_start: BTreeSet<String>,
    pub findings: Vec<Finding>,
}

impl Diagnosis {
    pub fn of(config: &Config, roster: &Roster) -> Result<Diagnosis> {
        let (record, view) = (Record::load()?, View::new(config.clone()));
        let (agents, windows) = (Loads::all(config, roster, &record)?, !roster.side.is_local());
        let own = real_path(config.path())?;
        let compiles = record.claims_of(&own).filter(|(.., it)| !it.asked.is_adopted());
        let compiled = BTreeSet::from_iter(compiles.map(|(.., it)| it.agent.as_str()));

        let mut findings = Findings::new(config);
        check_project(config, &mut findings)?;
        let Lacks { variables: missing_variables, servers: mut unable_to_start } =
            servers::check(&view, &agents, &mut findings);
        unable_to_start.extend(sandboxes::check(config, &mut findings));
        let secret_files = BTreeSet::new();
        let mut entries = Entries {
            view: &view,
            compiled: &compiled,
            windows,
            findings: &mut findings,
            secret_files,
        };
        agents.iter().for_each(|loads| entries.check(loads));
        files::check_secrets(config, entries.secret_files, !windows, &mut findings);
        files::check_drift(config, roster, &record, &mut findings);
        files::check_other_configs(config, &record, &mut findings)?;
        if !windows {
            servers::check_stored_paths(&view, &agents, &mut findings);
        }
        locks::check(config, &agents, &mut findings)?;
        rules::check(config, roster, &mut findings)?;
        for Loads { name, .. } in agents.iter().filter(|it| !compiled.contains(&*it.name)) {
            if config.server_names().len() > 0 {
                let side = if windows { " --windows" } else { "" };
                let fix = format!("twmcp compile {}{side}", shell_word(name));
                findings.advice(
                    Kind::NotCompiled,
                    format!("nothing has been compiled for {name}"),
                    fix,
                );
            }
        }
        let project = config.project().map(Into::into);
        Ok(Diagnosis {
            project,
            agents,
            missing_variables,
            unable_to_start,
            findings: findings.list,
        })
    }
}

fn check_project(config: &Config, findings: &mut Findings) -> Result<()> {
    if let Some(path) = config.team_path().filter(|_| config.untrusted().is_some()) {
        match config.clone().as_if_trusted() {
            Ok(_) => {
                let message = format!("{} is not trusted", shown(path));
                findings.fault(Kind::Untrusted, message, "twmcp trust");
            }
            Err(error) => findings.fault(Kind::Config, error.to_string(), edit_command(path)),
        }
    }
    for missing in missing_projects(config)? {
        match missing.is_likely_this {
            true => findings.fault(Kind::Moved, missing.message, missing.fix),
            false => findings.advice(Kind::Moved, missing.message, missing.fix),
        }
    }
    Ok(())
}
