//! A lock: npm's or uv's own file, with a note of what was asked for and when.
//!
//! One is read only if every package in it comes from a registry and has a hash, so a lock that
//! exists as a value is safe to install.

mod npm;
mod python;

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::launch::{Ecosystem, Launch, Spec};

#[derive(Clone)]
pub struct Lock {
    pub(crate) ecosystem: Ecosystem,
    note: Note,
    specs: Vec<Spec>,
    /// The file without the note, in one spelling however it was saved.
    pub(crate) body: String,
    releases: Vec<Release>,
    /// The same for two locks that install the same files.
    pub(crate) digest: String,
}

/// What the package manager's own format has no place for.
#[derive(Clone, Serialize, Deserialize)]
struct Note {
    packages: Vec<String>,
    /// As the command asked for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    python: Option<String>,
    /// The oldest Python that the lock covers.
    #[serde(skip_serializing_if = "Option::is_none")]
    oldest_python: Option<String>,
    updated: String,
}

#[derive(Clone, Default)]
struct Release {
    /// For npm, the path below the first `node_modules`.
    place: String,
    /// Its name in the registry, which an alias's place does not show.
    name: String,
    version: String,
    hashes: BTreeSet<String>,
    /// For npm, each program's name and file.
    programs: Vec<(String, String)>,
    has_install_script: bool,
}

impl Ecosystem {
    pub(crate) fn lock_file(self) -> &'static str {
        match self {
            Ecosystem::Npm => "package-lock.json",
            Ecosystem::Python => "requirements.txt",
        }
    }
}

impl Lock {
    /// From what the package manager has just written.
    pub(crate) fn new(
        launch: &Launch,
        text: &str,
        oldest_python: Option<String>,
    ) -> Result<Lock, String> {
        let note = Note {
            packages: launch.specs.iter().map(Spec::to_string).collect(),
            python: launch.python.clone(),
            oldest_python,
            updated: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        };
        Lock::read(launch.ecosystem(), text, Some(note))
    }

    pub(crate) fn parse(ecosystem: Ecosystem, text: &str) -> Result<Lock, String> {
        Lock::read(ecosystem, &config::text::with_plain_lines(text), None)
    }

    fn read(ecosystem: Ecosystem, text: &str, new: Option<Note>) -> Result<Lock, String> {
        let (found, body, releases) = match ecosystem {
            Ecosystem::Npm => npm::read(text)?,
            Ecosystem::Python => python::read(text)?,
        };
        let note = new.or(found).ok_or("it does not say which command it is for")?;
        let specs = note.packages.iter().map(|it| Spec::parse(ecosystem, it));
        let specs = specs.collect::<Result<Vec<_>, _>>()?;
        let digest =
            crate::sha256(format!("{body}{:?}", (&note.python, &note.oldest_python)).as_bytes());
        let lock = Lock { ecosystem, note, specs, body, releases, digest };
        match lock.specs.iter().find(|spec| lock.release(&spec.name).is_none()) {
            Some(spec) => Err(format!("it lacks {}", spec.name)),
            None if lock.specs.is_empty() => Err("it names no package".into()),
            None => Ok(lock),
        }
    }

    pub(crate) fn text(&self) -> String {
        match self.ecosystem {
            Ecosystem::Npm => npm::write(&self.note, &self.body),
            Ecosystem::Python => python::write(&self.note, &self.body),
        }
    }

    /// The server's own package.
    pub fn package(&self) -> &str {
        &self.specs[0].name
    }

    pub fn version(&self) -> &str {
        self.version_of(self.package()).unwrap_or_default()
    }

    /// How many packages it holds, the server's included.
    pub fn size(&self) -> usize {
        self.releases.len()
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.specs.iter().map(|spec| spec.name.as_str())
    }

    /// The name and version of each release that a registry serves, the server's own first.
    pub(crate) fn downloads(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = self.release(self.package()).into_iter().chain(&self.releases);
        all.filter(|it| !it.hashes.is_empty()).map(|it| (&*it.name, &*it.version))
    }

    pub(crate) fn version_of(&self, name: &str) -> Option<&str> {
        Some(&self.release(name)?.version)
    }

    /// Where uv has a version for each Python, the newest is last.
    fn release(&self, name: &str) -> Option<&Release> {
        self.releases.iter().rfind(|release| release.place == name)
    }

    pub(crate) fn updated(&self) -> Option<SystemTime> {
        humantime::parse_rfc3339(&self.note.updated).ok()
    }

    /// What to ask uv for.
    pub(crate) fn python(&self) -> Option<String> {
        let oldest = self.note.oldest_python.as_ref().map(|version| format!(">={version}"));
        self.note.python.clone().or(oldest)
    }

    pub(crate) fn fits(&self, launch: &Launch) -> bool {
        let fits = |(asked, locked): (&Spec, &Spec)| {
            let is_pinned = self.version_of(&asked.name).is_some_and(|it| asked.pins(it));
            asked == locked || asked.name == locked.name && is_pinned
        };
        (self.ecosystem, self.specs.len(), &self.note.python)
            == (launch.ecosystem(), launch.specs.len(), &launch.python)
            && launch.specs.iter().zip(&self.specs).all(fits)
    }

    /// How many packages but the server's own are added, removed or changed in `new`.
    pub fn changes_below(&self, new: &Lock) -> usize {
        let (old, new) = (self.by_name(), new.by_name());
        let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
        let differs = |name: &&&str| **name != self.package() && old.get(*name) != new.get(*name);
        names.into_iter().filter(differs).count()
    }

    fn by_name(&self) -> BTreeMap<&str, BTreeSet<(&str, &BTreeSet<String>)>> {
        let mut all = BTreeMap::<_, BTreeSet<_>>::new();
        for Release { name, version, hashes, .. } in &self.releases {
            all.entry(name.as_str()).or_default().insert((version.as_str(), hashes));
        }
        all
    }

    /// The releases whose files are others in `new`, under the same version.
    pub fn replaced_in(&self, new: &Lock) -> Vec<String> {
        let is_replaced = |old: &&Release| {
            let same = |it: &&Release| (&it.place, &it.version) == (&old.place, &old.version);
            let found = new.releases.iter().find(same).filter(|_| !old.hashes.is_empty());
            found.is_some_and(|new| new.hashes.is_disjoint(&old.hashes))
        };
        let replaced = self.releases.iter().filter(is_replaced);
        replaced.map(|it| format!("{} {}", it.place, it.version)).collect()
    }

    /// A registry that offers only an older release gives no reason to go back.
    pub fn is_outdated_by(&self, newest: &Lock) -> bool {
        self.by_name() != newest.by_name() && !newest.is_older_than(self)
    }

    /// By the leading numbers of the server's version, which both ecosystems order alike.
    pub fn is_older_than(&self, other: &Lock) -> bool {
        let numbers = |lock: &Lock| -> Vec<u64> {
            let release = lock.version().split(|c: char| !c.is_ascii_digit() && c != '.').next();
            release.unwrap_or_default().split('.').flat_map(str::parse).collect()
        };
        numbers(self) < numbers(other)
    }

    /// What npx would run: the only program, or the one that is named like the package.
    pub(crate) fn default_program(&self) -> Option<&str> {
        let programs = &self.release(self.package())?.programs;
        let (first, short) = (programs.first()?, self.package().rsplit('/').next()?);
        let is_one = programs.iter().all(|(_, file)| *file == first.1);
        Some(&programs.iter().find(|(name, _)| is_one || name == short)?.0)
    }

    pub(crate) fn with_install_scripts(&self) -> Vec<&str> {
        self.releases.iter().filter(|it| it.has_install_script).map(|it| &*it.place).collect()
    }

    /// The `package.json` that `npm ci` wants beside it.
    pub(crate) fn npm_manifest(&self) -> String {
        npm::manifest(&self.body)
    }
}

/// Names and versions are shown to the user and become parts of paths.
fn is_plain(word: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-._+!~@".contains(c);
    word.chars().all(is_allowed) && !word.trim_matches('.').is_empty()
}
