//! Reads what a client asks of the proxy, and words it for the next hop. No sockets here.

use std::io::{self, BufRead, Read};

use config::host::Host;

const MAX_HEAD_BYTES: u64 = 64 << 10;
const MAX_HEADERS: usize = 128;
/// They are about the connection to us, or we write them ourselves.
#[rustfmt::skip]
const OWN_HEADERS: &[&str] = &[
    "host", "connection", "keep-alive", "proxy-connection", "proxy-authorization", "upgrade",
    "content-length", "transfer-encoding",
];

#[derive(Debug, PartialEq)]
pub struct Request {
    pub host: Host,
    /// `None` for a tunnel.
    pub plain: Option<Plain>,
}

/// A request for an `http://` URL.
#[derive(Debug, PartialEq)]
pub struct Plain {
    method: String,
    /// With its query.
    path: String,
    /// The `x` of `HTTP/1.x`.
    version: u8,
    /// The lines that are passed on, each with its ending.
    headers: Vec<u8>,
    pub body: Body,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Body {
    None,
    Sized(u64),
    Chunked,
}

/// Reads up to and including the first empty line, or else what there is within the limit.
pub fn read_head(input: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let (mut input, mut head) = (input.take(MAX_HEAD_BYTES), Vec::new());
    while input.read_until(b'\n', &mut head)? > 0 {
        if head.ends_with(b"\n\r\n") || head.ends_with(b"\n\n") {
            break;
        }
    }
    Ok(head)
}

impl Request {
    pub fn parse(head: &[u8]) -> Result<Request, &'static str> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut parsed = httparse::Request::new(&mut headers);
        let is_whole = parsed.parse(head).is_ok_and(|status| status.is_complete());
        let (true, Some(method), Some(target), Some(version)) =
            (is_whole, parsed.method, parsed.path, parsed.version)
        else {
            return Err("the request is not HTTP, or its head is too large");
        };
        if method == "CONNECT" {
            let host = Host::parse(target, None).ok_or("CONNECT takes HOST:PORT")?;
            return Ok(Request { host, plain: None });
        }

        let url = target.split_once("://").filter(|(it, _)| it.eq_ignore_ascii_case("http"));
        let (_, rest) = url.ok_or("this proxy takes http:// URLs, and CONNECT for the rest")?;
        let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let host = Host::parse(authority, Some(80)).ok_or("the URL has no valid host")?;
        let path = if path.starts_with('/') { path.to_owned() } else { format!("/{path}") };
        let is_own = |name: &str| OWN_HEADERS.iter().any(|own| name.eq_ignore_ascii_case(own));
        // The URL's host is the one that was judged, so it replaces the client's `Host`.
        let mut headers = format!("Host: {authority}\r\n").into_bytes();
        for header in parsed.headers.iter().filter(|header| !is_own(header.name)) {
            headers.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
        let body = body_of(parsed.headers).ok_or("the length of the body is not clear")?;
        let plain = Plain { method: method.into(), path, version, headers, body };
        Ok(Request { host, plain: Some(plain) })
    }
}

fn body_of(headers: &[httparse::Header]) -> Option<Body> {
    let values = |name: &str| -> Vec<&[u8]> {
        headers.iter().filter(|it| it.name.eq_ignore_ascii_case(name)).map(|it| it.value).collect()
    };
    match (&values("content-length")[..], &values("transfer-encoding")[..]) {
        ([], []) => Some(Body::None),
        ([digits], []) if digits.iter().all(u8::is_ascii_digit) => {
            Some(Body::Sized(str::from_utf8(digits).ok()?.parse().ok()?))
        }
        ([], [coding]) if coding.eq_ignore_ascii_case(b"chunked") => Some(Body::Chunked),
        _ => None,
    }
}

impl Plain {
    /// The head for the host itself, or with `origin` for another proxy. `more` is whole lines.
    /// The connection closes after this request, since the next may be for another host.
    pub fn head(&self, origin: Option<&Host>, more: &str) -> Vec<u8> {
        let Plain { method, path, version, .. } = self;
        let origin = origin.map(|host| format!("http://{host}")).unwrap_or_default();
        let first = format!("{method} {origin}{path} HTTP/1.{version}\r\n");
        let length = match self.body {
            Body::None => String::new(),
            Body::Sized(bytes) => format!("Content-Length: {bytes}\r\n"),
            Body::Chunked => "Transfer-Encoding: chunked\r\n".into(),
        };
        let last = format!("{length}{more}Connection: close\r\n\r\n");
        [first.as_bytes(), &self.headers, last.as_bytes()].concat()
    }
}

#[cfg(test)]
mod tests {
    use config::host::Pattern;
    use testkit::Rng;

    use super::*;

    #[test]
    fn a_plain_request_is_worded_for_its_own_host() {
        let head = "POST http://A.example?q HTTP/1.1\r\nHost: b.example\r\nX-Kept: 1\r\n\
            Proxy-Authorization: no\r\nConnection: keep-alive\r\ncontent-length: 2\r\n\r\n";
        let Request { host, plain } = Request::parse(head.as_bytes()).unwrap();
        assert_eq!(host.to_string(), "a.example:80");
        assert_eq!(
            String::from_utf8(plain.unwrap().head(None, "")).unwrap(),
            "POST /?q HTTP/1.1\r\nHost: A.example\r\nX-Kept: 1\r\nContent-Length: 2\r\n\
             Connection: close\r\n\r\n"
        );
    }

    #[test]
    fn what_could_be_read_in_two_ways_is_refused() {
        for head in [
            "GET /path HTTP/1.1",
            "GET https://a.example/ HTTP/1.1",
            "GET http://a.example@b.example/ HTTP/1.1",
            "GET http://a.example#@b.example/ HTTP/1.1",
            "GET http://a.example\\.b.example/ HTTP/1.1",
            "CONNECT a.example HTTP/1.1",
            "CONNECT a.example:443/x HTTP/1.1",
            "PUT http://a.example HTTP/1.1\r\nContent-Length: +1",
            "PUT http://a.example HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2",
            "PUT http://a.example HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked",
            "PUT http://a.example HTTP/1.1\r\nTransfer-Encoding: gzip, chunked",
        ] {
            assert!(Request::parse(format!("{head}\r\n\r\n").as_bytes()).is_err(), "{head}");
        }
    }

    #[test]
    fn an_endless_head_is_cut_off() {
        let mut endless = io::BufReader::new(b"GET http://a.example/".chain(io::repeat(b'a')));
        let head = read_head(&mut endless).unwrap();
        assert_eq!(head.len() as u64, MAX_HEAD_BYTES);
        assert!(Request::parse(&head).is_err());
    }

    /// Whatever is accepted has a plain host, and means the same to the next proxy.
    #[test]
    fn damaged_requests_are_refused_or_keep_their_meaning() {
        #[rustfmt::skip]
        let pieces = [
            "", " ", "\t", "\r", "\n", "\r\n", "\r\n\r\n", "\0", "\x1b", "é", ":", "/", "?", "#", "@",
            ".", "[", "]", "\\", "%2e", "-", "*", "0", "65536", "b.example", "http://", "[::1]",
            "Host: b.example\r\n", "Content-Length: 7\r\n", "Transfer-Encoding: chunked\r\n",
        ];
        let sound = [
            "CONNECT a.example:443 HTTP/1.1\r\nHost: a.example\r\n\r\n",
            "CONNECT [2001:db8::1]:443 HTTP/1.0\n\n",
            "GET http://192.0.2.1:8080/a?b HTTP/1.1\r\nAccept: */*\r\n\r\n",
            "POST http://a.example/ HTTP/1.1\r\nContent-Length: 5\r\nX: y\r\n\r\nhello",
        ];
        let (mut rng, mut accepted) = (Rng(24), 0);
        for _ in 0..20_000 {
            let mut bytes = rng.pick(&sound).as_bytes().to_vec();
            for _ in 0..=rng.below(3) {
                let start = rng.below(bytes.len() + 1);
                let end = bytes.len().min(start + rng.below(3));
                bytes.splice(start..end, rng.text(&pieces, 2).into_bytes());
            }
            let shown = bytes.escape_ascii().to_string();
            let head = read_head(&mut &bytes[..]).unwrap();
            let Ok(Request { host, plain }) = Request::parse(&head) else { continue };
            accepted += 1;
            let entry = host.entry();
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:[]".contains(&byte);
            assert!(entry.bytes().all(is_plain), "{shown}");
            assert!(Pattern::parse(&entry).unwrap().matches(&host), "{shown}");
            let Some(plain) = plain else { continue };
            let onward = plain.head(Some(&host), "");
            assert_eq!(read_head(&mut &onward[..]).unwrap(), onward, "{shown}");
            let again = Request::parse(&onward).unwrap();
            assert_eq!((again.host, again.plain.unwrap().body), (host, plain.body), "{shown}");
        }
        assert!((1_000..19_000).contains(&accepted), "{accepted} were accepted");
    }
}
