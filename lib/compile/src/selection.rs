//! Which of the config's servers to compile. Every selection is in the config's order.

use std::collections::HashSet;

use config::{Config, did_you_mean};

use crate::Result;

pub fn all(config: &Config) -> Result<Vec<&str>> {
    match Vec::from_iter(config.server_names()) {
        names if names.is_empty() => Err(format!(
            "{} defines no servers; add a [servers.NAME] table, or clear an agent with --select none",
            config.path().display()
        ))?,
        names => Ok(names),
    }
}

/// Names between commas, or `none`.
pub fn named<'a>(config: &'a Config, list: &str) -> Result<Vec<&'a str>> {
    let names: Vec<_> = list.split(',').map(str::trim).filter(|name| !name.is_empty()).collect();
    match names[..] {
        [] => Err("--select needs server names, or none".to_owned())?,
        ["none"] => Ok(Vec::new()),
        _ if names.contains(&"none") => {
            Err("--select none cannot be combined with names".to_owned())?
        }
        _ => ordered(config, &names).map_err(Into::into),
    }
}

pub fn profile<'a>(config: &'a Config, name: &str) -> Result<Vec<&'a str>> {
    let Some((_, servers)) = config.profiles().iter().find(|(known, _)| known == name) else {
        let names: Vec<_> = config.profiles().iter().map(|(name, _)| name.as_str()).collect();
        let hint = did_you_mean(name, names.iter().copied());
        let available = if names.is_empty() { "none".into() } else { names.join(", ") };
        return Err(format!("unknown profile '{name}'{hint} (available: {available})").into());
    };
    let names: Vec<_> = servers.iter().map(String::as_str).collect();
    ordered(config, &names).map_err(|unknown| config.error_at(&["profiles", name], unknown))
}

fn ordered<'a>(config: &'a Config, names: &[&str]) -> std::result::Result<Vec<&'a str>, String> {
    let unknown = names.iter().filter(|name| !config.has_server(name)).take(10);
    let unknown: Vec<_> = unknown.map(|name| config.unknown_server(name).to_string()).collect();
    if !unknown.is_empty() {
        return Err(unknown.join("\n"));
    }
    let names: HashSet<_> = names.iter().collect();
    Ok(config.server_names().filter(|name| names.contains(name)).collect())
}
