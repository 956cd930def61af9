//! Which passes and sweeps Vela makes of an operator, given its neighbours.

use super::machine::{Machine, Work};
use super::pass::{self, Pass, Place, Unit, bytes, count};
use super::sweep::{Kind, Sweep};
use crate::ir::{DType, Dims, OpKind, OpView, ValueId};
use crate::target::transposition::Transposition;
use crate::target::{self, Graph, is_erased, window};

/// Vela counts no load for a table that joins another operator. It happens, so this much is counted.
const INT8_TABLE_LOAD: f64 = 320.0;
const INT16_TABLE_LOAD: f64 = 2112.0;
const SWAP_LATENCY: f64 = 8.0;

/// Whether the NPU's elementwise unit runs `kind`.
pub(crate) fn is_arithmetic(kind: OpKind) -> bool {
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
pub(super) struct Lowering<'g> {
    pub graph: Graph<'g>,
    pub machine: &'static Machine,
}

impl<'g> Lowering<'g> {
    pub(super) fn cycles(self, op: OpView<'g>) -> f64 {
        use OpKind::*;
        let (from, to) = (op.input(0).dtype, op.output().dtype);
        let (elements, dims) = (count(&op.output().dims), &op.output().dims);
        let copy = |dims, is_tied| self.copy(op.inputs[0], op.outputs[0], dims, is_tied);
        if is_erased(op) {
            return if self.has_to_copy(op) { copy(&op.input(0).dims, false) } else { 0.0 };
        }
        match op.kind {
            Table if from == DType::I16 => {
                let lookup = INT16_TABLE_LOAD + self.pass(op, Unit::Pool).cycles(self.machine);
                let is_whole = self.last_fused(op).output().dtype == DType::I16;
                match (is_whole, self.joins_producer(op)) {
                    (true, true) => INT8_TABLE_LOAD,
                    (true, false) => lookup,
                    (false, _) => 3.0 * (lookup + elements),
                }
            }
            Table if self.joins_producer(op) => INT8_TABLE_LOAD,
            Table => INT8_TABLE_LOAD + self.pass(op, Unit::Pool).cycles(self.machine),
            Clamp | Rescale if self.joins_producer(op) => 0.0,
            Rescale if self.graph.fuses_forward(op) => 0.0,
            Rescale if from == DType::I32 || to == DType::I32 => self.multiplication(op),
            Clamp | Rescale => self.pass(op, Unit::Pool).cycles(self.machine),
            kind if is_pointwise(kind) => {
                let is_narrow = self.graph.block[self.operand(op, 0)].dtype.bits() <= 16;
                let work = match (kind, is_narrow) {
                    (Abs | Clz, false) => Work::UnaryInt32,
                    (_, false) => Work::BinaryInt32,
                    (Mul, true) if self.last_fused(op).output().dtype == DType::I32 => {
                        Work::WideProduct
                    }
                    (Mul, true) => Work::Product,
                    (Add | Cast | Negate | Sub, true) => Work::Sum,
                    (_, true) => Work::Plain,
                };
                self.pass(op, Unit::Elementwise(work, false)).cycles(self.machine)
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
            ReduceMax | ReduceMin | ReduceSum | ArgMax => self.reduction(op),
            AvgPool2d | MaxPool2d | Conv2d | Conv3d | DepthwiseConv2d | TransposeConv2d => {
                self.windowed(op)
            }
            MatMul => self.matrix_product(op),
            _ => copy(dims, false),
        }
    }

    /// A sweep with a kernel of one tap, from the first operand of `op` to its result.
    fn sweep(self, op: OpView<'g>, kind: Kind, output: [f64; 3], input_depth: f64) -> Sweep {
        let ends =
            [self.operand(op, 0), self.last_fused(op).outputs[0]].map(|end| self.access(end));
        Sweep {
            kind,
            output,
            input_depth,
            kernel: [1.0; 2],
            stride: [1.0; 2],
            dilation: [1.0; 2],
            bytes: ends.map(|(dtype, _)| bytes(dtype)),
            in_bricks: ends.map(|(_, place)| place == Place::SramBricks),
            weights: 0.0,
        }
    }

    fn windowed(self, op: OpView<'g>) -> f64 {
        let kind = match op.kind {
            OpKind::AvgPool2d => Kind::Average,
            OpKind::MaxPool2d => Kind::Maximum,
            OpKind::DepthwiseConv2d => Kind::Depthwise,
            _ => Kind::Convolution,
        };
        let depth = |dims: &Dims| f64::from(dims[dims.len() - 1]);
        let axes = window::Sweep::both(op);
        // A large stride or dilation, or a batch, makes many small sweeps.
        let repeats = target::npu_operations(op).max(1) as f64;
        let pixels = count(&op.output().dims) / depth(&op.output().dims) / repeats;
        let width = (axes[1].output as f64).min(pixels);
        let output = [(pixels / width).ceil(), width.ceil(), depth(&op.output().dims)];
        let is_pool = matches!(kind, Kind::Average | Kind::Maximum);
        let sweep = Sweep {
            kernel: axes.map(|axis| axis.kernel as f64),
            stride: axes.map(|axis| if axis.stride > 3 { 1.0 } else { axis.stride as f64 }),
            dilation: axes.map(|axis| if axis.dilation > 2 { 1.0 } else { axis.dilation as f64 }),
            weights: if is_pool { 0.0 } else { count(&op.input(1).dims) + 10.0 * output[2] },
            ..self.sweep(op, kind, output, depth(&op.input(0).dims))
        };
        repeats * sweep.cycles(self.machine)
    }

    fn reduction(self, op: OpView<'g>) -> f64 {
        let (dims, axis) = (&op.input(0).dims, op.attr.axis().unwrap_or(0) as usize);
        let [outer, length, inner] =
            [&dims[..axis], &dims[axis..=axis], &dims[axis + 1..]].map(count);
        let sweep = match op.kind {
            OpKind::ReduceSum => self.sweep(op, Kind::Sum, [outer, inner, 1.0], length),
            _ => Sweep {
                kernel: [1.0, length],
                ..self.sweep(op, Kind::Maximum, [outer, 1.0, inner], inner)
            },
        };
        sweep.cycles(self.machine)
    }

    /// For each column of the result, an int32 product of the whole first operand and a sum.
    fn matrix_product(self, op: OpView<'g>) -> f64 {
        let [batch, rows, depth] = [0, 1, 2].map(|axis| f64::from(op.input(0).dims[axis]));
        let product = batch * rows * depth * self.machine.rate(Work::WideProduct);
        let sum = Sweep {
            bytes: [4.0, 4.0],
            in_bricks: [true; 2],
            ..self.sweep(op, Kind::Sum, [batch, rows, 1.0], depth)
        };
        f64::from(op.output().dims[2]) * (product + sum.cycles(self.machine))
    }

    /// A RESCALE to or from int32 is a MUL by a constant, after a CAST if the input is narrow.
    fn multiplication(self, op: OpView<'g>) -> f64 {
        let mut mul = self.pass(op, Unit::Elementwise(Work::BinaryInt32, false));
        let mut cast = 0.0;
        if op.input(0).dtype != DType::I32 {
            let is_reshaped = !mul.is_tied && pass::is_shallow(&mul.dims);
            let wide = (DType::I32, if is_reshaped { Place::Sram } else { Place::SramBricks });
            cast = Pass { write: wide, ..self.pass(op, Unit::Elementwise(Work::Sum, false)) }
                .cycles(self.machine);
            mul.reads = vec![wide];
        }
        let is_per_channel = op.input(1).dims[..] != [1];
        mul.reads
            .push((DType::I32, if is_per_channel { Place::Flash } else { Place::FlashScalar }));
        cast + mul.cycles(self.machine)
    }

    /// The interior is inserted like a part of a CONCAT, and each side is copied from flash.
    fn padding(self, op: OpView<'g>) -> f64 {
        let is_folded = |(_, reader): (_, OpView<'g>)| self.graph.folded_pad(reader).is_some();
        if !self.graph.wiring.is_output(op.outputs[0])
            && self.graph.readers(op.outputs[0]).all(is_folded)
        {
            return 0.0;
        }
        let sides = op.input(1).ints().enumerate().filter(|&(_, width)| width > 0);
        let fills = sides.map(|(side, width)| {
            let mut dims = op.output().dims.clone();
            dims[side / 2] = width as i32;
            let (reads, write) =
                (vec![(op.output().dtype, Place::Flash)], self.access(op.outputs[0]));
            Pass { unit: Unit::Pool, dims, is_tied: true, reads, write }.cycles(self.machine)
        });
        fills.sum::<f64>() + self.insertion(op.inputs[0], op)
    }

    fn insertion(self, part: ValueId, join: OpView<'g>) -> f64 {
        match self.is_written_in_place(part) {
            true => 0.0,
            false => self.copy(part, join.outputs[0], &self.graph.block[part].dims, true),
        }
    }

    fn copy(self, from: ValueId, to: ValueId, dims: &Dims, is_tied: bool) -> f64 {
        let (reads, write) = (vec![self.access(from)], self.access(to));
        Pass { unit: Unit::Pool, dims: dims.clone(), is_tied, reads, write }.cycles(self.machine)
    }

    /// The pass of a pointwise operator, with everything that Vela merges into it.
    fn pass(self, op: OpView<'g>, unit: Unit) -> Pass {
        let last = self.last_fused(op);
        let unit = match unit {
            Unit::Elementwise(work, _) => Unit::Elementwise(work, last.kind == OpKind::Table),
            _ => unit,
        };
        let reads = self.operands(op).map(|operand| self.access(operand)).collect();
        let (dims, write) = (op.output().dims.clone(), self.access(last.outputs[0]));
        Pass { unit, dims, is_tied: self.is_tied(op), reads, write }
    }

    fn access(self, id: ValueId) -> (DType, Place) {
        let value = &self.graph.block[id];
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
        let place = if self.graph.is_known(id) {
            match value.dims.last() {
                _ if value.element_count() == Some(1) => Place::FlashScalar,
                Some(1) => Place::FlashColumn,
                _ => Place::Flash,
            }
        } else if !self.graph.wiring.is_output(id)
            && self.graph.source(id).is_some()
            && self.graph.producer(id).is_some_and(keeps_shape)
            && self.graph.readers(id).all(|(_, op)| keeps_shape(op) && !self.renames_output(op))
        {
            Place::SramBricks
        } else {
            Place::Sram
        };
        (value.dtype, place)
    }

    fn renames_output(self, op: OpView<'g>) -> bool {
        is_erased(op) && self.graph.wiring.is_output(op.outputs[0])
    }

    /// Whether a RESHAPE needs memory of its own.
    fn has_to_copy(self, op: OpView<'g>) -> bool {
        let (wiring, input) = (self.graph.wiring, op.inputs[0]);
        let is_fixed = self.graph.source(input).is_none_or(|it| it.inputs.is_empty())
            || self.graph.aliases(input).any(|it| wiring.is_output(it));
        wiring.consumers(input).len() > 1 && op.input(0).dims != op.output().dims
            || is_fixed && self.renames_output(op)
    }

    /// Whether a pointwise operator has to keep its shape.
    fn is_tied(self, op: OpView<'g>) -> bool {
        let ties = |operand: ValueId| {
            let dims = &self.graph.block[operand].dims;
            count(dims) > 1.0 && count(dims) < count(&op.output().dims)
                || self.graph.producer(operand).is_some_and(|it| self.is_read_in_place(it))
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
            && !self.graph.wiring.is_output(op.outputs[0])
            && self.graph.readers(op.outputs[0]).all(can)
    }

    /// Whether the producer of `part` writes it straight into a CONCAT or PAD.
    fn is_written_in_place(self, part: ValueId) -> bool {
        use OpKind::*;
        let dims = &self.graph.block[part].dims;
        let can = |op: OpView<'g>| {
            let moves =
                matches!(op.kind, Concat | Const | Pad | Reverse | Slice | Tile | Transpose);
            let is_single = dims.iter().rev().skip(3).all(|&dim| dim == 1);
            let is_elementwise = is_arithmetic(op.kind) || op.kind == Cast;
            op.output().dims == *dims && !moves && (is_single || is_elementwise)
        };
        self.graph.sole_reader(part).is_some_and(|it| matches!(it.kind, Concat | Pad))
            && self.graph.feeder(part).is_some_and(can)
    }

    /// Whether the operator before takes over `op`.
    fn joins_producer(self, op: OpView<'g>) -> bool {
        use OpKind::*;
        if op.kind == Rescale {
            return self.graph.host_before(op).is_some() && !self.graph.fuses_forward(op);
        }
        let producer = self.graph.feeder(op.inputs[0]).filter(|_| matches!(op.kind, Clamp | Table));
        let Some(producer) = producer else { return false };
        match self.graph.host_before(producer).unwrap_or(producer).kind {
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
        while let Some((next, _)) = self.graph.follower(op).filter(|it| self.joins_producer(it.0)) {
            op = next;
        }
        op
    }

    fn operands(self, op: OpView<'g>) -> impl Iterator<Item = ValueId> {
        (0..=usize::from(is_binary(op.kind))).map(move |index| self.operand(op, index))
    }

    /// The tensor that `op` really reads: that before a RESCALE which it takes over.
    fn operand(self, op: OpView<'g>, index: usize) -> ValueId {
        let absorbed =
            self.graph.source(op.inputs[index]).filter(|&it| self.graph.fuses_forward(it));
        absorbed.map_or(op.inputs[index], |it| it.inputs[0])
    }
}
