//! Decides where a connection may go, and opens it.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;

use config::host::{Host, Pattern};

use super::Refusal;

/// For each of a host's addresses.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The addresses to connect to, if the host is granted. A name that is not granted is not looked
/// up, since a lookup can carry data too. One that has no address gets an empty list, as the
/// user's proxy may yet know it.
pub fn admit(
    hosts: &[Pattern],
    host: &Host,
    look_up: impl FnOnce(&str, u16) -> Vec<SocketAddr>,
) -> Result<Vec<SocketAddr>, Refusal> {
    if !hosts.iter().any(|pattern| pattern.matches(host)) {
        return Err(Refusal { host: host.clone(), address: None });
    }
    if host.is_localhost() {
        return Ok(loopback(host.port));
    }
    let addresses = look_up(&host.name, host.port);
    match addresses.iter().map(SocketAddr::ip).find(|address| is_barred(*address)) {
        Some(address) => Err(Refusal { host: host.clone(), address: Some(address) }),
        None => Ok(addresses),
    }
}

/// Whether an address means this machine or its own link, where cloud credentials are served.
pub fn is_barred(address: IpAddr) -> bool {
    const AWS_METADATA_PREFIX: [u16; 2] = [0xfd00, 0xec2];
    match address.to_canonical() {
        IpAddr::V4(v4) => v4.is_loopback() || v4.is_link_local() || v4.octets()[0] == 0,
        IpAddr::V6(v6) => {
            v6.is_loopback()
                || v6.is_unspecified()
                || v6.is_unicast_link_local()
                || v6.segments()[..2] == AWS_METADATA_PREFIX
        }
    }
}

pub fn loopback(port: u16) -> Vec<SocketAddr> {
    vec![(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()]
}

pub fn look_up(name: &str, port: u16) -> Vec<SocketAddr> {
    (name, port).to_socket_addrs().map(Iterator::collect).unwrap_or_default()
}

/// The first address that answers, or the failure of the first.
pub fn open(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let mut failure = None;
    for address in addresses {
        match TcpStream::connect_timeout(address, CONNECT_TIMEOUT) {
            Ok(socket) => return Ok(socket),
            Err(cause) => failure = failure.or(Some(cause)),
        }
    }
    Err(failure.unwrap_or_else(|| io::Error::new(ErrorKind::NotFound, "its name has no address")))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Only decides: the lookup is made up, and no connection is opened.
    fn decide(entry: &str, host: &str, addresses: &[&str]) -> Result<Vec<SocketAddr>, Refusal> {
        let found = |_: &str, port| {
            addresses.iter().map(|it| SocketAddr::new(it.parse().unwrap(), port)).collect()
        };
        admit(&[Pattern::parse(entry).unwrap()], &Host::parse(host, None).unwrap(), found)
    }

    #[test]
    fn a_granted_name_is_refused_if_any_address_is_local() {
        #[rustfmt::skip]
        let local = [
            "127.0.0.1", "127.9.9.9", "0.0.0.0", "169.254.0.1", "169.254.169.254", "::", "::1",
            "fe80::1", "fd00:ec2::254", "::ffff:127.0.0.1", "::ffff:169.254.169.254",
        ];
        for address in local {
            let refusal =
                decide("a.example", "a.example:443", &["192.0.2.1", address]).unwrap_err();
            assert_eq!((refusal.address, refusal.missing_entry()), (address.parse().ok(), None));
        }
        for address in ["192.0.2.1", "10.0.0.1", "2001:db8::1", "fd12::1"] {
            assert_eq!(decide("a.example", "a.example:443", &[address]).unwrap().len(), 1);
        }
    }

    #[test]
    fn no_grant_is_suggested_or_honoured_for_a_link_local_address() {
        let refusal = decide("a.example", "169.254.0.1:80", &[]).unwrap_err();
        assert_eq!(refusal.missing_entry(), None);
        assert!(decide("169.254.0.1", "169.254.0.1:80", &["169.254.0.1"]).is_err());
    }

    #[test]
    fn neither_localhost_nor_a_refused_name_is_looked_up() {
        let hosts = [Pattern::parse("localhost:5432").unwrap()];
        let decide = |host| admit(&hosts, &Host::parse(host, None).unwrap(), |_, _| unreachable!());
        assert_eq!(decide("127.0.0.1:5432"), Ok(loopback(5432)));
        assert_eq!(
            decide("data.example:443").unwrap_err().missing_entry().unwrap(),
            "data.example"
        );
    }
}
