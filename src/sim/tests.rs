//! The streams in `tests/streams`, as recorded and damaged. `tools/record_streams.py` makes them.

use std::fs;
use std::io::{Cursor, Read, Write};
use std::path::Path;

use fastrand::Rng;
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use super::*;
use crate::isa::Accelerator;

/// A stream with inputs, and the outputs that Arm's reference model gives for them.
pub(super) struct Recording {
    pub name: String,
    file: Vec<u8>,
    pub archive: Archive,
    input: Vec<u8>,
    output: Vec<u8>,
}

fn member(file: &[u8], name: &str) -> Vec<u8> {
    let (mut zip, mut bytes) = (ZipArchive::new(Cursor::new(file)).unwrap(), Vec::new());
    zip.by_name(name).unwrap().read_to_end(&mut bytes).unwrap();
    bytes
}

pub(super) fn recordings() -> Vec<Recording> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/streams");
    let mut paths: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "npz"));
    paths.sort();
    let read = |path: &std::path::PathBuf| {
        let file = fs::read(path).unwrap();
        let [input, output] = ["test_input.npy", "test_output.npy"]
            .map(|name| npy::Array::parse(&member(&file, name)).unwrap().data.to_vec());
        let name = path.file_stem().unwrap().to_string_lossy().into_owned();
        Recording { name, archive: Archive::from_bytes(&file).unwrap(), file, input, output }
    };
    paths.iter().map(read).collect()
}

pub(super) fn recording(name: &str) -> Recording {
    recordings().into_iter().find(|recording| recording.name == name).unwrap()
}

impl Recording {
    pub fn stream(&self) -> Stream {
        Stream::decode(&self.archive.payload).unwrap()
    }

    fn play(&self, stream: &Stream) -> Result<Vec<u8>, Fault> {
        let Archive { weights, inputs, outputs, .. } = &self.archive;
        let mut scratch = Memory::junk(self.archive.scratch_size);
        let mut input = &self.input[..];
        for slot in inputs {
            input.read_exact(scratch.overwrite(slot.range())).unwrap();
        }
        stream.play(
            weights,
            scratch.whole(),
            Memory::junk(self.archive.fast_scratch_size).whole(),
        )?;
        Ok(outputs
            .iter()
            .flat_map(|slot| scratch.read(slot.range()).unwrap_or(&[]))
            .copied()
            .collect())
    }

    /// Lets `change` have each one-word command, as a code and a parameter.
    fn changed(mut self, change: impl Fn(u16, u16) -> (u16, u16)) -> Self {
        let mut words = self.archive.payload[32..].as_chunks_mut::<4>().0.iter_mut();
        while let Some(word) = words.next() {
            let old = u32::from_le_bytes(*word);
            if old & 0x4000 != 0 {
                words.next();
                continue;
            }
            let (code, parameter) = change(old as u16, (old >> 16) as u16);
            *word = (u32::from(code) | u32::from(parameter) << 16).to_le_bytes();
        }
        self
    }

    fn fault_after(self, change: impl Fn(u16, u16) -> (u16, u16)) -> FaultKind {
        let changed = self.changed(change);
        changed.play(&changed.stream()).unwrap_err().kind
    }
}

#[test]
fn recorded_streams_give_the_reference_models_outputs() {
    let mut npus = Vec::new();
    for recording in recordings() {
        let stream = recording.stream();
        assert!(recording.name.ends_with(&stream.accelerator().to_string()["ethos-".len()..]));
        npus.push(stream.accelerator());
        // The second run takes its weights from the cache.
        for _ in 0..2 {
            assert!(recording.play(&stream).unwrap() == recording.output, "{}", recording.name);
        }
    }
    assert!(Accelerator::ALL.iter().all(|npu| npus.contains(npu)));
}

#[test]
fn decoding_and_encoding_loses_nothing() {
    for recording in recordings() {
        let stream = recording.stream();
        let payload = crate::isa::encode(stream.accelerator(), stream.operations());
        let again = Stream::decode(&payload).unwrap();
        assert!(again.operations() == stream.operations(), "{}", recording.name);
        assert!(again.commands.flaws.is_empty() && stream.commands.flaws.is_empty());
        assert_eq!(payload[..28], recording.archive.payload[..28]);
        assert!(payload.len() <= recording.archive.payload.len(), "{}", recording.name);
    }
}

#[test]
fn a_stream_without_its_waits_races() {
    let interrupt = (1, 0);
    let kind = recording("layout.u55-64")
        .fault_after(|code, parameter| if code == 0x11 { interrupt } else { (code, parameter) });
    assert_eq!(kind, FaultKind::MissingWait { other: 0, space: Space::Shram });
}

#[test]
fn missing_waits_are_added_and_blockdeps_lowered_and_nothing_else() {
    let (mut added, mut lowered) = (0, 0);
    for mut recording in recordings() {
        let payload = recording.archive.payload.clone();
        assert_eq!(recording.archive.mend(), Mended::default(), "{}", recording.name);
        assert!(recording.archive.payload == payload);

        let mut hasty = recording.changed(|code, parameter| match code {
            0x11 | 0x12 => (1, 0),
            0x12f => (code, 3),
            _ => (code, parameter),
        });
        let mended = hasty.archive.mend();
        (added, lowered) = (added + mended.waits, lowered + mended.blockdeps);
        assert_eq!(hasty.stream().check(hasty.archive.sizes()), []);
        assert!(hasty.play(&hasty.stream()).unwrap() == hasty.output, "{}", hasty.name);
    }
    assert!(added > 10 && lowered > 10, "{added} {lowered}");
}

#[test]
fn what_a_board_would_suffer_is_a_fault() {
    let set = |register: u16, value: u16| {
        move |code, parameter| (code, if code == register { value } else { parameter })
    };
    let (ofm_region, ofm_height, activation) = (0x11f, 0x112, 0x125);
    let fault = |register, value| recording("unsigned.u55-128").fault_after(set(register, value));
    assert!(matches!(fault(ofm_region, 0), FaultKind::WritesWeights { .. }));
    assert!(matches!(fault(ofm_height, 900), FaultKind::OutOfBounds { space: Space::Scratch, .. }));
    assert!(matches!(fault(activation, 3), FaultKind::Unknown(_)));
    assert!(matches!(fault(activation, 16), FaultKind::Unwritten { space: Space::Shram, .. }));

    let mut without_input = recording("cascade.u55-128");
    let address = without_input.archive.inputs.remove(0).offset as usize;
    let fault = without_input.play(&without_input.stream()).unwrap_err();
    assert_eq!(
        fault,
        Fault { operation: 0, kind: FaultKind::Unwritten { space: Space::Scratch, address } }
    );
}

#[test]
fn other_weights_at_the_same_address_are_decoded_again() {
    let mut recording = recording("cascade.u55-128");
    let stream = recording.stream();
    assert!(recording.play(&stream).unwrap() == recording.output);
    recording.archive.weights.fill(0xff);
    assert!(matches!(recording.play(&stream).unwrap_err().kind, FaultKind::BadWeights(_)));
}

#[test]
fn a_payload_for_another_npu_or_cut_short_is_refused() {
    let payload = recording("unsigned.u55-128").archive.payload;
    for length in 4..payload.len() {
        assert_eq!(Stream::decode(&payload[..length]).unwrap_err(), DecodeError::Truncated);
    }
    let mut for_u85 = payload.clone();
    for_u85[11] = 0x20;
    assert!(matches!(Stream::decode(&for_u85), Err(DecodeError::OtherNpu(_))));
    assert_eq!(Stream::decode(b"TFL3").unwrap_err(), DecodeError::NotCop1);
}

#[test]
fn a_foreign_or_damaged_archive_is_refused_with_the_cause() {
    let file = recording("unsigned.u55-128").file;
    let with = |replaced: &str, numbers: Option<&[i64]>| {
        let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
        let old = ZipArchive::new(Cursor::new(&file)).unwrap();
        for name in old.file_names().map(|name| name.unwrap().into_owned()) {
            let bytes = match numbers {
                _ if name != format!("{replaced}.npy") => member(&file, &name),
                Some(list) => npy::write(npy::Kind::Signed, 8, &[list.len()], list.to_vec()),
                None => continue,
            };
            zip.start_file(name, SimpleFileOptions::default()).unwrap();
            zip.write_all(&bytes).unwrap();
        }
        zip.finish().unwrap().into_inner()
    };
    for (bytes, cause) in [
        (with("cmd_data", None), "has no cmd_data"),
        (with("scratch_size", Some(&[1 << 40])), "past the limit of 2 GiB"),
        (with("input_offset", Some(&[1 << 20])), "input 0 lies outside the scratch"),
        (with("input_offset", Some(&[-1])), "negative"),
        (with("output_offset", Some(&[0, 0])), "differ in length"),
        (with("output_region", Some(&[4])), "it is 4, not 1"),
        (file[..file.len() / 2].to_vec(), "is damaged"),
    ] {
        let message = Archive::from_bytes(&bytes).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn damaged_streams_and_weights_never_panic() {
    let mut rng = Rng::with_seed(1);
    let (mut refused, mut faulty, mut played) = (0, 0, 0);
    for mut recording in recordings() {
        let original = recording.archive.clone();
        for round in 0..60 {
            recording.archive = original.clone();
            let Archive { payload, weights, .. } = &mut recording.archive;
            let bytes = if round % 3 == 0 && !weights.is_empty() { weights } else { payload };
            for _ in 0..rng.u8(1..4) {
                let at = rng.usize(..bytes.len());
                bytes[at] = [bytes[at] ^ 1 << rng.u8(..8), 0, 0xff, rng.u8(..)][rng.usize(..4)];
            }
            match Stream::decode(&recording.archive.payload) {
                Err(_) => refused += 1,
                Ok(stream) if stream.to_string().is_empty() || stream.work() > 1 << 20 => {}
                Ok(stream) if recording.play(&stream).is_err() => faulty += 1,
                Ok(_) => played += 1,
            }
        }
    }
    assert!(refused > 50 && faulty > 50 && played > 50, "{refused} {faulty} {played}");
}

#[test]
fn random_bytes_are_never_decoded_to_weights_out_of_range() {
    let (mut rng, mut decoded) = (Rng::with_seed(2), 0);
    for _ in 0..3000 {
        let mut stream: Vec<u8> = (0..rng.usize(4..200)).map(|_| rng.u8(..)).collect();
        // A short first slice with a palette, so that the decoder gets past the header.
        (stream[1], stream[2]) = (0, stream[2] & 0xfc | 0x40);
        if let Ok(weights) = codec::decode(&stream, 4) {
            assert!(weights.len() == 4 && weights.iter().all(|weight| weight.abs() < 256));
            decoded += 1;
        }
    }
    assert!(decoded > 300, "{decoded}");
}
