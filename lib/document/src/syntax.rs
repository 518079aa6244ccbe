//! The languages that agents' files are written in.

use std::path::Path;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Syntax {
    /// With comments and trailing commas.
    Json,
    /// Without them.
    StrictJson,
    Json5,
    Toml,
    /// TOML whose top-level lists are seen as tables, by the `name` of each item.
    TomlList,
    Yaml,
}

impl Syntax {
    /// The most lenient one that a file of this name may be in.
    pub fn of(path: &Path) -> Syntax {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("toml") => Syntax::Toml,
            Some("yaml" | "yml") => Syntax::Yaml,
            _ => Syntax::Json5,
        }
    }

    pub fn is_json(self) -> bool {
        matches!(self, Syntax::Json | Syntax::StrictJson | Syntax::Json5)
    }

    pub fn is_toml(self) -> bool {
        matches!(self, Syntax::Toml | Syntax::TomlList)
    }
}
