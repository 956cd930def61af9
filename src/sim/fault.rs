//! Why a stream cannot be read, or what goes wrong when it is played.

use std::ops::Range;

use super::space::Space;

/// A payload that the driver or the NPU would not take.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// It has another format.
    #[error("the payload does not start with COP1, the only format that the core driver reads")]
    NotCop1,
    /// It ends too soon.
    #[error("the payload ends before the command that stops the NPU")]
    Truncated,
    /// It was compiled for another NPU, such as the Ethos-U85.
    #[error("the payload's configuration word, {0:#010x}, is that of no Ethos-U55 or U65")]
    OtherNpu(u32),
    /// A word of it has no meaning.
    #[error("the payload is damaged at byte {offset}: {what}")]
    Damaged {
        /// Where the word is.
        offset: usize,
        /// What is wrong with it.
        what: &'static str,
    },
    /// It has more operations than this limit.
    #[error("the payload has more than {0} operations, which is the limit")]
    TooLong(usize),
}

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
