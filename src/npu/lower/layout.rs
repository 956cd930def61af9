//! The operators that only move elements.

use super::homes::{pad_start, parts, perms};
use super::tail::Tail;
use super::{Lowering, dims};
use crate::ir::{OpKind, OpView, ValueId};
use crate::npu::build::{Array, Shape};
use crate::npu::graph::Finish;
use crate::target::resize::{self, Lowering as Sampling};

impl Lowering<'_> {
    pub(super) fn layout(&mut self, op: OpView<'_>) -> Option<()> {
        let (first, result, shape) = (op.inputs[0], op.outputs[0], dims(op.output()));
        let array = match op.kind {
            OpKind::Reshape | OpKind::Identity => self.array(first),
            OpKind::Transpose => self.array(first).permuted(&perms(op)),
            OpKind::Slice => {
                let start: Shape = op.input(1).ints().map(|at| at as usize).collect();
                self.array(first).slice(&start, &shape)
            }
            OpKind::Concat => {
                let whole = self.homes[result.index()].clone()?;
                parts(op, &whole).into_iter().for_each(|(id, part)| self.settle(id, &part));
                whole
            }
            OpKind::Pad => {
                let (whole, start) = (self.homes[result.index()].clone()?, pad_start(op));
                let inner = self.array(first);
                self.settle(first, &whole.slice(&start, &inner.dims));
                self.build.fill_around(&whole, &start, &inner, op.input(2).int(0)?);
                whole
            }
            OpKind::Tile => self.tile(first, result, &shape),
            OpKind::Reverse => {
                let (from, axis) = (self.array(first), op.attr.axis()? as usize);
                let whole = self.destination(result, &shape, &from.order());
                self.build.copy(&from, &whole.stepped(axis, shape[axis] - 1, -1, shape[axis]));
                whole
            }
            _ => return None,
        };
        self.define(result, &array);
        Some(())
    }

    /// Defines `result` as `shape` filled with copies of `value`.
    fn tile(&mut self, value: ValueId, result: ValueId, shape: &[usize]) -> Array {
        let from = self.array(value);
        let whole = self.destination(result, shape, &from.order());
        self.build.copy(&from, &whole.slice(&[], &from.dims));
        self.build.repeat(&whole, &from.dims);
        whole
    }

    /// The NPU can double an image as it reads it.
    pub(super) fn resize(&mut self, op: OpView<'_>) -> Option<()> {
        let (result, shape) = (op.outputs[0], dims(op.output()));
        let from = self.array(op.inputs[0]);
        let (factor, skip) = match resize::lowering(op).ok()? {
            Sampling::Copy => {
                self.define(result, &from);
                return Some(());
            }
            Sampling::Broadcast => {
                self.tile(op.inputs[0], result, &shape);
                return Some(());
            }
            Sampling::Repeat { factor, skip } => (factor as usize, skip.map(|it| it as usize)),
        };
        let mut image = self.build.with_channels_last(&from, &from.dims);
        for left in (0..factor.ilog2()).rev() {
            let extent = |axis: usize| (shape[axis] + skip[axis - 1]).div_ceil(1 << left);
            let doubled = [1, extent(1), extent(2), shape[3]];
            let (to, finish): (Array, _) = match (left, skip) {
                (0, [0, 0]) => self.finish_image(Tail::of(op), &shape),
                _ => (self.build.tensor(&doubled, image.element), Finish::PLAIN),
            };
            self.build.double(&image, &to, &finish);
            image = to;
        }
        if skip != [0, 0] {
            self.define(result, &image.slice(&[0, skip[0], skip[1], 0], &shape));
        }
        Some(())
    }
}
