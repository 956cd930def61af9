//! The rewrites, one to a file, in the order in which they run.

use super::draft::Draft;
use crate::ir::ValueId;

pub(super) struct Rewrite {
    pub name: &'static str,
    pub summary: &'static str,
    /// Whether it also runs before a model is made legal.
    pub is_early: bool,
    /// Tries to replace a live value, and says whether it did.
    pub apply: fn(&mut Draft<'_>, ValueId) -> bool,
}

macro_rules! rewrites {
    ($($name:ident),* $(,)?) => {
        $(mod $name;)*

        pub(super) const ALL: &[Rewrite] = &[$($name::REWRITE),*];
    };
}

// Those that recognise a pattern come before those that reshape it or add to it.
rewrites! {
    merge_reshapes,
    merge_slices,
    reuse,
    crop,
    dead_channels,
    constant_matmul,
    fold_dilation,
    stack_batch,
    keyed_argmax,
    channel_lines,
    prelu,
    bounded_select,
    cancel_transposes,
    fewer_swaps,
    swap_matmul,
    scalar_constant,
    fuse_add,
    fold_constant,
    table,
    transpose_by_kernel,
    turn_images,
    fold_pixels,
    long_rows,
    wide_table,
    sum_by_kernel,
    channel_gain,
    narrow_operands,
    reduce_across,
    wide_pool,
    flatten,
    join_activation,

    tile_operand,
    stage_constant,
    scale_by_product,
    carry,
}
