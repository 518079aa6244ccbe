//! What the known projects say of the user's servers, whose entries an agent loads in all of them.

use std::collections::HashSet;
use std::path::Path;

use agents::rules::{Reached, Rules};
use agents::{Agent, Kind, Roster};
use config::{Config, Layer};

use super::job::Job;
use crate::Result;

#[derive(Default)]
pub struct Projects {
    pub switched_off: HashSet<String>,
    /// By a project whose files are not trusted or cannot be read, so that its say is unknown.
    pub refused: HashSet<String>,
    pub redefined: HashSet<String>,
    /// An agent, and a server that some project restricts beyond that agent's own rules.
    pub restricted: HashSet<(String, String)>,
    /// The variables that their dotenv files set.
    pub variables: HashSet<String>,
}

impl Projects {
    pub fn of(config: &Config, roster: &Roster, jobs: &[Job]) -> Result<Projects> {
        let mut projects = Projects::default();
        let agents = jobs.iter().filter(|job| job.place.kind == Kind::User).map(|job| job.agent);
        let agents = Vec::from_iter(agents);
        if agents.is_empty() {
            return Ok(projects);
        }
        let users = config.without_project();
        for root in config.known_projects().into_iter().filter(|root| root.is_dir()) {
            let there = config.in_folder(&root);
            let is_refused = |it: &&str| there.as_ref().map_or(true, |there| there.is_refused(it));
            projects.refused.extend(users.server_names().filter(is_refused).map(String::from));
            let Ok(there) = there else { continue };
            let own = there.names_in(Layer::Team).chain(there.names_in(Layer::Local));
            let mut refined = Vec::new();
            for name in own.filter(|it| users.has_server(it) && !there.is_refused(it)) {
                projects.redefined.insert(name.into());
                projects.switched_off.extend((!there.is_enabled(name, None)).then(|| name.into()));
                refined.extend((there.defining_layer(name) == Some(Layer::User)).then_some(name));
            }
            for agent in agents.iter().filter(|_| !refined.is_empty()) {
                let names = restricted(&refined, [&users, &there], &root, agent, roster)?;
                projects.restricted.extend(names.into_iter().map(|it| (agent.name().into(), it)));
            }
            let dotenv = there.dotenv_of(Layer::Local).into_iter();
            projects.variables.extend(dotenv.flat_map(|dotenv| dotenv.values.keys().cloned()));
        }
        Ok(projects)
    }
}

/// Those of the `refined` servers whose usual entry would give the agent too much in this project.
/// An entry in the project's own file is not enough: a new worktree does not have that file.
fn restricted(
    refined: &[&str],
    configs: [&Config; 2],
    root: &Path,
    agent: &Agent,
    roster: &Roster,
) -> Result<Vec<String>> {
    let rules = Rules::in_settings(roster, agent, &[root])?;
    let is_restricted = |name: &&&str| {
        let [Ok(usual), Ok(here)] = configs.map(|it| it.unexpanded(name, Some(agent.name())))
        else {
            return false;
        };
        let holds = |tool: &String| {
            usual.deny_tools.contains(tool) || rules.enforce(Reached::Directly(name), tool)
        };
        here.sandbox != usual.sandbox || !here.deny_tools.iter().all(holds)
    };
    Ok(refined.iter().filter(is_restricted).map(|name| name.to_string()).collect())
}
