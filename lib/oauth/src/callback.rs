//! The loopback port to which the browser comes back (RFC 8252).

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use crate::{Result, web};

const PATH: &str = "/callback";
/// Browsers send every cookie of 127.0.0.1, whatever its port.
const MAX_HEAD_BYTES: u64 = 256 << 10;

/// Dropping it frees the port.
pub struct Callback {
    pub redirect_uri: String,
    listener: TcpListener,
    visits: (Sender<Visit>, Receiver<Visit>),
}

/// A browser that waits for its page.
pub struct Visit {
    pub query: HashMap<String, String>,
    stream: TcpStream,
}

impl Callback {
    pub fn listen(port: Option<u16>) -> Result<Callback> {
        let address = (Ipv4Addr::LOCALHOST, port.unwrap_or(0));
        let listen = || -> std::io::Result<_> {
            let listener = TcpListener::bind(address)?;
            listener.set_nonblocking(true)?;
            let redirect_uri = format!("http://{}{PATH}", listener.local_addr()?);
            Ok(Callback { redirect_uri, listener, visits: mpsc::channel() })
        };
        listen().map_err(|error| {
            format!("cannot listen for the browser on port {}: {error}", address.1)
        })
    }

    /// The visit that carries `state`, if it comes within `patience`. Others are turned away.
    pub fn poll(&self, state: &str, patience: Duration) -> Option<Visit> {
        // Browsers open spare connections and leave them silent, so each gets a thread.
        while let Ok((stream, _)) = self.listener.accept() {
            let visits = self.visits.0.clone();
            let _ = thread::Builder::new().spawn(move || visits.send(Visit::read(stream)?).ok());
        }
        let visit = self.visits.1.recv_timeout(patience).ok()?;
        if visit.query.get("state").is_some_and(|given| given == state) {
            return Some(visit);
        }
        visit.show("404 Not Found", "Nothing here", "This is not the sign-in that wmcp waits for.");
        None
    }
}

impl Visit {
    fn read(stream: TcpStream) -> Option<Visit> {
        stream.set_nonblocking(false).ok()?;
        stream.set_read_timeout(Some(web::DEADLINE)).ok()?;
        let mut lines = BufReader::new((&stream).take(MAX_HEAD_BYTES))
            .split(b'\n')
            .map_while(std::io::Result::ok);
        let request = String::from_utf8(lines.next()?).ok()?;
        // Closing with headers unread would reset the connection, and lose the page.
        lines.find(|line| line.trim_ascii().is_empty())?;
        let target = request.strip_prefix("GET ")?.split(' ').next()?;
        let query = target.strip_prefix(PATH).and_then(|rest| rest.strip_prefix('?'));
        let query =
            form_urlencoded::parse(query.unwrap_or_default().as_bytes()).into_owned().collect();
        Some(Visit { query, stream })
    }

    pub fn finish(self, outcome: &Result<()>) {
        match outcome {
            Ok(()) => self.show("200 OK", "Signed in", "You can close this tab."),
            Err(cause) => self.show("400 Bad Request", "Not signed in", cause),
        }
    }

    fn show(mut self, status: &str, title: &str, text: &str) {
        let text = text.replace('&', "&amp;").replace('<', "&lt;");
        let page = format!(
            "<!doctype html><meta name=color-scheme content='light dark'><title>wmcp: {title}</title>\
             <body style='font: 1.1rem system-ui; max-width: 36rem; margin: 20vh auto; padding: 1rem'>\
             <h1>{title}</h1><p>{text}</p>\n"
        );
        let response = format!(
            "HTTP/1.1 {status}\r\nContent-Type: text/html; charset=utf-8\r\nContent-Length: {}\r\n\
             Cache-Control: no-store\r\nConnection: close\r\n\r\n{page}",
            page.len()
        );
        // The tab may be closed already.
        let _ = self.stream.write_all(response.as_bytes());
    }
}
