//! Agents' files that hold nothing.

use std::path::Path;

use document::{Document, Syntax};
use serde_json::Value;

use crate::Result;
use crate::record::FileRecord;
use crate::store::{Change, is_as_we_left_it};
use crate::text::shown;

/// To replace a file that its agent is saving would lose the save.
pub fn refuse_empty(change: &Change, record: &FileRecord) -> Result<()> {
    if change.is_being_saved && !is_as_we_left_it(change, record) {
        Err(format!(
            "{} has 0 bytes, as it does while its agent saves it, and was left alone; \
             run this again in a few seconds",
            shown(&change.path)
        ))?;
    }
    Ok(())
}

/// Whether a text has only empty tables, and nothing that could be a comment.
pub fn is_vacant(text: &str, syntax: Syntax) -> bool {
    fn is_empty(value: &Value) -> bool {
        value.as_object().is_some_and(|table| table.values().all(is_empty)) || value.is_null()
    }
    !["#", "//", "/*"].iter().any(|mark| text.contains(mark))
        && Document::parse(Path::new(""), text, syntax)
            .is_ok_and(|document| document.value(&[]).is_none_or(|root| is_empty(&root)))
}
