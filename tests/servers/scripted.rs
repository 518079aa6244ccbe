//! A handshake-era server that offers what a JSON file says, and writes down all that it receives.
//!
//! `scripted SCRIPT LOG`. The script is read at the start, and may have `tools`, `prompts`,
//! `resources`, `resourceTemplates`, `instructions` and further `capabilities`, and these habits:
//!
//! - `wait_for`, `start_ms`: it is silent until that file exists, or for that long
//! - `hang_on`: it never answers that method
//! - `later_tools`: it has those from its first listing on, and announces them
//! - `page_size`, `ttl_ms`: of its lists
//! - `is_strict`: it runs only the tools that it has
//!
//! A call's arguments may give its `result`, or make the server `hang`, `die`, or take `new_tools`
//! and `announce` them.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

fn main() {
    let args: Vec<String> = std::env::args().collect();
    let mut log = File::options().create(true).append(true).open(&args[2]).unwrap();
    let mut note = |message: &Value| log.write_all(format!("{message}\n").as_bytes()).unwrap();
    note(&json!({ "method": "start", "pid": std::process::id() }));
    let mut script: Value = serde_json::from_str(&fs::read_to_string(&args[1]).unwrap()).unwrap();
    while script["wait_for"].as_str().is_some_and(|file| !Path::new(file).exists()) {
        std::thread::sleep(Duration::from_millis(10));
    }
    std::thread::sleep(Duration::from_millis(script["start_ms"].as_u64().unwrap_or(0)));
    for line in std::io::stdin().lines() {
        let message: Value = serde_json::from_str(&line.unwrap()).unwrap();
        note(&message);
        let (Some(id), Some(method)) = (message.get("id"), message["method"].as_str()) else {
            continue;
        };
        let (params, arguments) = (&message["params"], &message["params"]["arguments"]);
        let is_unknown = method == "tools/call"
            && script["is_strict"] == true
            && !script["tools"].as_array().unwrap().iter().any(|it| it["name"] == params["name"]);
        if is_unknown {
            reply(id, "error", json!({ "code": -32602, "message": "unknown tool" }));
            continue;
        }
        let report = |message: &str| {
            let token = &params["_meta"]["progressToken"];
            let progress = json!({ "progressToken": token, "progress": 1, "message": message });
            announce("notifications/progress", &progress);
        };
        if arguments["die"] == true {
            return report("dying");
        } else if arguments["hang"] == true {
            report("hanging");
            continue;
        } else if script["hang_on"] == method {
            continue;
        } else if let Some(tools) = arguments.get("new_tools") {
            script["tools"] = tools.clone();
            if arguments["announce"] == true {
                announce("notifications/tools/list_changed", &json!({}));
            }
        }
        match answer(&script, method, params) {
            Some(result) => reply(id, "result", result),
            None => reply(id, "error", json!({ "code": -32601, "message": "no such method" })),
        }
        if method == "tools/list" && script["later_tools"].is_array() {
            script["tools"] = script["later_tools"].take();
            announce("notifications/tools/list_changed", &json!({}));
        } else if method == "resources/subscribe" {
            announce("notifications/resources/updated", &message["params"]);
        }
    }
}

fn reply(id: &Value, key: &str, value: Value) {
    println!("{}", json!({ "jsonrpc": "2.0", "id": id, key: value }));
}

fn announce(method: &str, params: &Value) {
    println!("{}", json!({ "jsonrpc": "2.0", "method": method, "params": params }));
}

fn page(script: &Value, key: &str, params: &Value) -> Option<Value> {
    let mut page = json!({ key: script.get(key)? });
    if let (Some(size), Some(all)) = (script["page_size"].as_u64(), script[key].as_array()) {
        let start = params["cursor"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
        page[key] = all.iter().skip(start).take(size as usize).cloned().collect();
        if start + (size as usize) < all.len() {
            page["nextCursor"] = (start + size as usize).to_string().into();
        }
    }
    if let Some(lifetime) = script.get("ttl_ms") {
        page["ttlMs"] = lifetime.clone();
    }
    Some(page)
}

fn answer(script: &Value, method: &str, params: &Value) -> Option<Value> {
    let list = |key| page(script, key, params);
    // Tells who was asked what, and where.
    let folder = std::env::current_dir().unwrap();
    let text = json!({ "server": script["name"], "params": params, "folder": folder }).to_string();
    match method {
        "initialize" => {
            let mut capabilities = script.get("capabilities").cloned().unwrap_or(json!({}));
            for list in ["tools", "prompts", "resources"] {
                if script.get(list).is_some() {
                    capabilities[list] = json!({ "subscribe": true });
                }
            }
            let mut greeting = json!({
                "protocolVersion": params["protocolVersion"],
                "capabilities": capabilities,
                "serverInfo": { "name": script["name"], "version": "1" },
            });
            if let Some(instructions) = script.get("instructions") {
                greeting["instructions"] = instructions.clone();
            }
            Some(greeting)
        }
        "tools/list" => list("tools"),
        "prompts/list" => list("prompts"),
        "resources/list" => list("resources"),
        "resources/templates/list" => list("resourceTemplates"),
        "tools/call" => {
            let usual = json!({ "content": [{ "type": "text", "text": text }] });
            Some(params["arguments"].get("result").cloned().unwrap_or(usual))
        }
        "prompts/get" => Some(json!({ "description": text, "messages": [] })),
        "resources/read" => Some(json!({ "contents": [{ "uri": params["uri"], "text": text }] })),
        "completion/complete" => Some(json!({ "completion": { "values": [text] } })),
        "ping" | "logging/setLevel" | "resources/subscribe" | "resources/unsubscribe" => {
            Some(json!({}))
        }
        _ => None,
    }
}
