//! An operator's neighbours as Vela sees them, with dead operators gone and reshapes erased by
//! `RemoveReshape` in `graphir_optimiser.cpp`.

use super::transposition;
use super::window::Sweep;
use crate::ir::{Block, OpId, OpKind, OpView, Value, ValueId, Wiring};
use crate::ranges::Range;
use crate::spec::typed;

/// No walk goes further than this, which keeps a pass over all operators linear.
pub(crate) const HORIZON: usize = 64;

/// A block, with what the rules that span several operators need to know of it.
#[derive(Clone, Copy)]
pub(crate) struct GraphView<'g> {
    pub block: &'g Block<'g>,
    pub wiring: &'g Wiring,
    /// Whether an operator is valid TOSA. No walk returns one that is not.
    pub is_valid: &'g dyn Fn(OpId) -> bool,
    pub range: &'g dyn Fn(ValueId) -> Range,
}

/// Operand `operand` of `op`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Edge {
    pub op: OpId,
    pub operand: usize,
}

/// Whether Vela removes `op`, and only renames its operand.
pub(crate) fn is_erased(op: OpView<'_>) -> bool {
    match op.kind {
        OpKind::Reshape | OpKind::Identity => true,
        OpKind::Transpose => transposition::is_reshape(op),
        _ => false,
    }
}

/// Whether two shapes are one to Vela, which pads every shape with leading axes of 1.
pub(crate) fn is_same_shape(first: &[i32], second: &[i32]) -> bool {
    let [first, second] = [first, second].map(|dims| dims.iter().skip_while(|&&size| size == 1));
    first.eq(second)
}

impl<'g> GraphView<'g> {
    /// The valid operators that reach an output or a variable, in file order.
    pub(crate) fn ops(self) -> impl Iterator<Item = (OpId, OpView<'g>)> {
        let kept = move |&op: &OpId| self.wiring.is_live(op) && (self.is_valid)(op);
        self.block.op_ids().filter(kept).map(move |op| (op, self.block.view(op)))
    }

    /// Those among them that are of these kinds.
    pub(crate) fn ops_of(self, kinds: &[OpKind]) -> impl Iterator<Item = (OpId, OpView<'g>)> {
        let ops = self.wiring.has_any(kinds).then(|| self.ops());
        ops.into_iter().flatten().filter(|(_, op)| kinds.contains(&op.kind))
    }

    /// All those operators in the order in which Vela runs them: `TraverseGraphFromEnd` in
    /// `graph.hpp`, which goes depth first from the last output and the last operand.
    pub(crate) fn schedule(self) -> Vec<(OpId, OpView<'g>)> {
        let producers = |values: &'g [ValueId]| {
            values.iter().filter_map(move |&value| Some((self.wiring.producer(value)?, false)))
        };
        // What only writes a variable has no place among the outputs, and comes last here.
        let mut stack: Vec<_> = self.ops().map(|(op, _)| (op, false)).collect();
        stack.extend(producers(&self.block.outputs));
        let (mut is_seen, mut order) = (vec![false; self.block.ops.len()], Vec::new());
        while let Some((op, has_operands)) = stack.pop() {
            if has_operands {
                order.push((op, self.block.view(op)));
            } else if !std::mem::replace(&mut is_seen[op.index()], true) && (self.is_valid)(op) {
                stack.push((op, true));
                stack.extend(producers(&self.block[op].inputs));
            }
        }
        order
    }

    pub(crate) fn producer(self, value: ValueId) -> Option<OpView<'g>> {
        self.wiring.producer(value).filter(|&op| (self.is_valid)(op)).map(|op| self.block.view(op))
    }

    /// The live operators that read `value`, once for each operand.
    pub(crate) fn readers(self, value: ValueId) -> impl Iterator<Item = (OpId, OpView<'g>)> {
        let readers = self.wiring.consumers(value).iter().take(HORIZON).copied();
        readers
            .filter(move |&op| self.wiring.is_live(op) && (self.is_valid)(op))
            .map(move |op| (op, self.block.view(op)))
    }

    /// The one use of `value` by an operator, even if it is a graph output as well.
    pub(crate) fn sole_reader(self, value: ValueId) -> Option<OpView<'g>> {
        let all = Some(self.wiring.consumers(value)).filter(|all| all.len() <= HORIZON)?;
        let mut readers = all.iter().filter(|&&op| self.wiring.is_live(op) && (self.is_valid)(op));
        let reader = *readers.next()?;
        readers.next().is_none().then(|| self.block.view(reader))
    }

    fn sole_use(self, value: ValueId) -> Option<OpView<'g>> {
        self.sole_reader(value).filter(|_| !self.wiring.is_output(value))
    }

    /// `value`, then each earlier value that it merely renames.
    pub(crate) fn aliases(self, value: ValueId) -> impl Iterator<Item = ValueId> {
        let renamed = move |&value: &ValueId| {
            self.producer(value).filter(|&op| is_erased(op)).map(|op| op.op.inputs[0])
        };
        std::iter::successors(Some(value), renamed).take(HORIZON)
    }

    /// The operator that computes `value`.
    pub(crate) fn source(self, value: ValueId) -> Option<OpView<'g>> {
        self.source_through(value, |_| true)
    }

    /// The operator that computes `value`, if nothing else uses its result. Vela fuses only these.
    pub(crate) fn feeder(self, value: ValueId) -> Option<OpView<'g>> {
        self.source_through(value, |alias| self.sole_use(alias).is_some())
    }

    /// The producer of the last of the [aliases](Self::aliases), if each of them `suits`.
    fn source_through(
        self,
        mut value: ValueId,
        suits: impl Fn(ValueId) -> bool,
    ) -> Option<OpView<'g>> {
        let mut steps = 1..HORIZON;
        loop {
            let op = self.producer(value).filter(|_| suits(value))?;
            if !is_erased(op) || steps.next().is_none() {
                return Some(op);
            }
            value = op.inputs[0];
        }
    }

    /// The [feeder](Self::feeder) of `value` once a SLICE of everything has vanished, as it has when
    /// Vela merges activations.
    pub(crate) fn late_feeder(self, value: ValueId) -> Option<OpView<'g>> {
        let feeder = self.feeder(value)?;
        let is_whole = feeder.kind == OpKind::Slice && feeder.input(0).dims == feeder.output().dims;
        if is_whole { self.feeder(feeder.inputs[0]) } else { Some(feeder) }
    }

    /// The operator that `op` is the [feeder](Self::feeder) of, and the value that it reads.
    pub(crate) fn follower(self, op: OpView<'_>) -> Option<(OpView<'g>, ValueId)> {
        let (value, reader) = self.last_name(*op.outputs.first()?);
        reader.map(|reader| (reader, value))
    }

    /// The last name that `value` goes by, before it is read or shared.
    pub(crate) fn renamed(self, value: ValueId) -> ValueId {
        self.last_name(value).0
    }

    /// That name, and its one use if that is no renaming.
    fn last_name(self, mut value: ValueId) -> (ValueId, Option<OpView<'g>>) {
        let mut steps = 1..HORIZON;
        loop {
            match self.sole_use(value) {
                Some(op) if !is_erased(op) => return (value, Some(op)),
                Some(op) if steps.next().is_some() => value = op.outputs[0],
                _ => return (value, None),
            }
        }
    }

    /// The way from `value` to its first reader.
    pub(crate) fn edge_from(self, value: ValueId) -> Option<Edge> {
        let (op, reader) = self.readers(value).next()?;
        Some(Edge { op, operand: reader.inputs.iter().position(|&input| input == value)? })
    }

    /// Whether Vela computes `op` itself, as it does a MUL or left shift of constants.
    pub(crate) fn folds(self, op: OpView<'_>) -> bool {
        matches!(op.kind, OpKind::Mul | OpKind::LogicalLeftShift)
            && op.inputs[..2].iter().all(|&input| self.is_known_unfolded(input))
    }

    /// Whether Vela reads `value` at compile time.
    pub(crate) fn is_known(self, value: ValueId) -> bool {
        self.is_known_unfolded(value)
            || !self.is_output(value) && self.source(value).is_some_and(|op| self.folds(op))
    }

    /// Vela computes a constant that is a graph output at run time.
    fn is_known_unfolded(self, value: ValueId) -> bool {
        self.aliases(value).last().is_some_and(|first| self.block[first].is_constant())
            && !self.is_output(value)
    }

    /// Whether `value`, or one that it renames, is a graph output.
    pub(crate) fn is_output(self, value: ValueId) -> bool {
        self.aliases(value).any(|alias| self.wiring.is_output(alias))
    }

    /// The constant that `value` is or renames.
    pub(crate) fn constant(self, value: ValueId) -> Option<&'g Value<'g>> {
        self.aliases(value)
            .last()
            .map(|first| &self.block[first])
            .filter(|first| first.is_constant())
    }

    /// The CONCAT, PAD or TILE that writes `value` in parts, for its one reader.
    pub(crate) fn joiner(self, value: ValueId) -> Option<OpView<'g>> {
        self.feeder(value).filter(|op| {
            matches!(op.kind, OpKind::Concat | OpKind::Pad | OpKind::Tile)
                && op.input(0).dims != op.output().dims
        })
    }

    /// The SLICE whose result is `value`. `MoveSplitSliceToConsumer` lets its readers do it.
    ///
    /// Vela works backwards from the outputs. If it reaches a SLICE through another reader first,
    /// one copy takes the SLICE over and then hands it on. A second copy stops it.
    pub(crate) fn slice(self, value: ValueId) -> Option<OpView<'g>> {
        let mut source = self.source(value)?;
        if source.kind == OpKind::Tile
            && source.input(0).dims == source.output().dims
            && self.feeder(source.inputs[0]).is_none()
        {
            source = self.source(source.inputs[0])?;
        }
        (source.kind == OpKind::Slice).then_some(source)
    }

    /// The PAD that `ReplacePadByExplicitPadding` turns into the padding of convolution `op`.
    pub(crate) fn folded_pad(self, op: OpView<'_>) -> Option<OpView<'g>> {
        if !matches!(op.kind, OpKind::Conv2d | OpKind::DepthwiseConv2d) {
            return None;
        }
        let pad = typed::Pad::of(self.source(op.inputs[0])?)?;
        let widths = pad.padding.list();
        let [outer @ .., top, _, left, _, 0, 0] = &widths[..] else { return None };
        let image = pad.output.dims.iter().rev().skip(1).take(2);
        let fits = |(sweep, &before): (Sweep, &i32)| {
            !sweep.is_padded() && i64::from(before) < sweep.reach()
        };
        let folds = pad.fill.int(0) == Some(0)
            && outer.iter().all(|&width| width == 0)
            && image.eq(op.input(0).dims[1..3].iter().rev())
            && Sweep::both(op).into_iter().zip([top, left]).all(fits);
        folds.then_some(pad.op)
    }
}
