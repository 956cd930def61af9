//! Stands in for the NPU of an emulated board: plays one call of the driver on the simulator.
//!
//! `npu ethos-u55-128 call.bin` reads the payload and the three regions from the file, each after
//! its size as a little-endian word, and replaces the file by the scratch memory. The other side
//! is `examples/qemu/board/driver.c`.

use std::error::Error;
use std::{env, fs};

use tosa_u55::sim::{Memory, Stream};
use tosa_u55::target::Accelerator;

fn main() -> Result<(), Box<dyn Error>> {
    let [npu, path] = &env::args().skip(1).collect::<Vec<_>>()[..] else {
        return Err("usage: npu ACCELERATOR FILE".into());
    };
    let npu: Accelerator = npu.parse()?;
    let call = fs::read(path)?;
    let mut rest = &call[..];
    let mut part = || {
        let size = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
        rest.split_off(..size as usize)
    };
    let [Some(payload), Some(weights), Some(scratch), Some(fast)] =
        [part(), part(), part(), part()]
    else {
        return Err("the call is cut short".into());
    };

    let mut scratch = Memory::from(scratch.to_vec());
    if !is_bare_stop(payload) {
        let stream = Stream::decode(payload)?;
        if stream.accelerator() != npu {
            return Err(format!("the stream is for the {}", stream.accelerator()).into());
        }
        stream.play(weights, scratch.whole(), Memory::junk(fast.len() as u64).whole())?;
    }
    Ok(fs::write(path, scratch.bytes())?)
}

/// The driver also takes a payload that names no NPU, which the simulator cannot play. A self-test
/// sends one, with the one command STOP.
fn is_bare_stop(payload: &[u8]) -> bool {
    payload == b"COP1\x05\0\0\0\x05\0\0\0\x02\0\x01\0\0\0\xff\xff"
}
