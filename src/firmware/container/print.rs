//! Turns a linked program into `ethos-u` operators and a plan of the arena.

use itertools::Itertools;

use super::cut::Piece;
use super::outline::Outline;
use crate::firmware::Error;
use crate::firmware::link::Linked;
use crate::ir::HashMap;
use crate::isa::{self, Action, Operation, Space, Transfer};
use crate::program::{NpuCall, Place, Program, Step};
use crate::sim::Stream;
use crate::tflite::document::{
    Code, Document, MEMORY_PLAN, NPU_OPTIONS, Operator, Subgraph, Tensor, TensorType,
};

/// Of a copy, and the least that a region is given.
const GRAIN: u64 = 16;

/// A call of the driver.
#[derive(Default)]
struct Call<'p> {
    payload: Vec<u8>,
    weights: &'p [u8],
}

struct Printer<'d> {
    graph: Subgraph<'d>,
    /// By tensor.
    offsets: HashMap<usize, u64>,
    /// The scratch and the fast scratch, which every call shares.
    regions: [usize; 2],
    states: Vec<usize>,
}

pub(super) fn document<'d>(
    source: &Document<'d>,
    pieces: &[Piece],
    outline: &Outline,
    linked: &Linked<'_>,
) -> Result<Document<'d>, Error> {
    let (program, user) = (&linked.program, &source.subgraphs[0]);
    let offsets =
        outline.values.iter().filter_map(|(&it, &value)| Some((it, linked.offset_of(value)?)));
    let (graph, offsets) = (user.clone(), offsets.collect());
    let mut printer = Printer { graph, offsets, regions: [0; 2], states: Vec::new() };
    printer.add_memories(program)?;

    let mut calls = calls(program, matches!(pieces.last(), Some(Piece::Npu(_))))?.into_iter();
    let mut operators = Vec::new();
    for piece in pieces {
        operators.push(match piece {
            &Piece::Hosted(at) => user.operators[at].clone(),
            Piece::Npu(part) => {
                let call = calls.next().expect("each part is called once");
                printer.operator(call, &part.inputs, &part.outputs)
            }
        });
    }
    operators.extend(calls.map(|last| printer.operator(last, &[], &[])));

    let Printer { graph, offsets, .. } = printer;
    let (main, numbers) = graph.with(operators, [user.inputs.clone(), user.outputs.clone()]);
    let mut document = Document { metadata: source.metadata.clone(), ..source.around(main) };
    for mut signature in source.signatures.iter().cloned() {
        for (ports, kept) in signature.ports.iter_mut().zip([&user.inputs, &user.outputs]) {
            ports.retain(|(_, tensor)| kept.contains(tensor));
            ports.iter_mut().for_each(|(_, tensor)| *tensor = numbers[tensor]);
        }
        signature.subgraph = 0;
        document.signatures.push(signature);
    }
    let count = document.subgraphs.iter().map(|graph| graph.tensors.len()).sum();
    let mut plan = vec![-1; count];
    for (tensor, &number) in &numbers {
        plan[number] = offsets.get(tensor).map_or(-1, |&offset| offset as i32);
    }
    let words = [0, document.subgraphs.len() as i32, count as i32].into_iter().chain(plan);
    document.metadata.push((MEMORY_PLAN, words.flat_map(i32::to_le_bytes).collect_vec().into()));
    Ok(document)
}

/// The calls of `program`, with the NPU doing its copies, which bring the state up to date.
///
/// TFLite Micro lends a tensor's memory to later kernels once its last operator is done, even if
/// it holds state. So where there is state a call comes last, even if it has nothing to do.
fn calls(program: &Program, ends_on_npu: bool) -> Result<Vec<Call<'_>>, Error> {
    let (mut calls, mut copies) = (Vec::new(), Vec::<Operation>::new());
    let part = |range: &std::ops::Range<u64>| range.start as usize..range.end as usize;
    for step in &program.run {
        match *step {
            Step::Npu(NpuCall { ref commands, ref weights, .. }) if copies.is_empty() => {
                let payload = program.commands[part(commands)].to_vec();
                calls.push(Call { payload, weights: &program.weights[part(weights)] });
            }
            Step::Copy { from: Place::Scratch(from), to, size } => {
                let [from, to] = [from, to].map(|address| (Space::Scratch, address as i64));
                copies.push(Transfer::plain(from, to, size.next_multiple_of(GRAIN) as i64).into());
                copies.push(Operation(Action::CopyWait(0)));
            }
            _ => return Err(Error::Internal("a step has no operator in TFLite".into())),
        }
    }
    if !program.variables.is_empty() && !ends_on_npu {
        calls.push(Call { payload: isa::encode(program.accelerator, &[]), weights: &[] });
    }
    if let Some(last) = calls.last_mut().filter(|_| !copies.is_empty()) {
        let stream = Stream::decode(&last.payload).map_err(|it| Error::Internal(it.to_string()))?;
        let waits = [Action::KernelWait(0), Action::CopyWait(0)].map(Operation);
        last.payload =
            isa::encode(program.accelerator, &[stream.operations(), &waits, &copies].concat());
    }
    Ok(calls)
}

fn bytes(name: &str, size: u64) -> Tensor<'static> {
    let (name, shape) = (Some(name.as_bytes().to_vec().into()), vec![size as i32]);
    Tensor { name, stored: TensorType::UINT8, shape, ..Tensor::default() }
}

impl<'d> Printer<'d> {
    fn add_at(&mut self, offset: u64, tensor: Tensor<'d>) -> usize {
        let index = self.graph.add(tensor);
        self.offsets.insert(index, offset);
        index
    }

    fn add_memories(&mut self, program: &Program) -> Result<(), Error> {
        if program.scratch_size.max(program.fast_scratch_size) > i32::MAX as u64 {
            return Err(Error::Unfit("the arena would take more than 2 GiB".into()));
        }
        let scratch = self.add_at(0, bytes("scratch", program.scratch_size));
        // A driver that has fast memory puts it in place of this tensor, and compares their sizes.
        let fast = bytes("scratch_fast", program.fast_scratch_size.max(GRAIN));
        self.regions = [scratch, self.add_at(0, fast)];
        for (port, reset) in program.variables.iter().zip(&program.reset) {
            let &Step::Fill { byte, .. } = reset else {
                return Err(Error::Unfit(format!(
                    "TFLite Micro fills a variable with one byte, which cannot give {:?} its \
                     first value",
                    port.name
                )));
            };
            // That byte is the zero point of an int8.
            let state = Tensor {
                stored: TensorType::INT8,
                is_variable: true,
                scales: vec![1.0],
                zero_points: vec![(byte as i8).into()],
                ..bytes(&port.name, port.size)
            };
            let state = self.add_at(port.offset, state);
            self.states.push(state);
        }
        Ok(())
    }

    fn operator(&mut self, call: Call<'_>, inputs: &[usize], outputs: &[usize]) -> Operator<'d> {
        let constants = [("commands", call.payload), ("weights", call.weights.to_vec())];
        let constants = constants.map(|(name, mut data)| {
            data.resize(data.len().max(GRAIN as usize), 0);
            let tensor = bytes(name, data.len() as u64);
            self.graph.add(Tensor { data: data.into(), ..tensor })
        });
        let all = [&constants[..], &self.regions, inputs, &self.states].concat();
        Operator {
            code: Code::NPU,
            inputs: all.into_iter().map(Some).collect(),
            outputs: outputs.to_vec(),
            custom_options: &NPU_OPTIONS,
            ..Operator::default()
        }
    }
}
