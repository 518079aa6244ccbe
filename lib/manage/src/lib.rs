//! The commands that stand on `compile`: import, edits of the config, trust, doctor and setup.

pub mod doctor;
pub mod edit;
pub mod import;
pub mod secrets;
pub mod setup;
pub mod show;

mod confinement;
mod credentials;
mod readme;
mod source;
mod table;
mod trust;

pub use confinement::Confinement;
pub use trust::Review;

pub type Result<T> = std::result::Result<T, config::Error>;
