//! Chooses each request's proxy from the environment.
//!
//! ureq's own choice takes one proxy for both schemes, matches no subdomain or address range in
//! `NO_PROXY`, and would send loopback traffic to the proxy.

use std::env;
use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use ureq::http::{Request, Response, Uri};
use ureq::middleware::{Middleware, MiddlewareNext};
use ureq::{Body, Error, Proxy, ProxyProtocol, RequestExt, SendBody};

use crate::address::{ip, is_loopback};
use crate::error::cause;

pub struct Proxies {
    /// A malformed variable fails only the requests that would use it.
    https: Option<Result<Proxy, String>>,
    http: Option<Result<Proxy, String>>,
    exempt: String,
}

impl Proxies {
    pub fn from_env() -> Proxies {
        let exempt = variable("NO_PROXY").unwrap_or_default().to_ascii_lowercase();
        Proxies { https: proxy("HTTPS_PROXY"), http: proxy("HTTP_PROXY"), exempt }
    }

    fn choose(&self, url: &Uri) -> Option<&Result<Proxy, String>> {
        let proxy = if url.scheme_str() == Some("https") { &self.https } else { &self.http };
        proxy.as_ref().filter(|_| !goes_direct(url, &self.exempt))
    }
}

/// A proxy that is spoken to without TLS.
pub struct HttpProxy {
    pub host: String,
    pub port: u16,
    /// The value of `Proxy-Authorization`.
    pub authorization: Option<String>,
}

/// The proxy that an agent would take for `url`, for a caller with sockets of its own.
pub fn proxy_for(url: &str) -> Result<Option<HttpProxy>, String> {
    let url = url.parse::<Uri>().map_err(|cause| cause.to_string())?;
    let Some(proxy) = Proxies::from_env().choose(&url).cloned().transpose()? else {
        return Ok(None);
    };
    if proxy.protocol() != ProxyProtocol::Http {
        return Err("your proxy's URL is https://, and only http:// works here".into());
    }
    let login = proxy.username().map(|it| format!("{it}:{}", proxy.password().unwrap_or_default()));
    Ok(Some(HttpProxy {
        host: proxy.host().trim_matches(['[', ']']).into(),
        port: proxy.port(),
        authorization: login.map(|login| format!("Basic {}", BASE64_STANDARD.encode(login))),
    }))
}

impl Middleware for Proxies {
    fn handle(
        &self,
        request: Request<SendBody>,
        next: MiddlewareNext,
    ) -> Result<Response<Body>, Error> {
        let Some(proxy) = self.choose(request.uri()) else {
            return next.handle(request);
        };
        let proxy = proxy.clone().map_err(|message| Error::Other(message.into()))?;
        let settings = request.middleware_config().expect("an agent runs its middleware");
        next.handle(settings.proxy(Some(proxy.clone())).build()).map_err(|error| {
            let (cause, host, port) = (cause(&error), proxy.host(), proxy.port());
            Error::Other(format!("{cause} (through the proxy {host}:{port})").into())
        })
    }
}

fn variable(name: &str) -> Option<String> {
    [name, &name.to_ascii_lowercase()]
        .into_iter()
        .filter_map(|name| Some(env::var(name).ok()?.trim().to_owned()))
        .find(|value| !value.is_empty())
}

fn proxy(name: &str) -> Option<Result<Proxy, String>> {
    let proxy = Proxy::new(&variable(name)?)
        .ok()
        .filter(|proxy| matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https));
    Some(proxy.ok_or_else(|| format!("{name} is not the URL of an http or https proxy")))
}

fn goes_direct(url: &Uri, exempt: &str) -> bool {
    let host = url.host().unwrap_or_default().trim_end_matches('.').to_ascii_lowercase();
    let port = crate::port(url);
    is_loopback(url)
        || covers("localhost", &host, port)
        || ip(&host).is_some_and(is_on_link)
        || exempt.split([',', ' ']).any(|entry| covers(entry, &host, port))
}

/// Addresses that mean something else to the proxy, cloud metadata services among them.
fn is_on_link(ip: IpAddr) -> bool {
    match ip {
        _ if ip.is_unspecified() => true,
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local() || ip.segments()[..2] == [0xfd00, 0xec2],
    }
}

/// Whether one entry of `NO_PROXY` covers the host: `*`, an address range, or an address or a
/// domain with an optional port.
fn covers(entry: &str, host: &str, port: u16) -> bool {
    if let Some((network, bits)) = entry.split_once('/') {
        return in_range(host, network, bits).unwrap_or(false);
    }
    let name = match entry.rsplit_once(':') {
        Some((name, only_port)) if ip(entry).is_none() => {
            if only_port.parse() != Ok(port) {
                return false;
            }
            name
        }
        _ => entry,
    };
    if name == "*" {
        return true;
    }
    if let Some(address) = ip(host) {
        return ip(name) == Some(address);
    }
    let domain = name.trim_start_matches('*').trim_matches('.');
    host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

fn in_range(host: &str, network: &str, bits: &str) -> Option<bool> {
    let shared_bits = match (ip(host)?, ip(network)?) {
        (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        _ => return None,
    };
    Some(shared_bits >= bits.parse().ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exemptions() {
        for (url, exempt, direct) in [
            ("https://api.example", "", false),
            ("http://localhost:8080", "", true),
            ("http://ledger.localhost.:8080", "", true),
            ("http://169.254.169.254", "", true),
            ("http://[fd00:ec2::254]", "", true),
            ("https://api.example", "*", true),
            ("https://API.corp.example.", "other, corp.example", true),
            ("https://corp.example", ".corp.example", true),
            ("https://a.corp.example", "*.corp.example", true),
            ("https://notcorp.example", "corp.example,", false),
            ("https://corp.example", "corp.example:443", true),
            ("https://corp.example:8443", "corp.example:443", false),
            ("http://10.1.2.3", "10.0.0.0/8", true),
            ("http://11.1.2.3", "10.0.0.0/8,2.3", false),
            ("http://[2001:db8::1]", "2001:db8::1", true),
            ("http://[2001:db8::1]:81", "[2001:db8::1]:81", true),
            ("http://[2001:db8::1]", "2001:db8::/32", true),
        ] {
            assert_eq!(goes_direct(&url.parse().unwrap(), exempt), direct, "{url} with {exempt}");
        }
    }
}
