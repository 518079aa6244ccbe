//! File modes, links, one signal and the time zone.

pub use os::*;

#[cfg(unix)]
#[allow(unsafe_code)]
mod os {
    use std::fs::{File, Metadata, OpenOptions};
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

    /// For files that only their owner may read.
    pub fn private_file() -> OpenOptions {
        let mut options = File::options();
        options.mode(0o600);
        options
    }

    pub fn is_deleted(file: &Metadata) -> bool {
        file.nlink() == 0
    }

    /// Makes a write past `ulimit -f` fail, where it would end the process. Unlike `SIG_IGN`, a
    /// handler is not passed on to children.
    pub fn survive_size_limit() {
        extern "C" fn ignore(_: libc::c_int) {}
        // SAFETY: the handler does nothing.
        unsafe { libc::signal(libc::SIGXFSZ, ignore as *const () as libc::sighandler_t) };
    }

    /// In seconds, at that moment.
    pub fn utc_offset(seconds: u64) -> i64 {
        // SAFETY: all zeros are a valid `tm`, and both pointers outlive the call.
        unsafe {
            let mut local: libc::tm = std::mem::zeroed();
            libc::localtime_r(&(seconds as _), &mut local);
            local.tm_gmtoff as _
        }
    }
}

#[cfg(windows)]
mod os {
    use std::fs::{File, Metadata, OpenOptions};

    pub fn private_file() -> OpenOptions {
        File::options()
    }

    pub fn is_deleted(_file: &Metadata) -> bool {
        false
    }

    pub fn survive_size_limit() {}

    pub fn utc_offset(_seconds: u64) -> i64 {
        0
    }
}
