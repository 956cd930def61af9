//! Damaged `.tosa` files.
#![no_main]

#[path = "../../../tests/bad_files/exercise.rs"]
mod exercise;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if bytes.get(4..8) == Some(b"TOSA") {
        exercise::exercise(bytes);
    }
});
