//! The token exchange and the hosted MCP. `None` is a 401.

use std::sync::atomic::{AtomicU64, Ordering};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use serde_json::{Value, json};
use testkit::stand_in::{Answer, Seen};

use super::{State, signature};

const PAGE: usize = 2;

pub fn exchange(state: &State, request: &Seen) -> Option<Answer> {
    static SERIAL: AtomicU64 = AtomicU64::new(0);
    let host = request.header("host");
    let proof = BASE64.decode(request.json()["Token"].as_str()?.strip_prefix("twisp-aws-v1.")?);
    let url = String::from_utf8(proof.ok()?).ok()?;
    let key =
        signature::of_proof(state, &url, host.split('.').nth(1)?, &format!("https://{host}/"))?;
    let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
    let claims = json!({ "sub": key, "exp": state.unix(state.lifetime), "jti": serial });
    Some(Answer::new(200, format!("e30.{}.SECRET\n", BASE64.encode(claims.to_string()))))
}

fn claims(request: &Seen) -> Option<Value> {
    let claims = request.header("authorization").strip_prefix("Bearer e30.")?.split('.').next()?;
    serde_json::from_slice(&BASE64.decode(claims).ok()?).ok()
}

/// The AWS key behind an exchanged token, or the start of any other token.
pub fn subject(request: &Seen) -> String {
    let other = || request.header("authorization").replace("Bearer ", "").replace(".SECRET", "");
    claims(request).map_or_else(other, |claims| claims["sub"].as_str().unwrap().to_owned())
}

pub fn reply_to(request: &Seen, result: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": request.json()["id"], "result": result })
}

pub fn mcp(state: &State, request: &Seen) -> Option<Answer> {
    if claims(request).is_some_and(|claims| claims["exp"].as_u64() < Some(state.unix(0))) {
        return None;
    }
    let message = request.json();
    let params = &message["params"];
    let text = |text: String| json!({ "content": [{ "type": "text", "text": text }] });
    let result = match message["method"].as_str().unwrap_or_default() {
        "initialize" => json!({
            "protocolVersion": "2025-03-26",
            "capabilities": { "tools": {}, "prompts": {}, "resources": {} },
            "serverInfo": { "name": "cloud", "version": "1" },
        }),
        "tools/list" => {
            let start = params["cursor"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
            let mut page =
                json!({ "tools": state.tools.iter().skip(start).take(PAGE).collect::<Vec<_>>() });
            if start + PAGE < state.tools.len() {
                page["nextCursor"] = (start + PAGE).to_string().into();
            }
            page
        }
        "tools/call" if params["name"] == "whoami" => text(subject(request)),
        "tools/call" => {
            let mut result = text(params["arguments"].to_string());
            result["_meta"] = json!({ "twisp/embeddingBytes": 12 });
            result
        }
        _ => return Some(Answer::new(202, "")),
    };
    let reply = reply_to(request, result);
    Some(match state.stateful {
        true => Answer::events(move |send| send(&reply.to_string())).header("Mcp-Session-Id", "s1"),
        false => Answer::json(reply),
    })
}
