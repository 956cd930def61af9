//! RESCALEs that Vela fuses although the tensor before them saturates.

use super::fusion::Scaling;
use super::graph::Graph;
use super::limits::NARROW;
use crate::ir::{DType, OpKind, OpView};

impl Graph<'_> {
    /// Whether fusing `rescale` moves the saturation of its narrow operand to after the scaling.
    pub(crate) fn misplaces_saturation(self, rescale: OpView<'_>) -> bool {
        let Some(scaling) = Scaling::of(rescale).filter(|it| NARROW.contains(&it.from.dtype))
        else {
            return false;
        };
        if self.is_clipped_once_merged(rescale, scaling) || self.scales_negation(rescale, scaling) {
            return true;
        }
        // A RESCALE by 1 that is fused itself leaves its host free to take another.
        let through_rescale = || {
            let first = self.feeder(rescale.inputs[0])?;
            let vanishes =
                Scaling::of(first).is_some_and(|it| it.is_by_one() && it.to.zero_point == 0);
            let host = self.host_before(first).filter(|_| vanishes)?;
            (scaling.from.zero_point == 0 && self.could_host(host, scaling)).then_some(first)
        };
        let Some(host) = self.host_before(rescale).or_else(through_rescale) else { return false };
        let (least, greatest) = scaling.from.bounds();
        let result = (self.range)(rescale.outputs[0]);
        // The range of an unsigned result is that of its bits as signed, which says nothing here.
        let clipped = !scaling.is_by_one() && (result.lo < least || result.hi > greatest)
            || scaling.to.unsigned
                && scaling.to.zero_point != 0
                && matches!(host.kind, OpKind::Rescale | OpKind::ReduceMin);
        let moved =
            !scaling.is_by_one() || scaling.to.zero_point != 0 && scaling.from.dtype == DType::I8;
        // Two RESCALEs by 1, there and back, merge into a clamp that their reader then drops.
        let returns = |first: Scaling| {
            first.is_by_one() && first.from.dtype.bits() <= scaling.to.dtype.bits()
        };
        let dropped = Scaling::of(host).is_some_and(returns)
            && self.readers(rescale.outputs[0]).next().is_some()
            && !self.fuses_forward(rescale);
        clipped || (moved || dropped) && self.may_saturate(host)
    }

    /// Whether `rescale` fuses backwards only once the RESCALE after it has narrowed its result.
    fn is_clipped_once_merged(self, rescale: OpView<'_>, scaling: Scaling) -> bool {
        let next = self.follower(rescale).map(|(next, _)| next);
        let Some(next) = next.filter(|&it| self.host_before(it).is_some()) else { return false };
        let last = self.last_merged(next);
        let merged = Scaling::of(last).map(|it| Scaling { to: it.to, ..scaling });
        let (least, greatest) = scaling.from.bounds();
        let result = (self.range)(last.outputs[0]);
        !scaling.is_by_one()
            && (result.lo < least || result.hi > greatest)
            && merged.is_some_and(|it| self.host_of(rescale, it).is_some())
    }

    /// Whether `rescale` and the next merge into one that scales, and so into a saturating NEGATE.
    fn scales_negation(self, rescale: OpView<'_>, scaling: Scaling) -> bool {
        let Some(negate) = self.feeder(rescale.inputs[0]).filter(|it| it.kind == OpKind::Negate)
        else {
            return false;
        };
        let next = self.scaling_after(rescale).filter(|_| scaling.from.is_plain());
        next.is_some_and(|it| it.is_by_one() != scaling.is_by_one()) && self.may_saturate(negate)
    }

    fn could_host(self, host: OpView<'_>, scaling: Scaling) -> bool {
        use OpKind::*;
        match host.kind {
            Conv2d | Conv3d | DepthwiseConv2d => true,
            Maximum | Minimum | ArithmeticRightShift | TransposeConv2d | Resize => false,
            _ => scaling.factor.is_some(),
        }
    }

    fn may_saturate(self, op: OpView<'_>) -> bool {
        let (least, greatest) = op.output().dtype.bounds().unwrap_or_default();
        let operand = || (self.range)(op.inputs[0]);
        match (op.kind, Scaling::of(op)) {
            (OpKind::Negate, _) => {
                let zero_point = op.input(1).int(0).unwrap_or(0);
                zero_point - operand().lo > greatest || zero_point - operand().hi < least
            }
            (_, Some(it)) if it.is_by_one() && !it.from.unsigned => {
                operand().lo - it.from.zero_point < least
                    || operand().hi - it.from.zero_point > greatest
            }
            (_, Some(_)) => {
                let result = (self.range)(op.outputs[0]);
                result.lo == least || result.hi == greatest
            }
            _ => false,
        }
    }
}
