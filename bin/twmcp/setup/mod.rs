//! `setup`: its questions, and the order of its steps.

mod text;

use cli::Args;
use compile::shown;
use manage::edit::Draft;
use manage::setup::{self, CompileReport, Preview, Summary, Wmcp};
use manage::{Review, secrets};

use crate::loading::{config_path, load_quietly, lock};
use crate::prompt;
use crate::report::{fail_on, show_notes};

pub fn run(args: &Args) -> cli::Result {
    let preview = Preview::of(&config_path(args)?)?;
    let wmcp = Wmcp::find(&preview.config)?;
    let (locks, asks) = (!args.has("no-lock"), !args.has("yes") && prompt::has_terminal());
    let steps = text::steps(&preview, locks, asks);
    cli::print(text::preview(&preview, &steps))?;
    if args.has("dry-run") {
        return Ok(());
    }
    if !steps.is_empty() {
        prompt::confirm(args, "Go ahead?")?;
    }
    let answers = if asks { ask(args, preview)? } else { Vec::new() };

    let compiled = write(args, &answers)?;
    show_notes(&compiled.notes);
    let mut failures = compiled.failures.clone();
    let mut rows = |command| {
        wmcp.run(command).map_err(|error| failures.push(error.to_string())).unwrap_or_default()
    };
    let installs = if locks { rows("install") } else { Vec::new() };
    let checks = rows("check");

    let config = load_quietly(args)?;
    let summary = Summary::of(&config, &compiled, &installs, &checks)?;
    cli::print(text::summary(&summary, &compiled, &config))?;
    fail_on(&failures)
}

/// Offers the team's file for trust, and gives the values that are typed for missing variables.
/// It comes before the lock, which would keep every other twmcp waiting for the answers.
fn ask(args: &Args, mut preview: Preview) -> cli::Result<Vec<(String, String)>> {
    if let Some(path) = &preview.untrusted {
        let review = Review::of(&preview.config)?;
        cli::print(format_args!("\n{}", review.summary))?;
        if prompt::agrees(&format!("Trust {}?", shown(path)))? {
            review.accept()?;
            preview = Preview::of(&config_path(args)?)?;
        }
    }
    let mut answers = Vec::new();
    for name in preview.missing_variables {
        answers.extend(prompt::secret(&name)?.map(|value| (name, value)));
    }
    Ok(answers)
}

/// The config first, so that no entry ever names a server that wmcp cannot find.
fn write(args: &Args, answers: &[(String, String)]) -> cli::Result<CompileReport> {
    let (path, store) = (config_path(args)?, lock()?);
    let import = setup::plan_import(&path)?;
    import.apply(&store, |_, _| {})?;
    for (name, value) in answers {
        let mut draft = Draft::open(&path)?;
        secrets::set(&mut draft, name, value, None)?;
        draft.finish()?;
        draft.apply(&store, |_, _| {})?;
    }
    let mut compiled = setup::compile(&load_quietly(args)?, &store)?;
    // A file that the import could not read has failed the compile too.
    if compiled.failures.is_empty() {
        compiled.failures = import.failures;
    }
    Ok(compiled)
}
