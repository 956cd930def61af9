//! Prints the same as state.c, from the generated Rust.

mod model {
    include!(env!("MODEL_RS"));
}

use model::{STATE_SIZE, Scratch};

unsafe extern "C" {
    fn ethosu_reserve_driver() -> *mut core::ffi::c_void;
    fn ethosu_release_driver(driver: *mut core::ffi::c_void);
}

fn divide(scratch: &mut Scratch, label: &str, divisor: i32) {
    *scratch.input_0() = [divisor];
    let driver = unsafe { ethosu_reserve_driver() };
    let status = unsafe { model::invoke(driver, scratch, None) };
    unsafe { ethosu_release_driver(driver) };
    println!("{label} {}", status.err().unwrap_or(scratch.output_0()[0]));
}

fn main() {
    let scratch = &mut Scratch::zeroed();
    divide(scratch, "fresh", 2);
    scratch.0.0[STATE_SIZE..].fill(0xa5);
    divide(scratch, "shared", 2);
    let saved = scratch.0.0[..STATE_SIZE].to_vec();
    scratch.0.0.fill(0xa5);
    scratch.0.0[..STATE_SIZE].copy_from_slice(&saved);
    divide(scratch, "restored", 2);
    scratch.0.0[..4].fill(1);
    divide(scratch, "overwritten", 2);
    model::reset(scratch);
    divide(scratch, "reset", 2);
    divide(scratch, "failed", 0);
    divide(scratch, "afterwards", 2);
    scratch.0.0.fill(0xa5);
    divide(scratch, "junk", 2);
}
