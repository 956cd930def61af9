//! Builds the rewritten graph. Rules talk to nothing else.
//!
//! Every operator, whether copied or made by a rule, goes through [`Emitter::lower`], which offers
//! it to the rules at once. So one pass reaches a fixed point, and a rule may emit anything that
//! another rule repairs. Names, shapes, ranges and locations are the emitter's business.
//!
//! The methods take `&self` so that calls nest like the arithmetic they stand for.

mod arithmetic;
mod bits;
mod budget;
mod constants;
mod copy;
mod flags;
mod layout;
mod lookup;
mod one_hot;
mod queries;
mod rescaled;
mod staged;
mod widths;

use std::borrow::Cow;
use std::cell::{Cell, RefCell};

use smallvec::SmallVec;

pub use budget::Budget;
use budget::Size;
pub(super) use layout::around;

use super::rule::{Apply, Call, Decline, Rule, Tier};
use crate::ir::{
    Attr, Block, BlockId, DType, Dims, HashMap, Model, Op, OpId, OpKind, OpView, Value, ValueId,
    Wiring, data,
};
use crate::ranges::{self, Range};
use crate::{spec, target};

/// Rules nest a few deep, and control flow as deep as `check` allows. More is a loop of rules.
const MAX_DEPTH: usize = 160;

/// What an operator of the new graph stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Origin {
    /// The operator of the source block.
    pub op: OpId,
    /// The rule that replaced that operator, unless it was copied.
    pub rule: Option<&'static str>,
}

/// What is known of a value of the new graph.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Facts {
    /// Left out for a constant until it is asked for, so that weights stay unread.
    range: Option<Range>,
    producer: Option<OpId>,
    /// The same integers in another width, from which this value was converted.
    twin: Option<ValueId>,
    /// Whether the value has its name from the source.
    pub named: bool,
    /// Whether several operators read it in the source already.
    pub was_shared: bool,
    /// `None` for a value that a rule made.
    has_one_rescale: Option<bool>,
}

/// The new graph before it is tidied: it holds dead operators and unnamed values.
#[derive(Default)]
pub(super) struct Draft<'a> {
    pub block: Block<'a>,
    /// By operator.
    pub origins: Vec<Origin>,
    /// By value.
    pub facts: Vec<Facts>,
    /// Why source operators that needed a repair got none.
    pub refusals: Vec<(OpId, String)>,
    pub repairs: Vec<Repair>,
}

/// A source operator, and the name and summary of what was done to it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Repair {
    pub op: OpId,
    pub name: &'static str,
    pub summary: &'static str,
}

pub(super) struct Emitter<'a> {
    model: &'a Model<'a>,
    graphs: HashMap<&'a str, BlockId>,
    /// Worked out once, however often a loop's body is copied.
    wirings: RefCell<HashMap<BlockId, std::rc::Rc<Wiring>>>,
    /// The rules in use, by wire number of the operator.
    rules: Vec<Vec<&'static Rule>>,
    /// By source operator; see [`staged`].
    staged: RefCell<Vec<bool>>,
    tier: Tier,
    meter: budget::Meter,
    draft: RefCell<Draft<'a>>,
    origin: Cell<Origin>,
    location: Cell<&'a str>,
    depth: Cell<usize>,
    /// In a rehearsal, the one rule in use besides those for control flow.
    sole_rule: Cell<Option<&'static str>>,
    /// The first refusal within the repair under way.
    refusal: RefCell<Option<String>>,
    constants: RefCell<HashMap<constants::Key, ValueId>>,
    conversions: RefCell<HashMap<(ValueId, DType), ValueId>>,
}

impl<'a> Emitter<'a> {
    pub(super) fn new(
        model: &'a Model<'a>,
        rules: &'static [Rule],
        tier: Tier,
        budget: Budget,
    ) -> Self {
        let of_kind = |kind: OpKind| {
            let offered = |rule: &&Rule| rule.kinds.is_empty() || rule.kinds.contains(&kind);
            rules.iter().filter(|rule| rule.tier <= tier).filter(offered).collect()
        };
        Self {
            model,
            graphs: model.graphs_by_name(),
            wirings: RefCell::default(),
            staged: RefCell::default(),
            rules: [Vec::new()]
                .into_iter()
                .chain(OpKind::ALL.iter().map(|&it| of_kind(it)))
                .collect(),
            tier,
            meter: budget::Meter::new(budget),
            draft: RefCell::default(),
            origin: Cell::new(Origin { op: OpId(0), rule: None }),
            location: Cell::new(""),
            depth: Cell::new(0),
            sole_rule: Cell::new(None),
            refusal: RefCell::default(),
            constants: RefCell::default(),
            conversions: RefCell::default(),
        }
    }

    /// Any operator with one result of type `dtype`, whose shape is inferred.
    pub(super) fn op(&self, kind: OpKind, attr: Attr, inputs: &[ValueId], dtype: DType) -> ValueId {
        let mut op = Op::new(kind, attr, inputs, &[]);
        let extents = spec::result_dims(OpView { block: &self.draft.borrow().block, op: &op });
        let fit = |extent: i64| i32::try_from(extent).unwrap_or(i32::MAX);
        let dims: Dims = extents.into_iter().flatten().map(fit).collect();
        op.outputs.push(self.add_value(Value::tensor("", dtype, &dims)));
        self.lower(Call { op, from: self.dtype(inputs[0]), dtype, dims })[0]
    }

    /// An operator whose attribute is empty or holds only a NaN mode.
    pub(super) fn plain(&self, kind: OpKind, inputs: &[ValueId], dtype: DType) -> ValueId {
        let attr = match kind.blank_attr() {
            Attr::Nan { .. } => Attr::Nan { nan_mode: crate::ir::NanMode::Propagate },
            other => other,
        };
        self.op(kind, attr, inputs, dtype)
    }

    /// TOSA's CAST, between any two types: the rules make it legal.
    pub(super) fn cast(&self, value: ValueId, dtype: DType) -> ValueId {
        self.plain(OpKind::Cast, &[value], dtype)
    }

    fn add_value(&self, value: Value<'a>) -> ValueId {
        let mut draft = self.draft.borrow_mut();
        draft.facts.push(Facts::default());
        draft.block.add_value(value)
    }

    /// Offers `call` to the rules, and keeps it if none takes it. Returns its results.
    fn lower(&self, call: Call) -> SmallVec<[ValueId; 4]> {
        let depth = self.depth.get();
        let within_budget = depth == 0 || self.meter.spend(Size { operators: 1, bytes: 0 });
        if depth > MAX_DEPTH {
            self.refuse(format!("internal error: the rules for {} do not end", call.kind));
        } else if within_budget && let Some(results) = self.replace(&call) {
            return results;
        }
        let results = call.outputs.clone();
        self.keep(call.op);
        results
    }

    fn replace(&self, call: &Call) -> Option<SmallVec<[ValueId; 4]>> {
        let rules = self.rules.get(call.kind.wire() as usize).filter(|it| !it.is_empty())?;
        let is_foreign = std::cell::LazyCell::new(|| {
            let is_integer = |dtype: DType| dtype.bounds().is_some();
            is_integer(call.from) && is_integer(call.dtype) && !self.view(call, target::is_native)
        });
        let (depth, origin) = (self.depth.get(), self.origin.get());
        for &rule in rules {
            self.depth.set(depth + 1);
            self.origin.set(Origin { rule: origin.rule.or(Some(rule.name)), ..origin });
            let single = |lowered: Result<ValueId, Decline>| {
                lowered.map(|value| SmallVec::from_slice(&[self.adopt(call, value)]))
            };
            let outcome = match rule.apply {
                Apply::Control(apply) => apply(call, self).map(SmallVec::from_vec),
                _ if call.outputs.len() != 1 => Err(Decline::Pass),
                _ if self.sole_rule.get().is_some_and(|name| name != rule.name) => {
                    Err(Decline::Pass)
                }
                Apply::Any(apply) => single(apply(call, self)),
                Apply::Foreign(apply) if *is_foreign => single(apply(call, self)),
                Apply::Foreign(_) => Err(Decline::Pass),
            };
            self.depth.set(depth);
            // The rule may have acted for an earlier operator.
            let origin = Origin { op: self.origin.get().op, ..origin };
            self.origin.set(origin);
            match outcome {
                Ok(results) if depth > 0 => return Some(results),
                Ok(_) if self.meter.excess().is_some() => return None,
                Ok(results) => {
                    let repair = Repair { op: origin.op, name: rule.name, summary: rule.summary };
                    self.draft.borrow_mut().repairs.push(repair);
                    return Some(results);
                }
                Err(Decline::Pass) => {}
                Err(Decline::Because(reason)) => {
                    self.refuse(reason);
                    return None;
                }
            }
        }
        None
    }

    /// Gives a rule's answer the type of the result it replaces, and what is known of that result.
    fn adopt(&self, call: &Call, value: ValueId) -> ValueId {
        debug_assert_eq!(self.dims(value), call.dims, "a rule changed the shape of {}", call.kind);
        if self.tier < Tier::Emulate || call.dtype.bounds().is_none() {
            return value;
        }
        self.assume(value, self.range_of(&call.op));
        self.to(value, self.stored(call.dtype))
    }

    fn refuse(&self, reason: String) {
        self.refusal.borrow_mut().get_or_insert(reason);
    }

    /// Adds `op` to the graph as it is.
    fn keep(&self, op: Op<'a>) {
        let is_tracked = self.tier >= Tier::Emulate && !op.inputs.is_empty();
        let range = is_tracked.then(|| self.range_of(&op));
        let draft = &mut *self.draft.borrow_mut();
        let id = OpId(draft.block.ops.len() as u32);
        for (index, &result) in op.outputs.iter().enumerate() {
            let value = &mut draft.block[result];
            value.dtype = self.stored(value.dtype);
            if !value.is_variable() {
                let facts = &mut draft.facts[result.index()];
                facts.producer = Some(id);
                facts.range = range.filter(|_| index == 0);
            }
        }
        // Constants are shared among repairs, so they come from nowhere in particular.
        let has_place = !op.inputs.is_empty() || self.depth.get() == 0;
        let location = Cow::Borrowed(if has_place { self.location.get() } else { "" });
        draft.block.add_op(Op { location, ..op });
        draft.origins.push(self.origin.get());
    }

    fn range_of(&self, op: &Op<'_>) -> Range {
        // A first run finds which operands matter, so that no other constant is read.
        let wanted = RefCell::new(SmallVec::<[usize; 6]>::new());
        let draft = self.draft.borrow();
        let known = |index: usize| {
            draft.facts[op.inputs[index].index()].range.unwrap_or_else(|| {
                wanted.borrow_mut().push(index);
                Range::of_type(draft.block[op.inputs[index]].dtype)
            })
        };
        let range = ranges::of_result(OpView { block: &draft.block, op }, known);
        drop(draft);
        let wanted = wanted.into_inner();
        if wanted.is_empty() {
            return range;
        }
        wanted.into_iter().for_each(|index| _ = self.range(op.inputs[index]));
        self.range_of(op)
    }
}

/// The bytes of one element, as CLAMP's attribute holds them.
pub(super) fn packed(dtype: DType, element: i64) -> crate::ir::Bytes {
    data::pack(dtype, [element]).into()
}
