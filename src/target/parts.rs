//! Operators that go wrong on part of a tensor.
//!
//! Vela has no operation for SLICE, CONCAT or PAD where it can help it: the reader of a SLICE reads
//! its part of the whole tensor, and the operator before a CONCAT or PAD writes its part in place.
//! Some later steps, which rewrite or split an operator, forget that part's offset.

use super::fusion::Scaling;
use super::graph::{Graph, is_same_shape};
use super::hazards::Side;
use super::limits::{MAX_DILATION, MAX_STRIDE};
use super::operators::batch;
use super::resize::{self, Lowering};
use super::window::{self, Sweep};
use crate::ir::{DType, OpKind, OpView, ValueId};

impl<'g> Graph<'g> {
    /// Whether `op` reads the wrong elements, because its first operand is part of a tensor.
    pub(crate) fn misreads_part(self, op: OpView<'g>) -> bool {
        use OpKind::*;
        let slice = || self.slice_behind(op.inputs[0]);
        match op.kind {
            Rescale => {
                let slice = self.slice(op.inputs[0]);
                // A SLICE of everything vanishes late, and the RESCALE then meets its writers.
                let is_computed =
                    |it: OpView<'_>| self.source(it.inputs[0]).is_some_and(|it| it.kind != Const);
                if slice.is_some_and(|it| !is_proper_slice(it) && is_computed(it)) {
                    return true;
                }
                let sliced = slice.is_some_and(is_proper_slice);
                let unsigned = Scaling::of(op).is_some_and(|it| it.from.unsigned);
                (sliced || self.is_split_up(op)) && (unsigned || self.becomes_mul(op))
            }
            ReduceMax if is_reshaped_to_reduce(op) => slice().is_some_and(is_proper_slice),
            ReduceSum if sums_in_place(op) => slice().is_some_and(is_proper_slice),
            MatMul => slice().is_some_and(is_proper_slice),
            Resize if resize::lowering(op) == Ok(Lowering::Copy) => {
                slice().is_some_and(is_proper_slice)
            }
            Resize if aligns_corners(op) => {
                let image = |dims: &'g [i32]| dims.iter().rev().skip(1).take(2);
                slice().is_some_and(|it| !image(&it.input(0).dims).eq(image(&it.output().dims)))
            }
            Conv3d if !window::is_planar(op) => slice().is_some(),
            Conv2d | DepthwiseConv2d if splits_dilation(op) => {
                let pad = self.folded_pad(op);
                self.slice_behind(pad.unwrap_or(op).inputs[0]).is_some()
            }
            // Splitting keeps the padding in a negative offset, which even an offset of 0 replaces.
            AvgPool2d | MaxPool2d | Conv2d | DepthwiseConv2d | TransposeConv2d if is_split(op) => {
                match self.folded_pad(op) {
                    Some(pad) => self.slice_behind(pad.inputs[0]).is_some(),
                    None => is_padded_before(op) && slice().is_some(),
                }
            }
            _ => false,
        }
    }

    /// The value that `op` writes to the wrong place, because it is part of a tensor or read in parts.
    pub(crate) fn miswrites_part(self, op: OpView<'g>) -> Option<Side> {
        use OpKind::*;
        if !matches!(op.kind, Rescale | ReduceMax | MatMul | Conv3d | DepthwiseConv2d | Resize) {
            return None;
        }
        let last = match self.follower(op) {
            Some((next, _)) if self.host_before(next).is_some() => self.last_merged(next),
            _ => op,
        };
        // Each copy for a reader takes over that reader's SLICE.
        let is_sliced =
            |value| self.readers(value).any(|(_, it)| it.kind == Slice && is_proper_slice(it));
        if op.kind == Rescale
            && self.copies_for_readers(last).is_some_and(is_sliced)
            && self.becomes_mul(op)
        {
            return Some(Side::Result(last.outputs[0]));
        }
        let (join, part) = self.follower(last)?;
        let (dims, own) = (&self.block[part].dims[..], &op.output().dims[..]);
        let is_part = match join.kind {
            Concat | Pad => *dims != join.output().dims[..],
            Conv2d | DepthwiseConv2d => join.inputs[0] == part && window::pads_separately(join),
            _ => false,
        };
        if !is_part {
            return None;
        }
        let in_place = dims == own && batch(dims) == 1;
        let fails = match op.kind {
            Rescale => {
                // The whole tensor takes on an unsigned part's type.
                let unsigned = Scaling::of(last).is_some_and(|it| it.to.unsigned);
                in_place && (unsigned || self.is_split_up(op) || self.becomes_mul(op))
            }
            ReduceMax => in_place && is_reshaped_to_reduce(op),
            // Vela has given its result a fourth axis by then.
            MatMul => dims.split_first() == Some((&1, own)),
            Resize => {
                let is_batched =
                    matches!(join.kind, Concat | Pad) && batch(&join.output().dims) > 1;
                in_place && (aligns_corners(op) || is_batched && takes_several_steps(op))
            }
            // It is reshaped to a CONV2D, which undoes a fused RESCALE's shape, or split by plane.
            Conv3d => {
                let is_reshaped = last.output().dims[..] != *own;
                is_reshaped || in_place && !window::is_planar(op)
            }
            _ => in_place && has_planes(op),
        };
        fails.then_some(Side::Result(part))
    }

    /// Whether several operations write the operand of `rescale`. Vela rescales each separately.
    fn is_split_up(self, rescale: OpView<'_>) -> bool {
        let in_pieces = |op: OpView<'_>| match op.kind {
            // A large stride is unrolled only after fusing.
            OpKind::AvgPool2d | OpKind::MaxPool2d => {
                Sweep::both(op).iter().any(|it| it.simplified().stride > MAX_STRIDE)
                    && self.host_before(rescale).is_none()
            }
            OpKind::TransposeConv2d => op.attr.pad().iter().any(|&pad| pad > 0),
            _ => false,
        };
        self.joined(rescale).is_some() || self.feeder(rescale.inputs[0]).is_some_and(in_pieces)
    }

    /// The CONCAT, PAD or TILE that writes the operand of `rescale`.
    pub(super) fn joined(self, rescale: OpView<'_>) -> Option<OpView<'g>> {
        self.feeder(rescale.inputs[0]).filter(|op| {
            matches!(op.kind, OpKind::Concat | OpKind::Pad | OpKind::Tile)
                && op.input(0).dims != op.output().dims
        })
    }

    /// The SLICE that the reader of `value` takes over, perhaps along with a RESCALE by 1.
    fn slice_behind(self, value: ValueId) -> Option<OpView<'g>> {
        let slice = match self.scaling_before(value).filter(|it| it.is_by_one()) {
            Some(_) => self.slice(self.source(value)?.inputs[0])?,
            None => self.slice(value)?,
        };
        is_same_shape(&slice.output().dims, &self.block[value].dims).then_some(slice)
    }

    /// The SLICE whose result is `value`.
    ///
    /// Vela works backwards from the outputs. If it reaches a SLICE through another reader first,
    /// one copy takes the SLICE over and then hands it on. A second copy stops it.
    fn slice(self, value: ValueId) -> Option<OpView<'g>> {
        let mut source = self.source(value)?;
        if source.kind == OpKind::Tile
            && source.input(0).dims == source.output().dims
            && self.feeder(source.inputs[0]).is_none()
        {
            source = self.source(source.inputs[0])?;
        }
        (source.kind == OpKind::Slice).then_some(source)
    }

    /// Whether Vela computes `rescale`, and those merged into it, with a MUL.
    fn becomes_mul(self, rescale: OpView<'g>) -> bool {
        let last = self.last_merged(rescale);
        let wide = rescale.input(0).dtype == DType::I32 || last.output().dtype == DType::I32;
        wide && self.host_before(rescale).is_none() && !self.fuses_forward(last)
    }
}

fn is_proper_slice(slice: OpView<'_>) -> bool {
    slice.input(0).dims != slice.output().dims
}

/// Vela recognises such a RESIZE by its shapes, and takes those of the whole tensors.
fn aligns_corners(resize: OpView<'_>) -> bool {
    matches!(resize::lowering(resize), Ok(Lowering::Repeat { skip, .. }) if skip != [0, 0])
}

/// Each step doubles the image. The tensors between them get the batch of the whole result.
fn takes_several_steps(resize: OpView<'_>) -> bool {
    matches!(resize::lowering(resize), Ok(Lowering::Repeat { factor: 4.., .. }))
}

/// The NPU takes a maximum along the width of one image. Vela reshapes any other to that.
fn is_reshaped_to_reduce(op: OpView<'_>) -> bool {
    let dims = &op.input(0).dims;
    op.attr.axis().is_none_or(|axis| axis as usize + 2 != dims.len()) || batch(dims) > 1
}

/// The NPU sums the channels of one image. Any other sum starts with a copy, which takes the SLICE.
fn sums_in_place(op: OpView<'_>) -> bool {
    let dims = &op.input(0).dims;
    dims.len() >= 4 && batch(dims) == 1 && op.attr.axis() == Some(dims.len() as i32 - 1)
}

/// Whether a depthwise convolution is computed as one plane for each channel multiplier.
fn has_planes(op: OpView<'_>) -> bool {
    window::stays_depthwise(op) && op.input(1).dims[3] > 1
}

/// Whether a convolution or pool goes through Vela's splitting into NPU operations.
fn is_split(op: OpView<'_>) -> bool {
    op.kind == OpKind::TransposeConv2d || op.input(0).dims[0] > 1 || has_planes(op)
}

fn splits_dilation(conv: OpView<'_>) -> bool {
    Sweep::both(conv).iter().any(|it| it.simplified().dilation > MAX_DILATION)
}

/// Whether the NPU has to pad at the top or on the left.
fn is_padded_before(op: OpView<'_>) -> bool {
    let transposed = op.kind == OpKind::TransposeConv2d;
    Sweep::both(op).iter().any(|it| it.pad[0] + if transposed { it.kernel - 1 } else { 0 } > 0)
}
