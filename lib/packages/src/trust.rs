//! A team's locks, under the same trust as its file.
//!
//! Trust also remembers that a server has had a lock. Otherwise a commit that deletes one would
//! hand the server back to its launcher without a word.

use std::path::Path;

use config::trust::{self, Trust, Version};
use config::{Config, Layer};

use crate::place::TEAM_LOCKS;
use crate::{Lock, Package, Result};

/// What can be accepted about one server's lock.
#[derive(Clone, Copy)]
enum Fact<'a> {
    Is(&'a Lock),
    Existed,
    WasRemoved,
}

impl Fact<'_> {
    fn about(self, name: &str) -> Version {
        let text = match self {
            Fact::Is(lock) => &lock.digest,
            Fact::Existed => "existed",
            Fact::WasRemoved => "was removed",
        };
        Version::new(&format!("{TEAM_LOCKS}/{name}"), text)
    }
}

/// A line for each of the team's locks, and what accepting those lines means.
pub fn review(config: &Config) -> (Vec<String>, Vec<Version>) {
    let (mut lines, mut versions) = (Vec::new(), Vec::new());
    let packages = config.names_in(Layer::Team).flat_map(|name| Package::variants(config, name));
    for (_, Package { places, .. }) in packages {
        let (name, Some((root, folder))) = (&places.name, &places.team) else { continue };
        let lock = match folder.read() {
            Ok(None) if !is_missing(root, name) => continue,
            Ok(lock) => lock,
            Err(flaw) => {
                lines.push(format!("{name}: {flaw}"));
                continue;
            }
        };
        lines.push(match &lock {
            Some(lock) => {
                let news =
                    if holds(root, name, lock) { "" } else { "; you have not accepted this lock" };
                let (package, version, below) = (lock.package(), lock.version(), lock.size() - 1);
                format!("{name} is locked at {package} {version}, and {below} more below it{news}")
            }
            None => format!("{name} has LOST ITS LOCK, and would run whatever is published"),
        });
        versions.extend(facts(name, lock.as_ref()));
    }
    (lines, versions)
}

pub(crate) fn holds(root: &Path, name: &str, lock: &Lock) -> bool {
    Trust::of(root).covers(&Fact::Is(lock).about(name))
}

/// For a server that has no lock: whether it is expected to.
pub(crate) fn is_missing(root: &Path, name: &str) -> bool {
    let trust = Trust::of(root);
    trust.covers(&Fact::Existed.about(name)) && !trust.covers(&Fact::WasRemoved.about(name))
}

/// For a lock that the user has just written or removed.
pub(crate) fn renew(root: &Path, name: &str, lock: Option<&Lock>) -> Result<()> {
    trust::accept(root, &facts(name, lock))
}

fn facts(name: &str, lock: Option<&Lock>) -> Vec<Version> {
    let removal = Fact::WasRemoved.about(name);
    match lock {
        Some(lock) => {
            vec![Fact::Is(lock).about(name), Fact::Existed.about(name).replacing(removal)]
        }
        None => vec![removal],
    }
}
