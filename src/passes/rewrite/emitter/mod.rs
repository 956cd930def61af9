//! Builds the rewritten graph. Rules talk to nothing else.
//!
//! Every operator, whether copied or made by a rule, goes through [`Emitter::lower`], which offers
//! it to the rules at once. So one pass reaches a fixed point, and a rule may emit anything that
//! another rule repairs. Names, shapes, ranges, origins and locations are the emitter's business.
//!
//! The methods take `&self` so that calls nest like the arithmetic they stand for, and they choose
//! widths by the ranges. [`Emitter::build`] gives TOSA's operators as they are.

mod arithmetic;
mod bits;
mod budget;
mod constants;
mod copy;
mod estimate;
mod flags;
mod layout;
mod lookup;
mod one_hot;
mod price;
mod queries;
mod rescaled;
mod rule;
mod staged;
mod widths;

use std::borrow::Cow;
use std::cell::{Cell, LazyCell, RefCell};
use std::rc::Rc;

use smallvec::SmallVec;

use budget::Size;
pub(super) use layout::around;
pub use price::Cost;
pub(super) use rule::{Apply, Call, Decline, Lowered, Rule, When};

use super::Options;
use crate::diag::Refusal;
use crate::edit::{self, Build, Sink};
use crate::ir::{
    Attr, Block, BlockId, DType, Dims, HashMap, Model, Op, OpId, OpKind, OpView, Site, Value,
    ValueId, Wiring,
};
use crate::ranges::{self, Range};
use crate::target::Npu;
use crate::target::backend::{AnyBackend, Faults};

/// Rules nest a few deep, and control flow as deep as `check` allows. More is a loop of rules.
const MAX_DEPTH: usize = 160;

type Results = SmallVec<[ValueId; 4]>;

/// What the emitted graph is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    Rewrite,
    /// Only to learn which operators can be repaired; see [`estimate`].
    Survey,
    /// To learn their costs too.
    Price,
}

/// What is known of a value of the new graph.
#[derive(Debug, Default)]
struct Facts {
    /// Left out for a constant until it is asked for, so that weights stay unread.
    range: Cell<Option<Range>>,
    /// The range that the graph shows by itself, without what the rules have reasoned out.
    evident: Option<Range>,
    producer: Option<OpId>,
    /// The same integers in another width, from which this value was converted.
    twin: Option<ValueId>,
    /// `None` for a value that a rule made.
    has_one_rescale: Option<bool>,
}

/// The new graph. Until it is finished it holds dead operators, and values without a name.
#[derive(Default)]
pub(super) struct Emitted<'a> {
    pub block: Block<'a>,
    /// By value.
    facts: Vec<Facts>,
    /// Why source operators that needed a repair got none.
    pub refusals: Vec<(Site, Refusal)>,
    pub repairs: Vec<Repair>,
}

/// What was done to a source operator.
#[derive(Clone, Copy, Debug)]
pub(super) struct Repair {
    pub site: Site,
    pub name: &'static str,
    pub summary: &'static str,
    /// The RESCALE that was replaced together with it.
    pub rescale: Option<Site>,
    /// Zero unless the purpose is to price.
    pub cost: Cost,
    /// Whether the draft holds the operator itself in place of its repair.
    is_left_out: bool,
}

impl Repair {
    pub(super) fn new(site: Site, name: &'static str, summary: &'static str) -> Self {
        Self { site, name, summary, rescale: None, cost: Cost::default(), is_left_out: false }
    }

    /// The operators that stand in the draft for a repair that is not there.
    pub(super) fn left_out(&self) -> impl Iterator<Item = Site> {
        [Some(self.site), self.rescale].into_iter().flatten().filter(|_| self.is_left_out)
    }
}

pub(super) struct Emitter<'a> {
    model: &'a Model<'a>,
    graphs: HashMap<&'a str, BlockId>,
    /// Worked out once, however often a loop's body is copied.
    wirings: RefCell<HashMap<BlockId, Rc<Wiring>>>,
    /// The rules for the target, by [`OpKind::slot`].
    rules: Vec<Vec<&'static Rule>>,
    /// If the target is TOSA itself, that of the default NPU, and `is_for_npu` is false.
    backend: AnyBackend,
    is_for_npu: bool,
    /// The codes of the faults that are to stay.
    allowed: Vec<&'static str>,
    purpose: Purpose,
    meter: budget::Meter,
    draft: RefCell<Emitted<'a>>,
    /// By source operator, once a rule has asked; see [`staged`].
    staged: RefCell<Option<Vec<bool>>>,
    /// Whether every rule is in use: throughout if that was asked for, and else within a cure.
    emulates: Cell<bool>,
    /// Only the rules of emulation read ranges, so a block that needs none of them goes without.
    tracks_ranges: Cell<bool>,
    /// The source operator that the new ones stand for.
    site: Cell<Site>,
    location: Cell<&'a str>,
    /// How many rules are under way.
    depth: Cell<usize>,
    /// In a rehearsal, the one rule in use besides those for control flow.
    sole_rule: Cell<Option<&'static str>>,
    /// The first refusal within the repair under way.
    refusal: RefCell<Option<Refusal>>,
    constants: RefCell<HashMap<constants::Key, ValueId>>,
    conversions: RefCell<HashMap<(ValueId, DType), ValueId>>,
    evaluations: RefCell<HashMap<queries::Likeness, ValueId>>,
    verdicts: RefCell<HashMap<queries::Likeness, estimate::Verdict>>,
}

impl<'a> Emitter<'a> {
    pub(super) fn new(
        model: &'a Model<'a>,
        rules: &'static [Rule],
        options: &Options,
        purpose: Purpose,
    ) -> Self {
        let is_for_npu = options.check.target.npu().is_some();
        let backend = options.check.backend().unwrap_or_else(|| Npu::default().into());
        let of_kind = |kind: &OpKind| {
            let suits = |rule: &&Rule| match rule.when {
                When::Always => true,
                When::ForNpu | When::Emulating => is_for_npu,
                When::Sparing => is_for_npu && backend.faults().is_some(),
            };
            let offered = |rule: &&Rule| rule.kinds.is_empty() || rule.kinds.contains(kind);
            rules.iter().filter(suits).filter(offered).collect()
        };
        Self {
            model,
            graphs: model.graphs_by_name(),
            wirings: RefCell::default(),
            rules: [Vec::new()].into_iter().chain(OpKind::ALL.iter().map(of_kind)).collect(),
            backend,
            is_for_npu,
            allowed: options.allowed_codes(),
            purpose,
            meter: budget::Meter::new(options.budget),
            draft: RefCell::default(),
            staged: RefCell::default(),
            emulates: Cell::new(options.emulates()),
            tracks_ranges: Cell::new(false),
            site: Cell::new(Site { block: BlockId { region: 0, block: 0 }, op: OpId(0) }),
            location: Cell::new(""),
            depth: Cell::new(0),
            sole_rule: Cell::new(None),
            refusal: RefCell::default(),
            constants: RefCell::default(),
            conversions: RefCell::default(),
            evaluations: RefCell::default(),
            verdicts: RefCell::default(),
        }
    }

    /// A method for each of TOSA's operators. What it adds is offered to the rules like all else.
    pub(super) fn build(&self) -> impl Build<'a> {
        self
    }

    /// Any operator with one result of type `dtype`, whose shape is inferred.
    pub(super) fn op(&self, kind: OpKind, attr: Attr, inputs: &[ValueId], dtype: DType) -> ValueId {
        let mut op = Op::new(kind, attr, inputs, &[]);
        let dims = edit::inferred(&self.draft.borrow().block, &op);
        op.outputs.push(self.add_value(Value::tensor("", dtype, &dims)));
        self.lower(Call { op, from: self.dtype(inputs[0]), dtype, dims })[0]
    }

    /// An operator whose attribute is empty or holds only a NaN mode.
    pub(super) fn plain(&self, kind: OpKind, inputs: &[ValueId], dtype: DType) -> ValueId {
        Sink::plain(&mut self.build(), kind, inputs, dtype)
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
    fn lower(&self, call: Call) -> Results {
        let depth = self.depth.get();
        let within_budget = depth == 0 || self.meter.spend(Size { operators: 1, bytes: 0 });
        if depth > MAX_DEPTH {
            let why = format!("internal error: the rules for {} do not end", call.kind);
            self.refuse(Refusal::inexact(why));
        } else if within_budget && !self.computes_in_int64(&call) {
            let outer = self.emulates.replace(self.emulates() || self.is_miscompiled(&call));
            let replaced = self.replace(&call);
            self.emulates.set(outer);
            if let Some(results) = replaced {
                return results;
            }
        }
        let results = call.outputs.clone();
        self.keep(call.op);
        results
    }

    /// Whether the back end would get `call` wrong, and a rule cures that.
    fn is_miscompiled(&self, call: &Call) -> bool {
        let has_cure =
            |op: OpView<'_>| self.faults().is_some_and(|it| it.needs_repair(op, &self.allowed));
        self.tracks_ranges.get()
            && self.view(call, has_cure)
            && !(call.kind == OpKind::Cast && self.range(call.inputs[0]).fits(call.dtype))
    }

    /// What int64 is left may hold any number, which no rule allows for.
    fn computes_in_int64(&self, call: &Call) -> bool {
        call.kind != OpKind::Cast && [call.from, call.dtype].contains(&DType::I64)
    }

    fn faults(&self) -> Option<&dyn Faults> {
        self.backend.faults().filter(|_| self.is_for_npu)
    }

    /// Whether the back end gets some operators wrong, or is very slow with them, though it takes
    /// them.
    pub(super) fn has_faults(&self) -> bool {
        self.faults().is_some()
    }

    /// Whether the back end takes `call` as it stands.
    pub(super) fn is_native(&self, call: &Call) -> bool {
        self.view(call, |op| self.backend.is_native(op))
    }

    fn rules_in_use(&self, kind: OpKind) -> impl Iterator<Item = &'static Rule> {
        let rules = self.rules[kind.slot()].iter().copied();
        rules.filter(|rule| !rule.when.needs_emulation() || self.emulates())
    }

    fn replace(&self, call: &Call) -> Option<Results> {
        let is_foreign = LazyCell::new(|| {
            let is_integer = |dtype: DType| dtype.bounds().is_some();
            is_integer(call.from) && is_integer(call.dtype) && !self.is_native(call)
        });
        let (depth, offered) = (self.depth.get(), self.site.get());
        for rule in self.rules_in_use(call.kind) {
            self.depth.set(depth + 1);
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
            match outcome {
                Ok(results) if depth > 0 => return Some(results),
                Ok(_) if self.meter.excess().is_some() => return None,
                Ok(results) => {
                    // The rule may have acted for an earlier operator.
                    let repair = Repair::new(self.site.get(), rule.name, rule.summary);
                    let rescale = Some(offered).filter(|&offered| offered != repair.site);
                    self.draft.borrow_mut().repairs.push(Repair { rescale, ..repair });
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
        if !self.emulates() || call.dtype.bounds().is_none() {
            return value;
        }
        if !self.is_constant(value) {
            self.assume(value, self.range_of(&call.op, Self::range));
        }
        self.to(value, self.stored(call.dtype))
    }

    fn refuse(&self, reason: Refusal) {
        self.refusal.borrow_mut().get_or_insert(reason);
    }

    /// Notes a change to the source operator on offer that no rule makes.
    fn report(&self, name: &'static str, summary: &'static str) {
        self.draft.borrow_mut().repairs.push(Repair::new(self.site.get(), name, summary));
    }

    /// Adds `op` to the graph as it is.
    fn keep(&self, op: Op<'a>) {
        let is_tracked = self.tracks_ranges.get() && !op.inputs.is_empty();
        let range = is_tracked.then(|| self.range_of(&op, Self::range));
        let evident = is_tracked.then(|| self.range_of(&op, Self::evident_range));
        let draft = &mut *self.draft.borrow_mut();
        let id = OpId(draft.block.ops.len() as u32);
        for (index, &result) in op.outputs.iter().enumerate() {
            let value = &mut draft.block[result];
            value.dtype = self.stored(value.dtype);
            if !value.is_variable() {
                let facts = &mut draft.facts[result.index()];
                facts.producer = Some(id);
                facts.range.set(range.filter(|_| index == 0));
                facts.evident = evident.filter(|_| index == 0);
            }
        }
        // Constants are shared among repairs, so they come from nowhere in particular.
        let has_place = !op.inputs.is_empty() || self.depth.get() == 0;
        let location = Cow::Borrowed(if has_place { self.location.get() } else { "" });
        draft.block.add_op(Op { location, origin: Some(self.site.get()), ..op });
    }

    /// Only the operands that matter are asked about, so no other constant is read.
    fn range_of(&self, op: &Op<'_>, of_operand: fn(&Self, ValueId) -> Range) -> Range {
        let block = &self.draft.borrow().block;
        ranges::of_result(OpView { block, op }, |index| of_operand(self, op.inputs[index]))
    }
}

impl<'a> Sink<'a> for &Emitter<'a> {
    fn type_of(&self, value: ValueId) -> (DType, Dims) {
        (Emitter::dtype(self, value), Emitter::dims(self, value))
    }

    fn op(&mut self, kind: OpKind, attr: Attr, inputs: &[ValueId], dtype: DType) -> ValueId {
        Emitter::op(self, kind, attr, inputs, dtype)
    }

    fn literal(&mut self, value: Value<'a>) -> ValueId {
        self.meter.spend(Size { operators: 0, bytes: value.data.len() as u64 });
        self.add_constant(value)
    }
}
