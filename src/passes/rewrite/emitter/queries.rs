//! Questions about the values made so far.

use super::Emitter;
use super::rule::Call;
use crate::ir::{Attr, DType, Dims, Op, OpKind, OpView, ValueId, element_count};
use crate::ranges::Range;

/// Equal for operators that get the same repair, or give the same result if all is constant.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Likeness {
    op: (OpKind, Attr, DType, Dims),
    operands: Vec<(DType, Dims, Operand)>,
}

#[derive(PartialEq, Eq, Hash)]
enum Operand {
    Within(Range),
    SmallConstant(Vec<u8>),
    LargeConstant(ValueId),
}

impl Emitter<'_> {
    pub(in crate::passes::rewrite) fn dtype(&self, value: ValueId) -> DType {
        self.draft.borrow().block[value].dtype
    }

    pub(in crate::passes::rewrite) fn dims(&self, value: ValueId) -> Dims {
        self.draft.borrow().block[value].dims.clone()
    }

    pub(in crate::passes::rewrite) fn rank(&self, value: ValueId) -> usize {
        self.draft.borrow().block[value].rank()
    }

    pub(in crate::passes::rewrite) fn count(&self, value: ValueId) -> u64 {
        element_count(&self.dims(value)).unwrap_or(u64::MAX)
    }

    pub(in crate::passes::rewrite) fn is_constant(&self, value: ValueId) -> bool {
        self.draft.borrow().block[value].is_constant()
    }

    /// The elements of a constant.
    pub(in crate::passes::rewrite) fn ints(&self, value: ValueId) -> Option<Vec<i64>> {
        let value = &self.draft.borrow().block[value];
        value.is_constant().then(|| value.ints().collect())
    }

    /// The number that fills a constant, if it holds only one.
    pub(in crate::passes::rewrite) fn scalar(&self, value: ValueId) -> Option<i64> {
        self.is_constant(value).then(|| self.range(value).single())?
    }

    /// Bounds that every element keeps, on every input for which the source is defined.
    pub(in crate::passes::rewrite) fn range(&self, value: ValueId) -> Range {
        let draft = self.draft.borrow();
        let known = &draft.facts[value.index()].range;
        let range = known.get().unwrap_or_else(|| Range::of_value(&draft.block[value]));
        known.set(Some(range));
        range
    }

    /// The bounds that anyone who reads the finished graph can work out.
    pub(super) fn evident_range(&self, value: ValueId) -> Range {
        let evident = self.draft.borrow().facts[value.index()].evident;
        evident.unwrap_or_else(|| match self.is_constant(value) {
            true => self.range(value),
            false => Range::of_type(self.dtype(value)),
        })
    }

    /// Records that `value` stays within `range`, which the rule has reasoned out or the
    /// specification requires. Returns `value`.
    pub(in crate::passes::rewrite) fn assume(&self, value: ValueId, range: Range) -> ValueId {
        // A constant is shared, and may be in breach only where the graph is undefined anyway.
        if !self.is_constant(value)
            && let Some(range) = self.range(value).intersect(range)
        {
            self.draft.borrow().facts[value.index()].range.set(Some(range));
        }
        value
    }

    /// The operator that computes `value`.
    pub(in crate::passes::rewrite) fn producer(&self, value: ValueId) -> Option<Call> {
        let draft = self.draft.borrow();
        let op = draft.block.view(draft.facts[value.index()].producer?);
        // A variable may have been written since.
        let first = op.input_values().next().filter(|it| !it.is_variable())?;
        Some(Call {
            op: Op::new(op.kind, op.attr.clone(), &op.inputs, &op.outputs),
            from: first.dtype,
            dtype: op.output().dtype,
            dims: op.output().dims.clone(),
        })
    }

    /// Looks at `call` as the rest of the crate looks at operators. `look` must not emit.
    pub(in crate::passes::rewrite) fn view<T>(
        &self,
        call: &Call,
        look: impl FnOnce(OpView<'_>) -> T,
    ) -> T {
        look(OpView { block: &self.draft.borrow().block, op: &call.op })
    }

    pub(super) fn likeness(&self, call: &Call) -> Likeness {
        let operand = |&id: &ValueId| {
            let detail = if !self.is_constant(id) {
                Operand::Within(self.range(id))
            } else if self.is_large(id) {
                Operand::LargeConstant(id)
            } else {
                Operand::SmallConstant(self.draft.borrow().block[id].data.to_vec())
            };
            (self.dtype(id), self.dims(id), detail)
        };
        Likeness {
            op: (call.kind, call.attr.clone(), call.dtype, call.dims.clone()),
            operands: call.inputs.iter().map(operand).collect(),
        }
    }

    /// Whether the operator on offer was made by a rule, rather than found in the source.
    pub(in crate::passes::rewrite) fn is_nested(&self) -> bool {
        self.depth.get() > 1
    }

    /// Whether every rule is in use, and a bool is stored as an int8 of 0 or 1.
    pub(in crate::passes::rewrite) fn emulates(&self) -> bool {
        self.emulates.get()
    }

    /// The type in which `dtype` is held.
    pub(in crate::passes::rewrite) fn stored(&self, dtype: DType) -> DType {
        if dtype == DType::Bool && self.emulates() { DType::I8 } else { dtype }
    }
}
