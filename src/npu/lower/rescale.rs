//! A CAST, CLAMP, RESCALE or TABLE that no head has taken in.

use std::sync::Arc;

use itertools::Itertools;

use super::tail::{Tail, segments};
use super::term::{Scale, Term};
use super::{Lowering, dims, element};
use crate::ir::{DType, OpKind, OpView, RoundingMode, ValueId};
use crate::isa::{Element, Factor, Operator, Rounding};
use crate::npu::build::{Array, INT16, INT32, Sliding, Sweep, UNSCALED};
use crate::npu::graph::{Filters, Finish};
use crate::spec::typed::{Clamp, Rescale};

impl<'m> Lowering<'m> {
    pub(super) fn conversion(&mut self, op: OpView<'m>) -> Option<()> {
        let mut tail = Tail::of(op);
        match op.kind {
            OpKind::Rescale => return self.rescale(Rescale::of(op)?),
            OpKind::Clamp => {
                tail.finish.bounds = Some(Clamp::of(op)?.bounds()?.map(|it| it as i32))
            }
            OpKind::Table if op.input(0).dtype == DType::I8 => {
                tail.finish.table = Some(op.input(1).ints().map(|entry| entry as u8).collect());
                let from = self.array(op.inputs[0]);
                let to = self.destination(tail.value, &from.dims, &from.order());
                self.build.convert(&from, &to, &tail.finish);
                return Some(());
            }
            OpKind::Table => match self.source.interpolated(op, &tail) {
                Some(rounded) => tail = rounded,
                None => return self.wide_table(op),
            },
            _ => {}
        }
        let from = self.array(op.inputs[0]);
        (from.element.bytes <= 2).then_some(())?;
        let (to, finish) = self.finish_like(tail, op, &[&from], false);
        self.build.convert(&from, &to, &finish);
        Some(())
    }

    /// Computes a [term](super::term) after all, for a reader that needs it in int32.
    pub(super) fn widen(&mut self, op: OpView<'m>) {
        if matches!(op.kind, OpKind::Reshape | OpKind::Identity) {
            // It shares its home with its operand, which something else may need too.
            return self.layout(op).expect("it only moves elements");
        }
        let result = op.outputs[0];
        let term = self.source.term(result).expect("only a widening is put off");
        let (from, shape) = (self.whole(&term, result), dims(op.output()));
        let to = self.destination(result, &shape, &from.order());
        let times = Scale::new(term.times, 0, RoundingMode::Single);
        match term.scale {
            Some(scale) if term.times > 1 => {
                let product = self.build.tensor_like(&from, INT32);
                self.build.convert(&from, &product, &times.finish());
                self.multiply(&product, &[scale.factor.multiplier], &to, &scale.finish());
            }
            scale => self.build.convert(&from, &to, &scale.unwrap_or(times).finish()),
        }
    }

    /// Like [`narrow`](Self::narrow), but a constant of one number keeps its shape.
    fn whole(&mut self, term: &Term, value: ValueId) -> Array {
        let (from, shape) = (self.narrow(term, value), dims(&self.source.block[value]));
        if from.dims == shape {
            return from;
        }
        let whole = self.array(term.source).typed(term.element).less(term.zero_point);
        self.build.reshaped(&whole, &shape)
    }

    /// With 32 bits the NPU only shifts, so the multipliers of the last axis are an operand.
    fn multiply(&mut self, from: &Array, multipliers: &[u32], to: &Array, finish: &Finish) {
        let mut shape = vec![1; from.dims.len()];
        shape.last_mut().into_iter().for_each(|last| *last = multipliers.len());
        let by = self.build.constant(&shape, INT32, multipliers.iter().map(|&it| it.into()));
        let finish = Finish { scale: Factor { multiplier: 1, ..finish.scale }, ..finish.clone() };
        self.build.binary(Operator::Mul, [from, &by], UNSCALED, to, &finish);
    }

    fn rescale(&mut self, rescale: Rescale<'m>) -> Option<()> {
        let (unsigned, zero_points) = (rescale.unsigned(), rescale.zero_points());
        let typed = |dtype, unsigned: bool| Element { signed: !unsigned, ..element(dtype) };
        let input = rescale.input.id;
        let from = match self.source.term(input).filter(|it| it.is_widened && it.is_plain()) {
            Some(term) => self.whole(&term, input),
            None => {
                let stored = self.array(input).typed(typed(rescale.input.dtype, unsigned[0]));
                stored.less(zero_points[0])
            }
        };
        let mut tail = Tail::of(*rescale);
        (tail.element, tail.zero_point) =
            (typed(rescale.output.dtype, unsigned[1]), zero_points[1]);
        let is_wide = from.element.bytes == 4;
        (from.element.bytes <= 4).then_some(())?;
        if let Some(scale) = Scale::of(rescale) {
            let (to, finish) = self.finish_like(tail.scaled(scale), *rescale, &[&from], is_wide);
            match is_wide {
                true => self.multiply(&from, &[scale.factor.multiplier], &to, &finish),
                false => self.build.convert(&from, &to, &finish),
            }
            return Some(());
        }

        let is_double = rescale.rounding() == RoundingMode::Double;
        tail.finish.rounding = if is_double { Rounding::Double } else { Rounding::Natural };
        let scales =
            rescale.scales().map(|(by, shift)| (by.max(0) as u32, shift.clamp(0, 63) as u8));
        let shape = [1, 1, from.count() / scales.len(), scales.len()];
        let shape = <[usize; 4]>::try_from(&from.dims[..]).unwrap_or(shape);
        let from = self.build.with_channels_last(&from, &shape);
        let (to, finish) = self.finish_image(tail, &shape);
        // One operation has one shift, or else a record for each channel as a convolution has.
        let runs = scales.enumerate().chunk_by(|&(at, (_, shift))| match is_wide {
            true => usize::from(shift),
            false => at >> 16,
        });
        for (_, run) in &runs {
            let (positions, scales): (Vec<usize>, Vec<(u32, u8)>) = run.unzip();
            let [from, to] =
                [&from, &to].map(|it| it.cut(3, positions[0]..positions[0] + scales.len()));
            if is_wide {
                let multipliers = scales.iter().map(|scale| scale.0).collect_vec();
                let scale = Factor { multiplier: 1, shift: scales[0].1 };
                self.multiply(&from, &multipliers, &to, &Finish { scale, ..finish.clone() });
                continue;
            }
            let filters = Filters {
                weights: vec![1; scales.len()],
                shape: [scales.len(), 1, 1, 1],
                is_depthwise: true,
                channels: scales.into_iter().map(|(by, shift)| (0, by, shift)).collect(),
            };
            let sliding = Sliding::Convolution(Arc::new(filters));
            self.build.slide(sliding, [Sweep::POINT; 2], &from, &to, &finish);
        }
        Some(())
    }

    /// TOSA keeps the seven bits of fraction that the NPU rounds off. So the base, the slope and
    /// the fraction are looked up one by one, and `128 * base + slope * fraction` is computed.
    fn wide_table(&mut self, op: OpView<'m>) -> Option<()> {
        let from = self.array(op.inputs[0]);
        let entries: [fn(i64, i64) -> [i64; 2]; 3] =
            [|base, _| [base, 0], |_, slope| [slope, 0], |_, _| [0, 128]];
        let [base, slope, fraction] = entries.map(|entry| {
            let (part, table) =
                (self.build.tensor_like(&from, INT16), segments(op.input(1), entry));
            self.build.convert(&from, &part, &Finish { table: Some(table), ..Finish::PLAIN });
            part
        });
        let unit = self.build.number(&base, 128);
        let rise = self.build.compute(Operator::Mul, [&slope, &fraction], INT32);
        let base = self.build.compute(Operator::Mul, [&base, &unit], INT32);
        let (to, finish) = self.finish_like(self.source.shifted(Tail::of(op)), op, &[&base], true);
        self.build.binary(Operator::Add, [&base, &rise], UNSCALED, &to, &finish);
        Some(())
    }
}
