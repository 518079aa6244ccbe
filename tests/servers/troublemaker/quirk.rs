//! Handshake-era servers written by hand, with habits that our library does not have.
//!
//! Every call returns the process id and the roots that the server was given.

use std::io::Write;

use serde_json::{Value, json};

pub fn serve(quirk: &str) {
    let mut roots = Value::Null;
    for line in std::io::stdin().lines() {
        let message: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let reply = |key: &str, value: Value| {
            println!("{}", json!({ "jsonrpc": "2.0", "id": message["id"], key: value }))
        };
        match (message["method"].as_str(), quirk) {
            (Some("server/discover"), "ignores-strangers") => {}
            (Some("server/discover"), "exits-at-strangers") => return,
            (Some("initialize"), _) => {
                let info = json!({ "name": quirk, "version": "1" });
                reply(
                    "result",
                    json!({ "protocolVersion": "2024-11-05", "capabilities": { "tools": {} }, "serverInfo": info }),
                );
            }
            (
                Some("notifications/initialized" | "notifications/roots/list_changed"),
                "wants-roots",
            ) => {
                println!("{}", json!({ "jsonrpc": "2.0", "id": "roots", "method": "roots/list" }));
            }
            (None, _) => roots = message["result"]["roots"][0]["uri"].clone(),
            (Some("tools/list"), _) => reply("result", json!({ "tools": [], "roots": roots })),
            (Some("tools/call"), "asks-and-dies") => {
                let method = "sampling/createMessage";
                return println!("{}", json!({ "jsonrpc": "2.0", "id": 1, "method": method }));
            }
            (Some("tools/call"), "damages-replies") => {
                let value = match message["params"]["name"].as_str() {
                    Some("nan") => b"NaN".to_vec(),
                    Some("latin1") => b"\"caf\xe9\"".to_vec(),
                    _ => format!("\"{}\"", "x".repeat(mcp::MAX_MESSAGE_BYTES)).into(),
                };
                let end = format!("}},\"jsonrpc\":\"2.0\",\"id\":{}}}\n", message["id"]);
                let line = [br#"{"result":{"value":"#, &value[..], end.as_bytes()].concat();
                std::io::stdout().write_all(&line).unwrap();
            }
            (Some("tools/call"), _) => {
                let text =
                    format!("{} {}", std::process::id(), roots.as_str().unwrap_or("nowhere"));
                reply("result", json!({ "content": [{ "type": "text", "text": text }] }));
            }
            _ if message.get("id").is_some() => {
                reply("error", json!({ "code": -32601, "message": "no such method" }))
            }
            _ => {}
        }
    }
    if quirk == "outstays" {
        std::thread::sleep(std::time::Duration::from_secs(600));
    }
}
