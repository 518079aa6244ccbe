//! Windows is served through WSL. A native build has no service manager and no socket tuning.

use std::io;
use std::net::TcpListener;
use std::time::Duration;

pub fn tune_listener(_: &TcpListener, _: Duration) -> io::Result<()> {
    Ok(())
}

pub fn allow_descriptors(_: usize) {}

pub fn never_preempt() {}

pub fn has_callers(_: &TcpListener) -> bool {
    false
}

pub fn stdout_is_closed() -> bool {
    false
}

pub fn on_termination(_: impl FnOnce() + Send + 'static) -> io::Result<()> {
    Ok(())
}

pub fn inherited_listeners() -> Vec<TcpListener> {
    Vec::new()
}

pub fn notify_manager(_: &str) -> io::Result<()> {
    Ok(())
}
