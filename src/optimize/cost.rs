//! A small model of Vela's cycle estimate for an Ethos-U55-128, enough to rank two alternatives.
//!
//! An NPU operation takes as long as the slowest of its arithmetic, its traffic to SRAM and its
//! reads from flash. Convolutions and the like are never changed, so their own work is left out.
//! Being wrong here can cost cycles, but never a result.

use crate::ir::{Block, DType, OpKind, OpView, Value, ValueId, Wiring};
use crate::ranges::Range;
use crate::target::transposition::Transposition;
use crate::target::{self, Scaling, is_erased};

const SRAM_BYTES_PER_CYCLE: f64 = 8.0;
const FLASH_CYCLES_PER_BYTE: f64 = 2.0;
/// Fetching the commands of one more NPU operation.
const START: f64 = 8.0;
/// The pooling unit, which also copies, needs about one block of elements to fill its pipeline.
const POOL_BLOCK: f64 = 1024.0;
const POOL_LATENCY: f64 = 32.0;
const INT8_TABLE_LOAD: f64 = 576.0;
const INT16_TABLE_LOAD: f64 = 4160.0;
/// Between operations, Vela pads the last axis to a multiple of this.
pub(super) const BRICK: i32 = 16;
/// Vela itself finds a better shape for an elementwise operator whose last axis is shorter.
const SHALLOW: i32 = 8;

#[derive(Clone, Copy, Debug)]
pub(super) struct Cost {
    cycles: u64,
    operators: usize,
}

impl Cost {
    /// The cycles saved, if any, and the operators saved to break a tie.
    pub(super) fn gain(before: Self, after: Self) -> Option<(u64, isize)> {
        let fewer = before.operators as isize - after.operators as isize;
        (after.cycles < before.cycles).then(|| (before.cycles - after.cycles, fewer))
    }
}

pub(super) fn of(block: Block<'_>) -> Cost {
    let wiring = Wiring::of(&block);
    let range = |value: ValueId| Range::of_type(block[value].dtype);
    let vela = target::Graph { block: &block, wiring: &wiring, is_valid: &|_| true, range: &range };
    let ops = || block.op_ids().map(|op| block.view(op)).filter(|op| !op.inputs.is_empty());
    let cycles = ops().map(|op| Estimator(vela).cycles(op) as u64).fold(0, u64::saturating_add);
    Cost { cycles, operators: ops().count() }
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

#[derive(Clone, Copy)]
struct Estimator<'g>(target::Graph<'g>);

impl<'g> Estimator<'g> {
    fn cycles(self, op: OpView<'g>) -> f64 {
        use OpKind::*;
        let (from, to) = (op.input(0).dtype, op.output().dtype);
        let elements = elements(op.output());
        if is_erased(op) {
            return if self.has_to_copy(op) { self.pool(op, 0.5) } else { 0.0 };
        }
        match op.kind {
            Table if from == DType::I16 => {
                let lookup = INT16_TABLE_LOAD + self.pool(op, 1.0);
                let is_whole = self.last_fused(op).output().dtype == DType::I16;
                if is_whole { lookup } else { 3.0 * (lookup + elements) }
            }
            // A lookup limits its host to one element a cycle, which few hosts exceed by much.
            Table if self.joins_producer(op) => INT8_TABLE_LOAD + 0.25 * elements,
            Table => INT8_TABLE_LOAD + self.pool(op, 1.0),
            Clamp | Rescale if self.joins_producer(op) => 0.0,
            Rescale if self.0.fuses_forward(op) => 0.0,
            Clamp => self.pool(op, 0.5),
            Rescale if from.bits() <= 16 && to.bits() <= 16 => self.pool(op, 0.5),
            // A CAST, and then a MUL.
            Rescale if from.bits() <= 16 => self.elementwise(op, 1.5) + self.elementwise(op, 1.25),
            Rescale if op.input(1).dims[..] != [1] => FLASH_CYCLES_PER_BYTE * 4.0 * elements,
            Rescale => self.elementwise(op, 1.25),
            Cast => self.elementwise(op, 1.5),
            kind if is_arithmetic(kind) => {
                let is_narrow = self.0.block[self.operand(op, 0)].dtype.bits() <= 16;
                let rate = match (kind, is_narrow) {
                    (Abs | Clz, false) | (Mul, true) => 0.75,
                    (_, false) => 1.25,
                    (Add | Sub | Negate, true) => 1.5,
                    (_, true) => 0.5,
                };
                self.elementwise(op, rate)
            }
            Transpose => {
                let swaps = Transposition::within(op).map_or(0, |it| it.swaps().len());
                swaps as f64 * (START + elements * bytes(to).max(2.0) / 4.0)
            }
            Concat | Pad | Reverse | Slice | Tile => self.pool(op, 0.5),
            ReduceSum => {
                let input = self.operand(op, 0);
                self.stored(input) * bytes(self.0.block[input].dtype) / SRAM_BYTES_PER_CYCLE
            }
            _ => 0.0,
        }
    }

    /// Whether a RESHAPE needs memory of its own.
    fn has_to_copy(self, op: OpView<'g>) -> bool {
        let wiring = self.0.wiring;
        let is_port = |value| wiring.producer(value).is_none() || wiring.is_output(value);
        let is_shared = wiring.consumers(op.inputs[0]).len() > 1;
        is_shared && op.input(0).dims != op.output().dims
            || (is_port(op.inputs[0]) || op.input(0).is_constant())
                && wiring.is_output(op.outputs[0])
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
                producer.output().dims == op.input(0).dims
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

    /// The tensor that `op` really reads: that before a RESCALE which it takes over.
    fn operand(self, op: OpView<'g>, index: usize) -> ValueId {
        let rescale = self.0.source(op.inputs[index]).filter(|&it| Scaling::of(it).is_some());
        let absorbed = rescale.filter(|&it| self.0.fuses_forward(it));
        absorbed.map_or(op.inputs[index], |it| it.inputs[0])
    }

    fn pool(self, op: OpView<'g>, rate: f64) -> f64 {
        let operations = target::npu_operations(op) as f64;
        let each = elements(op.output()) / operations;
        self.elementwise(op, rate) + operations * (POOL_LATENCY + each.min(POOL_BLOCK))
    }

    /// `rate` is the arithmetic's cycles for each element.
    fn elementwise(self, op: OpView<'g>, rate: f64) -> f64 {
        let block = self.0.block;
        let result = self.last_fused(op).outputs[0];
        let written = self.stored(result);
        let (mut sram, mut flash) = (written * bytes(block[result].dtype), 0.0);
        for operand in (0..=usize::from(is_binary(op.kind))).map(|index| self.operand(op, index)) {
            let value = &block[operand];
            if value.element_count() == Some(1) {
                continue;
            }
            // A broadcast operand is read again for every element of the result.
            let repeats = elements(op.output()) / elements(value);
            let read = self.stored(operand) * repeats * bytes(value.dtype);
            if self.0.is_known(operand) { flash += read } else { sram += read }
        }
        let slowest = (rate * written).max(sram / SRAM_BYTES_PER_CYCLE);
        slowest.max(flash * FLASH_CYCLES_PER_BYTE) + START * target::npu_operations(op) as f64
    }

    /// How many elements `value` takes in memory. Ports and reshaped tensors are not padded.
    fn stored(self, id: ValueId) -> f64 {
        let target::Graph { block, wiring, .. } = self.0;
        let (value, count) = (&block[id], elements(&block[id]));
        let keeps_shape = |op: OpView<'_>| !is_erased(op) && op.kind != OpKind::Transpose;
        let is_padded = !wiring.is_output(id)
            && !value.is_constant()
            && self.0.producer(id).is_some_and(keeps_shape)
            && self.0.readers(id).all(|(_, op)| keeps_shape(op));
        match value.dims.last() {
            Some(&depth) if is_padded && depth >= SHALLOW => {
                count / f64::from(depth) * f64::from((depth as u32).next_multiple_of(BRICK as u32))
            }
            _ => count,
        }
    }
}

fn elements(value: &Value<'_>) -> f64 {
    value.element_count().unwrap_or(1).max(1) as f64
}

fn bytes(dtype: DType) -> f64 {
    f64::from(dtype.bits()) / 8.0
}
