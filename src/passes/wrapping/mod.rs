//! The int32 MULs that can overflow: TOSA keeps the low 32 bits, and the NPU saturates.
//!
//! No back end can compute one as it stands, and the operator alone does not show it.

mod normalised;

use itertools::Itertools;

use crate::edit::{Build, Editor};
use crate::ir::{Block, DType, OpId, OpView, Site, ValueId, Wiring};
use crate::ranges::{Range, Ranges};
use crate::spec::typed;
use crate::target::GraphView;

pub(crate) const NAME: &str = "wrapping-mul";
pub(crate) const REMEDY: &str =
    "multiply the operands' 16-bit halves, unless MINIMUM and MAXIMUM can bound them";

fn plain_product(op: OpView<'_>) -> Option<typed::Mul<'_>> {
    typed::Mul::of(op).filter(|mul| mul.left.dtype == DType::I32 && mul.shift.scalar() == 0)
}

/// The range of the product, if `op` is a MUL that can wrap.
pub(crate) fn product<'g>(op: OpView<'g>, graph: GraphView<'g>) -> Option<Range> {
    let mul = plain_product(op)?;
    let product = (graph.range)(mul.left.id) * (graph.range)(mul.right.id);
    (!product.fits(DType::I32) && !normalised::product_fits(op, graph)).then_some(product)
}

/// The live MULs of `block` that can wrap.
pub(crate) fn find(block: &Block<'_>) -> Vec<OpId> {
    if !block.op_ids().any(|op| plain_product(block.view(op)).is_some()) {
        return Vec::new();
    }
    let wiring = &Wiring::of(block);
    let ranges = Ranges::of(block, wiring);
    let (is_valid, range) = (|op| wiring.is_live(op), |value| ranges.get(value));
    let graph = GraphView { block, wiring, is_valid: &is_valid, range: &range };
    graph.ops().filter(|&(_, op)| product(op, graph).is_some()).map(|(id, _)| id).collect()
}

/// Replaces each MUL of `block` that can wrap, and returns their origins.
pub(crate) fn cure(block: &mut Block<'_>) -> Vec<Site> {
    let found = find(block);
    let origins = found.iter().filter_map(|&op| block[op].origin).collect();
    if !found.is_empty() {
        let mut editor = Editor::of_block(std::mem::take(block));
        for op in found {
            editor.at(op);
            multiply_halves(&mut editor, op);
        }
        *block = editor.finish_block();
    }
    origins
}

/// With each operand as `high * 2^16 + low`, the low 32 bits of the product are those of
/// `(a_high * b_low + a_low * b_high) * 2^16 + a_low * b_low`.
///
/// No step overflows. The halves are within ±2^15, and a high half reaches that only with a low
/// half of the other sign, which leaves the middle sum room for the carry.
pub(crate) fn multiply_halves(editor: &mut Editor<'_>, mul: OpId) {
    let (a, b) = (editor.operands(mul)[0], editor.operands(mul)[1]);
    let ([a_high, a_low], [b_high, b_low]) = (halves(editor, a), halves(editor, b));
    // A MUL that shifts has to fit, so doubling an operand says that these do not wrap.
    let [a_twice, b_twice] = [a_low, b_low].map(|low| shift_left(editor, low, 1));
    let [low, left, right] =
        [(a_twice, b_low), (a_twice, b_high), (a_high, b_twice)].map(|(a, b)| editor.mul(a, b, 1));

    // Rounding down leaves a remainder that is not negative, so the last sum cannot overflow.
    let half = editor.scalar_like(low, 1 << 15);
    let lowered = editor.sub(low, half);
    let carry = high_half(editor, lowered);
    let carried = shift_left(editor, carry, 16);
    let remainder = editor.sub(low, carried);

    let middle = editor.add(left, right);
    let middle = editor.add(middle, carry);
    let [_, upper] = halves(editor, middle);
    let upper = shift_left(editor, upper, 16);
    let product = editor.add(upper, remainder);
    editor.replace_result(mul, product);
}

fn halves(editor: &mut Editor<'_>, value: ValueId) -> [ValueId; 2] {
    if editor.block()[value].is_constant() {
        let (elements, dims) = (editor.block()[value].ints().collect_vec(), editor.dims(value));
        let lows = elements.iter().map(|&element| i64::from(element as i16));
        let highs = elements.iter().zip(lows.clone()).map(|(element, low)| (element - low) >> 16);
        return [
            editor.constant(DType::I32, &dims, highs),
            editor.constant(DType::I32, &dims, lows),
        ];
    }
    let high = high_half(editor, value);
    // `high * 2^16` can be 2^31, so it is taken away in two steps.
    let step = shift_left(editor, high, 15);
    let rest = editor.sub(value, step);
    [high, editor.sub(rest, step)]
}

fn high_half(editor: &mut Editor<'_>, value: ValueId) -> ValueId {
    let bits = editor.scalar_like(value, 16);
    editor.arithmetic_right_shift(value, bits, true)
}

fn shift_left(editor: &mut Editor<'_>, value: ValueId, bits: i64) -> ValueId {
    if editor.block()[value].is_constant() {
        let shifted = editor.block()[value].ints().map(|element| element << bits).collect_vec();
        return editor.constant(DType::I32, &editor.dims(value), shifted);
    }
    let bits = editor.scalar_like(value, bits);
    editor.logical_left_shift(value, bits)
}
