//! `--via hub`: one entry for all servers, but for those that would lose something by it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;

use agents::Kind;
use agents::entry::{fields, has_effect, is_managed};
use document::Document;

use super::rules::listing;
use crate::plan::job::Job;
use crate::plan::snapshot::{Inputs, Snapshot};
use crate::record::Selector;
use crate::route::{Audience, Compiled, Fault};
use crate::view::Defined;

/// The servers that keep their own entries beside an agent's hub.
#[derive(Default)]
pub struct Outside {
    /// The agent, the server, and why.
    pub reasons: Vec<(String, String, &'static str)>,
    /// By agent, and whether that is on the Windows side.
    servers: HashMap<(String, bool), HashSet<String>>,
}

impl Outside {
    pub fn find(
        jobs: &[Job],
        snapshot: &Snapshot,
        documents: &HashMap<&Path, crate::Result<Document>>,
    ) -> Outside {
        let mut outside = Outside::default();
        for job in jobs.iter().filter(|job| job.uses_hub()) {
            let (agent, shape) = (job.agent.name(), job.place.shape);
            let found = outside.servers.entry((agent.into(), job.asked.windows)).or_default();
            let document = documents.get(job.real_path.as_path()).and_then(|it| it.as_ref().ok());
            let entries =
                document.and_then(|it| it.table(&job.place.keys()).ok()).unwrap_or_default();
            for name in job.view.config.server_names().filter(|it| job.is_enabled(&job.view, it)) {
                let key = shape.nearest_name(name);
                let entry = entries.get(&key);
                let ours = entry.and_then(|it| snapshot.table(job)?.owned(&key, it, shape));
                let is_agents = |(key, value): (&String, _)| {
                    !is_managed(key, shape)
                        && !ours.is_some_and(|it| it.extras.contains(key))
                        && has_effect(key, value)
                };
                let why = match entry {
                    Some(_) if snapshot.tracked.contains(&job.real_path) => "a tracked file has it",
                    _ if job.audience == Audience::Team && job.table_view.is_teams(name) => {
                        "a tracked file has it"
                    }
                    Some(_) if ours.is_none() => "twmcp did not write its entry",
                    Some(entry) if fields(entry).any(is_agents) => {
                        "only the agent understands a field of it"
                    }
                    _ if snapshot.rules[agent].file_about(&key).is_some() => {
                        "the agent has a rule on it"
                    }
                    _ if job
                        .defined(&job.view, name)
                        .is_ok_and(|it| listing(&snapshot.rules[agent], &key, &it).is_some()) =>
                    {
                        "allowedMcpServers or deniedMcpServers goes by commands or URLs"
                    }
                    _ => continue,
                };
                found.insert(name.into());
                outside.reasons.push((agent.into(), name.into(), why));
            }
        }
        outside
    }

    fn has(&self, job: &Job, server: &str) -> bool {
        let key = (job.agent.name().to_owned(), job.asked.windows);
        self.servers.get(&key).is_some_and(|servers| servers.contains(server))
    }
}

/// Whether a job leaves this server to the hub.
pub fn serves(inputs: &Inputs, job: &Job, Defined { written, .. }: &Defined) -> bool {
    job.uses_hub()
        && job.audience != Audience::Team
        && written.may_join_hub()
        && !inputs.outside_hub.has(job, &written.name)
}

/// `None` unless this job's table is the one that gets the hub.
pub fn entry(inputs: &Inputs, job: &Job) -> Option<Result<Compiled, Fault>> {
    if !job.uses_hub() || job.place.kind != Kind::User || job.asked.is_adopted() {
        return None;
    }
    let (mut members, mut except): (Vec<Rc<Defined>>, BTreeSet<&str>) = Default::default();
    for other in inputs.jobs.iter().filter(|other| other.is_beside(job)) {
        for name in other.view.config.server_names() {
            let is_unlisted =
                matches!(job.asked.selector, Selector::Names(_)) && !job.selects(name);
            let defined = other.defined(&other.view, name);
            if is_unlisted
                || inputs.outside_hub.has(job, name)
                || defined.as_ref().is_ok_and(|it| it.written.windows)
            {
                except.insert(name);
            } else {
                members.extend(defined);
            }
        }
    }
    let mut flags = match &job.asked.selector {
        Selector::Profile(profile) => vec!["--profile", profile],
        _ => vec!["--all"],
    };
    flags.extend(except.into_iter().flat_map(|name| ["--except", name]));
    let members = Vec::from_iter(members.iter().map(Rc::as_ref));
    Some(inputs.snapshot.router.hub(&job.target(), flags, &members))
}
