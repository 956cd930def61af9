//! The RESCALE that reads a tensor of sums.
//!
//! The NPU scales a convolution's sums as it writes them. An int48 sum exists nowhere else, and an
//! int32 sum costs several times as much to store and move as the int8 that it becomes. So an
//! operator that is only rescaled is repaired when its RESCALE comes up, and each convolution of
//! the repair gets a RESCALE of its own.

use crate::ir::DType::{self, I8, I16, I32, I48};
use crate::ir::{Attr, OpKind, RoundingMode, ValueId};
use crate::rewrite::emitter::{Call, Decline, Emitter, Lowered};

/// A RESCALE of int32 or int48, which TOSA allows no input zero point and nothing unsigned.
#[derive(Clone)]
pub(in crate::passes::rewrite) struct Scale {
    /// The multiplier and shift, for all channels or for each.
    pub(super) factors: Vec<(i64, i64)>,
    pub(super) scale32: bool,
    pub(super) rounding_mode: RoundingMode,
    pub(super) zero_point: i64,
    pub(super) dtype: DType,
}

/// Runs `lower` on an operator for which `applies` holds: with its RESCALE when that is on offer,
/// or at once if something else reads its result.
pub(in crate::passes::rewrite) fn with_rescale(
    call: &Call,
    e: &Emitter<'_>,
    applies: impl Fn(&Call) -> bool,
    lower: impl Fn(&Call, Option<&Scale>, &Emitter<'_>) -> Lowered,
) -> Lowered {
    let is_integer = |sums: &Call| sums.from.is_integer() && sums.dtype.is_integer();
    if call.kind != OpKind::Rescale {
        let waits = call.dtype == I48 || e.has_one_rescale(call.outputs[0]);
        return if !waits && is_integer(call) && applies(call) {
            lower(call, None, e)
        } else {
            Err(Decline::Pass)
        };
    }
    let sums = e.repeatable_source(call.inputs[0]);
    let sums = sums.filter(|it| matches!(it.dtype, I32 | I48) && is_integer(it) && applies(it));
    let sums = sums.ok_or(Decline::Pass)?;
    let scale = Scale::of(call, e).ok_or(Decline::Pass)?;
    e.act_for(&sums);
    lower(&sums, Some(&scale), e)
}

/// `sums` after `scale`, if there is one.
pub(in crate::passes::rewrite) fn scaled(
    e: &Emitter<'_>,
    sums: ValueId,
    scale: Option<&Scale>,
) -> ValueId {
    scale.map_or(sums, |scale| scale.apply(e, sums))
}

impl Scale {
    fn of(rescale: &Call, e: &Emitter<'_>) -> Option<Self> {
        let Attr::Rescale { scale32, rounding_mode, .. } = rescale.attr else { return None };
        let [_, multipliers, shifts, _, zero_point] = rescale.operands();
        let factors = e.ints(multipliers)?.into_iter().zip(e.ints(shifts)?).collect();
        let zero_point = e.scalar(zero_point)?;
        Some(Self { factors, scale32, rounding_mode, zero_point, dtype: rescale.dtype })
    }

    /// Changes only the type. It is defined for any sum that fits int32.
    pub(in crate::passes::rewrite) fn by_one(dtype: DType) -> Self {
        let (factors, rounding_mode) = (vec![(1 << 14, 14)], RoundingMode::Single);
        Self { factors, scale32: false, rounding_mode, zero_point: 0, dtype }
    }

    /// What AVG_POOL2D does to a sum of `count` int8 elements: the specification's `reciprocal_scale`.
    pub(in crate::passes::rewrite) fn mean(count: i64, zero_point: i64) -> Self {
        let bits = i64::from((count as u64).next_power_of_two().ilog2());
        let factors = vec![((((1 << 30) + 1) << bits) / count, 30 + bits)];
        Self { factors, scale32: true, rounding_mode: RoundingMode::Single, zero_point, dtype: I8 }
    }

    /// This scaling of `factor` times the sums, if the 16-bit multipliers that int48 needs can
    /// express it.
    pub(in crate::passes::rewrite) fn times(&self, factor: i64) -> Option<Self> {
        let shorten = |&(multiplier, shift): &(i64, i64)| {
            let multiplier = multiplier * factor;
            let surplus = (64 - i64::from(multiplier.leading_zeros()) - 15).max(0);
            let rounds_twice = self.rounding_mode == RoundingMode::Double && shift > 31;
            (i64::from(multiplier.trailing_zeros()) >= surplus
                && shift - surplus >= 2
                && !rounds_twice)
                .then_some((multiplier >> surplus, shift - surplus))
        };
        let factors = self.factors.iter().map(shorten).collect::<Option<_>>()?;
        Some(Self { factors, scale32: false, rounding_mode: RoundingMode::Single, ..*self })
    }

    /// For sums that have the channels several times over, one set after the other.
    pub(super) fn over(&self, channels: i32) -> Self {
        let count = if self.factors.len() > 1 { channels as usize } else { 1 };
        Self { factors: self.factors.iter().copied().cycle().take(count).collect(), ..*self }
    }

    pub(super) fn apply(&self, e: &Emitter<'_>, sums: ValueId) -> ValueId {
        let Self { factors, .. } = self.over(e.dims(sums)[e.rank(sums) - 1]);
        let (count, per_channel) = (factors.len() as i32, factors.len() > 1);
        let attr = Attr::Rescale {
            scale32: self.scale32,
            rounding_mode: self.rounding_mode,
            per_channel,
            input_unsigned: false,
            output_unsigned: false,
        };
        let sums = if e.dtype(sums) == I48 { sums } else { e.to(sums, I32) };
        let operands = [
            sums,
            e.constant(
                if self.scale32 { I32 } else { I16 },
                &[count],
                factors.iter().map(|it| it.0),
            ),
            e.constant(I8, &[count], factors.iter().map(|it| it.1)),
            e.parameter(e.dtype(sums), 0),
            e.parameter(self.dtype, self.zero_point),
        ];
        e.op(OpKind::Rescale, attr, &operands, self.dtype)
    }
}
