//! The parameters of a RESCALE exactly as they are written, where Vela's view reduces them.

use crate::fold::Scale;
use crate::ir::{Attr, OpView, RoundingMode};

/// A signed RESCALE with one 32-bit scale.
#[derive(Clone, Copy)]
pub(super) struct Rescaling {
    pub scale: Scale,
    pub rounding: RoundingMode,
    pub input_zp: i64,
    pub output_zp: i64,
}

impl Rescaling {
    pub(super) fn of(op: OpView<'_>) -> Option<Self> {
        let Attr::Rescale {
            scale32: true,
            rounding_mode: rounding @ (RoundingMode::Single | RoundingMode::Double),
            input_unsigned: false,
            output_unsigned: false,
            ..
        } = op.attr
        else {
            return None;
        };
        let scalar = |index| op.input(index).int(0).filter(|_| op.input(index).dims[..] == [1]);
        let shift = scalar(2).filter(|shift| (2..=62).contains(shift))?;
        let scale = Scale { multiplier: scalar(1)?, shift };
        Some(Self { scale, rounding, input_zp: scalar(3)?, output_zp: scalar(4)? })
    }

    pub(super) fn is_unit(&self) -> bool {
        self.scale.multiplier == 1 << self.scale.shift
    }
}
