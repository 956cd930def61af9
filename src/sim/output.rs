//! The NPU's output stage: bias, scale, zero point, clamp and lookup table, in that order.

use super::fault::FaultKind;
use super::memory::Bus;
use crate::isa::{Curve, Factor, Kernel, Rounding, SCALE_BYTES, Space};

/// A multiplication and a rounded right shift.
#[derive(Clone, Copy)]
pub(super) struct Scale {
    multiplier: i64,
    shift: u32,
    /// What is added before the shift, to a value that is not negative and to one that is.
    nudges: [i64; 2],
}

impl Scale {
    pub const ONE: Self = Self { multiplier: 1, shift: 0, nudges: [0, 0] };

    pub fn new(factor: Factor, rounding: Rounding) -> Self {
        Self::after_left_shift(factor, rounding, 0)
    }

    /// Rounds as if the value had been shifted left by `headroom`, and `factor` made up for it.
    /// Only double rounding can tell.
    pub fn after_left_shift(factor: Factor, rounding: Rounding, headroom: u32) -> Self {
        let shift = u32::from(factor.shift);
        let half = ((1u64 << shift) >> 1) as i64;
        let nudges = match rounding {
            Rounding::Double if shift + headroom > 31 => {
                [half + (1 << (30 - headroom)), half - (1 << (30 - headroom))]
            }
            Rounding::Double | Rounding::Natural => [half, half],
            Rounding::TowardZero => [0, ((1u64 << shift) - 1) as i64],
        };
        Self { multiplier: factor.multiplier.into(), shift, nudges }
    }

    /// The scaled value, saturated far outside the range of any result.
    #[inline(always)]
    pub fn apply(&self, value: i64) -> i64 {
        const FAR: i64 = 1 << 62;
        let nudge = self.nudges[usize::from(value < 0)];
        match value.checked_mul(self.multiplier) {
            Some(product) if product.unsigned_abs() < FAR as u64 / 2 => {
                (product + nudge) >> self.shift
            }
            _ => {
                let product = i128::from(value) * i128::from(self.multiplier);
                ((product + i128::from(nudge)) >> self.shift).clamp(-FAR as i128, FAR as i128)
                    as i64
            }
        }
    }
}

/// What one OFM channel does to its accumulator.
#[derive(Clone, Copy)]
pub(super) struct Channel {
    pub bias: i64,
    pub scale: Scale,
}

/// The bias and scale of each of the OFM's channels.
pub(super) fn channels(kernel: &Kernel, bus: &Bus<'_>) -> Result<Vec<Channel>, FaultKind> {
    let depth = kernel.ofm.shape[2];
    let global = kernel.scale.map(|factor| Scale::new(factor, kernel.rounding));
    let Some(streams) = kernel.scale_streams() else {
        return Ok(vec![Channel { bias: 0, scale: global.unwrap_or(Scale::ONE) }; depth]);
    };
    let mut records = [&[][..]; 2];
    for (core, range) in streams.in_use().iter().enumerate().take(depth) {
        let end = range.start + ((depth - core).div_ceil(streams.cores) * SCALE_BYTES) as i64;
        if end > range.end {
            return Err(FaultKind::BadWeights("there are fewer scales than channels"));
        }
        records[core] =
            bus.view(streams.space).read(range.start..end)?.as_chunks::<SCALE_BYTES>().0;
    }
    let channel = |index: usize| {
        let [b0, b1, b2, b3, b4, m0, m1, m2, m3, shift] =
            records[index % streams.cores][index / streams.cores];
        let factor = Factor { multiplier: u32::from_le_bytes([m0, m1, m2, m3]), shift: shift & 63 };
        Channel {
            bias: i64::from_le_bytes([0, 0, 0, b0, b1, b2, b3, b4]) >> 24,
            scale: global.unwrap_or_else(|| Scale::new(factor, kernel.rounding)),
        }
    };
    Ok((0..depth).map(channel).collect())
}

/// Adds the zero point to a scaled value and clamps it.
#[derive(Clone, Copy)]
pub(super) struct Clamp {
    zero_point: i64,
    least: i64,
    greatest: i64,
}

impl Clamp {
    pub fn of(kernel: &Kernel) -> Self {
        let element = kernel.activation.clip.unwrap_or(kernel.ofm.element);
        let (least, greatest) = element.limits();
        // The registers have 16 bits, and a plain 32-bit result passes them by.
        if element.bytes >= 4 {
            return Self { zero_point: 0, least: least.into(), greatest: greatest.into() };
        }
        let [low, high] = kernel.activation.bounds.map(|register| element.widen(register));
        Self {
            zero_point: kernel.ofm.zero_point.into(),
            least: low.clamp(least, greatest).into(),
            greatest: high.clamp(least, greatest).into(),
        }
    }

    #[inline(always)]
    pub fn apply(self, scaled: i64) -> i32 {
        (scaled + self.zero_point).max(self.least).min(self.greatest) as i32
    }
}

/// Passes clamped `values` through the operation's table, if it has one.
pub(super) fn look_up(kernel: &Kernel, bus: &Bus<'_>, values: &mut [i32]) -> Result<(), FaultKind> {
    let table = match &kernel.activation.curve {
        Curve::None => return Ok(()),
        Curve::Tanh | Curve::Sigmoid => {
            return Err(FaultKind::Unknown("the built-in tanh or sigmoid"));
        }
        Curve::Table(range) => bus.view(Space::Shram).read(range.clone())?,
    };
    let (to, from) = (kernel.ofm.element, kernel.activation.clip.unwrap_or(kernel.ofm.element));
    let least = from.limits().0;
    let words = table.as_chunks::<4>().0;
    let mut map = |entry: &dyn Fn(usize) -> i32| {
        values.iter_mut().for_each(|value| *value = entry((*value - least) as usize));
    };
    match (from.bytes, to.bytes) {
        (1, 1) if to.signed => map(&|index| i32::from(table[index] as i8)),
        (1, 1) => map(&|index| i32::from(table[index])),
        (1, 4) => map(&|index| i32::from_le_bytes(words[index])),
        // Each entry has a base and a slope, and serves 128 values.
        (2, 2) if to.signed => map(&|index| {
            let [b0, b1, s0, s1] = words[index >> 7];
            let (base, slope) = (i16::from_le_bytes([b0, b1]), i16::from_le_bytes([s0, s1]));
            let rise = (i32::from(slope) * (index & 127) as i32 + 64) >> 7;
            (i32::from(base) + rise).clamp(-32768, 32767)
        }),
        _ => return Err(FaultKind::Unknown("a lookup table between these two types")),
    }
    Ok(())
}
