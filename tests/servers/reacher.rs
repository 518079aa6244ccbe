//! A server whose tools reach for the files and sockets that a test has set up.

#[cfg(target_os = "linux")]
fn main() {
    transport::stdio::serve(linux::tools().into_server("reacher"), transport::Eras::Both);
}

#[cfg(not(target_os = "linux"))]
fn main() {}

#[cfg(target_os = "linux")]
mod linux {
    use std::io::{self, Read, Write};
    use std::net::{Shutdown, TcpStream};
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixStream};
    use std::process::Command;

    use mcp::tools::{self, Tools};
    use serde_json::{Value, json};

    /// Takes the arguments `to` and `text`.
    type Tool = fn(&str, &str) -> io::Result<String>;

    pub fn tools() -> Tools {
        let all: [(&str, Tool); 5] =
            [("sh", sh), ("tcp", tcp), ("proxy", proxy), ("unix", unix), ("vsock", vsock)];
        all.into_iter().fold(Tools::default(), |tools, (name, tool)| {
            let definition = json!({ "name": name, "inputSchema": { "type": "object" } });
            tools.with(definition, move |arguments: Value, _| {
                let [to, text] = ["to", "text"].map(|key| arguments[key].as_str().unwrap_or(""));
                Ok(tool(to, text)
                    .map_or_else(|it| tools::failure(&it.to_string()), |it| tools::text(&it)))
            })
        })
    }

    fn sh(_: &str, script: &str) -> io::Result<String> {
        let output = Command::new("/bin/sh").args(["-c", script]).output()?;
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).trim().into()),
            false => Err(io::Error::other(String::from_utf8_lossy(&output.stderr))),
        }
    }

    /// Says all it has to say to a loopback port, and returns the answer.
    fn tcp(port: &str, text: &str) -> io::Result<String> {
        let mut socket = TcpStream::connect(format!("127.0.0.1:{port}"))?;
        socket.write_all(text.as_bytes())?;
        socket.shutdown(Shutdown::Write)?;
        io::read_to_string(socket)
    }

    /// Fails unless the answer begins with status 200.
    fn proxy(_: &str, text: &str) -> io::Result<String> {
        let url = std::env::var("HTTPS_PROXY").map_err(io::Error::other)?;
        let answer = tcp(url.strip_prefix("http://127.0.0.1:").unwrap(), text)?;
        if answer.starts_with("HTTP/1.1 200") { Ok(answer) } else { Err(io::Error::other(answer)) }
    }

    /// A name that starts with `@` is abstract.
    fn unix(name: &str, _: &str) -> io::Result<String> {
        let address = match name.strip_prefix('@') {
            Some(name) => SocketAddr::from_abstract_name(name)?,
            None => SocketAddr::from_pathname(name)?,
        };
        let mut answer = String::new();
        UnixStream::connect_addr(&address)?.take(5).read_to_string(&mut answer)?;
        Ok(answer)
    }

    /// Only makes such a socket, and connects it to nothing.
    fn vsock(_: &str, _: &str) -> io::Result<String> {
        socket2::Socket::new(socket2::Domain::VSOCK, socket2::Type::STREAM, None)
            .map(|_| "made".into())
    }
}
