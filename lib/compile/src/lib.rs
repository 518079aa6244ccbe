//! Turns the config into each agent's own file. Knows nothing of MCP or the network.
//!
//! Compiling is [`Plan::make`], which reads and changes nothing, and then [`Plan::apply`].
//! Previews, diffs and checks look at the same plan that a write carries out.

pub mod meaning;
pub mod record;
pub mod route;
pub mod selection;
pub mod store;
pub mod view;

mod notes;
mod plan;
mod restore;
mod text;
mod vacant;

pub use notes::Notes;
pub use plan::{Compile, FilePlan, Plan, Repeat, Request, diff};
pub use restore::History;
pub use store::{Backup, Change, Outcome, Store};
pub use text::shown;

pub type Result<T> = std::result::Result<T, config::Error>;
