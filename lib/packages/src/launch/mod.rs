//! What a launcher's command line asks for. A flag that is not known here makes the command
//! unlockable, since locking must not change its meaning.

mod npm;
mod python;
#[cfg(test)]
mod tests;

use std::fmt;
use std::path::Path;

pub use python::normal_name;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ecosystem {
    Npm,
    Python,
}

/// Whose settings and folders a command used before it was locked.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Launcher {
    Npx,
    Pnpm,
    Uvx,
    Pipx,
}

/// A package of a registry.
#[derive(Debug, Clone, PartialEq)]
pub struct Spec {
    pub name: String,
    /// What follows the name, such as `@^1` or `[cli]>=2`. Empty for the latest release.
    pub constraint: String,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Launch {
    pub launcher: Launcher,
    /// Never empty. The first is the server.
    pub specs: Vec<Spec>,
    /// The same as they were typed, which names npx's folder.
    pub typed: Vec<String>,
    /// The value of `--python`.
    pub python: Option<String>,
    /// `None` leaves the choice to the package.
    pub program: Option<String>,
    pub args: Vec<String>,
    /// Flags, as variables for the package manager: an address may hold a password.
    pub settings: Vec<(String, String)>,
    /// Flags, as variables for the server.
    pub env: Vec<(String, String)>,
}

/// Why a command cannot be locked. It quotes no value, since one may be a secret.
pub type Unlockable = String;

const NOT_IN_A_REGISTRY: &str = "its package comes from git, a URL or a path, not from a registry";
const NO_PACKAGE: &str = "its command names no package";
/// Programs that run another, in ways that a lock cannot follow.
const WRAPPERS: &[&str] = &["env", "sh", "bash", "zsh", "cmd", "cmd.exe", "wsl", "wsl.exe"];

/// `None` for a command that fetches no package.
pub fn parse(command: &str, args: &[String]) -> Option<Result<Launch, Unlockable>> {
    let file = Path::new(command).file_name()?.to_str()?;
    let name =
        [".exe", ".cmd"].iter().find_map(|it| file.strip_suffix(it).filter(|_| cfg!(windows)));
    // The words around a subcommand, which only flags may precede.
    let around = |subcommand: &[&str]| {
        let at = args.windows(subcommand.len()).position(|words| words == subcommand)?;
        let is_flag_or_value =
            |at: usize| args[at].starts_with('-') || at > 0 && args[at - 1].starts_with('-');
        let rest = || [&args[..at], &args[at + subcommand.len()..]].concat();
        (0..at).all(is_flag_or_value).then(rest)
    };
    let foreign = |name| Err(format!("{name} has registries and settings of its own; use npx"));
    Some(match name.unwrap_or(file) {
        "npx" => npm::parse(Launcher::Npx, args),
        "npm" => npm::parse_exec(&around(&["exec"]).or_else(|| around(&["x"]))?),
        "pnpx" => npm::parse(Launcher::Pnpm, args),
        "pnpm" => npm::parse(Launcher::Pnpm, &around(&["dlx"])?),
        "uvx" => python::parse(Launcher::Uvx, args),
        "uv" => python::parse(Launcher::Uvx, &around(&["tool", "run"])?),
        "pipx" => python::parse(Launcher::Pipx, &around(&["run"])?),
        "bunx" => foreign("Bun"),
        "bun" => around(&["x"]).map(|_| foreign("Bun"))?,
        "yarn" => around(&["dlx"]).map(|_| foreign("Yarn"))?,
        wrapper if WRAPPERS.contains(&wrapper) => {
            let mut words = args.iter().flat_map(|it| it.split([' ', ';', '&', '/']));
            let launcher = words.find(|word| ["npx", "pnpx", "bunx", "uvx"].contains(word))?;
            Err(format!("it starts {launcher} through {wrapper}; make {launcher} its `command`"))
        }
        _ => return None,
    })
}

impl Launch {
    /// All that a lock has to fit, for a message.
    pub fn request(&self) -> String {
        let specs = Vec::from_iter(self.specs.iter().map(Spec::to_string)).join(" and ");
        let python = self.python.as_ref().map(|it| format!(" on Python {it}"));
        specs + &python.unwrap_or_default()
    }

    fn new(launcher: Launcher) -> Launch {
        let (specs, typed, python, program, args, settings, env) = Default::default();
        Launch { launcher, specs, typed, python, program, args, settings, env }
    }

    pub fn ecosystem(&self) -> Ecosystem {
        match self.launcher {
            Launcher::Npx | Launcher::Pnpm => Ecosystem::Npm,
            Launcher::Uvx | Launcher::Pipx => Ecosystem::Python,
        }
    }

    /// Whether one lock serves both.
    pub fn asks_like(&self, other: &Launch) -> bool {
        (self.ecosystem(), &self.specs, &self.python)
            == (other.ecosystem(), &other.specs, &other.python)
    }
}

impl Spec {
    pub fn parse(ecosystem: Ecosystem, text: &str) -> Result<Spec, Unlockable> {
        match ecosystem {
            Ecosystem::Npm => npm::spec(text),
            Ecosystem::Python => python::spec(text),
        }
    }

    /// Whether it asks for this version and no other.
    pub fn pins(&self, version: &str) -> bool {
        ["@", "=="].iter().any(|sign| self.constraint.strip_prefix(sign) == Some(version))
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}{}", self.name, self.constraint)
    }
}

/// A command line, read from the left.
struct Words<'a>(std::slice::Iter<'a, String>);

enum Word<'a> {
    /// With the value that `=` joins to it.
    Flag(&'a str, Option<&'a str>),
    Operand(&'a str),
    /// `--`.
    EndOfFlags,
}

impl<'a> Words<'a> {
    fn next(&mut self) -> Option<Word<'a>> {
        let word = self.0.next()?;
        Some(match word.split_once('=') {
            _ if word == "--" => Word::EndOfFlags,
            _ if !word.starts_with('-') => Word::Operand(word),
            Some((flag, value)) => Word::Flag(flag, Some(value)),
            None => Word::Flag(word, None),
        })
    }

    fn value(&mut self, flag: &str, joined: Option<&'a str>) -> Result<String, Unlockable> {
        let value = joined.or_else(|| self.0.next().map(String::as_str));
        value.map(str::to_owned).ok_or_else(|| format!("its flag {flag} has no value"))
    }

    fn rest(self) -> impl Iterator<Item = String> {
        self.0.cloned()
    }
}

fn unknown(flag: &str) -> Unlockable {
    // A short flag may have its value attached.
    let length = if flag.starts_with("--") { usize::MAX } else { 2 };
    let name = flag.chars().take_while(|it| it.is_ascii_alphanumeric() || *it == '-').take(length);
    format!("a lock cannot do what its flag {} does", String::from_iter(name))
}
