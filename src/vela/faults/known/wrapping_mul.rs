use itertools::Itertools;

use crate::edit::{Build, Editor};
use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::faults::normalised;
use crate::faults::workaround::replace;
use crate::fusion::Fusion;
use crate::ir::{DType, OpId, OpKind, OpView, ValueId};
use crate::spec::typed;

pub(super) const FAULT: Fault = Fault {
    code: "U124",
    name: "wrapping-mul",
    summary: "A MUL of int32 can overflow, and the NPU then saturates where TOSA wraps.",
    explanation: "Without a shift, TOSA keeps the low 32 bits of the product. That the NPU \
        saturates is inferred from Vela's own softmax, which relies on it. There is no finding \
        when the operators before the MUL prove that the product fits. The exact cure takes about \
        25 operators.",
    cause: "`ConvertAttributes` in `graphir_optimiser.cpp` turns clamping off for the shifts, but \
        not for MUL",
    scope: Scope::Always,
    example: "\
%y: i32[8] = mul %a: i32[8], %b: i32[8], i8(0)
output %y",
    remedy: "multiply the operands' 16-bit halves, unless MINIMUM and MAXIMUM can bound them",
    detector: Detector::Op(&[OpKind::Mul], detect),
};

fn detect<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> Option<Symptom> {
    let mul =
        typed::Mul::of(op).filter(|mul| mul.left.dtype == DType::I32 && mul.shift.scalar() == 0)?;
    let product = (vela.range)(mul.left.id) * (vela.range)(mul.right.id);
    let is_safe =
        product.fits(DType::I32) || vela.folds(op) || normalised::product_fits(op, **vela);
    (!is_safe).then(|| {
        let label =
            format!("this can be {} to {}, which i32 does not hold", product.lo, product.hi);
        Symptom::new(
            "a MUL of i32 saturates on the NPU",
            Place::Result,
            label,
            Cure::respell(multiply_halves),
        )
    })
}

/// With each operand as `high * 2^16 + low`, the low 32 bits of the product are those of
/// `(a_high * b_low + a_low * b_high) * 2^16 + a_low * b_low`.
///
/// No step overflows. The halves are within ±2^15, and a high half reaches that only with a low
/// half of the other sign, which leaves the middle sum room for the carry.
fn multiply_halves(editor: &mut Editor<'_>, mul: OpId) {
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
    replace(editor, mul, product);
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
