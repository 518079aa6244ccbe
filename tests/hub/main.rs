//! The catalog, the hub, and the commands that use them.

mod carrying;
mod catalog;
mod commands;
mod differential;
mod flat;
mod projects;
mod resources;
mod rules;
mod search;

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use testkit::{Client, Run, Sandbox, Service, test_server};

const REVISION: &str = "2025-11-25";
const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

struct World(Sandbox);

impl World {
    /// Each server is a `scripted` one with this script.
    fn new(servers: &[(&str, Value)]) -> World {
        let world = World(Sandbox::default());
        let tables = servers.iter().map(|(name, script)| world.server(name, script.clone()));
        world.configure(&tables.collect::<String>());
        world
    }

    /// Writes the script, and returns the server's table.
    fn server(&self, name: &str, script: Value) -> String {
        let args = json!([self.script(name, script), self.0.path(&format!("{name}.log"))]);
        format!("[servers.{name:?}]\ncommand = {:?}\nargs = {args}\n", test_server("scripted"))
    }

    fn script(&self, name: &str, mut script: Value) -> PathBuf {
        script["name"] = name.into();
        self.0.write(&format!("{name}.json"), script.to_string())
    }

    /// In one step, so that nobody sees half a file.
    fn configure(&self, config: &str) {
        let draft = self.0.write(".config/twmcp/draft", config);
        std::fs::rename(&draft, draft.with_file_name("config.toml")).unwrap();
    }

    /// What a server has received, with a `start` for each of its starts.
    fn received(&self, name: &str, method: &str) -> Vec<Value> {
        let log = std::fs::read_to_string(self.0.path(&format!("{name}.log"))).unwrap_or_default();
        let messages = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        messages.filter(|message| message["method"] == method).collect()
    }

    fn starts(&self, name: &str) -> usize {
        self.received(name, "start").len()
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.0.command(env!("CARGO_BIN_EXE_wmcp"));
        command.args(args);
        command
    }

    fn wmcp(&self, args: &[&str]) -> Run {
        Run::of(&mut self.command(args))
    }

    fn serve(&self, args: &[&str]) -> Client {
        self.serve_in("project", args)
    }

    fn serve_in(&self, folder: &str, args: &[&str]) -> Client {
        let mut command = self.command(&["serve"]);
        Client::stdio(command.args(args).current_dir(self.0.path(folder))).open(REVISION, json!({}))
    }

    /// Opens and closes as an agent would, and returns the names of the tools.
    fn visit(&self, args: &[&str]) -> Vec<String> {
        let mut client = self.serve(args);
        let names = client.tool_names();
        client.close();
        names
    }

    fn gateway(&self) -> Gateway {
        let command = || self.0.command(env!("CARGO_BIN_EXE_wmcp-http"));
        let token = Run::of(command().arg("token")).exits(0).stdout.trim().to_owned();
        Gateway { service: Service::start(&mut command()), token }
    }
}

struct Gateway {
    service: Service,
    token: String,
}

impl Gateway {
    fn at(&self, path: &str) -> testkit::Web {
        self.service.at(path).with("Authorization", &format!("Bearer {}", self.token))
    }
}

fn tool(name: &str) -> Value {
    json!({ "name": name, "description": format!("Does {name}"), "inputSchema": { "type": "object" } })
}

fn reading_tool(name: &str) -> Value {
    let mut tool = tool(name);
    tool["annotations"] = json!({ "readOnlyHint": true });
    tool
}

/// The script of a server with these tools.
fn offering(names: &[&str]) -> Value {
    json!({ "tools": names.iter().map(|name| tool(name)).collect::<Value>() })
}

/// What a `scripted` server answers with: its name, the parameters and its folder.
fn echoed(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| panic!("{text}"))
}

/// For JSON and errors too.
#[track_caller]
fn assert_has(text: impl ToString, parts: &[&str]) {
    testkit::assert_has(&text.to_string(), parts);
}
