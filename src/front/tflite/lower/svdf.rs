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

    let may_overflow = !is_float && largest_sum(graph, &times, rank * memory) > i32::MAX as u64;
    let mut history = graph.shaped(history, &[batch, units, rank * memory]);
    let mut times = graph.shaped(times.value, &[1, units, rank * memory]);
    if !is_float {
        history = graph.centered(&Operand { value: history, ..state.clone() });
        times = graph.widened(times);
    }
    let products = graph.mul(history, times, 0);
    let bias = graph.has_operand(3).then(|| graph.operand(3)).transpose()?;
    let suits = |bias: &Operand| bias.dtype == sum_type && bias.dims[..] == [units];
    ensure!(bias.as_ref().is_none_or(suits), "the bias does not suit");
    let bias = bias.map(|bias| graph.shaped(bias.value, &[1, units, 1]));
    let sums = if may_overflow {
        let bias = bias.map(|bias| graph.spread(bias, &[batch, units, 1]));
        let terms = graph.joined(&[&[products], bias.as_slice()].concat(), 2);
        wrapping_sum(graph, terms)?
    } else {
        let sums = graph.reduce_sum(products, 2);
        bias.map_or(sums, |bias| graph.add(sums, bias))
    };
    let sums = graph.shaped(sums, &[batch, units]);
    if is_float {
        return graph.activate(sums, options.fused_activation_function());
    }
    // The integer kernel leaves its activation to the range of the result.
    let activation = options.fused_activation_function();
    if ![Activation::NONE, Activation::RELU].contains(&activation) {
        return Err(unsupported(format!("the fused activation {activation:?}")));
    }
    let time_scale = graph.operand_tensor(2)?.encoding.scale;
    Ok(graph.scale(sums, Multiplier::between(&[state.scale, time_scale], result.scale)?, result))
}

/// A bound on the magnitude of the second filter's sums of `depth` products and a bias.
fn largest_sum(graph: &mut Graph<'_>, times: &Operand, depth: i32) -> u64 {
    let bias = graph.operand(3).ok().map_or(Some(0), |bias| graph.largest_magnitude(bias.value));
    let reach = if times.dtype == I8 { 255 } else { 1 << 15 };
    graph.heaviest_row(times.value, 0, depth, 0..depth) * reach + bias.unwrap_or(1 << 31)
}

/// The sums along the last axis modulo 2^32, as the kernel has them. TOSA forbids the overflow.
fn wrapping_sum(graph: &mut Graph<'_>, terms: ValueId) -> Result<ValueId> {
    if graph.dims(terms).last() >= Some(&(1 << 15)) {
        return Err(unsupported("so long a memory"));
    }
    let [high, low] = graph.split_sum(terms, 2, 16);
    let turns = graph.shift_rounded(high, 16);
    let excess = graph.times(turns, 1 << 16);
    let high = graph.sub(high, excess);
    // It lies there already, but evident bounds spare the MUL a costly cure against wrapping.
    let high = graph.between(high, i16::MIN.into(), i16::MAX.into());
    let high = graph.times(high, 1 << 16);
    Ok(graph.add(high, low))
}
