//! Finds the files that a program needs to run, wherever it was installed.
//!
//! A server that can write to its project can also edit its own script and symlinks. So nothing
//! that they name is taken unless it is a compiled program, or belongs to the installation of one.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use config::files::{is_executable, real_path};

use crate::path::{self, Followed};

/// What is taken of an installation. Its `etc`, `var` and `envs` hold its user's data.
#[rustfmt::skip]
const INSTALLED: &[&str] = &[
    "bin", "lib", "lib64", "libexec", "share", "ssl", "conf", "pyvenv.cfg",
    "Cellar", "opt", "etc/openssl@3", "etc/ca-certificates",
];
const INTERPRETERS: &[&str] =
    &["node", "bun", "deno", "tsx", "python", "ruby", "perl", "php", "java", "sh", "bash"];
const SCRIPT_EXTENSIONS: &[&str] =
    &["js", "mjs", "cjs", "ts", "mts", "py", "rb", "pl", "php", "jar", "sh"];
/// Linux reads no more of a `#!` line.
const HEAD_BYTES: u64 = 256;

pub struct Search<'a> {
    /// The server's `PATH`.
    pub path: &'a OsStr,
    pub folder: &'a Path,
    pub untrusted: &'a [PathBuf],
}

#[derive(Default)]
pub struct Runtime {
    pub files: Vec<Followed>,
    /// The Node that runs it, if one does.
    pub node: Option<PathBuf>,
}

impl Search<'_> {
    /// What the system would run for this word.
    pub fn find(&self, word: &OsStr) -> Option<PathBuf> {
        config::program::find(word.to_str()?, Some(self.path), self.folder)
    }

    pub fn runtime(&self, program: &Path, args: &[OsString]) -> Runtime {
        let mut runtime = Runtime::default();
        let mut script = None;
        if is_compiled(program) || is_shim(program) {
            self.add_interpreter(program, &mut runtime);
            let name = program.file_name().unwrap_or_default().to_string_lossy();
            let name = name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
            if INTERPRETERS.contains(&name) {
                script = args.iter().map(|arg| self.folder.join(arg)).find(|it| is_script(it));
            }
        } else {
            script = Some(program.to_owned());
        }
        if let Some(script) = script.and_then(|script| self.trusted(&script)) {
            self.add_script(script, &mut runtime);
        }
        runtime
    }

    fn add_script(&self, script: Followed, runtime: &mut Runtime) {
        for interpreter in self.interpreters_of(&script.real) {
            self.add_interpreter(&interpreter, runtime);
        }
        let package = script.real.ancestors().find(|folder| folder.join("package.json").is_file());
        if let Some(package) = package.filter(|_| runtime.node.is_some()) {
            self.add_below(package, &["package.json", "node_modules"], runtime);
        }
        self.add_installed(script, runtime);
    }

    /// The program of its `#!` line, and what that runs in turn if it is `env`.
    fn interpreters_of(&self, script: &Path) -> Vec<PathBuf> {
        let head = head(script);
        let head = String::from_utf8_lossy(&head);
        let line = head.strip_prefix("#!").and_then(|rest| rest.lines().next());
        let mut words = line.unwrap_or_default().split_whitespace();
        let first = words.next();
        let second = words
            .find(|word| !word.starts_with('-') && !word.contains('='))
            .filter(|_| first.is_some_and(|first| first.ends_with("/env")));
        let mut found: Vec<_> =
            first.into_iter().chain(second).filter_map(|word| self.find(word.as_ref())).collect();
        // A virtualenv's scripts may reach their Python through `sh`.
        if prefix(script).is_some_and(|prefix| prefix.join("pyvenv.cfg").is_file()) {
            found.push(script.with_file_name("python"));
        }
        found
    }

    /// A compiled program may be reached through a project's symlink, as a virtualenv's Python is.
    fn add_interpreter(&self, program: &Path, runtime: &mut Runtime) {
        let manager = program.ancestors().nth(2).filter(|_| is_shim(program));
        if let Some(manager) = manager.filter(|it| !config::holds_everything(it)) {
            let parts = ["shims", "bin", "libexec", "plugins", "versions", "installs", "version"];
            self.add_below(manager, &parts, runtime);
        }
        if program.ends_with("node") {
            runtime.node = Some(program.to_owned());
        }
        if let Some(program) = path::follow(program).filter(|it| is_compiled(&it.real)) {
            self.add_installed(program, runtime);
        }
    }

    /// The file, and the installation that it or a symlink to it stands in.
    fn add_installed(&self, file: Followed, runtime: &mut Runtime) {
        for place in file.links.iter().map(|link| &link.at).chain([&file.real]) {
            let outermost = |name| place.ancestors().filter(|it| it.ends_with(name)).last();
            runtime.files.extend(outermost("node_modules").and_then(|it| self.trusted(it)));
            let homebrew = outermost("Cellar").and_then(Path::parent);
            let Some(prefix) = homebrew.or(prefix(place)) else { continue };
            // Its `share` holds the user's data, keyrings included.
            if real_path(prefix).ok() == real_path(&config::paths::untilde("~/.local")).ok() {
                self.add_below(prefix, &["lib"], runtime);
            } else if prefix.join("lib").is_dir()
                && !config::holds_everything(prefix)
                && !prefix.join(".git").exists()
                || homebrew.is_some()
            {
                self.add_below(prefix, INSTALLED, runtime);
            }
        }
        runtime.files.push(file);
    }

    fn add_below(&self, folder: &Path, names: &[&str], runtime: &mut Runtime) {
        runtime.files.extend(names.iter().filter_map(|name| self.trusted(&folder.join(name))));
    }

    fn trusted(&self, path: &Path) -> Option<Followed> {
        path::follow(path).filter(|path| path.link_out_of(self.untrusted).is_none())
    }
}

/// The `PREFIX` of `PREFIX/bin/NAME`.
fn prefix(program: &Path) -> Option<&Path> {
    program.parent().filter(|folder| folder.ends_with("bin"))?.parent()
}

/// Version managers such as pyenv put these on `PATH`, to choose a runtime at each start.
fn is_shim(program: &Path) -> bool {
    program.parent().is_some_and(|folder| folder.ends_with("shims"))
}

fn is_script(file: &Path) -> bool {
    file.extension().is_some_and(|it| SCRIPT_EXTENSIONS.iter().any(|known| it == *known))
        && file.is_file()
}

fn is_compiled(file: &Path) -> bool {
    is_executable(file) && head(file).starts_with(b"\x7fELF")
}

fn head(file: &Path) -> Vec<u8> {
    let mut head = Vec::new();
    let _ = File::open(file).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head));
    head
}
