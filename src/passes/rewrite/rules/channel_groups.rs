//! A pool or RESIZE of more channels than one NPU operation reads.
//!
//! Each channel is computed by itself, so they can be taken in groups.

use crate::ir::OpKind::{AvgPool2d, MaxPool2d, Resize};
use crate::rewrite::emitter::{Apply, Call, Decline, Emitter, Lowered, Rule, When};
use crate::rewrite::spatial::channel_groups;
use crate::target::window;

pub(super) const RULE: Rule = Rule {
    name: "channel-groups",
    summary: "the channels are taken in groups and joined",
    when: When::Emulating,
    kinds: &[AvgPool2d, MaxPool2d, Resize],
    apply: Apply::Foreign(apply),
    examples: &[
        "%y: i8[1,1,1,65537] = max_pool2d %x: i8[1,2,1,65537] {kernel = [2, 1]}",
        "%y: i8[1,1,1,65537] = avg_pool2d %x: i8[1,2,1,65537], i8(3), i8(-4) {kernel = [2, 1]}",
    ],
};

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    e.view(op, window::excess_channels).ok_or(Decline::Pass)?;
    let parts = channel_groups(op.dims[3]).map(|(start, count)| {
        let mut operands = op.inputs.clone();
        operands[0] = e.slice(operands[0], 3, start, count);
        e.op(op.kind, op.attr.clone(), &operands, op.dtype)
    });
    Ok(e.concat(&parts.collect::<Vec<_>>(), 3))
}
