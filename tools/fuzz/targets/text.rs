//! Any text.
#![no_main]

#[path = "../../../tests/bad_files/exercise.rs"]
mod exercise;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    exercise::exercise(bytes);
});
