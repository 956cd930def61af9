//! The operations of the NPU that Vela makes of an operator.

use smallvec::smallvec;

use super::kernels;
use super::machine::Work;
use super::merging::{Merging, is_arithmetic, is_binary};
use super::pass::{self, Pass, Place, Unit, count};
use crate::ir::{DType, OpKind, OpView, ValueId};
use crate::target::{self, is_erased};

/// Vela counts no load for a table that joins another operator. It happens, so this much is counted.
const INT8_TABLE_LOAD: f64 = 320.0;
const INT16_TABLE_LOAD: f64 = 2112.0;

pub(super) fn cycles<'g>(vela: Merging<'g>, op: OpView<'g>) -> f64 {
    use OpKind::*;
    let (from, to) = (op.input(0).dtype, op.output().dtype);
    let whole = |dims: &[i32]| Pass::copy(dims, vela.end(op.inputs[0]), vela.end(op.outputs[0]));
    let pooled = || pointwise(vela, op, Unit::Pool).cycles(vela.machine);
    match op.kind {
        _ if is_erased(op) && !vela.has_to_copy(op) => 0.0,
        _ if is_erased(op) => whole(&op.input(0).dims).cycles(vela.machine),
        AvgPool2d | MaxPool2d | Conv2d | Conv3d | DepthwiseConv2d | TransposeConv2d => {
            kernels::windowed(vela, op)
        }
        MatMul => kernels::matrix_product(vela, op),
        _ if !target::compiles(op) => repair(vela, op),
        ReduceMax | ReduceMin | ReduceSum => kernels::reduction(vela, op),
        ArgMax => kernels::argmax(vela, op),
        // It takes three lookups to get more than the 16 bits that the NPU gives.
        Table if vela.last_fused(op).output().dtype == DType::I32 => {
            3.0 * (INT16_TABLE_LOAD + pooled() + count(&op.output().dims))
        }
        Table if vela.joins_producer(op) => INT8_TABLE_LOAD,
        Table if from == DType::I16 => INT16_TABLE_LOAD + pooled(),
        Table => INT8_TABLE_LOAD + pooled(),
        Clamp | Rescale if vela.joins_producer(op) => 0.0,
        Rescale if vela.fuses_forward(op) => 0.0,
        Rescale if from == DType::I32 || to == DType::I32 => multiplication(vela, op),
        Clamp | Rescale => pooled(),
        kind if kind == Cast || is_arithmetic(kind) => arithmetic(vela, op),
        Transpose => transposition(vela, op),
        Slice if vela.is_read_in_place(op) => 0.0,
        Reverse | Slice => Pass { is_tied: true, ..whole(&op.output().dims) }.cycles(vela.machine),
        Concat => op.inputs.iter().map(|&part| insertion(vela, part, op)).sum(),
        Pad => padding(vela, op),
        Tile => tiling(vela, op),
        _ => whole(&op.output().dims).cycles(vela.machine),
    }
}

/// A guess at what `rewrite` will make of `op`, in passes of int32 arithmetic.
fn repair<'g>(vela: Merging<'g>, op: OpView<'g>) -> f64 {
    use OpKind::*;
    let (passes, tensor) = match op.kind {
        Cast => (0.25, op.output()),
        Select => (4.0, op.output()),
        ArgMax | ReduceMax | ReduceMin | ReduceSum => (3.0, op.input(0)),
        _ => (2.0, op.output()),
    };
    passes * count(&tensor.dims) * vela.machine.rate(Work::BinaryInt32)
}

/// The pass of `op`, with everything that Vela merges into it.
fn pointwise<'g>(vela: Merging<'g>, op: OpView<'g>, unit: Unit) -> Pass {
    let reads = vela.operands(op).map(|operand| vela.end(operand)).collect();
    let (dims, write) = (op.output().dims.clone(), vela.end(vela.last_fused(op).outputs[0]));
    Pass { unit, dims, is_tied: vela.is_tied(op), reads, write }
}

fn elementwise<'g>(vela: Merging<'g>, op: OpView<'g>, work: Work) -> Pass {
    let looks_up = vela.fused(op).any(|op| op.kind == OpKind::Table);
    pointwise(vela, op, Unit::Elementwise(work, looks_up))
}

fn arithmetic<'g>(vela: Merging<'g>, op: OpView<'g>) -> f64 {
    use OpKind::*;
    let dtype = vela.block[vela.operand(op, 0)].dtype;
    let work = match (op.kind, dtype) {
        (Abs | Clz, DType::I32) => Work::UnaryInt32,
        (_, DType::I32) => Work::BinaryInt32,
        (Mul, _) if vela.last_fused(op).output().dtype == DType::I32 => Work::WideProduct,
        (Mul, _) => Work::Product,
        (Add | Cast | Negate | Sub, _) => Work::Sum,
        _ => Work::Plain,
    };
    let mut pass = elementwise(vela, op, work);
    let is_smaller = |operand| op.input(operand).dims != op.output().dims;
    if !(is_binary(op.kind) && is_smaller(0) && is_smaller(1)) {
        return pass.cycles(vela.machine);
    }
    // The NPU broadcasts one operand only, so Vela first adds the other to zeros in flash.
    let work = if dtype == DType::I32 { Work::BinaryInt32 } else { Work::Sum };
    let spread = (dtype, Place::SramBricks);
    let reads = smallvec![(dtype, Place::Flash), std::mem::replace(&mut pass.reads[0], spread)];
    let zeros = Pass { reads, write: spread, ..elementwise(vela, op, work) };
    zeros.cycles(vela.machine) + pass.cycles(vela.machine)
}

/// A RESCALE to or from int32 is a MUL by a constant, after a CAST if the input is narrow.
fn multiplication<'g>(vela: Merging<'g>, op: OpView<'g>) -> f64 {
    let mut mul = elementwise(vela, op, Work::BinaryInt32);
    let mut cast = 0.0;
    if op.input(0).dtype != DType::I32 {
        let is_reshaped = !mul.is_tied && pass::is_shallow(&mul.dims);
        let wide = (DType::I32, if is_reshaped { Place::Sram } else { Place::SramBricks });
        cast = Pass { write: wide, ..elementwise(vela, op, Work::Sum) }.cycles(vela.machine);
        mul.reads = smallvec![wide];
    }
    let is_per_channel = op.input(1).dims[..] != [1];
    mul.reads.push((DType::I32, if is_per_channel { Place::Flash } else { Place::FlashScalar }));
    cast + mul.cycles(vela.machine)
}

/// Vela merges TRANSPOSEs in a row, and the last is counted for all.
fn transposition<'g>(vela: Merging<'g>, op: OpView<'g>) -> f64 {
    let follows = |next: OpView<'g>| next.kind == OpKind::Transpose && !is_erased(next);
    if vela.sole_reader(op.outputs[0]).is_some_and(follows) {
        return 0.0;
    }
    vela.merged_transposition(op).0.as_ref().map_or(0.0, pass::of_transposition)
}

/// The interior is inserted like a part of a CONCAT, and each side is copied from flash.
fn padding<'g>(vela: Merging<'g>, op: OpView<'g>) -> f64 {
    let result = op.outputs[0];
    let mut readers = vela.readers(result);
    if !vela.wiring.is_output(result) && readers.all(|(_, op)| vela.folded_pad(op).is_some()) {
        return 0.0;
    }
    let sides = op.input(1).ints().enumerate().filter(|&(_, width)| width > 0);
    let fills = sides.map(|(side, width)| {
        let mut dims = op.output().dims.clone();
        dims[side / 2] = width as i32;
        let fill = Pass::copy(&dims, (op.output().dtype, Place::Flash), vela.end(result));
        Pass { is_tied: true, ..fill }.cycles(vela.machine)
    });
    fills.sum::<f64>() + insertion(vela, op.inputs[0], op)
}

fn insertion<'g>(vela: Merging<'g>, part: ValueId, join: OpView<'g>) -> f64 {
    if vela.is_written_in_place(part) {
        return 0.0;
    }
    let copy = Pass::copy(&vela.block[part].dims, vela.end(part), vela.end(join.outputs[0]));
    Pass { is_tied: true, ..copy }.cycles(vela.machine)
}

/// One axis at a time, with a copy for each repetition.
fn tiling<'g>(vela: Merging<'g>, op: OpView<'g>) -> f64 {
    let mut copy = Pass::copy(&op.input(0).dims, vela.end(op.inputs[0]), vela.end(op.outputs[0]));
    if op.input(0).dims == op.output().dims {
        return copy.cycles(vela.machine);
    }
    copy.is_tied = true;
    let mut cycles = 0.0;
    for (axis, multiple) in op.input(1).ints().enumerate().filter(|&(_, multiple)| multiple > 1) {
        cycles += multiple as f64 * copy.cycles(vela.machine);
        (copy.dims[axis], copy.reads[0]) = (op.output().dims[axis], copy.write);
    }
    cycles
}
