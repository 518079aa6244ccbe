//! Who gets which process. A server on stdio assumes one client, so by default it gets one.

use config::{Connection, Transport};

use crate::clients::endpoint::ClientKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// A process or remote session for this client alone.
    Own,
    Everyone,
    /// One for all who send no handshake.
    NoHandshake,
    /// Straight through to a remote, if that turns out to be stateless too.
    PassThrough,
}

/// `None` means that the client must open a session or name itself.
pub fn of(server: &config::Server, client: &ClientKind) -> Option<Sharing> {
    match (&server.connection, client) {
        (Connection::Builtin(_), _) => Some(Sharing::Everyone),
        _ if server.share => Some(Sharing::Everyone),
        (_, ClientKind::Session | ClientKind::Named(_)) => Some(Sharing::Own),
        (_, ClientKind::NoHandshake) => Some(Sharing::NoHandshake),
        (Connection::Remote(remote), ClientKind::Unnamed)
            if remote.transport == Transport::Http =>
        {
            Some(Sharing::PassThrough)
        }
        // Even a stateless child keeps state in its process, such as a browser.
        (_, ClientKind::Unnamed) => None,
    }
}

#[cfg(test)]
mod tests {
    use config::{Process, Remote, Server};

    use super::Sharing::{Everyone, NoHandshake, Own, PassThrough};
    use super::*;

    #[test]
    fn every_kind_of_client_on_every_kind_of_server() {
        let remote = |transport| Connection::Remote(Remote { transport, ..Remote::default() });
        let clients = [
            ClientKind::Session,
            ClientKind::Named("a".into()),
            ClientKind::Unnamed,
            ClientKind::NoHandshake,
        ];
        for (connection, expected) in [
            (
                Connection::Stdio(Process::default()),
                [Some(Own), Some(Own), None, Some(NoHandshake)],
            ),
            (remote(Transport::Sse), [Some(Own), Some(Own), None, Some(NoHandshake)]),
            (remote(Transport::Http), [Own, Own, PassThrough, NoHandshake].map(Some)),
            (Connection::Builtin("example".into()), [Some(Everyone); 4]),
        ] {
            let mut server = Server::new("a", connection);
            assert_eq!(clients.each_ref().map(|client| of(&server, client)), expected);
            server.share = true;
            assert_eq!(clients.each_ref().map(|client| of(&server, client)), [Some(Everyone); 4]);
        }
    }
}
