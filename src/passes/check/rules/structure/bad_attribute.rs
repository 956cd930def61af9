use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{Attr, NanMode, OpKind, OpView, ResizeMode, RoundingMode};

pub(super) const RULE: Rule = Rule {
    code: "S009",
    name: "bad-attribute",
    severity: Severity::Error,
    summary: "An attribute is missing, belongs to another operator, or is malformed.",
    explanation: "Each operator has its own attribute table. Its lists have fixed lengths, its \
        modes must be ones that TOSA defines, and each CLAMP bound holds one element of the \
        input's type. An attribute that would say nothing may be left out.",
    example: "\
%y: i8[1,4,4,1] = max_pool2d %x: i8[1,4,4,1] {kernel = [1], stride = [1, 1], pad = [0, 0, 0, 0]}
output %y",
    remedy: "export the model again with a writer for TOSA 1.0",
    check: Check::EveryOp(check),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    if op.attr_tag != Some(op.kind) {
        return other_table(op);
    }
    let length = |field: &'static str, list: &[i32], wanted: usize| match list.len() {
        found if found == wanted => Ok(()),
        found => Err(malformed(op, field).label(format!("has {found} elements, not {wanted}"))),
    };
    let undefined = |field| Err(malformed(op, field).label("TOSA defines no such mode"));
    let input = op.input_values().next().map(|input| input.dtype).unwrap_or_default();
    match &op.attr {
        Attr::AvgPool { kernel, stride, pad, .. } | Attr::MaxPool { kernel, stride, pad, .. } => {
            length("kernel", kernel, 2)?;
            length("stride", stride, 2)?;
            length("pad", pad, 4)?;
        }
        Attr::Conv { pad, stride, dilation, .. } => {
            let axes = if op.kind == OpKind::Conv3d { 3 } else { 2 };
            length("pad", pad, 2 * axes)?;
            length("stride", stride, axes)?;
            length("dilation", dilation, axes)?;
        }
        Attr::TransposeConv { out_pad, stride, .. } => {
            length("out_pad", out_pad, 4)?;
            length("stride", stride, 2)?;
        }
        Attr::Clamp { min_val, max_val, .. } => {
            for (field, bytes) in [("min_val", min_val), ("max_val", max_val)] {
                if bytes.len() * 8 < input.bits() as usize {
                    return Err(malformed(op, field).label(format!("too short for one {input}")));
                }
            }
        }
        Attr::Rescale { rounding_mode: RoundingMode::Unknown(_), .. } => {
            undefined("rounding_mode")?
        }
        Attr::Resize { mode: ResizeMode::Unknown(_) } => undefined("mode")?,
        _ => {}
    }
    match op.attr.nan_mode() {
        Some(NanMode::Unknown(_)) if input.is_float() => undefined("nan_mode"),
        _ => Ok(()),
    }
}

fn malformed(op: OpView<'_>, field: &'static str) -> Problem {
    Problem::new(format!("{} has a malformed `{field}`", op.kind.spec_name())).attribute(field)
}

fn other_table(op: OpView<'_>) -> Verdict {
    let says_nothing = match op.kind.blank_attr() {
        Attr::Empty {} | Attr::Cast { .. } => true,
        Attr::Nan { .. } => op.input_values().all(|input| !input.dtype.is_float()),
        _ => false,
    };
    let name = || op.kind.spec_name();
    match (op.kind, op.attr_tag) {
        (_, None) if says_nothing => Ok(()),
        // This is how tosa-translate writes the accesses to a variable.
        (OpKind::Identity, Some(OpKind::VariableRead | OpKind::VariableWrite)) => Ok(()),
        (_, None) => Err(Problem::new(format!("{} has no attribute", name()))),
        (_, Some(tag)) => {
            Err(Problem::new(format!("{} has the attribute of {}", name(), tag.spec_name())))
        }
    }
}
