//! The settings that are one of a few words, and `[agents.NAME]`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::json;

use crate::keys::{self, FLAG, Form, TEXT, Table, table};

pub trait Choice: Sized {
    const FORM: Form<Self>;
}

/// An enum whose values are words in the config and on the command line.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $word:literal),+ }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name { $($variant),+ }

        impl $name {
            pub const WORDS: &[&str] = &[$($word),+];
            pub const CHOICES: &[(&str, Self)] = &[$(($word, Self::$variant)),+];
        }

        impl Choice for $name {
            const FORM: Form<Self> =
                Form { read: |it| it.choice(Self::CHOICES), schema: || json!({"enum": Self::WORDS}) };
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

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                out.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                String::deserialize(input)?.parse().map_err(serde::de::Error::custom)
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
    Via { Auto = "auto", Direct = "direct", Stdio = "stdio", Http = "http", Hub = "hub" }
}
words! {
    /// Whether an agent's file gets the values of variables, or its own references to them.
    Secrets { Inline = "inline", Reference = "reference" }
}
words! {
    /// Which of an agent's files gets the servers of `[servers]`.
    Scope { Project = "project", User = "user" }
}
words! {
    /// Whose a server is: mine everywhere, the team's, or mine in one project. Later ones win.
    Layer { User = "user", Team = "project", Local = "local" }
}
words! {
    /// How the hub shows its tools.
    Expose { Flat = "flat", Search = "search" }
}
words! {
    /// How a sign-in gets its token.
    Grant {
        AuthorizationCode = "authorization_code",
        ClientCredentials = "client_credentials",
        Device = "device_code"
    }
}

table! {
    #[derive(Debug, Clone)]
    pub struct AgentSettings {
        /// The one file to write. It may hold `~` and variables.
        config_path: Option<String> = TEXT,
        /// A known agent whose format a new one has.
        like: Option<String> = TEXT,
        /// With false it is not part of --all.
        enabled: Option<bool> = FLAG,
        /// How it reaches servers.
        via: Option<Via> = Via::FORM,
        /// Write variables' values, or references to them.
        secrets: Option<Secrets> = Secrets::FORM,
        /// Which of its files gets [servers].
        scope: Option<Scope> = Scope::FORM,
        /// How the hub shows it its tools.
        expose: Option<Expose> = Expose::FORM,
    }
    with name: String
}

impl AgentSettings {
    pub(crate) const ALL: Form<Vec<AgentSettings>> = Form {
        read: |table| {
            let agents = keys::each(table, AgentSettings::read)?.into_iter();
            Ok(agents.map(|(name, agent)| AgentSettings { name, ..agent }).collect())
        },
        schema: || keys::map(AgentSettings::schema()),
    };
}

#[expect(clippy::derivable_impls, reason = "the macro takes no attribute for a variant")]
impl Default for Grant {
    fn default() -> Self {
        Grant::AuthorizationCode
    }
}
