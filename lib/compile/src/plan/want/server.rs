//! What one job wants for one server: an entry, the entry that is there, or none.

use std::collections::HashSet;

use agents::{Kind, entry};
use config::{Connection, Error, Secrets, Via};
use serde_json::Value;

use super::other_scope::OtherScope;
use super::placement::Placement;
use super::rules::TableRules;
use super::{form, hub, tracked};
use crate::plan::job::{Job, Mode};
use crate::plan::merge::{Before, Reason, Want};
use crate::plan::projects::Projects;
use crate::plan::snapshot::Inputs;
use crate::plan::wording::Remark;
use crate::record::{Claim, Secrecy, Written};
use crate::route::{Audience, Caveat, Compiled, Fault, Routed, Target};
use crate::text::shown;
use crate::view::Defined;

pub struct Wishes<'a> {
    pub job: &'a Job<'a>,
    /// The servers for which it has wanted an entry so far.
    pub claimed: Vec<String>,
    /// The servers of its last claim.
    earlier: HashSet<&'a str>,
    target: Target<'a>,
    pub placement: Placement<'a>,
    rules: TableRules<'a>,
    other_scope: Option<OtherScope<'a>>,
    /// What the projects say, if the table is read in all of them.
    projects: Option<&'a Projects>,
    inputs: &'a Inputs<'a>,
    before: &'a Before<'a>,
}

impl<'a> Wishes<'a> {
    pub fn new(inputs: &'a Inputs, job: &'a Job<'a>, before: &'a Before) -> Self {
        let own = before.record.claims.iter().filter(|claim| {
            claim.agent == job.agent.name() && claim.config == inputs.snapshot.config_id
        });
        let target = job.target();
        let is_everywhere =
            job.place.kind == Kind::User && target.has_folder && job.mode != Mode::Uninstall;
        Wishes {
            job,
            claimed: Vec::new(),
            earlier: own.flat_map(|claim| &claim.servers).map(String::as_str).collect(),
            target,
            placement: Placement::of(inputs, job),
            rules: TableRules::of(inputs, job),
            other_scope: OtherScope::beside(inputs, job),
            projects: is_everywhere.then_some(&inputs.snapshot.projects),
            inputs,
            before,
        }
    }

    pub fn claimed_before(&self, name: &str) -> bool {
        self.earlier.contains(name)
    }

    pub fn into_claim(self, has_adopted: bool) -> Option<Claim> {
        let is_spent = self.job.asked.is_adopted() && !has_adopted && self.claimed.is_empty();
        let stays = self.job.mode != Mode::Uninstall && !is_spent;
        stays.then(|| self.job.claim(&self.inputs.snapshot.config_id, self.claimed))
    }

    /// Why the job does not select this server for its table. `None` if it does.
    pub fn leaves_out(&self, name: &str, key: &str) -> Option<Reason> {
        let Wishes { job, before, .. } = self;
        let is_enabled = job.is_enabled(&job.table_view, name);
        let is_on = is_enabled || self.is_untouched(name, key);
        let unless = |is_selected: bool| (!is_selected).then_some(Reason::Unwanted);
        match job.mode {
            Mode::Uninstall => {
                let has_place = job.audience == Audience::Me || before.entries.contains_key(key);
                unless(is_on && has_place && before.record.adopted.contains(key))
            }
            _ if !job.covers(name) || !self.placement.is_here(name) => Some(Reason::Unwanted),
            Mode::Other => unless(is_on && self.claimed_before(name)),
            _ if job.selects(name) => (!is_on).then_some(Reason::SwitchedOff),
            _ if job.audience == Audience::Team => Some(Reason::Teams),
            _ if is_enabled && !job.asked.is_adopted() => Some(Reason::Unselected),
            _ => Some(Reason::Unwanted),
        }
    }

    /// For a server that it selects. `None` if it needs no entry here, or can have none.
    pub fn want(
        &self,
        name: &str,
        key: &str,
        remarks: &mut Vec<Remark>,
    ) -> Result<Option<Want>, Fault> {
        let Wishes { job, target, before, .. } = self;
        let defined = &*job.defined(&job.table_view, name)?;
        if !job.is_enabled(&job.table_view, name) {
            // Only an original that says so itself is selected while it is off.
            return Ok(Some(Want::AsIs(Reason::Original)));
        }
        if hub::serves(self.inputs, job, defined) {
            return Ok(None);
        }
        if let Some(want) = self.present_entry(key, defined).filter(|_| !job.rewrites(key)) {
            return Ok(Some(want));
        }
        if self.has_values_only_in_projects(defined) {
            return Ok(None);
        }
        if !before.entries.contains_key(key) {
            self.rules.check_new_entry(key, &defined.written)?;
        }
        let freed = defined.without_sandbox().filter(|_| job.mode == Mode::Uninstall);
        let defined = freed.as_ref().unwrap_or(defined);
        let (router, detour) = (&self.inputs.snapshot.router, self.detour(key, defined));
        let routed = self.rules.route(router, (key, defined), target, detour, remarks);
        if !target.view.config.reads_environment()
            && needs_shell(&routed, defined, before.owned(key))
        {
            return Ok(Some(self.without_value(defined, remarks)));
        }
        let mut entry = match routed? {
            Routed::Entry(entry) => entry,
            Routed::Skipped(why) => {
                remarks.push(Remark::Skipped(why));
                return Ok(None);
            }
        };
        if self
            .other_scope
            .as_ref()
            .is_some_and(|it| !it.admits(name, key, &mut entry.fields, remarks))
        {
            return Ok(None);
        }
        self.check_for_git(&entry, key, defined)?;
        if job.mode == Mode::Uninstall && entry.is_launcher {
            remarks.push(Remark::StillNeedsWmcp);
        } else if freed.is_some() {
            remarks.push(Remark::LeavesSandbox);
        }
        if key != name {
            entry.caveats.push(Caveat::Renamed(name.into()));
        }
        Ok(Some(Want::Entry(form::of(entry, key, Some(defined), job, before, router))))
    }

    /// For an entry that a sync cannot make. It stays as it is, unless its value was just deleted.
    fn without_value(&self, defined: &Defined, remarks: &mut Vec<Remark>) -> Want {
        match &defined.expanded {
            Err(Error::Unresolved(uses)) => remarks.extend(uses.iter().cloned().map(Remark::Unset)),
            _ => remarks.push(Remark::NeedsShell),
        }
        let removed = self.job.removed_variable.as_ref().and_then(|name| defined.variable(name));
        match removed.is_some_and(|it| it.value.is_none()) && self.job.audience == Audience::Me {
            true => Want::Nothing(Reason::SwitchedOff),
            false => Want::AsIs(Reason::NeedsShell),
        }
    }

    /// Whether an import found the entry, and neither it nor the server has changed since.
    fn is_untouched(&self, name: &str, key: &str) -> bool {
        let source = || self.job.defined(&self.job.table_view, name).ok().map(|it| it.source);
        self.before.owned(key).is_some_and(|it| it.is_original && it.source == source())
    }

    /// An entry that says what the config says keeps its bytes.
    fn present_entry(&self, key: &str, defined: &Defined) -> Option<Want> {
        let Wishes { job, target, before, .. } = self;
        let (present, owned, name) =
            (before.entries.get(key)?, before.owned(key), &defined.written.name);
        // It is outside the hub for the very reason that it is not ours.
        if job.uses_hub() && owned.is_none() && job.audience != Audience::Team {
            return Some(Want::AsIs(Reason::NotOurs));
        }
        let needs_wmcp = target.via(defined) != Via::Direct || defined.written.sandbox.is_some();
        if !defined.written.windows && (needs_wmcp || self.project_detour(name).is_some()) {
            return None;
        }
        let must_lose_secrets = target.secrets.with(None) == Secrets::Reference
            && owned.is_some_and(|it| it.secrecy != Secrecy::None);
        if self.is_untouched(name, key) && !must_lose_secrets {
            return Some(Want::AsIs(Reason::Original));
        }
        if job.audience == Audience::Me || owned.is_some_and(|it| !it.is_original) {
            return None;
        }
        tracked::if_equivalent(present, before.shape, defined).map(Want::Equivalent)
    }

    /// Such a server of the user's gets its entries in those projects.
    fn has_values_only_in_projects(&self, defined: &Defined) -> bool {
        let Some(projects) = self.projects else { return false };
        let mut unset = defined.variables.iter().filter(|variable| variable.value.is_none());
        defined.expanded.is_err()
            && !self.target.refers(defined)
            && unset.any(|it| projects.variables.contains(&it.name))
    }

    /// Why only wmcp, which sees the project, can give the agent the right server.
    fn detour(&self, key: &str, defined: &Defined) -> Option<&'static str> {
        let name = &defined.written.name;
        if let Some(projects) = self.projects {
            let is_merged = self.target.shape.merges_scopes && projects.redefined.contains(name);
            let why = "the agent would merge it with a project's server of that name";
            return self.project_detour(name).or(is_merged.then_some(why));
        }
        let has_url = matches!(defined.written.connection, Connection::Remote(_))
            || self.target.via(defined) == Via::Http;
        let clashes = has_url && self.other_scope.as_ref().is_some_and(|it| it.needs_command(key));
        (clashes && self.job.view.is_projects(name))
            .then_some("the agent merges it with your own server of that name")
    }

    /// What some project does to a server of the user's, and no entry there can say.
    fn project_detour(&self, name: &str) -> Option<&'static str> {
        let projects = self.projects?;
        if projects.switched_off.contains(name) {
            return Some("a project switches it off");
        } else if projects.refused.contains(name) {
            return Some("a project refuses it until its files are valid and trusted");
        }
        let is_restricted =
            projects.restricted.contains(&(self.job.agent.name().into(), name.into()));
        is_restricted.then_some("a project restricts it")
    }

    /// A secret is refused later, for the file as a whole.
    fn check_for_git(&self, entry: &Compiled, key: &str, defined: &Defined) -> Result<(), Fault> {
        let has_it = |present: &Value| {
            entry::fields(&entry.fields).all(|(field, value)| present.get(field) == Some(value))
        };
        if self.job.audience != Audience::Me
            && entry.secrecy == Secrecy::None
            && !self.before.entries.get(key).is_some_and(has_it)
            && tracked::is_of_this_machine(entry, defined, self.target.view)
        {
            let (name, file) = (&defined.written.name, shown(&self.job.place.path));
            let ways_out = match self.job.audience {
                Audience::Team => "Give it `via = \"stdio\"` in .twmcp.toml",
                _ => "Use --secrets reference, --via stdio or --scope user",
            };
            return Err(Fault::Agent(format!(
                "refusing to write '{name}' into {file}: git tracks it, and the entry has a path \
                 or value of this machine. {ways_out}"
            )));
        }
        Ok(())
    }

    /// The servers that the agent lacks or still has, since git tracks the table's file.
    pub fn what_git_prevents(&self, is_settled: impl Fn(&str) -> bool) -> Vec<(String, Remark)> {
        let Wishes { job, before, .. } = self;
        if job.audience == Audience::Me || !matches!(job.mode, Mode::Compile | Mode::Sync) {
            return Vec::new();
        }
        let remark = |name: &str| {
            let key = job.place.shape.nearest_name(name);
            if job.view.config.is_enabled(name, None) {
                let lacks = self.placement.is_nowhere(name) && !job.uses_hub();
                return (lacks && !job.view.is_refined(name)).then_some(Remark::NotForTrackedFile);
            }
            let entry = before.entries.get(&key)?;
            let is_on = entry.get("disabled").or(entry.get("enabled")).is_none();
            let stays = is_settled(&key) || before.owned(&key).is_none();
            (stays && is_on).then_some(Remark::OnInTrackedFile)
        };
        let names = job.view.config.server_names().filter(|it| job.covers(it) && job.selects(it));
        names.filter_map(|name| Some((name.into(), remark(name)?))).collect()
    }
}

/// Whether the entry holds, or would hold, a value that only some shell has.
fn needs_shell(routed: &Result<Routed, Fault>, defined: &Defined, owned: Option<&Written>) -> bool {
    // Version 1 of the record does not say, so any secret may be one.
    let has_one =
        |it: &Written| it.from_environment || it.source.is_none() && it.secrecy != Secrecy::None;
    let is_unset = defined.variables.iter().any(|it| it.value.is_none());
    match routed {
        Ok(Routed::Entry(entry)) => entry.is_expanded && is_unset && owned.is_some_and(has_one),
        Ok(Routed::Skipped(_)) => false,
        Err(fault) => matches!(fault, Fault::Config(Error::Unresolved(_))),
    }
}
