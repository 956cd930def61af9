//! Turns the names that operators and ports use into values.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::hash_table::HashTable;

use super::operators::Operators;
use super::{Names, Reader};
use crate::Error;
use crate::ir::{Block, Omitted, Value, ValueId};
use crate::parallel::{self, SPAN};

/// A block that has its values, but no operators or ports yet.
pub(super) struct Scope<'a> {
    block: Block<'a>,
    inputs: Names<'a>,
    outputs: Names<'a>,
    /// Holds no names, which keeps it small enough for the processor's cache.
    ids: HashTable<ValueId>,
    hasher: RandomState,
}

impl<'a> Scope<'a> {
    pub(super) fn new(block: Block<'a>, inputs: Names<'a>, outputs: Names<'a>) -> Self {
        let ids = HashTable::with_capacity(block.values.capacity());
        Self { block, inputs, outputs, ids, hasher: RandomState::default() }
    }

    /// Uses of a name mean the first value that has it.
    pub(super) fn declare(&mut self, name: &'a str, value: Value<'a>) -> ValueId {
        let Self { block, ids, hasher, .. } = self;
        let id = block.add_value(Value { name: name.into(), ..value });
        let rehash = |&id: &ValueId| hasher.hash_one(&*block[id].name);
        ids.entry(hasher.hash_one(name), |&id| block[id].name == name, rehash).or_insert(id);
        id
    }

    fn find(&self, name: &str) -> Option<ValueId> {
        self.ids.find(self.hasher.hash_one(name), |&id| self.block[id].name == name).copied()
    }

    /// Adds the value of each name to `ids`, and returns whether each has one.
    fn find_all(&self, names: Names<'a>, ids: &mut impl Extend<ValueId>) -> bool {
        names.iter().all(|name| self.find(name).map(|id| ids.extend([id])).is_some())
    }
}

impl<'a> Reader<'a> {
    pub(super) fn link(
        &mut self,
        mut scope: Scope<'a>,
        Operators { mut ops, names, is_omitted }: Operators<'a>,
    ) -> Result<Block<'a>, Error> {
        let spans = ops.chunks_mut(SPAN).zip(names.chunks(SPAN));
        let found = parallel::map(names.len(), spans, |(ops, names)| {
            ops.iter_mut().zip(names).all(|(op, &[inputs, outputs])| {
                scope.find_all(inputs, &mut op.inputs) && scope.find_all(outputs, &mut op.outputs)
            })
        });
        let inputs = self.resolve(scope.inputs, &mut scope)?;
        // Undeclared names become values in file order, so only one thread can add them.
        if found.contains(&false) {
            for (op, [inputs, outputs]) in ops.iter_mut().zip(names) {
                op.inputs = self.resolve(inputs, &mut scope)?;
                op.outputs = self.resolve(outputs, &mut scope)?;
            }
        }
        let outputs = self.resolve(scope.outputs, &mut scope)?;
        let omitted = scope.block.omitted | Omitted::OPERATORS.when(is_omitted);
        Ok(Block { ops, inputs, outputs, omitted, ..scope.block })
    }

    fn resolve<C: Default + Extend<ValueId>>(
        &mut self,
        names: Names<'a>,
        scope: &mut Scope<'a>,
    ) -> Result<C, Error> {
        let mut ids = C::default();
        for name in names {
            ids.extend([match scope.find(name) {
                Some(declared) => declared,
                None => {
                    self.count(0, 1)?;
                    scope.declare(name, Value::undeclared(name))
                }
            }]);
        }
        Ok(ids)
    }
}
