//! Asks Linux for huge pages behind large allocations. Page faults are otherwise a fifth of the
//! time that a model of many operators takes.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

use rustix::mm::{Advice, madvise};

/// Two huge pages, so that at least one lies wholly inside.
const LARGE: usize = 4 << 20;

struct HugePages;

#[global_allocator]
static ALLOCATOR: HugePages = HugePages;

fn advised(start: *mut u8, size: usize) -> *mut u8 {
    if size >= LARGE && !start.is_null() {
        let lead = start.addr() % rustix::param::page_size();
        // SAFETY: the pages are mapped, and this advice changes none of their bytes.
        let _ =
            unsafe { madvise(start.wrapping_sub(lead).cast(), lead + size, Advice::LinuxHugepage) };
    }
    start
}

// SAFETY: each call goes to `System` as it is, and returns what that does.
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        advised(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        advised(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, start: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        advised(unsafe { System.realloc(start, layout, size) }, size)
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        unsafe { System.dealloc(start, layout) }
    }
}
