//! Changes to the config itself. Comments and layout stay.

mod add;
mod add_line;
mod draft;
mod editor;
mod journal;
mod relocate;
mod rename;
mod sandbox;
mod schema;
mod section;
mod servers;

pub use add::{Addition, Typed, add};
pub use draft::{Draft, Gains};
pub use editor::{init, open};
pub use journal::lock;
pub use relocate::{missing_projects, relocate};
pub use rename::rename;
pub use sandbox::sandbox;
pub(crate) use section::Section;
pub use servers::{clear_name, remove, switch};
