//! Carries out a plan or compares it, and says what happened.

use cli::{Args, Failure};
use compile::{Change, FilePlan, Notes, Outcome, Plan, Store, shown};
use config::Config;
use manage::edit::Gains;

pub fn apply(plan: Plan, store: &Store, names_agents: bool) -> cli::Result {
    show_notes(&plan.notes);
    let mut failures = plan.failures.clone();
    let applied = plan.apply(store, |file, outcome| match outcome {
        Ok(outcome) => {
            show_notes(&file.notes);
            let label = label(file, names_agents);
            if outcome.written {
                let verb = if file.change().after.is_some() { "Written" } else { "Removed" };
                cli::note(format_args!("{verb}: {label}{}", summary(file)));
            } else if file.is_asked_for {
                cli::note(format_args!("Unchanged: {label}"));
            }
            show_guards(file.change(), &outcome);
        }
        Err(error) => failures.push(format!("{}: {error}", file.agents.join(", "))),
    });
    failures.extend(applied.err().map(|error| error.to_string()));
    fail_on(&failures)
}

/// Shows the notes of a plan that is not applied. Gives all that applying it would fail with.
pub fn predict(plan: &Plan) -> Vec<String> {
    show_notes(&plan.notes);
    let mut failures = plan.failures.clone();
    for file in &plan.files {
        show_notes(&file.notes);
        failures.extend(
            file.change().refusal.iter().map(|it| format!("{}: {it}", file.agents.join(", "))),
        );
    }
    failures
}

/// `--diff` and `--check`.
pub fn compare(args: &Args, plan: &Plan, config: &Config, names_agents: bool) -> cli::Result {
    let failures = predict(plan);
    let printed =
        if args.has("diff") { cli::print(compile::diff(&plan.files, config)?) } else { Ok(()) };
    let drifted =
        plan.files.iter().filter(|it| it.change().alters_text() || it.change().is_exposed());
    let drifted: Vec<_> = drifted.filter(|_| args.has("check")).collect();
    for file in &drifted {
        let how = if file.change().alters_text() { "Out of date" } else { "Readable by others" };
        cli::note(format_args!("{how}: {}{}", label(file, names_agents), summary(file)));
    }
    fail_on(&failures)?;
    if drifted.is_empty() { printed } else { Err(Failure::Exit(1)) }
}

pub fn label(file: &FilePlan, names_agents: bool) -> String {
    let path = shown(&file.change().path);
    if names_agents { format!("{} → {path}", file.agents.join(", ")) } else { path }
}

pub fn summary(file: &FilePlan) -> String {
    Some(file.summary())
        .filter(|it| !it.is_empty())
        .map(|it| format!(" ({it})"))
        .unwrap_or_default()
}

/// For a file of the config.
pub fn show_written(change: &Change, outcome: Outcome) {
    cli::note(format_args!("Written: {}", shown(&change.path)));
    show_guards(change, &outcome);
}

pub fn show_gains(gains: &Gains) {
    for (place, names) in &gains.servers {
        cli::note(format_args!("New servers{place}: {}", names.join(", ")));
    }
    if !gains.variables.is_empty() {
        cli::note(format_args!("New in the env_file: {}", gains.variables.join(", ")));
    }
}

fn show_guards(change: &Change, outcome: &Outcome) {
    let path = shown(&change.path);
    if outcome.made_private {
        cli::note(format_args!("Note: {path} holds secrets, so its mode is now 0600"));
    }
    if let Some(list) = &outcome.excluded_in {
        let what = if change.holds_secrets() { "secrets" } else { "entries for you alone" };
        cli::note(format_args!("Note: {path} holds {what}, so it was added to {}", shown(list)));
    }
}

pub fn show_notes(notes: &Notes) {
    notes.lines().for_each(|line| cli::note(format_args!("Note: {line}")));
}

pub fn fail_on(failures: &[String]) -> cli::Result {
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\ntwmcp: ").into()) }
}
