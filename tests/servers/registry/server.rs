//! The server in every package. Its file holds its release.

use std::fs;
use std::path::Path;

use mcp::tools::{self, Tools};
use serde_json::{Value, json};

use crate::fail;

pub fn run(program: &Path, args: &[String]) {
    let file = fs::canonicalize(program).unwrap();
    let source = fs::read_to_string(&file).unwrap();
    let release: Value = serde_json::from_str(source.split_once('\n').unwrap().1).unwrap();
    if release["broken"] == true {
        fail("it is broken");
    }
    if release["needs_script"] == true && !file.with_file_name("built").exists() {
        fail("cannot find its native module");
    }
    // Beside its code, as `server-memory` has it.
    let memory = file.with_file_name("memory.txt");
    if release["saves_at_start"] == true && !memory.exists() {
        fs::write(&memory, "").unwrap();
    }
    let tool = |name: &str, description: &Value| json!({ "name": name, "description": description, "inputSchema": { "type": "object" } });
    let about = json!({ "version": release["version"], "args": args, "file": file }).to_string();
    let mut all = Tools::default()
        .with(tool("about", &"Says what runs".into()), move |_: Value, _| Ok(tools::text(&about)))
        .with(tool("remember", &"Adds a text, and gives all".into()), move |it: Value, _| {
            let mut known = fs::read_to_string(&memory).unwrap_or_default();
            if let Some(text) = it["text"].as_str() {
                known += text;
                fs::write(&memory, &known).unwrap();
            }
            Ok(tools::text(&known))
        });
    for (name, description) in release["tools"].as_object().into_iter().flatten() {
        all = all.with(tool(name, description), |_: Value, _| Ok(tools::text("done")));
    }
    transport::stdio::serve(all.into_server("package"), transport::Eras::Both);
}
