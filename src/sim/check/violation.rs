//! What the checks report.

use std::fmt;

/// The kinds of rule that a stream has to keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Rule {
    /// Each register that is read has been set, and to a value with a meaning.
    Registers,
    /// Every access is inside its region, and none writes the weights.
    Bounds,
    /// A block is whole micro-blocks, not too large, and cuts no brick.
    Block,
    /// SHRAM has room for two blocks of each operand and of the sums.
    Buffers,
    /// Addresses, strides and lengths are aligned.
    Alignment,
    /// The types, zero points and clamp suit the operation.
    Types,
    /// The kernel, stride and padding are within the limits.
    Window,
    /// There are weights for each core and scales for each channel.
    Weights,
    /// A lookup table is in SHRAM when it is used.
    Table,
    /// An operation does not overwrite what it has yet to read.
    Overlap,
    /// An operation waits for those that it would race with.
    Wait,
    /// A kernel operation reads no block that the one before has yet to write.
    Blockdep,
}

/// An operation that breaks a rule.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("NPU operation {operation} ({name}) breaks the rule on {rule}: it {detail}")]
#[non_exhaustive]
pub struct Violation {
    /// The position in [`Stream::operations`](crate::sim::Stream::operations).
    pub operation: usize,
    /// What the operation does, in a word.
    pub name: &'static str,
    /// The rule.
    pub rule: Rule,
    detail: String,
}

/// The violations so far, and the operation that is being checked.
#[derive(Default)]
pub(super) struct Findings {
    pub violations: Vec<Violation>,
    operation: usize,
    name: &'static str,
}

impl Findings {
    pub fn move_to(&mut self, operation: usize, name: &'static str) {
        (self.operation, self.name) = (operation, name);
    }

    /// `detail` goes on from "it".
    pub fn add(&mut self, rule: Rule, detail: String) {
        self.violations.push(Violation {
            operation: self.operation,
            name: self.name,
            rule,
            detail,
        });
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Registers => "registers",
            Self::Bounds => "bounds",
            Self::Block => "blocks",
            Self::Buffers => "buffers",
            Self::Alignment => "alignment",
            Self::Types => "types",
            Self::Window => "windows",
            Self::Weights => "weights",
            Self::Table => "tables",
            Self::Overlap => "overlap",
            Self::Wait => "waits",
            Self::Blockdep => "BLOCKDEP",
        })
    }
}
