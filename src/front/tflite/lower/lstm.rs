//! UNIDIRECTIONAL_SEQUENCE_LSTM, as Keras exports it: no peepholes, projection or normalization.
//!
//! A quantized step takes some 80 operations, so a sequence is a WHILE_LOOP and not a copy of the
//! step for each of its places.

use super::lstm_step::{INPUT_WEIGHTS, Lstm};
use super::prelude::*;

/// The places of operands.
const HIDDEN: usize = 18;
const CELL: usize = 19;
const EXTRAS: [usize; 9] = [9, 10, 11, 16, 17, 20, 21, 22, 23];
/// About the SRAM that a step takes anyway.
const FEW_BYTES: i64 = 1024;

pub(in crate::front::tflite) fn lstm(graph: &mut Graph<'_>) -> Result<ValueId> {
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
        hidden.dtype == input.dtype && cell.dtype == if input.is_narrow() { I16 } else { F32 };
    let fits = |state: &Operand| super::layout::product(&state.dims) == batch.saturating_mul(units);
    ensure!(
        types_suit && fits(&hidden) && fits(&cell) && units < 1 << 28,
        "the state does not suit"
    );
    // The input's weights are read once for all steps, if their products take little more room.
    let bytes = i64::from(input.dtype.bits() / 8);
    let (step, products) = (bytes * (i64::from(depth) + i64::from(units)), 8 * i64::from(units));
    let is_small = products.saturating_mul(i64::from(steps) * i64::from(batch)) <= FEW_BYTES;
    let is_weighed = steps > 1 && input.is_narrow() && (is_small || products <= step);
    let lstm = Lstm {
        is_weighed,
        options,
        units,
        input: input.encoding,
        hidden: hidden.encoding,
        cell: cell.encoding,
    };

    let order = if options.time_major() { [0, 1, 2] } else { [1, 0, 2] };
    let sequence = graph.permuted(input.value, &order);
    let state = [hidden.value, cell.value].map(|state| graph.shaped(state, &[1, 1, batch, units]));
    let ([hidden, cell], outputs) = if steps == 1 {
        let input = graph.shaped(sequence, &[1, 1, batch, depth]);
        let state = lstm.step(graph, input, state)?;
        (state, state[0])
    } else {
        let (mut sequence, mut depth) = (sequence, depth);
        if is_weighed {
            let image = graph.shaped(sequence, &[1, steps, batch, depth]);
            (sequence, depth) = (lstm.weigh_input(graph, image)?, 4 * units);
        }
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
}
