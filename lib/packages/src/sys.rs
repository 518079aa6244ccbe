//! Handing an open file to a child.

use std::fs::File;
use std::process::Command;
use std::sync::Arc;

/// The child gets `file`, and so its lock lasts exactly as long as the child does.
#[cfg(unix)]
#[allow(unsafe_code)]
pub fn pass_on(file: Arc<File>, command: &mut Command) {
    use std::os::fd::AsRawFd;
    use std::os::unix::process::CommandExt;

    // SAFETY: `fcntl` may be called between fork and exec, and the closure keeps the file open.
    unsafe {
        command.pre_exec(move || {
            libc::fcntl(file.as_raw_fd(), libc::F_SETFD, 0);
            Ok(())
        });
    }
}

/// A lock on Windows is its process's own, so this one keeps it until it ends.
#[cfg(windows)]
pub fn pass_on(file: Arc<File>, _: &mut Command) {
    std::mem::forget(file);
}
