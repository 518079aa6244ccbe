//! `remove`, `rename`, `move`, `enable`, `disable`, `trust` and `edit`.

use agents::{Roster, Side};
use cli::{Args, Failure};
use compile::{Store, shown};
use manage::Review;
use manage::edit::{self, Draft};

use crate::compiling::sync_after_change;
use crate::loading::{config_path, load_quietly, lock};
use crate::report::{show_gains, show_notes, show_written};
use crate::{listing, prompt};

pub fn change(args: &Args) -> cli::Result {
    let (names, scope) = (args.operands()?, args.value("scope")?);
    // Unlike `add`, these need something to change.
    let before = load_quietly(args)?;
    let store = edit_config(args, |draft| match args.command {
        "remove" => edit::remove(draft, &names, scope),
        "rename" => edit::rename(draft, &names[0], &names[1], scope),
        "move" => edit::relocate(draft, &config::paths::untilde(&names[0])),
        command => edit::switch(draft, &names, scope, command == "enable"),
    })?;
    // Before the sync, which may fail when the server has left the config already.
    if args.command == "remove" {
        let after = load_quietly(args)?;
        for name in &names {
            for path in edit::clear_name(&before, &after, name)? {
                cli::note(format_args!("Note: what '{name}' has saved stays in {}", shown(&path)));
            }
        }
    }
    sync_after_change(args, &store)
}

/// Changes the config under the lock, and brings the agents' files up to date.
pub fn edit_and_sync(
    args: &Args,
    edit: impl FnOnce(&mut Draft) -> manage::Result<()>,
) -> cli::Result {
    sync_after_change(args, &edit_config(args, edit)?)
}

/// Gives the lock, which the sync that follows must still hold.
pub fn edit_config(
    args: &Args,
    edit: impl FnOnce(&mut Draft) -> manage::Result<()>,
) -> cli::Result<Store> {
    let store = lock()?;
    let mut draft = Draft::open(&config_path(args)?)?;
    edit(&mut draft)?;
    draft.finish()?;
    show_notes(&draft.notes);
    draft.apply(&store, show_written)?;
    show_gains(&draft.gains);
    Ok(store)
}

pub fn trust(args: &Args) -> cli::Result {
    let config = match load_quietly(args) {
        Err(config::Error::NoFile(_)) => Err("there is no .twmcp.toml in this project")?,
        loaded => loaded?,
    };
    if args.has("revoke") {
        Review::revoke(&config)?;
        cli::note("This project is no longer trusted. Entries that were compiled from it stay");
        return Ok(());
    }
    let review = Review::of(&config)?;
    cli::print(&review.summary)?;
    if review.is_trusted {
        cli::note(format_args!("Already trusted: {}", shown(&review.path)));
        return Ok(());
    }
    prompt::confirm(args, &format!("Trust {}?", shown(&review.path)))?;
    review.accept()?;
    cli::note(format_args!(
        "Trusted: {}; `twmcp compile --all` gives agents its servers",
        shown(&review.path)
    ));
    Ok(())
}

pub fn edit(args: &Args) -> cli::Result {
    let path = config_path(args)?;
    if args.has("init") {
        edit::init(&path, &Roster::new(None, Side::local()?)?)?;
        cli::note(format_args!("Created: {}", shown(&path)));
    }
    let status = edit::open(&path)?;
    listing::warn_of_faults(args)?;
    Err(Failure::Exit(status))
}
