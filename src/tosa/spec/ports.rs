//! What the integers of a port mean, as far as the model says.
//!
//! TOSA's types have no sign and no zero point. The operators at the edge of the graph do: an
//! input that reaches `conv2d %x, %w, %b, i8(83), i8(0)` has the zero point 83, also by way of
//! operators that only move its elements.

use std::collections::BTreeSet;

use crate::ir::{Attr, Block, DType, HashMap, HashSet, Model, OpKind, OpView, ValueId, Wiring};

/// How to read the integers of an input or output.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Meaning {
    /// Whether they have no sign.
    pub unsigned: bool,
    /// The one that stands for zero, unless the model gives none or several.
    pub zero_point: Option<i32>,
    /// The real distance between two neighbours. A TOSA file does not have it.
    pub scale: Option<f32>,
    /// Each zero point that an operator uses for the port.
    pub(crate) used_zero_points: BTreeSet<i32>,
}

impl Model<'_> {
    /// One for each input, in their order.
    pub fn input_meanings(&self) -> Vec<Meaning> {
        self.meanings(|block| &block.inputs, readers)
    }

    /// One for each output, in their order.
    pub fn output_meanings(&self) -> Vec<Meaning> {
        self.meanings(|block| &block.outputs, writers)
    }

    fn meanings(
        &self,
        ports: impl for<'b> Fn(&'b Block<'_>) -> &'b [ValueId],
        neighbours: fn(&Block<'_>, &Wiring, ValueId) -> Vec<Sign>,
    ) -> Vec<Meaning> {
        let Some(block) = self.main() else { return Vec::new() };
        let wiring = Wiring::of(block);
        let imported: HashMap<_, _> =
            self.import.ports.iter().map(|port| (&*port.name, port)).collect();
        let meaning = |&port: &ValueId| {
            let mut meaning = Meaning::default();
            if matches!(block[port].dtype, DType::I8 | DType::I16) {
                meaning = from_signs(&gather(port, |value| neighbours(block, &wiring, value)));
            }
            if let Some(imported) = imported.get(&*block[port].name) {
                meaning.unsigned |= imported.unsigned;
                if let Some(known) = imported.quantization {
                    (meaning.scale, meaning.zero_point) =
                        (Some(known.scale), Some(known.zero_point));
                }
            }
            meaning
        };
        ports(block).iter().map(meaning).collect()
    }
}

/// What one operator says of a tensor that it reads or writes.
#[derive(Clone, Copy)]
enum Sign {
    /// This tensor has the same elements.
    Same(ValueId),
    Says {
        unsigned: bool,
        zero_point: Option<i32>,
    },
}

const SILENT: Sign = Sign::Says { unsigned: false, zero_point: None };

fn gather(port: ValueId, signs: impl Fn(ValueId) -> Vec<Sign>) -> Vec<(bool, Option<i32>)> {
    let (mut said, mut seen, mut pending) = (Vec::new(), HashSet::default(), vec![port]);
    while let Some(value) = pending.pop() {
        for sign in signs(value) {
            match sign {
                Sign::Same(next) => pending.extend(seen.insert(next).then_some(next)),
                Sign::Says { unsigned, zero_point } => said.push((unsigned, zero_point)),
            }
        }
    }
    said
}

fn from_signs(said: &[(bool, Option<i32>)]) -> Meaning {
    let used: BTreeSet<_> = said.iter().filter_map(|&(_, zero_point)| zero_point).collect();
    Meaning {
        unsigned: !said.is_empty() && said.iter().all(|&(unsigned, _)| unsigned),
        zero_point: used.first().copied().filter(|_| used.len() == 1),
        scale: None,
        used_zero_points: used,
    }
}

/// Whether the result's elements have the meaning of this operand's.
fn passes_on(kind: OpKind, operand: usize) -> bool {
    use OpKind::*;
    match kind {
        Concat => true,
        Identity | Reshape | Transpose | Slice | Tile | Reverse | Pad | Gather | MaxPool2d
        | Clamp | ReduceMax | ReduceMin => operand == 0,
        _ => false,
    }
}

fn readers(block: &Block<'_>, wiring: &Wiring, value: ValueId) -> Vec<Sign> {
    use OpKind::*;
    let mut signs = Vec::new();
    for op in wiring.consumers(value).iter().map(|&op| block.view(op)) {
        for operand in (0..op.inputs.len()).filter(|&operand| op.inputs[operand] == value) {
            signs.push(match (op.kind, operand, &op.attr) {
                (kind, ..) if passes_on(kind, operand) => {
                    op.outputs.first().map_or(SILENT, |&result| Sign::Same(result))
                }
                (Rescale, 0, &Attr::Rescale { input_unsigned, .. }) => {
                    rescale(op, 3, input_unsigned)
                }
                (Conv2d | Conv3d | DepthwiseConv2d | TransposeConv2d, 0, _) => says(op, 3, false),
                (MatMul, 0 | 1, _) => says(op, 2 + operand, false),
                (AvgPool2d | Negate, 0, _) => says(op, 1, false),
                _ => SILENT,
            });
        }
    }
    signs
}

fn writers(block: &Block<'_>, wiring: &Wiring, value: ValueId) -> Vec<Sign> {
    let Some(op) = wiring.producer(value).map(|op| block.view(op)) else { return Vec::new() };
    match (op.kind, &op.attr) {
        (kind, _) if passes_on(kind, 0) => {
            let operands = op.inputs.iter().enumerate();
            operands
                .filter(|&(index, _)| passes_on(kind, index))
                .map(|(_, &id)| Sign::Same(id))
                .collect()
        }
        (OpKind::Rescale, &Attr::Rescale { output_unsigned, .. }) => {
            vec![rescale(op, 4, output_unsigned)]
        }
        (OpKind::AvgPool2d | OpKind::Negate, _) => vec![says(op, 2, false)],
        _ => vec![SILENT],
    }
}

fn scalar(op: OpView<'_>, operand: usize) -> Option<i64> {
    op.input_values().nth(operand).filter(|value| value.is_constant())?.int(0)
}

fn says(op: OpView<'_>, operand: usize, unsigned: bool) -> Sign {
    let zero_point = scalar(op, operand).map(|stored| match op.input(operand).dtype {
        DType::I8 if unsigned => (stored as u8).into(),
        DType::I16 if unsigned => (stored as u16).into(),
        _ => stored as i32,
    });
    Sign::Says { unsigned, zero_point }
}

/// One that changes only the width stands for a cast, whose zero points say nothing.
fn rescale(op: OpView<'_>, operand: usize, unsigned: bool) -> Sign {
    match [1, 2, 3, 4].map(|operand| scalar(op, operand)) {
        [Some(multiplier), Some(shift @ 0..63), Some(0), Some(0)] if multiplier == 1 << shift => {
            Sign::Says { unsigned, zero_point: None }
        }
        _ => says(op, operand, unsigned),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_operators_at_the_edge_give_signs_and_zero_points() {
        let model = Model::from_text(
            "%r: i8[4] = reverse %x: i8[4] {axis = 0}
            %s: i8[4] = rescale %r, i32(1073741824), i8(30), i8(-56), i8(3) {input_unsigned = true}
            %a: i8[4] = negate %two: i8[4], i8(1), i8(5)
            %b: i8[4] = negate %two, i8(2), i8(5)
            %both: i8[8] = concat %a, %b {axis = 0}
            %wide: i32[4] = rescale %cast: i8[4], i32(1073741824), i8(30), i8(0), i32(0)
            output %s, %both, %wide",
        )
        .unwrap();
        let brief = |meanings: Vec<Meaning>| -> Vec<_> {
            meanings.iter().map(|meaning| (meaning.unsigned, meaning.zero_point)).collect()
        };
        assert_eq!(
            brief(model.input_meanings()),
            [(true, Some(200)), (false, None), (false, None)]
        );
        assert_eq!(
            brief(model.output_meanings()),
            [(false, Some(3)), (false, Some(5)), (false, None)]
        );
    }
}
