//! What may stand in a file that git tracks.

use agents::{Shape, entry};
use config::{Origin, paths};
use document::mask::texts;
use serde_json::Value;

use crate::meaning::meaning;
use crate::record::Written;
use crate::route::{Compiled, original};
use crate::view::{Defined, View};

/// The record for an entry that says what the config says, in other bytes than ours. Teammates
/// have no common record, so only its meaning can tell.
pub fn if_equivalent(present: &Value, shape: &Shape, defined: &Defined) -> Option<Written> {
    let reading = entry::read(&defined.written.name, present, shape).ok()?;
    let says = meaning(&reading.server, reading.enabled, |_| None);
    let is_same =
        says == meaning(&defined.written, true, |_| None) || says == defined.meaning(true);
    is_same.then(|| original(present, &reading, shape, Some(defined.source)))
}

/// Whether an entry has a variable's value, or a path into the home folder or the project.
pub fn is_of_this_machine(entry: &Compiled, defined: &Defined, view: &View) -> bool {
    let mut values = defined.variables.iter().filter_map(|variable| variable.value.as_ref());
    if entry.is_expanded
        && values.any(|(value, origin)| *origin != Origin::Command && !value.is_empty())
    {
        return true;
    }
    let home = paths::home().ok().filter(|home| home.parent().is_some());
    let folders = home.as_deref().into_iter().chain(view.config.folder());
    let texts = texts(&entry.fields);
    folders.filter_map(|it| it.to_str()).any(|folder| texts.iter().any(|text| names(text, folder)))
}

fn names(text: &str, folder: &str) -> bool {
    let mut rests = text.match_indices(folder).map(|(at, _)| &text[at + folder.len()..]);
    rests.any(|rest| !rest.starts_with(char::is_alphanumeric))
}
