//! The cure for the faults that lie in Vela's own way of splitting a long result.

use super::fault::Cure;
use crate::fusion::Fusion;
use crate::ir::{DType, OpView};
use crate::target::limits::MAX_AXIS;

/// Leaves room for a kernel's reach on top.
const MAX_PIECE: u64 = MAX_AXIS as u64 / 4 * 3;

/// Replaces `op` by pieces along `axis` of its result, so many that `length` comes within the
/// limit. A RESCALE that Vela would merge into `op` goes into each.
pub(super) fn cure<'g>(op: OpView<'g>, vela: &Fusion<'g>, axis: usize, length: i64) -> Cure {
    let rescale = vela.guest(op).filter(|rescale| rescale.inputs[0] == op.outputs[0]);
    let rescale = rescale.and_then(|rescale| vela.wiring.producer(rescale.outputs[0]));
    if rescale.is_none() && op.output().dtype == DType::I48 {
        return Cure::None("pieces of int48 cannot be joined");
    }
    Cure::respell(move |editor, op| {
        let chain: Vec<_> = [op].into_iter().chain(rescale).collect();
        if let Some(joined) = editor.in_pieces(&chain, axis, (length as u64).div_ceil(MAX_PIECE)) {
            editor.replace_result(rescale.unwrap_or(op), joined);
        }
    })
}
