use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::ir::OpKind::{Clamp, MatMul, Table, Transpose};
use crate::ir::{OpView, ValueId};
use crate::spec::typed;
use crate::target::{Fusion, HORIZON};

pub(super) const FAULT: Fault = Fault {
    code: "U135",
    name: "stale-table",
    summary: "A TABLE is not loaded again after a TRANSPOSE or MATMUL has overwritten it.",
    explanation: "Every operation without a table uses the table's part of SHRAM for its sums. \
        Vela allows for that, except in these two. If nothing else runs between two uses of the \
        same entries, the second looks up junk.",
    cause: "`PrepareCommand` in `ethos_u55_register_cs_generator.cpp`",
    scope: Scope::SmallShram,
    example: "\
%entries: i8[256] = const (1, 5, -7, 9, 3, ...)
%first: i8[1,8,8] = table %x: i8[1,8,8], %entries
%sums: i32[1,8,8] = matmul %first, %first, i8(0), i8(0)
%scaled: i8[1,8,8] = rescale %sums, i32(1518500250), i8(33), i32(0), i8(0)
%y: i8[1,8,8] = table %scaled, %entries
output %y",
    remedy: "copy the result of the first TABLE, with a TILE by all ones",
    detector: Detector::Op(&[Table], detect),
};

/// An operand of a TRANSPOSE or MATMUL.
type Edge<'g> = (OpView<'g>, usize);

/// Walks back over the operations that leave Vela's record of loaded tables as it is.
fn detect<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> Option<Symptom> {
    let mut pending: Vec<(ValueId, Option<Edge<'g>>)> =
        reads_of_table(op, vela).into_iter().map(|value| (value, None)).collect();
    for _ in 0..HORIZON {
        let (value, overwriter) = pending.pop()?;
        let Some(source) = operation(value, vela) else { continue };
        match (source.kind, overwriter) {
            (Table, Some((reader, operand))) if source.input(1).ints().eq(op.input(1).ints()) => {
                let label = format!("the {} before has overwritten this", reader.kind.spec_name());
                let cure = Cure::on_operand(reader, operand, vela);
                let message = "Vela does not load this TABLE again";
                return Some(Symptom::new(message, Place::Operand(1), label, cure));
            }
            (Table, _) => {
                pending.extend(
                    reads_of_table(source, vela).into_iter().map(|read| (read, overwriter)),
                );
            }
            (Transpose | MatMul, _) => {
                let operands = 0..=usize::from(source.kind == MatMul);
                pending.extend(operands.map(|index| (source.inputs[index], Some((source, index)))));
            }
            _ => {}
        }
    }
    None
}

/// The operator whose NPU operation writes `value`, without the RESCALEs and CLAMP merged into it.
fn operation<'g>(value: ValueId, vela: &Fusion<'g>) -> Option<OpView<'g>> {
    let host = |&op: &OpView<'g>| match op.kind {
        Clamp => vela.feeder(op.inputs[0]).filter(|host| host.kind != Table),
        _ => vela.host_before(op),
    };
    std::iter::successors(vela.source(value), host).take(HORIZON).last()
}

/// What the operation with `table` reads. Most operators apply the table as they write.
fn reads_of_table<'g>(table: OpView<'g>, vela: &Fusion<'g>) -> Vec<ValueId> {
    let host = vela.feeder(table.inputs[0]).and_then(|_| operation(table.inputs[0], vela));
    let host =
        host.filter(|op| !op.inputs.is_empty() && !matches!(op.kind, MatMul | Table | Transpose));
    let host = host.unwrap_or(table);
    let count = 1 + usize::from(typed::Binary::of(host).is_some());
    let before_fused_rescale = |&value: &ValueId| {
        vela.source(value).filter(|&op| vela.fuses_forward(op)).map_or(value, |op| op.inputs[0])
    };
    host.inputs[..count].iter().map(before_fused_rescale).collect()
}
