//! `secret set`, `list`, `remove` and `move`.

use std::io::{IsTerminal, Read, stdin};

use cli::{Args, Failure};
use compile::Repeat;
use manage::secrets;
use serde_json::json;

use crate::changing::{edit_and_sync, edit_config};
use crate::compiling::sync_after_change_with;
use crate::loading::{load, load_quietly};
use crate::{listing, prompt};

const MOST_BYTES: u64 = 1 << 20;

pub fn run(args: &Args) -> cli::Result {
    let (operands, scope) = (args.operands()?, args.value("scope")?);
    // No message quotes an operand, which may be a value.
    match Vec::from_iter(operands.iter().map(String::as_str))[..] {
        ["list"] => list(args),
        ["set", name] => {
            secrets::check_name(name)?;
            let value = value_for(name)?;
            edit_and_sync(args, |draft| secrets::set(draft, name, &value, scope))
        }
        ["set", _, ..] => Err("a value on the command line would reach your shell's history; \
                               leave it out to be asked, or pipe it in"
            .into()),
        ["remove", name] => {
            load_quietly(args)?;
            let store = edit_config(args, |draft| secrets::remove(draft, name, scope))?;
            let how = Repeat { removed_variable: Some(name.into()), ..Repeat::default() };
            sync_after_change_with(args, &store, how)
        }
        ["move", server] => edit_and_sync(args, |draft| secrets::move_out(draft, server)),
        _ => Err(Failure::Usage(
            "'secret' takes `set NAME`, `list`, `remove NAME` or `move SERVER`".into(),
        )),
    }
}

fn list(args: &Args) -> cli::Result {
    let mut rows = Vec::new();
    for (name, sources) in secrets::list(&load(args)?) {
        for (source, servers) in sources {
            rows.push(json!({"name": name, "source": source.to_string(), "servers": servers}));
        }
    }
    listing::print(args, &["Variable", "Source", "Servers"], rows)
}

fn value_for(name: &str) -> cli::Result<String> {
    let value = if stdin().is_terminal() { prompt::secret(name)? } else { piped()? };
    Ok(value.ok_or(format!("no value for {name}, so nothing was changed"))?)
}

/// Without the line end that `echo` or an editor adds.
fn piped() -> cli::Result<Option<String>> {
    let mut bytes = Vec::new();
    stdin().take(MOST_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MOST_BYTES {
        Err("the value is larger than 1 MiB")?;
    }
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or("the value is not UTF-8 text")?;
    let value = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    Ok((!value.is_empty()).then(|| value.into()))
}
