//! One connection of a confined server, from its first byte to its last.

use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::Arc;
use std::thread;

use chunked_transfer::{Decoder, Encoder};

use super::request::{self, Body, Request};
use super::{Filter, UserProxy, connect};

const BUFFER_BYTES: usize = 64 << 10;

type Reader<'a> = BufReader<&'a TcpStream>;

fn reader(socket: &TcpStream) -> Reader<'_> {
    BufReader::with_capacity(BUFFER_BYTES, socket)
}

/// A connection to a forwarded port.
pub fn forward(filter: &Filter, client: &TcpStream, port: u16) -> io::Result<()> {
    let remote = filter.adopt(connect::open(&connect::loopback(port))?)?;
    relay(reader(client), &remote, None)
}

/// A connection to the proxy.
pub fn serve(filter: &Filter, client: &TcpStream) -> io::Result<()> {
    let mut input = reader(client);
    let request = match Request::parse(&request::read_head(&mut input)?) {
        Ok(request) => request,
        Err(flaw) => return turn_away(input, "400 Bad Request", flaw),
    };
    let addresses = match connect::admit(&filter.hosts, &request.host, connect::look_up) {
        Ok(addresses) => addresses,
        Err(refusal) => {
            let text = format!("this server's sandbox does not let it reach {refusal}");
            (filter.proxy.on_refusal)(refusal);
            return turn_away(input, "403 Forbidden", &text);
        }
    };
    let remote = match open(filter, &request, &addresses) {
        Ok(remote) => remote,
        Err(cause) => {
            let text = format!("the sandbox's proxy cannot reach {}: {cause}", request.host);
            return turn_away(input, "502 Bad Gateway", &text);
        }
    };
    if request.plain.is_none() {
        input.get_mut().write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?;
    }
    relay(input, &remote, request.plain.map(|plain| plain.body))
}

fn turn_away(mut input: Reader, status: &str, text: &str) -> io::Result<()> {
    let length = text.len() + 1;
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {length}\r\n\
         Connection: close\r\n\r\n{text}\n"
    );
    input.get_mut().write_all(response.as_bytes())?;
    // Closing with input unread would reset the connection, and the client would lose the answer.
    input.get_ref().shutdown(Shutdown::Write)?;
    io::copy(&mut input, &mut io::sink()).map(drop)
}

/// Connects to the addresses that were judged, or to the user's proxy, and sends the head.
fn open(filter: &Filter, request: &Request, to: &[SocketAddr]) -> io::Result<Arc<TcpStream>> {
    let user_proxy = (filter.proxy.user_proxy)(&request.host, request.plain.is_none());
    if let Some(proxy) = user_proxy.map_err(io::Error::other)? {
        return open_through(filter, request, &proxy).map_err(|cause| {
            io::Error::other(format!("{cause} (through the proxy {}:{})", proxy.name, proxy.port))
        });
    }
    let remote = filter.adopt(connect::open(to)?)?;
    if let Some(plain) = &request.plain {
        (&*remote).write_all(&plain.head(None, ""))?;
    }
    Ok(remote)
}

fn open_through(
    filter: &Filter,
    Request { host, plain }: &Request,
    proxy: &UserProxy,
) -> io::Result<Arc<TcpStream>> {
    let remote = filter.adopt(connect::open(&connect::look_up(&proxy.name, proxy.port))?)?;
    let login = proxy.authorization.as_ref().map(|it| format!("Proxy-Authorization: {it}\r\n"));
    let login = login.unwrap_or_default();
    if let Some(plain) = plain {
        (&*remote).write_all(&plain.head(Some(host), &login))?;
        return Ok(remote);
    }
    let head = format!("CONNECT {host} HTTP/1.1\r\nHost: {host}\r\n{login}\r\n");
    (&*remote).write_all(head.as_bytes())?;
    remote.set_read_timeout(Some(connect::CONNECT_TIMEOUT))?;
    // A byte at a time, since what follows the head is the client's.
    let answer = request::read_head(&mut BufReader::with_capacity(1, &*remote))?;
    remote.set_read_timeout(None)?;
    // Unless a tunnel is open, the client would go on to talk to the user's proxy itself.
    match String::from_utf8_lossy(&answer).split(' ').nth(1).map(|it| it.trim().parse::<u16>()) {
        Some(Ok(200..300)) => Ok(remote),
        Some(Ok(status)) => Err(io::Error::other(format!("HTTP {status}"))),
        _ => Err(io::Error::other("the answer is not HTTP")),
    }
}

/// Passes bytes both ways until both sides have finished. With `body`, only that goes out.
fn relay(mut input: Reader, remote: &TcpStream, body: Option<Body>) -> io::Result<()> {
    let mut client = *input.get_ref();
    let close = move |_: io::Error| {
        let _ = (client.shutdown(Shutdown::Both), remote.shutdown(Shutdown::Both));
    };
    thread::scope(|scope| {
        thread::Builder::new().name("sandbox-proxy".into()).spawn_scoped(scope, move || {
            send(&mut input, remote, body).unwrap_or_else(close);
        })?;
        let received = io::copy(&mut reader(remote), &mut client);
        received.and_then(|_| client.shutdown(Shutdown::Write)).unwrap_or_else(close);
        Ok(())
    })
}

fn send(input: &mut Reader, mut remote: &TcpStream, body: Option<Body>) -> io::Result<()> {
    match body {
        None => drop(io::copy(input, &mut remote)?),
        Some(Body::None) => {}
        Some(Body::Sized(bytes)) => drop(io::copy(&mut input.take(bytes), &mut remote)?),
        Some(Body::Chunked) => {
            let mut chunks = Encoder::with_flush_after_write(remote);
            // Dropping the encoder ends the body, which must not make a broken one look whole.
            io::copy(&mut Decoder::new(&mut *input), &mut chunks)
                .inspect_err(|_| drop(remote.shutdown(Shutdown::Both)))?;
        }
    }
    // A second request has not been judged, and the user's proxy would take it anywhere.
    io::copy(input, &mut io::sink())?;
    remote.shutdown(Shutdown::Write)
}
