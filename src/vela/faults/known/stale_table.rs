use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Subject, Symptom};
use crate::fusion::Fusion;
use crate::ir::OpKind::*;
use crate::ir::{HashMap, HashSet, OpView, ValueId};
use crate::target::{HORIZON, is_erased};

pub(super) const FAULT: Fault = Fault {
    code: "U135",
    name: "stale-table",
    summary: "A TABLE is not loaded again after a TRANSPOSE or MATMUL has overwritten it.",
    explanation: "Every operation without a table uses the table's part of SHRAM for its sums. \
        Vela allows for that, except in these two. If nothing else runs between two uses of the \
        same entries, the second looks up junk. They can be on different branches.",
    cause: "`PrepareCommand` in `ethos_u55_register_cs_generator.cpp`",
    scope: Scope::SmallShram,
    example: "\
%entries: i8[256] = const (1, 5, -7, 9, 3, ...)
%first: i8[1,8,8] = table %x: i8[1,8,8], %entries
%sums: i32[1,8,8] = matmul %first, %first, i8(0), i8(0)
%scaled: i8[1,8,8] = rescale %sums, i32(1518500250), i8(33), i32(0), i8(0)
%y: i8[1,8,8] = table %scaled, %entries
output %y",
    remedy: "copy the first operand of the TRANSPOSE or MATMUL, with a TILE by all ones",
    detector: Detector::Graph(detect),
};

/// Follows Vela's record of the loaded tables through its order of operations.
fn detect(vela: &Fusion<'_>) -> Vec<(Subject, Symptom)> {
    let tables: Vec<_> = vela.ops_of(&[Table]).map(|(_, op)| op).collect();
    if tables.len() < 2 {
        return Vec::new();
    }
    // Most operators apply a table as they write, and so leave the record alone.
    let hosts: HashSet<ValueId> = tables.iter().filter_map(|&op| host(op, vela)).collect();
    let mut overwritten: HashMap<Vec<i64>, OpView<'_>> = HashMap::default();
    let (mut loaded, mut found) = (Vec::new(), Vec::new());
    for (id, op) in vela.schedule() {
        match op.kind {
            _ if is_erased(op) => {}
            Table => {
                let entries: Vec<i64> =
                    vela.constant(op.inputs[1]).iter().flat_map(|it| it.ints()).collect();
                if let Some(culprit) = overwritten.remove(&entries) {
                    let label = format!("a {} has overwritten this", culprit.kind.spec_name());
                    let message = "Vela does not load this TABLE again";
                    let cure = Cure::before(culprit, vela);
                    let symptom = Symptom::new(message, Place::Operand(1), label, cure);
                    found.push((Subject::Op(id), symptom));
                }
                loaded.push(entries);
            }
            MatMul | Transpose => {
                overwritten.extend(loaded.drain(..).map(|entries| (entries, op)));
            }
            _ if is_an_operation(op, vela) && !hosts.contains(&op.outputs[0]) => {
                loaded.clear();
                overwritten.clear();
            }
            _ => {}
        }
    }
    found
}

/// The result of the operator into which Vela may merge `table`.
fn host<'g>(table: OpView<'g>, vela: &Fusion<'g>) -> Option<ValueId> {
    let merged_into = |&op: &OpView<'g>| match op.kind {
        Clamp => vela.feeder(op.inputs[0]),
        _ => vela.host_before(op),
    };
    let host =
        std::iter::successors(vela.feeder(table.inputs[0]), merged_into).take(HORIZON).last();
    host.map(|host| host.outputs[0])
}

/// Whether Vela is sure to make an operation of `op`.
fn is_an_operation<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> bool {
    match op.kind {
        Clamp | Concat | Pad | Slice => false,
        Rescale => vela.host_before(op).is_none() && !vela.fuses_forward(op),
        _ => !op.inputs.is_empty() && !op.outputs.is_empty(),
    }
}
