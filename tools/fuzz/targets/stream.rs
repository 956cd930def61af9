//! Damaged weights followed by a damaged payload, and damaged `.npz` and `.npy` files.
#![no_main]

use tosa_u55::isa::{self, Board};
use tosa_u55::sim::{Archive, Memory, Stream, npy};

/// More would only make each run slow.
const MAX_WORK: u64 = 1 << 22;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if Archive::is_npz(bytes) {
        let _ = Archive::from_bytes(bytes);
    }
    if let Ok(array) = npy::Array::parse(bytes) {
        let _ = array.cells().map(Iterator::count);
    }
    let Some(start) = bytes.windows(4).position(|word| word == b"COP1") else { return };
    let (weights, payload) = bytes.split_at(start);
    let Ok(stream) = Stream::decode(payload) else { return };
    assert_eq!(stream.to_string().lines().count(), stream.operations().len());
    assert_eq!(
        stream.time(&Board::standard(stream.accelerator())).spans.len(),
        stream.operations().len()
    );
    if stream.check([weights.len() as u64, 1 << 14, 1 << 14]).is_empty() {
        let again =
            Stream::decode(&isa::encode(stream.accelerator(), stream.operations())).unwrap();
        assert_eq!(again.to_string(), stream.to_string());
    }
    if stream.work() <= MAX_WORK {
        let mut scratch = Memory::from((0..1 << 14).map(|n| (n * 37) as u8).collect::<Vec<_>>());
        let _ = stream.play(weights, scratch.whole(), Memory::junk(1 << 14).whole());
    }
});
