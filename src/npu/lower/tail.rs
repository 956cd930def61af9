//! What a head does after its own work: the RESCALE, CLAMPs and table that follow it.

use std::sync::Arc;

use super::curves::{self, Ramp};
use super::term::Scale;
use super::{Lowering, Source, dims, element};
use crate::ir::{DType, OpId, OpKind, OpView, Value, ValueId};
use crate::isa::{Element, Factor};
use crate::npu::build::{Array, INT8, Shape, in_order};
use crate::npu::graph::Finish;
use crate::spec::typed::{Clamp, Rescale};

/// A head's result so far.
#[derive(Clone)]
pub(super) struct Tail {
    /// The last value that is taken in.
    pub value: ValueId,
    pub element: Element,
    pub zero_point: i64,
    pub finish: Finish,
    absorbed: Vec<OpId>,
}

impl Scale {
    pub(super) fn finish(self) -> Finish {
        Finish { scale: self.factor, rounding: self.rounding, ..Finish::PLAIN }
    }
}

impl Tail {
    /// Nothing but the result of `op`.
    pub fn of(op: OpView<'_>) -> Self {
        Self {
            value: op.outputs[0],
            element: element(op.output().dtype),
            zero_point: 0,
            finish: Finish::PLAIN,
            absorbed: Vec::new(),
        }
    }

    pub fn scaled(self, scale: Scale) -> Self {
        let Scale { factor: scale, rounding } = scale;
        Self { finish: Finish { scale, rounding, ..self.finish }, ..self }
    }

    pub fn bounds(&self) -> [i32; 2] {
        self.finish.bounds.unwrap_or(self.element.limits().into())
    }

    fn clamp(&mut self, [least, greatest]: [i32; 2]) {
        self.finish.bounds = Some(self.bounds().map(|bound| bound.max(least).min(greatest)));
    }
}

impl<'m> Source<'m> {
    /// The operator that alone reads `tail`, past any RESHAPEs, and the tail with it taken in.
    pub(super) fn next(self, tail: &Tail) -> Option<(OpView<'m>, Tail)> {
        let mut longer = tail.clone();
        loop {
            let (id, op) = self.follower(longer.value)?;
            longer.value = op.outputs[0];
            longer.absorbed.push(id);
            if !matches!(op.kind, OpKind::Reshape | OpKind::Identity) {
                return Some((op, longer));
            }
        }
    }

    /// The same for a RESCALE of a wide `tail`. The head has to see to its scales.
    pub(super) fn rescaled(self, tail: &Tail) -> Option<(Rescale<'m>, Tail)> {
        let (op, longer) = self.next(tail).filter(|_| tail.element.bytes >= 4)?;
        let rescale = Rescale::of(op).filter(|rescale| rescale.unsigned() == [false; 2])?;
        let (element, zero_point) = (element(rescale.output.dtype), rescale.zero_points()[1]);
        Some((rescale, Tail { element, zero_point, ..longer }))
    }

    /// The same for a RESCALE with one scale, which the tail then has.
    pub(super) fn scaled(self, tail: &Tail) -> Option<(Scale, Tail)> {
        let (rescale, longer) = self.rescaled(tail)?;
        let scale = Scale::of(rescale)?;
        Some((scale, longer.scaled(scale)))
    }

    /// `tail` with a RESCALE taken in that only shifts, as is all that an operation on 32 bits can.
    pub(super) fn shifted(self, tail: Tail) -> Tail {
        match (self.scaled(&tail), tail.finish.scale) {
            (Some((Scale::ONE, longer)), _) => Tail { finish: tail.finish, ..longer },
            (Some((scale, longer)), Factor::ONE) if scale.factor.multiplier == 1 => longer,
            _ => tail,
        }
    }

    /// For a TABLE of int16: the tail with the RESCALE that drops its seven bits of fraction.
    pub(super) fn interpolated(self, table: OpView<'_>, tail: &Tail) -> Option<Tail> {
        let (scale, longer) =
            self.scaled(&Tail { element: element(DType::I32), ..tail.clone() })?;
        let is_rounding = scale.factor == Factor { multiplier: 1, shift: 7 };
        let entries = segments(table.input(1), |base, slope| [base, slope]);
        let finish = Finish { table: Some(entries), ..tail.finish.clone() };
        (is_rounding && longer.element.bytes == 2).then_some(Tail { finish, ..longer })
    }
}

/// The 512 entries that the NPU interpolates, from the base and slope of each of TOSA's segments.
pub(super) fn segments(table: &Value<'_>, entry: impl Fn(i64, i64) -> [i64; 2]) -> Arc<[u8]> {
    let entries =
        table.ints().zip(table.ints().skip(1)).map(|(base, next)| entry(base, next - base));
    entries.flatten().flat_map(|half| (half as i16).to_le_bytes()).collect()
}

impl Lowering<'_> {
    /// Ends `tail` with its activation, and says where a head of `shape` writes and what it does.
    /// With `may_widen`, the head has no multiplier to lose if a table gives it a 32-bit result.
    pub(super) fn finish(
        &mut self,
        mut tail: Tail,
        shape: &[usize],
        order: &[usize],
        may_widen: bool,
    ) -> (Array, Finish) {
        if tail.element == INT8 {
            self.take_curve(&mut tail, may_widen);
        }
        while tail.element == element(DType::I16)
            && tail.finish.table.is_none()
            && let Some((op, longer)) = self.source.next(&tail)
        {
            if let Some(bounds) = Clamp::of(op).and_then(Clamp::bounds) {
                tail = longer;
                tail.clamp(bounds.map(|bound| bound as i32));
            } else if op.kind == OpKind::Table
                && let Some(longer) = self.source.interpolated(op, &longer)
            {
                tail = longer;
            } else {
                break;
            }
        }
        self.absorbed.extend(tail.absorbed);
        let array = self.destination(tail.value, shape, order);
        (array.typed(tail.element).less(tail.zero_point), tail.finish)
    }

    /// For a head whose result has its channels last.
    pub(super) fn finish_image(&mut self, tail: Tail, shape: &[usize]) -> (Array, Finish) {
        self.finish(tail, shape, &in_order(shape.len()), false)
    }

    /// For the elementwise head `op`, whose result is laid out like its largest operand.
    pub(super) fn finish_like(
        &mut self,
        tail: Tail,
        op: OpView<'_>,
        operands: &[&Array],
        may_widen: bool,
    ) -> (Array, Finish) {
        let shape: Shape = dims(op.output());
        let is_computed = |array: &&&Array| self.build.graph.tensors[array.tensor].data.is_none();
        let whole = operands.iter().filter(is_computed).find(|array| array.dims == shape);
        let order = whole.map_or_else(|| in_order(shape.len()), |array| array.order());
        self.finish(tail, &shape, &order, may_widen)
    }

    fn take_curve(&self, tail: &mut Tail, may_widen: bool) {
        let Some(value) = self.curves.sole_use(tail.value) else { return };
        let (to, (_, table)) = (element(self.source.block[value].dtype), self.curves.lookup(value));
        let ramp = Ramp::of(&table, to).filter(|ramp| {
            let (least, greatest) = ramp.to.limits();
            let zero_point = tail.zero_point as i32 + ramp.offset;
            ramp.from.signed && to.bytes == 1 && (least..=greatest).contains(&zero_point)
        });
        if let Some(ramp) = ramp {
            tail.finish.bounds = Some(tail.bounds().map(|bound| bound + ramp.offset));
            tail.clamp(ramp.bounds);
            (tail.element, tail.zero_point) = (ramp.to, tail.zero_point + i64::from(ramp.offset));
        } else if to.bytes == 1 || to.bytes == 4 && may_widen {
            (tail.element, tail.finish.table) = (to, Some(curves::stored(&table, to)));
        } else {
            return;
        }
        tail.value = value;
    }
}
