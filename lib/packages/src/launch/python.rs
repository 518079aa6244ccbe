//! `uvx`, `uv tool run` and `pipx run`.

use super::{Launch, Launcher, NO_PACKAGE, NOT_IN_A_REGISTRY, Spec, Unlockable, Word, Words};

/// They only steer chatter and caching.
const IDLE_SWITCHES: &[&str] = &[
    "-q",
    "-qq",
    "--quiet",
    "-v",
    "--verbose",
    "--no-progress",
    "--isolated",
    "-n",
    "--no-cache",
    "--refresh",
    "--reinstall",
    "-U",
    "--upgrade",
    "--no-build",
];
const IDLE_OPTIONS: &[&str] =
    &["--color", "--link-mode", "--refresh-package", "--reinstall-package", "--upgrade-package"];
/// Each with the variable that uv reads in its place.
const SWITCHES: &[(&str, &str)] = &[
    ("--native-tls", "UV_NATIVE_TLS"),
    ("--system-certs", "UV_SYSTEM_CERTS"),
    ("--no-config", "UV_NO_CONFIG"),
    ("--managed-python", "UV_MANAGED_PYTHON"),
    ("--no-managed-python", "UV_NO_MANAGED_PYTHON"),
];
const OPTIONS: &[(&str, &str)] = &[
    ("--index", "UV_INDEX"),
    ("--default-index", "UV_DEFAULT_INDEX"),
    ("-i", "UV_INDEX_URL"),
    ("--index-url", "UV_INDEX_URL"),
    ("--extra-index-url", "UV_EXTRA_INDEX_URL"),
    ("--index-strategy", "UV_INDEX_STRATEGY"),
    ("--keyring-provider", "UV_KEYRING_PROVIDER"),
    ("--allow-insecure-host", "UV_INSECURE_HOST"),
    ("--prerelease", "UV_PRERELEASE"),
    ("--python-preference", "UV_PYTHON_PREFERENCE"),
    ("--cache-dir", "UV_CACHE_DIR"),
];

pub fn parse(launcher: Launcher, args: &[String]) -> Result<Launch, Unlockable> {
    let (mut launch, mut words) = (Launch::new(launcher), Words(args.iter()));
    let variable = |table: &[(&str, &'static str)], flag| {
        table.iter().find(|(name, _)| *name == flag).map(|(_, variable)| *variable)
    };
    let (mut from, mut others) = (None, Vec::new());
    let command = loop {
        let (flag, joined) = match words.next().ok_or(NO_PACKAGE)? {
            Word::EndOfFlags => break words.0.next().ok_or(NO_PACKAGE)?.as_str(),
            Word::Operand(command) => break command,
            Word::Flag(flag, joined) => (flag, joined),
        };
        let mut value = || words.value(flag, joined);
        match (flag, variable(SWITCHES, flag), variable(OPTIONS, flag)) {
            ("--from" | "--spec", ..) => from = Some(value()?),
            ("-w" | "--with", ..) => others.extend(split_list(&value()?)),
            ("-p" | "--python", ..) => launch.python = Some(value()?),
            (_, Some(variable), _) => launch.settings.push((variable.into(), "1".into())),
            (_, _, Some(variable)) => add_setting(&mut launch, variable, value()?),
            _ if IDLE_OPTIONS.contains(&flag) => drop(value()?),
            _ if IDLE_SWITCHES.contains(&flag) => {}
            _ => return Err(super::unknown(flag)),
        }
    };
    if from.is_none() && is_interpreter_or_script(command) {
        return Err("it runs Python or a script, not a package's program".into());
    }
    let program = if from.is_some() { command } else { split_name(command).0 };
    launch.program = Some(program.into());
    launch.typed = [from.unwrap_or(command.into())].into_iter().chain(others).collect();
    launch.specs = launch.typed.iter().map(|it| spec(it)).collect::<Result<_, _>>()?;
    launch.args = words.rest().collect();
    Ok(launch)
}

/// A variable holds the values of a repeated flag with spaces between them.
fn add_setting(launch: &mut Launch, variable: &str, value: String) {
    match launch.settings.iter_mut().find(|(name, _)| name == variable) {
        Some((_, earlier)) => *earlier += &format!(" {value}"),
        None => launch.settings.push((variable.into(), value)),
    }
}

fn is_interpreter_or_script(command: &str) -> bool {
    let name = split_name(command).0;
    let is_version = |rest: &str| rest.chars().all(|c| c.is_ascii_digit() || c == '.');
    name.ends_with(".py")
        || ["python", "cpython", "pypy"]
            .iter()
            .any(|it| name.strip_prefix(it).is_some_and(is_version))
}

/// A comma also parts extras and the bounds of one range.
fn split_list(list: &str) -> Vec<String> {
    let mut items: Vec<String> = Vec::new();
    for part in list.split(',').map(str::trim).filter(|part| !part.is_empty()) {
        let is_open = |item: &String| item.contains('[') && !item.contains(']');
        match items.last_mut() {
            Some(item) if is_open(item) || part.starts_with(['<', '>', '=', '!', '~']) => {
                *item += &format!(",{part}");
            }
            _ => items.push(part.into()),
        }
    }
    items
}

fn split_name(text: &str) -> (&str, &str) {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    text.split_at(text.find(|c| !is_in_name(c)).unwrap_or(text.len()))
}

/// As PEP 503 spells it.
pub fn normal_name(name: &str) -> String {
    let words = name.split(['-', '_', '.']).filter(|word| !word.is_empty());
    Vec::from_iter(words).join("-").to_ascii_lowercase()
}

pub fn spec(text: &str) -> Result<Spec, Unlockable> {
    let (name, rest) = split_name(text.trim());
    let rest = rest.replace(' ', "");
    let constraint = match rest.split_once('@') {
        Some((extras, "latest")) => extras.to_owned(),
        Some((extras, version)) if version.starts_with(|c: char| c.is_ascii_digit()) => {
            format!("{extras}=={version}")
        }
        _ => rest,
    };
    let is_constraint = (constraint.is_empty()
        || constraint.starts_with(['[', '<', '>', '=', '!', '~']))
        && constraint.chars().all(|c| c.is_ascii_alphanumeric() || "-._+[],<>=!~*".contains(c));
    let is_archive =
        [".whl", ".tar.gz", ".zip"].iter().any(|it| name.ends_with(it) || constraint.ends_with(it));
    if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !is_constraint || is_archive {
        return Err(NOT_IN_A_REGISTRY.into());
    }
    Ok(Spec { name: normal_name(name), constraint })
}
