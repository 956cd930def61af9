//! What the Ethos-U55 cannot do: first what it lacks altogether, then its limits.
//! [`crate::target`] has the facts.

use crate::check::Rule;
use crate::ir::OpKind;

// `table_gap` comes first, so that an error which `rewrite` repairs does not hide it.
rules! {
    float, unreadable, table_gap;
    unsupported_operator, unsupported_type, bool_cast, bool_tensor, int32_cast;
    runtime_parameter, stride, kernel_depth, channels, padded_average, argmax_shape, resize_form,
    reverse_channels, transpose_size;
    int48, many_operations, shifted_resize;
}

pub(in crate::passes::check) const UNSUPPORTED_OPERATOR: &Rule = &unsupported_operator::RULE;

/// The operators whose intent a rule may doubt.
pub(in crate::passes::check) const DOUBTABLE: &[OpKind] = &[OpKind::Resize, OpKind::Table];

/// Whether `rule` can object to an operator that a back end without faults calls native.
pub(in crate::passes::check) fn holds_for_native(rule: &Rule) -> bool {
    [&int48::RULE, &table_gap::RULE].contains(&rule)
}
