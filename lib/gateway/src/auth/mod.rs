//! How we prove to a remote server who the user is.

mod bearer;
mod choice;
mod headers;
mod login;
mod login_command;
mod sigv4;

pub use choice::{credentials, sign_in, time_for_the_user};
pub use login::Login;
