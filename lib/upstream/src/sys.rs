//! Process groups, signals and pipes.
#![allow(unsafe_code)]

#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;

#[cfg(unix)]
mod unix {
    use std::io::{self, PipeWriter};
    use std::os::fd::AsRawFd;
    use std::os::unix::process::CommandExt;
    use std::process::Command;

    pub fn signal_group(leader: u32, force: bool) {
        let signal = if force { libc::SIGKILL } else { libc::SIGTERM };
        // SAFETY: takes no pointers.
        unsafe { libc::killpg(leader.cast_signed(), signal) };
    }

    pub fn group_exists(leader: u32) -> bool {
        // SAFETY: takes no pointers.
        unsafe { libc::killpg(leader.cast_signed(), 0) == 0 }
    }

    /// Returns whether writes to the pipe now fail rather than wait.
    pub fn never_block(pipe: &PipeWriter) -> bool {
        // SAFETY: the descriptor is open.
        unsafe { libc::fcntl(pipe.as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK) == 0 }
    }

    /// Only Linux tells this to the writing end.
    pub fn has_unread(pipe: &PipeWriter) -> bool {
        let mut bytes: libc::c_int = 0;
        // SAFETY: the descriptor is open, and this request writes one `int`.
        unsafe { libc::ioctl(pipe.as_raw_fd(), libc::FIONREAD, &mut bytes) };
        bytes > 0
    }

    pub fn await_room(pipe: &PipeWriter) {
        let mut pipe = libc::pollfd { fd: pipe.as_raw_fd(), events: libc::POLLOUT, revents: 0 };
        // SAFETY: one valid `pollfd`.
        unsafe { libc::poll(&mut pipe, 1, -1) };
    }

    /// Replaces this process with the command, and returns only if that fails.
    pub fn become_command(command: &mut Command) -> io::Error {
        command.exec()
    }
}

#[cfg(windows)]
mod windows {
    use std::io::{self, PipeWriter};
    use std::process::{self, Command};

    pub fn signal_group(leader: u32, _force: bool) {
        let _ = Command::new("taskkill").args(["/T", "/F", "/PID", &leader.to_string()]).output();
    }

    pub fn group_exists(_leader: u32) -> bool {
        false
    }

    pub fn never_block(_: &PipeWriter) -> bool {
        false
    }

    pub fn has_unread(_: &PipeWriter) -> bool {
        false
    }

    pub fn await_room(_: &PipeWriter) {}

    /// Runs the command and exits as it does, and returns only if it cannot start.
    pub fn become_command(command: &mut Command) -> io::Error {
        match command.status() {
            Ok(status) => process::exit(status.code().unwrap_or(1)),
            Err(cause) => cause,
        }
    }
}
