//! The block being parsed: its names, which may be used before they are declared.

use std::borrow::Cow;

use super::cursor::Cursor;
use super::line::{Name, type_of};
use crate::Error;
use crate::ir::{Block, HashMap, Op, OpKind, Value, ValueId, ValueKind};

#[derive(Default)]
pub(super) struct Scope<'a> {
    pub block: Block<'a>,
    /// Every value of each name. Uses mean the first; only a broken file has more.
    ids: HashMap<Cow<'a, str>, smallvec::SmallVec<[ValueId; 1]>>,
    declared: Vec<ValueId>,
    /// Operands written with a type, to be checked, or made inputs, once all is declared.
    annotations: Vec<(ValueId, Value<'a>, Cursor<'a>)>,
    /// Constants written as operands, which get their names last so that none can clash.
    unnamed: Vec<ValueId>,
    /// What the `order` lines have listed so far.
    order: Vec<(Cow<'a, str>, Cursor<'a>)>,
}

impl<'a> Scope<'a> {
    pub(super) fn mention(&mut self, name: Cow<'a, str>) -> ValueId {
        let Self { block, ids, .. } = self;
        let undeclared =
            |name: &Cow<'a, str>| [block.add_value(Value::undeclared(name.clone()))].into();
        ids.entry(name).or_insert_with_key(undeclared)[0]
    }

    /// Declares a value as a `tensor` line does: a name that is taken gets a second value.
    pub(super) fn declare_anew(&mut self, value: Value<'a>) -> ValueId {
        let mut id = self.mention(value.name.clone());
        if self.block[id].kind == ValueKind::Undeclared {
            self.block[id] = value;
        } else {
            let name = value.name.clone();
            id = self.block.add_value(value);
            self.ids.entry(name).or_default().push(id);
        }
        self.declared.push(id);
        id
    }

    /// Declares an input or result. Saying the same type again is allowed.
    pub(super) fn declare(&mut self, value: Value<'a>, at: Cursor<'a>) -> Result<ValueId, Error> {
        let id = self.mention(value.name.clone());
        if self.block[id].kind == ValueKind::Undeclared {
            return Ok(self.declare_anew(value));
        }
        if !value.data.is_empty() {
            return Err(at.error(format!("{} is already declared", Name(&value.name))));
        }
        self.require_type(id, &value, at).map(|()| id)
    }

    pub(super) fn annotate(&mut self, value: Value<'a>, at: Cursor<'a>) -> ValueId {
        let id = self.mention(value.name.clone());
        self.annotations.push((id, value, at));
        id
    }

    /// Adds the CONST or CONST_SHAPE of a constant written as an operand.
    pub(super) fn inline_constant(&mut self, value: Value<'a>) -> ValueId {
        let kind = if value.kind == ValueKind::Shape { OpKind::ConstShape } else { OpKind::Const };
        let id = self.block.add_value(value);
        self.block.add_op(Op::new(kind, kind.blank_attr(), &[], &[id]));
        self.declared.push(id);
        self.unnamed.push(id);
        id
    }

    pub(super) fn order_next(&mut self, name: Cow<'a, str>, at: Cursor<'a>) {
        self.order.push((name, at));
    }

    pub(super) fn finish(mut self) -> Result<Block<'a>, Error> {
        for (id, value, at) in std::mem::take(&mut self.annotations) {
            if self.block[id].kind == ValueKind::Undeclared {
                self.declare_anew(value);
                self.block.inputs.push(id);
            } else {
                self.require_type(id, &value, at)?;
            }
        }
        let names = (0..).map(|n| format!("c{n}")).filter(|name| !self.ids.contains_key(&**name));
        for (&id, name) in self.unnamed.iter().zip(names) {
            self.block[id].name = name.into();
        }
        let mut listed = Vec::new();
        self.ids.values_mut().for_each(|same_name| same_name.reverse());
        for (name, at) in &self.order {
            let id = self.ids.get_mut(name).and_then(|same_name| same_name.pop());
            let missing =
                || at.error(format!("{} is not declared, or is listed twice", Name(name)));
            listed.push(id.ok_or_else(missing)?);
        }
        let order = listed.into_iter().chain(self.declared).chain(self.block.value_ids());
        self.block.keep_values(order);
        self.block.omitted &= self.block.empty_fields();
        Ok(self.block)
    }

    fn require_type(&self, id: ValueId, said: &Value<'a>, at: Cursor<'a>) -> Result<(), Error> {
        let known = &self.block[id];
        if (known.kind, known.dtype, &known.dims) == (said.kind, said.dtype, &said.dims) {
            return Ok(());
        }
        let name = Name(&known.name);
        Err(at.error(format!("{name} is declared as {}, not {}", type_of(known), type_of(said))))
    }
}
