//! TRANSPOSEs in a row, which `MergeTransposes` in `graphir_optimiser.cpp` makes one of.

use smallvec::SmallVec;

use super::graph::{GraphView, HORIZON, is_erased};
use super::transposition::{Sizes, Swap, Transposition};
use crate::ir::{OpKind, OpView};

impl GraphView<'_> {
    /// The swap that is too large in a TRANSPOSE, once Vela has merged it with its neighbours.
    pub(crate) fn oversized_transposition(self, op: OpView<'_>) -> Option<Swap> {
        let merges = |next: OpView<'_>| next.kind == OpKind::Transpose && !is_erased(next);
        if self.sole_reader(op.outputs[0]).is_some_and(merges) {
            return None;
        }
        self.merged_transposition(op).0?.oversized()
    }

    /// What Vela makes of a TRANSPOSE together with the TRANSPOSEs before it, and the RESHAPEs
    /// between them that only add or drop unit axes. Also, whether a graph output is lost: one that
    /// they wrote, or their operand if they cancel.
    pub(crate) fn merged_transposition(self, op: OpView<'_>) -> (Option<Transposition>, bool) {
        let Some(mut merged) = Transposition::within(op) else { return (None, false) };
        let (mut value, mut lost) = (op.inputs[0], false);
        let mut first_operand = None;
        for _ in 0..HORIZON {
            let Some(before) = self.sole_reader(value).and(self.producer(value)) else { break };
            let dims = before.input_values().take(1).flat_map(|input| &input.dims);
            let dims: Sizes = dims.map(|&dim| dim.into()).collect();
            merged = match before.kind {
                OpKind::Transpose if !is_erased(before) => {
                    first_operand = Some(before.inputs[0]);
                    let first = before.attr.perms();
                    let perms = merged.perms.iter().map(|&axis| first[axis] as usize).collect();
                    Transposition { dims, perms, ..merged }
                }
                OpKind::Reshape
                    if long_axes(&dims).map(|axis| dims[axis]).eq(merged.long_sizes()) =>
                {
                    merged.with_unit_axes_of(dims)
                }
                OpKind::Identity | OpKind::Transpose if dims == merged.dims => merged,
                _ => break,
            };
            lost |= self.wiring.is_output(value) && before.kind != OpKind::Identity;
            value = before.inputs[0];
        }
        let is_given_out = |value| {
            let mut renames = self.readers(value).filter(|&(_, op)| is_erased(op));
            self.is_output(value)
                || renames.any(|(_, op)| self.is_output(self.renamed(op.outputs[0])))
        };
        lost |= first_operand.is_some_and(is_given_out) && merged.swaps().is_empty();
        (Some(merged), lost)
    }
}

impl Transposition {
    fn long_sizes(&self) -> impl Iterator<Item = i64> {
        self.dims.iter().copied().filter(|&size| size != 1)
    }

    /// The same movement of data, on `dims`, whose unit axes stay where they are.
    fn with_unit_axes_of(&self, dims: Sizes) -> Self {
        let places: SmallVec<[usize; 6]> = long_axes(&dims).collect();
        let moved = self.perms.iter().filter(|&&axis| self.dims[axis] != 1);
        let mut perms: SmallVec<[usize; 6]> = (0..dims.len()).collect();
        for (&place, &axis) in places.iter().zip(moved) {
            perms[place] = places[long_axes(&self.dims[..axis]).count()];
        }
        Self { dims, perms, dtype: self.dtype }
    }
}

fn long_axes(dims: &[i64]) -> impl Iterator<Item = usize> {
    (0..dims.len()).filter(|&axis| dims[axis] != 1)
}
