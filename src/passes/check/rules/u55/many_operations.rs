use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::OpView;
use crate::target::{self, limits::MANY_NPU_OPERATIONS};

pub(super) const RULE: Rule = Rule {
    code: "U117",
    name: "many-operations",
    severity: Severity::Warning,
    summary: "One operator becomes thousands of NPU operations.",
    explanation: "An NPU operation covers three axes, a stride of 3 and a dilation of 2. Vela \
        repeats it for whatever lies beyond: each index of the leading axes, each output pixel of \
        a large stride, each column of a MATMUL. The result is right, but slow to compile and to \
        run, and its command stream is large. The count is our estimate from Vela's source.",
    example: "\
%y: i8[2001,1,1,1] = slice %x: i8[2001,1,1,2], shape(0, 0, 0, 0), shape(2001, 1, 1, 1)
output %y",
    remedy: "RESHAPE the tensor so that its long axes are among the last three",
    check: Check::EveryOp(check),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    let count = target::npu_operations(op);
    if count <= MANY_NPU_OPERATIONS {
        return Ok(());
    }
    Err(Problem::new(format!("{} becomes thousands of NPU operations", op.kind.spec_name()))
        .result(0)
        .label(format!("about {count}, and more than {MANY_NPU_OPERATIONS} is slow")))
}
