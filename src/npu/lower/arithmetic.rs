//! The elementwise operators that scale nothing, and the narrow operands that all can take.

use super::tail::Tail;
use super::term::Scale;
use super::{Lowering, dims};
use crate::ir::{OpKind, OpView, ValueId};
use crate::isa::{Element, Operator};
use crate::npu::build::{Array, INT8, INT16, UNSCALED};
use crate::npu::graph::Finish;
use crate::ranges::Range;

impl<'m> Lowering<'m> {
    pub(super) fn arithmetic(&mut self, op: OpView<'m>) -> Option<()> {
        let mut tail = Tail::of(op);
        let (operator, operands) = match op.kind {
            OpKind::Abs | OpKind::Clz => {
                let from = self.array(op.inputs[0]);
                let (to, finish) = self.finish_like(tail, op, &[&from], false);
                let operator = if op.kind == OpKind::Abs { Operator::Abs } else { Operator::Clz };
                self.build.unary(operator, &from, &to, &finish);
                return Some(());
            }
            OpKind::Negate => {
                let from = self.array(op.inputs[0]).less(op.input(1).int(0)?);
                tail.zero_point = op.input(2).int(0)?;
                (Operator::Sub, [self.build.number(&from, 0), from])
            }
            OpKind::Maximum => (Operator::Max, self.plain_operands(op)),
            OpKind::Minimum => (Operator::Min, self.plain_operands(op)),
            OpKind::LogicalLeftShift => (Operator::Shl, self.wide_operands(op)),
            _ => (Operator::Shr, self.wide_operands(op)),
        };
        if operator != Operator::Shl
            && let Some((Scale::ONE, saturated)) = self.source.scaled(&tail)
        {
            tail = saturated;
        }
        let (to, finish) = self.finish_like(tail, op, &operands.each_ref(), false);
        self.build.binary(operator, operands.each_ref(), UNSCALED, &to, &finish);
        Some(())
    }

    pub(super) fn wide_operands(&mut self, op: OpView<'m>) -> [Array; 2] {
        [0, 1].map(|at| self.broadcast_operand(op.inputs[at]))
    }

    /// The two operands as they are, in the fewest bits that hold both.
    pub(super) fn plain_operands(&mut self, op: OpView<'m>) -> [Array; 2] {
        let ids = [op.inputs[0], op.inputs[1]];
        let [Some(left), Some(right)] = ids.map(|id| self.narrowest(id)) else {
            return self.wide_operands(op);
        };
        let element = if left.max(right) == 1 { INT8 } else { INT16 };
        ids.map(|id| self.narrowed(id, element))
    }

    /// The fewest bytes in which `value` can be had for nothing, if that is under four.
    fn narrowest(&self, value: ValueId) -> Option<u8> {
        let tensor = &self.source.block[value];
        if tensor.is_constant() {
            let Range { lo, hi } = Range::of_value(tensor);
            let is_byte = hi - lo < 256 && lo >= -255 && hi <= 255;
            return if is_byte { Some(1) } else { (lo >= -32768 && hi < 32768).then_some(2) };
        }
        self.source.term(value).filter(|term| term.is_plain()).map(|term| term.element.bytes)
    }

    fn narrowed(&mut self, value: ValueId, element: Element) -> Array {
        let tensor = &self.source.block[value];
        if tensor.is_constant() {
            let Range { lo, hi } = Range::of_value(tensor);
            let zero_point =
                if element == INT8 { (-128 - lo).max(0) + (127 - hi).min(0) } else { 0 };
            let shape = if lo == hi { vec![1; tensor.rank()].into() } else { dims(tensor) };
            let stored = tensor.ints().take(shape.iter().product()).map(|it| it + zero_point);
            return self.build.constant(&shape, element, stored).less(zero_point);
        }
        let term = self.source.term(value).expect("it can be had narrow");
        let narrow = self.narrow(&term, value);
        self.in_width(narrow, element)
    }

    /// `array`, or a copy of it without a zero point that is as wide as `element`.
    pub(super) fn in_width(&mut self, array: Array, element: Element) -> Array {
        if array.element.bytes == element.bytes {
            return array;
        }
        let wider = self.build.tensor_like(&array, element);
        self.build.convert(&array, &wider, &Finish::PLAIN);
        wider
    }
}
