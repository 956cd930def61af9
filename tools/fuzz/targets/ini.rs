//! Damaged configuration files. A board that one gives has to be fit for timing a stream.
#![no_main]

use std::io::Write;

use tosa_u55::isa::{Accelerator, Board, BoardOptions};
use tosa_u55::sim::{Archive, Stream};

const RECORDING: &[u8] = include_bytes!("../../../tests/streams/layout.u65-256.npz");

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    let mut options = BoardOptions::default();
    options.accelerator = Some(Accelerator::ALL[bytes.len() % Accelerator::ALL.len()]);
    options.config_files.push(file.path().into());
    match Board::resolve(&options) {
        Ok(board) => {
            let stream = Stream::decode(&Archive::from_bytes(RECORDING).unwrap().payload).unwrap();
            assert!(stream.time(&board).cycles > 0);
        }
        Err(error) => assert!(!error.to_string().contains(char::is_control)),
    }
});
