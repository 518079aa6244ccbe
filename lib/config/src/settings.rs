//! How an agent's file is written: `[agents.NAME]`, and the flags of the same names.

use std::fmt;
use std::str::FromStr;

use crate::Error;
use crate::source::Node;

/// An enum whose values are words in the config and on the command line.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $word:literal),+ }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq)]
        pub enum $name { $($variant),+ }

        impl $name {
            pub const WORDS: &[&str] = &[$($word),+];
            pub(crate) const CHOICES: &[(&str, Self)] = &[$(($word, Self::$variant)),+];
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(word: &str) -> Result<Self, String> {
                match word {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(format!("must be one of: {}", Self::WORDS.join(", "))),
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.write_str(Self::WORDS[*self as usize])
            }
        }
    };
}

words! {
    /// The route by which an agent reaches a server.
    Via { Direct = "direct", Stdio = "stdio", Http = "http" }
}
words! {
    /// Whether an agent's file gets the values of variables, or its own references to them.
    Secrets { Inline = "inline", Reference = "reference" }
}
words! {
    Scope { Project = "project", User = "user" }
}

#[derive(Debug, Clone, Default)]
pub struct AgentSettings {
    pub name: String,
    /// As written: see [`Config::expand_path`](crate::Config::expand_path).
    pub config_path: Option<String>,
    pub like: Option<String>,
    pub enabled: Option<bool>,
    pub via: Option<Via>,
    pub secrets: Option<Secrets>,
    pub scope: Option<Scope>,
}

const KEYS: &[&str] = &["config_path", "like", "enabled", "via", "secrets", "scope"];

impl AgentSettings {
    pub(crate) fn read(table: &Node) -> Result<Self, Error> {
        let mut agent = AgentSettings { name: table.key.into(), ..Default::default() };
        for node in table.children()? {
            match node.key {
                "config_path" => agent.config_path = Some(node.string()?),
                "like" => agent.like = Some(node.string()?),
                "enabled" => agent.enabled = Some(node.flag()?),
                "via" => agent.via = Some(node.choice(Via::CHOICES)?),
                "secrets" => agent.secrets = Some(node.choice(Secrets::CHOICES)?),
                "scope" => agent.scope = Some(node.choice(Scope::CHOICES)?),
                _ => return Err(node.unknown_key(KEYS)),
            }
        }
        Ok(agent)
    }
}
