//! Twisp and AWS, as their contracts describe them.
//!
//! The secret of the key `k` is `SECRET-k`. A temporary key, whose name starts with `tmp-`, also
//! needs the session token `SECRET+token/k==`.

mod aws;
mod signature;
mod twisp;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};
use testkit::stand_in::{Answer, Seen};

pub use aws::{form, temporary};
pub use twisp::{reply_to, subject};

type Override = Arc<dyn Fn(&Seen) -> Option<Answer> + Send + Sync>;

#[derive(Clone)]
pub struct State {
    /// How far the servers' clock is ahead of this machine's, in seconds.
    pub skew: i64,
    /// Of new tokens and credentials, in seconds.
    pub lifetime: i64,
    pub tools: Vec<Value>,
    /// Whether the cloud issues sessions and answers on event streams.
    pub stateful: bool,
    pub overrides: HashMap<&'static str, Override>,
}

impl Default for State {
    fn default() -> State {
        let tool = |name| json!({ "name": name, "inputSchema": { "type": "object" } });
        let tools = ["whoami", "graphql_execute", "echo"].map(tool).into();
        State { skew: 0, lifetime: 3600, tools, stateful: false, overrides: HashMap::new() }
    }
}

impl State {
    /// The servers' time, `seconds` from now, since the epoch.
    pub fn unix(&self, seconds: i64) -> u64 {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
        now.strict_add_signed(self.skew + seconds)
    }

    pub fn time(&self, seconds: i64) -> SystemTime {
        UNIX_EPOCH + Duration::from_secs(self.unix(seconds))
    }

    pub fn rfc3339(&self, seconds: i64) -> String {
        ::aws::rfc3339(self.time(seconds))
    }
}

pub fn answer(state: &Mutex<State>, request: &Seen) -> Answer {
    let state = state.lock().unwrap().clone();
    let special = state.overrides.get(request.path()).and_then(|answer| answer(request));
    let usual = || match request.path() {
        "/mcp" => twisp::mcp(&state, request),
        "/token/iam" => twisp::exchange(&state, request),
        "/graphql" => Some(Answer::json(json!({ "data": { "from": "local" } }))),
        _ => aws::answer(&state, request),
    };
    let answer = special.or_else(usual).unwrap_or_else(|| Answer::new(401, "refused: SECRET"));
    answer.header("Date", &httpdate::fmt_http_date(state.time(0)))
}
