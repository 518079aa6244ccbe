//! uv, always in a folder of ours, so that only the user's own `uv.toml` steers it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use config::text::with_plain_lines;
use config::{files, paths};

use super::{Manager, checked, write};
use crate::launch::{Launcher, Spec};
use crate::{Lock, Result, fail};

/// The oldest that the MCP SDK supports. A lock covers it where its packages do.
const OLDEST_PYTHON: (u32, u32) = (3, 10);
/// pip's settings, with uv's variable for each.
const PIP_SETTINGS: [(&str, &str); 2] =
    [("index-url", "UV_DEFAULT_INDEX"), ("extra-index-url", "UV_INDEX")];

/// Takes the versions that this machine's Python would get, and then tries to cover older ones.
pub fn resolve(manager: &Manager, cutoff: Option<&str>, folder: &Path) -> Result<Lock> {
    let launch = manager.launch;
    make_venv(manager, launch.python.as_deref(), folder)?;
    let compile = |requirements: Vec<String>, (major, minor): (u32, u32)| {
        let (python, output) = (format!("{major}.{minor}"), format!("{major}.{minor}.txt"));
        write(&folder.join("requirements.in"), &requirements.join("\n"))?;
        let mut args = vec!["pip", "compile", "requirements.in", "--output-file", &output];
        args.extend(["--universal", "--python", "venv", "--python-version", &python]);
        args.extend(["--generate-hashes", "--no-header", "--no-annotate"]);
        args.extend(["--no-emit-index-url", "--no-emit-find-links", "--no-emit-build-options"]);
        args.extend(cutoff.into_iter().flat_map(|cutoff| ["--exclude-newer", cutoff]));
        run_without_builds(manager, folder, args)?;
        checked(Lock::new(launch, &files::read_text(&folder.join(&output))?, Some(python)))
    };
    let (asked, own) =
        (Vec::from_iter(launch.specs.iter().map(Spec::to_string)), version_of(folder)?);
    let lock = compile(asked.clone(), own)?;
    if launch.python.is_some() || own <= OLDEST_PYTHON {
        return Ok(lock);
    }
    let pins = lock.names().flat_map(|name| Some(format!("{name}=={}", lock.version_of(name)?)));
    // A failure of the network must not decide what a lock covers.
    compile(asked.into_iter().chain(pins).collect(), OLDEST_PYTHON).or_else(|error| {
        if error.to_string().contains("No solution") { Ok(lock) } else { Err(error) }
    })
}

pub fn install(manager: &Manager, lock: &Lock, folder: &Path) -> Result<()> {
    make_venv(manager, lock.python().as_deref(), folder)?;
    write(&folder.join("requirements.txt"), &lock.body)?;
    // By default the files would be links into uv's cache, which other environments share.
    let mut args =
        vec!["pip", "sync", "requirements.txt", "--python", "venv", "--link-mode", "copy"];
    args.push("--require-hashes");
    // In a sandbox Python cannot save what it compiles, and would do it again at each start.
    args.extend(manager.package.server.sandbox.as_ref().map(|_| "--compile-bytecode"));
    run_without_builds(manager, folder, args.clone()).or_else(|error| {
        // A cutoff of the user's own hides a lock that is younger. uv can only be given another,
        // and any cutoff hides all of a registry that has no dates.
        let made = lock.updated().filter(|_| error.to_string().contains("No solution"));
        let Some(made) = made else { return Err(error) };
        let cutoff = format!("--exclude-newer={}", humantime::format_rfc3339_seconds(made));
        run_without_builds(manager, folder, [args, vec![&cutoff]].concat()).or(Err(error))
    })
}

/// `uvx NAME` prefers what `uv tool install` has installed, which may come from anywhere.
pub fn provided_elsewhere(manager: &Manager, scratch: &Path) -> Result<Option<String>> {
    let launch = manager.launch;
    if launch.launcher != Launcher::Uvx
        || !launch.specs[0].constraint.is_empty()
        || launch.typed[0].contains('@')
    {
        return Ok(None);
    }
    let folder =
        Path::new(run(manager, scratch, &["tool", "dir"])?.trim()).join(&launch.specs[0].name);
    Ok(folder
        .is_dir()
        .then(|| format!("uvx runs the copy that is installed in {}", folder.display())))
}

fn make_venv(manager: &Manager, python: Option<&str>, folder: &Path) -> Result<()> {
    let python = python.map(|python| format!("--python={python}"));
    let args = ["venv", "venv"].map(String::from).into_iter().chain(python);
    run(manager, folder, &Vec::from_iter(args)).map(drop)
}

fn version_of(folder: &Path) -> Result<(u32, u32)> {
    let path = folder.join("venv/pyvenv.cfg");
    let settings = files::read_text(&path)?;
    let version = settings.lines().find_map(|line| line.strip_prefix("version_info = "));
    let mut numbers = version.unwrap_or_default().split('.').flat_map(str::parse);
    let version = numbers.next().zip(numbers.next());
    version.map_or_else(|| fail(format!("{} names no version", path.display())), Ok)
}

/// Even resolving runs a source package's `setup.py`, unless it is told not to.
fn run_without_builds(manager: &Manager, folder: &Path, mut args: Vec<&str>) -> Result<()> {
    let may_build = manager.package.server.install_scripts;
    if !may_build {
        args.extend(["--only-binary", ":all:"]);
    }
    run(manager, folder, &args).map(drop).or_else(|error| {
        let text = Vec::from_iter(error.to_string().split_whitespace()).join(" ");
        match ["usable wheels", "binary distribution", "from source"].iter().any(|it| text.contains(it)) {
            true if !may_build => fail(format!(
                "{error}\nA package has to be built from source; if you trust it, set `install_scripts = true`"
            )),
            _ => Err(error),
        }
    })
}

fn run(manager: &Manager, folder: &Path, args: &[impl AsRef<OsStr>]) -> Result<String> {
    // It ends uv's search for a project, its settings and its Python in the folders above.
    write(&folder.join("pyproject.toml"), "[tool.uv.workspace]\n")?;
    let mut command = manager.command(&manager.program("uv")?, folder);
    // It would add pip, which no lock names.
    command.env_remove("UV_VENV_SEED");
    if manager.launch.launcher == Launcher::Pipx && manager.variable("UV_INDEX_URL").is_none() {
        command.envs(
            PIP_SETTINGS.iter().flat_map(|(key, name)| Some((name, pip_setting(manager, key)?))),
        );
    }
    manager.run(command.args(args).args(["--no-progress", "--color", "never"]))
}

/// pipx asks pip's registries. Asking uv's instead could fetch a stranger's package of that name.
fn pip_setting(manager: &Manager, key: &str) -> Option<String> {
    let in_section = |text: &str, header: &str| {
        let lines = text.lines().filter(|line| !line.trim_start().starts_with(['#', ';']));
        let below = lines.skip_while(|line| !line.trim().starts_with(header)).skip(1);
        let mut lines = below.take_while(|line| !line.starts_with('['));
        let first = lines.find_map(|line| {
            let (name, value) = line.split_once(['=', ':'])?;
            (name.trim().replace('_', "-").eq_ignore_ascii_case(key)).then_some(value)
        })?;
        let more = lines.take_while(|line| line.starts_with([' ', '\t']));
        Some(
            Vec::from_iter([first].into_iter().chain(more).flat_map(str::split_whitespace))
                .join(" "),
        )
    };
    let home = paths::home().ok()?;
    let settings = paths::from_variable("XDG_CONFIG_HOME").unwrap_or(home.join(".config"));
    let usual = [
        home.join("Library/Application Support/pip/pip.conf"),
        settings.join("pip/pip.conf"),
        home.join(".pip/pip.conf"),
        "/etc/pip.conf".into(),
        "/etc/xdg/pip/pip.conf".into(),
    ];
    let paths = manager.variable("PIP_CONFIG_FILE").map(PathBuf::from).into_iter().chain(usual);
    let texts =
        Vec::from_iter(paths.flat_map(|it| files::read_text(&it)).map(|it| with_plain_lines(&it)));
    // The command's own section wins, whichever file has it.
    let in_files = |header| texts.iter().find_map(|text| in_section(text, header));
    let variable = format!("PIP_{}", key.replace('-', "_").to_uppercase());
    manager.variable(&variable).or_else(|| ["[install]", "[global]"].into_iter().find_map(in_files))
}
