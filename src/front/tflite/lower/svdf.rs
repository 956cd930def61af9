//! SVDF: a filter over the features, then one over each filter's latest results, which are state.

use super::layout::product;
use super::prelude::*;
use super::scaling::Multiplier;
use crate::edit::Convolution;

const STATE: usize = 4;

pub(in crate::front::tflite) fn svdf(graph: &mut Graph<'_>) -> Result<ValueId> {
    let options = required(graph.operator().builtin_options_as_svdfoptions())?;
    let ((input, [batch, depth]), result) = (graph.ranked(0)?, graph.result()?);
    let (features, [filters, feature_depth]) = graph.ranked(1)?;
    let (times, [time_filters, memory]) = graph.ranked(2)?;
    let (state, rank) = (graph.state_operand(STATE)?, options.rank());
    let shapes_suit = [feature_depth, time_filters] == [depth, filters]
        && product(&state.dims) == product(&[batch, filters, memory]);
    ensure!(shapes_suit && rank > 0 && filters % rank == 0, "the weights or the state do not suit");
    let is_float = input.dtype == F32;
    if features.dtype != input.dtype || times.dtype != state.dtype || state.is_narrow() == is_float
    {
        return Err(unsupported(format!("{:?} with {:?} weights", input.stored, times.stored)));
    }
    let (units, sum_type) = (filters / rank, if is_float { F32 } else { I32 });

    let no_bias = graph.filled(sum_type, &[filters], 0)?;
    let how = Convolution { input_zp: input.zero_point, ..Convolution::default() };
    let mut newest = graph.weigh(input.value, features.value, no_bias, how);
    if !is_float {
        newest = graph.scale(
            newest,
            Multiplier::between(&[input.scale, features.scale], state.scale)?,
            state.encoding,
        );
    }
    let mut history = graph.shaped(newest, &[batch, filters, 1]);
    if memory > 1 {
        let older = graph.shaped(state.value, &[batch, filters, memory]);
        let older = graph.part(older, 2, 1, memory - 1);
        history = graph.concat(&[older, history], 2);
    }
    graph.update_state_operand(STATE, history)?;

    let mut history = graph.shaped(history, &[batch, units, rank * memory]);
    let mut times = graph.shaped(times.value, &[1, units, rank * memory]);
    if !is_float {
        history = graph.centered(&Operand { value: history, ..state.clone() });
        times = graph.widened(times);
    }
    let products = graph.mul(history, times, 0);
    let sums = graph.reduce_sum(products, 2);
    let mut sums = graph.shaped(sums, &[batch, units]);
    if graph.has_operand(3) {
        let bias = graph.operand(3)?;
        ensure!(bias.dtype == sum_type && bias.dims[..] == [units], "the bias does not suit");
        let bias = graph.shaped(bias.value, &[1, units]);
        sums = graph.add(sums, bias);
    }
    if is_float {
        return graph.activate(sums, options.fused_activation_function());
    }
    // The integer kernel leaves its activation to the range of the result.
    let time_scale = graph.operand_tensor(2)?.encoding.scale;
    Ok(graph.scale(sums, Multiplier::between(&[state.scale, time_scale], result.scale)?, result))
}
