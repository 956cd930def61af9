//! A small model of Vela's cycle estimate for an Ethos-U55-128, enough to rank two alternatives.
//!
//! An NPU operation takes as long as the slowest of its arithmetic, its traffic to SRAM and its
//! reads from flash. Convolutions and the like are never changed, so their own work is left out.

use super::fusion::{Fusion, Scaling, is_alias, is_arithmetic};
use crate::ir::{Block, DType, OpKind, OpView, ValueId, Wiring};
use crate::target::{self, transposition::Transposition};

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
    /// Cycles and then operators saved, if `after` is better.
    pub(super) fn gain(before: Self, after: Self) -> Option<(u64, isize)> {
        let fewer = before.operators as isize - after.operators as isize;
        let gain = (before.cycles.checked_sub(after.cycles)?, fewer);
        (gain > (0, 0)).then_some(gain)
    }
}

pub(super) fn of(block: Block<'_>) -> Cost {
    let wiring = Wiring::of(&block);
    let estimator = Estimator(Fusion { block: &block, wiring: &wiring });
    let ops = || block.op_ids().map(|op| block.view(op)).filter(|op| !op.inputs.is_empty());
    let cycles = ops().map(|op| estimator.cycles(op) as u64).fold(0, u64::saturating_add);
    Cost { cycles, operators: ops().count() }
}

struct Estimator<'b>(Fusion<'b>);

impl<'b> Estimator<'b> {
    fn cycles(&self, op: OpView<'b>) -> f64 {
        use OpKind::*;
        let fusion = &self.0;
        let (from, to) = (op.input(0).dtype, op.output().dtype);
        let elements = elements(op.output().element_count());
        if is_alias(op) {
            return if self.has_to_copy(op) { self.pool(op, 0.5) } else { 0.0 };
        }
        match op.kind {
            Table if from == DType::I16 => {
                let lookup = INT16_TABLE_LOAD + self.pool(op, 1.0);
                let is_whole = self.last_fused(op).output().dtype == DType::I16;
                if is_whole { lookup } else { 3.0 * (lookup + elements) }
            }
            // A lookup limits its host to one element a cycle, which few hosts exceed by much.
            Table if fusion.host(op).is_some() => INT8_TABLE_LOAD + 0.25 * elements,
            Table => INT8_TABLE_LOAD + self.pool(op, 1.0),
            Clamp | Rescale if fusion.host(op).is_some() => 0.0,
            Rescale if fusion.joins_readers(op) => 0.0,
            Clamp => self.pool(op, 0.5),
            Rescale if from.bits() <= 16 && to.bits() <= 16 => self.pool(op, 0.5),
            // A CAST, and then a MUL.
            Rescale if from.bits() <= 16 => self.elementwise(op, 1.5) + self.elementwise(op, 1.25),
            Rescale if Scaling::of(op).is_none() => FLASH_CYCLES_PER_BYTE * 4.0 * elements,
            Rescale => self.elementwise(op, 1.25),
            Cast => self.elementwise(op, 1.5),
            kind if is_arithmetic(kind) => {
                let is_narrow = from.bits() <= 16 || fusion.narrow_operands(op).is_some();
                let rate = match (kind, is_narrow) {
                    (Abs | Clz, false) | (Mul, true) => 0.75,
                    (_, false) => 1.25,
                    (Add | Sub | Negate, true) => 1.5,
                    (_, true) => 0.5,
                };
                self.elementwise(op, rate)
            }
            Transpose => {
                let swaps = usize::from(Transposition::within(op).is_some());
                swaps as f64 * (START + elements * bytes(to).max(2.0) / 4.0)
            }
            Concat | Pad | Reverse | Slice | Tile => self.pool(op, 0.5),
            ReduceSum => {
                let input = fusion.narrow_operands(op).map_or(op.inputs[0], |[it, _]| it);
                self.stored(input) * bytes(fusion.block[input].dtype) / SRAM_BYTES_PER_CYCLE
            }
            _ => 0.0,
        }
    }

    /// Whether a RESHAPE needs memory of its own.
    fn has_to_copy(&self, op: OpView<'b>) -> bool {
        let Fusion { wiring, .. } = self.0;
        let is_port = |value| wiring.producer(value).is_none() || wiring.is_output(value);
        let is_shared = wiring.consumers(op.inputs[0]).len() > 1;
        is_shared && op.input(0).dims != op.output().dims
            || (is_port(op.inputs[0]) || op.input(0).is_constant())
                && wiring.is_output(op.outputs[0])
    }

    /// The last operator that Vela merges into `op`, whose result is the one that gets written.
    fn last_fused(&self, mut op: OpView<'b>) -> OpView<'b> {
        let joins = |next: &OpView<'b>| self.0.host(*next).is_some();
        while let Some(next) = self.0.sole_reader(op.outputs[0]).filter(joins) {
            op = next;
        }
        op
    }

    fn pool(&self, op: OpView<'b>, rate: f64) -> f64 {
        let operations = target::npu_operations(op) as f64;
        let each = elements(op.output().element_count()) / operations;
        self.elementwise(op, rate) + operations * (POOL_LATENCY + each.min(POOL_BLOCK))
    }

    /// `rate` is the arithmetic's cycles for each element.
    fn elementwise(&self, op: OpView<'b>, rate: f64) -> f64 {
        let block = self.0.block;
        let result = self.last_fused(op).outputs[0];
        let written = self.stored(result);
        let (mut sram, mut flash) = (written * bytes(block[result].dtype), 0.0);
        let is_binary = op.inputs.len() > 1 && is_arithmetic(op.kind) && op.kind != OpKind::Negate;
        let operands =
            self.0.narrow_operands(op).unwrap_or([op.inputs[0], op.inputs[usize::from(is_binary)]]);
        for &operand in &operands[..=usize::from(is_binary)] {
            let value = &block[operand];
            if value.element_count() == Some(1) {
                continue;
            }
            // A broadcast operand is read again for every element of the result.
            let repeats = elements(op.output().element_count()) / elements(value.element_count());
            let read = self.stored(operand) * repeats * bytes(value.dtype);
            let in_flash = self.0.source(operand).is_some_and(|it| it.kind == OpKind::Const);
            if in_flash { flash += read } else { sram += read }
        }
        let slowest = (rate * written).max(sram / SRAM_BYTES_PER_CYCLE);
        slowest.max(flash * FLASH_CYCLES_PER_BYTE) + START * target::npu_operations(op) as f64
    }

    /// How many elements `value` takes in memory. Ports and reshaped tensors are not padded.
    fn stored(&self, id: ValueId) -> f64 {
        let Fusion { block, wiring } = self.0;
        let (value, count) = (&block[id], elements(block[id].element_count()));
        let keeps_shape = |op: OpView<'_>| !is_alias(op) && op.kind != OpKind::Transpose;
        let is_padded = !wiring.is_output(id)
            && !value.is_constant()
            && wiring.producer(id).is_some_and(|op| keeps_shape(block.view(op)))
            && wiring.consumers(id).iter().take(4).all(|&op| keeps_shape(block.view(op)));
        match value.dims.last() {
            Some(&depth) if is_padded && depth >= SHALLOW => {
                count / f64::from(depth) * f64::from((depth as u32).next_multiple_of(BRICK as u32))
            }
            _ => count,
        }
    }
}

fn elements(count: Option<u64>) -> f64 {
    count.unwrap_or(1).max(1) as f64
}

fn bytes(dtype: DType) -> f64 {
    f64::from(dtype.bits()) / 8.0
}
