//! A kernel as the rest of the compiler sees it.

use std::sync::Arc;

use itertools::Itertools;

use super::builder::Unsupported;
use super::expr::Expr;
use super::opaque::Opaque;
use super::routine::{Failure, Routine};
use super::storage::Place;
use super::word::Cell;
use super::{cost, evaluate, operators};
use crate::ir::OpView;

/// The code for one operator or chain, specialised to its shapes. Clones share it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Kernel {
    pub(super) routine: Arc<Routine>,
}

impl Kernel {
    /// `op` has to be valid TOSA.
    pub(crate) fn of(op: OpView<'_>) -> Result<Self, Unsupported> {
        Self::of_chain(&[op])
    }

    /// One loop that computes `ops` in order, and stores only the result of the last. Each of the
    /// others has to be one that [`can_precede`](super::can_precede) it.
    pub(crate) fn of_chain(ops: &[OpView<'_>]) -> Result<Self, Unsupported> {
        Ok(Self { routine: operators::routine(ops)?.into() })
    }

    /// Which of the operator's inputs are read from memory, in rising order. Those of a chain are
    /// numbered on from one operator to the next.
    pub(crate) fn operands(&self) -> &[usize] {
        &self.routine.operands
    }

    /// The bytes of each operand, and then of each result.
    pub(crate) fn sizes(&self) -> impl Iterator<Item = u64> {
        self.routine.parameters().map(|buffer| self.routine.buffers[buffer].size())
    }

    /// The position in [`operands`](Self::operands) of one at whose first byte the first result
    /// may start. That result is no larger.
    pub(crate) fn in_place(&self) -> Option<usize> {
        self.operands().iter().position(|&operand| Some(operand) == self.routine.in_place)
    }

    /// An estimate for a Cortex-M55.
    pub(crate) fn cycles(&self, in_place: bool) -> u64 {
        cost::cycles(&self.routine, in_place)
    }

    /// How long [`run`](Self::run) takes, in instructions of a CPU without vectors.
    pub(crate) fn work(&self) -> u64 {
        cost::plain_cycles(&self.routine)
    }

    /// Whether it turns one tensor of floats into integers, or the other way round.
    pub(crate) fn converts_floats(&self) -> bool {
        let is_float = |buffer: usize| self.routine.buffers[buffer].cell == Cell::F32;
        let counts = self.routine.parameters().map(|buffer| self.routine.buffers[buffer].count);
        matches!(self.routine.parameters().map(is_float).collect_tuple(), Some((from, to)) if from != to)
            && counts.dedup().count() == 1
    }

    /// The operator, if the firmware has to supply its code. That is not in any estimate.
    pub(crate) fn opaque(&self) -> Option<&Opaque> {
        self.routine.opaque.as_ref()
    }

    /// A bound for optimised code, with what the C library takes.
    pub(crate) fn stack_bytes(&self) -> u64 {
        cost::stack_bytes(&self.routine)
    }

    /// An estimate, without the functions of `math.h`.
    pub(crate) fn code_bytes(&self) -> u64 {
        cost::code_bytes(&self.routine)
    }

    pub(crate) fn can_fail(&self) -> bool {
        self.routine.can_fail()
    }

    /// Whether every platform gives the bits that [`run`](Self::run) does, but for those of a NaN.
    pub(crate) fn is_exact(&self) -> bool {
        let mut is_exact = self.opaque().is_none();
        self.routine.walk_expressions(&mut |expr| {
            is_exact &= !matches!(expr, Expr::Call(helper, _) if helper.is_transcendental());
        });
        is_exact
    }

    /// Does what the printed code does.
    pub(crate) fn run(
        &self,
        scratch: &mut [u8],
        weights: &[u8],
        operands: &[Place],
        results: &[u64],
    ) -> Result<(), Failure> {
        if self.opaque().is_some() {
            return Err(Failure::Opaque);
        }
        self.run_or_stand_in(scratch, weights, operands, results)
    }

    /// The same, with [`stand_in`](super::stand_in) for an opaque operator.
    pub(crate) fn run_or_stand_in(
        &self,
        scratch: &mut [u8],
        weights: &[u8],
        operands: &[Place],
        results: &[u64],
    ) -> Result<(), Failure> {
        evaluate::run(&self.routine, scratch, weights, operands, results)
    }
}
