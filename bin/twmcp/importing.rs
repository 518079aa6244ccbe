//! `import` and `extract`.

use std::io::{read_to_string, stdin};
use std::path::Path;

use cli::Args;
use compile::Notes;
use manage::edit::Draft;
use manage::import::{self, Import, Sources};

use crate::changing::edit_and_sync;
use crate::loading::{config_path, load, lock, mention_trust, side};
use crate::report::{fail_on, show_gains, show_notes, show_written};

pub fn import(args: &Args) -> cli::Result {
    if args.has("rules") {
        return import_rules(args);
    }
    let operands = args.operands()?;
    let piped =
        if operands.iter().any(|it| it == "-") { read_to_string(stdin())? } else { String::new() };
    let store = (!args.has("dry-run")).then(lock).transpose()?;
    let draft = Draft::open(&config_path(args)?)?;
    let sources =
        Sources { operands, piped, names: args.values("select")?, scope: args.value("scope")? };
    let import = Import::plan(draft, &sources, side(args)?)?;
    let Draft { config, notes, gains, .. } = &import.draft;
    show_notes(notes);
    show_notes(&import.tracked);
    match &store {
        Some(store) => {
            import.apply(store, show_written)?;
            show_gains(gains);
            load(args)?;
        }
        None => {
            mention_trust(config);
            cli::print(&gains.tables)?;
            show_gains(gains);
        }
    }
    if gains.tables.is_empty() {
        cli::note("Nothing new to import");
    }
    fail_on(&import.failures)
}

fn import_rules(args: &Args) -> cli::Result {
    let (agents, scope, side) = (args.operands()?, args.value("scope")?, side(args)?);
    let edit = |draft: &mut Draft| import::rules::import_only(draft, &agents, scope, side);
    if !args.has("dry-run") {
        return edit_and_sync(args, edit);
    }
    let mut draft = Draft::open(&config_path(args)?)?;
    edit(&mut draft)?;
    show_notes(&draft.notes);
    cli::print(&draft.gains.tables)
}

pub fn extract(args: &Args) -> cli::Result {
    let mut notes = Notes::default();
    let extracted = import::extract(Path::new(&args.raw_operands[0]), &mut notes);
    show_notes(&notes);
    cli::print(extracted?)
}
