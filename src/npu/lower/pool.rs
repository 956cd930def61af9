//! AVG_POOL2D and MAX_POOL2D.

use super::reduce::MANY_PIXELS;
use super::tail::Tail;
use super::term::Scale;
use super::{Lowering, dims};
use crate::ir::{OpKind, OpView, RoundingMode};
use crate::isa::Pool;
use crate::npu::build::{Sliding, Sweep};

impl Lowering<'_> {
    pub(super) fn pool(&mut self, op: OpView<'_>) -> Option<()> {
        let sweeps = [0, 1].map(|axis| Sweep {
            first: -i64::from(op.attr.pad()[2 * axis]),
            taps: op.attr.kernel()[axis] as usize,
            stride: op.attr.stride()[axis] as usize,
            dilation: 1,
        });
        let (mut tail, shape) = (Tail::of(op), dims(op.input(0)));
        let (mode, from) = if op.kind == OpKind::MaxPool2d {
            (Pool::Max, self.array(op.inputs[0]))
        } else {
            // TOSA's reciprocal. Over padding the NPU divides by itself, and rounds alike: halves
            // away from zero, since this multiplier is always a little too large.
            let taps = (sweeps[0].taps * sweeps[1].taps) as i64;
            let bits = i64::from((taps as u64).next_power_of_two().ilog2());
            let multiplier = (((1 << 30) + 1) << bits) / taps;
            tail = tail.scaled(Scale::new(multiplier, 30 + bits, RoundingMode::Single));
            tail.zero_point = op.input(2).int(0)?;
            (Pool::Average, self.operand(op.inputs[0]).less(op.input(1).int(0)?))
        };
        let from = self.build.with_channels_last(&from, &shape);
        let (to, finish) = self.finish_image(tail, &dims(op.output()));
        let is_global = op.attr.pad() == [0; 4] && sweeps.map(|it| it.taps) == shape[1..3];
        let is_large = shape[1] * shape[2] >= MANY_PIXELS && from.element.bytes == 1;
        if mode == Pool::Average && is_global && is_large {
            self.sum_rows(&from, &to, &finish);
        } else {
            self.build.slide(Sliding::Pool(mode), sweeps, &from, &to, &finish);
        }
        Some(())
    }
}
