//! A scratch home whose whole network is one stand-in.
//!
//! Every secret in these tests contains [`SECRET`], and every helper that returns a failure first
//! checks that it does not.

use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};
use testkit::stand_in::{Answer, Seen, StandIn};
use testkit::{Client, Run, Sandbox};

use crate::stand_ins::{self, State};

pub const SECRET: &str = "SECRET";
pub const BRIDGE: &str = env!("CARGO_BIN_EXE_twisp-mcp");
pub const EXCHANGE: &str = "/token/iam";
pub const TOKEN: (&str, &str) = ("TWISP_MCP_BEARER_TOKEN", "static.SECRET");
/// The keys of the identity `env`.
pub const KEYS: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", "env"), ("AWS_SECRET_ACCESS_KEY", "SECRET-env")];

pub struct World {
    pub sandbox: Sandbox,
    pub web: StandIn,
    state: Arc<Mutex<State>>,
}

impl World {
    pub fn new() -> World {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        let web = StandIn::new(move |request| stand_ins::answer(&shared, request));
        World { sandbox: Sandbox::default(), web, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// From now on, `answer` has the first word on requests for `path`.
    pub fn on(
        &self,
        path: &'static str,
        answer: impl Fn(&Seen) -> Option<Answer> + Send + Sync + 'static,
    ) {
        self.state().overrides.insert(path, Arc::new(answer));
    }

    pub fn refuse(&self, path: &'static str, status: u16, body: &'static str) {
        self.on(path, move |_| Some(Answer::new(status, body)));
    }

    pub fn mend(&self, path: &str) {
        self.state().overrides.remove(path);
    }

    pub fn requests(&self, path: &str) -> Vec<Seen> {
        self.web.seen(|request| request.path() == path)
    }

    pub fn messages(&self, method: &str) -> Vec<Seen> {
        self.web.seen(|request| request.json()["method"] == method)
    }

    /// The bridge with no arguments. `{url}` and `{home}` in a value are filled in.
    pub fn command(&self, variables: &[(&str, &str)]) -> Command {
        let mut command = self.sandbox.command(BRIDGE);
        self.web.intercept(&mut command).env("TWISP_ENDPOINT", self.fill("{url}/graphql"));
        command.envs(variables.iter().map(|(name, value)| (name, self.fill(value))));
        command
    }

    pub fn cloud(&self, variables: &[(&str, &str)]) -> Command {
        let mut command = self.command(variables);
        command.args(["--mode", "cloud", "--account", "alias/tenant"]);
        command
    }

    pub fn fill(&self, text: &str) -> String {
        let home = self.sandbox.home().to_str().unwrap();
        text.replace("{url}", &self.web.url).replace("{home}", home)
    }

    /// Whom the cloud takes a new bridge for, or why that does not start.
    pub fn identity(&self, variables: &[(&str, &str)]) -> Result<String, String> {
        let before = self.messages("tools/list").len();
        let run = Run::of(&mut self.cloud(variables));
        assert_eq!(run.stdout, "");
        if run.code != Some(0) {
            return Err(without_secrets(run.exits(1).stderr));
        }
        assert_eq!(run.stderr, "");
        Ok(stand_ins::subject(&self.messages("tools/list")[before]))
    }
}

pub fn open(command: &mut Command) -> Client {
    Client::stdio(command).open("2025-11-25", json!({ "sampling": {} }))
}

/// Ends the bridge, and returns its log.
#[track_caller]
pub fn close(mut client: Client) -> String {
    assert_eq!(client.close(), Some(0));
    without_secrets(client.stderr())
}

#[track_caller]
pub fn whoami(client: &mut Client) -> String {
    client.text("whoami", json!({}))
}

/// The text of a tool error.
#[track_caller]
pub fn failure(reply: Value) -> String {
    assert_eq!(reply["result"]["isError"], true, "{reply}");
    without_secrets(reply["result"]["content"][0]["text"].as_str().unwrap().to_owned())
}

/// Why a command fails.
#[track_caller]
pub fn refusal(command: &mut Command) -> String {
    let run = Run::of(command).exits(1);
    assert_eq!(run.stdout, "");
    without_secrets(run.stderr)
}

#[track_caller]
pub fn without_secrets(text: String) -> String {
    assert!(!text.replace("AWS_SECRET_", "").contains(SECRET), "a secret leaked: {text}");
    text
}

#[track_caller]
pub fn says(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in {text:?}");
}
