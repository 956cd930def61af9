//! Turns the names that operators and ports use into values.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::RandomState;
use hashbrown::hash_table::HashTable;
use smallvec::{Array, SmallVec};

use super::allowance::{Reader, Result};
use super::operators::Operators;
use crate::format::table::{self, List};
use crate::ir::{Block, Omitted, Value, ValueId};
use crate::parallel::{self, SPAN};

/// A block that has its values, but no operators or ports yet.
pub(super) struct Scope<'a> {
    block: Block<'a>,
    inputs: List,
    outputs: List,
    /// Holds no names, which keeps it small enough for the processor's cache.
    ids: HashTable<ValueId>,
    hasher: RandomState,
}

fn hash(hasher: &RandomState, name: &[u8]) -> u64 {
    let mut hasher = hasher.build_hasher();
    hasher.write(name);
    hasher.finish()
}

impl<'a> Scope<'a> {
    pub(super) fn new(block: Block<'a>, inputs: List, outputs: List) -> Self {
        let ids = HashTable::with_capacity(block.values.capacity());
        Self { block, inputs, outputs, ids, hasher: RandomState::default() }
    }

    /// Uses of a name mean the first value that has it.
    #[inline]
    pub(super) fn declare(&mut self, value: Value<'a>) -> ValueId {
        let Self { block, ids, hasher, .. } = self;
        let new = block.add_value(value);
        let name = |&id: &ValueId| block[id].name.as_bytes();
        let hash = |id: &ValueId| hash(hasher, name(id));
        ids.entry(hash(&new), |id| name(id) == name(&new), hash).or_insert(new);
        new
    }

    fn find(&self, name: &[u8]) -> Option<ValueId> {
        let is_it = |&id: &ValueId| self.block[id].name.as_bytes() == name;
        self.ids.find(hash(&self.hasher, name), is_it).copied()
    }

    /// Adds the value of each name to `ids`, and returns whether each has one.
    fn find_all<A: Array<Item = ValueId>>(
        &self,
        names: List,
        file: &[u8],
        ids: &mut SmallVec<A>,
    ) -> bool {
        let find = |at| self.find(table::raw_text(file, at).ok()?);
        names.entries(file).all(|at| find(at).map(|id| ids.push(id)).is_some())
    }
}

impl<'a> Reader<'a> {
    pub(super) fn link(
        &mut self,
        mut scope: Scope<'a>,
        Operators { mut ops, names, is_omitted }: Operators<'a>,
    ) -> Result<Block<'a>> {
        let spans = ops.chunks_mut(SPAN).zip(names.chunks(SPAN));
        let found = parallel::map(names.len(), spans, |(ops, names)| {
            ops.iter_mut().zip(names).all(|(op, &[inputs, outputs])| {
                scope.find_all(inputs, self.bytes, &mut op.inputs)
                    && scope.find_all(outputs, self.bytes, &mut op.outputs)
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
        names: List,
        scope: &mut Scope<'a>,
    ) -> Result<C> {
        let mut ids = C::default();
        for at in names.entries(self.bytes) {
            let name = table::raw_text(self.bytes, at)?;
            ids.extend([match scope.find(name) {
                Some(declared) => declared,
                None => {
                    self.count(0, 1)?;
                    scope.declare(Value::undeclared(table::utf8(name)?))
                }
            }]);
        }
        Ok(ids)
    }
}
