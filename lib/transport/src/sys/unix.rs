//! Sockets, signals and the service manager.

use std::io::{self, Read};
use std::net::TcpListener;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
use std::os::unix::net::UnixDatagram;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;
use std::{env, process, thread};

use libc::c_int;

/// Sets what accepted sockets inherit, since `tiny_http` never lets us near them.
pub fn tune_listener(listener: &TcpListener, send_timeout: Duration) -> io::Result<()> {
    let timeout = libc::timeval { tv_sec: send_timeout.as_secs() as _, tv_usec: 0 };
    set_option(listener, libc::IPPROTO_TCP, libc::TCP_NODELAY, 1)?;
    set_option(listener, libc::SOL_SOCKET, libc::SO_SNDTIMEO, timeout)?;
    set_option(listener, libc::SOL_SOCKET, libc::SO_KEEPALIVE, 1)?;
    #[cfg(target_os = "linux")]
    for (option, value) in [
        (libc::TCP_KEEPIDLE, 60),
        (libc::TCP_KEEPINTVL, 10),
        // A failed write closes nothing, so the kernel must end a connection that takes no bytes.
        (libc::TCP_USER_TIMEOUT, send_timeout.as_millis() as c_int),
    ] {
        set_option(listener, libc::IPPROTO_TCP, option, value)?;
    }
    // SAFETY: the descriptor is open; listening again only lengthens the backlog.
    checked(unsafe { libc::listen(listener.as_raw_fd(), libc::SOMAXCONN) })
}

fn set_option<T>(listener: &TcpListener, level: c_int, option: c_int, value: T) -> io::Result<()> {
    // SAFETY: the pointer and the size describe `value`, which outlives the call.
    checked(unsafe {
        libc::setsockopt(
            listener.as_raw_fd(),
            level,
            option,
            (&raw const value).cast(),
            size_of::<T>() as _,
        )
    })
}

fn checked(status: c_int) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Each connection takes two descriptors, and the usual soft limit is 1,024.
pub fn allow_descriptors(wanted: usize) {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls get a valid `rlimit`.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            limit.rlim_cur = limit.rlim_cur.max(limit.rlim_max.min(wanted as _));
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        }
    }
}

/// Whether a connection waits to be accepted.
pub fn has_callers(listener: &TcpListener) -> bool {
    let mut listener = libc::pollfd { fd: listener.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: one valid `pollfd`, and no waiting.
    unsafe { libc::poll(&mut listener, 1, 0) > 0 }
}

/// Has this thread and its offspring wait for their turn when woken. A connection's thread that
/// interrupts the worker only to queue a request for it costs a third of the rate.
pub fn never_preempt() {
    // SAFETY: a valid `sched_param`, for the calling thread. A policy that the user chose stays.
    #[cfg(target_os = "linux")]
    unsafe {
        if libc::sched_getscheduler(0) == libc::SCHED_OTHER {
            libc::sched_setscheduler(0, libc::SCHED_BATCH, &std::mem::zeroed());
        }
    }
}

pub fn stdout_is_closed() -> bool {
    let mut stdout = libc::pollfd { fd: libc::STDOUT_FILENO, events: libc::POLLOUT, revents: 0 };
    // SAFETY: one valid `pollfd`, and no waiting.
    unsafe { libc::poll(&mut stdout, 1, 0) };
    stdout.revents & (libc::POLLERR | libc::POLLHUP) != 0
}

/// Runs `stop` on a thread of its own at the first SIGTERM, SIGINT or SIGHUP.
pub fn on_termination(stop: impl FnOnce() + Send + 'static) -> io::Result<()> {
    static ALARM: AtomicI32 = AtomicI32::new(-1);
    extern "C" fn ring(signal: c_int) {
        // SAFETY: both are async-signal-safe, and the pipe is never closed.
        unsafe {
            // Whoever insists with a second signal is not kept waiting.
            libc::signal(signal, libc::SIG_DFL);
            libc::write(ALARM.load(Ordering::Relaxed), b"!".as_ptr().cast(), 1);
        }
    }
    let (mut reader, writer) = io::pipe()?;
    ALARM.store(writer.into_raw_fd(), Ordering::Relaxed);
    for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGHUP] {
        // SAFETY: `ring` is a valid handler. A signal that `nohup` ignores stays ignored.
        unsafe {
            if libc::signal(signal, ring as *const () as libc::sighandler_t) == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
    thread::Builder::new()
        .name("signals".into())
        .spawn(move || reader.read_exact(&mut [0]).map(|()| stop()))?;
    Ok(())
}

/// The sockets of systemd's socket activation. Call once.
pub fn inherited_listeners() -> Vec<TcpListener> {
    const FIRST: c_int = 3;
    let number = |name| env::var(name).ok().and_then(|value| value.parse::<u32>().ok());
    let count =
        number("LISTEN_FDS").filter(|_| number("LISTEN_PID") == Some(process::id())).unwrap_or(0);
    // SAFETY: the manager opened these descriptors for this process, and nothing else owns them.
    let adopt = |descriptor| unsafe {
        libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
        TcpListener::from_raw_fd(descriptor)
    };
    (FIRST..).take(count as usize).map(adopt).collect()
}

/// Tells systemd a state such as `READY=1`, if it is listening.
pub fn notify_manager(state: &str) -> io::Result<()> {
    let Ok(address) = env::var("NOTIFY_SOCKET") else { return Ok(()) };
    let socket = UnixDatagram::unbound()?;
    #[cfg(target_os = "linux")]
    if let Some(name) = address.strip_prefix('@') {
        use std::os::{linux::net::SocketAddrExt, unix::net::SocketAddr};
        return socket
            .send_to_addr(state.as_bytes(), &SocketAddr::from_abstract_name(name)?)
            .map(drop);
    }
    socket.send_to(state.as_bytes(), address).map(drop)
}
