//! Suits glibc's allocator to messages of every size. Page faults can double a large call's time.

use std::alloc::{GlobalAlloc, Layout, System};

/// A larger buffer goes back to the kernel when it is freed, so that it leaves no lasting mark.
const REUSED_BYTES: usize = 4 << 20;

pub fn reuse_buffers() {
    // SAFETY: takes no pointers.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, REUSED_BYTES as _);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * REUSED_BYTES as libc::c_int);
    }
}

/// glibc keeps what a burst has freed, in an arena for each thread, until it is told otherwise.
pub fn release_free_memory() {
    // SAFETY: takes no pointers, and touches only free memory.
    unsafe { libc::malloc_trim(0) };
}

/// The system's allocator, with huge pages for the buffers that are not reused.
struct Heap;

#[global_allocator]
static HEAP: Heap = Heap;

fn advised(block: *mut u8, size: usize) -> *mut u8 {
    const PAGE: usize = 4096;
    if size >= REUSED_BYTES && !block.is_null() {
        let offset = block.addr() % PAGE;
        // SAFETY: this advice changes no memory, and is ignored where it does not apply.
        unsafe {
            libc::madvise(block.wrapping_sub(offset).cast(), offset + size, libc::MADV_HUGEPAGE)
        };
    }
    block
}

// SAFETY: every call goes to `System` with the caller's own guarantees, and its result comes back.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: see above.
        advised(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: see above.
        advised(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: see above.
        advised(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: see above.
        unsafe { System.dealloc(block, layout) }
    }
}
