use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::fusion::Fusion;
use crate::ir::OpKind::*;
use crate::ir::{OpView, ValueId};

pub(super) const FAULT: Fault = Fault {
    code: "U142",
    name: "racing-slices",
    summary: "An operator on two parts of one result can read the first before it is written.",
    explanation: "The NPU starts an operation while the last blocks of the one before are still \
        being written, as far as BLOCKDEP allows. If both operands are parts of that result, Vela \
        works out BLOCKDEP for the second alone. That is too little care where the first lies \
        further on, as in a gate that multiplies the upper half of the channels by the lower.",
    cause: "`CalcBlockDep` in `ethos_u55_register_cs_generator.cpp`",
    scope: Scope::Always,
    example: "\
%sums: i32[1,1,1,256] = conv2d %x: i8[1,1,1,16], i8[256,1,1,16](1, -2, 3, 7, -5, ...), i32(0), i8(0), i8(0)
%q: i8[1,1,1,256] = rescale %sums, i32(1073741824), i8(33), i32(0), i8(0)
%lower: i8[1,1,1,128] = slice %q, shape(0, 0, 0, 0), shape(1, 1, 1, 128)
%upper: i8[1,1,1,128] = slice %q, shape(0, 0, 0, 128), shape(1, 1, 1, 128)
%product: i32[1,1,1,128] = mul %upper, %lower, i8(0)
%y: i8[1,1,1,128] = rescale %product, i32(1073741824), i8(37), i32(0), i8(0)
output %y",
    remedy: "exchange the operands, or else put a copy after the first",
    detector: Detector::Op(
        &[Add, Sub, Mul, Maximum, Minimum, ArithmeticRightShift, LogicalLeftShift],
        detect,
    ),
};

/// The largest block, from the last axis back.
const BLOCK: [i64; 3] = [128, 64, 32];
/// BLOCKDEP lets so many blocks of the two operations meet.
const BLOCKS_AT_ONCE: i64 = 4;

/// What an operand reads of the tensor `whole`.
struct Part<'g> {
    whole: ValueId,
    dims: &'g [i32],
    start: Vec<i64>,
    size: &'g [i32],
}

fn detect<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> Option<Symptom> {
    let [first, second] = [0, 1].map(|operand| Part::of(vela.unscaled(op.inputs[operand]), vela));
    let is_computed = vela.source(first.whole).is_some_and(|op| !op.inputs.is_empty());
    let is_shared = first.whole == second.whole && first.start.len() == second.start.len();
    if !is_shared || !is_computed || !first.is_near_the_end() || !first.passes(&second) {
        return None;
    }
    let cure = if matches!(op.kind, Add | Mul | Maximum | Minimum) && !second.passes(&first) {
        Cure::respell(|editor, op| {
            let exchanged = editor.repeat(op, |op| op.inputs.swap(0, 1));
            editor.replace_result(op, exchanged);
        })
    } else {
        Cure::before(vela.scaling_of(op.inputs[0]).unwrap_or(op), vela)
    };
    let message = format!("Vela lets this {} start too early", op.kind.spec_name());
    let label = "both operands are parts of one result, and this one is written later";
    Some(Symptom::new(message, Place::Operand(0), label, cure))
}

impl<'g> Part<'g> {
    fn of(value: ValueId, vela: &Fusion<'g>) -> Self {
        let size = &vela.block[value].dims;
        let (read, start, size) = match vela.slice_behind(value) {
            Some(slice) => (slice.inputs[0], slice.input(1).ints().collect(), &slice.output().dims),
            None => (value, vec![0; size.len()], size),
        };
        let whole = vela.aliases(read).last().unwrap_or(read);
        Self { whole, dims: &vela.block[read].dims, start, size }
    }

    /// Whether its first blocks can be among the last of the whole.
    fn is_near_the_end(&self) -> bool {
        let left = self.dims.iter().zip(&self.start).map(|(&dim, start)| i64::from(dim) - start);
        left.rev().zip(BLOCK).all(|(left, block)| left <= BLOCKS_AT_ONCE * block)
    }

    /// Whether some of it is written after the corresponding element of `other`.
    fn passes(&self, other: &Self) -> bool {
        let mut starts = self.start.iter().zip(&other.start);
        starts.any(|(own, other)| own > other)
            || self.size.iter().zip(other.size).any(|(own, other)| own > other)
    }
}
