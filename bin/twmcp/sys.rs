//! What differs between systems.
#![allow(unsafe_code)]

/// glibc grows a thread's heap by one page a system call, which stalls the other threads too.
/// Pages that are never touched cost nothing. It also hands large blocks back to the system, so
/// that the next file would fault them in again.
pub fn tune_allocator() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: they take no pointer, and `main` calls this before there is another thread.
    unsafe {
        libc::mallopt(libc::M_TOP_PAD, 8 << 20);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, libc::c_int::MAX);
    }
}
