//! What becomes of an entry. Every change to an agent's servers is decided by [`fate`].

use std::collections::HashMap;
use std::path::PathBuf;

use agents::{Shape, entry};
use document::Map;
use serde_json::Value;

use crate::record::{Fields, Table, Written};
use crate::route::Caveat;

/// What the config asks of one entry.
pub enum Want {
    Entry(Box<Form>),
    /// The entry that is there, which says what the config says in other bytes.
    Equivalent(Written),
    /// Whatever is there, or is not.
    AsIs(Reason),
    /// The entry that is there, as the user's own again.
    GiveBack,
    Nothing(Reason),
}

/// An entry as it would stand in the file, with the fields that the user or the agent added.
#[derive(Default)]
pub struct Form {
    pub value: Value,
    pub written: Written,
    pub secrets: Vec<String>,
    pub caveats: Vec<Caveat>,
    /// Whether it is in a team's project, and no teammate could use it.
    pub is_personal: bool,
}

/// What the file holds under a name, beside what the record says that we wrote.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum State {
    /// Neither has it.
    Missing,
    /// Only the record has it.
    Deleted,
    /// The file has the very entry that is wanted.
    AsWanted,
    /// They agree.
    Ours,
    /// They differ.
    Edited,
    /// Only the file has it.
    Foreign,
    /// It is one of the agent's own extensions, and no server.
    Builtin,
}

/// How far the config counts against what the user has done to the file.
#[derive(Clone, Copy, PartialEq, PartialOrd, Debug)]
pub enum Force {
    /// Not at all.
    Sync,
    /// For the config's own servers.
    Compile,
    /// For every server.
    Replace,
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Action {
    Add,
    Change,
    Remove,
    /// The file stays, and the record says that the entry is ours.
    Adopt,
    /// The file and the record stay.
    Keep,
    /// The file stays, and the record forgets the entry.
    Leave,
}

#[derive(Clone, PartialEq, Debug)]
pub enum Reason {
    Wanted,
    UpToDate,
    EditedByHand,
    RemovedByHand,
    NotOurs,
    GivenBack,

    // Why an entry is wanted as it is.
    /// An import found it, and its server has not changed since.
    Original,
    /// Only its agent can run it.
    NotImportable,
    /// Another config wrote it.
    OtherConfig(PathBuf),
    /// An agent that shares the file selects it, and this run does not concern it.
    OtherAgent,
    /// What one person selects is no reason to change the team's file.
    Teams,
    /// It has a value from some shell, which a sync does not read.
    NeedsShell,
    /// Its server has a fault, or the hub that would replace it has.
    Fault,

    // Why none is wanted.
    Unselected,
    SwitchedOff,
    /// Its server has an entry under another name now.
    Renamed,
    /// Its server has left the config, or reaches the agent in another way.
    Unwanted,
}

pub fn fate(want: &Want, state: State, force: Force) -> (Action, Reason) {
    use Action::*;
    use State::*;
    match (want, state, force) {
        (Want::AsIs(why), ..) => (Keep, why.clone()),
        (Want::GiveBack, ..) => (Leave, Reason::GivenBack),
        (Want::Equivalent(_), ..) => (Adopt, Reason::UpToDate),

        (Want::Entry(_), AsWanted, _) => (Adopt, Reason::UpToDate),
        (Want::Entry(_), Deleted, Force::Sync) => (Keep, Reason::RemovedByHand),
        (Want::Entry(_), Edited | Foreign | Builtin, Force::Sync) => (Keep, Reason::EditedByHand),
        (Want::Entry(_), Missing | Deleted, _) => (Add, Reason::Wanted),
        (Want::Entry(_), Ours | Edited | Foreign | Builtin, _) => (Change, Reason::Wanted),

        (Want::Nothing(why), Missing | Deleted | AsWanted | Builtin, _) => (Leave, why.clone()),
        (Want::Nothing(why), Ours, _)
        | (Want::Nothing(why), Edited | Foreign, Force::Replace)
        | (Want::Nothing(why @ Reason::Unselected), Edited | Foreign, Force::Compile) => {
            (Remove, why.clone())
        }
        (Want::Nothing(_), Edited, _) => (Leave, Reason::EditedByHand),
        (Want::Nothing(_), Foreign, _) => (Leave, Reason::NotOurs),
    }
}

impl Reason {
    /// Whether an entry that goes for this reason is only left out for now.
    pub fn is_temporary(&self) -> bool {
        matches!(self, Reason::Unselected | Reason::SwitchedOff)
    }
}

/// A table before the run, in the file and in the record.
pub struct Before<'a> {
    pub shape: &'a Shape,
    pub entries: &'a Map,
    pub record: &'a Table,
    /// The user's own fields of entries that are left out for now.
    pub set_aside: Fields,
    owned: HashMap<&'a str, &'a Written>,
    /// The names of our entries that are not named as their server is, by the server's name.
    renamed: HashMap<&'a str, &'a str>,
}

impl<'a> Before<'a> {
    pub fn new(shape: &'a Shape, entries: &'a Map, record: &'a Table, set_aside: Fields) -> Self {
        let owned = entries
            .iter()
            .filter_map(|(key, entry)| Some((&**key, record.owned(key, entry, shape)?)));
        let present = record.entries.iter().filter(|(key, _)| entries.contains_key(*key));
        let renamed = present.filter_map(|(key, it)| Some((it.server.as_deref()?, &**key)));
        let (owned, renamed) = (owned.collect(), renamed.collect());
        Before { shape, entries, record, set_aside, owned, renamed }
    }

    /// Our record of the entry that is there, if it is ours.
    pub fn owned(&self, key: &str) -> Option<&'a Written> {
        self.owned.get(key).copied()
    }

    /// Our record of an entry, whatever has become of it.
    pub fn recorded(&self, key: &str) -> Option<&'a Written> {
        self.owned(key).or(self.record.entries.get(key))
    }

    /// The name of this server's entry, if that is not the server's own.
    pub fn renamed(&self, server: &str) -> Option<&'a str> {
        self.renamed.get(server).copied()
    }

    pub fn state(&self, key: &str, want: &Want) -> State {
        match (self.entries.get(key), self.record.entries.contains_key(key)) {
            (None, false) => State::Missing,
            (None, true) => State::Deleted,
            (Some(it), _) if matches!(want, Want::Entry(form) if form.value == *it) => {
                State::AsWanted
            }
            (Some(it), _) if entry::is_builtin(it, self.shape) => State::Builtin,
            _ if self.owned(key).is_some() => State::Ours,
            (_, true) => State::Edited,
            (_, false) => State::Foreign,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{State::*, *};

    /// A cell has the actions of a sync, a compile and `--replace`, or one for all three.
    const FATES: &str = "
                     Missing  Deleted       AsWanted  Ours    Edited               Foreign              Builtin
        entry        Add      Keep/Add/Add  Adopt     Change  Keep/Change/Change   Keep/Change/Change   Keep/Change/Change
        equivalent   Adopt    Adopt         Adopt     Adopt   Adopt                Adopt                Adopt
        as-is        Keep     Keep          Keep      Keep    Keep                 Keep                 Keep
        give-back    Leave    Leave         Leave     Leave   Leave                Leave                Leave
        unselected   Leave    Leave         Leave     Remove  Leave/Remove/Remove  Leave/Remove/Remove  Leave
        off          Leave    Leave         Leave     Remove  Leave/Leave/Remove   Leave/Leave/Remove   Leave
        renamed      Leave    Leave         Leave     Remove  Leave/Leave/Remove   Leave/Leave/Remove   Leave
        unwanted     Leave    Leave         Leave     Remove  Leave/Leave/Remove   Leave/Leave/Remove   Leave";

    #[test]
    fn every_combination_has_its_fate() {
        let wants = [
            Want::Entry(Box::default()),
            Want::Equivalent(Written::default()),
            Want::AsIs(Reason::Fault),
            Want::GiveBack,
            Want::Nothing(Reason::Unselected),
            Want::Nothing(Reason::SwitchedOff),
            Want::Nothing(Reason::Renamed),
            Want::Nothing(Reason::Unwanted),
        ];
        let rows = Vec::from_iter(FATES.lines().skip(2));
        assert_eq!(rows.len(), wants.len());
        for (want, row) in wants.iter().zip(rows) {
            let cells = [Missing, Deleted, AsWanted, Ours, Edited, Foreign, Builtin].map(|state| {
                let forces = [Force::Sync, Force::Compile, Force::Replace];
                let actions = forces.map(|force| format!("{:?}", fate(want, state, force).0));
                let is_one = actions.iter().all(|it| *it == actions[0]);
                if is_one { actions[0].clone() } else { actions.join("/") }
            });
            assert_eq!(Vec::from_iter(row.split_whitespace().skip(1)), cells, "{row}");
        }
    }

    #[test]
    fn what_the_user_did_is_the_reason_to_spare_an_entry() {
        let (entry, nothing) = (Want::Entry(Box::default()), Want::Nothing(Reason::Unwanted));
        for (want, state, reason) in [
            (&entry, Deleted, Reason::RemovedByHand),
            (&entry, Edited, Reason::EditedByHand),
            (&nothing, Edited, Reason::EditedByHand),
            (&nothing, Foreign, Reason::NotOurs),
            (&nothing, Ours, Reason::Unwanted),
        ] {
            assert_eq!(fate(want, state, Force::Sync).1, reason, "{state:?}");
        }
    }
}
