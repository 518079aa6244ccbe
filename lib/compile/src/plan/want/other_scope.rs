//! An agent's file of the other scope. Codex merges a project's entry into the user's of that name
//! field by field, and does not start if the result has both a command and a URL.

use agents::entry::{self, fields};
use agents::{Kind, Shape};
use document::Map;
use serde_json::{Value, json};

use crate::plan::job::Job;
use crate::plan::snapshot::Inputs;
use crate::plan::wording::Remark;
use crate::route::is_launcher;
use crate::text::shown;

pub struct OtherScope<'a> {
    job: &'a Job<'a>,
    file: String,
    entries: Map,
}

impl<'a> OtherScope<'a> {
    /// `None` unless the agent merges another file with the job's, and can read that.
    pub fn beside(inputs: &Inputs, job: &'a Job<'a>) -> Option<Self> {
        let path = job.merged_with.as_deref()?;
        let entries = match inputs.planned.get(path) {
            Some(entries) => entries.clone(),
            // That file comes later, and will give way.
            None if inputs.documents.contains_key(path) && job.place.kind == Kind::User => {
                return None;
            }
            None => inputs.snapshot.servers_in(path, job.place.shape)?,
        };
        Some(OtherScope { job, file: shown(path), entries })
    }

    /// Whether only an entry that starts a program can stand beside the user's.
    pub fn needs_command(&self, name: &str) -> bool {
        self.job.place.kind != Kind::User
            && self.entries.get(name).is_some_and(|it| it.get("command").is_some())
    }

    /// Makes `entry` fit with its namesake here. False if it cannot be written.
    pub fn admits(
        &self,
        server: &str,
        key: &str,
        entry: &mut Value,
        remarks: &mut Vec<Remark>,
    ) -> bool {
        let OtherScope { job, file, entries } = self;
        let Some(namesake) = entries.get(key) else { return true };
        let is_stdio = entry.get("command").is_some();
        let clashes = namesake.get(if is_stdio { "url" } else { "command" }).is_some();
        if job.place.kind == Kind::User {
            // The user's file serves every project, so it does not yield to this one.
            remarks.extend(clashes.then(|| Remark::ClashesWithProjects(file.clone())));
        } else if clashes {
            remarks.push(Remark::ClashesWithUsers(file.clone()));
            return false;
        } else if job.view.is_projects(server) && adds_values(namesake, entry, job.place.shape) {
            remarks.push(Remark::WouldGainValues(file.clone()));
            return false;
        } else if is_stdio && namesake.get("args").is_some() && entry.get("args").is_none() {
            entry["args"] = json!([]);
        }
        true
    }
}

/// Whether the merged entry would have variables, headers or a folder that `entry` does not.
fn adds_values(namesake: &Value, entry: &Value, shape: &Shape) -> bool {
    let launches = entry::read("", namesake, shape).is_ok_and(|reading| {
        matches!(&reading.server.connection, config::Connection::Stdio(it) if is_launcher(it))
    });
    let managed =
        fields(namesake).filter(|(key, _)| entry::is_managed(key, shape) && *key != "args");
    !launches
        && managed.into_iter().any(|(key, value)| match entry.get(key) {
            Some(own) => fields(value).any(|(name, _)| own.get(name).is_none()),
            None => entry::has_effect(key, value),
        })
}
