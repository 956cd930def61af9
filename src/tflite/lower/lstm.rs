//! UNIDIRECTIONAL_SEQUENCE_LSTM, as Keras exports it: no peepholes, projection or normalization.
//!
//! The four gates share two matrix products. The int8 kernel's sigmoid and tanh take some 60
//! operators each, so a sequence is a WHILE_LOOP and not a copy of the step for each of its places.

use super::prelude::*;
use super::scaling::Multiplier;
use super::steps::bits;
use crate::edit::{Convolution, RoundingMode};
use crate::tflite::wire::UnidirectionalSequenceLSTMOptions as Options;

/// The places of the operands. Each of the first three starts a list of four gates.
const INPUT_WEIGHTS: usize = 1;
const RECURRENT_WEIGHTS: usize = 5;
const BIASES: usize = 12;
const HIDDEN: usize = 18;
const CELL: usize = 19;
const EXTRAS: [usize; 9] = [9, 10, 11, 16, 17, 20, 21, 22, 23];
/// Input, forget, output, and last the candidate, which alone takes a tanh.
const GATES: [usize; 4] = [0, 1, 3, 2];

struct Lstm<'a> {
    options: Options<'a>,
    units: i32,
    input: Encoding,
    hidden: Encoding,
    cell: Encoding,
}

pub(in crate::tflite) fn lstm(graph: &mut Graph<'_>) -> Result<ValueId> {
    let options =
        required(graph.operator().builtin_options_as_unidirectional_sequence_lstmoptions())?;
    if !graph.has_operand(INPUT_WEIGHTS) || EXTRAS.iter().any(|&place| graph.has_operand(place)) {
        return Err(unsupported(
            "an LSTM with coupled gates, peepholes, projection or normalization",
        ));
    }
    let (input, [major, minor, depth]) = graph.ranked(0)?;
    let (steps, batch) = if options.time_major() { (major, minor) } else { (minor, major) };
    let (_, [units, _]) = graph.ranked(INPUT_WEIGHTS)?;
    let (hidden, cell) = (graph.state_operand(HIDDEN)?, graph.state_operand(CELL)?);
    let types_suit =
        hidden.dtype == input.dtype && cell.dtype == if input.dtype == I8 { I16 } else { F32 };
    let fits = |state: &Operand| super::layout::product(&state.dims) == batch.saturating_mul(units);
    ensure!(
        types_suit && fits(&hidden) && fits(&cell) && units < 1 << 28,
        "the state does not suit"
    );
    let lstm = Lstm {
        options,
        units,
        input: input.encoding,
        hidden: hidden.encoding,
        cell: cell.encoding,
    };
    graph.vela_computes_otherwise = true;

    let order = if options.time_major() { [0, 1, 2] } else { [1, 0, 2] };
    let sequence = graph.permuted(input.value, &order);
    let state = [hidden.value, cell.value].map(|state| graph.shaped(state, &[1, 1, batch, units]));
    let ([hidden, cell], outputs) = if steps == 1 {
        let input = graph.shaped(sequence, &[1, 1, batch, depth]);
        let state = lstm.step(graph, input, state)?;
        (state, state[0])
    } else {
        let sequence = graph.shaped(sequence, &[1, steps, batch * depth]);
        lstm.repeat(graph, sequence, [steps, batch, depth], state)?
    };
    graph.update_state_operand(HIDDEN, hidden)?;
    graph.update_state_operand(CELL, cell)?;
    let outputs = graph.shaped(outputs, &[steps, batch, units]);
    Ok(graph.permuted(outputs, &order))
}

impl Lstm<'_> {
    /// The last state, and the hidden state after each step.
    fn repeat(
        &self,
        graph: &mut Graph<'_>,
        sequence: ValueId,
        [steps, batch, depth]: [i32; 3],
        [hidden, cell]: [ValueId; 2],
    ) -> Result<([ValueId; 2], ValueId)> {
        graph.spend(1 << 17)?;
        let (counter, width) = (graph.constant(I32, &[1, 1], [0]), batch * self.units);
        let zero = graph.constant(self.hidden.dtype, &[1, 1, width], vec![0; width as usize]);
        let blank = graph.tile(zero, &[1, steps, 1]);
        let (carried, subgraph) = ([counter, sequence, hidden, cell, blank], graph.scope.subgraph);
        let condition = graph.within(subgraph, &carried, |graph, carried| {
            let end = graph.scalar_like(carried[0], steps.into());
            Ok(vec![graph.greater(end, carried[0])])
        })?;
        let body = graph.within(subgraph, &carried, |graph, carried| {
            let input = graph.gather(carried[1], carried[0]);
            let input = graph.shaped(input, &[1, 1, batch, depth]);
            let [hidden, cell] = self.step(graph, input, [carried[2], carried[3]])?;
            let row = graph.shaped(hidden, &[1, 1, width]);
            let outputs = graph.scatter(carried[4], carried[0], row);
            Ok(vec![graph.plus(carried[0], 1), carried[1], hidden, cell, outputs])
        })?;
        let results = graph.scope.editor.while_loop(&carried, condition.editor, body.editor);
        Ok(([results[2], results[3]], results[4]))
    }

    /// The next hidden and cell states.
    fn step(
        &self,
        graph: &mut Graph<'_>,
        input: ValueId,
        [hidden, cell]: [ValueId; 2],
    ) -> Result<[ValueId; 2]> {
        let from_input = self.weigh(graph, (input, self.input), INPUT_WEIGHTS, I16)?;
        let from_hidden = self.weigh(graph, (hidden, self.hidden), RECURRENT_WEIGHTS, I32)?;
        let from_input = graph.widened(from_input);
        let sums = graph.add(from_input, from_hidden);
        if self.input.dtype == F32 {
            self.float_update(graph, sums, cell)
        } else {
            self.int8_update(graph, sums, cell)
        }
    }

    /// All gates' products with the weights from `first` on, in Q3. The input's have the biases.
    fn weigh(
        &self,
        graph: &mut Graph<'_>,
        (value, from): (ValueId, Encoding),
        first: usize,
        to: DType,
    ) -> Result<ValueId> {
        let (depth, units) = (graph.dims(value)[3], self.units);
        let sum_type = if from.dtype == F32 { F32 } else { I32 };
        let (mut weights, mut biases, mut multipliers) = (Vec::new(), Vec::new(), Vec::new());
        for gate in GATES {
            let (matrix, bias) =
                (graph.operand_tensor(first + gate)?, graph.operand_tensor(BIASES + gate)?);
            let suits = matrix.dims[..] == [units, depth] && bias.dims[..] == [units];
            ensure!(suits && bias.encoding.dtype == sum_type, "the weights or biases do not suit");
            if matrix.encoding.stored != from.stored
                || matrix.data.is_empty()
                || bias.data.is_empty()
            {
                return Err(unsupported(
                    "an LSTM whose weights are computed or of another type than its input",
                ));
            }
            weights.extend_from_slice(matrix.data);
            biases
                .extend(bias.elements().map(|bias| if first == INPUT_WEIGHTS { bias } else { 0 }));
            let multiplier = Multiplier::of(matrix.encoding.scale * from.scale * 4096.0)?;
            multipliers.extend(std::iter::repeat_n(multiplier, units as usize));
        }
        let weights = graph.constant_bytes(from.dtype, &[4 * units, 1, 1, depth], weights);
        let biases = graph.constant(sum_type, &[4 * units], biases);
        let how = Convolution { input_zp: from.zero_point, ..Convolution::default() };
        let sums = graph.conv2d(value, weights, biases, how);
        if sum_type == F32 {
            return Ok(sums);
        }
        Ok(graph.scale_with(RoundingMode::Double, (sums, 0), &multipliers, Encoding::plain(to)))
    }

    /// The input, forget and output gates, out of all three side by side.
    fn gates(&self, graph: &mut Graph<'_>, all: ValueId) -> [ValueId; 3] {
        [0, 1, 2].map(|gate| graph.part(all, 3, gate * self.units, self.units))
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
        let gates = graph.part(sums, 3, 0, 3 * self.units);
        let gates = graph.sigmoid(gates);
        let [input, forget, output] = self.gates(graph, gates);
        let candidate = graph.part(sums, 3, 3 * self.units, self.units);
        let candidate = squash(graph, candidate)?;
        let (kept, added) = (graph.mul(forget, cell, 0), graph.mul(input, candidate, 0));
        let mut cell = graph.add(kept, added);
        if self.options.cell_clip() > 0.0 {
            cell =
                graph.clamp(cell, bits(-self.options.cell_clip()), bits(self.options.cell_clip()));
        }
        let squashed = squash(graph, cell)?;
        Ok([graph.mul(output, squashed, 0), cell])
    }

    fn int8_update(
        &self,
        graph: &mut Graph<'_>,
        sums: ValueId,
        cell: ValueId,
    ) -> Result<[ValueId; 2]> {
        let integer_bits = (libm::log2f(self.cell.scale).round() as i64).saturating_add(15);
        ensure!((0..=6).contains(&integer_bits), "the cell's scale is {}", self.cell.scale);
        let intermediates = graph.operator().intermediates().unwrap_or_default();
        ensure!(intermediates.len() == 5, "the scale of the hidden state is missing");
        let hidden = Encoding { dtype: I8, ..graph.tensor(intermediates.get(4))?.encoding };
        let to_hidden = Multiplier::of((2f64.powi(-30) / f64::from(hidden.scale)) as f32)?;

        // Slices are of int16, which Vela gets right where it does not those of int32.
        let sums = graph.saturated(sums, I16);
        let gates = graph.part(sums, 3, 0, 3 * self.units);
        let gates = graph.widened(gates);
        let gates = graph.short_logistic(gates);
        let gates = graph.saturated(gates, I16);
        let [input, forget, output] = self.gates(graph, gates);
        let candidate = graph.part(sums, 3, 3 * self.units, self.units);
        let candidate = tanh(graph, candidate, 3);

        let [kept, added] = [(forget, cell, 15), (input, candidate, 15 + integer_bits)].map(
            |(gate, value, places)| {
                let product = graph.mul(gate, value, 0);
                let term = graph.scale(product, Multiplier::halving(places), Encoding::plain(I16));
                graph.widened(term)
            },
        );
        let cell = graph.add(kept, added);
        let mut cell = graph.saturated(cell, I16);
        if let clip @ 1.. = i64::from((self.options.cell_clip() / self.cell.scale) as i16) {
            cell = graph.clamp(cell, -clip, clip);
        }
        let squashed = tanh(graph, cell, integer_bits);
        let product = graph.mul(output, squashed, 0);
        Ok([graph.scale(product, to_hidden, hidden), cell])
    }
}

fn tanh(graph: &mut Graph<'_>, value: ValueId, integer_bits: i64) -> ValueId {
    let wide = graph.widened(value);
    let wide = graph.short_tanh(wide, integer_bits);
    graph.saturated(wide, I16)
}
