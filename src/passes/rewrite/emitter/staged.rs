//! Finds the operators on constants that are better left to the NPU than folded.
//!
//! Flash is scarcer than cycles, so an operator that the NPU can run is folded only if its result
//! takes no more room than the constants it stands for, or if a reader needs a constant. A constant
//! with several readers gives each a share of its room.
//!
//! One widening stays however small it is. Exporters add a constant to an int8 tensor by widening
//! both with RESCALE. Vela fuses all three into one narrow operation, but not once the constant has
//! been folded to int32. A back end without faults is left every widening RESCALE.

use super::Emitter;
use crate::ir::OpKind::{Add, Maximum, Minimum, Mul, Rescale, Reshape, Sub};
use crate::ir::{Block, DType, OpId, OpView, Site, Wiring};
use crate::target::backend::Backend;

/// Folding an operator saves its commands, which take more flash than this.
const SLACK_BYTES: u64 = 128;

/// By operator: whether it has constant operands and is to stay.
fn find(block: &Block<'_>, wiring: &Wiring, backend: &dyn Backend) -> Vec<bool> {
    let widens = |op: OpView<'_>| {
        op.kind == Rescale && op.input(0).dtype.bits() <= 16 && op.output().dtype == DType::I32
    };
    // By value: the bytes of flash that it stands for, unless it varies.
    let mut room: Vec<Option<u64>> =
        block.values.iter().map(|value| value.byte_len().filter(|_| value.is_constant())).collect();
    let mut is_widened = vec![false; block.values.len()];
    let mut on_constants = Vec::new();
    for &id in wiring.order().iter().filter(|&&op| wiring.is_live(op)) {
        let op = block.view(id);
        let (&[first, ..], &[result]) = (&op.inputs[..], &op.outputs[..]) else { continue };
        let shares = op
            .inputs
            .iter()
            .map(|&operand| Some(room[operand.index()]? / wiring.consumers(operand).len() as u64));
        room[result.index()] = shares.sum::<Option<u64>>().filter(|_| !op.output().is_variable());
        is_widened[result.index()] = widens(op) || op.kind == Reshape && is_widened[first.index()];
        on_constants.extend(room[result.index()].map(|room| (id, room)));
    }

    let varies = |op: OpView<'_>| op.outputs.iter().any(|result| room[result.index()].is_none());
    let fuses = |op: OpView<'_>| {
        matches!(op.kind, Add | Sub | Mul | Maximum | Minimum)
            && op.inputs[..2].iter().all(|input| is_widened[input.index()])
    };
    let (mut stays, mut is_fused) = (vec![false; block.ops.len()], vec![false; block.ops.len()]);
    for &(id, room) in on_constants.iter().rev() {
        let op = block.view(id);
        let result = op.outputs[0];
        let readers = || wiring.consumers(result).iter().filter(|&&reader| wiring.is_live(reader));
        let takes_it_as_it_is = |&reader: &OpId| {
            let view = block.view(reader);
            stays[reader.index()] || varies(view) && backend.is_native(view)
        };
        if !backend.accepts(op) || !readers().all(takes_it_as_it_is) {
            continue;
        }
        is_fused[id.index()] = (op.kind == Reshape || widens(op))
            && !wiring.is_output(result)
            && readers().all(|&reader| is_fused[reader.index()] || fuses(block.view(reader)));
        let grows = op.output().byte_len().is_none_or(|bytes| bytes > room + SLACK_BYTES);
        let is_cheap = widens(op) && backend.faults().is_none();
        stays[id.index()] = is_fused[id.index()] || (grows || is_cheap) && backend.is_native(op);
    }
    stays
}

impl Emitter<'_> {
    /// Whether the operator on offer is one of the source that is better not folded.
    pub(in crate::passes::rewrite) fn is_staged(&self) -> bool {
        let Site { block, op } = self.site.get();
        let find = || find(&self.model[block], &self.wirings.borrow()[&block], &*self.backend);
        !self.is_nested() && self.staged.borrow_mut().get_or_insert_with(find)[op.index()]
    }
}
