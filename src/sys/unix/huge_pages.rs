//! The system's allocator, but a large buffer gets a mapping of its own, made of huge pages.
//!
//! Faulting in a payload 4 KiB at a time takes longer than decrypting it. Linux uses a huge page
//! only for an aligned range, and aligns a mapping only if its length is a whole number of them.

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
        match mapping_length(layout) {
            Some(length) => map(length),
            // SAFETY: our caller's guarantees are those that `System` needs.
            None => unsafe { System.alloc(layout) },
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        match mapping_length(layout) {
            Some(length) => map(length),
            // SAFETY: as in `alloc`.
            None => unsafe { System.alloc_zeroed(layout) },
        }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        match mapping_length(layout) {
            // SAFETY: this is the whole of the block's mapping, and the caller is done with it.
            Some(length) => _ = unsafe { libc::munmap(start.cast(), length) },
            // SAFETY: as in `alloc`.
            None => unsafe { System.dealloc(start, layout) },
        }
    }

    unsafe fn realloc(&self, start: *mut u8, old: Layout, size: usize) -> *mut u8 {
        let Ok(new) = Layout::from_size_align(size, old.align()) else {
            return ptr::null_mut();
        };
        match (mapping_length(old), mapping_length(new)) {
            // SAFETY: as in `alloc`.
            (None, None) => unsafe { System.realloc(start, old, size) },
            // SAFETY: this is the whole of the block's mapping. If it cannot grow, it stays valid.
            (Some(old), Some(new)) => null_if_failed(unsafe {
                libc::mremap(start.cast(), old, new, libc::MREMAP_MAYMOVE)
            }),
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

/// `None` for a block that is left to `System`.
fn mapping_length(layout: Layout) -> Option<usize> {
    let is_mapped = layout.size() >= HUGE_PAGE_BYTES && layout.align() <= PAGE_BYTES;
    is_mapped.then(|| layout.size().next_multiple_of(HUGE_PAGE_BYTES))
}

fn map(length: usize) -> *mut u8 {
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the kernel chooses a free range, so no memory in use is touched.
    let start = unsafe { libc::mmap(ptr::null_mut(), length, protection, flags, -1, 0) };
    if start != libc::MAP_FAILED {
        // SAFETY: this advice changes no byte and no permission.
        unsafe { libc::madvise(start, length, libc::MADV_HUGEPAGE) };
    }
    null_if_failed(start)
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
