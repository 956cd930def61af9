//! The operators that are more than a function with one result: variables, control flow and FFTs.

use std::borrow::Cow;

use super::{Build, Editor, inferred};
use crate::ir::{Attr, DType, Extras, Op, OpKind, Region, Value, ValueId};

impl<'a> Editor<'a> {
    /// A tensor that keeps its value from one run to the next. `initial` gives the elements as for
    /// [`Build::constant`], or none for zeros.
    pub fn variable(
        &mut self,
        name: impl Into<Cow<'a, str>>,
        dtype: DType,
        dims: &[i32],
        initial: impl IntoIterator<Item = i64>,
    ) -> ValueId {
        let extras = Extras { variable: true, ..Extras::default() }.boxed();
        self.add_value(Value { extras, ..Value::tensor(name, dtype, dims).with_ints(initial) })
    }

    /// What `variable` holds at this point.
    pub fn read_variable(&mut self, variable: ValueId) -> ValueId {
        // VARIABLE_READ takes fewer types, and Vela does not know it.
        self.identity(variable)
    }

    /// Stores `value` in `variable`.
    pub fn write_variable(&mut self, variable: ValueId, value: ValueId) {
        self.add_op(Op::new(OpKind::Identity, Attr::Empty {}, &[value], &[variable]));
    }

    /// TOSA's `cond_if`. Both branches take `inputs`, and their outputs are the results.
    pub fn cond_if(
        &mut self,
        condition: ValueId,
        inputs: &[ValueId],
        then: Editor<'a>,
        otherwise: Editor<'a>,
    ) -> Vec<ValueId> {
        let results = self.values_like(then.outputs().iter().map(|&id| &then.block[id]));
        let attr = Attr::CondIf { then_graph: self.adopt(then), else_graph: self.adopt(otherwise) };
        self.add_op(Op::new(OpKind::CondIf, attr, &[&[condition], inputs].concat(), &results));
        results
    }

    /// TOSA's `while_loop`. `condition` maps the values to a bool, and `body` to their successors.
    pub fn while_loop(
        &mut self,
        inputs: &[ValueId],
        condition: Editor<'a>,
        body: Editor<'a>,
    ) -> Vec<ValueId> {
        let results = self.values_like(body.outputs().iter().map(|&id| &body.block[id]));
        let attr =
            Attr::WhileLoop { cond_graph: self.adopt(condition), body_graph: self.adopt(body) };
        self.add_op(Op::new(OpKind::WhileLoop, attr, inputs, &results));
        results
    }

    /// TOSA's `fft2d`: the real part and the imaginary.
    pub fn fft2d(&mut self, real: ValueId, imaginary: ValueId, inverse: bool) -> [ValueId; 2] {
        self.transform(OpKind::Fft2d, Attr::Fft { inverse, local_bound: false }, &[real, imaginary])
    }

    /// TOSA's `rfft2d`: the real part and the imaginary.
    pub fn rfft2d(&mut self, input: ValueId) -> [ValueId; 2] {
        self.transform(OpKind::Rfft2d, Attr::Rfft { local_bound: false }, &[input])
    }

    fn transform(&mut self, kind: OpKind, attr: Attr, inputs: &[ValueId]) -> [ValueId; 2] {
        let mut op = Op::new(kind, attr, inputs, &[]);
        let part = Value::tensor("", self.dtype(inputs[0]), &inferred(&self.block, &op));
        let results = [part.clone(), part].map(|part| self.add_value(part));
        op.outputs.extend(results);
        self.add_op(op);
        results
    }

    fn values_like<'v>(&mut self, models: impl Iterator<Item = &'v Value<'v>>) -> Vec<ValueId> {
        models.map(|like| self.add_value(Value::tensor("", like.dtype, &like.dims))).collect()
    }

    /// Adds the graphs of `callee` under a prefix of their own, and returns the name of its first.
    fn adopt(&mut self, callee: Editor<'a>) -> Option<Box<str>> {
        let is_free = |prefix: &String| {
            !self.rest.regions.iter().any(|region| region.name.starts_with(prefix))
        };
        let prefix =
            (self.rest.regions.len()..).map(|number| format!("graph{number}_")).find(is_free)?;
        let callee = callee.finish();
        let entry = format!("{prefix}{}", callee.regions[callee.main_id()?.region as usize].name);
        for Region { name, mut blocks, omitted } in callee.regions {
            for block in &mut blocks {
                block.name = format!("{prefix}{}", block.name).into();
                for op in &mut block.ops {
                    if let Attr::CondIf { then_graph: first, else_graph: second }
                    | Attr::WhileLoop { cond_graph: first, body_graph: second } = &mut op.attr
                    {
                        for graph in [first, second].into_iter().flatten() {
                            *graph = format!("{prefix}{graph}").into();
                        }
                    }
                }
            }
            self.rest.regions.push(Region {
                name: format!("{prefix}{name}").into(),
                blocks,
                omitted,
            });
        }
        Some(entry.into())
    }
}
