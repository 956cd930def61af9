//! The TOSA 1.0 specification: first types and ranks, then the ERROR_IF conditions on operands and
//! attributes, then the results and whatever needs all that to hold.

rules! {
    illegal_types, operand_rank, variable_operand, tensor_size;
    operand_shape, bad_axis, bad_window, bad_permutation, bad_layout, bad_resize, bad_rescale,
    clamp_bounds, zero_point, graph_signature, variable_access;
    result_shape, unpredictable_result, level_8k, illegal_cast, same_type_cast, int64;
}
