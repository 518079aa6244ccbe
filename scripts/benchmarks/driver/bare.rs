//! The least that a server on `tiny_http` can do: `bench-bare PORT` sends each request's body back.
//!
//! It reads no JSON, so it shows how much of a call is that library's.

use std::io::Write;
use std::net::TcpListener;
use std::os::fd::AsRawFd;

fn main() -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let port: u16 = std::env::args().nth(1).ok_or("which port?")?.parse()?;
    let listener = TcpListener::bind(("127.0.0.1", port))?;
    // The tuning that `wmcp-http` has, which connections and their threads inherit.
    let start = move || {
        // SAFETY: each pointer is to a value of the stated size.
        unsafe {
            let on = (&1 as *const libc::c_int).cast();
            libc::setsockopt(listener.as_raw_fd(), libc::IPPROTO_TCP, libc::TCP_NODELAY, on, 4);
            libc::sched_setscheduler(0, libc::SCHED_BATCH, &std::mem::zeroed());
        }
        tiny_http::Server::from_listener(listener, None)
    };
    let server = std::thread::spawn(start).join().expect("it does not panic")?;
    loop {
        let polled = (0..1000).find_map(|_| {
            server.try_recv().transpose().or_else(|| {
                std::thread::yield_now();
                None
            })
        });
        let mut request = polled.unwrap_or_else(|| server.recv())?;
        let length = request.body_length().unwrap_or(0);
        let mut reply = format!("HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\n").into_bytes();
        let head = reply.len();
        reply.resize(head + length, 0);
        request.as_reader().read_exact(&mut reply[head..])?;
        let mut writer = request.into_writer();
        writer.write_all(&reply).and_then(|()| writer.flush())?;
    }
}
