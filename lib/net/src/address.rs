//! What a URL's host is, and how much of a URL may be shown.

use std::net::IpAddr;

use ureq::http::{Request, Response, Uri};
use ureq::middleware::MiddlewareNext;
use ureq::{Body, Error, SendBody};

/// Whether the host is `localhost` or a loopback address. No name is looked up.
pub fn is_loopback(url: &Uri) -> bool {
    url.host().is_some_and(|host| {
        host.eq_ignore_ascii_case("localhost") || ip(host).is_some_and(|ip| ip.is_loopback())
    })
}

/// The URL's own, or else its scheme's.
pub fn port(url: &Uri) -> u16 {
    url.port_u16().unwrap_or(if url.scheme_str() == Some("https") { 443 } else { 80 })
}

/// The URL without the parts that may hold a secret: userinfo, query and fragment.
pub fn redact(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + "://".len()));
    let rest = after_raw_password(rest).unwrap_or(rest);
    let rest = rest.split(['?', '#']).next().unwrap_or_default();
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let host = authority.rsplit('@').next().unwrap_or_default();
    format!("{scheme}{host}{path}")
}

/// A password with an unescaped `/`, `?` or `#` ends the authority early, on a port that is no number.
fn after_raw_password(rest: &str) -> Option<&str> {
    has_bad_port(rest.split(['/', '?', '#']).next()?).then_some(rest.rsplit_once('@')?.1)
}

/// ureq would take a mistyped port for none, and send the credentials to port 80 or 443.
pub(crate) fn refuse_bad_port(
    request: Request<SendBody>,
    next: MiddlewareNext,
) -> Result<Response<Body>, Error> {
    match request.uri().authority().is_some_and(|authority| has_bad_port(authority.as_str())) {
        true => Err(Error::Other("the port must be a number up to 65535".into())),
        false => next.handle(request),
    }
}

fn has_bad_port(authority: &str) -> bool {
    let port = authority.rsplit([']', '@']).next().and_then(|host| host.split_once(':'));
    port.is_some_and(|(_, port)| port.parse::<u16>().is_err())
}

/// The address that a host spells out, if it is not a name.
pub(crate) fn ip(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok().map(|ip: IpAddr| ip.to_canonical())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_is_told_from_lookalikes() {
        for host in ["localhost", "LOCALHOST:1", "127.8.0.1", "[::1]:80", "[::ffff:127.0.0.1]"] {
            assert!(is_loopback(&format!("http://{host}/").parse().unwrap()), "{host}");
        }
        for host in ["localhost.example", "127.0.0.1.example", "localhost@example", "10.0.0.1"] {
            assert!(!is_loopback(&format!("http://{host}/").parse().unwrap()), "{host}");
        }
    }

    #[test]
    fn a_port_is_a_small_number() {
        for authority in ["host", "host:65535", "me:pass@host", "[::1]", "[::1]:80"] {
            assert!(!has_bad_port(authority), "{authority}");
        }
        for authority in ["host:", "host:80800", "host:8o80", "me:1@host:x", "[::1]:PORT"] {
            assert!(has_bad_port(authority), "{authority}");
        }
    }

    #[test]
    fn secrets_are_cut_from_urls() {
        assert_eq!(redact("https://me:p@ss@host:8/a@b?key=1#x"), "https://host:8/a@b");
        assert_eq!(redact("me:pass@host?key=1"), "host");
        for password in ["pa/ss", "/pass", "pa#ss", "pa?s@s"] {
            assert_eq!(redact(&format!("https://me:{password}@host/a?key=1")), "https://host/a");
        }
        for url in ["http://[::1]/@me/a", "http://[::1]:8/@me/a", "https://host/a:b@c"] {
            assert_eq!(redact(url), url);
        }
    }
}
