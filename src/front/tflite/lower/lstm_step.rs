//! One step of an LSTM. Narrow gates share their matrix products and their curves.
//!
//! LiteRT has no int16 kernel, so that follows TFLite Micro, which differs from the int8 one in
//! its sigmoid and tanh and in how it rounds.

mod curves;

use std::ops::Range;

use itertools::Itertools;

use self::curves::{Curve, Short};
use super::prelude::*;
use super::scaling::Multiplier;
use super::sigmoid16;
use super::steps::bits;
use crate::edit::{Convolution, RoundingMode};
use crate::tflite::wire::UnidirectionalSequenceLSTMOptions as Options;

/// The places of the operands, each of which starts a list of four gates.
pub(super) const INPUT_WEIGHTS: usize = 1;
const RECURRENT_WEIGHTS: usize = 5;
const BIASES: usize = 12;
/// Forget, output, input, and last the candidate, which alone takes a tanh.
const GATES: [usize; 4] = [1, 3, 0, 2];
/// Gates are computed together up to so many elements. More would save little time, and cost SRAM.
const JOINED_ELEMENTS: i32 = 256;
/// A gate's sum is an int16 in Q3.
const SUM_BITS: i64 = 3;

pub(super) struct Lstm<'a> {
    pub options: Options<'a>,
    pub units: i32,
    pub input: Encoding,
    pub hidden: Encoding,
    pub cell: Encoding,
    /// Whether a step is given the input's [products](Self::weigh_input), and not the input.
    pub is_weighed: bool,
}

impl Lstm<'_> {
    /// The next hidden and cell states. All three operands have four axes.
    pub(super) fn step(
        &self,
        graph: &mut Graph<'_>,
        input: ValueId,
        [hidden, cell]: [ValueId; 2],
    ) -> Result<[ValueId; 2]> {
        let width = self.units.saturating_mul(graph.dims(hidden)[2]);
        let fits = |&gates: &i32| self.input.dtype == F32 || width <= JOINED_ELEMENTS / gates;
        let joined = [4, 2].into_iter().find(fits).unwrap_or(1);
        let mut sums = Vec::new();
        for gates in (0..4).step_by(joined as usize).map(|first| first..first + joined) {
            let from_input = match self.is_weighed {
                true => graph.part(input, 3, gates.start * self.units, joined * self.units),
                false => self.weigh(graph, (input, self.input), INPUT_WEIGHTS, gates.clone())?,
            };
            let from_hidden =
                self.weigh(graph, (hidden, self.hidden), RECURRENT_WEIGHTS, gates.clone())?;
            let [left, right] = [from_input, from_hidden].map(|sums| graph.widened(sums));
            sums.push((gates, graph.add(left, right)));
        }
        if self.input.dtype == F32 {
            self.float_update(graph, sums[0].1, cell)
        } else {
            self.integer_update(graph, sums, cell)
        }
    }

    /// What the input adds to all four gates.
    pub(super) fn weigh_input(&self, graph: &mut Graph<'_>, input: ValueId) -> Result<ValueId> {
        self.weigh(graph, (input, self.input), INPUT_WEIGHTS, 0..4)
    }

    /// The products of `gates` with the weights from `first` on. The input's have the biases.
    fn weigh(
        &self,
        graph: &mut Graph<'_>,
        (value, from): (ValueId, Encoding),
        first: usize,
        gates: Range<i32>,
    ) -> Result<ValueId> {
        let (depth, units, is_input) = (graph.dims(value)[3], self.units, first == INPUT_WEIGHTS);
        let (weight_type, bias_type, sum_type) = match from.dtype {
            I8 => (TensorType::INT8, TensorType::INT32, I32),
            I16 => (TensorType::INT8, TensorType::INT64, I48),
            _ => (TensorType::FLOAT32, TensorType::FLOAT32, F32),
        };
        let (mut weights, mut biases, mut multipliers) = (Vec::new(), Vec::new(), Vec::new());
        let channels = gates.len() as i32 * units;
        for gate in gates.map(|gate| GATES[gate as usize]) {
            let (matrix, bias) =
                (graph.operand_tensor(first + gate)?, graph.operand_tensor(BIASES + gate)?);
            let suits = matrix.dims[..] == [units, depth] && bias.dims[..] == [units];
            ensure!(
                suits && bias.encoding.stored == bias_type,
                "the weights or biases do not suit"
            );
            if matrix.encoding.stored != weight_type
                || matrix.data.is_empty()
                || bias.data.is_empty()
            {
                return Err(unsupported(format!(
                    "an LSTM without constant {weight_type:?} weights"
                )));
            }
            weights.extend_from_slice(matrix.data);
            biases.extend(bias.elements().map(|bias| if is_input { bias } else { 0 }));
            let multiplier = Multiplier::of(matrix.encoding.scale * from.scale * 4096.0)?;
            let multiplier = if sum_type == I48 { multiplier.reduced() } else { multiplier };
            multipliers.extend(std::iter::repeat_n(multiplier, units as usize));
        }
        let dtype = if sum_type == F32 { F32 } else { I8 };
        let weights = graph.constant_bytes(dtype, &[channels, 1, 1, depth], weights);
        let biases = graph.constant(sum_type, &[channels], biases);
        let how = Convolution { input_zp: from.zero_point, ..Convolution::default() };
        let sums = graph.conv2d(value, weights, biases, how);
        let (rounding, to) = match sum_type {
            F32 => return Ok(sums),
            I48 => (RoundingMode::Single, I16),
            _ => (RoundingMode::Double, if is_input { I16 } else { I32 }),
        };
        Ok(graph.scale_with(rounding, (sums, 0), &multipliers, Encoding::plain(to)))
    }

    fn float_update(
        &self,
        graph: &mut Graph<'_>,
        sums: ValueId,
        cell: ValueId,
    ) -> Result<[ValueId; 2]> {
        let squash = |graph: &mut Graph<'_>, value| match self.options.fused_activation_function() {
            Activation::TANH => Ok(graph.tanh(value)),
            other => graph.activate(value, other),
        };
        let (three, units) = (graph.part(sums, 3, 0, 3 * self.units), self.units);
        let three = graph.sigmoid(three);
        let [forget, output, input] = [0, 1, 2].map(|at| graph.part(three, 3, at * units, units));
        let candidate = graph.part(sums, 3, 3 * units, units);
        let candidate = squash(graph, candidate)?;
        let (kept, added) = (graph.mul(forget, cell, 0), graph.mul(input, candidate, 0));
        let (mut cell, clip) = (graph.add(kept, added), self.options.cell_clip());
        if clip > 0.0 {
            cell = graph.clamp(cell, bits(-clip), bits(clip));
        }
        let squashed = squash(graph, cell)?;
        Ok([graph.mul(output, squashed, 0), cell])
    }

    fn integer_update(
        &self,
        graph: &mut Graph<'_>,
        sums: Vec<(Range<i32>, ValueId)>,
        cell: ValueId,
    ) -> Result<[ValueId; 2]> {
        let integer_bits = (libm::log2f(self.cell.scale).round() as i64).saturating_add(15);
        ensure!((0..=6).contains(&integer_bits), "the cell's scale is {}", self.cell.scale);
        let unit = 2f32.powi(-15);
        let (to_cell, to_hidden, hidden) = if self.input.dtype == I8 {
            let intermediates = graph.operator().intermediates().unwrap_or_default();
            ensure!(intermediates.len() == 5, "the scale of the hidden state is missing");
            let hidden = Encoding { dtype: I8, ..graph.tensor(intermediates.get(4))?.encoding };
            let to_cell = [15, 15 + integer_bits].map(Multiplier::halving);
            (to_cell, Multiplier::of(unit * unit / hidden.scale)?, hidden)
        } else {
            let to_cell =
                [Multiplier::of(unit)?, Multiplier::between(&[unit; 2], self.cell.scale)?];
            (to_cell, Multiplier::between(&[unit; 2], self.hidden.scale)?, self.hidden)
        };

        let mut gates = Vec::new();
        for (group, sums) in sums {
            let curves =
                group.map(|at| if at < 3 { Curve::Sigmoid } else { Curve::Tanh(SUM_BITS) });
            let runs = curves.dedup_with_count().map(|(count, it)| (it, count as i32 * self.units));
            let (sums, runs) = (graph.saturated(sums, I16), runs.collect_vec());
            for (all, (_, count)) in self.curves(graph, sums, &runs).into_iter().zip(runs) {
                let starts = (0..count).step_by(self.units as usize);
                gates.extend(starts.map(|first| all.part(graph, first, self.units)));
            }
        }
        let [forget, output, input, candidate] = gates[..] else { unreachable!("four gates") };
        let product = |graph: &mut Graph<'_>, factors: [Short; 2], by, to| {
            let [left, right] = factors.map(|factor| factor.widened(graph));
            let product = graph.mul(left, right, 0);
            graph.scale(product, by, to)
        };
        let terms = [([forget, cell.into()], to_cell[0]), ([input, candidate], to_cell[1])];
        let [kept, added] = terms.map(|(factors, by)| {
            let term = product(graph, factors, by, Encoding::plain(I16));
            graph.widened(term)
        });
        // The int8 kernel's curves come negated, and its `kept` rounds alike for either sign.
        let is_negated = self.input.dtype == I8;
        let cell = if is_negated { graph.sub(added, kept) } else { graph.add(added, kept) };
        let mut cell = graph.saturated(cell, I16);
        if let clip @ 1.. = i64::from((self.options.cell_clip() / self.cell.scale) as i16) {
            cell = graph.clamp(cell, -clip, clip);
        }
        let squashed = self.curves(graph, cell, &[(Curve::Tanh(integer_bits), self.units)])[0];
        Ok([product(graph, [output, squashed], to_hidden, hidden), cell])
    }

    /// Each curve of its number of the channels of `input`.
    fn curves(&self, graph: &mut Graph<'_>, input: ValueId, runs: &[(Curve, i32)]) -> Vec<Short> {
        if self.input.dtype == I8 {
            return curves::negated(graph, input, runs);
        }
        let mut end = 0;
        let run = |&(curve, count): &(Curve, i32)| {
            let part = graph.part(input, 3, end, count);
            end += count;
            let Curve::Tanh(integer_bits) = curve else {
                let position = graph.times(part, 3);
                return sigmoid16::logistic_at(graph, position);
            };
            let wide = graph.widened(part);
            let position = graph.times_fraction(wide, 3 << integer_bits, SUM_BITS);
            sigmoid16::tanh_at(graph, position)
        };
        runs.iter().map(run).map(Short::from).collect()
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::interp::{self, Interpreter, Scalar, Tensor};
    use crate::tflite::file::File;

    /// What `compute` makes of each int16, from the least.
    pub fn on_every_int16(compute: impl FnOnce(&mut Graph<'_>, ValueId) -> ValueId) -> Vec<i64> {
        // The graph needs a file, and any will do.
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tflite/models/gelu_int16.tflite");
        let bytes = std::fs::read(path).unwrap();
        let file = File::verified(&bytes).unwrap();
        let mut graph = Graph::new(file, 0, |_, _| Ok(Vec::new())).unwrap();
        let input = graph.scope.editor.input("x", I16, &[1, 1, 256, 256]);
        let result = compute(&mut graph, input);
        graph.scope.editor.output("y", result);
        let model = graph.scope.editor.finish();
        let all = Tensor::from_ints(I16, &[1, 1, 256, 256], -32768..32768).unwrap();
        let options = interp::Options { forbid_wrapping: true, ..interp::Options::default() };
        let results = Interpreter::new(&model, &options).unwrap().run(&[all]).unwrap();
        let number = |element| match element {
            Scalar::Int(number) => number,
            other => panic!("{other:?} is no integer"),
        };
        results[0].elements().map(number).collect()
    }
}
