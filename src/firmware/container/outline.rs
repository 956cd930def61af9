//! Compiles the parts, and gives the linker a graph that has the tensors between them and no more.

use itertools::Itertools;

use super::cut::{NpuPart, Piece};
use crate::firmware::Error;
use crate::firmware::link::{self, Task, Tasks};
use crate::firmware::part::Part;
use crate::firmware::partition::state::Variable;
use crate::firmware::prepare::Pure;
use crate::firmware::setup::Setup;
use crate::ir::{Block, DType, HashMap, Model, Value, ValueId};
use crate::tflite::document::Subgraph;
use crate::{npu, parallel};

pub(super) struct Outline {
    pub pure: Pure<'static>,
    /// One for each piece.
    pub tasks: Tasks,
    /// By tensor.
    pub values: HashMap<usize, ValueId>,
}

impl Outline {
    /// An error comes with the place of its piece.
    pub fn of(
        graph: &Subgraph<'_>,
        pieces: &[Piece],
        setup: &Setup<'_>,
    ) -> Result<Self, (usize, Error)> {
        let passed = |tensors: &mut dyn Iterator<Item = usize>| {
            tensors.filter(|&it| graph.tensors[it].is_passed()).unique().collect_vec()
        };
        let sides = |piece: &Piece| match piece {
            Piece::Npu(part) => [part.inputs.clone(), part.outputs.clone()],
            &Piece::Hosted(at) => {
                let operator = &graph.operators[at];
                [passed(&mut operator.operands()), passed(&mut operator.outputs.iter().copied())]
            }
        };
        let (mut block, mut values) = (Block::default(), HashMap::default());
        let mut last_reads = HashMap::default();
        for (at, [inputs, outputs]) in pieces.iter().map(sides).enumerate() {
            last_reads.extend(inputs.into_iter().chain(outputs).map(|tensor| (tensor, at)));
        }
        let ends = [&graph.inputs, &graph.outputs].map(|ports| passed(&mut ports.iter().copied()));
        last_reads.extend(ends[1].iter().map(|&output| (output, usize::MAX)));
        for &index in last_reads.keys().chain(&ends[0]).sorted().dedup() {
            let (tensor, size) = (&graph.tensors[index], graph.tensors[index].size());
            let too_large = |_| (0, Error::Unfit(format!("{:?} is over 2 GiB", tensor.name())));
            let bytes = [i32::try_from(size).map_err(too_large)?];
            let value = Value::tensor(tensor.name().into_owned(), DType::I8, &bytes);
            values.insert(index, block.add_value(value));
        }
        let of = |tensors: &[usize]| tensors.iter().map(|it| values[it]).collect_vec();
        [block.inputs, block.outputs] = ends.map(|ports| of(&ports));

        // The state of each part joins the ports of the whole.
        let (mut variables, mut drafts) = (Vec::new(), Vec::new());
        for (at, piece) in pieces.iter().enumerate() {
            let ([mut inputs, mut outputs], first) =
                (sides(piece).map(|it| of(&it)), variables.len());
            let pure = piece.part().map(|part| Pure::of(part.model.clone(), true));
            let pure = pure.transpose().map_err(|error| (at, error))?;
            for Variable { declaration, next } in pure.iter().flat_map(|pure| &pure.variables) {
                let like = || {
                    Value::tensor(declaration.name.clone(), declaration.dtype, &declaration.dims)
                };
                let (now, after) = (block.add_value(like()), next.map(|_| block.add_value(like())));
                let next = next.map(|_| block.outputs.len());
                variables.push(Variable { declaration: declaration.clone(), next });
                [&mut inputs, &mut block.inputs].into_iter().for_each(|it| it.push(now));
                [&mut outputs, &mut block.outputs].into_iter().for_each(|it| it.extend(after));
            }
            drafts.push((at, pure, first, inputs, outputs));
        }

        let (reserved, offsets) = link::variable_offsets(&variables, setup.alignment);
        let compile =
            |(at, pure, first, inputs, outputs): (usize, Option<Pure<'_>>, usize, _, _)| {
                let (Some(part), Some(pure)) = (pieces[at].part(), pure) else {
                    return Ok(Task::Hosted { inputs, outputs });
                };
                let is_spent = |tensor: usize| last_reads[&tensor] == at;
                let ports = ports(part, &pure.variables, &offsets[first..], is_spent);
                let part = Part::compile(&pure.model, npu::Ports { reserved, ..ports }, setup);
                Ok(Task::Npu { part: part.map_err(|error| (at, error))?.into(), inputs, outputs })
            };
        let tasks = parallel::tasks(drafts.into_iter(), compile).into_iter().try_collect()?;
        let model = Model::of_block(block);
        let tasks = [(model.main_id().expect("it has just been given one"), tasks)].into();
        Ok(Self { pure: Pure { model, variables }, tasks, values })
    }
}

fn ports(
    part: &NpuPart,
    variables: &[Variable],
    offsets: &[u64],
    is_spent: impl Fn(usize) -> bool,
) -> npu::Ports {
    let given = part.inputs.iter().map(|&it| npu::Input { is_spent: is_spent(it), state: None });
    let mut ports = npu::Ports {
        inputs: given.collect(),
        outputs: vec![None; part.outputs.len()],
        reserved: 0,
    };
    for (variable, &offset) in variables.iter().zip(offsets) {
        ports.inputs.push(npu::Input { is_spent: variable.next.is_some(), state: Some(offset) });
        ports.outputs.extend(variable.next.map(|_| Some(offset)));
    }
    ports
}
