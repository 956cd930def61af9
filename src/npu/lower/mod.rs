//! From TOSA operators to layers.
//!
//! An operator that computes is a *head*, and takes in the RESCALE, CLAMP and TABLE after it
//! ([`tail`]). A widening waits to see whether its readers can take the narrow operand ([`term`]),
//! and any function of one int8 tensor is a table ([`curves`]). What only moves elements changes a
//! view, and [`homes`] has results written straight into the CONCAT, PAD or output that wants them.

mod arithmetic;
mod convolution;
mod curves;
mod homes;
mod layout;
mod pool;
mod product;
mod reduce;
mod rescale;
mod sum;
mod tail;
mod term;

use self::curves::Curves;
use super::Error;
use super::build::{Array, Builder, Shape};
use super::graph::Graph;
use crate::ir::{
    Block, DType, HashMap, HashSet, OpId, OpKind, OpView, Site, Value, ValueId, Wiring,
};
use crate::isa::{Chip, Element};

/// No Cortex-M addresses more.
const MAX_BYTES: u64 = 1 << 32;

/// What is known of a block before any of it is lowered.
#[derive(Clone, Copy)]
struct Source<'m> {
    block: &'m Block<'m>,
    wiring: &'m Wiring,
}

struct Lowering<'m> {
    source: Source<'m>,
    curves: Curves,
    build: Builder,
    /// By value: where it is, and where it had best be written.
    arrays: Vec<Option<Array>>,
    homes: Vec<Option<Array>>,
    /// The operators that a head has taken in.
    absorbed: HashSet<OpId>,
}

/// Every live operator of `block` has to be [native](super::backend). `origin` gives that of an
/// operator's layers. `states` pairs each input with an output that is to take its place.
pub(super) fn lower(
    block: &Block<'_>,
    chip: &'static Chip,
    origin: &dyn Fn(OpId) -> Option<Site>,
    states: &[[usize; 2]],
) -> Result<Graph, Error> {
    let wiring = Wiring::of(block);
    let source = Source { block, wiring: &wiring };
    let is_huge = |value: &&Value<'_>| value.byte_len().is_none_or(|bytes| bytes >= MAX_BYTES);
    let results = source.ops().flat_map(|(_, op)| op.output_values());
    if let Some(value) = block.inputs.iter().map(|&id| &block[id]).chain(results).find(is_huge) {
        return Err(Error::Unfit(format!("{:?} does not fit in 4 GiB", value.name)));
    }
    let mut lowering = Lowering {
        source,
        curves: Curves::of(source),
        build: Builder::new(chip),
        arrays: vec![None; block.values.len()],
        homes: vec![None; block.values.len()],
        absorbed: HashSet::default(),
    };
    let mut port =
        |&id: &ValueId| lowering.build.tensor(&dims(&block[id]), element(block[id].dtype));
    let inputs: Vec<Array> = block.inputs.iter().map(&mut port).collect();
    let mut outputs: Vec<Array> = block.outputs.iter().map(&mut port).collect();
    for (id, array) in block.inputs.iter().zip(&inputs) {
        lowering.arrays[id.index()] = Some(array.clone());
    }
    lowering.find_homes(&outputs);
    for (id, op) in source.ops() {
        lowering.build.origin = origin(id);
        lowering.visit(id, op)?;
    }
    for (&id, port) in block.outputs.iter().zip(&outputs) {
        lowering.build.origin = wiring.producer(id).and_then(origin);
        lowering.settle(id, port);
    }
    // A next value that is begun while the old one is still needed has to be moved afterwards.
    let (mut last_read, mut first_written) = (HashMap::default(), HashMap::default());
    for (at, layer) in lowering.build.graph.layers.iter().enumerate() {
        last_read.extend(layer.reads().map(|view| (view.tensor, at)));
        first_written.entry(layer.output.tensor).or_insert(at);
    }
    for &[input, output] in states {
        if last_read.get(&inputs[input].tensor) >= first_written.get(&outputs[output].tensor) {
            lowering.build.origin = wiring.producer(block.outputs[output]).and_then(origin);
            outputs[output] = lowering.build.repacked(&outputs[output], &outputs[output].order());
        }
    }
    let tensors = |ports: Vec<Array>| ports.iter().map(|port| port.tensor).collect();
    Ok(Graph { inputs: tensors(inputs), outputs: tensors(outputs), ..lowering.build.graph })
}

fn dims(value: &Value<'_>) -> Shape {
    value.dims.iter().map(|&dim| dim as usize).collect()
}

/// As the firmware stores it.
fn element(dtype: DType) -> Element {
    Element { bytes: dtype.bits().div_ceil(8).next_power_of_two() as u8, signed: true }
}

/// The one number that all the elements of a constant are.
fn uniform(value: &Value<'_>) -> Option<i64> {
    let first = value.int(0).filter(|_| value.is_constant())?;
    value.ints().all(|other| other == first).then_some(first)
}

impl<'m> Source<'m> {
    /// The live operators that read something, in an order of execution.
    fn ops(self) -> impl DoubleEndedIterator<Item = (OpId, OpView<'m>)> {
        let live = self.wiring.order().iter().filter(move |&&id| self.wiring.is_live(id));
        live.map(move |&id| (id, self.block.view(id))).filter(|(_, op)| !op.inputs.is_empty())
    }

    fn producer(self, value: ValueId) -> Option<OpView<'m>> {
        self.wiring.producer(value).map(|id| self.block.view(id))
    }

    fn readers(self, value: ValueId) -> impl Iterator<Item = (OpId, OpView<'m>)> {
        let live = self.wiring.consumers(value).iter().filter(move |&&id| self.wiring.is_live(id));
        live.map(move |&id| (id, self.block.view(id)))
    }

    /// The operator that takes `value` as its first operand, if nothing else needs it.
    fn follower(self, value: ValueId) -> Option<(OpId, OpView<'m>)> {
        let mut readers = self.readers(value);
        let first = readers.next().filter(|(_, op)| op.inputs[0] == value)?;
        (readers.next().is_none() && !self.wiring.is_output(value)).then_some(first)
    }
}

impl<'m> Lowering<'m> {
    fn visit(&mut self, id: OpId, op: OpView<'m>) -> Result<(), Error> {
        let result = op.outputs[0];
        if self.absorbed.contains(&id) || self.source.term(result).is_some_and(|it| it.is_widened) {
            return Ok(());
        }
        if self.curves.is_derived(result) {
            self.visit_curve(result);
        } else if !self.source.is_folded_pad(op) {
            self.operator(op).ok_or_else(|| {
                let (kind, name) = (op.kind.spec_name(), &op.output().name);
                Error::Unfit(format!("the NPU cannot compute the {kind} that makes {name:?}"))
            })?;
        }
        Ok(())
    }

    fn operator(&mut self, op: OpView<'m>) -> Option<()> {
        use OpKind::*;
        match op.kind {
            Conv2d | Conv3d | DepthwiseConv2d | TransposeConv2d => self.convolution(op),
            AvgPool2d | MaxPool2d => self.pool(op),
            Resize => self.resize(op),
            Add | Sub => self.sum(op),
            Mul => self.product(op),
            MatMul => self.matmul(op),
            Abs | Clz | Maximum | Minimum | Negate => self.arithmetic(op),
            ArithmeticRightShift | LogicalLeftShift => self.arithmetic(op),
            ArgMax | ReduceMax | ReduceMin | ReduceSum => self.reduce(op),
            Cast | Clamp | Rescale | Table => self.conversion(op),
            _ => self.layout(op),
        }
    }

    /// Where `value` is stored as TOSA has it. What was put off is computed now.
    fn array(&mut self, value: ValueId) -> Array {
        if let Some(array) = &self.arrays[value.index()] {
            return array.clone();
        }
        let tensor = &self.source.block[value];
        if tensor.is_constant() {
            let array = self.build.constant(&dims(tensor), element(tensor.dtype), tensor.ints());
            return self.arrays[value.index()].insert(array).clone();
        }
        if self.curves.is_tabulated(value) {
            self.tabulate(value);
        } else {
            // It is a widening, whose tail has been visited or is about to be.
            let op = self.source.producer(value).expect("a value has a producer");
            self.widen(op);
        }
        self.arrays[value.index()].clone().expect("it has just been lowered")
    }

    /// The same for a reader that takes a zero point and any sign, which can save a layer.
    fn operand(&mut self, value: ValueId) -> Array {
        self.unsigned_twin(value).unwrap_or_else(|| self.array(value))
    }

    /// Like [`operand`](Self::operand), but a constant of one number is left to be broadcast.
    fn broadcast_operand(&mut self, value: ValueId) -> Array {
        let tensor = &self.source.block[value];
        match uniform(tensor) {
            Some(one) => self.build.constant(&vec![1; tensor.rank()], element(tensor.dtype), [one]),
            None => self.operand(value),
        }
    }

    fn define(&mut self, value: ValueId, array: &Array) {
        let tensor = &self.source.block[value];
        let plain = Array { zero_point: 0, element: element(tensor.dtype), ..array.clone() };
        self.arrays[value.index()] = Some(self.build.reshaped(&plain, &dims(tensor)));
    }

    /// Copies `value` to `place`, unless it was written there.
    fn settle(&mut self, value: ValueId, place: &Array) {
        let array = self.array(value);
        let mut axes = (0..place.dims.len()).filter(|&axis| place.dims[axis] > 1);
        let is_there = (array.tensor, array.offset) == (place.tensor, place.offset)
            && axes.all(|axis| array.strides[axis] == place.strides[axis]);
        if !is_there {
            self.build.copy(&array, place);
        }
    }

    /// Defines `value`, and says where to write it as `shape`. The elements have to be adjacent
    /// along the last long axis of `order`, and a new tensor has all its axes in that order.
    fn destination(&mut self, value: ValueId, shape: &[usize], order: &[usize]) -> Array {
        let tensor = &self.source.block[value];
        let depth = order.last().filter(|&&axis| shape[axis] > 1);
        let home = self.homes[value.index()].as_ref().and_then(|home| home.reshaped(shape));
        let home = home.filter(|home| depth.is_none_or(|&axis| home.is_packed_along(axis)));
        let array = home.unwrap_or_else(|| {
            let array = self.build.tensor_in(order, shape, element(tensor.dtype));
            match array.reshaped(&dims(tensor)) {
                Some(_) => array,
                None => self.build.tensor(shape, array.element),
            }
        });
        self.define(value, &array);
        array
    }
}
