//! With its data capped at 512 MB, the gateway serves others whatever some clients do.
#![cfg(target_os = "linux")]

use std::io::{self, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::json;
use testkit::{Client, Run, Sandbox, Service, Web, test_server, text_of};

use crate::{HANDSHAKE, echo, wmcp_http};

struct Capped {
    service: Service,
    token: String,
    /// Kept open, and never read.
    crowd: Vec<TcpStream>,
    sandbox: Sandbox,
}

impl Capped {
    fn start() -> Capped {
        Capped::with("")
    }

    fn with(servers: &str) -> Capped {
        let sandbox = Sandbox::default();
        let config = format!("[servers.trouble]\ncommand = {:?}\n", test_server("troublemaker"));
        sandbox.write(".config/twmcp/config.toml", config + servers);
        let token = Run::of(&mut wmcp_http(&sandbox, &["token"])).stdout.trim().to_owned();
        let capped = format!("ulimit -d {}; exec {:?}", 512 << 10, env!("CARGO_BIN_EXE_wmcp-http"));
        let service = Service::start(sandbox.command("sh").args(["-c", &capped]));
        Capped { service, token: format!("Bearer {token}"), crowd: Vec::new(), sandbox }
    }

    fn send(&mut self, times: usize, bytes: &str) {
        for _ in 0..times {
            let mut socket = TcpStream::connect(("127.0.0.1", self.service.port)).unwrap();
            socket.set_write_timeout(Some(Duration::from_secs(1))).unwrap();
            // The gateway may have refused, or stopped reading.
            let _ = socket.write_all(bytes.as_bytes());
            self.crowd.push(socket);
        }
    }

    fn trusted(&self, path: &str) -> Web {
        self.service.at(path).with("Authorization", &self.token)
    }

    fn assert_serves_others(&self) {
        assert_eq!(
            text_of(&self.service.at("/example").post(&echo(1, "hi")).messages().next().unwrap()),
            "hi"
        );
        let mut client = Client::http(self.trusted("/trouble")).open(HANDSHAKE, json!({}));
        assert_eq!(client.text("big", json!({ "bytes": 1 << 20 })).len(), 1 << 20);
        client.close();
    }
}

fn head(headers: &str) -> String {
    format!("POST /example HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n")
}

fn post(headers: &str, body: &str) -> String {
    head(&format!("{headers}Content-Length: {}\r\n", body.len())) + body
}

#[test]
fn callers_without_the_token_keep_nobody_out() {
    let mut gateway = Capped::start();
    let mut resident = Client::http(gateway.trusted("/trouble")).open(HANDSHAKE, json!({}));
    let get = |path| format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n");
    let members: String = (0..90_000).map(|key| format!(r#""{key}":0,"#)).collect();
    let ping = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"ping","params":{{{members}"a":0}}}}"#);
    let batch = |message: &str, size| post("", &format!("[{}]", vec![message; size].join(",")));
    for (times, bytes) in [
        (1, get("/example/sse") + &get("/health").repeat(4200)),
        (260, get("/example/sse")),
        (100, String::new()),
        (50, head(&"A: b\r\n".repeat(100_000))),
        (100, format!("GET /{}", "x".repeat(60_000))),
        (20, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_owned()),
        (60, head("Content-Length: 67000000\r\n") + "{"),
        (60, head("Content-Length: 16000000\r\n") + "{"),
        (60, head("Transfer-Encoding: chunked\r\n") + "ffffff\r\n{"),
        (1, batch(&ping, 15)),
        (40, post("", &ping)),
        (20, batch(&echo(1, "hi"), 100)),
        (30, post("", &echo(1, &"x".repeat(16 << 20)))),
    ] {
        gateway.send(times, &bytes);
        gateway.assert_serves_others();
    }
    assert_eq!(resident.text("sleeping", json!({})), "0");
}

#[test]
fn callers_with_the_token_keep_nobody_out() {
    let mut gateway = Capped::start();
    let token = format!("Authorization: {}\r\n", gateway.token);
    let declared = head(&format!("{token}Content-Length: 67000000\r\n"));
    for (times, bytes) in [
        (400, declared.clone() + "{"),
        (12, declared + &" ".repeat(60 << 20)),
        (12, post(&token, &echo(1, &"x".repeat(30 << 20)))),
    ] {
        gateway.send(times, &bytes);
        gateway.assert_serves_others();
    }
}

#[test]
fn large_results_at_once_all_arrive_while_small_calls_go_on() {
    const BYTES: usize = 60_000_000;
    // Cheaper than a test server, which would have to encode the text.
    let script = format!(
        r#"while read -r line; do
            id=${{line#*'"id":'}}; id=${{id%%,*}}
            case $line in
            *'"initialize"'*) echo '{{"jsonrpc":"2.0","id":'$id',"result":{{"protocolVersion":"{HANDSHAKE}","capabilities":{{}}}}}}' ;;
            *tools/call*) printf '{{"jsonrpc":"2.0","id":%s,"result":{{"text":"' $id; cat ~/text; echo '"}}}}' ;;
            esac
        done"#
    );
    let gateway =
        Capped::with(&format!("[servers.large]\ncommand = 'sh'\nargs = ['-c', {script:?}]\n"));
    gateway.sandbox.write("text", "x".repeat(BYTES));
    let greeting = json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": { "protocolVersion": HANDSHAKE } });
    let sessions = [(); 10].map(|()| {
        let web = gateway.trusted("/large");
        web.with("Mcp-Session-Id", &web.post(&greeting.to_string()).header("Mcp-Session-Id"))
    });
    std::thread::scope(|scope| {
        for session in &sessions {
            scope.spawn(|| {
                let received = io::copy(&mut session.post(&echo(1, "")).body, &mut io::sink());
                assert!(received.unwrap() > BYTES as u64, "{}", gateway.service.log());
            });
        }
        gateway.assert_serves_others();
    });
}

#[test]
fn small_values_count_for_more_than_their_text() {
    let gateway = Capped::start();
    let values = json!(vec![json!({ "a": 0 }); 50_000]);
    let ping =
        |inside| json!({ "jsonrpc": "2.0", "id": 1, "method": "ping", "params": { "a": inside } });
    let (dense, quoted) =
        (ping(values.clone()).to_string(), ping(values.to_string().into()).to_string());
    assert_eq!(gateway.service.at("/example").post(&dense).status, 413);
    assert_eq!(gateway.service.at("/example").post(&quoted).status, 200);
    assert_eq!(gateway.trusted("/example").post(&dense).status, 200);
}

#[test]
fn what_sessions_keep_is_bounded() {
    let gateway = Capped::start();
    let initialize = |web: &Web, size: usize| {
        let params = json!({ "clientInfo": { "name": "x".repeat(size), "version": "1" } });
        web.post(
            &json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params })
                .to_string(),
        )
    };
    let (anonymous, trusted) = (gateway.service.at("/example"), gateway.trusted("/example"));
    assert_eq!(initialize(&trusted, 1 << 20).status, 413);
    let sessions = [anonymous.clone(), trusted]
        .map(|web| web.with("Mcp-Session-Id", &initialize(&web, 1).header("Mcp-Session-Id")));
    assert!((0..30).all(|_| initialize(&anonymous, 100_000).status == 200));
    assert_eq!(sessions.map(|session| session.post(&echo(1, "hi")).status), [404, 200]);
}
