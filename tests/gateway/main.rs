//! Configured servers through `wmcp serve` and `wmcp-http`.

mod children;
mod crossing;
mod folders;
mod launcher;
mod lifetime;
mod questions;
mod reload;
mod remotes;
mod secrets;
mod sharing;
mod transparency;
mod variables;

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::{Value, json};
use testkit::{Client, STATELESS, Sandbox, Service, test_server};

const HANDSHAKE: &str = "2025-11-25";
const ERAS: [&str; 2] = [HANDSHAKE, STATELESS];
const CHILDREN: [&str; 2] = ["handshake", "stateless"];
const CONFIG: &str = ".config/twmcp/config.toml";
const FOREVER: u64 = 600_000;

/// A server's table: the troublemaker in this mode, and then `more`.
fn trouble(name: &str, mode: &str, more: &str) -> String {
    format!(
        "[servers.{name}]\ncommand = {:?}\nargs = ['{mode}']\n{more}\n",
        test_server("troublemaker")
    )
}

/// The troublemaker behind a line of shell.
fn after(shell: &str, mode: &str) -> String {
    let script = format!("{shell}; exec {:?} {mode}", test_server("troublemaker"));
    format!("[servers.a]\ncommand = 'sh'\nargs = ['-c', {script:?}]\n")
}

fn configured(config: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.write(CONFIG, config);
    sandbox
}

fn wmcp_serve(sandbox: &Sandbox, args: &[&str]) -> Command {
    let mut command = sandbox.command(env!("CARGO_BIN_EXE_wmcp"));
    command.arg("serve").args(args);
    command
}

fn wmcp_http(sandbox: &Sandbox) -> Command {
    sandbox.command(env!("CARGO_BIN_EXE_wmcp-http"))
}

struct Gateway {
    service: Service,
    sandbox: Sandbox,
}

impl Gateway {
    fn with(config: &str) -> Gateway {
        Gateway::in_home(configured(config))
    }

    fn in_home(sandbox: Sandbox) -> Gateway {
        Gateway { service: Service::start(wmcp_http(&sandbox).arg("--no-auth")), sandbox }
    }

    /// In one step, so that however slow we are, the gateway never sees an empty file.
    fn edit(&self, path: &str, text: impl AsRef<[u8]>) {
        let draft = self.sandbox.write(&format!("{path}.new"), text);
        std::fs::rename(draft, self.sandbox.path(path)).unwrap();
    }

    /// A client of its own, which names itself if it is stateless.
    fn client(&self, path: &str, revision: &str) -> Client {
        self.client_with(path, revision, capable())
    }

    fn client_with(&self, path: &str, revision: &str, capabilities: Value) -> Client {
        static CLIENTS: AtomicUsize = AtomicUsize::new(0);
        let mut path = format!("/{path}");
        if revision == STATELESS && !path.contains("client=") {
            let mark = if path.contains('?') { '&' } else { '?' };
            path += &format!("{mark}client={}", CLIENTS.fetch_add(1, Relaxed));
        }
        Client::http(self.service.at(&path)).open(revision, capabilities)
    }
}

fn capable() -> Value {
    json!({ "sampling": {}, "elicitation": {}, "roots": { "listChanged": true } })
}

fn pid(client: &mut Client) -> u32 {
    client.text("pid", json!({})).parse().unwrap()
}

/// Returns the id of a call that never ends, once the child is running it. It logs "own".
fn begin_sleep(client: &mut Client) -> Value {
    let (arguments, meta) = (json!({ "ms": FOREVER, "tag": "own" }), json!({ "progressToken": 1 }));
    let call = client
        .begin("tools/call", json!({ "name": "sleep", "arguments": arguments, "_meta": meta }));
    client.expect("notifications/progress");
    call
}

#[track_caller]
fn error_of(reply: Value) -> String {
    reply["error"]["message"].as_str().unwrap_or_else(|| panic!("{reply}")).to_owned()
}

/// Arguments for the `ask` tool.
fn elicit(message: &str) -> Value {
    let params =
        json!({ "message": message, "requestedSchema": { "type": "object", "properties": {} } });
    json!({ "question": { "method": "elicitation/create", "params": params } })
}

fn updated(uri: &str) -> Value {
    json!({ "method": "notifications/resources/updated", "params": { "uri": uri } })
}

/// Asks for changes to the tools and to one resource, in the way of the client's era.
fn subscribe(client: &mut Client, revision: &str, uri: &str) {
    if revision == STATELESS {
        client.begin("subscriptions/listen", json!({ "notifications": { "toolsListChanged": true, "resourceSubscriptions": [uri] } }));
        let granted = client.expect("notifications/subscriptions/acknowledged");
        assert_eq!(granted["params"]["notifications"]["resourceSubscriptions"], json!([uri]));
    } else {
        assert_eq!(
            client.request("resources/subscribe", json!({ "uri": uri }))["result"],
            json!({})
        );
    }
}

/// All that a session has been sent unasked, up to an announcement that we have its server make now.
fn unasked(client: &mut Client) -> Vec<Value> {
    static MARKS: AtomicUsize = AtomicUsize::new(0);
    let mark = format!("mark:{}", MARKS.fetch_add(1, Relaxed));
    subscribe(client, HANDSHAKE, &mark);
    client.text("announce", updated(&mark));
    client.receive(|message| message["params"]["uri"] == mark);
    client.request("resources/unsubscribe", json!({ "uri": mark }));
    // A stateless child sends it twice if another client subscribes at that moment.
    client.unread.drain(..).filter(|message| message["params"]["uri"] != mark).collect()
}
