//! One line of the history.

use std::borrow::Cow;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Time;

/// How every line begins. Inside one it cannot occur, since quotes in strings are escaped.
const LINE_START: &str = r#"{"time":"#;

/// What a server's figures are kept under. Two projects may each have a `db` of their own.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ServerId {
    pub name: String,
    /// The project whose own server this is. Linked worktrees count as their main checkout.
    pub defined_in: Option<String>,
    /// The agent whose overrides make it a server of its own.
    pub overrides: Option<String>,
}

impl ServerId {
    pub fn new(name: &str, defined_in: Option<&Path>, overrides: Option<&str>) -> ServerId {
        let checkout = |root: &Path| config::main_checkout(root).unwrap_or(root.into());
        ServerId {
            name: name.to_owned(),
            defined_in: defined_in.map(|root| checkout(root).display().to_string()),
            overrides: overrides.map(str::to_owned),
        }
    }

    /// Whether the two differ in an agent's overrides at most.
    pub fn has_definition_of(&self, other: &ServerId) -> bool {
        self.name == other.name && self.defined_in == other.defined_in
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Start,
    Exit,
    Stderr,
    #[default]
    Call,
    Refused,
}

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Ok,
    /// A result with `isError`.
    ToolError,
    /// A JSON-RPC error.
    Error,
    /// No answer from the server.
    Unavailable,
    Cancelled,
    /// A rule kept it from the server.
    Refused,
}

impl Outcome {
    pub const ALL: [Outcome; 6] = {
        use Outcome::*;
        [Ok, ToolError, Error, Unavailable, Cancelled, Refused]
    };

    pub fn is_failure(self) -> bool {
        !matches!(self, Outcome::Ok | Outcome::Cancelled)
    }

    pub fn name(self) -> &'static str {
        ["ok", "tool_error", "error", "unavailable", "cancelled", "refused"][self as usize]
    }
}

/// `docs/logs.md` says which fields each kind has.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Event<'a> {
    pub time: Time,
    #[serde(rename = "event")]
    pub kind: Kind,
    pub server: Cow<'a, str>,
    pub agent: Option<Cow<'a, str>>,
    pub project: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub defined_in: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overrides: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<Cow<'a, str>>,
    /// Of a call that is not to a tool, such as `prompts/get review`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ms: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    /// How a child ended, such as `exit status: 3`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Cow<'a, str>>,
    /// A line of stderr.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<Cow<'a, str>>,
    /// Every failure has one, and nothing else does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cow<'a, str>>,
    /// The last lines before a failure.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stderr: Vec<String>,
}

impl Event<'_> {
    /// A writer that was killed may have left the start of its own line before this one.
    pub(crate) fn without_fragment(line: &str) -> &str {
        match line.get(1..).is_none_or(|rest| rest.contains(LINE_START)) {
            true => &line[line.rfind(LINE_START).unwrap_or(0)..],
            false => line,
        }
    }

    pub(crate) fn parse(line: &str) -> Option<Event<'static>> {
        serde_json::from_str(Event::without_fragment(line)).ok()
    }

    pub(crate) fn to_line(&self) -> Vec<u8> {
        let mut line = Vec::with_capacity(256);
        serde_json::to_writer(&mut line, self).expect("an event has string keys");
        line.push(b'\n');
        line
    }

    /// For the few that are kept, so it need not be quick.
    pub(crate) fn owned(&self) -> Option<Event<'static>> {
        serde_json::from_slice(&self.to_line()).ok()
    }

    pub(crate) fn is_about(&self, server: &ServerId) -> bool {
        self.server == server.name
            && self.defined_in.as_deref() == server.defined_in.as_deref()
            && self.overrides.as_deref() == server.overrides.as_deref()
    }

    pub fn server_id(&self) -> ServerId {
        ServerId {
            name: self.server.to_string(),
            defined_in: self.defined_in.as_deref().map(str::to_owned),
            overrides: self.overrides.as_deref().map(str::to_owned),
        }
    }

    /// Whether it shows that the server died, did not start or did not answer.
    pub(crate) fn is_outage(&self) -> bool {
        let is_of_process = matches!(self.kind, Kind::Start | Kind::Exit);
        is_of_process && self.cause.is_some() || self.outcome == Some(Outcome::Unavailable)
    }

    /// A call is logged when it ends.
    pub(crate) fn began(&self) -> Time {
        let took = Duration::try_from_secs_f64(self.ms.unwrap_or(0.0) / 1e3);
        self.time.minus(took.unwrap_or_default())
    }

    /// The tool or request that it concerns. A refused host is named in the cause.
    pub fn subject(&self) -> Option<&str> {
        self.tool.as_deref().or(self.request.as_deref())
    }

    /// The cause of a failure, and the last lines of stderr below it.
    pub fn explanation(&self) -> Option<String> {
        let cause = self.cause.as_deref()?;
        Some(match self.stderr.join("\n") {
            lines if lines.is_empty() => cause.to_owned(),
            lines => format!("{cause}\nits last lines were:\n{lines}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_survives_any_fragment_before_it() {
        let line = |text: &'static str| {
            let event = Event { time: Time::now(), text: Some(text.into()), ..Event::default() };
            String::from_utf8(event.to_line()).unwrap()
        };
        let (torn, next) = (line("torn"), line(r#"it says {"time":"#));
        for end in 0..torn.len() {
            let event = Event::parse(&format!("{}{next}", &torn[..end])).unwrap();
            assert_eq!(event.text.unwrap(), r#"it says {"time":"#);
        }
    }
}
