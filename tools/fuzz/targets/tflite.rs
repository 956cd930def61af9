//! Damaged `.tflite` files.
#![no_main]

#[path = "../../../tests/bad_files/exercise.rs"]
mod exercise;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if bytes.get(4..8) == Some(b"TFL3")
        && let Ok(lowered) = tosa_u55::Model::from_bytes(bytes).and_then(|model| model.to_bytes())
    {
        exercise::exercise(&lowered);
    }
});
