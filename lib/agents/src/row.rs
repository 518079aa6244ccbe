//! Where an agent keeps its servers.

use config::Scope;

use super::shape::Shape;

/// An agent's settings folder, and a file below it. `Side` says how folders are spelled.
pub type Place = (&'static str, &'static str);

pub struct Row {
    pub name: &'static str,
    /// Whether `--all` includes it even where it is not installed.
    pub always: bool,
    /// Names of its project file. The first that exists is used, or else the first.
    pub project: &'static [&'static str],
    /// Places of its user file, tried in the same way.
    pub user: &'static [Place],
    /// Stands in for `user` on Windows, unless empty.
    pub windows: &'static [Place],
    /// A folder that shows it is installed, where its file's name would not.
    pub found_by: Option<&'static str>,
    pub companion: Option<Companion>,
    /// The key of its user file under which each repository has servers of its own.
    pub local_scope: Option<&'static str>,
    /// False where its servers start in a folder that is no project's.
    pub has_folder: bool,
    /// The files whose servers it loads only in a folder that the user has told it to trust.
    pub needs_trust: &'static [Scope],
    /// Other agents' files that it loads too.
    pub also_reads: &'static [(&'static str, Scope)],
    pub shape: Shape,
    /// Stands in for `shape` in its project file.
    pub project_shape: Option<Shape>,
}

/// A second project file, which other agents read too.
pub struct Companion {
    pub path: &'static str,
    /// The agent stops reading this file once `path` exists.
    pub hides: &'static str,
    pub shape: Shape,
}

impl Row {
    pub fn shape_in(&self, scope: Scope) -> &Shape {
        self.project_shape.as_ref().filter(|_| scope == Scope::Project).unwrap_or(&self.shape)
    }

    pub fn default_scope(&self) -> Scope {
        if self.project.is_empty() { Scope::User } else { Scope::Project }
    }
}
