//! The cookies of one session, by which a load balancer keeps it on one machine.
//!
//! A session never leaves its origin, so `Domain` and `Secure` have nothing to decide.

use std::cmp::Reverse;
use std::time::{Duration, SystemTime};

use ureq::http::HeaderMap;
use ureq::http::header::SET_COOKIE;

/// Servers refuse request headers that are much longer.
const MAX_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct Cookies(Vec<Cookie>);

struct Cookie {
    name: String,
    value: String,
    path: String,
    expiry: Option<SystemTime>,
}

impl Cookies {
    /// Takes in the cookies of a response from `path`. Past the limit, the oldest make room.
    pub fn store(&mut self, path: &str, headers: &HeaderMap, now: SystemTime) {
        for line in headers.get_all(SET_COOKIE) {
            let Some(cookie) = line.to_str().ok().and_then(|line| parse(line, path, now)) else {
                continue;
            };
            self.0.retain(|old| (&old.name, &old.path) != (&cookie.name, &cookie.path));
            self.0.push(cookie);
            while self.0.iter().map(Cookie::size).sum::<usize>() > MAX_BYTES {
                self.0.remove(0);
            }
        }
    }

    /// The `name=value` pairs for a request to `path`, those of the longest path first.
    pub fn pairs(&self, path: &str, now: SystemTime) -> Vec<String> {
        let live = self.0.iter().filter(|cookie| cookie.expiry.is_none_or(|expiry| expiry > now));
        let mut sent = Vec::from_iter(live.filter(|cookie| cookie.goes_to(path)));
        sent.sort_by_key(|cookie| Reverse(cookie.path.len()));
        sent.iter().map(|Cookie { name, value, .. }| format!("{name}={value}")).collect()
    }
}

impl Cookie {
    fn size(&self) -> usize {
        self.name.len() + self.value.len() + self.path.len() + "=; ".len()
    }

    /// RFC 6265, section 5.1.4.
    fn goes_to(&self, path: &str) -> bool {
        (path.strip_prefix(&self.path)).is_some_and(|rest| {
            rest.is_empty() || rest.starts_with('/') || self.path.ends_with('/')
        })
    }
}

fn parse(line: &str, request_path: &str, now: SystemTime) -> Option<Cookie> {
    let (pair, attributes) = line.split_once(';').unwrap_or((line, ""));
    let (name, value) = pair.split_once('=')?;
    let attribute = |wanted: &str| {
        let mut all = attributes.rsplit(';').filter_map(|attribute| attribute.split_once('='));
        all.find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted)).map(|(_, it)| it.trim())
    };
    let expiry = match attribute("Max-Age").and_then(|seconds| seconds.parse::<i64>().ok()) {
        Some(seconds) => now.checked_add(Duration::from_secs(seconds.try_into().unwrap_or(0))),
        // Many servers write the date as `01-Jan-1970`, which is none of HTTP's forms.
        None => attribute("Expires").and_then(|date| {
            [date, &date.replace('-', " ")].into_iter().flat_map(httpdate::parse_http_date).next()
        }),
    };
    let folder =
        request_path.rsplit_once('/').map(|(folder, _)| folder).filter(|it| !it.is_empty());
    let path = attribute("Path").filter(|path| path.starts_with('/')).or(folder).unwrap_or("/");
    let cookie =
        Cookie { name: name.trim().into(), value: value.trim().into(), path: path.into(), expiry };
    (!cookie.name.is_empty() && cookie.size() <= MAX_BYTES).then_some(cookie)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent_after(lines: &[&str], seconds: u64) -> String {
        sent(lines, "/mcp", "/mcp", seconds)
    }

    fn sent(lines: &[&str], from: &str, to: &str, seconds: u64) -> String {
        let (mut cookies, now) = (Cookies::default(), SystemTime::now());
        let headers = lines.iter().map(|line| (SET_COOKIE, line.parse().unwrap())).collect();
        cookies.store(from, &headers, now);
        cookies.pairs(to, now + Duration::from_secs(seconds)).join("; ")
    }

    #[test]
    fn cookies_are_replaced_deleted_and_expire() {
        assert_eq!(
            sent_after(&["a=1; Path=/", "b = x=y ;Secure", "a=2", "=3", "c"], 0),
            "b=x=y; a=2"
        );
        for deletion in [
            "a=; Max-Age=0",
            "a=; max-age=-1; Expires=Fri, 01 Jan 2100 00:00:00 GMT",
            "a=; Expires=Thu, 01 Jan 1970 00:00:00 GMT",
            "a=; expires=Thu, 01-Jan-1970 00:00:01 GMT",
        ] {
            assert_eq!(sent_after(&["a=1", deletion], 0), "", "{deletion}");
        }
        assert_eq!(sent_after(&["a=1; Max-Age=60", "b=2; Max-Age=10"], 30), "a=1");
    }

    #[test]
    fn a_cookie_goes_only_below_its_path() {
        let lines = [
            "a=root; Path=/",
            "a=mcp; Path=/x; path=/v1/mcp",
            "a=admin; Path=/admin",
            "b=beside",
            "c=odd; Path=mcp",
        ];
        for (to, expected) in [
            ("/v1/mcp", "a=mcp; b=beside; c=odd; a=root"),
            ("/v1/mcp/", "a=mcp; b=beside; c=odd; a=root"),
            ("/v1/mcp2", "b=beside; c=odd; a=root"),
            ("/v12", "a=root"),
            ("/admin/x", "a=admin; a=root"),
        ] {
            assert_eq!(sent(&lines, "/v1/mcp", to, 0), expected, "{to}");
        }
    }

    #[test]
    fn the_oldest_make_room() {
        let [a, b, huge] = [("a", 9000), ("b", 9000), ("c", 20_000)]
            .map(|(name, length)| format!("{name}={}", "x".repeat(length)));
        assert_eq!(sent_after(&[&a, &b, &huge], 0), b);
    }
}
