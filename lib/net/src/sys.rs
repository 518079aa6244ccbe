//! System calls that the standard library lacks.
#![allow(unsafe_code)]

use std::net::TcpStream;

/// Has the kernel probe a quiet connection, and end one whose peer has been gone for two minutes.
/// A system that lacks an option just notices later.
#[cfg(unix)]
pub fn keep_alive(stream: &TcpStream) {
    use std::os::fd::AsRawFd;

    use libc::{IPPROTO_TCP, c_int};

    const QUIET_SECONDS: c_int = 60;
    const PROBE_SECONDS: c_int = 10;
    const PROBES: c_int = 6;

    let set = |level, option, value: c_int| {
        let size = size_of::<c_int>() as _;
        // SAFETY: the pointer and the size describe `value`, which outlives the call.
        unsafe {
            libc::setsockopt(stream.as_raw_fd(), level, option, (&raw const value).cast(), size)
        };
    };
    set(libc::SOL_SOCKET, libc::SO_KEEPALIVE, 1);
    #[cfg(target_os = "macos")]
    set(IPPROTO_TCP, libc::TCP_KEEPALIVE, QUIET_SECONDS);
    #[cfg(not(target_os = "macos"))]
    set(IPPROTO_TCP, libc::TCP_KEEPIDLE, QUIET_SECONDS);
    set(IPPROTO_TCP, libc::TCP_KEEPINTVL, PROBE_SECONDS);
    set(IPPROTO_TCP, libc::TCP_KEEPCNT, PROBES);
    // No probe is sent while a request is unacknowledged, and that is resent for 15 minutes.
    #[cfg(target_os = "linux")]
    set(IPPROTO_TCP, libc::TCP_USER_TIMEOUT, (QUIET_SECONDS + PROBES * PROBE_SECONDS) * 1000);
}

#[cfg(windows)]
pub fn keep_alive(_: &TcpStream) {}
