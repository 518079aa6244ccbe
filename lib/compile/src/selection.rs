//! Which of the config's servers to compile.

use agents::Compatibility;
use config::{Config, did_you_mean};

use crate::Result;
pub use crate::record::Selector;

pub fn all(config: &Config) -> Result<Selector> {
    if config.server_names().len() == 0
        && Compatibility::of(Some(config)).refuses_empty_config
        && config.known_projects().is_empty()
    {
        Err(format!(
            "{} defines no servers; add one with `twmcp add`, or clear an agent with --select none",
            config.path().display()
        ))?;
    }
    Ok(Selector::All)
}

/// Names between commas, or `none`.
pub fn named(config: &Config, list: &str) -> Result<Selector> {
    let names: Vec<_> = list.split(',').map(str::trim).filter(|name| !name.is_empty()).collect();
    match names[..] {
        [] => Err("--select needs server names, or none".to_owned())?,
        ["none"] => return Ok(Selector::Names(Vec::new())),
        _ if names.contains(&"none") => {
            Err("--select none cannot be combined with names".to_owned())?
        }
        _ => check_known(config, names.iter().copied())?,
    }
    if let Some(why) = config.untrusted().filter(|_| names.iter().any(|it| config.is_refused(it))) {
        Err(why)?;
    }
    Ok(Selector::Names(names.into_iter().map(str::to_owned).collect()))
}

/// A profile may name a server that only some project has.
pub fn profile(config: &Config, name: &str) -> Result<Selector> {
    let mut missing = members(config, name)?.to_vec();
    missing.retain(|server| !config.has_server(server));
    for project in if missing.is_empty() { Default::default() } else { config.known_projects() } {
        if let Ok(there) = config.in_folder(&project) {
            missing.retain(|server| !there.has_server(server));
        }
    }
    check_known(config, missing.iter().map(String::as_str))
        .map_err(|unknown| config.error_at(&["profiles", name], unknown))?;
    Ok(Selector::Profile(name.into()))
}

/// The names that a selector lists, or `None` for all.
pub fn names<'a>(config: &'a Config, selector: &'a Selector) -> Result<Option<&'a [String]>> {
    Ok(match selector {
        Selector::All => None,
        Selector::Names(names) | Selector::Adopted(names) => Some(names),
        Selector::Profile(profile) => Some(members(config, profile)?),
    })
}

fn members<'a>(config: &'a Config, name: &str) -> Result<&'a [String]> {
    let Some((_, servers)) = config.profiles().iter().find(|(known, _)| known == name) else {
        let names: Vec<_> = config.profiles().iter().map(|(name, _)| name.as_str()).collect();
        let hint = did_you_mean(name, names.iter().copied());
        let available = if names.is_empty() { "none".into() } else { names.join(", ") };
        return Err(format!("unknown profile '{name}'{hint} (available: {available})").into());
    };
    Ok(servers)
}

fn check_known<'a>(
    config: &Config,
    names: impl Iterator<Item = &'a str>,
) -> std::result::Result<(), String> {
    let unknown = names.filter(|name| !config.has_server(name)).take(10);
    let unknown: Vec<_> = unknown.map(|name| config.unknown_server(name).to_string()).collect();
    if unknown.is_empty() { Ok(()) } else { Err(unknown.join("\n")) }
}
