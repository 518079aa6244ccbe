//! The entries of `sandbox.hosts`.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};

/// The entry that grants the machine's whole network.
pub const ANY: &str = "*";
/// What every loopback address is called here.
const LOCALHOST: &str = "localhost";
const DEFAULT_PORTS: [u16; 2] = [80, 443];
const MAX_NAME_BYTES: usize = 253;

/// A name or an address, with a port. Two spellings of one host compare equal.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Host {
    /// In lower case, with no brackets and no final dot.
    pub name: String,
    pub port: u16,
}

impl Host {
    /// Reads the authority of a URL, which must have no user.
    pub fn parse(authority: &str, default_port: Option<u16>) -> Option<Host> {
        let (name, port) = split(authority)?;
        Some(Host { name, port: port.or(default_port)? })
    }

    pub fn is_localhost(&self) -> bool {
        self.name == LOCALHOST
    }

    /// The entry that would grant it.
    pub fn entry(&self) -> String {
        let authority = self.to_string();
        match authority.rsplit_once(':') {
            Some((name, _)) if DEFAULT_PORTS.contains(&self.port) => name.to_owned(),
            _ => authority,
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Host { name, port } if name.contains(':') => write!(out, "[{name}]:{port}"),
            Host { name, port } => write!(out, "{name}:{port}"),
        }
    }
}

/// An entry other than [`ANY`].
#[derive(Debug, Clone, PartialEq)]
pub struct Pattern {
    name: String,
    /// It stands for the names below `name`, and not for `name` itself.
    is_wildcard: bool,
    ports: Vec<u16>,
}

impl Pattern {
    /// The error does not quote the entry, which may be a URL with a password.
    pub fn parse(entry: &str) -> Result<Pattern, &'static str> {
        if entry.contains('/') {
            return Err("takes hosts such as \"api.github.com\", with no scheme or path");
        }
        let below = entry.trim().strip_prefix("*.");
        match split(below.unwrap_or(entry.trim())) {
            Some((name, port)) if below.is_none() || is_domain(&name) => Ok(Pattern {
                name,
                is_wildcard: below.is_some(),
                ports: port.map_or(DEFAULT_PORTS.to_vec(), |port| vec![port]),
            }),
            _ => Err("takes \"HOST\", \"*.DOMAIN\", either with \":PORT\", or \"*\""),
        }
    }

    pub fn matches(&self, host: &Host) -> bool {
        let fits = match host.name.strip_suffix(&self.name) {
            Some(rest) if self.is_wildcard => rest.ends_with('.') && is_domain(&host.name),
            Some(rest) => rest.is_empty(),
            None => false,
        };
        fits && self.ports.contains(&host.port)
    }

    /// The ports of this machine that it grants.
    pub fn local_ports(&self) -> &[u16] {
        if self.name == LOCALHOST { &self.ports } else { &[] }
    }
}

fn is_domain(name: &str) -> bool {
    name != LOCALHOST && name.parse::<IpAddr>().is_err()
}

fn split(authority: &str) -> Option<(String, Option<u16>)> {
    let (name, port) = match authority.rsplit_once(':') {
        Some((name, digits)) if !authority.ends_with(']') => {
            let is_number = digits.bytes().all(|byte| byte.is_ascii_digit());
            (name, Some(digits.parse().ok().filter(|port| is_number && *port != 0)?))
        }
        _ => (authority, None),
    };
    let address = match name.strip_prefix('[') {
        Some(rest) => rest.strip_suffix(']')?.parse::<Ipv6Addr>().ok()?.to_canonical(),
        None => {
            let name = name.strip_suffix('.').unwrap_or(name);
            match name.parse() {
                Ok(address) => IpAddr::V4(address),
                Err(_) => return is_name(name).then(|| (name.to_ascii_lowercase(), port)),
            }
        }
    };
    Some((if address.is_loopback() { LOCALHOST.into() } else { address.to_string() }, port))
}

fn is_name(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    let is_label = |label: &str| !label.is_empty() && label.bytes().all(is_allowed);
    name.len() <= MAX_NAME_BYTES && !name.starts_with('-') && name.split('.').all(is_label)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_grants_its_hosts_and_no_lookalike() {
        for (entry, host, granted) in [
            ("api.example", "api.example:443", true),
            (" API.example ", "api.EXAMPLE.:80", true),
            ("api.example", "api.example:8443", false),
            ("api.example", "myapi.example:443", false),
            ("api.example", "v2.api.example:443", false),
            ("api.example:8443", "api.example:8443", true),
            ("api.example:8443", "api.example:443", false),
            ("*.chat.example", "a.b.chat.example:443", true),
            ("*.chat.example", "chat.example:443", false),
            ("*.chat.example", "evilchat.example:443", false),
            ("*.chat.example", "a.chat.example.evil:443", false),
            ("*.2.1", "192.0.2.1:443", false),
            ("192.0.2.1", "[::ffff:192.0.2.1]:443", true),
            ("[2001:db8::1]:81", "[2001:DB8:0::1]:81", true),
            ("localhost:5432", "127.0.0.1:5432", true),
            ("127.0.0.1:5432", "[::1]:5432", true),
            ("localhost:5432", "localhost:5433", false),
        ] {
            let host = Host::parse(host, None).unwrap();
            assert_eq!(Pattern::parse(entry).unwrap().matches(&host), granted, "{entry} {host}");
            assert!(Pattern::parse(&host.entry()).unwrap().matches(&host), "{host}");
        }
    }

    #[test]
    fn what_is_no_host_is_refused() {
        #[rustfmt::skip]
        let entries = [
            "", "https://api.example", "api.example/v1", "me@api.example", "api.*", "*example",
            "*.", "*:443", "*.localhost", "a..b", "a b", "a:0", "a:+80", "a:65536", "a:", "::1",
            "[a]", "é.example", "--off",
        ];
        for entry in entries {
            assert!(Pattern::parse(entry).is_err(), "{entry}");
        }
    }
}
