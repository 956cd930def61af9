//! MUL, and a MATMUL of two tensors that are computed.

use super::tail::Tail;
use super::term::Scale;
use super::{Lowering, dims};
use crate::ir::{OpView, RoundingMode};
use crate::isa::Operator;
use crate::npu::build::{INT32, UNSCALED};
use crate::npu::graph::Finish;
use crate::spec::typed::MatMul;

/// The products that a MATMUL stores at a time, unless those of one result are more.
const PRODUCTS: usize = 2048;

impl<'m> Lowering<'m> {
    /// A product that could leave int32 has been repaired: the NPU saturates where TOSA wraps.
    pub(super) fn product(&mut self, op: OpView<'m>) -> Option<()> {
        let operands = self.plain_operands(op);
        let shift = Scale::new(1, op.input(2).int(0)?, RoundingMode::Single);
        let tail = Tail::of(op).scaled(shift);
        let is_narrow = operands[0].element.bytes <= 2 && shift == Scale::ONE;
        let tail = match self.source.scaled(&tail) {
            Some((_, longer)) if is_narrow && longer.element.bytes <= 2 => longer,
            _ => self.source.shifted(tail),
        };
        let may_widen = tail.finish.scale.multiplier == 1;
        let (to, finish) = self.finish_like(tail, op, &operands.each_ref(), may_widen);
        self.build.binary(Operator::Mul, operands.each_ref(), UNSCALED, &to, &finish);
        Some(())
    }

    /// The NPU's multipliers take only constant weights. So each line of one operand is
    /// multiplied by all the lines of the other, element by element, and the products are summed.
    pub(super) fn matmul(&mut self, op: OpView<'m>) -> Option<()> {
        let (matmul, shape) = (MatMul::of(op)?, dims(op.output()));
        let rows = self.operand(matmul.a.id).less(matmul.a_zp.scalar());
        let columns = self.operand(matmul.b.id).less(matmul.b_zp.scalar()).permuted(&[0, 2, 1]);
        let [mut few, mut many] =
            [rows, columns].map(|it| self.build.with_channels_last(&it, &it.dims));
        let tail = Tail::of(op);
        let tail = self.source.scaled(&tail).map_or(tail, |(_, longer)| longer);
        let (mut to, finish) = self.finish_image(tail, &shape);
        if few.dims[1] > many.dims[1] {
            (few, many, to) = (many, few, to.permuted(&[0, 2, 1]));
        }
        let [batch, lines, terms] = many.dims[..] else { return None };
        let across = (4 * PRODUCTS / terms).clamp(1, lines);
        let images = (PRODUCTS / (across * terms)).clamp(1, batch);
        let chunks = |size: usize, step: usize| {
            (0..size).step_by(step).map(move |at| at..size.min(at + step))
        };
        for (images, line, lines) in
            itertools::iproduct!(chunks(batch, images), 0..few.dims[1], chunks(lines, across))
        {
            let left = many.cut(0, images.clone()).cut(1, lines.clone());
            let right = few.cut(0, images.clone()).cut(1, line..line + 1);
            let products = self.build.tensor(&left.dims, INT32);
            self.build.binary(Operator::Mul, [&left, &right], UNSCALED, &products, &Finish::PLAIN);
            let sums = to.cut(0, images).cut(1, line..line + 1).cut(2, lines).permuted(&[0, 2, 1]);
            self.sum_last_axis(&products, &sums, &finish);
        }
        Some(())
    }
}
