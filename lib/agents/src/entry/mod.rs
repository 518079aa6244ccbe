//! One server in one agent's spelling.

mod dialect;
mod keys;
mod oauth;
mod placeholder;
mod read;
mod write;

pub use keys::{digest, fields, fingerprint, has_effect, is_builtin, is_managed, keep_unmanaged};
pub use placeholder::{identifier, variable_name};
pub use read::{Reading, may_be_sse, read, unwrapped_servers};
pub use write::{hazard, lack, name_variables, write};
