//! What Vela and the Ethos-U55 cannot do, or do wrongly: first what the NPU lacks altogether, then
//! its limits, then what compiles to other numbers than TOSA's. [`crate::target`] has the facts.
//!
//! Codes from U101 are for graphs that Vela accepts. Those that rest only on our own model of the
//! command stream are warnings.

rules! {
    float, unreadable;
    unsupported_operator, unsupported_type, bool_cast, bool_tensor, int32_cast, unwritten_output;
    runtime_parameter, stride, kernel_depth, channels, padded_average, argmax_shape, resize_form,
    reverse_channels, transpose_size, shared_depthwise_weights;
    int48, misfused_rescale, stale_shape, truncating_shift, reverse_int32, resize_sampling,
    narrowing_cast, int32_rescale, double_rounded_mul, operand_factors, misplaced_saturation,
    mixed_channels, lost_offset, misfused_activation, lost_zero_point, lost_output,
    initialised_variable, constant_transpose, misplaced_scalar, many_operations;
}

use crate::check::Context;
use crate::target::Graph;

/// The remedy for each pair of operators that goes wrong only when Vela fuses it.
const KEEP_APART: &str = "put a copy between the two operators, such as a TILE by all ones; \
    `tosa-u55 rewrite --emulate` does that";

/// Answers a question about an operator's neighbours.
fn with_graph<T>(cx: &Context<'_>, ask: impl FnOnce(Graph<'_>) -> T) -> T {
    ask(Graph {
        block: cx.block,
        wiring: cx.wiring,
        is_valid: &|op| cx.passed(op),
        range: &|value| cx.range(value),
    })
}
