//! What the Ethos-U55 cannot do: first what it lacks altogether, then its limits.
//! [`crate::target`] has the facts. What Vela gets wrong is in [`crate::faults`].

rules! {
    float, unreadable;
    unsupported_operator, unsupported_type, bool_cast, bool_tensor, int32_cast;
    runtime_parameter, stride, kernel_depth, channels, padded_average, argmax_shape, resize_form,
    reverse_channels, transpose_size;
    int48, many_operations, shifted_resize, table_gap;
}
