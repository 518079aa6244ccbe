//! The way out of a sandbox: an HTTP proxy, and the ports of this machine that are forwarded.
//!
//! The listening sockets are inside the sandbox's network, and their threads are ours.

mod connect;
mod relay;
mod request;

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpStream};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread;
use std::time::Duration;

use config::host::{Host, Pattern};
use socket2::{Domain, Socket};

use crate::sys;

/// Above the ports that Linux hands out by itself.
const FIRST_PORT: u16 = 61080;
/// For one server. Each costs two threads.
const MAX_CONNECTIONS: usize = 256;
const BACKLOG: i32 = 1024;
/// Accepting fails at once, again and again, while this process has no descriptor to spare.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

/// What the proxy needs of the program around it.
pub struct Proxy {
    /// The user's own proxy for a host, if one is set. A tunnel counts as https.
    pub user_proxy: fn(&Host, is_tunnel: bool) -> Result<Option<UserProxy>, String>,
    pub on_refusal: Box<dyn Fn(Refusal) + Send + Sync>,
}

pub struct UserProxy {
    pub name: String,
    pub port: u16,
    /// The value of `Proxy-Authorization`.
    pub authorization: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Refusal {
    pub host: Host,
    /// The host is granted, but has this loopback or link-local address.
    pub address: Option<IpAddr>,
}

impl Refusal {
    /// The entry of `hosts` that would let the server through, if one would.
    pub fn missing_entry(&self) -> Option<String> {
        let is_barred = self.host.name.parse().is_ok_and(connect::is_barred);
        (self.address.is_none() && !is_barred).then(|| self.host.entry())
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.host.entry())?;
        self.address.map_or(Ok(()), |address| write!(out, " (at the local address {address})"))
    }
}

/// Where the proxy listens inside a sandbox with these grants.
pub fn port(hosts: &[Pattern]) -> u16 {
    let is_free = |port: &u16| hosts.iter().all(|host| !host.local_ports().contains(port));
    (FIRST_PORT..=u16::MAX).find(is_free).unwrap_or(FIRST_PORT)
}

/// The proxy of one running sandbox. Dropping it closes every socket.
pub struct Serving(Arc<Filter>);

/// What the threads of one sandbox share.
struct Filter {
    proxy: Arc<Proxy>,
    hosts: Vec<Pattern>,
    listeners: Vec<(u16, Socket)>,
    /// Both ends of the open connections. `None` once the sandbox has ended.
    sockets: Mutex<Option<Vec<Weak<TcpStream>>>>,
}

impl Proxy {
    /// Listens in the network of `process`.
    pub(crate) fn serve(
        self: &Arc<Self>,
        process: u32,
        hosts: Vec<Pattern>,
    ) -> io::Result<Serving> {
        let own_port = port(&hosts);
        let mut ports: Vec<_> = hosts.iter().flat_map(Pattern::local_ports).copied().collect();
        ports.push(own_port);
        ports.sort_unstable();
        ports.dedup();
        let listeners = ports.into_iter().map(|port| Ok((port, listen(process, port)?)));
        let listeners = listeners.collect::<io::Result<_>>()?;
        let sockets = Mutex::new(Some(Vec::new()));
        let serving = Serving(Arc::new(Filter { proxy: self.clone(), hosts, listeners, sockets }));
        for index in 0..serving.0.listeners.len() {
            let filter = serving.0.clone();
            spawn(move || {
                let (port, listener) = &filter.listeners[index];
                filter.accept(listener, Some(*port).filter(|port| *port != own_port));
            })?;
        }
        Ok(serving)
    }
}

/// On every address, of which the sandbox has only loopback's. That need not be up yet.
fn listen(process: u32, port: u16) -> io::Result<Socket> {
    let (socket, address) = match sys::socket_in_network_of(process, Domain::IPV6) {
        Ok(socket) => (socket, IpAddr::from(Ipv6Addr::UNSPECIFIED)),
        Err(_) => (sys::socket_in_network_of(process, Domain::IPV4)?, Ipv4Addr::UNSPECIFIED.into()),
    };
    socket.bind(&SocketAddr::new(address, port).into())?;
    socket.listen(BACKLOG)?;
    Ok(socket)
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name("sandbox-proxy".into()).spawn(work).map(drop)
}

impl Filter {
    fn accept(self: &Arc<Self>, listener: &Socket, forwarded: Option<u16>) {
        loop {
            match listener.accept() {
                Ok((client, _)) => {
                    let Ok(client) = self.adopt(client.into()) else { continue };
                    let filter = self.clone();
                    let _ = spawn(move || match forwarded {
                        Some(port) => drop(relay::forward(&filter, &client, port)),
                        None => drop(relay::serve(&filter, &client)),
                    });
                }
                // The listener has been shut down.
                Err(error) if error.kind() == ErrorKind::InvalidInput => return,
                Err(_) => thread::sleep(PAUSE_AFTER_FAILURE),
            }
        }
    }

    /// Counts a socket against the limit, and has it shut down when the sandbox ends.
    fn adopt(&self, socket: TcpStream) -> io::Result<Arc<TcpStream>> {
        socket.set_nodelay(true)?;
        let mut sockets = self.sockets.lock().unwrap_or_else(PoisonError::into_inner);
        let sockets = sockets.as_mut().ok_or(ErrorKind::ConnectionAborted)?;
        sockets.retain(|socket| socket.strong_count() > 0);
        if sockets.len() >= 2 * MAX_CONNECTIONS {
            return Err(io::Error::other(format!("{MAX_CONNECTIONS} connections are open")));
        }
        let socket = Arc::new(socket);
        sockets.push(Arc::downgrade(&socket));
        Ok(socket)
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        for (_, listener) in &self.0.listeners {
            let _ = listener.shutdown(Shutdown::Both);
        }
        let sockets = self.0.sockets.lock().unwrap_or_else(PoisonError::into_inner).take();
        for socket in sockets.iter().flatten().filter_map(Weak::upgrade) {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }
}
