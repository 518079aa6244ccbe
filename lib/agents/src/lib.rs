//! What is known about each agent: its files, the form of its entries, and its rules. Reads, and
//! never writes.

pub mod entry;
pub mod hub_names;
pub mod rules;
pub mod shell;
pub mod wsl;

mod compatibility;
mod hazard;
#[cfg(test)]
mod manual;
mod places;
mod roster;
mod row;
mod shape;
mod table;
mod variables;

pub use compatibility::Compatibility;
pub use hazard::is_shell_word;
pub use places::{Side, project_files};
pub use roster::{Agent, At, Kind, Place, Roster, WINDOWS_SUFFIX};
pub use row::{Companion, Row};
pub use shape::{CommandStyle, Shape, Timeout, Tools};
pub use table::{AGENT_NAMES, ROWS};
pub use variables::{Quirk, Variables, is_likely_set};

pub type Result<T> = std::result::Result<T, config::Error>;
