//! CONV2D, DEPTHWISE_CONV2D, TRANSPOSE_CONV2D, and a CONV3D whose kernel is flat.

use std::ops::Range;
use std::sync::Arc;

use itertools::iproduct;

use super::tail::Tail;
use super::{Lowering, Source, dims};
use crate::ir::{OpKind, OpView, RoundingMode};
use crate::isa::{BRICK, Rounding};
use crate::npu::build::{Array, Sliding, Sweep};
use crate::npu::graph::{Filters, Finish};
use crate::spec::typed::{Convolution, Pad};

/// The most channels of one operation.
const MAX_DEPTH: usize = 1 << 16;

/// A convolution with its tail.
struct Parts {
    /// As TOSA orders them, less their zero point.
    weights: Vec<i16>,
    channels: Vec<(i64, u32, u8)>,
    from: Array,
    to: Array,
    finish: Finish,
}

impl<'m> Source<'m> {
    /// Whether `op` is a PAD that all its readers can add as they read.
    pub(super) fn is_folded_pad(self, op: OpView<'m>) -> bool {
        let Some(pad) = Pad::of(op).filter(|pad| pad.input.rank() == 4) else { return false };
        let widths = pad.padding.list();
        let takes = |reader: OpView<'_>| {
            Convolution::of(reader).is_some_and(|conv| {
                matches!(conv.kind, OpKind::Conv2d | OpKind::DepthwiseConv2d)
                    && conv.input_zp.scalar() == pad.fill.scalar()
            })
        };
        [0, 1, 6, 7].iter().all(|&side| widths[side] == 0)
            && !self.wiring.is_output(pad.output.id)
            && self.readers(pad.output.id).all(|(_, reader)| takes(reader))
    }
}

impl<'m> Lowering<'m> {
    pub(super) fn convolution(&mut self, op: OpView<'m>) -> Option<()> {
        let conv = Convolution::of(op)?;
        let (shape, kernel) = (dims(&conv.output), dims(&conv.weight));
        let depth = *shape.last()?;
        let mut scales = vec![(1, 0)];
        let mut tail = Tail::of(op);
        if let Some((rescale, longer)) = self.source.rescaled(&tail)
            && [1, depth].contains(&rescale.scales().len())
        {
            scales = rescale.scales().collect();
            tail = longer;
            if rescale.rounding() == RoundingMode::Double {
                tail.finish.rounding = Rounding::Double;
            }
        }
        (tail.element.bytes <= 4).then_some(())?;
        let channel = |at: usize| {
            let (multiplier, shift) = scales[at % scales.len()];
            let bias = conv.bias.int(at % conv.bias.dims[0] as usize).unwrap_or(0);
            (bias, multiplier.max(0) as u32, shift.clamp(0, 63) as u8)
        };

        let pad = self.source.producer(conv.input.id).filter(|&it| self.source.is_folded_pad(it));
        let input = pad.map_or(conv.input.id, |pad| pad.inputs[0]);
        let from = self.operand(input).less(conv.input_zp.scalar());
        let from = self.build.with_channels_last(&from, &from.dims);
        let (to, finish) = self.finish_image(tail, &shape);
        let zero_point = conv.weight_zp.scalar();
        let weights = conv.weight.ints().map(|weight| (weight - zero_point) as i16).collect();
        let parts =
            Parts { weights, channels: (0..depth).map(channel).collect(), from, to, finish };

        let outer = usize::from(op.kind == OpKind::Conv3d);
        let sweep = |axis: usize, taps: usize| {
            let folded = pad.and_then(|pad| pad.input(1).int(2 + 2 * axis)).unwrap_or(0);
            Sweep {
                first: -i64::from(op.attr.pad()[2 * (outer + axis)]) - folded,
                taps,
                stride: op.attr.stride()[outer + axis] as usize,
                dilation: op.attr.dilation()[outer + axis] as usize,
            }
        };
        match (op.kind, &kernel[..]) {
            (OpKind::Conv2d, &[_, rows, columns, _]) => {
                self.dense(&parts, [sweep(0, rows), sweep(1, columns)], &parts.from, &parts.to);
            }
            (OpKind::Conv3d, &[_, _, rows, columns, _]) => {
                self.volume(op, &parts, [sweep(0, rows), sweep(1, columns)]);
            }
            (OpKind::DepthwiseConv2d, &[rows, columns, _, multiplier]) => {
                self.depthwise(&parts, [sweep(0, rows), sweep(1, columns)], multiplier);
            }
            (_, &[_, rows, columns, _]) => self.transposed(op, &parts, [rows, columns]),
            _ => return None,
        }
        Some(())
    }

    fn dense(&mut self, parts: &Parts, sweeps: [Sweep; 2], from: &Array, to: &Array) {
        let filters = parts.filters(0..to.dims[3], sweeps, from.dims[3], |all| {
            let length = parts.weights.len() / to.dims[3];
            parts.weights[all.start * length..all.end * length].to_vec()
        });
        self.convolve(filters, sweeps, from, to, &parts.finish);
    }

    fn convolve(
        &mut self,
        all: Vec<Filters>,
        sweeps: [Sweep; 2],
        from: &Array,
        to: &Array,
        finish: &Finish,
    ) {
        for (filters, start) in all.into_iter().zip((0..).step_by(MAX_DEPTH)) {
            let to = to.cut(3, start..start + filters.shape[0]);
            self.build.slide(Sliding::Convolution(Arc::new(filters)), sweeps, from, &to, finish);
        }
    }

    /// Each plane of the result is a CONV2D of one plane of the input, or of padding alone.
    fn volume(&mut self, op: OpView<'_>, parts: &Parts, sweeps: [Sweep; 2]) {
        let (stride, before) = (op.attr.stride()[0] as usize, op.attr.pad()[0] as usize);
        let (from, to) = (&parts.from, &parts.to);
        let planes =
            |array: &Array, image: usize| array.cut(0, image..image + 1).permuted(&[1, 2, 3, 4]);
        let start = before.div_ceil(stride).min(to.dims[1]);
        let end = (from.dims[1] + before).div_ceil(stride).clamp(start, to.dims[1]);
        for image in 0..to.dims[0] {
            let (from, to) = (planes(from, image), planes(to, image));
            if start < end {
                let read = from.stepped(0, start * stride - before, stride as i64, end - start);
                self.dense(parts, sweeps, &read, &to.cut(0, start..end));
            }
            for plane in (0..start).chain(end..to.dims[0]) {
                self.bias_only(parts, &from, &to.cut(0, plane..plane + 1));
            }
        }
    }

    /// Writes results that see nothing but padding.
    fn bias_only(&mut self, parts: &Parts, any: &Array, to: &Array) {
        let sweeps = [Sweep::POINT; 2];
        let filters = parts.filters(0..to.dims[3], sweeps, 1, |all| vec![0; all.len()]);
        let corner = to.slice(&[], &[1, 1, 1, to.dims[3]]);
        self.convolve(filters, sweeps, &any.slice(&[], &[1; 4]), &corner, &parts.finish);
        self.build.repeat(to, &corner.dims);
    }

    /// The NPU has no channel multiplier. With one, each few channels make a dense convolution.
    fn depthwise(&mut self, parts: &Parts, sweeps: [Sweep; 2], multiplier: usize) {
        let (Parts { from, to, finish, .. }, taps) = (parts, sweeps[0].taps * sweeps[1].taps);
        let (depth, is_depthwise) = (from.dims[3], multiplier == 1);
        let group = if is_depthwise { MAX_DEPTH } else { (BRICK / multiplier).max(1) };
        for inputs in (0..depth).step_by(group).map(|start| start..depth.min(start + group)) {
            let results = inputs.start * multiplier..inputs.end * multiplier;
            let seen = if is_depthwise { 0..1 } else { inputs.clone() };
            let weight = |(result, tap, input): (usize, usize, usize)| {
                let is_own = is_depthwise || input == result / multiplier;
                if is_own { parts.weights[tap * to.dims[3] + result] } else { 0 }
            };
            let weights = |all| iproduct!(all, 0..taps, seen.clone()).map(weight).collect();
            let mut filters = parts.filters(results.clone(), sweeps, seen.len(), weights);
            filters.iter_mut().for_each(|filters| filters.is_depthwise = is_depthwise);
            self.convolve(filters, sweeps, &from.cut(3, inputs), &to.cut(3, results), finish);
        }
    }

    /// Results that lie a stride apart see the same taps, so each such phase is a convolution
    /// with a smaller kernel, and no zero is multiplied.
    fn transposed(&mut self, op: OpView<'_>, parts: &Parts, kernel: [usize; 2]) {
        let (from, depth) = (&parts.from, parts.from.dims[3]);
        let strides = [0, 1].map(|axis| op.attr.stride()[axis] as usize);
        let phases = |axis: usize| 0..strides[axis].min(parts.to.dims[axis + 1]);
        for phase in iproduct!(phases(0), phases(1)).map(<[usize; 2]>::from) {
            let mut to = parts.to.clone();
            // Result `phase + n * stride` takes tap `tap + t * stride` from input `n + ahead - t`.
            let [(rows, down), (columns, across)] = [0, 1].map(|axis| {
                let stride = strides[axis];
                let count = (to.dims[axis + 1] - phase[axis]).div_ceil(stride);
                to = to.stepped(axis + 1, phase[axis], stride as i64, count);
                let position = phase[axis] as i64 - i64::from(op.attr.pad()[2 * axis]);
                let tap = position.rem_euclid(stride as i64) as usize;
                let taps: Vec<usize> = (tap..kernel[axis]).step_by(stride).rev().collect();
                let first = position.div_euclid(stride as i64) + 1 - taps.len() as i64;
                let sweep = Sweep { first, ..Sweep::whole(taps.len()) };
                (taps, sweep)
            });
            if rows.is_empty() || columns.is_empty() {
                self.bias_only(parts, from, &to);
                continue;
            }
            let pixel = |(result, y, x): (usize, &usize, &usize)| {
                &parts.weights[((result * kernel[0] + y) * kernel[1] + x) * depth..][..depth]
            };
            let weights = |all| iproduct!(all, &rows, &columns).flat_map(pixel).copied().collect();
            let filters = parts.filters(0..to.dims[3], [down, across], depth, weights);
            self.convolve(filters, [down, across], from, &to, &parts.finish);
        }
    }
}

impl Parts {
    /// The filters of `results`, in groups that one operation can make.
    fn filters(
        &self,
        results: Range<usize>,
        sweeps: [Sweep; 2],
        depth: usize,
        weights: impl Fn(Range<usize>) -> Vec<i16>,
    ) -> Vec<Filters> {
        let group = |start: usize| {
            let group = start..results.end.min(start + MAX_DEPTH);
            Filters {
                shape: [group.len(), sweeps[0].taps, sweeps[1].taps, depth],
                is_depthwise: false,
                channels: self.channels[group.clone()].to_vec(),
                weights: weights(group),
            }
        };
        results.clone().step_by(MAX_DEPTH).map(group).collect()
    }
}
