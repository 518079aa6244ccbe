//! What a README leaves in an entry: sample values, and the wrapper that Windows needs.

use agents::shell;
use compile::Notes;
use config::{Field, Server, secret};
use serde_json::Value;

/// Words that stand for the reader's own, between the separators of a path, address or key.
const STAND_INS: [&str; 8] =
    ["changeme", "yourname", "yourusername", "username", "placeholder", "xxx", "xxxx", "your"];

/// Names the values that may be samples. They stay, since `changeme` is some servers' real password.
/// What can only be a sample has become a variable when the entry was read.
pub fn note_samples(server: &Server, notes: &mut Notes) {
    let before = || format!("'{}' may have a README's sample in", server.name.escape_debug());
    server.clone().each_value(|field, label, value| {
        if may_be_sample(label, value) {
            let is_shown = field == Field::Arg && secret::suspect(label, value).is_empty();
            let place = [is_shown.then_some(&**value), Some(label), Some(field.key())];
            let place = place.into_iter().flatten().find(|it| !it.is_empty()).unwrap_or_default();
            notes.list(before(), place, "; `twmcp edit` lets you put yours there");
        }
    });
}

fn may_be_sample(label: &str, value: &str) -> bool {
    let lower = value.to_lowercase().replace('\\', "/");
    let words = Vec::from_iter(lower.split(|c: char| !c.is_alphanumeric()));
    let is_flag = lower.starts_with('-') && !lower.contains('=');
    let text = lower.split_once('=').filter(|_| lower.starts_with('-')).map_or(&*lower, |it| it.1);
    let is_bracketed = lower.split_once('<').is_some_and(|(_, rest)| {
        rest.split_once('>')
            .is_some_and(|(it, _)| it.chars().all(|c| c.is_alphabetic() || " _-".contains(c)))
    });
    let is_password = |it: &secret::Credential| {
        ["password", "pass", "secret"].contains(&&value[it.range.clone()])
    };
    is_bracketed
        || !is_flag && text.split(['/', ':', '@', '.', '_', '-']).any(|it| STAND_INS.contains(&it))
        || words.windows(2).any(|it| matches!(it, ["path", "to"] | ["change", "me"]))
        || secret::find(label, value).iter().any(is_password)
}

/// `cmd /c npx …` without its wrapper, which only Windows has and needs. `None` for any other entry.
pub fn without_cmd(entry: &Value) -> Option<Value> {
    let listed = |key| entry[key].as_array().into_iter().flatten().cloned();
    let line = entry["command"].as_str().into_iter().flat_map(str::split_whitespace);
    let mut words = line.map(Value::from).chain(listed("command")).chain(listed("args"));
    let program = words.next()?.as_str()?.to_lowercase();
    // Within WSL, that is how one asks for a Windows program.
    let runs_here = cfg!(windows)
        || program.ends_with(".exe")
            && std::env::var_os("WSL_DISTRO_NAME").is_some()
            && !program.contains('\\');
    if runs_here || !["cmd", "cmd.exe"].contains(&program.rsplit('\\').next()?) {
        return None;
    }
    let is = |word: &Value, flags: &[&str]| {
        word.as_str().is_some_and(|it| flags.contains(&&*it.to_lowercase()))
    };
    words.find(|word| !is(word, &["/d", "/s", "/q"])).filter(|word| is(word, &["/c", "/k"]))?;
    let mut words = Vec::from_iter(words);
    if let [Value::String(line)] = &words[..] {
        let [command] = &shell::commands(line).ok().filter(|_| !line.contains('\\'))?[..] else {
            return None;
        };
        words = command.words.iter().map(|it| it.as_str().into()).collect();
    }
    if words.iter().any(|word| is(word, &["&&", "&", "|", ">"])) {
        return None;
    }
    let (command, args) = words.split_first()?;
    let command = command.as_str()?;
    let mut entry = entry.clone();
    entry["command"] = command.strip_suffix(".cmd").unwrap_or(command).into();
    entry["args"] = args.into();
    Some(entry)
}
