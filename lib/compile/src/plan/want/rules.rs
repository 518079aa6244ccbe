//! What an agent's own rules mean for a server's route.

use agents::rules::{Effect, Reached, Rule, Rules};
use agents::{entry, hub_names};
use config::{Server, Via};

use crate::plan::job::{Job, Mode};
use crate::plan::snapshot::Inputs;
use crate::plan::wording::Remark;
use crate::route::{Audience, Fault, Routed, Router, Setting, Target};
use crate::text::shown;
use crate::view::Defined;

pub struct TableRules<'a> {
    /// Those that hold in some folder from which the table is read.
    anywhere: &'a Rules,
    /// Those that hold wherever it is read, and for whoever reads it.
    everywhere: Rules,
    /// Whether other agents read it too, which obey none of them.
    is_shared: bool,
}

impl<'a> TableRules<'a> {
    pub fn of(inputs: &'a Inputs, job: &Job) -> Self {
        let anywhere = &inputs.snapshot.rules[job.agent.name()];
        let folder = job.asked.folder.as_deref().filter(|_| job.place.kind != agents::Kind::User);
        let here = anywhere.within(folder);
        let shares = |other: &Job| {
            (&other.real_path, &other.place.at) == (&job.real_path, &job.place.at)
                && other.agent.name() != job.agent.name()
                && other.mode != Mode::Uninstall
        };
        TableRules {
            anywhere,
            is_shared: here.restrict() && inputs.jobs.iter().any(shares),
            everywhere: if job.audience == Audience::Me { here } else { here.shared() },
        }
    }

    /// As [`Router::entry`], but with no detour for a tool that the agent denies by itself, and
    /// none at all for a server that a list knows by its command or URL.
    pub fn route(
        &self,
        router: &Router,
        (key, defined): (&str, &Defined),
        target: &Target,
        detour: Option<&'static str>,
        remarks: &mut Vec<Remark>,
    ) -> Result<Routed, Fault> {
        let lighter = self.without_enforced(key, defined, target);
        let defined = lighter.as_ref().unwrap_or(defined);
        let Some(rule) = listing(&self.everywhere, key, defined) else {
            return router.entry(defined, target, detour);
        };
        let direct = Target { via: Setting { flag: Some(Via::Direct), ..target.via }, ..*target };
        let why = format!("{} in {} goes by commands or URLs", rule.text, shown(&rule.file));
        match router.entry(defined, &direct, detour)? {
            Routed::Entry(entry) if entry.is_launcher && rule.effect == Effect::Deny => {
                Ok(Routed::Skipped(why))
            }
            Routed::Entry(entry) if entry.is_launcher => Err(Fault::Agent(format!(
                "'{key}' needs wmcp, but {why}; set `enabled = false` in its overrides for {}",
                target.agent
            ))),
            routed => {
                let asked = target.via.with(defined.written.via);
                let differs = target.via(defined) != Via::Direct;
                remarks.extend(differs.then_some(Remark::KeptDirect(asked, why)));
                Ok(routed)
            }
        }
    }

    /// Fails if a rule knows one of the server's tools only by its name in the hub, and so would
    /// not hold for a new entry.
    pub fn check_new_entry(&self, key: &str, written: &Server) -> Result<(), Fault> {
        let prefix = hub_names::prefix(&written.name);
        let (from, to) = (Reached::InHub(&prefix), Reached::Directly(key));
        let is_needed = |rule: &&Rule| {
            rule.effect != Effect::Allow
                && !rule.tools(from).iter().all(|it| written.denies_tool(it))
        };
        let Some(rule) = self.anywhere.lost(from, to).find(is_needed) else { return Ok(()) };
        Err(Fault::Agent(format!(
            "{} has the rule `{}`, which would not match '{key}' outside the hub; first add `{}`",
            shown(&rule.file),
            rule.text,
            rule.rewritten(from, to)
        )))
    }

    /// `None` if that makes no difference.
    fn without_enforced(&self, key: &str, defined: &Defined, target: &Target) -> Option<Defined> {
        let is_enforced = |tool: &String| self.everywhere.enforce(Reached::Directly(key), tool);
        if self.is_shared || !defined.written.deny_tools.iter().any(is_enforced) {
            return None;
        }
        entry::lack(&defined.written, target.shape)?;
        let mut lighter = defined.clone();
        for server in [&mut lighter.written].into_iter().chain(&mut lighter.expanded) {
            server.deny_tools.retain(|tool| !is_enforced(tool));
        }
        Some(lighter)
    }
}

pub fn listing<'a>(rules: &'a Rules, key: &str, defined: &Defined) -> Option<&'a Rule> {
    rules.listing(key, &defined.expanded.as_ref().unwrap_or(&defined.written).connection)
}
