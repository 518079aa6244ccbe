//! What routing gives: an entry's fields, and which secrets stand in them.

use agents::Shape;
use agents::entry::{self, Reading};
use config::template::{self, Piece};
use config::{Field, Server, secret};
use serde_json::Value;

use super::target::{MANGLED, Obstacle};
use crate::record::{Secrecy, Written};

/// What `${workspaceFolder}` is for a user's file, until the agent's own spelling replaces it.
pub const ANY_FOLDER: &str = "/\u{e000}";

#[derive(Default)]
pub struct Compiled {
    pub fields: Value,
    /// The secret values among the fields.
    pub secrets: Vec<String>,
    pub secrecy: Secrecy,
    /// Whether it starts wmcp.
    pub is_launcher: bool,
    /// Whether variables' values stand in it.
    pub is_expanded: bool,
    pub caveats: Vec<Caveat>,
}

/// What the user should know when an entry is written.
pub enum Caveat {
    /// It goes through wmcp, though its route is another.
    Detour {
        server: String,
        why: &'static str,
    },
    /// The agent does not take this name of its server.
    Renamed(String),
    NeedsTokenVariable,
    // These name a variable.
    DefaultWritten(String),
    OnlyInDotenv(String),
    OnlyInShell(String),
    ShellWins(String),
}

/// The entry in which each value of an expanded server arrives as it is. With `is_launcher`, the
/// words are ours and the agent's hazards do not apply.
pub fn spelled(mut server: Server, shape: &Shape, is_launcher: bool) -> Result<Compiled, Obstacle> {
    let secrets = std::mem::take(&mut server.secrets);
    let (mut secrecy, mut survives) = (Secrecy::None, true);
    server.each_value(|field, _, value| {
        if secrets.iter().any(|secret| value.contains(secret)) {
            raise(&mut secrecy, field);
        }
        let Some(variables) = &shape.variables else { return };
        match (variables.spell(field, value), variables.folder) {
            (Some(spelling), Some(folder)) => *value = spelling.replace(ANY_FOLDER, folder),
            (Some(spelling), None) => *value = spelling,
            (None, _) => survives = false,
        }
    });
    if !survives {
        return Err(MANGLED);
    }
    if !is_launcher && let Some(effect) = entry::hazard(&mut server, shape) {
        return Err(Obstacle::Detour(effect));
    }
    let fields = entry::write(&server, shape);
    Ok(Compiled { fields, secrets, secrecy, is_launcher, ..Compiled::default() })
}

/// The credentials that stand as text in a server's templates, their defaults included.
pub fn literal_secrets(server: &mut Server) -> (Vec<String>, Secrecy) {
    let (mut secrets, mut secrecy) = (Vec::new(), Secrecy::None);
    server.each_value(|field, label, value| {
        let literal = with_defaults(value);
        for found in secret::find(label, &literal) {
            secrets.push(literal[found.range].into());
            raise(&mut secrecy, field);
        }
    });
    (secrets, secrecy)
}

/// Where somebody else's entry holds credentials.
pub fn secrecy_of(entry: &Value, shape: &Shape) -> Secrecy {
    entry::read("", entry, shape).map_or(Secrecy::None, |mut it| literal_secrets(&mut it.server).1)
}

/// The record of an entry that becomes ours as it is.
pub fn original(entry: &Value, reading: &Reading, shape: &Shape, source: Option<u64>) -> Written {
    Written {
        fingerprint: entry::fingerprint(entry, shape, &reading.extras),
        secrecy: literal_secrets(&mut reading.server.clone()).1,
        source,
        extras: reading.extras.clone(),
        is_original: true,
        ..Written::default()
    }
}

/// What a template gives when no variable is set.
pub fn with_defaults(value: &str) -> String {
    String::from_iter(template::pieces(value).map(|piece| match piece {
        Piece::Text(text) => text,
        Piece::Variable { default, .. } => default.unwrap_or_default(),
    }))
}

impl Compiled {
    /// A user's own entry, changed no more than the file's other readers need.
    pub fn carried(original: &Value, shape: &Shape) -> Self {
        let mut fields = original.as_object().cloned().unwrap_or_default();
        let (mut secrets, mut secrecy) = (Vec::new(), Secrecy::None);
        if let Ok(Reading { mut server, .. }) = entry::read("", original, shape) {
            fields.insert(shape.type_key.into(), server.connection.kind().into());
            if server.tool_filter().is_none() {
                fields.shift_remove("tools");
            }
            (secrets, secrecy) = literal_secrets(&mut server);
        }
        Compiled { fields: fields.into(), secrets, secrecy, ..Compiled::default() }
    }
}

fn raise(secrecy: &mut Secrecy, field: Field) {
    if !matches!(field, Field::Env | Field::Header) {
        *secrecy = Secrecy::Anywhere;
    } else if *secrecy == Secrecy::None {
        *secrecy = Secrecy::Tables;
    }
}
