//! The system's allocator, but a large buffer gets a mapping of its own, with huge pages.
//!
//! Faulting in a payload 4 KiB at a time takes longer than decrypting it. Linux uses a huge page
//! only for an aligned range, and aligns a mapping only if its length is a whole number of them.
//! So a mapping is made at that length and then cut to size. Its end gets small pages, because a
//! huge one would double the memory of a payload that is just over 2 MiB.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr;

const HUGE_PAGE_BYTES: usize = 2 << 20;
/// Every mapping is aligned at least this well.
const PAGE_BYTES: usize = 4096;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

struct Allocator;

// SAFETY: the layout alone decides whether a block is a mapping or `System`'s, so each block is
// resized and freed by the one that made it. A mapping is long enough, aligned and zeroed.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if is_mapped(layout) {
            return map(layout.size());
        }
        // SAFETY: our caller's guarantees are those that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        if is_mapped(layout) {
            return map(layout.size());
        }
        // SAFETY: as in `alloc`.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        if is_mapped(layout) {
            // SAFETY: this is the block's mapping, and the caller is done with it.
            unsafe { libc::munmap(start.cast(), layout.size()) };
        } else {
            // SAFETY: as in `alloc`.
            unsafe { System.dealloc(start, layout) }
        }
    }

    unsafe fn realloc(&self, start: *mut u8, old: Layout, size: usize) -> *mut u8 {
        let Ok(new) = Layout::from_size_align(size, old.align()) else {
            return ptr::null_mut();
        };
        match (is_mapped(old), is_mapped(new)) {
            // SAFETY: as in `alloc`.
            (false, false) => unsafe { System.realloc(start, old, size) },
            // SAFETY: this is the block's mapping.
            (true, true) => unsafe { remap(start, old.size(), size) },
            // SAFETY: the size is not zero, the two blocks are separate, and each holds the bytes
            // that are copied. The old one is freed only when the new one exists.
            _ => unsafe {
                let moved = self.alloc(new);
                if !moved.is_null() {
                    moved.copy_from_nonoverlapping(start, old.size().min(size));
                    self.dealloc(start, old);
                }
                moved
            },
        }
    }
}

fn is_mapped(layout: Layout) -> bool {
    layout.size() >= HUGE_PAGE_BYTES && layout.align() <= PAGE_BYTES
}

fn map(size: usize) -> *mut u8 {
    let rounded = size.next_multiple_of(HUGE_PAGE_BYTES);
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the kernel chooses a free range, so no memory in use is touched.
    let start = unsafe { libc::mmap(ptr::null_mut(), rounded, protection, flags, -1, 0) };
    if start != libc::MAP_FAILED {
        // SAFETY: the advice changes no byte, and nobody has seen the end that is cut off.
        unsafe {
            libc::madvise(start, rounded, libc::MADV_HUGEPAGE);
            libc::mremap(start, rounded, size, 0);
        }
    }
    null_if_failed(start)
}

/// If it fails, the old mapping stays as it was.
///
/// # Safety
///
/// `start` and `old_size` are those of a mapping from [`map`] or from this function.
unsafe fn remap(start: *mut u8, old_size: usize, size: usize) -> *mut u8 {
    let rounded = size.next_multiple_of(HUGE_PAGE_BYTES);
    // SAFETY: the caller vouches for the mapping, and has no use for the bytes beyond `size`.
    unsafe {
        if size <= old_size {
            return null_if_failed(libc::mremap(start.cast(), old_size, size, 0));
        }
        let moved = libc::mremap(start.cast(), old_size, rounded, libc::MREMAP_MAYMOVE);
        if moved != libc::MAP_FAILED {
            libc::mremap(moved, rounded, size, 0);
        }
        null_if_failed(moved)
    }
}

fn null_if_failed(start: *mut libc::c_void) -> *mut u8 {
    if start == libc::MAP_FAILED {
        return ptr::null_mut();
    }
    start.cast()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffer_keeps_its_bytes_as_it_grows_into_a_mapping_and_shrinks_out_of_it() {
        let pattern = |length: usize| (0..length).map(|index| (index % 251) as u8);
        let mut buffer = Vec::new();
        for length in [100, HUGE_PAGE_BYTES, 3 * HUGE_PAGE_BYTES + 1] {
            buffer.extend(pattern(length).skip(buffer.len()));
            assert!(buffer.iter().copied().eq(pattern(length)));
        }
        for length in [HUGE_PAGE_BYTES + 1, HUGE_PAGE_BYTES - 1] {
            buffer.truncate(length);
            buffer.shrink_to_fit();
            assert!(buffer.iter().copied().eq(pattern(length)));
        }
    }

    #[test]
    fn buffer_that_cannot_grow_stays_as_it_was() {
        let mut buffer = vec![7_u8; HUGE_PAGE_BYTES];
        assert!(buffer.try_reserve(isize::MAX as usize / 2).is_err());
        assert!(buffer.iter().all(|byte| *byte == 7));
    }
}
