//! `sandbox`.

use cli::{Args, Failure};
use config::Sandbox;
use manage::{Confinement, edit};

use crate::changing::edit_and_sync;
use crate::loading::load_quietly;

pub fn sandbox(args: &Args) -> cli::Result {
    let (name, scope) = (&args.operands()?[0], args.value("scope")?);
    let (read, write, hosts) = (args.values("read")?, args.values("write")?, args.values("host")?);
    let more = Sandbox { read, write, hosts };
    let (is_off, has_grants) = (args.has("off"), more != Sandbox::default());
    if is_off && has_grants {
        return Err(Failure::Usage("--off takes no --host, --read or --write".into()));
    }
    let is_on = load_quietly(args)?.is_sandboxed(name, None);
    // A mere look at a sandbox changes no file.
    if is_off || has_grants || scope.is_some() || !is_on {
        edit_and_sync(args, |draft| edit::sandbox(draft, name, scope, (!is_off).then_some(more)))?;
    }
    let Confinement { lines, notes } = Confinement::of(&load_quietly(args)?, name)?;
    cli::print(lines.join("\n") + "\n")?;
    notes.iter().for_each(|note| cli::note(format_args!("Note: {note}")));
    Ok(())
}
