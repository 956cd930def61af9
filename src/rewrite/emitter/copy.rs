//! Walks a source block and feeds its operators to the emitter.

use std::rc::Rc;

use smallvec::SmallVec;

use super::{Draft, Emitter, Origin, Repair};
use crate::ir::{
    Block, BlockId, DType, HashMap, HashSet, Op, OpId, OpKind, Value, ValueId, Wiring,
};
use crate::ranges::Range;
use crate::rewrite::rule::{Call, Decline};

/// A source block, and the new value for each of its values so far.
struct Walk<'a> {
    block: &'a Block<'a>,
    wiring: Rc<Wiring>,
    values: Vec<Option<ValueId>>,
}

impl<'a> Emitter<'a> {
    /// Rewrites one block. Operators that reach no output are left out.
    pub(in crate::rewrite) fn rewrite(&self, id: BlockId) -> Draft<'a> {
        let mut walk = self.walk(id);
        let block = walk.block;
        let inputs = block.inputs.iter().map(|&input| self.input(&mut walk, input)).collect();
        let wiring = Rc::clone(&walk.wiring);
        if self.emulates() {
            self.staged.replace(super::staged::find(block, &wiring));
        }
        let mut overdrawn = None;
        for &op in wiring.order().iter().filter(|&&op| wiring.is_live(op)) {
            self.origin.set(Origin { op, rule: None });
            self.location.set(&block[op].location);
            self.copy(&mut walk, op, overdrawn.is_none());
            let refusal = self.meter.excess().or(self.refusal.take()).or_else(|| overdrawn.clone());
            let op = self.origin.get().op;
            self.draft.borrow_mut().refusals.extend(refusal.map(|reason| (op, reason)));
            overdrawn = self.meter.settle().err();
        }
        let outputs = self.outputs(&mut walk);
        self.constants.take();
        self.conversions.take();
        let mut draft = self.draft.take();
        draft.block = Block { name: block.name.clone(), inputs, outputs, ..draft.block };
        draft
    }

    /// Copies the graph called `name` into the one being built, and returns its outputs.
    pub(in crate::rewrite) fn inline(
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
        let outputs: SmallVec<[ValueId; 4]> =
            source.outputs.iter().map(|&output| self.declare(walk, output)).collect();
        let op = Op {
            attr_tag: source.attr_tag,
            ..Op::new(source.kind, source.attr.clone(), &inputs, &outputs)
        };
        let has_state = source.input_values().chain(source.output_values()).any(Value::is_variable);
        let is_call = source.attr.graphs().is_some();
        if !may_repair || has_state || !is_call && (inputs.is_empty() || outputs.is_empty()) {
            self.keep(op);
            return source.outputs.iter().for_each(|&output| self.bound_flag(walk, output));
        }
        let from = source.input_values().next().map_or(DType::Bool, |it| it.dtype);
        let result = source.output_values().next();
        let (dtype, dims) = result.map(|it| (it.dtype, it.dims.clone())).unwrap_or_default();
        let results = self.lower(Call { op, from, dtype, dims });
        for (&old, new) in source.outputs.iter().zip(results) {
            walk.values[old.index()] = Some(new);
            self.bound_flag(walk, old);
            // A repair's result takes the name of what it replaces, so that `verify` can compare.
            let draft = &mut *self.draft.borrow_mut();
            let is_free = !draft.facts[new.index()].named && !draft.block[new].is_constant();
            if self.depth.get() == 0 && is_free {
                draft.block[new].name = walk.block[old].name.as_ref().into();
                draft.facts[new.index()].named = true;
            }
        }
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
            let (name, summary) = ("inline-data", "data stored by offset is brought inline");
            self.draft.borrow_mut().repairs.push(Repair {
                op: self.origin.get().op,
                name,
                summary,
            });
        }
        let new = self.add_value(value);
        let readers = walk.wiring.consumers(old);
        let facts = &mut self.draft.borrow_mut().facts[new.index()];
        // The graphs that control flow calls have names of their own, which may clash.
        facts.named = self.depth.get() == 0;
        facts.was_shared = readers.iter().any(|reader| *reader != readers[0]);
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
    fn outputs(&self, walk: &mut Walk<'a>) -> Vec<ValueId> {
        let block = walk.block;
        let mut ports: HashSet<ValueId> =
            block.inputs.iter().filter_map(|input| walk.values[input.index()]).collect();
        let rules: HashMap<OpId, &str> =
            self.draft.borrow().repairs.iter().map(|repair| (repair.op, repair.name)).collect();
        let mut outputs = Vec::with_capacity(block.outputs.len());
        for &old in &block.outputs {
            let mut new = self.operand(walk, old);
            let name = &block[old].name;
            let draft = self.draft.borrow();
            let has_name = draft.facts[new.index()].named && draft.block[new].name == *name;
            let is_read = !walk.wiring.consumers(old).is_empty() && !ports.contains(&new);
            let is_parameter_too = self.emulates() && draft.block[new].is_constant() && is_read;
            let value = (!has_name || is_parameter_too).then(|| draft.block[new].clone());
            drop(draft);
            if let Some(value) = value {
                if let Some(op) = walk.wiring.producer(old) {
                    let mut rule = rules.get(&op).copied();
                    if has_name && rule.is_none() {
                        let name = *rule.insert("own-constant");
                        let summary = "a constant that is both an output and an operand is doubled";
                        self.draft.borrow_mut().repairs.push(Repair { op, name, summary });
                    }
                    self.origin.set(Origin { op, rule });
                    self.location.set(&block[op].location);
                }
                // Vela computes a constant output at run time, so it cannot be a parameter too.
                if value.is_constant() {
                    self.draft.borrow_mut().facts[new.index()].named &= !has_name;
                    new = self.add_own_constant(value);
                } else if ports.contains(&new) {
                    let copy = self.add_value(Value::tensor("", value.dtype, &value.dims));
                    self.keep(Op::new(
                        OpKind::Identity,
                        OpKind::Identity.blank_attr(),
                        &[new],
                        &[copy],
                    ));
                    new = copy;
                }
                let draft = &mut *self.draft.borrow_mut();
                draft.block[new].name = name.as_ref().into();
                draft.facts[new.index()].named = true;
                walk.values[old.index()] = Some(new);
            }
            ports.insert(new);
            outputs.push(new);
        }
        outputs
    }
}
