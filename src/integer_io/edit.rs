//! Takes recognised steps out of the graph.

use std::borrow::Cow;

use super::dequantize::Dequantizer;
use super::quantize::Quantizer;
use super::{Direction, Quantization, QuantizedPort};
use crate::ir::{Attr, Block, HashMap, HashSet, NanMode, Op, OpKind, Value, ValueId, Wiring, data};
use crate::ranges::Range;

pub(super) struct Edit<'b, 'a> {
    block: &'b mut Block<'a>,
    /// Of the block before any change.
    wiring: &'b Wiring,
    /// The value that operators are to read in place of another.
    replaced: HashMap<ValueId, ValueId>,
    /// The integer value that takes the place of each float output.
    outputs: HashMap<ValueId, ValueId>,
    ports: HashSet<ValueId>,
    names: HashSet<Cow<'a, str>>,
}

impl<'b, 'a> Edit<'b, 'a> {
    pub(super) fn new(block: &'b mut Block<'a>, wiring: &'b Wiring) -> Self {
        Self {
            wiring,
            replaced: HashMap::default(),
            outputs: HashMap::default(),
            ports: block.inputs.iter().chain(&block.outputs).copied().collect(),
            names: block.values.iter().map(|value| value.name.clone()).collect(),
            block,
        }
    }

    pub(super) fn cut_input(&mut self, quantizer: &Quantizer) -> QuantizedPort {
        let dtype = quantizer.dtype;
        self.block[quantizer.input].dtype = dtype;
        for &(op, operand) in &quantizer.moves {
            self.block[op].inputs[0] = operand;
            let result = self.block[op].outputs[0];
            self.block[result].dtype = dtype;
        }
        for end in &quantizer.ends {
            let result = self.block[end.op].outputs[0];
            let (kind, attr) = if end.range != Range::of_type(dtype) {
                let [min_val, max_val] =
                    [end.range.lo, end.range.hi].map(|bound| data::pack(dtype, [bound]).into());
                (OpKind::Clamp, Attr::Clamp { min_val, max_val, nan_mode: NanMode::Propagate })
            } else {
                self.replaced.insert(result, end.source);
                // It is swept away unless its result is an output.
                (OpKind::Identity, Attr::Empty {})
            };
            let location = std::mem::take(&mut self.block[end.op].location);
            self.block[end.op] = Op { location, ..Op::new(kind, attr, &[end.source], &[result]) };
        }
        self.report(quantizer.input, Direction::Input, quantizer.quantization)
    }

    pub(super) fn cut_output(&mut self, dequantizer: &Dequantizer) -> QuantizedPort {
        let &Dequantizer { output, source, quantization, .. } = dequantizer;
        let mut value = self.replaced.get(&source).copied().unwrap_or(source);
        for &op in &dequantizer.moves {
            value = self.apply(self.block[op].clone(), value);
        }
        if self.ports.contains(&value) || self.block[value].is_variable() {
            let location = self.wiring.producer(output).map(|op| self.block[op].location.clone());
            let copy = Op::new(OpKind::Identity, Attr::Empty {}, &[value], &[output]);
            value = self.apply(Op { location: location.unwrap_or_default(), ..copy }, value);
        }
        // The float keeps a name, because other operators may still read it.
        let spare = std::mem::take(&mut self.block[value].name);
        self.block[value].name = std::mem::replace(&mut self.block[output].name, spare);
        self.ports.insert(value);
        self.outputs.insert(output, value);
        self.report(value, Direction::Output, quantization)
    }

    /// Adds `op` with `operand` as its first operand and a new result of that type.
    fn apply(&mut self, mut op: Op<'a>, operand: ValueId) -> ValueId {
        let like = &self.block[op.outputs[0]];
        let mut names =
            (self.block.values.len()..).map(|n| Cow::from(format!("{}_{n}", like.name)));
        let name = names.find(|name| self.names.insert(name.clone())).expect("an endless supply");
        let result = Value::tensor(name, self.block[operand].dtype, &like.dims);
        let result = self.block.add_value(result);
        (op.inputs[0], op.outputs[0]) = (operand, result);
        self.block.add_op(op);
        result
    }

    fn report(
        &self,
        port: ValueId,
        direction: Direction,
        quantization: Quantization,
    ) -> QuantizedPort {
        let port = &self.block[port];
        QuantizedPort { name: port.name.to_string(), direction, dtype: port.dtype, quantization }
    }

    /// Reconnects the graph and removes what reaches no output.
    pub(super) fn finish(self) {
        let block = self.block;
        for operand in block.ops.iter_mut().flat_map(|op| &mut op.inputs) {
            *operand = self.replaced.get(operand).copied().unwrap_or(*operand);
        }
        for output in &mut block.outputs {
            *output = self.outputs.get(output).copied().unwrap_or(*output);
        }
        let wiring = Wiring::of(block);
        let mut live = block.op_ids().map(|op| wiring.is_live(op));
        block.ops.retain(|_| live.next() == Some(true));
        let mut used = vec![false; block.values.len()];
        let of_ops = block.ops.iter().flat_map(|op| op.inputs.iter().chain(&op.outputs));
        for value in of_ops.chain(&block.inputs).chain(&block.outputs) {
            used[value.index()] = true;
        }
        block.keep_values(block.value_ids().filter(|value| used[value.index()]));
    }
}
