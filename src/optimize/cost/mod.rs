//! A small model of Vela's cycle estimate, enough to rank two alternatives.
//!
//! This file works out which passes of the NPU an operator becomes, and [`pass`] times them.
//! Convolutions and the like are never changed, so their own work is left out. Being wrong here
//! can cost cycles, but never a result.

mod pass;

use crate::ir::{Block, DType, Dims, OpKind, OpView, ValueId, Wiring};
use crate::ranges::Range;
use crate::target::transposition::Transposition;
use crate::target::{self, is_erased};
pub(super) use pass::{BRICK, LANES};
use pass::{Pass, Place, Unit, bytes, count};

/// Vela counts no load for a table that joins another operator. It happens, so this much is counted.
const INT8_TABLE_LOAD: f64 = 320.0;
const INT16_TABLE_LOAD: f64 = 2112.0;
const SWAP_LATENCY: f64 = 8.0;

/// The cycles of each operator of `block`, with the copies that it needs to avoid Vela's hazards.
pub(super) fn of(block: &Block<'_>, range: &dyn Fn(ValueId) -> Range) -> Vec<f64> {
    let wiring = Wiring::of(block);
    let vela = Estimator(target::Graph { block, wiring: &wiring, is_valid: &|_| true, range });
    let ops = block.op_ids().map(|op| block.view(op));
    let mut cycles: Vec<f64> =
        ops.map(|op| if op.inputs.is_empty() { 0.0 } else { vela.cycles(op) }).collect();
    for edge in vela.0.hazards() {
        let value = block[edge.op].inputs[edge.operand];
        cycles[edge.op.index()] += vela.copy(value, value, &block[value].dims, false);
    }
    cycles
}

/// Whether the NPU's elementwise unit runs `kind`.
pub(super) fn is_arithmetic(kind: OpKind) -> bool {
    use OpKind::*;
    matches!(kind, Abs | Clz | Negate) || is_binary(kind)
}

fn is_binary(kind: OpKind) -> bool {
    use OpKind::*;
    matches!(kind, Add | ArithmeticRightShift | LogicalLeftShift | Maximum | Minimum | Mul | Sub)
}

fn is_pointwise(kind: OpKind) -> bool {
    use OpKind::*;
    is_arithmetic(kind) || matches!(kind, Cast | Clamp | Rescale | Table)
}

/// A tensor is stored in bricks only if all that read and write it agree on these.
fn width_and_depth(dims: &[i32]) -> [i32; 2] {
    [1, 0].map(|axis| dims.iter().rev().nth(axis).copied().unwrap_or(1))
}

#[derive(Clone, Copy)]
struct Estimator<'g>(target::Graph<'g>);

impl<'g> Estimator<'g> {
    fn cycles(self, op: OpView<'g>) -> f64 {
        use OpKind::*;
        let (from, to) = (op.input(0).dtype, op.output().dtype);
        let (elements, dims) = (count(&op.output().dims), &op.output().dims);
        let copy = |dims, is_tied| self.copy(op.inputs[0], op.outputs[0], dims, is_tied);
        if is_erased(op) {
            return if self.has_to_copy(op) { copy(&op.input(0).dims, false) } else { 0.0 };
        }
        match op.kind {
            Table if from == DType::I16 => {
                let lookup = INT16_TABLE_LOAD + self.pass(op, Unit::Pool).cycles();
                let is_whole = self.last_fused(op).output().dtype == DType::I16;
                match (is_whole, self.joins_producer(op)) {
                    (true, true) => INT8_TABLE_LOAD,
                    (true, false) => lookup,
                    (false, _) => 3.0 * (lookup + elements),
                }
            }
            Table if self.joins_producer(op) => INT8_TABLE_LOAD,
            Table => INT8_TABLE_LOAD + self.pass(op, Unit::Pool).cycles(),
            Clamp | Rescale if self.joins_producer(op) => 0.0,
            Rescale if self.0.fuses_forward(op) => 0.0,
            Rescale if from == DType::I32 || to == DType::I32 => self.multiplication(op),
            Clamp | Rescale => self.pass(op, Unit::Pool).cycles(),
            kind if is_pointwise(kind) => {
                let is_narrow = self.0.block[self.operand(op, 0)].dtype.bits() <= 16;
                let rate = match (kind, is_narrow) {
                    (Abs | Clz, false) | (Mul, true) => 0.75,
                    (_, false) => 1.25,
                    (Add | Cast | Negate | Sub, true) => 1.5,
                    (_, true) => 0.5,
                };
                self.pass(op, Unit::Elementwise(rate)).cycles()
            }
            Transpose => {
                let swaps = Transposition::within(op).map_or(0, |it| it.swaps().len());
                swaps as f64 * (SWAP_LATENCY + elements * bytes(to).max(2.0) / 4.0)
            }
            Slice if self.is_read_in_place(op) => 0.0,
            Reverse | Slice => copy(dims, true),
            Concat => op.inputs.iter().map(|&part| self.insertion(part, op)).sum(),
            Pad => self.padding(op),
            Tile => target::npu_operations(op).max(1) as f64 * copy(&op.input(0).dims, false),
            ReduceMax | ReduceMin => {
                pass::reduction(from, &op.input(0).dims, op.attr.axis().unwrap_or(0) as usize)
            }
            ReduceSum => reading(self.0.block, self.operand(op, 0)),
            _ => 0.0,
        }
    }

    /// A RESCALE to or from int32 is a MUL by a constant, after a CAST if the input is narrow.
    fn multiplication(self, op: OpView<'g>) -> f64 {
        let mut mul = self.pass(op, Unit::Elementwise(1.25));
        let mut cast = 0.0;
        if op.input(0).dtype != DType::I32 {
            let is_reshaped = !mul.is_tied && pass::is_shallow(&mul.dims);
            let wide = (DType::I32, if is_reshaped { Place::Sram } else { Place::SramBricks });
            cast = Pass { write: wide, ..self.pass(op, Unit::Elementwise(1.5)) }.cycles();
            mul.reads = vec![wide];
        }
        let is_per_channel = op.input(1).dims[..] != [1];
        mul.reads
            .push((DType::I32, if is_per_channel { Place::Flash } else { Place::FlashScalar }));
        cast + mul.cycles()
    }

    /// The interior is inserted like a part of a CONCAT, and each side is copied from flash.
    fn padding(self, op: OpView<'g>) -> f64 {
        let is_folded = |(_, reader): (_, OpView<'g>)| self.0.folded_pad(reader).is_some();
        if !self.0.wiring.is_output(op.outputs[0]) && self.0.readers(op.outputs[0]).all(is_folded) {
            return 0.0;
        }
        let sides = op.input(1).ints().enumerate().filter(|&(_, width)| width > 0);
        let fills = sides.map(|(side, width)| {
            let mut dims = op.output().dims.clone();
            dims[side / 2] = width as i32;
            let (reads, write) =
                (vec![(op.output().dtype, Place::Flash)], self.access(op.outputs[0]));
            Pass { unit: Unit::Pool, dims, is_tied: true, reads, write }.cycles()
        });
        fills.sum::<f64>() + self.insertion(op.inputs[0], op)
    }

    fn insertion(self, part: ValueId, join: OpView<'g>) -> f64 {
        match self.is_written_in_place(part) {
            true => 0.0,
            false => self.copy(part, join.outputs[0], &self.0.block[part].dims, true),
        }
    }

    fn copy(self, from: ValueId, to: ValueId, dims: &Dims, is_tied: bool) -> f64 {
        let (reads, write) = (vec![self.access(from)], self.access(to));
        Pass { unit: Unit::Pool, dims: dims.clone(), is_tied, reads, write }.cycles()
    }

    /// The pass of a pointwise operator, with everything that Vela merges into it.
    fn pass(self, op: OpView<'g>, unit: Unit) -> Pass {
        let last = self.last_fused(op);
        let unit = match unit {
            Unit::Elementwise(rate) if last.kind == OpKind::Table => {
                Unit::Elementwise(rate.max(1.0))
            }
            _ => unit,
        };
        let reads = self.operands(op).map(|operand| self.access(operand)).collect();
        let (dims, write) = (op.output().dims.clone(), self.access(last.outputs[0]));
        Pass { unit, dims, is_tied: self.is_tied(op), reads, write }
    }

    fn access(self, id: ValueId) -> (DType, Place) {
        let value = &self.0.block[id];
        let keeps_shape = |op: OpView<'g>| match op.kind {
            kind if is_pointwise(kind) => !pass::is_shallow(&op.output().dims) || self.is_tied(op),
            OpKind::ReduceSum => op.input(0).dtype != DType::I32,
            OpKind::Transpose | OpKind::MatMul => false,
            kind if is_erased(op)
                || matches!(kind, OpKind::Slice | OpKind::Concat | OpKind::Pad) =>
            {
                width_and_depth(&op.input(0).dims) == width_and_depth(&op.output().dims)
            }
            _ => true,
        };
        let place = if self.0.is_known(id) {
            match value.dims.last() {
                _ if value.element_count() == Some(1) => Place::FlashScalar,
                Some(1) => Place::FlashColumn,
                _ => Place::Flash,
            }
        } else if !self.0.wiring.is_output(id)
            && self.0.source(id).is_some()
            && self.0.producer(id).is_some_and(keeps_shape)
            && self.0.readers(id).all(|(_, op)| keeps_shape(op) && !self.renames_output(op))
        {
            Place::SramBricks
        } else {
            Place::Sram
        };
        (value.dtype, place)
    }

    fn renames_output(self, op: OpView<'g>) -> bool {
        is_erased(op) && self.0.wiring.is_output(op.outputs[0])
    }

    /// Whether a RESHAPE needs memory of its own.
    fn has_to_copy(self, op: OpView<'g>) -> bool {
        let (wiring, input) = (self.0.wiring, op.inputs[0]);
        let is_fixed = self.0.source(input).is_none_or(|it| it.inputs.is_empty())
            || self.0.aliases(input).any(|it| wiring.is_output(it));
        wiring.consumers(input).len() > 1 && op.input(0).dims != op.output().dims
            || is_fixed && self.renames_output(op)
    }

    /// Whether a pointwise operator has to keep its shape.
    fn is_tied(self, op: OpView<'g>) -> bool {
        let ties = |operand: ValueId| {
            let dims = &self.0.block[operand].dims;
            count(dims) > 1.0 && count(dims) < count(&op.output().dims)
                || self.0.producer(operand).is_some_and(|it| self.is_read_in_place(it))
        };
        op.kind == OpKind::Rescale && op.input(1).dims[..] != [1]
            || self.operands(op).any(ties)
            || self.is_written_in_place(self.last_fused(op).outputs[0])
    }

    /// Whether `op` is a SLICE that its readers do themselves.
    fn is_read_in_place(self, op: OpView<'g>) -> bool {
        use OpKind::*;
        let can = |(_, reader): (_, OpView<'g>)| {
            !is_erased(reader) && !matches!(reader.kind, Slice | Tile | Transpose)
        };
        op.kind == Slice
            && !self.0.wiring.is_output(op.outputs[0])
            && self.0.readers(op.outputs[0]).all(can)
    }

    /// Whether the producer of `part` writes it straight into a CONCAT or PAD.
    fn is_written_in_place(self, part: ValueId) -> bool {
        use OpKind::*;
        let dims = &self.0.block[part].dims;
        let can = |op: OpView<'g>| {
            let moves =
                matches!(op.kind, Concat | Const | Pad | Reverse | Slice | Tile | Transpose);
            let is_single = dims.iter().rev().skip(3).all(|&dim| dim == 1);
            let is_elementwise = is_arithmetic(op.kind) || op.kind == Cast;
            op.output().dims == *dims && !moves && (is_single || is_elementwise)
        };
        self.0.sole_reader(part).is_some_and(|it| matches!(it.kind, Concat | Pad))
            && self.0.feeder(part).is_some_and(can)
    }

    /// Whether the operator before takes over `op`.
    fn joins_producer(self, op: OpView<'g>) -> bool {
        use OpKind::*;
        if op.kind == Rescale {
            return self.0.host_before(op).is_some() && !self.0.fuses_forward(op);
        }
        let producer = self.0.feeder(op.inputs[0]).filter(|_| matches!(op.kind, Clamp | Table));
        let Some(producer) = producer else { return false };
        match self.0.host_before(producer).unwrap_or(producer).kind {
            Conv2d | Conv3d | DepthwiseConv2d | AvgPool2d | MaxPool2d => {
                let dims = &producer.output().dims;
                let is_fully_connected = count(&dims[..dims.len() - 1]) == 1.0;
                *dims == op.input(0).dims || is_fully_connected
            }
            Transpose => op.input(0).dtype == DType::I8,
            Rescale | Cast | ReduceMax | ReduceMin | ReduceSum => true,
            kind => is_arithmetic(kind),
        }
    }

    /// The last operator that Vela merges into `op`, whose result is the one that gets written.
    fn last_fused(self, mut op: OpView<'g>) -> OpView<'g> {
        while let Some((next, _)) = self.0.follower(op).filter(|it| self.joins_producer(it.0)) {
            op = next;
        }
        op
    }

    fn operands(self, op: OpView<'g>) -> impl Iterator<Item = ValueId> {
        (0..=usize::from(is_binary(op.kind))).map(move |index| self.operand(op, index))
    }

    /// The tensor that `op` really reads: that before a RESCALE which it takes over.
    fn operand(self, op: OpView<'g>, index: usize) -> ValueId {
        let absorbed = self.0.source(op.inputs[index]).filter(|&it| self.0.fuses_forward(it));
        absorbed.map_or(op.inputs[index], |it| it.inputs[0])
    }
}

/// The time to read `value` from SRAM, which is all of a REDUCE_SUM that a rewrite can change.
fn reading(block: &Block<'_>, value: ValueId) -> f64 {
    count(&block[value].dims) * bytes(block[value].dtype) / pass::SRAM_BYTES_PER_CYCLE
}
