//! Skips, exactly, the iterations of a counted loop in which only the counter would change.
//!
//! A trip count that comes from an int32 input can run to billions, long after the data has
//! settled. If the rest of the body cannot see the counter, then one iteration that changes nothing
//! else proves that no later one will.

use super::plan::{Counter, Graph};
use super::{Data, Error, Tensor};
use crate::ir::{DType, OpKind, OpView, ValueId};

impl Counter {
    pub(super) fn find(condition: &Graph<'_>, body: &Graph<'_>) -> Option<Self> {
        let &verdict = condition.block.outputs.first()?;
        let carried = body.block.inputs.iter().zip(&body.block.outputs);
        carried.zip(&condition.block.inputs).enumerate().find_map(|(position, (ids, &tested))| {
            let (&old, &new) = ids;
            let (test, update) = (sole_reader(condition, tested)?, sole_reader(body, old)?);
            let is_private = body.wiring.consumers(new).is_empty()
                && body.block.outputs.iter().filter(|&&it| it == new || it == old).count() == 1;
            let is_counter = matches!(test.kind, OpKind::Greater | OpKind::GreaterEqual)
                && test.outputs[..] == [verdict]
                && update.outputs[..] == [new]
                && (body.block[new].dtype, body.block[new].element_count())
                    == (DType::I32, Some(1));
            let constant = |id| body.is_constant(id).then(|| body.block[id].int(0)).flatten();
            let step = match (update.kind, &update.inputs[..]) {
                (OpKind::Add, &[a, b]) => constant(a).or(constant(b))?,
                (OpKind::Sub, &[_, b]) => constant(b)?.checked_neg()?,
                _ => return None,
            };
            (is_counter && is_private && step != 0).then_some(Self { position, step })
        })
    }

    pub(super) fn alone_changed(self, before: &[Tensor], after: &[Tensor]) -> bool {
        before.iter().zip(after).enumerate().all(|(i, (old, new))| i == self.position || old == new)
    }

    /// Moves the counter to the start of the last iteration, or of the one that overflows it.
    /// The condition held an iteration ago and can flip only once, so a bisection finds that.
    pub(super) fn skip_to_last(
        self,
        state: &mut [Tensor],
        mut continues: impl FnMut(&[Tensor]) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        let start = state[self.position].clone();
        let after = |steps: i64| {
            let count = start.cell(0) + steps * self.step;
            Tensor::new(DType::I32, start.shape(), Data::Narrow(vec![count as i32]))
        };
        let end = if self.step > 0 { i32::MAX } else { i32::MIN };
        let (mut low, mut high) = (0, (i64::from(end) - start.cell(0)) / self.step);
        while low < high {
            let middle = high - (high - low) / 2;
            state[self.position] = after(middle);
            (low, high) = if continues(state)? { (middle, high) } else { (low, middle - 1) };
        }
        state[self.position] = after(low);
        Ok(())
    }
}

fn sole_reader<'m>(graph: &Graph<'m>, value: ValueId) -> Option<OpView<'m>> {
    match *graph.wiring.consumers(value) {
        [op] => Some(graph.block.view(op)),
        _ => None,
    }
}
