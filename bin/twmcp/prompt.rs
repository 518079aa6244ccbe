//! Questions for a person at a terminal.

#[path = "../confirm.rs"]
mod confirm;

use std::io::{IsTerminal, stderr};

pub use confirm::{agrees, confirm, has_terminal};
use dialoguer::Password;

/// A value that is typed without echo. `None` if it is left empty, or there is no terminal.
pub fn secret(name: &str) -> cli::Result<Option<String>> {
    if !stderr().is_terminal() {
        return Ok(None);
    }
    let prompt = format!("Value for {name} (empty to set it later)");
    let value = Password::new().with_prompt(prompt).allow_empty_password(true).interact()?;
    Ok(Some(value).filter(|value| !value.is_empty()))
}
