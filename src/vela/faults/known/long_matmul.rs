use crate::faults::fault::{Detector, Fault, Place, Scope, Symptom};
use crate::faults::pieces;
use crate::fusion::Fusion;
use crate::ir::{OpKind, OpView};
use crate::target::limits::MAX_AXIS;

pub(super) const FAULT: Fault = Fault {
    code: "U137",
    name: "long-matmul",
    summary: "A MATMUL of more than 65,536 rows leaves part of its result unwritten.",
    explanation: "Vela cuts the rows into blocks, but the U55's sequence for a MATMUL writes each \
        block to the start of the result.",
    cause: "`InsertMatMulCommand` in `ethos_u55_register_cs_generator.cpp`, after \
        `DecomposeMatmul`",
    scope: Scope::Always,
    example: "\
%y: i32[1,65537,1] = matmul %a: i8[1,65537,2], %b: i8[1,2,1], i8(0), i8(0)
output %y",
    remedy: "multiply up to 65,536 rows at a time, and join the results",
    detector: Detector::Op(&[OpKind::MatMul], detect),
};

fn detect<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> Option<Symptom> {
    let rows = i64::from(op.output().dims[1]);
    (rows > MAX_AXIS).then(|| {
        let label = format!("found {rows} rows, and the limit is {MAX_AXIS}");
        let cure = pieces::cure(op, vela, 1, rows);
        Symptom::new("Vela writes only part of this MATMUL", Place::Operand(0), label, cure)
    })
}
