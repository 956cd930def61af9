//! What the firmware does: calls of the NPU, CPU kernels and copies over one block of memory.
//!
//! A [`Program`] is the one description that the compiler produces, the verifier plays and the
//! generators print, so what is checked is what is written.

mod port;

use std::ops::Range;

pub use port::Port;

use crate::cpu::Kernel;
pub(crate) use crate::cpu::Place;
use crate::ir::{Model, Site};
use crate::target::Accelerator;

/// A whole model, ready to print.
#[derive(Clone, Default)]
pub(crate) struct Program {
    pub accelerator: Accelerator,
    /// One inference. It overwrites the inputs.
    pub run: Vec<Step>,
    /// Gives the variables their first values. It holds copies and fills only.
    pub reset: Vec<Step>,
    /// The driver's payloads, each at a multiple of `alignment`. Empty if the NPU has no work.
    pub commands: Vec<u8>,
    /// The constants of the NPU and the CPU. Its length is a multiple of `alignment`, and not 0.
    pub weights: Vec<u8>,
    /// The bytes of working memory, which holds the ports and variables too.
    pub scratch_size: u64,
    /// The bytes of the SRAM that caches the scratch under Vela's `Dedicated_Sram` modes.
    pub fast_scratch_size: u64,
    /// Of every region: a cache line, or more if Vela was asked for more.
    pub alignment: u64,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    /// What a run leaves in the scratch for the next.
    pub variables: Vec<Port>,
    /// In order. Only a program that was read from a `.tflite` file has any.
    pub hosted: Vec<Hosted>,
}

/// An operator that TFLite Micro computes with a kernel of its own. It is played, never printed.
#[derive(Clone)]
pub(crate) struct Hosted {
    /// How many steps of [`Program::run`] come before it.
    pub position: usize,
    pub name: String,
    /// What it computes, from `operands` to `results`.
    pub model: Model<'static>,
    pub operands: Vec<Port>,
    pub results: Vec<Port>,
}

#[derive(Clone)]
pub(crate) enum Step {
    Npu(NpuCall),
    Cpu(CpuCall),
    /// `to` is in the scratch, and the two do not overlap.
    Copy {
        from: Place,
        to: u64,
        size: u64,
    },
    /// Sets bytes of the scratch.
    Fill {
        to: u64,
        size: u64,
        byte: u8,
    },
    /// `condition` is a bool.
    If {
        condition: Place,
        then: Vec<Step>,
        otherwise: Vec<Step>,
    },
    /// Runs `test`, and then `body` and `test` for as long as the bool `condition` holds.
    While {
        test: Vec<Step>,
        condition: Place,
        body: Vec<Step>,
    },
}

/// One call of the driver. Each range starts at a multiple of the program's alignment.
#[derive(Clone, Debug)]
pub(crate) struct NpuCall {
    /// The payload, in [`Program::commands`].
    pub commands: Range<u64>,
    /// Region 0, in [`Program::weights`]. It may be empty.
    pub weights: Range<u64>,
    /// Region 1, in the scratch.
    pub scratch: Range<u64>,
    /// The size of region 2, which starts where the fast scratch does.
    pub fast_scratch_size: u64,
}

/// One operator on the CPU.
#[derive(Clone)]
pub(crate) struct CpuCall {
    pub kernel: Kernel,
    /// A place for each of [`Kernel::operands`].
    pub operands: Vec<Place>,
    /// The offset in the scratch of each result. None overlaps an operand, except that the first
    /// may be the operand that [`Kernel::in_place`] names.
    pub results: Vec<u64>,
    /// The user's operator.
    pub origin: Option<Site>,
}

impl Step {
    /// Calls `visit` for each of `steps` and for those inside them, in the order of the source.
    pub(crate) fn walk<'s>(steps: &'s [Step], visit: &mut impl FnMut(&'s Step)) {
        for step in steps {
            visit(step);
            if let Step::If { then: first, otherwise: second, .. }
            | Step::While { test: first, body: second, .. } = step
            {
                Self::walk(first, visit);
                Self::walk(second, visit);
            }
        }
    }
}
