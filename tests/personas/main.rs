//! The `personas` server, through `wmcp serve`.

mod compose;
mod files;
mod templates;

use serde_json::{Value, json};
use testkit::{Client, Sandbox};

const WMCP: &str = env!("CARGO_BIN_EXE_wmcp");

/// Serves these files as `./prompts`.
fn serving(files: &[(&str, &str)]) -> (Sandbox, Personas) {
    let home = Sandbox::default();
    for (path, text) in files {
        home.write(&format!("project/prompts/{path}"), text);
    }
    let personas = Personas::start(&home, &[]);
    (home, personas)
}

struct Personas(Client);

impl Personas {
    fn start(home: &Sandbox, variables: &[(&str, &str)]) -> Personas {
        let mut command = home.command(WMCP);
        command.args(["serve", "personas"]).envs(variables.iter().copied());
        Personas(Client::stdio(&mut command).open("2025-11-25", json!({})))
    }

    fn request(&mut self, method: &str, params: Value) -> Result<Value, String> {
        let reply = self.0.request(method, params);
        reply.get("result").cloned().ok_or_else(|| text(&reply["error"]["message"]))
    }

    fn tool(&mut self, name: &str, arguments: Value) -> Result<String, String> {
        let result = self.request("tools/call", json!({ "name": name, "arguments": arguments }));
        let result = result.unwrap();
        (if result["isError"] == true { Err } else { Ok })(text(&result["content"][0]["text"]))
    }

    fn compose(&mut self, arguments: Value) -> Result<String, String> {
        self.tool("compose", arguments)
    }

    fn list(&mut self, arguments: Value) -> Value {
        serde_json::from_str(&self.tool("list_prompts", arguments).unwrap()).unwrap()
    }

    fn names(&mut self) -> Vec<String> {
        let listed = self.request("prompts/list", json!({})).unwrap();
        listed["prompts"].as_array().unwrap().iter().map(|prompt| text(&prompt["name"])).collect()
    }

    fn get(&mut self, name: &str, arguments: Value) -> Result<String, String> {
        let prompt =
            self.request("prompts/get", json!({ "name": name, "arguments": arguments }))?;
        Ok(text(&prompt["messages"][0]["content"]["text"]))
    }

    /// One edit may be announced twice, if a poll falls in its middle.
    fn hears_of_changes_until(&mut self, done: impl Fn(&mut Personas) -> bool) {
        loop {
            self.0.expect("notifications/prompts/list_changed");
            if done(self) {
                return;
            }
        }
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}
