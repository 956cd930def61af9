//! A *layer* is a convolution with its *tail*: the RESCALE and activation that Vela merges into it.
//! A RESHAPE between them would part them, so they are respelled together.

use super::draft::Draft;
use crate::edit::{Build, Convolution};
use crate::ir::{DType, OpKind, OpView, ValueId};
use crate::spec::typed;
use crate::target::window::Sweep;

const MAX_TAIL: usize = 4;

pub(super) struct Layer {
    pub input: ValueId,
    pub weights: ValueId,
    pub is_depthwise: bool,
    pub how: Convolution,
    /// Along the height, then the width.
    pub axes: [Sweep; 2],
    /// Of the input and of the result.
    pub channels: [i32; 2],
    convolution: ValueId,
    /// In order.
    tail: Vec<ValueId>,
}

/// Whether Vela could merge `op` into the operator before it.
fn is_tail(draft: &Draft<'_>, op: OpView<'_>) -> bool {
    let widens = || op.output().dtype.bits() > op.input(0).dtype.bits();
    let merges = match op.kind {
        OpKind::Rescale => !widens(),
        kind => matches!(kind, OpKind::Clamp | OpKind::Table),
    };
    merges && draft.uses(op.inputs[0]) == 1
}

impl Draft<'_> {
    /// `value`, then each value before it for as long as it may be part of a tail.
    fn back_to_host(&self, value: ValueId) -> impl Iterator<Item = ValueId> + '_ {
        let before =
            |&value: &ValueId| Some(self.maker(value).filter(|&op| is_tail(self, op))?.inputs[0]);
        std::iter::successors(Some(value), before).take(MAX_TAIL + 1)
    }

    /// Whether `value` comes from an operator with a kernel, or from the tail of one.
    pub(super) fn ends_layer(&self, value: ValueId) -> bool {
        use OpKind::*;
        let host = self.back_to_host(value).last().and_then(|host| self.maker(host));
        host.is_some_and(|op| !op.attr.stride().is_empty() || matches!(op.kind, MatMul | Resize))
    }

    /// Whether `value` comes from a RESCALE with a scale for each channel.
    pub(super) fn is_per_channel(&self, value: ValueId) -> bool {
        self.maker(value).and_then(typed::Rescale::of).is_some_and(|op| op.shift.dims[..] != [1])
    }

    /// The start of the chain whose whole tail ends in `value`, and that tail.
    pub(super) fn host_and_tail(&self, value: ValueId) -> Option<(ValueId, Vec<ValueId>)> {
        let goes_on = |next: ValueId| {
            self.maker(next).is_some_and(|op| is_tail(self, op) && op.inputs[0] == value)
        };
        if self.successors(value).any(goes_on) {
            return None;
        }
        let mut tail: Vec<ValueId> = self.back_to_host(value).collect();
        let host = tail.pop()?;
        tail.reverse();
        Some((host, tail))
    }

    /// `tail` again, on `value`, which has `copies` of the old channels side by side.
    pub(super) fn repeat_tail(
        &mut self,
        tail: &[ValueId],
        mut value: ValueId,
        copies: i32,
    ) -> Option<ValueId> {
        for &step in tail {
            let mut operands = vec![value];
            if let Some(rescale) = self.maker(step).and_then(typed::Rescale::of) {
                for scales in [rescale.multiplier.id, rescale.shift.id] {
                    operands.push(self.side_by_side(scales, copies)?);
                }
            }
            value = self.repeat(step, &operands);
        }
        Some(value)
    }

    /// A vector with an element for each channel, or one for all, for `copies` of the channels.
    fn side_by_side(&mut self, vector: ValueId, copies: i32) -> Option<ValueId> {
        let length = self[vector].dims[0];
        if length == 1 || copies == 1 {
            return Some(vector);
        }
        let elements = self.elements(vector)?.repeat(copies as usize);
        Some(self.constant(self.dtype(vector), &[length * copies], elements))
    }
}

impl Layer {
    /// The integer CONV2D or DEPTHWISE_CONV2D whose tail ends in `value`.
    pub(super) fn ending_in(draft: &Draft<'_>, value: ValueId) -> Option<Self> {
        let (convolution, tail) = draft.host_and_tail(value)?;
        let op = typed::Convolution::of(draft.maker(convolution)?)?;
        let is_depthwise = op.kind == OpKind::DepthwiseConv2d;
        let is_known = op.input_zp.is_constant() && op.weight_zp.is_constant();
        let is_narrow = matches!(op.input.dtype, DType::I8 | DType::I16);
        if op.kind != OpKind::Conv2d && !is_depthwise || !is_known || !is_narrow {
            return None;
        }
        let axes = Sweep::both(*op);
        let how = Convolution {
            pad: axes.map(|axis| axis.pad.map(|width| width as i32)),
            stride: axes.map(|axis| axis.stride as i32),
            dilation: axes.map(|axis| axis.dilation as i32),
            input_zp: op.input_zp.scalar(),
            weight_zp: op.weight_zp.scalar(),
        };
        let (input, weights, channels) =
            (op.input.id, op.weight.id, [op.input.dims[3], op.output.dims[3]]);
        Some(Self { input, weights, is_depthwise, how, axes, channels, convolution, tail })
    }

    /// The layer on other operands. `weights` may be for a multiple of the channels, which then
    /// repeat their biases and scales.
    pub(super) fn rebuild(
        &self,
        draft: &mut Draft<'_>,
        [input, weights]: [ValueId; 2],
        is_depthwise: bool,
        how: Convolution,
    ) -> Option<ValueId> {
        let original = draft.producer(self.convolution)?;
        draft.at(original);
        let copies = if is_depthwise { 1 } else { draft[weights].dims[0] / self.channels[1] };
        let bias = typed::Convolution::of(draft.maker(self.convolution)?)?.bias.id;
        let bias = draft.side_by_side(bias, copies)?;
        let sums = match is_depthwise {
            true => draft.depthwise_conv2d(input, weights, bias, how),
            false => draft.conv2d(input, weights, bias, how),
        };
        draft.repeat_tail(&self.tail, sums, copies)
    }

    /// The weights with a kernel of another shape, but the same taps in the same order.
    pub(super) fn weights_as(&self, draft: &mut Draft<'_>, kernel: [i32; 2]) -> ValueId {
        let mut dims = draft.dims(self.weights);
        dims[usize::from(!self.is_depthwise)..][..2].copy_from_slice(&kernel);
        draft.reshaped(self.weights, &dims)
    }
}
