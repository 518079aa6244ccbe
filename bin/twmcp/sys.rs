//! What `twmcp` asks of the system for itself.
#![allow(unsafe_code)]

/// Has glibc's heap grow into huge pages. Page faults otherwise take a fifth of a large compile.
pub fn grow_heap_in_huge_pages() {
    // SAFETY: `sbrk(0)` only asks where the heap ends, and the advice changes no byte of it.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        const ROOM_BYTES: libc::c_int = 64 << 20;
        /// A small command stays below this, and so clears no huge page.
        const FROM_BYTES: usize = 2 << 20;
        libc::mallopt(libc::M_MMAP_THRESHOLD, ROOM_BYTES / 2);
        libc::mallopt(libc::M_TOP_PAD, ROOM_BYTES);
        let from = libc::sbrk(0).map_addr(|end| (end + FROM_BYTES).next_multiple_of(FROM_BYTES));
        // This is more than the heap has, so it grows by the whole room.
        std::hint::black_box(Vec::<u8>::with_capacity(FROM_BYTES));
        let length = libc::sbrk(0).addr().saturating_sub(from.addr());
        libc::madvise(from, length, libc::MADV_HUGEPAGE);
    }
}
