//! The faults, one to a file, in the order of their codes.

macro_rules! faults {
    ($($fault:ident,)*) => {
        $(mod $fault;)*

        pub(crate) const ALL: &[&super::Fault] = &[$(&$fault::FAULT),*];
    };
}

faults! {
    unwritten_output,
    shared_depthwise_weights,
    misfused_rescale,
    truncating_shift,
    reverse_int32,
    resize_sampling,
    narrowing_cast,
    stale_shape,
    double_rounded_mul,
    operand_factors,
    misplaced_saturation,
    mixed_channels,
    lost_offset,
    misfused_activation,
    lost_zero_point,
    lost_output,
    initialised_variable,
    constant_transpose,
    misplaced_scalar,
    padded_stride,
    merged_transposes,
    equal_weights,
    long_int32_copy,
    wrapping_mul,
    double_rounded_operand,
    slice_rank,
    transposed_table,
    many_shifts,
    nul_in_name,
    variable_operator,
    split_variable,
    constant_variable,
    variable_order,
    padded_planes,
    stale_table,
    long_window,
    long_matmul,
    shared_border,
    cancelled_transposes,
    single_rounded_negate,
    unseen_image,
    racing_slices,
    unbuffered_operand,
    large_kernel,
}
