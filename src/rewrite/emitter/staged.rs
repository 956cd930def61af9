//! Finds the constants that are faster left unfolded.
//!
//! Exporters add a constant to an int8 tensor by widening both with RESCALE. Vela fuses all three
//! into one narrow operation, but not once the constant has been folded to int32.

use super::Emitter;
use crate::ir::OpKind::{Add, Maximum, Minimum, Mul, Rescale, Reshape, Sub};
use crate::ir::{Block, DType, OpId, OpView, Wiring};
use crate::rewrite::rule::Call;
use crate::target;

/// By operator: whether it only carries a constant to such arithmetic.
pub(super) fn find(block: &Block<'_>, wiring: &Wiring) -> Vec<bool> {
    let widens = |op: OpView<'_>| {
        op.kind == Rescale && op.input(0).dtype.bits() <= 16 && op.output().dtype == DType::I32
    };
    let live = || wiring.order().iter().copied().filter(|&op| wiring.is_live(op));
    let mut varies: Vec<bool> = block.values.iter().map(|value| !value.is_constant()).collect();
    let mut is_widened = vec![false; block.values.len()];
    for op in
        live().map(|op| block.view(op)).filter(|op| op.outputs.len() == 1 && !op.inputs.is_empty())
    {
        let result = op.outputs[0].index();
        varies[result] = op.inputs.iter().any(|input| varies[input.index()]);
        is_widened[result] = widens(op) || op.kind == Reshape && is_widened[op.inputs[0].index()];
    }
    let fuses = |op: OpView<'_>| {
        matches!(op.kind, Add | Sub | Mul | Maximum | Minimum)
            && varies[op.outputs[0].index()]
            && op.inputs[..2].iter().all(|input| is_widened[input.index()])
            && target::is_native(op)
    };
    let mut is_staged = vec![false; block.ops.len()];
    for id in live().rev() {
        let op = block.view(id);
        if (op.kind == Reshape || widens(op)) && !varies[op.outputs[0].index()] {
            let mut readers =
                wiring.consumers(op.outputs[0]).iter().filter(|&&it| wiring.is_live(it));
            let leads_there =
                |&reader: &OpId| is_staged[reader.index()] || fuses(block.view(reader));

            is_staged[id.index()] = !wiring.is_output(op.outputs[0]) && readers.all(leads_there);
        }
    }
    is_staged
}

impl Emitter<'_> {
    /// Whether `call` is an operator of the source that is better not folded.
    pub(in crate::rewrite) fn is_staged(&self, call: &Call) -> bool {
        matches!(call.kind, Rescale | Reshape)
            && !self.is_nested()
            && self.staged.borrow()[self.origin.get().op.index()]
    }
}
