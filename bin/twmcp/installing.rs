//! Locking, which needs the network and so is `wmcp`'s work.

use std::process::Command;

use config::{Config, Layer};
use packages::{Package, TEAM_LOCKS};

/// Runs `wmcp install`, which speaks for itself. Returns whether it succeeded for every server.
pub fn install(config: &Config, args: &[&str]) -> cli::Result<bool> {
    let mut wmcp = Command::new(compile::route::wmcp_path(config)?);
    wmcp.arg("install");
    // A team's file can do without the user's.
    if config.path().exists() {
        wmcp.arg("--config").arg(config.path());
    }
    Ok(wmcp.args(args).status()?.success())
}

/// Once any server is locked, so is each new one. One that cannot be is still added.
pub fn lock_new(config: &Config, layer: Layer, names: &[String]) -> cli::Result {
    let is_package = |name: &&str| Package::named(config, name, None).is_some();
    let names = Vec::from_iter(names.iter().map(String::as_str).filter(is_package));
    if names.is_empty() || !packages::any_is_locked(config) {
        return Ok(());
    }
    let has_team_locks = config.project().is_some_and(|root| root.join(TEAM_LOCKS).exists());
    let scope = if layer == Layer::Team && has_team_locks { "project" } else { "user" };
    if !install(config, &[&["--scope", scope, "--"], &names[..]].concat())? {
        cli::note("Warning: what is not locked runs as it is written; `wmcp install` tries again");
    }
    Ok(())
}
