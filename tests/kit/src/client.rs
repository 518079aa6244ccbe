//! An MCP client for tests, on any transport and in either era. It shares no code with the product.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use serde_json::{Value, json};

use crate::PATIENCE;
use crate::web::{self, Web};

pub const STATELESS: &str = "2026-07-28";

pub struct Client {
    wire: Wire,
    inbox: Receiver<Value>,
    /// Messages that came while another was awaited.
    pub unread: VecDeque<Value>,
    /// The reserved `_meta` keys, in the stateless era.
    meta: Option<Value>,
    last_id: u64,
}

enum Wire {
    Stdio { process: Child, stdin: Option<ChildStdin>, log: Option<JoinHandle<String>> },
    Http { web: Web, inbox: Sender<Value> },
}

impl Client {
    pub fn stdio(command: &mut Command) -> Client {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let lines = BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
        // Through `eprintln`, so that it shows only for a test that fails.
        let log = thread::spawn(move || {
            lines.inspect(|line| eprintln!("{line}")).map(|line| line + "\n").collect()
        });
        let (stdin, stdout) = (process.stdin.take(), process.stdout.take().unwrap());
        let (sender, inbox) = mpsc::channel();
        thread::spawn(move || {
            for line in BufReader::new(stdout).lines().map_while(Result::ok) {
                let _ =
                    sender.send(serde_json::from_str(&line).unwrap_or(json!({ "not JSON": line })));
            }
        });
        Client::on(Wire::Stdio { process, stdin, log: Some(log) }, inbox)
    }

    pub fn http(web: Web) -> Client {
        let (sender, inbox) = mpsc::channel();
        Client::on(Wire::Http { web, inbox: sender }, inbox)
    }

    /// Connects to `URL/sse`.
    pub fn sse(web: Web) -> Client {
        let mut events = web::events(web.at("/sse").get().body);
        let endpoint = format!("{}{}", web.origin(), events.next().unwrap());
        let (sender, inbox) = mpsc::channel();
        let stream = sender.clone();
        thread::spawn(move || {
            events.try_for_each(|data| stream.send(serde_json::from_str(&data).unwrap()))
        });
        Client::on(Wire::Http { web: Web { url: endpoint, ..web }, inbox: sender }, inbox)
    }

    fn on(wire: Wire, inbox: Receiver<Value>) -> Client {
        Client { wire, inbox, unread: VecDeque::new(), meta: None, last_id: 0 }
    }

    /// Shakes hands or, for [`STATELESS`], prepares each request's `_meta`.
    pub fn open(mut self, revision: &str, capabilities: Value) -> Client {
        if revision == STATELESS {
            self.meta = Some(json!({
                "io.modelcontextprotocol/protocolVersion": revision,
                "io.modelcontextprotocol/clientCapabilities": capabilities,
            }));
            return self;
        }
        let params = json!({ "protocolVersion": revision, "capabilities": capabilities, "clientInfo": { "name": "test", "version": "1" } });
        let reply = match &mut self.wire {
            Wire::Http { web, inbox } if !web.url.contains("sessionId") => {
                let response = web.post(
                    &json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params })
                        .to_string(),
                );
                *web = web
                    .with("Mcp-Session-Id", &response.header("Mcp-Session-Id"))
                    .with("MCP-Protocol-Version", revision);
                let reply = response.messages().next().unwrap();
                let (stream, inbox) = (web.get(), inbox.clone());
                thread::spawn(move || {
                    stream.messages().try_for_each(|message| inbox.send(message))
                });
                reply
            }
            _ => self.request("initialize", params),
        };
        assert_eq!(reply["result"]["protocolVersion"], revision, "{reply}");
        self.notify("notifications/initialized", json!({}));
        self
    }

    pub fn send_text(&mut self, text: &str) {
        match &mut self.wire {
            Wire::Stdio { stdin, .. } => {
                stdin.as_ref().unwrap().write_all(format!("{text}\n").as_bytes()).unwrap()
            }
            Wire::Http { web, inbox } => {
                let message: Value = serde_json::from_str(text).unwrap_or_default();
                let (web, inbox, text) = (web.mirroring(&message), inbox.clone(), text.to_owned());
                let posted = thread::spawn(move || {
                    web.post(&text).messages().for_each(|message| drop(inbox.send(message)))
                });
                // What gets no reply is taken before the next message leaves.
                if message.is_object()
                    && (message.get("id").is_none() || message.get("method").is_none())
                {
                    posted.join().unwrap();
                }
            }
        }
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        let params = self.with_meta(params);
        self.send_text(
            &json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string(),
        );
    }

    fn with_meta(&self, mut params: Value) -> Value {
        for (key, value) in self.meta.iter().flat_map(|meta| meta.as_object().unwrap()) {
            params["_meta"][key] = value.clone();
        }
        params
    }

    /// Sends a request and returns its id.
    pub fn begin(&mut self, method: &str, params: Value) -> Value {
        let params = self.with_meta(params);
        self.last_id += 1;
        self.send_text(
            &json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params })
                .to_string(),
        );
        self.last_id.into()
    }

    pub fn begin_call(&mut self, tool: &str, arguments: Value) -> Value {
        self.begin("tools/call", json!({ "name": tool, "arguments": arguments }))
    }

    /// Returns false for a stateless client on Streamable HTTP, which would have to disconnect.
    pub fn cancel(&mut self, id: &Value) -> bool {
        self.notify("notifications/cancelled", json!({ "requestId": id }));
        self.meta.is_none()
            || !matches!(&self.wire, Wire::Http { web, .. } if !web.url.contains("sessionId"))
    }

    pub fn answer(&mut self, request: &Value, result: Value) {
        self.send_text(
            &json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }).to_string(),
        );
    }

    /// The first message that `wanted` accepts. Others go to `unread`.
    #[track_caller]
    pub fn receive(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        if let Some(index) = self.unread.iter().position(&wanted) {
            return self.unread.remove(index).unwrap();
        }
        loop {
            let Ok(message) = self.inbox.recv_timeout(PATIENCE) else {
                panic!("it never came; instead: {:#?}", self.unread)
            };
            if wanted(&message) {
                return message;
            }
            self.unread.push_back(message);
        }
    }

    #[track_caller]
    pub fn reply(&mut self, id: &Value) -> Value {
        self.receive(|message| message["id"] == *id && message.get("method").is_none())
    }

    /// The next request or notification of this method.
    #[track_caller]
    pub fn expect(&mut self, method: &str) -> Value {
        self.receive(|message| message["method"] == method)
    }

    /// The whole reply.
    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        self.reply(&id)
    }

    /// The whole reply.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.request("tools/call", json!({ "name": tool, "arguments": arguments }))
    }

    /// The text of a call that must succeed.
    #[track_caller]
    pub fn text(&mut self, tool: &str, arguments: Value) -> String {
        text_of(&self.call(tool, arguments))
    }

    /// Like `text`, answering each request for input with `answer(request)`, whatever the era.
    #[track_caller]
    pub fn text_answering(
        &mut self,
        tool: &str,
        arguments: Value,
        answer: impl Fn(&Value) -> Value,
    ) -> String {
        let mut params = json!({ "name": tool, "arguments": arguments });
        let mut id = self.begin("tools/call", params.clone());
        loop {
            let message = self.receive(|message| {
                message.get("id").is_some()
                    && (message["id"] == id || message.get("method").is_some())
            });
            if message.get("method").is_some() {
                self.answer(&message, answer(&message));
            } else if let Some(questions) = message["result"]["inputRequests"].as_object() {
                params["inputResponses"] = questions
                    .iter()
                    .map(|(key, question)| (key.clone(), answer(question)))
                    .collect();
                params["requestState"] = message["result"]["requestState"].clone();
                id = self.begin("tools/call", params.clone());
            } else {
                return text_of(&message);
            }
        }
    }

    #[track_caller]
    pub fn tool_names(&mut self) -> Vec<String> {
        let reply = self.request("tools/list", json!({}));
        let tools = reply["result"]["tools"].as_array().unwrap_or_else(|| panic!("{reply}"));
        tools.iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
    }

    /// All that nothing has taken. Stdio only, once the process has ended.
    pub fn leftovers(&mut self) -> Vec<Value> {
        self.unread.drain(..).chain(self.inbox.iter()).collect()
    }

    /// Ends the session, or closes stdin and returns the exit code.
    pub fn close(&mut self) -> Option<i32> {
        match &mut self.wire {
            Wire::Stdio { process, stdin, .. } => {
                stdin.take();
                process.wait().unwrap().code()
            }
            Wire::Http { web, .. } => {
                assert_eq!(web.send("DELETE", "").status, 200);
                None
            }
        }
    }

    /// Stdio only.
    pub fn process(&mut self) -> &mut Child {
        let Wire::Stdio { process, .. } = &mut self.wire else { panic!("not a process") };
        process
    }

    /// All of stderr, once the process has ended.
    pub fn stderr(&mut self) -> String {
        let Wire::Stdio { log, .. } = &mut self.wire else { panic!("not a process") };
        log.take().unwrap().join().unwrap()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if let Wire::Stdio { process, .. } = &mut self.wire {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}

#[track_caller]
pub fn text_of(reply: &Value) -> String {
    assert_ne!(reply["result"]["isError"], true, "{reply}");
    reply["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{reply}")).to_owned()
}
