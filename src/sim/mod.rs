//! A simulator of the Ethos-U55 and U65: it plays the command streams that Vela writes.
//!
//! A *payload* is what the core driver takes. It holds a *command stream*, which sets registers
//! and starts *operations*. A *kernel* operation reads one or two input feature maps (the IFM and
//! IFM2) and writes an output feature map (the OFM). A *copy* moves bytes. Every address lies in
//! a [`Space`]: the weights, the scratch, the fast scratch, or the NPU's own memory, SHRAM.
//!
//! ```no_run
//! use tosa_u55::sim::{Archive, Memory, Stream};
//!
//! let archive = Archive::open("model_vela.npz")?;
//! let stream = Stream::decode(&archive.payload)?;
//! let mut scratch = Memory::junk(archive.scratch_size);
//! let mut fast = Memory::junk(archive.fast_scratch_size);
//! scratch.write(archive.inputs[0].offset, &[1, 2, 3, 4]);
//! stream.play(&archive.weights, scratch.whole(), fast.whole())?;
//! println!("{:?}", scratch.read(archive.outputs[0].range()));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Whatever would go wrong on a board, or is not known to go right, is a [`Fault`]. This module
//! shares no arithmetic with the interpreter or the rewriter, so that each can check the other.

mod archive;
mod check;
mod codec;
mod elementwise;
mod fault;
mod filters;
mod maps;
mod memory;
#[cfg(test)]
pub(crate) mod modes;
mod output;
mod stream;
#[cfg(test)]
mod tests;
pub mod time;
mod window;

pub use archive::{Archive, ArchiveError, Slot};
pub(crate) use check::synchronize;
pub use check::{Mended, Rule, Violation};
pub use fault::{Fault, FaultKind};
#[cfg(test)]
pub(crate) use filters::decode_alone;
pub use memory::{Memory, Region};
pub use stream::{Stream, Written};

pub use crate::files::npy;
pub use crate::isa::{DecodeError, Element, FeatureMap, Operation, Space};
