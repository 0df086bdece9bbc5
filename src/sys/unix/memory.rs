//! Gives freed memory back to the system.

/// Fixes the size from which a buffer gets pages of its own. glibc would raise it after the first
/// large reply, and keep the next ones in its heap.
pub fn return_large_buffers_at_once() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes two integers and only tunes the allocator.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 * 1024);
    }
}

/// Returns the pages that many small buffers have left empty.
pub fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes an integer and touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}
