//! What differs between systems.
#![allow(unsafe_code)]

/// glibc grows a thread's heap by one page a system call, which stalls the other threads too.
/// Pages that are never touched cost nothing.
pub fn grow_heaps_in_large_steps() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes no pointer, and `main` calls this before there is another thread.
    unsafe {
        libc::mallopt(libc::M_TOP_PAD, 8 << 20);
    }
}
