//! RESCALE, and the fixed-point scaling that it shares with AVG_POOL2D.

use super::integer::overflow;
use super::{Call, Computed, Failure, limits, wrap};
use crate::interp::Data;
use crate::ir::{Attr, DType, RoundingMode};

/// A factor of `multiplier / 2^shift`.
#[derive(Clone, Copy)]
pub(super) struct Scale {
    multiplier: i64,
    shift: u32,
    /// What is added before the shift, to a value that is not negative and to one that is.
    rounding: [i64; 2],
}

impl Scale {
    fn new(multiplier: i64, shift: i64, double_round: bool) -> Result<Self, String> {
        if multiplier < 0 {
            return Err(format!("the multiplier {multiplier} is negative"));
        }
        if !(2..=62).contains(&shift) {
            return Err(format!("the shift {shift} is outside 2 to 62"));
        }
        let (half, nudge) =
            (1 << (shift - 1), if double_round && shift > 31 { 1 << 30 } else { 0 });
        Ok(Self { multiplier, shift: shift as u32, rounding: [half + nudge, half - nudge] })
    }

    /// The specification's `reciprocal_scale`, for a `divisor` from 1 to 2^31.
    pub(super) fn reciprocal(divisor: usize) -> Self {
        let k = divisor.next_power_of_two().ilog2();
        let multiplier = (((1 << 30) + 1) << k) / divisor as i64;
        Self { multiplier, shift: 30 + k, rounding: [1 << (29 + k); 2] }
    }

    /// `apply_scale_32`, whose requirement on `value` keeps the result within int32.
    #[inline]
    pub(super) fn apply_32(self, value: i64) -> Result<i32, String> {
        if self.admits(value) {
            Ok(self.unchecked(value) as i32)
        } else {
            Err(self.out_of_range(value))
        }
    }

    fn admits(self, value: i64) -> bool {
        let half = 1 << (self.shift - 1);
        (-half..half).contains(&value)
    }

    /// Within ±2^30 for a value that is admitted.
    #[inline]
    fn unchecked(&self, value: i64) -> i64 {
        // A branch on the sign of a convolution's sum is mispredicted every other time.
        (value * self.multiplier + self.rounding[usize::from(value < 0)]) >> self.shift
    }

    #[inline]
    fn apply_16(self, value: i64) -> Result<i32, String> {
        let Self { multiplier, shift, .. } = self;
        let scaled = (value * multiplier + (1 << (shift - 1))) >> shift;
        scaled.try_into().map_err(|_| format!("{value} * {multiplier} >> {shift} overflows i32"))
    }

    #[cold]
    fn out_of_range(self, value: i64) -> String {
        let (shift, half) = (self.shift, 1i64 << (self.shift - 1));
        format!("{value} is outside {} to {}, the range for a shift of {shift}", -half, half - 1)
    }
}

pub(super) fn rescale(call: &Call<'_>) -> Computed {
    let Attr::Rescale { scale32, rounding_mode, input_unsigned, output_unsigned, .. } =
        call.op.attr
    else {
        unreachable!("`check` matches attributes to operators")
    };
    let double_round = rounding_mode == RoundingMode::Double;
    let scale = |i| {
        Scale::new(call[1].cell(i), call[2].cell(i), double_round).map_err(|it| Failure::at(i, it))
    };
    let scales = (0..call[1].count()).map(scale).collect::<Result<Vec<_>, _>>()?;

    let bits = call.dtype().bits();
    let mask = |unsigned, bits: u32| if unsigned { (1i64 << bits) - 1 } else { -1 };
    let input_mask = mask(input_unsigned, call[0].dtype().bits());
    let output_mask = mask(output_unsigned, bits);
    let input_zp = call[3].cell(0) & input_mask;
    let output_zp = (call[4].cell(0) & output_mask) as i32;
    // The pseudocode clips an unsigned result as an unsigned word, which would send -1 to 255.
    // The reference model gives 0, as saturation should.
    let (least, greatest) = if output_unsigned { (0, output_mask) } else { limits(call.dtype()) };
    let apply = |(cell, scale): (i64, &Scale)| {
        let value = (cell & input_mask) - input_zp;
        let scaled = if scale32 { scale.apply_32(value) } else { scale.apply_16(value) }?;
        let sum = scaled.checked_add(output_zp).ok_or_else(|| overflow(scaled, '+', output_zp))?;
        Ok(wrap(i64::from(sum).max(least).min(greatest), bits) as i32)
    };
    // Each operand of an int8 ADD or MUL goes through one of these.
    if let ([scale], DType::I8, 1024..) = (&scales[..], call[0].dtype(), call.count())
        && let Ok(table) = (0..=u8::MAX)
            .map(|byte| apply(((byte as i8).into(), scale)))
            .collect::<Result<Vec<_>, String>>()
        && let Some(table) = table.first_chunk::<256>()
    {
        return call.map(|cell| table[usize::from(cell as u8)]);
    }
    // Nearly every other follows a convolution, and a bound on its magnitudes clears it at once.
    if let (Data::Narrow(cells), true, false) =
        (call[0].data(), scale32, input_unsigned || output_unsigned)
        && let bound = cells.iter().fold(0, |bits, &cell| bits | (cell ^ cell >> 31))
        && let ends = [!bound, bound]
        && scales
            .iter()
            .all(|scale| ends.iter().all(|&end| scale.admits(i64::from(end) - input_zp)))
    {
        let apply = |cell: i32, scale: &Scale| {
            scale.unchecked(i64::from(cell) - input_zp) as i32 + output_zp
        };
        let mut result = Vec::with_capacity(cells.len());
        match &scales[..] {
            [scale] => result.extend(cells.iter().map(|&cell| apply(cell, scale))),
            _ => cells.chunks(scales.len()).for_each(|pixel| {
                result.extend(pixel.iter().zip(&scales).map(|(&cell, scale)| apply(cell, scale)));
            }),
        }
        // By itself this loop is vectorised. Inside the other it becomes two unpredictable branches.
        let (least, greatest) = (least as i32, greatest as i32);
        result.iter_mut().for_each(|cell| *cell = (*cell).max(least).min(greatest));
        return call.narrow(result);
    }
    let scales = scales.iter().cycle();
    match call[0].data() {
        Data::Narrow(cells) => {
            call.try_collect(cells.iter().map(|&it| it.into()).zip(scales).map(apply))
        }
        Data::Wide(cells) => call.try_collect(cells.iter().copied().zip(scales).map(apply)),
    }
}
