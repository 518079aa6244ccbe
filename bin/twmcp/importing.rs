//! `import` and `extract`.

use std::path::Path;

use cli::Args;
use compile::import::{self, Import};
use compile::{Notes, Store, shown};

use crate::{config_path, fail_on, show_notes, show_outcome};

pub fn import(args: &Args) -> cli::Result {
    let store = (!args.has("dry-run")).then(Store::lock).transpose()?;
    let import = Import::plan(&config_path(args)?, &args.operands()?)?;
    show_notes(&import.notes);
    match &store {
        Some(store) => import.apply(store, |change, outcome| {
            show_outcome("Written", &shown(&change.path), &change.path, &outcome);
        })?,
        None => cli::print(&import.additions)?,
    }
    for (what, names) in
        [("New servers", &import.servers), ("New in the env_file", &import.variables)]
    {
        if !names.is_empty() {
            cli::note(format_args!("{what}: {}", names.join(", ")));
        }
    }
    if import.additions.is_empty() {
        cli::note("Nothing new to import");
    }
    fail_on(&import.failures)
}

pub fn extract(args: &Args) -> cli::Result {
    let mut notes = Notes::default();
    let extracted = import::extract(Path::new(&args.raw_operands[0]), &mut notes);
    show_notes(&notes);
    cli::print(extracted?)
}
