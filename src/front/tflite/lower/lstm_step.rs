//! One step of an LSTM. The four gates share two matrix products.
//!
//! LiteRT has no int16 kernel, so that follows TFLite Micro, which differs from the int8 one in
//! its sigmoid and tanh and in how it rounds.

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
/// Input, forget, output, and last the candidate, which alone takes a tanh.
const GATES: [usize; 4] = [0, 1, 3, 2];
/// A gate's sum is an int16 in Q3.
const SUM_BITS: i64 = 3;

pub(super) struct Lstm<'a> {
    pub options: Options<'a>,
    pub units: i32,
    pub input: Encoding,
    pub hidden: Encoding,
    pub cell: Encoding,
}

impl Lstm<'_> {
    /// The next hidden and cell states. All three operands have four axes.
    pub(super) fn step(
        &self,
        graph: &mut Graph<'_>,
        input: ValueId,
        [hidden, cell]: [ValueId; 2],
    ) -> Result<[ValueId; 2]> {
        let from_input = self.weigh(graph, (input, self.input), INPUT_WEIGHTS)?;
        let from_hidden = self.weigh(graph, (hidden, self.hidden), RECURRENT_WEIGHTS)?;
        let [from_input, from_hidden] = [from_input, from_hidden].map(|sums| graph.widened(sums));
        let sums = graph.add(from_input, from_hidden);
        if self.input.dtype == F32 {
            self.float_update(graph, sums, cell)
        } else {
            self.integer_update(graph, sums, cell)
        }
    }

    /// All gates' products with the weights from `first` on. The input's have the biases.
    fn weigh(
        &self,
        graph: &mut Graph<'_>,
        (value, from): (ValueId, Encoding),
        first: usize,
    ) -> Result<ValueId> {
        let (depth, units, is_input) = (graph.dims(value)[3], self.units, first == INPUT_WEIGHTS);
        let (weight_type, bias_type, sum_type) = match from.dtype {
            I8 => (TensorType::INT8, TensorType::INT32, I32),
            I16 => (TensorType::INT8, TensorType::INT64, I48),
            _ => (TensorType::FLOAT32, TensorType::FLOAT32, F32),
        };
        let (mut weights, mut biases, mut multipliers) = (Vec::new(), Vec::new(), Vec::new());
        for gate in GATES {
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
        let weights = graph.constant_bytes(dtype, &[4 * units, 1, 1, depth], weights);
        let biases = graph.constant(sum_type, &[4 * units], biases);
        let how = Convolution { input_zp: from.zero_point, ..Convolution::default() };
        let sums = graph.conv2d(value, weights, biases, how);
        let (rounding, to) = match sum_type {
            F32 => return Ok(sums),
            I48 => (RoundingMode::Single, I16),
            _ => (RoundingMode::Double, if is_input { I16 } else { I32 }),
        };
        Ok(graph.scale_with(rounding, (sums, 0), &multipliers, Encoding::plain(to)))
    }

    /// The input, forget and output gates, and the candidate's sum.
    fn gates<'a>(
        &self,
        graph: &mut Graph<'a>,
        sums: ValueId,
        logistic: impl FnOnce(&mut Graph<'a>, ValueId) -> ValueId,
    ) -> [ValueId; 4] {
        let three = graph.part(sums, 3, 0, 3 * self.units);
        let three = logistic(graph, three);
        [(three, 0), (three, 1), (three, 2), (sums, 3)]
            .map(|(all, gate)| graph.part(all, 3, gate * self.units, self.units))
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
        let [input, forget, output, candidate] = self.gates(graph, sums, Graph::sigmoid);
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
        sums: ValueId,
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

        let sums = graph.saturated(sums, I16);
        let [input, forget, output, candidate] =
            self.gates(graph, sums, |graph, sums| self.logistic(graph, sums));
        let candidate = self.tanh(graph, candidate, SUM_BITS);
        let [kept, added] = [(forget, cell, to_cell[0]), (input, candidate, to_cell[1])].map(
            |(gate, value, by)| {
                let product = graph.mul(gate, value, 0);
                let term = graph.scale(product, by, Encoding::plain(I16));
                graph.widened(term)
            },
        );
        let cell = graph.add(kept, added);
        let mut cell = graph.saturated(cell, I16);
        if let clip @ 1.. = i64::from((self.options.cell_clip() / self.cell.scale) as i16) {
            cell = graph.clamp(cell, -clip, clip);
        }
        let squashed = self.tanh(graph, cell, integer_bits);
        let product = graph.mul(output, squashed, 0);
        Ok([graph.scale(product, to_hidden, hidden), cell])
    }

    fn logistic(&self, graph: &mut Graph<'_>, sums: ValueId) -> ValueId {
        if self.input.dtype == I16 {
            let position = graph.times(sums, 3);
            return sigmoid16::logistic_at(graph, position);
        }
        let wide = graph.widened(sums);
        let wide = graph.short_logistic(wide);
        graph.saturated(wide, I16)
    }

    fn tanh(&self, graph: &mut Graph<'_>, value: ValueId, integer_bits: i64) -> ValueId {
        let wide = graph.widened(value);
        if self.input.dtype == I16 {
            let position = graph.times_fraction(wide, 3 << integer_bits, SUM_BITS);
            return sigmoid16::tanh_at(graph, position);
        }
        let wide = graph.short_tanh(wide, integer_bits);
        graph.saturated(wide, I16)
    }
}
