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

    /// Gives the child a process group, so that its own children can be stopped with it. On Linux
    /// it also dies with the thread that spawns it, however that thread ends.
    pub fn tether(command: &mut Command) {
        command.process_group(0);
        #[cfg(target_os = "linux")]
        {
            let parent = std::process::id();
            // SAFETY: both calls are async-signal-safe, and nothing allocates.
            unsafe {
                command.pre_exec(move || {
                    libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                    let orphaned = libc::getppid().cast_unsigned() != parent;
                    if orphaned { Err(io::ErrorKind::Interrupted.into()) } else { Ok(()) }
                });
            }
        }
    }

    /// Returns whether anyone was left in the group.
    pub fn signal_group(leader: u32, force: bool) -> bool {
        // SAFETY: takes no pointers.
        unsafe {
            libc::killpg(leader.cast_signed(), if force { libc::SIGKILL } else { libc::SIGTERM })
                == 0
        }
    }

    /// Returns whether writes to the pipe now fail rather than wait.
    pub fn never_block(pipe: &PipeWriter) -> bool {
        // SAFETY: the descriptor is open.
        unsafe { libc::fcntl(pipe.as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK) == 0 }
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

    pub fn tether(_: &mut Command) {}

    pub fn signal_group(leader: u32, _force: bool) -> bool {
        let killed =
            Command::new("taskkill").args(["/T", "/F", "/PID", &leader.to_string()]).output();
        killed.is_ok_and(|killed| killed.status.success())
    }

    pub fn never_block(_: &PipeWriter) -> bool {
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
