//! Turns an editor's work into a graph: ordered, without what is dead, and with every name.

use super::editor::Edit;
use super::{Build, Editor};
use crate::ir::{Block, HashMap, HashSet, Model, ValueId, Wiring};

impl<'a> Editor<'a> {
    /// The model, without the operators that nothing needs. Ports have their names, and a value
    /// that replaced another has that one's.
    pub fn finish(mut self) -> Model<'a> {
        let mut model = std::mem::take(&mut self.rest);
        let main = model.main_id().expect("an editor has a main graph");
        model[main] = self.finish_block();
        model
    }

    pub(crate) fn finish_block(mut self) -> Block<'a> {
        self.inherit_names();
        self.name_outputs();
        let mut order = self.operators();
        order.sort_by_key(|op| self.positions[op.index()]);
        self.block.keep_ops(order);
        tidy(&mut self.block);
        self.block
    }

    fn inherit_names(&mut self) {
        for edit in std::mem::take(&mut self.journal) {
            if let Edit::Succeed { old, heir } = edit
                && self.producer(old).is_some_and(|producer| !self.is_live(producer))
                && self.block[heir].name.is_empty()
            {
                self.block[heir].name = std::mem::take(&mut self.block[old].name);
            }
        }
    }

    fn name_outputs(&mut self) {
        let names = std::mem::take(&mut self.output_names);
        let is_named = |index: &usize| self.block[self.block.outputs[*index]].name == names[*index];
        let (named, unnamed): (Vec<_>, Vec<_>) = (0..names.len()).partition(is_named);
        if unnamed.is_empty() {
            return;
        }
        let mut ports: HashSet<ValueId> = self.block.inputs.iter().copied().collect();
        ports.extend(named.into_iter().map(|index| self.block.outputs[index]));
        let wanted: HashSet<&str> = unnamed.iter().map(|&index| &*names[index]).collect();
        for id in self.block.value_ids().filter(|id| !ports.contains(id)) {
            if wanted.contains(&*self.block[id].name) && !self.block[id].is_variable() {
                self.block[id].name = "".into();
            }
        }
        let mut done = HashMap::default();
        for index in unnamed {
            let mut value = self.block.outputs[index];
            // A port that is listed twice is still one value.
            let port = (value, &*names[index]);
            if let Some(&same) = done.get(&port) {
                self.set_output(index, same);
                continue;
            }
            // A value has one name, so a second port needs a copy.
            if !ports.insert(value) || self.block[value].is_variable() {
                match self.producer(value) {
                    Some(producer) => self.after(producer),
                    None => self.at_end(),
                }
                value = self.identity(value);
                self.set_output(index, value);
            }
            self.block[value].name = names[index].clone();
            done.insert(port, value);
        }
    }
}

/// Keeps the live operators, in an order of execution, and the values that they use. Each value
/// without a name is called after its operator, with a number that no other name has taken.
pub(crate) fn tidy(block: &mut Block<'_>) {
    let wiring = Wiring::of(block);
    block.keep_ops(wiring.order().iter().copied().filter(|&op| wiring.is_live(op)));
    let mut used = block.inputs.clone();
    block.ops.iter().for_each(|op| used.extend(op.inputs.iter().chain(&op.outputs)));
    used.extend(&block.outputs);
    block.keep_values(used);
    name_values(block);
}

fn name_values(block: &mut Block<'_>) {
    if block.values.iter().all(|value| !value.name.is_empty()) {
        return;
    }
    let taken: HashSet<&str> = block.values.iter().map(|value| &*value.name).collect();
    let mut numbers = 1u64..;
    let mut names = Vec::new();
    for op in &block.ops {
        for &value in op.outputs.iter().filter(|&&value| block[value].name.is_empty()) {
            let mut candidates = numbers.by_ref().map(|number| format!("{}_{number}", op.kind));
            names
                .extend(candidates.find(|name| !taken.contains(&**name)).map(|name| (value, name)));
        }
    }
    for (value, name) in names {
        block[value].name = name.into();
    }
}
