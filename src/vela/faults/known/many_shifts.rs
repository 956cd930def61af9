use crate::edit::{self, Build, Editor};
use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::fusion::Fusion;
use crate::ir::{DType, OpId, OpKind, OpView, RoundingMode};
use crate::spec::typed;
use crate::target::limits::MAX_SINGLE_ROUND_SHIFT;
use itertools::Itertools;

pub(super) const FAULT: Fault = Fault {
    code: "U128",
    name: "many-shifts",
    summary: "A per-channel RESCALE to or from int32 changes its shift more than 16,384 times.",
    explanation: "Such a RESCALE becomes one MUL for each run of channels with the same shift, \
        unless a convolution takes it over. Vela needs about 40 kB for each, so gigabytes for the \
        whole.",
    cause: "`RewriteRescale` in `graphir_optimiser.cpp`",
    scope: Scope::Always,
    example: "\
%y: i8[1,40000] = rescale %x: i32[1,40000], i32[40000](1073741825, 1500000001, ...), i8[40000](36, 37, ...), i32(0), i8(0) {per_channel = true, rounding_mode = double_round}
output %y",
    remedy: "rescale once for each shift, and add the results",
    detector: Detector::Op(&[OpKind::Rescale], detect),
};

/// Each takes Vela about 40 kB.
const MAX_MULS: usize = 16_384;

fn detect<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> Option<Symptom> {
    let rescale = typed::Rescale::of(op).filter(|rescale| rescale.scales().len() > MAX_MULS)?;
    let muls = count_muls(rescale);
    (muls > MAX_MULS && vela.becomes_mul(op)).then(|| {
        let label = format!("this changes {muls} times, and the limit is {MAX_MULS}");
        let message = "Vela runs out of memory on this per-channel RESCALE";
        Symptom::new(message, Place::Operand(2), label, Cure::respell(rescale_by_shift))
    })
}

/// A channel joins the MUL before it if its scale can be written with that one's shift.
fn count_muls(rescale: typed::Rescale<'_>) -> usize {
    let (mut count, mut current) = (1, rescale.shift.scalar());
    for (multiplier, shift) in rescale.scales() {
        let is_pinned =
            rescale.rounding() == RoundingMode::Double && shift > MAX_SINGLE_ROUND_SHIFT;
        let spare_bits = if is_pinned { 0 } else { multiplier.trailing_zeros().into() };
        if !(0..=spare_bits).contains(&(shift - current)) {
            (count, current) = (count + 1, shift);
        }
    }
    count
}

/// For each shift, scales a copy in which the channels with other shifts are 0, and sums those.
fn rescale_by_shift(editor: &mut Editor<'_>, op: OpId) {
    let Some(rescale) = typed::Rescale::of(editor.block().view(op)) else { return };
    let (scales, [input_zp, output_zp]) = (rescale.scales().collect_vec(), rescale.zero_points());
    let (scale32, rounding) = (rescale.is_scale32(), rescale.rounding());
    let (mut input, to) = (rescale.input.id, rescale.output.dtype);
    // With a 16-bit multiplier it is defined for all of int32.
    let by_one = edit::Rescale { scale32: false, ..edit::Rescale::by(1 << 14, 14) };
    if editor.dtype(input) != DType::I32 {
        input = editor.rescale(input, DType::I32, &edit::Rescale { input_zp, ..by_one.clone() });
    }
    let mut row = vec![1; editor.dims(input).len() - 1];
    row.push(scales.len() as i32);
    let mut sum = None;
    for shift in scales.iter().map(|&(_, shift)| shift).unique() {
        let mask =
            editor.constant(DType::I32, &row, scales.iter().map(|&(_, own)| (own == shift).into()));
        let masked = editor.mul(input, mask, 0);
        let scales = scales.iter().map(|&(multiplier, _)| (multiplier, shift)).collect();
        let how = edit::Rescale { scales, scale32, rounding, ..edit::Rescale::default() };
        let scaled = editor.rescale(masked, DType::I32, &how);
        sum = Some(sum.map_or(scaled, |sum| editor.add(sum, scaled)));
    }
    let Some(mut result) = sum else { return };
    if to != DType::I32 {
        result = editor.rescale(result, to, &edit::Rescale { output_zp, ..by_one });
    }
    editor.replace_result(op, result);
}
