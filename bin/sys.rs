//! What `wmcp` and `wmcp-http` ask of the system for themselves. Page faults would otherwise take
//! half of the processor time for a large message.
#![allow(unsafe_code)]

/// Has glibc keep buffers below 4 MiB for the next call, and not give them back to the kernel.
///
/// It gets two arenas. With its usual eight for each processor, free memory keeps adding up in them.
pub fn tune_allocator() {
    // SAFETY: no call takes a pointer.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 2);
        libc::mallopt(libc::M_MMAP_THRESHOLD, huge_pages::FROM_BYTES as _);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * huge_pages::FROM_BYTES as libc::c_int);
    }
}

/// Glibc gives back only the top of a heap by itself, so the gaps that clients leave would add up.
#[allow(dead_code, reason = "only the gateway runs for long enough to need it")]
pub fn return_free_memory() {
    // SAFETY: the call takes no pointer.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Larger buffers do go back at once, and get huge pages, which take 512 times fewer faults.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod huge_pages {
    use std::alloc::{GlobalAlloc, Layout, System};

    pub const FROM_BYTES: usize = 4 << 20;

    #[global_allocator]
    static ALLOCATOR: Allocator = Allocator;

    struct Allocator;

    // SAFETY: each call goes to the system's allocator as it came, and its result is returned.
    unsafe impl GlobalAlloc for Allocator {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            // SAFETY: the caller's promises hold for this call too.
            unsafe { advised(System.alloc(layout), layout.size()) }
        }

        unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
            // SAFETY: as above.
            unsafe { advised(System.alloc_zeroed(layout), layout.size()) }
        }

        unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
            // SAFETY: as above.
            unsafe { advised(System.realloc(block, layout, size), size) }
        }

        unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
            // SAFETY: as above.
            unsafe { System.dealloc(block, layout) }
        }
    }

    /// `block` has to be null, or from `malloc`. The advice covers its whole mapping, since a split
    /// one could not grow in place.
    unsafe fn advised(block: *mut u8, size: usize) -> *mut u8 {
        if size >= FROM_BYTES && !block.is_null() {
            // SAFETY: the block is live, and this advice changes no byte of it.
            unsafe {
                let before = block.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
                let length = before + libc::malloc_usable_size(block.cast());
                libc::madvise(block.wrapping_sub(before).cast(), length, libc::MADV_HUGEPAGE);
            }
        }
        block
    }
}
