//! int48 arithmetic in int32 operators: sums, and the RESCALE that ends them.

use super::Scale;
use crate::ir::DType::I32;
use crate::ir::{Dims, ValueId};
use crate::ranges::Range;
use crate::rewrite::emitter::Emitter;

const LIMB_BITS: i64 = 16;
/// What a limb or a term keeps within, so that a carry or a rounding term always fits on top.
const SAFE: Range = Range::new(-(1 << 30), 1 << 30);

/// A tensor of `limbs[0] + limbs[1] * 2^16 + limbs[2] * 2^32`.
///
/// Limbs are signed and may overlap. One is carried into the next only when its range calls for it.
pub(in crate::passes::rewrite) struct Wide<'e, 'a> {
    e: &'e Emitter<'a>,
    limbs: [ValueId; 3],
}

/// `value` as `upper * 2^bits + lower`, where `lower` is signed. `value` must be within ±2^30.
pub(in crate::passes::rewrite) fn split(
    e: &Emitter<'_>,
    value: ValueId,
    bits: i64,
) -> [ValueId; 2] {
    let (upper, half) = (e.round_shift(value, bits), 1i64 << (bits - 1));
    [upper, e.assume(e.sub(value, e.mul(upper, 2 * half)), Range::new(-half, half - 1))]
}

impl<'e, 'a> Wide<'e, 'a> {
    pub(in crate::passes::rewrite) fn zero(e: &'e Emitter<'a>, rank: usize) -> Self {
        Self { e, limbs: [e.splat(I32, rank, 0); 3] }
    }

    /// Adds `term * 2^shift`. `term` must be within ±2^30.
    pub(in crate::passes::rewrite) fn add(&mut self, term: ValueId, shift: i64) {
        let (e, place, bits) = (self.e, (shift / LIMB_BITS) as usize, shift % LIMB_BITS);
        let fits =
            |limb, term| (e.range(limb) + e.range(term) * Range::exactly(1 << bits)).within(SAFE);
        let mut term = term;
        // The top limb of an int48 is small, whatever its range says.
        if place < 2 && !fits(self.limbs[place], term) {
            let [upper, lower] = split(e, term, LIMB_BITS - bits);
            self.add(upper, LIMB_BITS * (place as i64 + 1));
            term = lower;
            if !fits(self.limbs[place], term) {
                self.carry(place);
            }
        }
        self.limbs[place] = e.add(self.limbs[place], e.mul(term, 1i64 << bits));
    }

    /// Adds one int48 constant to each channel.
    pub(super) fn add_per_channel(&mut self, constants: &[i64]) {
        for shift in [0, LIMB_BITS, 2 * LIMB_BITS] {
            let digit =
                |&it: &i64| if shift == 2 * LIMB_BITS { it >> shift } else { it >> shift & 0xffff };
            self.add(self.per_channel(constants.iter().map(digit).collect()), shift);
        }
    }

    /// TOSA's `apply_scale_16`, the zero point and the saturation.
    pub(in crate::passes::rewrite) fn rescale(mut self, scale: &Scale) -> ValueId {
        let e = self.e;
        if self.limbs[1..].iter().all(|&limb| e.scalar(limb) == Some(0)) {
            return scale.apply(e, self.limbs[0]);
        }
        // Powers of two leave the multipliers, so that fewer limbs need to be cut down to size.
        let spare = |&(multiplier, shift): &(i64, i64)| {
            i64::from(multiplier.trailing_zeros()).min(shift - 1)
        };
        let spare = scale.factors.iter().map(spare).min().unwrap_or(0).max(0);
        let factors: Vec<(i64, i64)> = scale
            .factors
            .iter()
            .map(|&(it, shift)| (it >> spare, (shift - spare).clamp(1, 62)))
            .collect();
        let greatest = Range::exactly(factors.iter().map(|it| it.0).max().unwrap_or(0));
        for place in 0..2 {
            if !(e.range(self.limbs[place]) * greatest).within(SAFE) {
                self.carry(place);
            }
        }
        // Channels that share a shift are scaled together, with a multiplier of 0 for the others.
        let mut shifts: Vec<i64> = factors.iter().map(|it| it.1).collect();
        shifts.sort_unstable();
        shifts.dedup();
        let parts = shifts.into_iter().map(|shift| {
            let own = factors.iter().map(|&(it, own)| if own == shift { it } else { 0 });
            let multipliers = self.per_channel(own.collect());
            shift_down(e, self.limbs.map(|limb| e.mul(limb, multipliers)), shift)
        });
        let result = parts.reduce(|a, b| e.add(a, b)).unwrap_or(self.limbs[0]);
        match scale.dtype {
            I32 => result,
            _ => Scale { zero_point: scale.zero_point, ..Scale::by_one(scale.dtype) }
                .apply(e, result),
        }
    }

    fn carry(&mut self, place: usize) {
        let [upper, lower] = split(self.e, self.limbs[place], LIMB_BITS);
        self.limbs[place] = lower;
        self.add(upper, LIMB_BITS * (place as i64 + 1));
    }

    fn per_channel(&self, constants: Vec<i64>) -> ValueId {
        let mut dims = Dims::from_elem(1, self.e.rank(self.limbs[0]) - 1);
        dims.push(constants.len() as i32);
        self.e.constant(I32, &dims, constants)
    }
}

/// The number in `limbs` over `2^shift`, with halves rounded up. TOSA requires that it fits int32.
fn shift_down(e: &Emitter<'_>, mut limbs: [ValueId; 3], shift: i64) -> ValueId {
    // The limbs wholly below the rounding bit only carry.
    let place = ((shift - 1) / LIMB_BITS).min(2) as usize;
    for below in 0..place {
        limbs[below + 1] = e.add(limbs[below + 1], e.floor_shift(limbs[below], LIMB_BITS));
    }
    let (bits, upper) = (shift - LIMB_BITS * place as i64, &limbs[place + 1..]);
    if upper.is_empty() {
        return e.round_shift(limbs[place], bits);
    }
    let unit = 1i64 << (LIMB_BITS - bits);
    let base = Range::exactly(1 << LIMB_BITS);
    let bound = upper.iter().rfold(Range::exactly(0), |sum, &limb| sum * base + e.range(limb));
    if (bound * Range::exactly(unit)).within(Range::new(-(1 << 29), 1 << 29)) {
        let upper =
            upper.iter().copied().rev().reduce(|sum, limb| e.add(e.mul(sum, base.lo), limb));
        let upper = upper.unwrap_or(limbs[place]);
        return e.add(e.mul(upper, unit), e.round_shift(limbs[place], bits));
    }
    // With digits that are not negative, each partial sum is the result rounded down to a multiple
    // of a power of two, and so fits as the result does.
    let floor_split = |value: ValueId| {
        let carry = e.floor_shift(value, LIMB_BITS);
        (carry, e.assume(e.sub(value, e.mul(carry, base.lo)), Range::new(0, base.lo - 1)))
    };
    let (carry, low) = floor_split(e.add(limbs[place], 1i64 << (bits - 1)));
    let mut prefix = e.add(upper[0], carry);
    if let Some(&top) = upper.get(1) {
        let (carry, middle) = floor_split(prefix);
        prefix = e.add(e.mul(e.add(top, carry), base.lo), middle);
    }
    e.add(e.mul(prefix, unit), e.floor_shift(low, bits))
}
