//! The rewrites, one to a file, in the order in which they run.

use super::graph::Graph;
use crate::ir::ValueId;

pub(super) struct Rewrite {
    pub name: &'static str,
    pub summary: &'static str,
    /// Tries to replace a live value, and says whether it did.
    pub apply: fn(&mut Graph<'_>, ValueId) -> bool,
}

impl Rewrite {
    /// Visits results before their operands, so the largest pattern is met first and new operators
    /// are never met at all. Returns the number of changes.
    pub(super) fn run(&self, graph: &mut Graph<'_>) -> usize {
        let values = graph.block.value_ids().rev();
        values.filter(|&value| is_computed(graph, value) && (self.apply)(graph, value)).count()
    }
}

fn is_computed(graph: &Graph<'_>, value: ValueId) -> bool {
    graph.uses(value) > 0 && graph.producer(value).is_some_and(|op| !op.inputs.is_empty())
}

macro_rules! rewrites {
    ($($name:ident),* $(,)?) => {
        $(mod $name;)*

        pub(super) const ALL: &[Rewrite] = &[$($name::REWRITE),*];
    };
}

rewrites! {
    merge_reshapes,
    merge_slices,
    reuse,
    cancel_transposes,
    scalar_constant,
    table,
    fuse_add,
    wide_table,
    narrow_operands,
    reduce_across,
    merge_axes,
    flatten,
    stage_constant,
}
