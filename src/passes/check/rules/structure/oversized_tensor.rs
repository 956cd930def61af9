use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{Value, ValueId};

pub(super) const RULE: Rule = Rule {
    code: "S012",
    name: "oversized-tensor",
    severity: Severity::Error,
    summary: "A tensor has a rank above 32, or more than 2^60 bytes.",
    explanation: "No level of TOSA comes near such a shape, so it is the mark of a damaged file. \
        It is refused before any other rule does arithmetic on it.",
    example: "\
%y: i32[2000000000,2000000000,2] = abs %x: i32[2000000000,2000000000,2]
output %y",
    remedy: "export the model again: the shape is damaged",
    check: Check::EveryValue(check),
};

const MAX_RANK: usize = 32;
const MAX_BYTES: u64 = 1 << 60;

fn check(id: ValueId, cx: &Context<'_>) -> Verdict {
    let value = &cx.block[id];
    let label = if value.rank() > MAX_RANK {
        format!("the rank is {}, and the limit is {MAX_RANK}", value.rank())
    } else if known_bytes(value).is_none_or(|bytes| bytes > MAX_BYTES) {
        "it takes more than 2^60 bytes".to_owned()
    } else {
        return Ok(());
    };
    Err(Problem::new("a tensor is impossibly large").label(label))
}

/// The size if every dynamic or empty dimension were 1, unless that overflows.
fn known_bytes(value: &Value<'_>) -> Option<u64> {
    let count =
        value.dims.iter().try_fold(1u64, |count, &dim| count.checked_mul(dim.max(1) as u64));
    value.dtype.byte_len(count?)
}
