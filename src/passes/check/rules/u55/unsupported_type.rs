use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{DType, OpView};
use crate::target;

pub(super) const RULE: Rule = Rule {
    code: "U004",
    name: "unsupported-type",
    severity: Severity::Error,
    summary: "The NPU has the operator, but not for this integer type.",
    explanation: "ARGMAX and MATMUL take int8 only; REDUCE_MAX and REDUCE_MIN int8 or int16; the \
        shifts int32. Vela lets a wider ARGMAX or reduction pass when RESCALEs by 1 around it \
        show that a narrow one would do.",
    example: "\
%y: i32[1] = reduce_max %x: i32[4] {axis = 0}
output %y",
    remedy: "compute it with a type that the NPU has",
    check: Check::EveryOp(check),
};

fn check(op: OpView<'_>, cx: &Context<'_>) -> Verdict {
    let (Some(types), Some(input)) = (target::input_types(op.kind), op.input_values().next())
    else {
        return Ok(());
    };
    let has_own_rule = matches!(input.dtype, DType::Bool | DType::I64);
    let is_avoided =
        || cx.with_graph(|graph| cx.faults().is_some_and(|it| it.avoids_type(graph, op)));
    if types.contains(&input.dtype) || has_own_rule || is_avoided() {
        return Ok(());
    }
    let names: Vec<_> = types.iter().map(|dtype| dtype.name()).collect();
    Err(Problem::new(format!("the NPU has no {} of {}", op.kind.spec_name(), input.dtype))
        .operand(0)
        .label(format!("found {}, expected {}", input.dtype, names.join(" or "))))
}
