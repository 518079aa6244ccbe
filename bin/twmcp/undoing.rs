//! `restore` and `uninstall`.

use agents::{Roster, Side};
use cli::{Args, Failure};
use compile::{History, Plan, Request, shown};
use config::text::{count, shell_word};
use config::{Config, Error};

use crate::loading::{load, load_optional, lock, side};
use crate::{prompt, report};

pub fn restore(args: &Args) -> cli::Result {
    let operands = args.operands()?;
    match (args.has("forget"), operands.is_empty()) {
        (true, true) if !args.has("list") => return forget(),
        (true, _) => Err(Failure::Usage("--forget deletes every backup, and goes alone".into()))?,
        (false, true) => Err(Failure::Usage("restore needs AGENT".into()))?,
        (false, false) => {}
    }
    let steps =
        operands.get(1).map_or(Some(1), |steps| steps.parse::<usize>().ok().filter(|&it| it > 0));
    let steps = steps.ok_or(Failure::Usage("N counts changes, from 1".into()))?;
    let config = load_optional(args)?;
    let roster = Roster::new(config.as_ref(), side(args)?)?;
    let store = (!args.has("list")).then(lock).transpose()?;
    let history = History::of(&roster, roster.find(&operands[0])?, args.value("scope")?)?;
    let Some(store) = store else {
        for (run, steps) in history.runs.iter().zip(1..) {
            for backup in run {
                let copy =
                    if backup.is_absent() { "did not exist".into() } else { shown(&backup.path) };
                cli::print(format_args!(
                    "{steps:>2}  {}  {} ago  {copy}\n",
                    shown(&backup.file),
                    backup.age()
                ))?;
            }
        }
        return Ok(());
    };
    let files = Vec::from_iter(history.files().map(shown)).join(" or ");
    for backup in history.runs.get(steps - 1).ok_or(format!("no such backup of {files}"))? {
        let verb = match history.restore(&store, backup, args.has("whole"))?.written {
            true if backup.file.exists() => "Restored",
            true => "Removed",
            false => "Unchanged",
        };
        cli::note(format_args!("{verb}: {}", shown(&backup.file)));
    }
    Ok(())
}

fn forget() -> cli::Result {
    let deleted = lock()?.forget_backups()?;
    cli::note(format_args!("Deleted {}", count(deleted, "backup")));
    Ok(())
}

pub fn uninstall(args: &Args) -> cli::Result {
    let store = lock()?;
    let config = match load(args) {
        // The entries of a config that was deleted can still be taken back, if it is named.
        Err(Error::NoFile(path)) if args.has("config") => Config::parse(&path, "")?,
        loaded => loaded?,
    };
    let roster = Roster::new(Some(&config), Side::local()?)?;
    let agent = args.operands()?.pop().map(|name| roster.find(&name)).transpose()?;
    let mut plan = Plan::make(&config, &roster, &Request::Uninstall(agent), Some(&store))?;
    report::show_notes(&std::mem::take(&mut plan.notes));
    let changed = Vec::from_iter(plan.files.iter().filter(|file| file.change().alters_text()));
    for file in &changed {
        let verb = if file.change().after.is_some() { "change" } else { "remove" };
        cli::note(format_args!(
            "Will {verb}: {}{}",
            report::label(file, true),
            report::summary(file)
        ));
    }
    let mut again = "twmcp uninstall".to_owned();
    again.extend(agent.map(|it| format!(" {}", shell_word(it.name()))));
    if args.has("config") {
        again += &format!(" --config {}", shell_word(&config.path().to_string_lossy()));
    }
    let note = |note: String| cli::note(format_args!("Note: {note}"));
    for file in changed.iter().map(|it| it.change()).filter(|it| it.holds_secrets()) {
        note(format!("{} will hold secrets in clear text", shown(&file.path)));
    }
    if !changed.is_empty() && packages::any_is_locked(&config) {
        note("locks stop applying, so npx and uvx will run whatever was published last".into());
    }
    if plan.has_jobs {
        packages::empty_after_return(&again).into_iter().for_each(note);
        if changed.is_empty() {
            cli::note("No file changes; twmcp will only forget the entries that it adopted");
        }
        prompt::confirm(args, "Go ahead?")?;
    } else {
        cli::note("twmcp has nothing to take back");
    }
    // The entries that come back start npx again.
    let returned = packages::return_all(&again);
    let applied = report::apply(plan, &store, true);
    returned.into_iter().for_each(note);
    applied
}
