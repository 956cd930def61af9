//! Prints the same as play.c, from the generated Rust, on the host or on bare metal.
#![no_std]
#![no_main]

mod model {
    include!(env!("MODEL_RS"));
}

use core::ffi::{c_char, c_int, c_uint, c_void};

unsafe extern "C" {
    fn ethosu_reserve_driver() -> *mut c_void;
    fn fopen(path: *const c_char, mode: *const c_char) -> *mut c_void;
    fn fread(bytes: *mut u8, size: usize, count: usize, file: *mut c_void) -> usize;
    fn printf(format: *const c_char, ...) -> c_int;
    fn abort() -> !;
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe { abort() }
}

#[unsafe(no_mangle)]
extern "C" fn rust_eh_personality() {}

#[unsafe(no_mangle)]
unsafe extern "C" fn main() -> c_int {
    let mut scratch = model::Scratch(model::Aligned([0xa5; model::SCRATCH_SIZE]));
    unsafe {
        let driver = ethosu_reserve_driver();
        let status = model::self_test(driver, &mut scratch, None).err().unwrap_or(0);
        printf(c"self-test %d\n".as_ptr(), status);
        let frames = fopen(c"frames.bin".as_ptr(), c"rb".as_ptr());
        if frames.is_null() {
            return 0;
        }
        loop {
            for port in model::INPUTS {
                if fread(scratch.0.0[port.offset..].as_mut_ptr(), port.size, 1, frames) != 1 {
                    return 0;
                }
            }
            let status = model::invoke(driver, &mut scratch, None).err().unwrap_or(0);
            printf(c"%d".as_ptr(), status);
            for port in model::OUTPUTS.iter().filter(|_| status == 0) {
                printf(c" ".as_ptr());
                for &byte in &scratch.0.0[port.offset..][..port.size] {
                    printf(c"%02x".as_ptr(), c_uint::from(byte));
                }
            }
            printf(c"\n".as_ptr());
        }
    }
}
