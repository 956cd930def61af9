//! Well-formed models with hostile values.
#![no_main]

#[path = "../../../tests/bad_files/exercise.rs"]
mod exercise;
#[path = "../../../tests/bad_files/hostile.rs"]
mod hostile;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    exercise::exercise(bytes);
});

libfuzzer_sys::fuzz_mutator!(|buffer: &mut [u8], len: usize, max_len: usize, seed: u32| {
    let text = String::from_utf8_lossy(&buffer[..len]);
    let text = hostile::mutate(&text, &mut fastrand::Rng::with_seed(seed.into()));
    if text.len() > max_len {
        return len.min(max_len);
    }
    buffer[..text.len()].copy_from_slice(text.as_bytes());
    text.len()
});
