//! Operators as code for the CPU.

#![allow(dead_code, unused_imports)]

mod storage;

use std::fmt::Display;
use std::io::{self, Write};

pub(crate) use storage::{Place, element_size, stored, stored_size};

use crate::ir::OpView;

/// The cycles of one more call of the NPU: the driver, the interrupt and the cache maintenance
/// of `scratch_bytes`.
pub(crate) fn npu_call_cycles(scratch_bytes: u64) -> u64 {
    2000 + scratch_bytes.min(32 << 10) / 8
}

/// The cycles of a `memcpy` or `memset`.
pub(crate) fn copy_cycles(bytes: u64) -> u64 {
    20 + bytes * 5 / 8
}

/// The code for one operator, specialised to its shapes. Clones share it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Kernel {}

/// Why an operator has no kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Unsupported {
    #[error("the CPU has no code for this operator")]
    Operator,
}

/// Why a kernel stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Failure {
    #[error("an index is out of range")]
    Index,
    #[error("a divisor is zero, or a quotient overflows")]
    Division,
    /// A fault of the plan. The printed code does not detect it.
    #[error("a tensor is misaligned, outside its memory, or overlaps a result")]
    Misplaced,
}

impl Kernel {
    /// `op` has to be valid TOSA.
    pub(crate) fn of(_op: OpView<'_>) -> Result<Self, Unsupported> {
        Err(Unsupported::Operator)
    }

    /// Which of the operator's inputs are read from memory, in rising order.
    pub(crate) fn operands(&self) -> &[usize] {
        &[]
    }

    /// The bytes of each operand, and then of each result.
    pub(crate) fn sizes(&self) -> impl Iterator<Item = u64> {
        [].into_iter()
    }

    /// The position in [`operands`](Self::operands) of one at whose first byte the first result
    /// may start. That result is no larger.
    pub(crate) fn in_place(&self) -> Option<usize> {
        None
    }

    pub(crate) fn cycles(&self, _in_place: bool) -> u64 {
        0
    }

    pub(crate) fn stack_bytes(&self) -> u64 {
        0
    }

    /// Without the helpers, which [`Library::code_bytes`] counts.
    pub(crate) fn code_bytes(&self) -> u64 {
        0
    }

    pub(crate) fn can_fail(&self) -> bool {
        false
    }

    /// Does what the printed code does.
    pub(crate) fn run(
        &self,
        _scratch: &mut [u8],
        _weights: &[u8],
        _operands: &[Place],
        _results: &[u64],
    ) -> Result<(), Failure> {
        Ok(())
    }
}

/// The distinct kernels of a program, each with a name, and the helpers that they use.
pub(crate) struct Library {}

impl Library {
    pub(crate) fn new<'k>(_kernels: impl IntoIterator<Item = &'k Kernel>) -> Self {
        Self {}
    }

    pub(crate) fn code_bytes(&self) -> u64 {
        0
    }

    /// Whether the code calls functions of `math.h`.
    pub(crate) fn needs_libm(&self) -> bool {
        false
    }

    /// Writes includes, helpers and kernels, all `static`. Nothing if there are no kernels.
    pub(crate) fn write_c(&self, _out: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }

    /// Writes a private `mod cpu`. Nothing if there are no kernels.
    pub(crate) fn write_rust(&self, _out: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }

    /// A call, without a semicolon. `pointers` are expressions for the first byte of each operand
    /// and then of each result. If the kernel can fail, the value is true on success.
    pub(crate) fn call_c(&self, _kernel: &Kernel, _pointers: &[impl Display]) -> String {
        String::new()
    }

    /// As [`call_c`](Self::call_c), on raw pointers to `u8`. It needs an `unsafe` block.
    pub(crate) fn call_rust(&self, _kernel: &Kernel, _pointers: &[impl Display]) -> String {
        String::new()
    }
}
