//! The plan for one table of servers: each entry's fate, and the record that follows from it.

use std::collections::HashSet;

use agents::At;
use agents::entry::{fields, is_managed};
use document::{Document, Edit, Map};
use serde_json::Value;

use super::job::Job;
use super::merge::{Action, Before, Reason, State, Want, fate};
use super::snapshot::Inputs;
use super::want::{self, Wanted, Wants};
use super::wording::Report;
use crate::Result;
use crate::notes::Notes;
use crate::record::{Fields, Secrecy, Table};
use crate::route::{Caveat, secrecy_of};

#[derive(Default)]
pub struct TablePlan {
    pub at: At,
    pub steps: Vec<Step>,
    pub record: Table,
    pub set_aside: Fields,
    /// Whether secrets that the record does not know are written there.
    pub carries_secrets: bool,
    /// Whether an entry that is not ours has one.
    pub finds_secrets: bool,
    /// Whether it has an entry that no teammate could use.
    pub is_personal: bool,
}

/// What becomes of one entry.
pub struct Step {
    pub name: String,
    pub action: Action,
    pub reason: Reason,
    pub state: State,
    /// The entry afterwards, if the config gives it its form.
    pub value: Option<Value>,
    pub secrets: Vec<String>,
    pub caveats: Vec<Caveat>,
    /// Whether a secret stands, or stood, outside its env and headers.
    pub has_loose_secrets: bool,
    /// Whether what is there now is not of our writing.
    pub displaces: bool,
}

impl TablePlan {
    /// `document` is the file's, if there is one. Notes that hold only if the file gets written go
    /// to `on_write`.
    pub fn make(
        inputs: &Inputs,
        jobs: &[&Job],
        document: Option<&Document>,
        record: &Table,
        report: &mut Report,
        on_write: &mut Notes,
    ) -> Result<TablePlan> {
        let Job { place, real_path, .. } = jobs[0];
        let entries = document.map(|it| it.table(&place.keys())).transpose().map_err(left_alone)?;
        let (entries, set_aside) = (entries.unwrap_or_default(), &inputs.snapshot.set_aside);
        let before =
            Before::new(place.shape, &entries, record, set_aside.get(real_path, &place.at));

        let mut wants = Wants::of(inputs, jobs, &before);
        let mut plan = TablePlan {
            at: place.at.clone(),
            record: Table {
                adopted: record.adopted.clone(),
                copied: record.copied.clone(),
                ..Table::default()
            },
            set_aside: before.set_aside.clone(),
            ..TablePlan::default()
        };
        wants.entries.drain(..).for_each(|wanted| plan.merge(wanted, &before));
        let adds = plan.steps.iter().any(|step| step.action == Action::Add);
        want::hidden::carry_over(&mut wants, inputs, jobs, document, &plan.record, adds)?;
        wants.entries.drain(..).for_each(|wanted| plan.merge(wanted, &before));
        let escapes = wants.escapes(&plan.steps, inputs.snapshot);
        report.escapes(jobs[0], escapes);
        plan.close(&mut wants, &before);

        report.table(jobs[0], wants, &plan.steps, &before, on_write);
        Ok(plan)
    }

    fn merge(&mut self, Wanted { key, want, force, keeper }: Wanted, before: &Before) {
        let state = before.state(&key, &want);
        let (action, reason) = fate(&want, state, force);
        let is_loose = |secrecy| secrecy == Secrecy::Anywhere;
        let mut step = Step {
            action,
            reason,
            state,
            value: None,
            secrets: Vec::new(),
            caveats: Vec::new(),
            has_loose_secrets: before
                .record
                .entries
                .get(&key)
                .is_some_and(|it| is_loose(it.secrecy)),
            displaces: action != Action::Add && before.owned(&key).is_none_or(|it| it.is_original),
            name: key.clone(),
        };
        let written = match (action, want) {
            (Action::Keep, _) => before.recorded(&key).cloned(),
            (_, Want::Equivalent(written)) => {
                self.record.adopted.insert(key.clone());
                Some(written)
            }
            (_, Want::Entry(form)) => {
                if action == Action::Add {
                    self.set_aside.remove(&key);
                } else if !before.record.knows(&key) {
                    self.record.adopted.insert(key.clone());
                }
                self.is_personal |= form.is_personal;
                step.has_loose_secrets |= is_loose(form.written.secrecy);
                (step.value, step.secrets, step.caveats) =
                    (Some(form.value), form.secrets, form.caveats);
                Some(form.written)
            }
            _ => {
                self.let_go(&step, before);
                None
            }
        };
        if keeper != want::Keeper::Both {
            self.record.adopted.remove(&key);
        }
        match written {
            // A secret that we wrote still needs its guards.
            Some(it) if keeper == want::Keeper::User => {
                self.carries_secrets |= !it.is_original && it.secrecy != Secrecy::None;
            }
            written => self.record.entries.extend(written.map(|it| (key, it))),
        }
        self.steps.push(step);
    }

    /// For an entry that is removed, or left to the user.
    fn let_go(&mut self, Step { name, action, reason, .. }: &Step, before: &Before) {
        if *action == Action::Remove && reason.is_temporary() {
            let own = Some(users_fields(name, before)).filter(|fields| !fields.is_empty());
            self.set_aside.extend(own.map(|fields| (name.clone(), fields)));
        }
        if matches!(reason, Reason::GivenBack | Reason::EditedByHand) {
            self.record.adopted.remove(name);
        }
        if matches!(reason, Reason::NotOurs | Reason::EditedByHand) && !self.finds_secrets {
            self.finds_secrets = secrecy_of(&before.entries[name], before.shape) != Secrecy::None;
        }
    }

    /// Records the claims, and forgets what was known of servers that have left the config.
    fn close(&mut self, wants: &mut Wants, before: &Before) {
        let TablePlan { record, set_aside, .. } = self;
        if record.adopted.len() + set_aside.len() > 0 {
            let known: HashSet<String> = wants.keys_in_config();
            record.adopted.retain(|key| known.contains(key) || record.entries.contains_key(key));
            set_aside.retain(|key, _| known.contains(key));
        }
        record.copied.retain(|key, _| !wants.is_uninstall() && before.entries.contains_key(key));
        record.claims = wants.take_claims(!record.adopted.is_empty());
    }

    /// The steps that change the file.
    pub fn changes(&self) -> impl Iterator<Item = &Step> {
        let changes =
            |it: &&Step| matches!(it.action, Action::Add | Action::Change | Action::Remove);
        self.steps.iter().filter(changes)
    }

    pub fn edit(&self, keys: Vec<&str>) -> Edit {
        let mut edit =
            Edit { at: keys.into_iter().map(str::to_owned).collect(), ..Edit::default() };
        for Step { name, value, secrets, .. } in self.changes() {
            match value {
                Some(value) => edit.set.push((name.clone(), value.clone())),
                None => edit.remove.push(name.clone()),
            }
            edit.secrets.extend(secrets.iter().cloned());
        }
        edit
    }
}

/// The fields of an entry that the user or the agent added.
pub fn users_fields(key: &str, before: &Before) -> Map {
    let extras = before.owned(key).map_or(&[][..], |it| &it.extras);
    let own = fields(&before.entries[key])
        .filter(|(field, _)| !is_managed(field, before.shape) && !extras.contains(field));
    own.map(|(field, value)| (field.clone(), value.clone())).collect()
}

pub fn left_alone(error: config::Error) -> config::Error {
    format!("{error}; the file was left alone").into()
}
