//! What the faults about variables have in common.

use crate::ir::{Block, HashMap, OpId, OpKind, Value, ValueId};
use crate::target::GraphView;

/// TOSA knows a variable by its `variable_name`, which is the tensor's unless it is given.
pub(super) fn identity<'v>(variable: &'v Value<'_>) -> &'v str {
    let given = variable.extras.as_ref().map(|extras| &*extras.variable_name);
    given.filter(|name| !name.is_empty()).unwrap_or(&variable.name)
}

pub(super) fn all<'b>(block: &'b Block<'_>) -> impl Iterator<Item = ValueId> + 'b {
    block.value_ids().filter(|&value| block[value].is_variable())
}

/// The operators that write each variable, by its [`identity`], in file order.
pub(super) fn writers<'b>(block: &'b Block<'_>) -> HashMap<&'b str, Vec<OpId>> {
    let mut writers: HashMap<_, Vec<_>> = HashMap::default();
    // These two only declare the variable, or give its initial value.
    let writes = |&op: &OpId| !matches!(block[op].kind, OpKind::Const | OpKind::Variable);
    for op in block.op_ids().filter(writes) {
        for variable in block.view(op).output_values().filter(|value| value.is_variable()) {
            writers.entry(identity(variable)).or_default().push(op);
        }
    }
    writers
}

pub(super) fn is_read(variable: ValueId, graph: &GraphView<'_>) -> bool {
    graph.wiring.is_output(variable) || graph.readers(variable).next().is_some()
}

/// Each tensor whose variable an earlier one stands for too, with that one.
pub(super) fn seconds(block: &Block<'_>) -> Vec<(ValueId, ValueId)> {
    let mut firsts = HashMap::default();
    let with_first =
        |variable| (variable, *firsts.entry(identity(&block[variable])).or_insert(variable));
    all(block).map(with_first).filter(|(variable, first)| variable != first).collect()
}
