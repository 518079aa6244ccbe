//! `wmcp check`, `tools`, `call`, `log` and `status`, and what the gateway shows of its servers.

mod call_log;
mod check;
mod history;
mod history_files;
mod inspect;
mod status;

use std::process::Command;

use serde_json::{Value, json};
use testkit::{Client, Run, Sandbox, Service, Web, assert_has, test_server};

const SECRET: &str = "sk-0123456789";
/// In a config, `TROUBLE` stands for the path of the `troublemaker`.
const TROUBLE: &str = r#"
[servers.trouble]
command = "TROUBLE"
env = { SECRET = "sk-0123456789" }
"#;

struct World(Sandbox);

impl World {
    fn new(config: &str) -> World {
        let world = World(Sandbox::default());
        world.configure(config);
        world
    }

    fn configure(&self, config: &str) {
        let config = config.replace("TROUBLE", test_server("troublemaker").to_str().unwrap());
        // In one step, so that a running gateway never sees an empty file.
        let draft = self.0.write(".config/twmcp/draft", config);
        std::fs::rename(&draft, draft.with_file_name("config.toml")).unwrap();
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.0.command(env!("CARGO_BIN_EXE_wmcp"));
        command.args(args);
        command
    }

    fn wmcp(&self, args: &[&str]) -> Run {
        Run::of(&mut self.command(args))
    }

    /// A session with `wmcp serve`.
    fn agent(&self, args: &[&str]) -> Client {
        let mut command = self.command(&[&["serve"], args].concat());
        Client::stdio(&mut command).open("2025-11-25", json!({}))
    }

    /// The lines of `wmcp log --json`.
    fn log(&self, args: &[&str]) -> Vec<Value> {
        let lines = self.wmcp(&[&["log", "--json"], args].concat()).exits(0).stdout;
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// A server's part of `wmcp status --json`.
    fn status(&self, name: &str) -> Value {
        json_of(&self.wmcp(&["status", "--json", name]).exits(0))[0].take()
    }

    fn wmcp_http(&self, args: &[&str]) -> Command {
        let mut command = self.0.command(env!("CARGO_BIN_EXE_wmcp-http"));
        command.args(args);
        command
    }

    fn gateway(&self, args: &[&str]) -> Gateway {
        let token = Run::of(&mut self.wmcp_http(&["token"])).exits(0).stdout.trim().to_owned();
        Gateway { service: Service::start(&mut self.wmcp_http(args)), token }
    }
}

struct Gateway {
    service: Service,
    token: String,
}

impl Gateway {
    fn trusted(&self, path: &str) -> Web {
        self.service.at(path).with("Authorization", &format!("Bearer {}", self.token))
    }

    fn client(&self, name: &str, revision: &str) -> Client {
        Client::http(self.trusted(&format!("/{name}?client=test")))
            .open(revision, json!({ "elicitation": {} }))
    }

    /// A server's row of the status page.
    fn row(&self, name: &str) -> Value {
        let status = self.trusted("/-/status").get().json();
        status["servers"]
            .as_array()
            .unwrap()
            .iter()
            .find(|row| row["name"] == name)
            .unwrap()
            .clone()
    }
}

fn json_of(run: &Run) -> Value {
    serde_json::from_str(&run.stdout).unwrap()
}

/// Asserts the members that `expected` has. A number may stand for the length of a list.
#[track_caller]
fn assert_row(row: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        let count = row[key].as_array().filter(|_| value.is_number()).map(|all| json!(all.len()));
        assert_eq!(count.as_ref().unwrap_or(&row[key]), value, "`{key}` of {row:#}");
    }
}
