//! Elementwise subgraphs that depend on a single tensor, and their value for each of its elements.

use std::collections::BTreeSet;

use super::draft::Draft;
use crate::fold::Element;
use crate::ir::{HashMap, OpKind, OpView, ValueId};
use crate::ranges::Range;

/// The most operators that are looked at behind one value.
const MAX_OPERATORS: usize = 96;

/// The operators behind a value, as far back as they depend on one tensor at a time.
pub(super) struct Cone {
    /// From the root backwards, each value before its operands.
    values: Vec<ValueId>,
    /// The places in `values` of those that the root is a function of, nearest first.
    sources: Vec<usize>,
    /// The operands with an element for each channel.
    vectors: HashMap<ValueId, Vec<i64>>,
}

/// Which constants a function may involve.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Constants {
    Uniform,
    /// Also those that vary along the last axis alone, so that each channel has its own function.
    PerChannel,
}

/// The operands that `op` reads element by element, if it does the same to every element.
pub(super) fn lanes<'m>(op: OpView<'m>) -> Option<&'m [ValueId]> {
    let count = match op.kind {
        OpKind::Identity | OpKind::Reshape => 1,
        // The copy that keeps two operators apart. It goes only if they no longer need it.
        OpKind::Tile if op.input(0).dims == op.output().dims => 1,
        OpKind::Rescale if op.input(1).dims[..] != [1] => return None,
        kind => Element::arity(kind)?,
    };
    Some(&op.op.inputs[..count])
}

/// The elements of `value`, if it is a constant with one for each of the channels of `whole`.
pub(super) fn per_channel(draft: &Draft<'_>, value: ValueId, whole: ValueId) -> Option<Vec<i64>> {
    let (&depth, leading) = draft[value].dims.split_last()?;
    let is_vector = leading.iter().all(|&dim| dim == 1) && draft[whole].dims.last() == Some(&depth);
    is_vector.then(|| draft.elements(value))?
}

impl Cone {
    pub(super) fn behind(draft: &Draft<'_>, root: ValueId, constants: Constants) -> Self {
        let mut cone =
            Self { values: Vec::new(), sources: Vec::new(), vectors: HashMap::default() };
        let mut frontier = BTreeSet::from([root]);
        while let Some(value) = frontier.pop_last() {
            // A smaller tensor is broadcast, so its elements no longer pair up with the root's.
            let pairs_up = draft[value].element_count() == draft[root].element_count()
                && (constants == Constants::Uniform || draft[value].dims == draft[root].dims);
            if !pairs_up || cone.values.len() > MAX_OPERATORS {
                break;
            }
            if frontier.is_empty() && value != root {
                cone.sources.push(cone.values.len());
            }
            cone.values.push(value);
            let Some(operands) = draft.maker(value).and_then(lanes) else { break };
            // An operand that this rewrite has just made is out of order.
            if operands.iter().any(|&operand| operand > value) {
                break;
            }
            for &operand in operands.iter().filter(|&&id| draft.range(id).single().is_none()) {
                let vector =
                    (constants == Constants::PerChannel).then(|| per_channel(draft, operand, root));
                match vector.flatten() {
                    Some(vector) => _ = cone.vectors.insert(operand, vector),
                    None => _ = frontier.insert(operand),
                }
            }
        }
        cone
    }

    /// The tensors that each determine the root on their own, nearest first.
    pub(super) fn sources(&self) -> impl DoubleEndedIterator<Item = ValueId> + Clone + '_ {
        self.sources.iter().map(|&place| self.values[place])
    }

    /// The values from the root back to, but without, `source`.
    pub(super) fn after(&self, source: ValueId) -> &[ValueId] {
        self.values.split(|&value| value == source).next().unwrap_or_default()
    }

    /// The root in `channel` for each value of `source` in `domain`; `None` where TOSA leaves it
    /// undefined.
    pub(super) fn tabulate(
        &self,
        draft: &Draft<'_>,
        source: ValueId,
        domain: Range,
        channel: usize,
    ) -> Option<Vec<Option<i64>>> {
        let cases: Vec<Option<i64>> = (domain.lo..=domain.hi).map(Some).collect();
        let count = cases.len();
        let mut columns = HashMap::from_iter([(source, cases)]);
        for &value in self.after(source).iter().rev() {
            let op = draft.maker(value)?;
            for operand in lanes(op)? {
                let own = || self.vectors.get(operand).map(|vector| vector[channel]);
                let constant = || vec![own().or(draft.range(*operand).single()); count];
                columns.entry(*operand).or_insert_with(constant);
            }
            let operands: Vec<_> = lanes(op)?.iter().map(|operand| &columns[operand][..]).collect();
            let column = match Element::arity(op.kind) {
                Some(_) => Element::of(op)?.tabulate(&operands),
                None => operands[0].to_vec(),
            };
            columns.insert(value, column);
        }
        columns.remove(&self.values[0])
    }
}
