//! The elementwise operations.

use super::fault::FaultKind;
use super::output::{Clamp, Scale};
use crate::isa::{Elementwise, Factor, Kernel, OperandScaling, Operator, Second};

/// Fills `ofm`. The operands are less their zero points, and `ifm2` is read only if it is a map.
pub(super) fn run(
    kernel: &Kernel,
    function: &Elementwise,
    [ifm, ifm2]: [&[i32]; 2],
    ofm: &mut [i32],
) -> Result<(), FaultKind> {
    let is_wide = kernel.ifm.element.bytes == 4 || kernel.ofm.element.bytes == 4;
    let scale = kernel.scale.map_or(Scale::ONE, |factor| {
        // With a 32-bit operand or result the NPU shifts, but does not multiply.
        let multiplier = if is_wide { 1 } else { factor.multiplier };
        Scale::new(Factor { multiplier, ..factor }, kernel.rounding)
    });
    let scalar;
    let (ifm2, shape2) = match &function.second {
        Second::None => (&[0][..], [1; 3]),
        Second::Scalar { value, element, zero_point } => {
            scalar = [value - if element.bytes < 4 { *zero_point } else { 0 }];
            (&scalar[..], [1; 3])
        }
        Second::Map(map) => (ifm2, map.shape),
    };
    let clamp = Clamp::of(kernel);
    let pairs = Pairs {
        ifm,
        ifm2,
        shape: kernel.ofm.shape,
        shape2,
        reversed: function.reversed,
        clamp,
        ofm,
    };
    let shift_amount = |b: i64| (0..32).contains(&b).then_some(b as u8);
    let fits = |value: i64| (value == i64::from(value as i32)).then_some(value);
    let (known, otherwise) = match function.operator {
        Operator::Mul => (pairs.map(|a, b| Some(scale.apply(a * b))), ""),
        Operator::Min => (pairs.map(|a, b| Some(a.min(b))), ""),
        Operator::Max => (pairs.map(|a, b| Some(a.max(b))), ""),
        Operator::LeakyRelu => (pairs.map(|a, _| Some(if a < 0 { scale.apply(a) } else { a })), ""),
        Operator::Clz => (pairs.map(|a, _| Some((a as u32).leading_zeros().into())), ""),
        Operator::Abs => {
            (pairs.map(|a, _| Some(scale.apply(fits(a.abs())?))), "an ABS that overflows int32")
        }
        Operator::Shl => {
            let shl = |a, b| Some(i64::from((a as i32) << shift_amount(b)?));
            (pairs.map(shl), "a left shift by less than 0 or more than 31")
        }
        Operator::Shr => {
            let scales: [Scale; 32] = std::array::from_fn(|shift| {
                Scale::new(Factor { multiplier: 1, shift: shift as u8 }, kernel.rounding)
            });
            let shr = |a, b| Some(scales[usize::from(shift_amount(b)?)].apply(a));
            (pairs.map(shr), "a right shift by less than 0 or more than 31")
        }
        Operator::Add | Operator::Sub => {
            // The sum itself may need 33 bits: Vela's softmax halves such a sum.
            let sign = if function.operator == Operator::Add { 1 } else { -1 };
            let known = match function.scaling {
                OperandScaling::Both([1, 1]) => pairs.map(|a, b| fits(scale.apply(a + sign * b))),
                _ if is_wide => {
                    return Err(FaultKind::Unknown("a 32-bit ADD or SUB with scaled operands"));
                }
                scaling => {
                    let [of_a, of_b] = operand_scales(scaling, kernel);
                    let sum = |a, b| of_a.apply(a).saturating_add(sign * of_b.apply(b));
                    pairs.map(|a, b| Some(scale.apply(fits(sum(a, b))?)))
                }
            };
            (known, "an ADD or SUB that overflows int32")
        }
    };
    known.ok_or(FaultKind::Unknown(otherwise))
}

/// TensorFlow Lite shifts both operands of a sum left, then halves the one with the larger scale
/// and multiplies the other. The NPU's full scaling does the same.
fn operand_scales(scaling: OperandScaling, kernel: &Kernel) -> [Scale; 2] {
    let times = |multiplier| Scale::new(Factor { multiplier, shift: 0 }, kernel.rounding);
    match scaling {
        OperandScaling::Both(multipliers) => multipliers.map(|by| times(by as u32)),
        OperandScaling::One { operand, factor, rounding } => {
            let headroom = if kernel.ifm.element.bytes == 1 { 20 } else { 15 };
            let mut scales = [times(1 << (headroom - 1)); 2];
            scales[operand] = Scale::after_left_shift(factor, rounding, headroom);
            scales
        }
    }
}

/// The two operands, element by element.
struct Pairs<'v> {
    ifm: &'v [i32],
    ifm2: &'v [i32],
    shape: [usize; 3],
    shape2: [usize; 3],
    reversed: bool,
    clamp: Clamp,
    ofm: &'v mut [i32],
}

impl Pairs<'_> {
    /// Stores `operator(a, b)` for each element, unless one has no result.
    #[inline]
    fn map(self, operator: impl Fn(i64, i64) -> Option<i64>) -> Option<()> {
        let Self { ifm, ifm2, shape, shape2, reversed, clamp, ofm } = self;
        let result = |first: i32, second: i32| {
            let (a, b) = if reversed { (second, first) } else { (first, second) };
            Some(clamp.apply(operator(a.into(), b.into())?))
        };
        // Without a broadcast, or with one of everything, the whole map is one long pixel.
        let (width, depth, shape2) = match shape2 {
            [1, 1, 1] => (1, ofm.len(), shape2),
            _ if shape2 == shape => (1, ofm.len(), [1, 1, ofm.len()]),
            _ => (shape[1], shape[2], shape2),
        };
        for (pixel, (ofm, ifm)) in ofm.chunks_mut(depth).zip(ifm.chunks(depth)).enumerate() {
            let y = if shape2[0] == 1 { 0 } else { pixel / width };
            let x = if shape2[1] == 1 { 0 } else { pixel % width };
            match &ifm2[(y * shape2[1] + x) * shape2[2]..][..shape2[2]] {
                &[second] => {
                    for (out, &first) in ofm.iter_mut().zip(ifm) {
                        *out = result(first, second)?;
                    }
                }
                seconds => {
                    for ((out, &first), &second) in ofm.iter_mut().zip(ifm).zip(seconds) {
                        *out = result(first, second)?;
                    }
                }
            }
        }
        Some(())
    }
}
