//! The question before a change.

use std::io::{IsTerminal, stderr, stdin};

use dialoguer::Confirm;

/// `--yes` answers for a script.
pub fn confirm(args: &cli::Args, question: &str) -> cli::Result {
    if args.has("yes") {
        return Ok(());
    }
    if !has_terminal() {
        Err("nothing was changed; there is no terminal to ask on, so add --yes to go ahead")?;
    }
    if agrees(question)? { Ok(()) } else { Err("nothing was changed".into()) }
}

pub fn has_terminal() -> bool {
    stdin().is_terminal() && stderr().is_terminal()
}

pub fn agrees(question: &str) -> cli::Result<bool> {
    Ok(Confirm::new().with_prompt(question).default(false).wait_for_newline(true).interact()?)
}
