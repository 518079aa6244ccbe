//! The config and the side that a command line means.

use std::env;
use std::path::PathBuf;

use agents::Side;
use cli::Args;
use compile::Store;
use config::{Config, Error};

pub fn config_path(args: &Args) -> Result<PathBuf, Error> {
    let path = args.path("config").map_or_else(config::paths::default_config, Ok)?;
    // A shell leaves the `~` of `--config=~/file` alone.
    Ok(path.to_str().map_or(path.clone(), config::paths::untilde))
}

/// As seen from the current folder, with nothing said about trust.
pub fn load_quietly(args: &Args) -> Result<Config, Error> {
    let path = config_path(args)?;
    if args.has("verbose") {
        cli::note(format_args!("Config: {}", path.display()));
    }
    Config::find(args.has("config").then_some(&path), &env::current_dir()?)
}

pub fn load(args: &Args) -> Result<Config, Error> {
    let config = load_quietly(args)?;
    mention_trust(&config);
    Ok(config)
}

/// For a command that can do without a config.
pub fn load_optional(args: &Args) -> Result<Option<Config>, Error> {
    match load(args) {
        Err(Error::NoFile(_)) if !args.has("config") => Ok(None),
        loaded => loaded.map(Some),
    }
}

pub fn mention_trust(config: &Config) {
    if let Some(why) = config.untrusted() {
        cli::note(format_args!(
            "Note: {why}. Until then its servers are refused, and this project's files stay as they are"
        ));
    }
}

pub fn side(args: &Args) -> cli::Result<Side> {
    let windows = args.has("windows") || args.has("windows-home");
    Ok(if windows { agents::wsl::windows_side(args.path("windows-home"))? } else { Side::local()? })
}

/// The right to write. Take it before loading what is to be changed.
pub fn lock() -> Result<Store, Error> {
    let (store, finished) = manage::edit::lock()?;
    finished.iter().for_each(|words| cli::note(format_args!("Note: {words}")));
    Ok(store)
}

/// For a command whose result would lack a moved project's servers without a word.
pub fn mention_move(config: &Config) {
    let missing = manage::edit::missing_projects(config).unwrap_or_default();
    for it in missing.iter().filter(|it| it.is_likely_this) {
        cli::note(format_args!("Note: {}; `{}` takes its servers along", it.message, it.fix));
    }
}
