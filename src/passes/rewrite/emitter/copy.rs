//! Walks a source block and feeds its operators to the emitter.

use std::rc::Rc;

use smallvec::SmallVec;

use super::rule::{Call, Decline};
use super::{Emitted, Emitter, Purpose, Results};
use crate::edit;
use crate::ir::{Block, BlockId, DType, HashSet, Op, OpId, OpKind, Site, Value, ValueId, Wiring};
use crate::parallel::{self, SPAN};
use crate::ranges::Range;

/// A constant up to this size is stored again for each output that it becomes.
const MAX_REPEATED_BYTES: usize = 1 << 12;

/// A source block, and the new value for each of its values so far.
struct Walk<'a> {
    block: &'a Block<'a>,
    wiring: Rc<Wiring>,
    values: Vec<Option<ValueId>>,
}

impl<'a> Emitter<'a> {
    /// Rewrites one block. Operators that reach no output are left out.
    pub(in crate::passes::rewrite) fn rewrite(&self, id: BlockId) -> Emitted<'a> {
        let mut walk = self.walk(id);
        let block = walk.block;
        let wiring = Rc::clone(&walk.wiring);
        let live = || wiring.order().iter().copied().filter(|&op| wiring.is_live(op));
        self.tracks_ranges.set(self.emulates() || self.has_any_cure(block, &wiring));
        self.staged.take();
        {
            let draft = &mut *self.draft.borrow_mut();
            draft.block.ops.reserve(block.ops.len());
            draft.block.values.reserve(block.values.len());
            draft.facts.reserve(block.values.len());
        }
        self.site.set(Site { block: id, op: OpId(0) });
        let inputs = block.inputs.iter().map(|&input| self.input(&mut walk, input)).collect();
        let mut overdrawn = None;
        for op in live() {
            self.site.set(Site { block: id, op });
            self.location.set(&block[op].location);
            self.copy(&mut walk, op, overdrawn.is_none());
            let refusal = self.meter.excess().or(self.refusal.take()).or_else(|| overdrawn.clone());
            self.draft.borrow_mut().refusals.extend(refusal.map(|why| (self.site.get(), why)));
            overdrawn = self.meter.settle();
        }
        let outputs = self.outputs(&mut walk, id);
        self.constants.take();
        self.conversions.take();
        self.evaluations.take();
        self.verdicts.take();
        let mut draft = self.draft.take();
        draft.block = Block { name: block.name.clone(), inputs, outputs, ..draft.block };
        edit::tidy(&mut draft.block);
        // An output may have the empty name, which tidying takes for none.
        for (&old, new) in block.outputs.iter().zip(draft.block.outputs.clone()) {
            draft.block[new].name = block[old].name.as_ref().into();
        }
        draft
    }

    fn has_any_cure(&self, block: &Block<'_>, wiring: &Wiring) -> bool {
        let (backend, allowed) = (&self.backend, &self.allowed);
        let among = |ops: &[OpId]| {
            let mut live = ops.iter().filter(|&&op| wiring.is_live(op)).map(|&op| block.view(op));
            backend.faults().is_some_and(|it| live.any(|op| it.needs_repair(op, allowed)))
        };
        let spans = wiring.order().chunks(SPAN);
        self.has_faults() && parallel::map(block.ops.len(), spans, among).contains(&true)
    }

    /// Copies the graph called `name` into the one being built, and returns its outputs.
    pub(in crate::passes::rewrite) fn inline(
        &self,
        name: &str,
        arguments: &[ValueId],
    ) -> Result<Vec<ValueId>, Decline> {
        let mut walk = self.walk(*self.graphs.get(name).ok_or(Decline::Pass)?);
        let (block, wiring) = (walk.block, Rc::clone(&walk.wiring));
        self.charge(1 + block.values.len() as u64 / 16, 0)?;
        if block.values.iter().any(Value::is_variable) {
            return Err(Decline::because("a graph that it calls uses a variable"));
        }
        for (input, &argument) in block.inputs.iter().zip(arguments) {
            walk.values[input.index()] = Some(argument);
        }
        let outer = self.location.get();
        for &op in wiring.order().iter().filter(|&&op| wiring.is_live(op)) {
            self.location
                .set(Some(&*block[op].location).filter(|it| !it.is_empty()).unwrap_or(outer));
            self.copy(&mut walk, op, true);
        }
        self.location.set(outer);
        self.reserve(0, 0)?;
        Ok(block.outputs.iter().map(|&output| self.operand(&mut walk, output)).collect())
    }

    fn walk(&self, id: BlockId) -> Walk<'a> {
        let block = &self.model[id];
        let mut wirings = self.wirings.borrow_mut();
        let wiring = Rc::clone(wirings.entry(id).or_insert_with(|| Rc::new(Wiring::of(block))));
        Walk { block, wiring, values: vec![None; block.values.len()] }
    }

    fn copy(&self, walk: &mut Walk<'a>, id: OpId, may_repair: bool) {
        let source = walk.block.view(id);
        let inputs: SmallVec<[ValueId; 6]> =
            source.inputs.iter().map(|&input| self.operand(walk, input)).collect();
        let outputs: Results = source.outputs.iter().map(|&it| self.declare(walk, it)).collect();
        let mut op = Op {
            attr_tag: source.attr_tag,
            ..Op::new(source.kind, source.attr.clone(), &inputs, &outputs)
        };
        let has_state = source.input_values().chain(source.output_values()).any(Value::is_variable);
        let only_copies = || {
            use OpKind::*;
            matches!(source.kind, Identity | Variable | VariableRead | VariableWrite)
        };
        let is_call = source.attr.graphs().is_some();
        let stays = has_state
            && (only_copies() || self.backend.is_native(source) || !self.tracks_ranges.get());
        let is_outermost = self.depth.get() == 0;
        let has_no_rule = is_outermost
            && !self.tracks_ranges.get()
            && self.rules_in_use(source.kind).next().is_none();
        if !may_repair
            || stays
            || has_no_rule
            || !is_call && (inputs.is_empty() || outputs.is_empty())
        {
            self.keep(op);
            return source.outputs.iter().for_each(|&output| self.bound_flag(walk, output));
        }
        // The rules take a value to hold still, so they work on copies of the variables.
        if has_state {
            for operand in op.inputs.iter_mut().filter(|operand| self.is_variable(**operand)) {
                *operand = self.copy_into(*operand, self.blank_like(*operand));
            }
            for result in op.outputs.iter_mut().filter(|result| self.is_variable(**result)) {
                *result = self.blank_like(*result);
            }
        }
        let from = source.input_values().next().map_or(DType::Bool, |it| it.dtype);
        let result = source.output_values().next();
        let (dtype, dims) = result.map(|it| (it.dtype, it.dims.clone())).unwrap_or_default();
        let call = Call { op, from, dtype, dims };
        let results = match self.purpose {
            Purpose::Survey | Purpose::Price if is_outermost => self.estimate(call),
            _ => self.lower(call),
        };
        for ((&old, declared), new) in source.outputs.iter().zip(outputs).zip(results) {
            if walk.block[old].is_variable() {
                self.copy_into(new, declared);
                continue;
            }
            walk.values[old.index()] = Some(new);
            self.bound_flag(walk, old);
            // A repair's result takes the name of what it replaces, so that `verify` can compare.
            let value = &mut self.draft.borrow_mut().block[new];
            if is_outermost && value.name.is_empty() && !value.is_constant() {
                value.name = walk.block[old].name.as_ref().into();
            }
        }
    }

    fn is_variable(&self, value: ValueId) -> bool {
        self.draft.borrow().block[value].is_variable()
    }

    fn blank_like(&self, value: ValueId) -> ValueId {
        self.add_value(Value::tensor("", self.dtype(value), &self.dims(value)))
    }

    /// An IDENTITY that no rule is offered. Returns `to`.
    fn copy_into(&self, from: ValueId, to: ValueId) -> ValueId {
        self.keep(Op::new(OpKind::Identity, OpKind::Identity.blank_attr(), &[from], &[to]));
        to
    }

    /// No operator can unpack int4, so an int4 input that is computed with becomes int8.
    fn input(&self, walk: &mut Walk<'a>, old: ValueId) -> ValueId {
        let new = self.operand(walk, old);
        let computes =
            |&op: &OpId| walk.wiring.is_live(op) && walk.block[op].kind != OpKind::Identity;
        if self.emulates()
            && self.dtype(new) == DType::I4
            && walk.wiring.consumers(old).iter().any(computes)
        {
            self.draft.borrow_mut().block[new].dtype = DType::I8;
            self.assume(new, Range::of_type(DType::I4));
        }
        new
    }

    /// The new value for an operand. Inputs and variables have no producer, so they start here.
    fn operand(&self, walk: &mut Walk<'a>, old: ValueId) -> ValueId {
        if let Some(new) = walk.values[old.index()] {
            return new;
        }
        let new = self.declare(walk, old);
        self.draft.borrow_mut().block[new].dtype = self.stored(walk.block[old].dtype);
        self.bound_flag(walk, old);
        new
    }

    fn declare(&self, walk: &mut Walk<'a>, old: ValueId) -> ValueId {
        if let Some(variable) = walk.values[old.index()] {
            return variable;
        }
        let mut value = walk.block[old].borrowed();
        if self.stored(value.dtype) != value.dtype && !value.data.is_empty() {
            // Any byte but 0 is true, and as an int8 it has to be 1.
            value = value.with_ints(walk.block[old].ints());
        }
        if let Some(extras) = value.extras.as_mut().filter(|extras| extras.external) {
            extras.external = false;
            self.report("inline-data", "data stored by offset is brought inline");
        }
        // The graphs that control flow calls have names of their own, which may clash.
        if self.depth.get() > 0 {
            value.name = "".into();
        }
        let new = self.add_value(value);
        let readers = walk.wiring.consumers(old);
        let facts = &mut self.draft.borrow_mut().facts[new.index()];
        facts.has_one_rescale = Some(
            !walk.wiring.is_output(old)
                && matches!(readers, &[reader] if walk.block[reader].kind == OpKind::Rescale),
        );
        *walk.values[old.index()].insert(new)
    }

    fn bound_flag(&self, walk: &Walk<'a>, old: ValueId) {
        if let (DType::Bool, Some(new)) = (walk.block[old].dtype, walk.values[old.index()]) {
            self.assume(new, Range::new(0, 1));
        }
    }

    /// Each output needs a value of its own name, which removing an operator can take away.
    fn outputs(&self, walk: &mut Walk<'a>, id: BlockId) -> Vec<ValueId> {
        let block = walk.block;
        let mut ports: HashSet<ValueId> =
            block.inputs.iter().filter_map(|input| walk.values[input.index()]).collect();
        let mut repeated = HashSet::default();
        let mut outputs = Vec::with_capacity(block.outputs.len());
        for &old in &block.outputs {
            let mut new = self.operand(walk, old);
            let has_name = self.draft.borrow().block[new].name == block[old].name;
            let is_read = !walk.wiring.consumers(old).is_empty() && !ports.contains(&new);
            // Vela computes a constant output at run time, so it cannot be a parameter too.
            let is_parameter_too =
                self.emulates() && self.has_faults() && self.is_constant(new) && is_read;
            if !has_name || is_parameter_too {
                if let Some(op) = walk.wiring.producer(old) {
                    self.site.set(Site { block: id, op });
                    self.location.set(&block[op].location);
                }
                if has_name {
                    self.draft.borrow_mut().block[new].name = "".into();
                    let summary = "a constant that is both an output and an operand is doubled";
                    self.report("own-constant", summary);
                }
                // Many outputs of one large constant copy it at run time, and share its flash.
                let is_large = self.draft.borrow().block[new].data.len() > MAX_REPEATED_BYTES;
                if self.is_constant(new) && (!is_large || repeated.insert(new)) {
                    let value = self.draft.borrow().block[new].clone();
                    new = self.add_own_constant(value);
                } else if self.is_constant(new) || ports.contains(&new) {
                    new = self.copy_into(new, self.blank_like(new));
                }
                self.draft.borrow_mut().block[new].name = block[old].name.as_ref().into();
                walk.values[old.index()] = Some(new);
            }
            ports.insert(new);
            outputs.push(new);
        }
        outputs
    }
}
