//! The notes and failures of a plan, worded from its reasons.

use std::collections::HashSet;

use agents::{Agent, Roster, entry};
use config::text::shell_word;
use config::{Config, Error, Via};
use document::mask::texts;
use serde_json::Value;

use super::job::{Job, Mode};
use super::merge::{Action, Before, Reason, State};
use super::request::Compile;
use super::snapshot::Inputs;
use super::table::{Step, users_fields};
use super::want::{Escape, ServerFault, Wants};
use crate::notes::Notes;
use crate::record::Secrecy;
use crate::route::{Audience, Caveat, Fault, TOKEN_VARIABLE, secrecy_of};
use crate::text::shown;

/// What there is to say of one server and one agent, beside the fate of its entry.
pub enum Remark {
    /// The agent has to do without it, for this reason.
    Skipped(String),
    NeedsShell,
    /// It needs a variable. The words say which, and how to set it.
    Unset(String),
    NamedButOff,
    /// It does not take the route that was asked for, for this reason.
    KeptDirect(Via, String),
    Reserved(Reason),
    KeptForAgent,
    /// It shares the entry with this other agent.
    InFormOf(String),
    NotForTrackedFile,
    OnInTrackedFile,
    /// The agent merges it with its namesake in this file, which has another transport.
    ClashesWithUsers(String),
    ClashesWithProjects(String),
    /// The same, where the namesake would add values.
    WouldGainValues(String),
    StillNeedsWmcp,
    LeavesSandbox,
    CarriedOver(&'static str),
}

#[derive(Default)]
pub struct Report {
    /// On conditions that last, and so would be the same at the next run.
    pub standing: Notes,
    /// On what this run did, or did not do.
    pub notes: Notes,
    /// What `twmcp restore` needs to find this run's files.
    undo_flags: String,
    /// Of the file that is being planned.
    agents_faults: Vec<String>,
    config_faults: Vec<ServerFault>,
    failures: Vec<String>,
    removes_secret: bool,
}

impl Report {
    pub fn new(standing: Notes, failures: Vec<String>, undo_flags: String) -> Report {
        Report { standing, failures, undo_flags, ..Report::default() }
    }

    /// What concerns no one table.
    pub fn run(&mut self, Inputs { jobs, outside_hub, .. }: &Inputs) {
        for (agent, name, why) in &outside_hub.reasons {
            self.standing.list(
                format!("{agent}: outside the hub is"),
                name,
                format!(", since {why}"),
            );
        }
        for job in jobs.iter().filter(|job| job.mode == Mode::Compile) {
            if job.uses_hub() && !job.agent.has_known_rules() {
                let why = ": the hub's tools have other names, so the agent's own rules on tools, \
                           if you have any, no longer match; `deny_tools` in the config does";
                self.standing.list("for".into(), job.agent.name(), why);
            }
            if job.agent.name() == jobs[0].agent.name() {
                let config = &job.view.config;
                let names = config.server_names().filter(|it| job.selects(it) && job.covers(it));
                names.flat_map(|it| config.warnings(it)).for_each(|it| self.standing.say(it));
            }
        }
    }

    /// `job` gives the table its form.
    pub fn table(
        &mut self,
        job: &Job,
        wants: Wants,
        steps: &[Step],
        before: &Before,
        on_write: &mut Notes,
    ) {
        let (agent, file) = (job.agent.name(), &shown(&job.place.path));
        let restore = format!("twmcp restore {}{}", shell_word(agent), self.undo_flags);
        let undo = format!(", which twmcp did not write; `{restore}` brings it back");
        for (agent, name, remark) in wants.remarks {
            let notes = match remark {
                Remark::CarriedOver(_) => &mut *on_write,
                // These answer what this very command asked for.
                Remark::NamedButOff
                | Remark::KeptForAgent
                | Remark::NeedsShell
                | Remark::Unset(_)
                | Remark::StillNeedsWmcp
                | Remark::LeavesSandbox => &mut self.notes,
                _ => &mut self.standing,
            };
            let (start, end) = remark.words(agent, file);
            notes.list(start, &name, end);
        }
        for step @ Step { name, .. } in steps {
            let leaving =
                |notes: &mut Notes, why| notes.list(format!("{file}: leaving"), name, why);
            match (step.action, &step.reason) {
                (Action::Keep, Reason::EditedByHand) => leaving(
                    &mut self.notes,
                    ", which was edited by hand; `twmcp import` takes the edit, and `twmcp compile` undoes it",
                ),
                (Action::Keep, Reason::RemovedByHand) => leaving(
                    &mut self.notes,
                    ", which was removed by hand; `twmcp compile` brings it back",
                ),
                (Action::Leave, Reason::EditedByHand) => {
                    leaving(on_write, ", edited since twmcp wrote it and so no longer its own")
                }
                (Action::Remove, _) if step.state != State::Ours => {
                    on_write.list(format!("{file}: removing"), name, &undo)
                }
                (Action::Remove, Reason::Unwanted) => {
                    let own = users_fields(name, before);
                    for (field, _) in own.iter().filter(|(key, it)| entry::has_effect(key, it)) {
                        on_write.list(format!("{file}: with '{name}' goes its"), field, &undo);
                    }
                }
                (Action::Add | Action::Change, _) => {
                    step.caveats.iter().for_each(|it| caveat(it, name, agent, &mut self.notes));
                    losses(step, before, file, &undo, on_write);
                }
                // This one is said even of an entry that needs no change.
                _ => {
                    for it in step.caveats.iter().filter(|it| matches!(it, Caveat::ShellWins(_))) {
                        caveat(it, name, agent, &mut self.notes);
                    }
                }
            }
        }
        self.removes_secret |= steps.iter().any(|step| loses_secret(step, steps, before));
        for fault in wants.faults {
            match fault.fault {
                Fault::Agent(problem) => self.agents_faults.push(problem),
                Fault::Config(_) => self.config_faults.push(fault),
            }
        }
    }

    pub fn escapes(&mut self, job: &Job, escapes: Vec<Escape>) {
        for Escape { agent, server, key, audience } in escapes {
            let (file, quoted) = (shown(&job.place.path), shell_word(&agent));
            let why = match audience {
                Audience::Team => "git tracks that file. Give the server `via = \"stdio\"` in .twmcp.toml".into(),
                Audience::Clones => "git tracks that file. Move the server to .twmcp.toml with `twmcp import --scope project`, and give it `via = \"stdio\"` there".into(),
                Audience::Me => format!("twmcp leaves that entry as it is. Remove it, and run `twmcp compile {quoted}`"),
            };
            self.failures.push(format!(
                "{agent}: loads '{server}' from {file} without its `{key}`, since {why}"
            ));
        }
    }

    /// Ends the report on one file, which these agents write.
    pub fn file(&mut self, agents: &[String], error: Option<&Error>) {
        let problems = error.map(Error::to_string).into_iter().chain(self.agents_faults.drain(..));
        let problems = distinct(problems.collect());
        if !problems.is_empty() {
            self.failures.push(format!("{}: {}", agents.join(", "), problems.join("\n  ")));
        }
    }

    /// Setup asks for missing variables, and speaks of backups in its summary.
    pub fn leave_to_setup(&mut self) {
        self.removes_secret = false;
        self.config_faults.retain(|it| !matches!(it.fault, Fault::Config(Error::Unresolved(_))));
    }

    /// The notes and the failures. With `stops_all`, a fault in one of `[servers]` is an error.
    pub fn finish(mut self, stops_all: bool) -> crate::Result<(Notes, Vec<String>)> {
        let (fatal, others): (Vec<_>, _) =
            self.config_faults.into_iter().partition(|it| stops_all && it.is_users);
        if !fatal.is_empty() {
            return Err(combined(fatal).into());
        }
        self.failures.extend(Some(combined(others)).filter(|lines| !lines.is_empty()));
        self.standing.extend(self.notes);
        if self.removes_secret {
            let line = "backups keep the secrets that leave agents' files; `twmcp restore --forget` deletes them";
            self.standing.say(line.into());
        }
        Ok((self.standing, distinct(self.failures)))
    }
}

impl Remark {
    /// What stands before the server's name, and after it.
    fn words(self, agent: &str, file: &str) -> (String, String) {
        const CLASH: &str = "under another transport, and the agent does not start with both";
        let skipped = format!("{agent}: skipped");
        match self {
            Remark::Skipped(why) => (skipped, format!(": {why}")),
            Remark::KeptDirect(via, why) => {
                (format!("{agent}: a direct entry stays for"), format!(" under {via}, since {why}"))
            }
            Remark::NeedsShell => (
                format!("{file}: skipped"),
                ": no env_file has its variable, and this shell may be another project's; run \
                 `twmcp secret set NAME` there, or `twmcp compile` where it is set"
                    .into(),
            ),
            Remark::Unset(advice) => {
                ("a sync reads no shell's variables, so it skipped".into(), format!(": {advice}"))
            }
            Remark::NamedButOff => {
                ("left out".into(), ": the config says `enabled = false`".into())
            }
            Remark::Reserved(Reason::OtherConfig(config)) => (
                format!("{file}: leaving"),
                format!(", which {} wrote; --replace takes it over", shown(&config)),
            ),
            Remark::Reserved(_) => (
                format!("{file}: leaving"),
                ", which an import could not take; --replace overwrites it".into(),
            ),
            Remark::KeptForAgent => (format!("{file}: kept"), format!(", which {agent} selects")),
            Remark::InFormOf(owner) => (
                format!("{file}: the agents differ, so it holds"),
                format!(" in the form of {owner}, which {agent} reads too"),
            ),
            Remark::NotForTrackedFile => {
                (skipped, format!(": git tracks {file}, which gets only what teammates can use"))
            }
            Remark::OnInTrackedFile => (
                format!("{agent} still has"),
                format!(", which is switched off: git tracks {file}, so turn it off in the agent"),
            ),
            Remark::ClashesWithUsers(other) => {
                (skipped, format!(", which {other} has {CLASH}; --scope user replaces it there"))
            }
            Remark::ClashesWithProjects(other) => (
                format!("{other} has"),
                format!(" {CLASH}; run `twmcp compile {} --scope project` too", shell_word(agent)),
            ),
            Remark::WouldGainValues(other) => (
                skipped,
                format!(
                    ", which {other} has with values that the agent would merge into the \
                     project's; `via = \"stdio\"` for your own server prevents that"
                ),
            ),
            Remark::StillNeedsWmcp => (format!("{file}: keep wmcp installed for"), String::new()),
            Remark::LeavesSandbox => {
                (format!("{agent} will run"), " without a sandbox, which only wmcp gives".into())
            }
            Remark::CarriedOver(source) => (
                format!("{file}: carrying over"),
                format!(" from {source}, which Copilot CLI no longer reads"),
            ),
        }
    }
}

/// The note for a `--via` that the config would not repeat.
pub fn unsaved_route(compile: &Compile, config: &Config, roster: &Roster) -> Option<String> {
    let via = compile.via?;
    let agents = compile.agent.map_or_else(|| roster.all(), |it| vec![it]);
    let differing = |it: &&Agent| it.settings.via.or(config.via()).unwrap_or(Via::Direct) != via;
    let agent = agents.into_iter().find(differing)?;
    let place = match compile.agent.is_some() || agent.settings.via.is_some() {
        true => format!("under [agents.{}] in", agent.name()),
        false => "at the top of".into(),
    };
    Some(format!(
        "--via {via} will not reach another machine; to keep it, put via = \"{via}\" {place} {}",
        shown(config.path())
    ))
}

fn caveat(caveat: &Caveat, key: &str, agent: &str, notes: &mut Notes) {
    match caveat {
        Caveat::Detour { server, why } => {
            notes.list(format!("{agent}: routed"), server, format!(" through wmcp, since {why}"))
        }
        Caveat::Renamed(server) => {
            notes.say(format!("{agent}: '{server}' is named '{key}', which the agent accepts"))
        }
        Caveat::NeedsTokenVariable => {
            notes.say(format!("agents need {TOKEN_VARIABLE} set to what `wmcp-http token` prints"))
        }
        Caveat::DefaultWritten(name) => {
            notes.list(format!("{agent}: has no syntax for defaults, so it gets that of"), name, "")
        }
        Caveat::OnlyInDotenv(name) => notes.list(
            "agents do not read the env_file; start them with".into(),
            name,
            " set, or give the server `via = \"stdio\"`",
        ),
        Caveat::OnlyInShell(name) => notes.list(
            "set only in the current shell:".into(),
            name,
            "; `twmcp secret set NAME` stores it for an agent started from a desktop, or a gateway \
             run as a service",
        ),
        Caveat::ShellWins(name) => {
            notes.list("this shell's value wins over the env_file's for".into(), name, "")
        }
    }
}

/// What the user loses with the entry that a step writes over.
fn losses(step: &Step, before: &Before, file: &str, undo: &str, notes: &mut Notes) {
    let (name, shape) = (&step.name, before.shape);
    let Some((old, new)) = before.entries.get(name).zip(step.value.as_ref()) else { return };
    let meaning = |it: &Value| entry::read(name, it, shape).ok().map(|it| it.server);
    if step.state != State::Ours && meaning(old) != meaning(new) {
        notes.list(format!("{file}: replacing"), name, undo);
    }
    for key in shape.remote_only.iter().filter(|key| old.get(key) != new.get(key)) {
        let why = ", since only a remote server may have it";
        notes.list(format!("{file}: dropping `{key}` from"), name, why);
    }
}

/// Whether the step's entry had a secret that neither it nor a renamed one will have.
fn loses_secret(step: &Step, steps: &[Step], before: &Before) -> bool {
    let goes = matches!(step.action, Action::Change | Action::Remove);
    let Some(old) = before.entries.get(&step.name).filter(|_| goes) else { return false };
    let recorded = before.owned(&step.name).map(|it| it.secrecy);
    let had = |secret: &String| texts(old).iter().any(|text| text.contains(secret));
    let keeps = |new: &Step| !new.secrets.is_empty() && new.secrets.iter().all(had);
    recorded.unwrap_or_else(|| secrecy_of(old, before.shape)) != Secrecy::None
        && !keeps(step)
        && !steps.iter().any(|it| it.action == Action::Add && keeps(it))
}

fn combined(faults: Vec<ServerFault>) -> String {
    let (mut unresolved, mut lines) = (Vec::new(), Vec::new());
    for ServerFault { fault, .. } in faults {
        match fault {
            Fault::Config(Error::Unresolved(uses)) => unresolved.extend(uses),
            Fault::Config(other) => lines.push(other.to_string()),
            Fault::Agent(problem) => lines.push(problem),
        }
    }
    if !unresolved.is_empty() {
        lines.push(Error::Unresolved(distinct(unresolved)).to_string());
    }
    distinct(lines).join("\n")
}

pub fn distinct(mut lines: Vec<String>) -> Vec<String> {
    let mut seen = HashSet::new();
    lines.retain(|line| seen.insert(line.clone()));
    lines
}
