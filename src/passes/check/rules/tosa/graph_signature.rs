use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{Block, DType, OpKind, OpView, ValueId};
use crate::spec::Shown;

pub(super) const RULE: Rule = Rule {
    code: "T018",
    name: "graph-signature",
    severity: Severity::Error,
    summary: "Control flow and a graph that it calls disagree about what is passed or returned.",
    explanation: "Both branches of a COND_IF take its operands after the condition, and return \
        its results. Both graphs of a WHILE_LOOP take its operands; the body returns the same \
        types and shapes, as the loop does, and the condition returns one bool.",
    example: "\
%y: i8[4] = cond_if %c: bool[], %x: i8[4] {then_graph = \"f\", else_graph = \"f\"}
output %y
region \"f\"
%b: i8[8] = identity %a: i8[8]
output %b",
    remedy: "make the lists agree in length, type and shape",
    check: Check::Op(&[OpKind::CondIf, OpKind::WhileLoop], check),
};

type List<'m> = (&'m Block<'m>, &'m [ValueId]);

fn check(op: OpView<'_>, cx: &Context<'_>) -> Verdict {
    let Some([Some(first), Some(second)]) =
        op.attr.graphs().map(|it| it.map(|name| cx.graph(name)))
    else {
        return Ok(());
    };
    let results = (op.block, &op.outputs[..]);
    if op.kind == OpKind::CondIf {
        for (field, graph) in [("then_graph", first), ("else_graph", second)] {
            agree(op, field, "takes", (graph, &graph.inputs), (op.block, &op.inputs[1..]))?;
            agree(op, field, "returns", (graph, &graph.outputs), results)?;
        }
        return Ok(());
    }
    let state = (op.block, &op.inputs[..]);
    agree(op, "cond_graph", "takes", (first, &first.inputs), state)?;
    agree(op, "body_graph", "takes", (second, &second.inputs), state)?;
    agree(op, "body_graph", "returns", (second, &second.outputs), state)?;
    agree(op, "body_graph", "returns", (second, &second.outputs), results)?;
    match first.outputs[..] {
        [id] if first[id].dtype == DType::Bool && first[id].dims.iter().all(|&it| it == 1) => {
            Ok(())
        }
        _ => Err(mismatch(op, "cond_graph").label("it must return a single bool")),
    }
}

fn agree(
    op: OpView<'_>,
    field: &'static str,
    verb: &str,
    found: List<'_>,
    wanted: List<'_>,
) -> Verdict {
    if found.1.len() != wanted.1.len() {
        let label = format!("it {verb} {} tensors, not {}", found.1.len(), wanted.1.len());
        return Err(mismatch(op, field).label(label));
    }
    for (&a, &b) in found.1.iter().zip(wanted.1) {
        let (a, b) = (&found.0[a], &wanted.0[b]);
        if a.dtype != b.dtype || a.dims != b.dims {
            let [a, b] = [a, b].map(|value| format!("{}{}", value.dtype, Shown(&value.dims)));
            return Err(mismatch(op, field).label(format!("it {verb} {a}, not {b}")));
        }
    }
    Ok(())
}

fn mismatch(op: OpView<'_>, field: &'static str) -> Problem {
    Problem::new(format!("{} does not match its `{field}`", op.kind.spec_name())).attribute(field)
}
