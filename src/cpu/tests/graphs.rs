//! Graphs of one kernel, for every operator and row of types.

use itertools::{Itertools, iproduct};

use crate::cpu::{Kernel, can_precede};
use crate::interp::{self, Interpreter};
use crate::ir::DType::{self, *};
use crate::ir::{Model, OpKind, OpView, ValueId};
use crate::spec::{Shown, signature};

const CAST_TYPES: [DType; 10] = [Bool, I8, I16, I32, I64, F32, F16, Bf16, F8E4M3, F8E5M2];

pub(super) struct Graph {
    pub text: String,
    pub model: Model<'static>,
    pub kernel: Kernel,
}

impl Graph {
    /// `line` lacks the name of its result. Lines for earlier links of a chain follow after `;`.
    pub(super) fn parse(line: &str) -> Option<Self> {
        let outputs = if line.contains("fft2d") { "%y, %z" } else { "%y" };
        let text = format!("%y: {line}").rsplit(';').join("\n") + "\noutput " + outputs;
        let model = Model::from_text(&text).ok()?.detached();
        Interpreter::new(&model, &interp::Options::default()).ok()?;
        let kernel =
            Kernel::of_chain(&operators(&model)).unwrap_or_else(|why| panic!("{line}: {why}"));
        Some(Self { text: line.into(), model, kernel })
    }

    /// The last operator.
    pub(super) fn op(&self) -> OpView<'_> {
        *operators(&self.model).last().unwrap()
    }

    pub(super) fn operands(&self) -> Vec<ValueId> {
        let inputs: Vec<_> =
            operators(&self.model).iter().flat_map(|op| op.inputs.clone()).collect();
        self.kernel.operands().iter().map(|&index| inputs[index]).collect()
    }

    /// With one more link, which shows every bit of the result in a register.
    pub(super) fn widened(&self) -> Option<Self> {
        let (op, result) = (self.op(), self.op().output());
        let (wide, name) = match result.dtype {
            F32 => (F32, "floor"),
            I32 => (I32, "bitwise_not"),
            narrow => (if narrow.is_float() { F32 } else { I32 }, "cast"),
        };
        let line = format!("{wide}{} = {name} %link; %link: {}", Shown(&result.dims), self.text);
        can_precede(op, op).then(|| Self::parse(&line).unwrap())
    }
}

fn operators<'m>(model: &'m Model<'m>) -> Vec<OpView<'m>> {
    let block = model.main().unwrap();
    block.op_ids().map(|id| block.view(id)).filter(|op| !op.inputs.is_empty()).collect()
}

/// The graphs for tests of values.
pub(super) fn small() -> Vec<Graph> {
    let mut graphs = all(5);
    graphs.extend(graphs.iter().filter_map(Graph::widened).collect::<Vec<_>>());
    // With one channel, loops vanish.
    graphs.extend(all(1).into_iter().filter(|graph| !can_precede(graph.op(), graph.op())));
    graphs
}

/// Those of `graphs.txt` and every CAST, with this many channels.
pub(super) fn all(channels: u32) -> Vec<Graph> {
    let (mut graphs, mut invalid) = (Vec::new(), Vec::new());
    for line in include_str!("graphs.txt").lines() {
        let Some((results, rest)) = line.split_once(" = ") else { continue };
        let (names, operands) = rest.split_once(' ').unwrap();
        for name in names.split('|') {
            let template =
                format!("{results} = {name} {operands}").replace('$', &channels.to_string());
            let kind = OpKind::ALL.iter().find(|kind| kind.to_string() == name).unwrap();
            let texts =
                signature(*kind).unwrap().rows.iter().map(|row| typed(&template, row.types));
            let before = graphs.len();
            graphs.extend(texts.unique().filter_map(|text| Graph::parse(&text)));
            invalid.extend((graphs.len() == before).then_some(template));
        }
    }
    assert!(invalid.is_empty(), "no row makes these valid: {invalid:#?}");
    let casts = iproduct!(CAST_TYPES, CAST_TYPES).filter(|(from, to)| from != to);
    graphs.extend(casts.filter_map(|(from, to)| {
        Graph::parse(&format!("{to}[40,{channels}] = cast %x: {from}[40,{channels}]"))
    }));
    graphs
}

fn typed(template: &str, types: &[DType]) -> String {
    ["A", "B", "C", "D"].iter().zip(types).fold(template.into(), |text: String, (letter, dtype)| {
        let zero = format!("{dtype}[1] x\"{}\"", "00".repeat(dtype.bits().div_ceil(8) as usize));
        text.replace(&format!("0{letter}"), &zero).replace(letter, &dtype.to_string())
    })
}
