//! npm, always in a folder of ours, so that no repository's `.npmrc` or `node_modules` steers it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use config::files;
use serde_json::Value;

use super::{Manager, checked, write};
use crate::launch::{Launcher, Spec};
use crate::runtime::Node;
use crate::store::read_json;
use crate::{Lock, Result, fail};

/// What must hold whatever the user's own `.npmrc` says. As variables they also reach any npm that
/// npm starts, and one that is too old for a setting passes over it.
const SETTINGS: &[(&str, &str)] = &[
    ("allow_git", "none"),
    ("allow_remote", "none"),
    ("audit", "false"),
    ("bin_links", "true"),
    ("dry_run", "false"),
    // By default it waits 70 seconds for a registry that is down.
    ("fetch_retry_maxtimeout", "2000"),
    ("fetch_retry_mintimeout", "500"),
    ("fund", "false"),
    // Before `allow-git`, this is what keeps npm from cloning a dependency and building it.
    ("git", "git-dependencies-cannot-be-locked"),
    ("global", "false"),
    ("install_strategy", "hoisted"),
    ("legacy_peer_deps", "false"),
    ("lockfile_version", "3"),
    ("loglevel", "error"),
    ("omit_lockfile_registry_resolved", "true"),
    ("package_lock", "true"),
    ("package_lock_only", "false"),
    ("save", "true"),
    ("update_notifier", "false"),
];
/// What counts of a project's `.npmrc`, beside scopes and credentials. Trust does not cover that
/// file, and other keys can name programs to run.
const PROJECT_KEYS: &[&str] =
    &["registry", "ca", "ca[]", "cafile", "strict-ssl", "proxy", "https-proxy", "noproxy"];
const SECONDS_A_DAY: f64 = 86_400.0;

pub struct Folders {
    pub cache: PathBuf,
    global: PathBuf,
}

pub fn resolve(
    manager: &Manager,
    node: &Node,
    cutoff: Option<&str>,
    folder: &Path,
) -> Result<Lock> {
    write(&folder.join("package.json"), r#"{"name":"server"}"#)?;
    let mut args = Vec::from(["install", "--package-lock-only", "--save-exact"].map(String::from));
    args.extend(saving_as_dependencies(manager, node, folder)?);
    args.extend(manager.launch.specs.iter().map(Spec::to_string));
    let run = |limit: Option<String>| {
        run(manager, node, folder, &Vec::from_iter(args.iter().cloned().chain(limit)), false)
    };
    match cutoff {
        Some(cutoff) => with_cutoff(cutoff, manager.package.min_release_age, |it| run(Some(it)))?,
        None => run(None)?,
    };
    let text = files::read_text(&folder.join("package-lock.json"))?;
    let lock = checked(Lock::new(manager.launch, &text, None))?;
    if cutoff.is_some() {
        check_dates(manager, node, &lock, folder)?;
    }
    Ok(lock)
}

/// Switches off whichever other kind the user has chosen. npm 11 refuses `--save-prod` beside such
/// a setting, and any two of them, even if they are false.
fn saving_as_dependencies(manager: &Manager, node: &Node, folder: &Path) -> Result<Vec<String>> {
    let args = ["config", "get", "save-dev", "save-optional", "save-peer"];
    let answer = run(manager, node, folder, &args, false)?;
    let chosen = answer.lines().filter_map(|line| line.strip_suffix("=true"));
    Ok(chosen.map(|key| format!("--no-{key}")).collect())
}

/// npm 11.10 and some after it refuse `--before` if the user has set `min-release-age`.
fn with_cutoff(
    date: &str,
    age: Duration,
    run: impl Fn(String) -> Result<String>,
) -> Result<String> {
    match run(format!("--before={date}")) {
        Err(error) if error.to_string().contains("cannot be provided when using --before") => {
            run(format!("--min-release-age={}", age.as_secs_f64() / SECONDS_A_DAY))
        }
        other => other,
    }
}

/// npm takes a release without a date for an old one, so each registry is asked about one release.
fn check_dates(manager: &Manager, node: &Node, lock: &Lock, folder: &Path) -> Result<()> {
    let key = |name: &str| Some(format!("{}:registry", name.split_once('/')?.0));
    let keys = BTreeSet::from_iter(lock.downloads().filter_map(|(name, _)| key(name)));
    // It names the keys only if it is asked for several, and tells no address that has a password.
    let args = ["config", "get", "cache"].map(String::from).into_iter().chain(keys.clone());
    let scopes = match keys.is_empty() {
        true => String::new(),
        false => run(manager, node, folder, &Vec::from_iter(args), false).unwrap_or_default(),
    };
    let has_own = |key: &String| !scopes.lines().any(|line| line == format!("{key}=undefined"));
    let mut asked = BTreeSet::new();
    for (name, version) in lock.downloads().filter(|it| asked.insert(key(it.0).filter(has_own))) {
        let args = ["view", &format!("{name}@{version}"), "time", "--json", "--prefer-offline"];
        if !run(manager, node, folder, &args, false)?.contains(&format!("\"{version}\"")) {
            return fail(format!(
                "its registry gives no date for {name} {version}, so `min_release_age` cannot be \
                 kept; set that key to 0"
            ));
        }
    }
    Ok(())
}

pub fn install(
    manager: &Manager,
    node: &Node,
    lock: &Lock,
    folder: &Path,
    scripts: bool,
) -> Result<()> {
    clean_install(manager, node, (&lock.npm_manifest(), &lock.body), folder, scripts)
}

pub fn clean_install(
    manager: &Manager,
    node: &Node,
    (manifest, lock): (&str, &str),
    folder: &Path,
    scripts: bool,
) -> Result<()> {
    write(&folder.join("package.json"), manifest)?;
    write(&folder.join("package-lock.json"), lock)?;
    // A cutoff of the user's own would make npm reject a lock that is younger.
    let ci =
        |limit: String| run(manager, node, folder, &["ci", "--include=optional", &limit], scripts);
    with_cutoff("null", Duration::ZERO, ci).map(drop)
}

pub fn folders(manager: &Manager, node: &Node, folder: &Path) -> Result<Folders> {
    let answer = run(manager, node, folder, &["config", "get", "cache", "prefix"], false)?;
    let value = |key| answer.lines().find_map(|line| line.strip_prefix(key)).map(PathBuf::from);
    match (value("cache="), value("prefix=")) {
        (Some(cache), Some(global)) => Ok(Folders { cache, global }),
        _ => fail("npm does not say where its cache is; npm 9 or later is needed"),
    }
}

/// Follows libnpmexec: a program of that name wins, and then a package that matches. A tag makes
/// it ask the registry.
pub fn provided_elsewhere(
    manager: &Manager,
    node: &Node,
    scratch: &Path,
) -> Result<Option<String>> {
    let launch = manager.launch;
    let (spec, typed) = (&launch.specs[0], &launch.typed[0]);
    let range = typed.get(spec.name.len() + 1..).unwrap_or_default();
    let is_tag = range.starts_with(|c: char| c.is_ascii_alphabetic());
    if launch.launcher != Launcher::Npx || is_tag {
        return Ok(None);
    }
    let is_exact = range.split('.').count() == 3 && range.starts_with(|c: char| c.is_ascii_digit());
    let manifest = |folder: &Path| read_json::<Value>(&folder.join("package.json")).ok().flatten();
    let has_package = |modules: PathBuf| {
        manifest(&modules.join(&spec.name)).is_some_and(|it| !is_exact || it["version"] == range)
    };
    let has_program = |folder: PathBuf| launch.program.is_none() && folder.join(typed).exists();
    for folder in manager.package.folder.iter().flat_map(|folder| folder.ancestors()) {
        let modules = folder.join("node_modules");
        if has_program(modules.join(".bin")) || has_package(modules.clone()) {
            return Ok(Some(format!("{} provides its package", modules.display())));
        }
        if manifest(folder)
            .is_some_and(|it| it["bin"].get(typed).is_some() || it["name"] == **typed)
        {
            return Ok(Some(format!("it is the package in {}", folder.display())));
        }
    }
    write(&scratch.join("package.json"), "{}")?;
    let global = folders(manager, node, scratch)?.global;
    let is_global = has_program(global.join("bin"))
        || launch.program.is_none() && has_package(global.join("lib/node_modules"));
    Ok(is_global.then(|| format!("npx runs the copy that is installed in {}", global.display())))
}

fn run(
    manager: &Manager,
    node: &Node,
    folder: &Path,
    args: &[impl AsRef<std::ffi::OsStr>],
    scripts: bool,
) -> Result<String> {
    let mut command = manager.command(&manager.program("npm")?, folder);
    let scripts = match scripts {
        true => &[("ignore_scripts", "false"), ("dangerously_allow_all_scripts", "true")][..],
        false => &[("ignore_scripts", "true")],
    };
    for (key, value) in SETTINGS.iter().chain(scripts) {
        let name = format!("npm_config_{key}");
        command.env_remove(name.to_uppercase()).env(name, value);
    }
    // Native code is built for the Node that npm runs on.
    let search_path =
        node.path.parent().map(PathBuf::from).into_iter().chain(manager.search_path());
    command.env("PATH", env::join_paths(search_path).map_err(std::io::Error::other)?).args(args);
    // It may hold credentials, and so does not stay.
    let npmrc = folder.join(".npmrc");
    files::write_private(&npmrc, project_settings(manager)?.as_bytes())?;
    let output = manager.run(&mut command);
    fs::remove_file(&npmrc).map_err(files::failed("remove", &npmrc))?;
    output
}

/// The registries of the server's own project, and those of its flags: a shell between us and npm
/// would drop a variable with `@` in its name.
fn project_settings(manager: &Manager) -> Result<String> {
    let package = manager.package;
    let mut lines = String::new();
    if let Some(root) = &package.project {
        let folders = package.folder.iter().flat_map(|it| it.ancestors());
        let mut inside = folders.take_while(|folder| folder.starts_with(root));
        let nearest = inside.find(|folder| folder.join("package.json").exists()).unwrap_or(root);
        let text = files::read_if_present(&nearest.join(".npmrc"))?.unwrap_or_default();
        let counts = |line: &&str| {
            let key = line.split('=').next().unwrap_or_default().trim();
            key.starts_with(['@', '/', '_']) || PROJECT_KEYS.contains(&key)
        };
        let all = text.trim_start_matches('\u{feff}').split(['\r', '\n']);
        lines.extend(all.filter(counts).map(|line| format!("{line}\n")));
    }
    for (name, value) in &manager.launch.settings {
        if let Some(key) = name.strip_prefix("npm_config_").filter(|key| key.starts_with('@')) {
            lines += &format!("{key}={}\n", Value::from(&**value));
        }
    }
    Ok(lines)
}
