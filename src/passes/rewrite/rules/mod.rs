//! The rules, one to a file. An operator is offered to them in this order.

use crate::rewrite::emitter::Rule;

macro_rules! rules {
    ($($rule:ident,)*) => {
        $(mod $rule;)*

        pub(super) const ALL: &[Rule] = &[$($rule::RULE),*];
    };
}

rules! {
    same_type_cast,
    constant_cast,
    cast_chain,
    cast_splice,
    unsigned_rescale,
    fold,
    bool_cast,
    tabulate,
    narrowing_cast,
    compare,
    logic,
    select,
    reduce,
    argmax,
    reverse,
    right_shift,
    left_shift,
    bitwise_mask,
    bitwise,
    constant_divisor,
    divide,
    wide_mul,
    fitting_mul,
    channel_groups,
    nearest_resize,
    bilinear_resize,
    transpose_conv,
    runtime_conv,
    conv3d,
    conv_limits,
    shared_int48,
    pool_limits,
    matmul,
    large_transpose,
    large_sum,
    constant_indices,
    gather,
    scatter,
    cond_if,
    while_loop,
    merge_axes,
}

/// The rule whose constants stand in for older ones, and so cost nothing.
pub(super) const FOLD: &str = fold::RULE.name;
