use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{Value, ValueId, ValueKind};
use crate::spec::level::{MAX_RANK, MAX_TENSOR_BYTES};

pub(super) const RULE: Rule = Rule {
    code: "T007",
    name: "tensor-size",
    severity: Severity::Error,
    summary: "A tensor is empty, has a rank above 6, or takes 2 GiB or more.",
    explanation: "Every dimension must be at least 1. Level 8K allows ranks up to 6 and sizes \
        that fit a signed 32-bit count of bytes. Vela refuses a higher rank even on a tensor \
        that nothing uses.",
    example: "\
%y: i32[1,1,1,1,1,1,2] = abs %x: i32[1,1,1,1,1,1,2]
output %y",
    remedy: "merge neighbouring axes, split the tensor, or drop the empty one in the source model",
    check: Check::EveryValue(check),
};

fn check(id: ValueId, cx: &Context<'_>) -> Verdict {
    let value = &cx.block[id];
    let matters = || value.kind == ValueKind::Tensor && (value.rank() > MAX_RANK || cx.is_used(id));
    check_size(value).or_else(|problem| if matters() { Err(problem) } else { Ok(()) })
}

fn check_size(value: &Value<'_>) -> Verdict {
    let width = u64::from(value.dtype.bits().div_ceil(8));
    match value.element_count().and_then(|count| count.checked_mul(width)) {
        _ if value.rank() > MAX_RANK => Err(Problem::new("a tensor's rank is beyond level 8K")
            .label(format!("the rank is {}, and the limit is {MAX_RANK}", value.rank()))),
        _ if value.dims.contains(&0) => {
            Err(Problem::new("a tensor is empty").label("each dimension must be at least 1"))
        }
        Some(bytes) if bytes > MAX_TENSOR_BYTES => {
            Err(Problem::new("a tensor's size is beyond level 8K")
                .label(format!("it takes {bytes} bytes, and the limit is {MAX_TENSOR_BYTES}")))
        }
        _ => Ok(()),
    }
}
