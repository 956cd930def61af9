use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{OpKind, OpView};
use crate::spec::{self, Shown};

pub(super) const RULE: Rule = Rule {
    code: "T013",
    name: "bad-layout",
    severity: Severity::Error,
    summary: "The shape operand of a PAD, RESHAPE, SLICE or TILE does not suit the input.",
    explanation: "PAD takes two amounts per axis, neither negative. RESHAPE keeps the number of \
        elements; one dimension may be -1 for the rest. SLICE takes a start and a size per axis \
        and stays inside the input. TILE takes one positive multiple per axis.",
    example: "\
%y: i8[3] = slice %x: i8[4], shape(2), shape(3)
output %y",
    remedy: "correct the operand in the source model",
    check: Check::Op(&[OpKind::Pad, OpKind::Reshape, OpKind::Slice, OpKind::Tile], check),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    let rank = op.input(0).rank();
    match op.kind {
        OpKind::Pad => list(op, 1, "padding", 2 * rank, 0),
        OpKind::Tile => list(op, 1, "multiples", rank, 1),
        OpKind::Slice => slice(op),
        _ => reshape(op),
    }
}

fn unsuitable(op: OpView<'_>, operand: usize, name: &str, label: String) -> Problem {
    let message = format!("{}'s `{name}` does not suit its input", op.kind.spec_name());
    Problem::new(message).operand(operand).label(label)
}

fn list(op: OpView<'_>, operand: usize, name: &str, length: usize, least: i64) -> Verdict {
    let mut elements = op.input(operand).ints();
    let label = match elements.len() {
        found if found != length => format!("has {found} elements, not {length}"),
        _ => match elements.find(|&element| element < least) {
            Some(found) => format!("{found} must be at least {least}"),
            None => return Ok(()),
        },
    };
    Err(unsuitable(op, operand, name, label))
}

fn slice(op: OpView<'_>) -> Verdict {
    let input = op.input(0);
    list(op, 1, "start", input.rank(), 0)?;
    list(op, 2, "size", input.rank(), 1).map_err(|problem| {
        match op.input(2).ints().take(input.rank()).any(|size| size == -1) {
            true => problem.help("pinning the shapes of the inputs resolves a size of -1"),
            false => problem,
        }
    })?;
    for ((start, size), &dim) in op.input(1).ints().zip(op.input(2).ints()).zip(&input.dims) {
        if start.saturating_add(size) > dim.into() {
            let label = format!("{size} elements from {start} run past a dimension of {dim}");
            return Err(unsuitable(op, 2, "size", label));
        }
    }
    Ok(())
}

fn reshape(op: OpView<'_>) -> Verdict {
    list(op, 1, "shape", op.output().rank(), -1)?;
    let count = op.input(0).element_count();
    let target = spec::result_dims(op).and_then(|dims| {
        dims.iter().try_fold(1u64, |count, &dim| count.checked_mul(u64::try_from(dim).ok()?))
    });
    if target == count {
        return Ok(());
    }
    let shape: Vec<_> = op.input(1).ints().collect();
    let label = format!("{} does not hold {} elements", Shown(&shape), count.unwrap_or(0));
    Err(unsuitable(op, 1, "shape", label))
}
