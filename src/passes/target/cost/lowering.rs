//! The operations of the NPU that Vela makes of an operator.

use smallvec::smallvec;

use super::fusing::{is_arithmetic, is_binary};
use super::kernels;
use super::machine::Work;
use super::merging::Merging;
use super::pass::{self, Pass, Place, Unit, count};
use crate::ir::{DType, OpKind, OpView, ValueId};
use crate::target::{self, is_erased};

/// Vela counts no load for a table that joins another operator. It happens, so this much is counted.
const INT8_TABLE_LOAD: f64 = 320.0;
const INT16_TABLE_LOAD: f64 = 2112.0;

pub(super) fn cycles<'g>(npu: Merging<'g>, op: OpView<'g>) -> f64 {
    use OpKind::*;
    let (from, to) = (op.input(0).dtype, op.output().dtype);
    let whole = |dims: &[i32]| Pass::copy(dims, npu.end(op.inputs[0]), npu.end(op.outputs[0]));
    let pooled = || pointwise(npu, op, Unit::Pool).cycles(npu.machine);
    match op.kind {
        _ if is_erased(op) && !npu.has_to_copy(op) => 0.0,
        _ if is_erased(op) => whole(&op.input(0).dims).cycles(npu.machine),
        AvgPool2d | MaxPool2d | Conv2d | Conv3d | DepthwiseConv2d | TransposeConv2d => {
            kernels::windowed(npu, op)
        }
        MatMul => kernels::matrix_product(npu, op),
        _ if !target::compiles(op) => repair(npu, op),
        ReduceMax | ReduceMin | ReduceSum => kernels::reduction(npu, op),
        ArgMax => kernels::argmax(npu, op),
        // It takes three lookups to get more than the 16 bits that the NPU gives.
        Table if npu.last_fused(op).output().dtype == DType::I32 => {
            3.0 * (INT16_TABLE_LOAD + pooled() + count(&op.output().dims))
        }
        Table if npu.joins_producer(op) => INT8_TABLE_LOAD,
        Table if from == DType::I16 => INT16_TABLE_LOAD + pooled(),
        Table => INT8_TABLE_LOAD + pooled(),
        Clamp | Rescale if npu.joins_producer(op) => 0.0,
        Rescale if npu.fusion.fuses_forward(op) => 0.0,
        Rescale if from == DType::I32 || to == DType::I32 => multiplication(npu, op),
        Clamp | Rescale => pooled(),
        kind if kind == Cast || is_arithmetic(kind) => arithmetic(npu, op),
        Transpose => transposition(npu, op),
        Slice if npu.is_read_in_place(op) => 0.0,
        Reverse | Slice => Pass { is_tied: true, ..whole(&op.output().dims) }.cycles(npu.machine),
        Concat => op.inputs.iter().map(|&part| insertion(npu, part, op)).sum(),
        Pad => padding(npu, op),
        Tile => tiling(npu, op),
        _ => whole(&op.output().dims).cycles(npu.machine),
    }
}

/// A guess at what `rewrite` will make of `op`, in passes of int32 arithmetic.
fn repair<'g>(npu: Merging<'g>, op: OpView<'g>) -> f64 {
    use OpKind::*;
    let (passes, tensor) = match op.kind {
        Cast => (0.25, op.output()),
        Select => (4.0, op.output()),
        ArgMax | ReduceMax | ReduceMin | ReduceSum => (3.0, op.input(0)),
        _ => (2.0, op.output()),
    };
    passes * count(&tensor.dims) * npu.machine.rate(Work::BinaryInt32)
}

/// The pass of `op`, with everything that Vela merges into it.
fn pointwise<'g>(npu: Merging<'g>, op: OpView<'g>, unit: Unit) -> Pass {
    let reads = npu.operands(op).map(|operand| npu.end(operand)).collect();
    let (dims, write) = (op.output().dims.clone(), npu.end(npu.last_fused(op).outputs[0]));
    Pass { unit, dims, is_tied: npu.is_tied(op), reads, write }
}

fn elementwise<'g>(npu: Merging<'g>, op: OpView<'g>, work: Work) -> Pass {
    let looks_up = npu.fused(op).any(|op| op.kind == OpKind::Table);
    pointwise(npu, op, Unit::Elementwise(work, looks_up))
}

fn arithmetic<'g>(npu: Merging<'g>, op: OpView<'g>) -> f64 {
    use OpKind::*;
    let dtype = npu.block[npu.operand(op, 0)].dtype;
    let work = match (op.kind, dtype) {
        (Abs | Clz, DType::I32) => Work::UnaryInt32,
        (_, DType::I32) => Work::BinaryInt32,
        (Mul, _) if npu.last_fused(op).output().dtype == DType::I32 => Work::WideProduct,
        (Mul, _) => Work::Product,
        (Add | Cast | Negate | Sub, _) => Work::Sum,
        _ => Work::Plain,
    };
    let mut pass = elementwise(npu, op, work);
    let is_smaller = |operand| op.input(operand).dims != op.output().dims;
    if !(is_binary(op.kind) && is_smaller(0) && is_smaller(1)) {
        return pass.cycles(npu.machine);
    }
    // The NPU broadcasts one operand only, so Vela first adds the other to zeros in flash.
    let work = if dtype == DType::I32 { Work::BinaryInt32 } else { Work::Sum };
    let spread = (dtype, Place::SramBricks);
    let reads = smallvec![(dtype, Place::Flash), std::mem::replace(&mut pass.reads[0], spread)];
    let zeros = Pass { reads, write: spread, ..elementwise(npu, op, work) };
    zeros.cycles(npu.machine) + pass.cycles(npu.machine)
}

/// A RESCALE to or from int32 is a MUL by a constant, after a CAST if the input is narrow.
fn multiplication<'g>(npu: Merging<'g>, op: OpView<'g>) -> f64 {
    let mut mul = elementwise(npu, op, Work::BinaryInt32);
    let mut cast = 0.0;
    if op.input(0).dtype != DType::I32 {
        let is_reshaped = !mul.is_tied && pass::is_shallow(&mul.dims);
        let wide = (DType::I32, if is_reshaped { Place::Sram } else { Place::SramBricks });
        cast = Pass { write: wide, ..elementwise(npu, op, Work::Sum) }.cycles(npu.machine);
        mul.reads = smallvec![wide];
    }
    let is_per_channel = op.input(1).dims[..] != [1];
    mul.reads.push((DType::I32, if is_per_channel { Place::Flash } else { Place::FlashScalar }));
    cast + mul.cycles(npu.machine)
}

/// Vela merges TRANSPOSEs in a row, and the last is counted for all.
fn transposition<'g>(npu: Merging<'g>, op: OpView<'g>) -> f64 {
    let follows = |next: OpView<'g>| next.kind == OpKind::Transpose && !is_erased(next);
    if npu.sole_reader(op.outputs[0]).is_some_and(follows) {
        return 0.0;
    }
    npu.merged_transposition(op).0.as_ref().map_or(0.0, pass::of_transposition)
}

/// The interior is inserted like a part of a CONCAT, and each side is copied from flash.
fn padding<'g>(npu: Merging<'g>, op: OpView<'g>) -> f64 {
    let result = op.outputs[0];
    let mut readers = npu.readers(result);
    if !npu.wiring.is_output(result) && readers.all(|(_, op)| npu.folded_pad(op).is_some()) {
        return 0.0;
    }
    let sides = op.input(1).ints().enumerate().filter(|&(_, width)| width > 0);
    let fills = sides.map(|(side, width)| {
        let mut dims = op.output().dims.clone();
        dims[side / 2] = width as i32;
        let fill = Pass::copy(&dims, (op.output().dtype, Place::Flash), npu.end(result));
        Pass { is_tied: true, ..fill }.cycles(npu.machine)
    });
    fills.sum::<f64>() + insertion(npu, op.inputs[0], op)
}

fn insertion<'g>(npu: Merging<'g>, part: ValueId, join: OpView<'g>) -> f64 {
    if npu.is_written_in_place(part) {
        return 0.0;
    }
    let copy = Pass::copy(&npu.block[part].dims, npu.end(part), npu.end(join.outputs[0]));
    Pass { is_tied: true, ..copy }.cycles(npu.machine)
}

/// One axis at a time, with a copy for each repetition.
fn tiling<'g>(npu: Merging<'g>, op: OpView<'g>) -> f64 {
    let mut copy = Pass::copy(&op.input(0).dims, npu.end(op.inputs[0]), npu.end(op.outputs[0]));
    if op.input(0).dims == op.output().dims {
        return copy.cycles(npu.machine);
    }
    copy.is_tied = true;
    let mut cycles = 0.0;
    for (axis, multiple) in op.input(1).ints().enumerate().filter(|&(_, multiple)| multiple > 1) {
        cycles += multiple as f64 * copy.cycles(npu.machine);
        (copy.dims[axis], copy.reads[0]) = (op.output().dims[axis], copy.write);
    }
    cycles
}
