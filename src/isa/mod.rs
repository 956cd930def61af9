//! The Ethos-U55 and U65 as a programmer sees them: chips, boards, operations and commands.
//!
//! A *payload* is what the core driver takes. It holds a *command stream*, which sets registers
//! and starts *operations*. A *kernel* operation reads one or two input feature maps (the IFM and
//! IFM2) and writes an output feature map (the OFM), one *block* at a time. A *copy* moves bytes.
//! Every address lies in a [`Space`]: the weights, the scratch, the fast scratch, or the NPU's own
//! memory, SHRAM. A [`Board`] says which memory is behind each space.

mod accelerator;
mod blocks;
mod board;
mod chip;
mod decode;
mod encode;
mod feature_map;
mod kernel;
mod listing;
mod operation;
mod payload;
mod registers;
mod space;

pub use accelerator::{Accelerator, Family, UnknownAccelerator};
pub use board::{Board, BoardError, BoardOptions, Memory, MemoryKind, NamedBoard};
pub(crate) use chip::*;
pub(crate) use decode::*;
pub use encode::{Encoder, encode};
pub(crate) use feature_map::BRICK;
pub use feature_map::{Element, FeatureMap};
pub(crate) use kernel::*;
pub use operation::Operation;
pub(crate) use operation::{Action, End, Transfer};
pub use payload::DecodeError;
pub use space::Space;
