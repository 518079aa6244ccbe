//! The copy of the JSON Schema beside a config, from which editors complete and check it.

use std::path::Path;

use config::files::{self, Access, Staged};

use crate::Result;

const FILE: &str = "config.schema.json";
/// The first line of a new config, as Taplo and Tombi read it.
pub const DIRECTIVE: &str = "#:schema ./config.schema.json";

/// Puts this version's schema where [`DIRECTIVE`] says.
pub fn write_beside(config: &Path) -> Result<()> {
    let (path, text) = (config.with_file_name(FILE), config::json_schema());
    if files::read_if_present(&path)?.as_ref() != Some(&text) {
        Staged::new(&path, text.as_bytes(), Access::Unchanged)?.replace()?;
    }
    Ok(())
}
