//! Makes a program of a `_vela.tflite`, which does what TFLite Micro would do with the file.
//!
//! The program's scratch starts with the arena. After it come the tensors that the plan leaves to
//! TFLite Micro, and the resource variables.

use std::ops::Range;

use itertools::Itertools;

use super::{Allowance, Binary, Call, Form, damaged, decode};
use crate::Error;
use crate::interp::{self, Interpreter};
use crate::ir::{DType, HashMap, HashSet};
use crate::isa::{Action, Curve, Operation, Space};
use crate::program::{Hosted, NpuCall, Place, Port, Program, Step};
use crate::tflite::document::{
    BuiltinOperator, Document, MEMORY_PLAN, NPU_OPTIONS, Operator, Tensor, TensorType,
};

/// Of every address that the driver is given.
const ALIGNMENT: u64 = 16;
/// The plan's offsets are int32.
const MAX_BYTES: u64 = i32::MAX as u64;

/// A subgraph, and a tensor in it.
type Id = (usize, usize);

struct Reader<'d> {
    document: &'d Document<'d>,
    binary: Binary,
    offsets: HashMap<Id, u64>,
    /// The tensors that are larger or smaller than the file says.
    resized: HashMap<Id, Port>,
    /// Where in the program's weights each constant lies.
    constants: HashMap<Id, Range<u64>>,
    handles: HashMap<Id, [&'d str; 2]>,
    variables: HashMap<[&'d str; 2], Port>,
    /// The bytes of the arena that tensors hold state in.
    states: HashSet<(u64, u64)>,
    allowance: Allowance,
}

pub(super) fn read(document: &Document<'_>, length: usize) -> Result<Binary, Error> {
    let (offsets, resized, constants, handles, variables, states) = Default::default();
    let (binary, allowance) = (Binary::new(Form::Tflite), Allowance::for_file(length));
    let mut reader = Reader {
        document,
        binary,
        offsets,
        resized,
        constants,
        handles,
        variables,
        states,
        allowance,
    };
    reader.read_plan()?;
    let main = &document.subgraphs[0];
    for &output in main.outputs.iter().filter(|&&it| !main.tensors[it].data.is_empty()) {
        let Port { offset: to, size, .. } = reader.port((0, output));
        let from = reader.place((0, output))?;
        reader.binary.program.run.push(Step::Copy { from, to, size });
    }
    for operator in &main.operators {
        reader.operator(operator)?;
    }
    for (index, graph) in document.subgraphs.iter().enumerate().skip(1) {
        for operator in graph.operators.iter().filter(|operator| operator.code.is_npu()) {
            reader.call(index, operator)?;
            reader.cannot_play("it calls the NPU from another subgraph".into());
        }
    }
    let [inputs, outputs] = [&main.inputs, &main.outputs].map(|it| reader.ports(0, it));
    let mut binary = reader.binary;
    if binary.program.scratch_size.max(binary.fast_scratch) > MAX_BYTES {
        return Err(Error::TooLarge("the tensors take more than 2 GiB".into()));
    }
    (binary.program.inputs, binary.program.outputs) = (inputs, outputs);
    binary.program.fast_scratch_size = binary.fast_scratch;
    binary.operators = document.operator_counts();
    Ok(binary)
}

impl<'d> Reader<'d> {
    fn tensor(&self, (graph, index): Id) -> &'d Tensor<'d> {
        &self.document.subgraphs[graph].tensors[index]
    }

    fn cannot_play(&mut self, reason: String) {
        self.binary.obstacle.get_or_insert(format!("the file cannot be played here: {reason}"));
    }

    /// TFLite Micro goes by the last plan, and ignores its first two words.
    fn read_plan(&mut self) -> Result<(), Error> {
        let plan = self.document.metadata.iter().rfind(|(name, _)| *name == MEMORY_PLAN);
        let (_, plan) = plan.ok_or_else(|| damaged("it has no OfflineMemoryAllocation"))?;
        let mut words = plan.as_chunks().0.iter().map(|&word| i32::from_le_bytes(word)).skip(2);
        let graphs = self.document.subgraphs.iter().enumerate();
        let ids = graphs.flat_map(|(at, graph)| (0..graph.tensors.len()).map(move |it| (at, it)));
        let ids = ids.collect_vec();
        if words.next() != Some(ids.len() as i32) || words.len() < ids.len() {
            return Err(damaged("its OfflineMemoryAllocation does not count every tensor"));
        }
        for (id, offset) in ids.into_iter().zip(words) {
            let tensor = self.tensor(id);
            if let (Ok(offset), true) = (u64::try_from(offset), tensor.data.is_empty()) {
                self.offsets.insert(id, offset);
                self.binary.arena = self.binary.arena.max(offset.saturating_add(tensor.size()));
            }
        }
        self.binary.program.scratch_size = self.binary.arena;
        Ok(())
    }

    fn allocate(&mut self, size: u64) -> u64 {
        let end = &mut self.binary.program.scratch_size;
        let offset = (*end).min(MAX_BYTES).next_multiple_of(ALIGNMENT);
        *end = offset.saturating_add(size).max(*end);
        offset
    }

    fn port(&mut self, id: Id) -> Port {
        if let Some(port) = self.resized.get(&id) {
            return port.clone();
        }
        let tensor = self.tensor(id);
        let offset = self.offsets.get(&id).copied();
        let offset = offset.unwrap_or_else(|| self.allocate(tensor.size()));
        self.offsets.insert(id, offset);
        let quantization = tensor.quantization();
        Port {
            name: tensor.name().into(),
            dtype: tensor.dtype().unwrap_or(DType::I8),
            unsigned: matches!(tensor.stored, TensorType::UINT8 | TensorType::UINT16),
            shape: match tensor.dtype() {
                Some(_) if tensor.size() > 0 => tensor.shape.iter().map(|&it| it as u64).collect(),
                _ => vec![tensor.size()],
            },
            offset,
            size: tensor.size(),
            quantization,
            zero_point: quantization.map(|known| known.zero_point),
        }
    }

    fn ports(&mut self, graph: usize, tensors: &[usize]) -> Vec<Port> {
        tensors.iter().map(|&index| self.port((graph, index))).collect()
    }

    fn constant(&mut self, id: Id) -> Result<Range<u64>, Error> {
        if !self.constants.contains_key(&id) {
            let (data, weights) = (&self.tensor(id).data, &mut self.binary.program.weights);
            self.allowance.spend(data.len() as u64)?;
            let start = weights.len() as u64;
            weights.extend_from_slice(data);
            self.constants.insert(id, start..weights.len() as u64);
        }
        Ok(self.constants[&id].clone())
    }

    fn place(&mut self, id: Id) -> Result<Place, Error> {
        Ok(match self.tensor(id).data.is_empty() {
            true => Place::Scratch(self.port(id).offset),
            false => Place::Weights(self.constant(id)?.start),
        })
    }

    /// Makes `port` last from run to run, and start with `byte` throughout.
    fn keep(&mut self, port: Port, byte: u8) {
        let Program { reset, variables, .. } = &mut self.binary.program;
        reset.push(Step::Fill { to: port.offset, size: port.size, byte });
        variables.push(port);
    }

    /// One of the first subgraph.
    fn operator(&mut self, operator: &'d Operator<'d>) -> Result<(), Error> {
        let steps = match (operator.code.builtin, &operator.callees[..]) {
            _ if operator.code.is_npu() => vec![self.call(0, operator)?],
            (BuiltinOperator::CALL_ONCE, &[callee]) => vec![self.once(callee)?],
            _ => match self.access(0, operator)? {
                Some(steps) => steps,
                None => return self.host(operator),
            },
        };
        self.binary.program.run.extend(steps);
        Ok(())
    }

    /// The subgraph runs where the operator stands, which need not be before the first read.
    fn once(&mut self, callee: usize) -> Result<Step, Error> {
        let (offset, operators) = (self.allocate(1), &self.document.subgraphs[callee].operators);
        self.allowance.spend(256 * operators.len() as u64)?;
        self.keep(Port::bytes(offset, 1), 1);
        let mut then = vec![Step::Fill { to: offset, size: 1, byte: 0 }];
        for operator in operators {
            match self.access(callee, operator)? {
                Some(steps) => then.extend(steps),
                None => self.cannot_play(format!("CALL_ONCE runs a {}", operator.code.name())),
            }
        }
        Ok(Step::If { condition: Place::Scratch(offset), then, otherwise: Vec::new() })
    }

    /// The steps of an operator on a resource variable. `None` for any other.
    fn access(
        &mut self,
        graph: usize,
        operator: &'d Operator<'d>,
    ) -> Result<Option<Vec<Step>>, Error> {
        let is_read = operator.code.builtin == BuiltinOperator::READ_VARIABLE;
        if let Some(name) = operator.variable {
            self.handles.extend(operator.outputs.iter().map(|&handle| ((graph, handle), name)));
            return Ok(Some(Vec::new()));
        } else if !is_read && operator.code.builtin != BuiltinOperator::ASSIGN_VARIABLE {
            return Ok(None);
        }
        let tensors = operator.operands().chain(operator.outputs.iter().copied());
        let pair = tensors.map(|index| (graph, index)).collect_tuple();
        let (name, value) = pair
            .and_then(|(handle, value)| Some((*self.handles.get(&handle)?, value)))
            .ok_or_else(|| damaged(format!("a {} lacks its handle", operator.code.name())))?;
        let (tensor, size) = (self.tensor(value), self.tensor(value).size());
        if !self.variables.contains_key(&name) {
            let port = Port::bytes(self.allocate(size), size);
            self.keep(port.clone(), tensor.zero_points.first().map_or(0, |&it| it as u8));
            self.variables.insert(name, port);
        }
        let Port { offset, size: held, .. } = self.variables[&name];
        if held != size {
            return Err(damaged(format!("the variable {:?} changes its size", name[1])));
        }
        Ok(Some(vec![match is_read {
            true => Step::Copy { from: Place::Scratch(offset), to: self.port(value).offset, size },
            false => Step::Copy { from: self.place(value)?, to: offset, size },
        }]))
    }

    fn call(&mut self, graph: usize, operator: &Operator<'_>) -> Result<Step, Error> {
        let mut operands = operator.operands().map(|index| (graph, index));
        let Some([commands, weights, scratch, fast]) = operands.next_array() else {
            return Err(damaged("an ethos-u operator has fewer than four inputs"));
        };
        let (payload, number) = (&self.tensor(commands).data, self.binary.calls.len());
        self.allowance.spend(payload.len() as u64)?;
        let stream = decode(payload)?;
        let is_unknown = |operation: &Operation| match &operation.0 {
            Action::Kernel(it) => matches!(it.activation.curve, Curve::Tanh | Curve::Sigmoid),
            _ => false,
        };
        if stream.operations().iter().any(is_unknown) {
            self.cannot_play("no source says what the NPU's own tanh and sigmoid give".into());
        }
        // Vela 3 names a fast scratch whether it is used or not.
        let is_fast = |operation: &Operation| match &operation.0 {
            Action::Copy(transfer) => transfer.to.space == Space::FastScratch,
            _ => operation.ofm().is_some_and(|ofm| ofm.space == Space::FastScratch),
        };
        let uses_fast = stream.operations().iter().any(is_fast);
        let fast_scratch_size = if uses_fast { self.tensor(fast).size() } else { 0 };
        self.binary.fast_scratch = self.binary.fast_scratch.max(fast_scratch_size);

        let results = operator.outputs.iter().map(|&index| (graph, index)).collect_vec();
        let sides = [operands.collect_vec(), results];
        let addresses = [weights, scratch, fast].into_iter().chain(sides.concat()).take(8);
        if addresses.filter_map(|id| self.offsets.get(&id)).any(|at| at % ALIGNMENT != 0) {
            let defect = "is given an address that is no multiple of 16, which the driver refuses";
            self.binary.defects.push(format!("call {number} {defect}"));
        }
        if operator.custom_options != NPU_OPTIONS {
            self.binary
                .defects
                .push(format!("call {number} has options that TFLite Micro refuses"));
        }
        let mut ports = [Vec::new(), Vec::new()];
        for (side, ids) in sides.into_iter().enumerate() {
            for id in ids {
                let (tensor, port) = (self.tensor(id), self.port(id));
                if !tensor.is_variable {
                    ports[side].push(port);
                } else if self.states.insert((port.offset, port.size)) {
                    // As TFLite Micro resets it.
                    let is_int8 = tensor.stored == TensorType::INT8;
                    let zero = tensor.zero_points.first().filter(|_| is_int8);
                    self.keep(port, zero.map_or(0, |&it| it as u8));
                }
            }
        }

        let (weights, scratch) = (self.constant(weights)?, self.port(scratch));
        let all = &mut self.binary.program.commands;
        let (start, command_bytes) = (all.len() as u64, payload.len() as u64);
        all.extend_from_slice(payload);
        let sizes = [weights.end - weights.start, scratch.size, fast_scratch_size];
        self.binary.calls.push(Call { stream, command_bytes, sizes, ports });
        Ok(Step::Npu(NpuCall {
            commands: start..start + command_bytes,
            weights,
            scratch: scratch.offset..scratch.offset.saturating_add(scratch.size),
            fast_scratch_size,
        }))
    }

    /// An operator of TFLite's own becomes a model of that one operator.
    fn host(&mut self, operator: &Operator<'d>) -> Result<(), Error> {
        let main = &self.document.subgraphs[0];
        let inputs = operator.operands().filter(|&it| main.tensors[it].is_passed()).unique();
        let sides = [inputs.collect_vec(), operator.outputs.clone()];
        let alone = self.document.around(main.with(vec![operator.clone()], sides.clone()).0);
        let tensors = alone.subgraphs.iter().flat_map(|graph| &graph.tensors);
        let weight = |it: &Tensor<'_>| 64 + it.data.len() + it.name().len() + 12 * it.scales.len();
        self.allowance.spend(tensors.map(weight).sum::<usize>() as u64)?;
        let name = operator.code.name();
        let lowered = alone.lower().map_err(|error| error.to_string()).and_then(|model| {
            let interpreter = Interpreter::new(&model, &interp::Options::default());
            let outputs = interpreter.map_err(|error| error.to_string())?.outputs().to_vec();
            Ok((model, outputs))
        });
        let (model, outputs) = match lowered {
            Ok(lowered) => lowered,
            Err(cause) => {
                self.cannot_play(format!("the CPU runs {name}: {cause}"));
                return Ok(());
            }
        };
        let [operands, mut results] = sides.map(|tensors| self.ports(0, &tensors));
        for ((port, output), &index) in results.iter_mut().zip(outputs).zip(&operator.outputs) {
            // A custom operator may size its own results.
            if port.dims().iter().product::<usize>() != output.shape.iter().product::<usize>() {
                port.shape = output.shape.iter().map(|&dim| dim as u64).collect();
                port.size = port.shape.iter().product::<u64>() * u64::from(port.dtype.bits() / 8);
                port.offset = self.allocate(port.size);
                self.resized.insert((0, index), port.clone());
            }
        }
        let position = self.binary.program.run.len();
        self.binary.program.hosted.push(Hosted { position, name, model, operands, results });
        Ok(())
    }
}
