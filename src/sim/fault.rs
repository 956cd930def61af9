//! What goes wrong when a stream is played.

use std::ops::Range;

use crate::isa::Space;

/// What a board would suffer, or might.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("NPU operation {operation} {kind}")]
#[non_exhaustive]
pub struct Fault {
    /// The position in [`Stream::operations`](super::Stream::operations).
    pub operation: usize,
    /// What it does.
    pub kind: FaultKind,
}

/// The kinds of [`Fault`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FaultKind {
    /// An access outside a region or SHRAM.
    #[error("reaches bytes {range:?} of {space}, which has {size}")]
    OutOfBounds {
        /// The memory.
        space: Space,
        /// From the first byte that it touches to the last.
        range: Range<i64>,
        /// The bytes that the memory has.
        size: usize,
    },
    /// A write to region 0, which is usually flash.
    #[error("writes among the weights, at byte {address}")]
    WritesWeights {
        /// The lowest byte.
        address: i64,
    },
    /// A read of memory that holds junk.
    #[error("reads byte {address} of {space}, which nothing has written")]
    Unwritten {
        /// The memory.
        space: Space,
        /// The first such byte.
        address: usize,
    },
    /// A race between a copy and another operation.
    #[error("does not wait for operation {other}, which uses the same bytes of {space}")]
    MissingWait {
        /// The earlier operation, which may still be running.
        other: usize,
        /// The memory.
        space: Space,
    },
    /// Weights or scales that the NPU cannot decode.
    #[error("has damaged weights: {0}")]
    BadWeights(&'static str),
    /// No source says what the NPU does here. That is no pass.
    #[error("does what has no known result on the NPU: {0}")]
    Unknown(&'static str),
    /// One operation has more elements or weights than this limit of the simulator.
    #[error("has more than {0} elements in one operand, which is the simulator's limit")]
    TooLarge(usize),
}
