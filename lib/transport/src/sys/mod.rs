//! System calls that the standard library lacks.
#![allow(unsafe_code)]

#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub mod heap;
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub mod heap {
    pub fn reuse_buffers() {}

    pub fn release_free_memory() {}
}

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

pub use system::*;
