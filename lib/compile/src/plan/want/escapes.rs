//! Entries that twmcp may not rewrite, and by which an agent gets round a sandbox or a refinement.

use agents::entry;
use agents::rules::Reached;
use config::Connection;
use serde_json::Value;

use super::Wants;
use crate::plan::job::{Job, Mode};
use crate::plan::merge::{Action, Before, Reason};
use crate::plan::snapshot::Snapshot;
use crate::plan::table::Step;
use crate::route::{Audience, is_launcher};

pub struct Escape {
    pub agent: String,
    pub server: String,
    /// The config's key that does not hold.
    pub key: &'static str,
    pub audience: Audience,
}

impl Wants<'_> {
    pub fn escapes(&self, steps: &[Step], snapshot: &Snapshot) -> Vec<Escape> {
        let mut escapes = Vec::new();
        for wishes in &self.wishes {
            let job = wishes.job;
            if !matches!(job.mode, Mode::Compile | Mode::Sync) {
                continue;
            }
            for step in steps.iter().filter(|it| may_escape(it, job)) {
                let entry = step.value.as_ref().or(self.before.entries.get(&step.name));
                let server = self.before.recorded(&step.name).and_then(|it| it.server.as_ref());
                let server = server.unwrap_or(&step.name);
                if wishes.placement.is_overridden_locally(server) {
                    continue;
                }
                let key =
                    entry.and_then(|it| unmet(job, server, &step.name, it, self.before, snapshot));
                escapes.extend(key.map(|key| Escape {
                    agent: job.agent.name().into(),
                    server: server.clone(),
                    key,
                    audience: job.audience,
                }));
            }
        }
        escapes
    }
}

/// An entry in the config's form has every restriction, unless it is the team's.
fn may_escape(step: &Step, job: &Job) -> bool {
    step.action != Action::Remove
        && step.reason != Reason::Fault
        && (step.value.is_none() || job.audience == Audience::Team)
}

/// The key of a server that its entry does not honour.
fn unmet(
    job: &Job,
    server: &str,
    key: &str,
    entry: &Value,
    before: &Before,
    snapshot: &Snapshot,
) -> Option<&'static str> {
    if !job.is_restricted(server) || !job.covers(server) || !job.is_enabled(&job.view, server) {
        return None;
    }
    let written = &job.defined(&job.view, server).ok()?.written;
    let reading = entry::read(key, entry, before.shape).ok().filter(|it| it.enabled)?;
    let (folder, loaded) = (job.asked.folder.as_deref(), &reading.server);
    let rules = snapshot.rules.get(job.agent.name())?.within(folder);
    let is_ours = before.owned(key).is_some_and(|it| !it.is_original);
    let reaches_wmcp = match (&loaded.connection, &written.connection) {
        (Connection::Stdio(process), _) => is_launcher(process),
        (Connection::Remote(_), Connection::Stdio(_)) => is_ours,
        _ => false,
    };
    let is_denied = |tool: &String| {
        loaded.deny_tools.contains(tool) || rules.enforce(Reached::Directly(key), tool)
    };
    if reaches_wmcp || rules.switch_off(key, folder) {
        None
    } else if written.sandbox.is_some() {
        Some("sandbox")
    } else {
        (!written.deny_tools.iter().all(is_denied)).then_some("deny_tools")
    }
}
