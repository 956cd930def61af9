//! Graphs of one operator, for every operator and row of types.

use itertools::{Itertools, iproduct};

use crate::cpu::Kernel;
use crate::interp::{self, Interpreter};
use crate::ir::DType::{self, *};
use crate::ir::{Model, OpKind, OpView};
use crate::spec::signature;

const CAST_TYPES: [DType; 10] = [Bool, I8, I16, I32, I64, F32, F16, Bf16, F8E4M3, F8E5M2];

pub(super) struct Graph {
    pub text: String,
    pub model: Model<'static>,
    pub kernel: Kernel,
}

impl Graph {
    pub(super) fn parse(line: &str) -> Option<Self> {
        let outputs = if line.contains("fft2d") { "%y, %z" } else { "%y" };
        let model = Model::from_text(&format!("%y: {line}\noutput {outputs}")).ok()?.detached();
        Interpreter::new(&model, &interp::Options::default()).ok()?;
        let kernel = Kernel::of(operator(&model)).unwrap_or_else(|why| panic!("{line}: {why}"));
        Some(Self { text: line.into(), model, kernel })
    }

    pub(super) fn op(&self) -> OpView<'_> {
        operator(&self.model)
    }
}

fn operator<'m>(model: &'m Model<'m>) -> OpView<'m> {
    let block = &model.regions[0].blocks[0];
    let op = block.ops.iter().find(|op| !matches!(op.kind, OpKind::Const | OpKind::ConstShape));
    OpView { block, op: op.unwrap() }
}

/// Those of `graphs.txt` and every CAST, with this many channels.
pub(super) fn all(channels: u32) -> Vec<Graph> {
    let (mut graphs, mut invalid) = (Vec::new(), Vec::new());
    let templates = std::fs::read_to_string("src/cpu/tests/graphs.txt").unwrap();
    for line in templates.lines() {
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
