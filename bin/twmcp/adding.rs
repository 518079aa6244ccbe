//! `add`.

use std::io::{read_to_string, stdin};

use cli::{Args, Failure};
use compile::Notes;
use manage::edit::{self, Addition, Draft, Typed};

use crate::changing::edit_and_sync;
use crate::loading::{config_path, load_quietly};
use crate::report::show_notes;
use crate::{installing, prompt};

pub fn add(args: &Args) -> cli::Result {
    let mut addition = addition(args)?;
    addition.layer = args.value("scope")?.unwrap_or(addition.layer);
    // Before the lock, which would keep every other twmcp waiting for the answer.
    for name in addition.check(&Draft::open(&config_path(args)?)?.config)? {
        addition.answers.extend(prompt::secret(&name)?.map(|value| (name, value)));
    }
    let (layer, names) = (addition.layer, addition.names());
    edit_and_sync(args, |draft| edit::add(draft, addition))?;
    installing::lock_new(&load_quietly(args)?, layer, &names)
}

fn addition(args: &Args) -> cli::Result<Addition> {
    let mut words = args.operands()?;
    let name = words.remove(0);
    let (env, headers) = (args.values("env")?, args.values::<String>("header")?);
    let is_piped = words == ["-"] || name == "-" && words.is_empty();
    if !is_piped {
        let mut typed =
            Typed { words, transport: args.value("transport")?, env, ..Typed::default() };
        headers.iter().try_for_each(|line| typed.add_header(line))?;
        let entry = typed.entry(&name).map_err(|why| Failure::Usage(why.into()))?;
        return Ok(Addition::typed(&name, entry)?);
    }
    if !env.is_empty() || !headers.is_empty() {
        return Err(Failure::Usage("--env and --header do not go with -".into()));
    }
    let (name, mut notes) = ((!words.is_empty()).then_some(&*name), Notes::default());
    let addition = Addition::pasted(name, &read_to_string(stdin())?, &mut notes)?;
    show_notes(&notes);
    Ok(addition)
}
