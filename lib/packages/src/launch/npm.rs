//! `npx`, `npm exec` and `pnpm dlx`.

use super::{Launch, Launcher, NO_PACKAGE, NOT_IN_A_REGISTRY, Spec, Unlockable, Word, Words};

/// They only steer questions, chatter and caching.
const IDLE_SWITCHES: &[&str] = &[
    "-y",
    "--y",
    "--yes",
    "-q",
    "--quiet",
    "-s",
    "--silent",
    "--no-audit",
    "--no-fund",
    "--no-progress",
    "--no-update-notifier",
    "--prefer-offline",
    "--prefer-online",
    "--ignore-scripts",
];

/// All that follows the first operand is the server's.
pub fn parse(launcher: Launcher, args: &[String]) -> Result<Launch, Unlockable> {
    read(launcher, args, false)
}

/// `npm exec` takes flags for itself as far as `--`.
pub fn parse_exec(args: &[String]) -> Result<Launch, Unlockable> {
    read(Launcher::Npx, args, true)
}

fn read(launcher: Launcher, args: &[String], flags_follow: bool) -> Result<Launch, Unlockable> {
    let (mut launch, mut words) = (Launch::new(launcher), Words(args.iter()));
    let mut operands = Vec::new();
    while flags_follow || operands.is_empty() {
        match words.next() {
            None | Some(Word::EndOfFlags) => break,
            Some(Word::Operand(operand)) => operands.push(operand.to_owned()),
            Some(Word::Flag(flag, None | Some("true"))) if IDLE_SWITCHES.contains(&flag) => {}
            // To `npm exec` it means `--parseable`.
            Some(Word::Flag("-p", _)) if flags_follow => return Err(super::unknown("-p")),
            Some(Word::Flag(flag, joined)) => {
                let mut value = || words.value(flag, joined);
                match flag {
                    "-p" | "--package" => launch.typed.push(value()?),
                    "--loglevel" | "--reporter" => drop(value()?),
                    "--node-options" => launch.env.push(("NODE_OPTIONS".into(), value()?)),
                    _ if is_setting(flag) => {
                        launch.settings.push((format!("npm_config_{}", &flag[2..]), value()?));
                    }
                    _ => return Err(super::unknown(flag)),
                }
            }
        }
    }
    let mut operands = operands.into_iter().chain(words.rest());
    let first = operands.next().ok_or(NO_PACKAGE)?;
    match launch.typed.is_empty() {
        true => launch.typed.push(first),
        false => launch.program = Some(first),
    }
    launch.specs = launch.typed.iter().map(|it| spec(it)).collect::<Result<_, _>>()?;
    launch.args = operands.collect();
    Ok(launch)
}

fn is_setting(flag: &str) -> bool {
    ["--registry", "--cache", "--userconfig"].contains(&flag)
        || flag.starts_with("--@") && flag.ends_with(":registry")
}

pub fn spec(text: &str) -> Result<Spec, Unlockable> {
    let at = text.char_indices().skip(1).find(|(_, c)| *c == '@').map_or(text.len(), |it| it.0);
    let (name, range) = (&text[..at], text.get(at + 1..).unwrap_or_default());
    let is_word = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_alphanumeric())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
    };
    let is_name = match name.strip_prefix('@') {
        Some(scoped) => scoped.split_once('/').is_some_and(|it| is_word(it.0) && is_word(it.1)),
        None => is_word(name),
    };
    let is_range = !range.starts_with('.')
        && range.chars().all(|c| c.is_ascii_alphanumeric() || "-._+^~<>=|* ".contains(c));
    let constraint = if matches!(range, "" | "latest") { "" } else { &text[at..] };
    let spec = Spec { name: name.into(), constraint: constraint.into() };
    // Judged as npm will be given it, which is without `@latest`.
    let given = spec.to_string().to_ascii_lowercase();
    let is_archive = [".tgz", ".tar.gz", ".tar"].iter().any(|it| given.ends_with(it));
    if !is_name || !is_range || is_archive {
        return Err(NOT_IN_A_REGISTRY.into());
    }
    Ok(spec)
}
