//! Writes a [`Routine`], statement by statement.

use itertools::Itertools;

use super::expr::{Buffer, Expr, Variable};
use super::opaque::Opaque;
use super::routine::{Address, Body, Failure, Local, Memory, Routine, Statement};
use super::table::Table;
use super::tensor::{Tensor, encode};
use super::word::{Cell, Type};
use crate::ir::{DType, HashMap, OpKind, OpView, Value, ValueId};
use crate::spec::{Shown, signature};

/// Why an operator has no kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Unsupported {
    #[error("the CPU has no code for this operator")]
    Operator,
    #[error("the CPU has no code for this operator on {0}")]
    Type(DType),
    #[error("the CPU needs static shapes, and tensors of between 1 byte and 2 GiB")]
    Size,
}

/// One of a nest of loops: its length, and how far a step moves in each of some tensors.
pub(super) struct Axis {
    pub extent: i64,
    pub strides: Vec<i64>,
}

pub(super) struct Builder<'m> {
    /// The operator being written. It starts as the last of a chain.
    pub op: OpView<'m>,
    kinds: Vec<OpKind>,
    /// By buffer.
    values: Vec<&'m Value<'m>>,
    /// A value that is an operand twice is read through its first buffer.
    buffers: HashMap<ValueId, Buffer>,
    routine: Routine,
    /// The innermost body that is open.
    body: Body,
    in_scope: Vec<Variable>,
    /// Operands that the result may replace, the best first.
    replaceable: Vec<Buffer>,
}

impl<'m> Builder<'m> {
    pub(super) fn new(ops: &[OpView<'m>]) -> Result<Self, Unsupported> {
        let (&op, mut named) = (ops.last().ok_or(Unsupported::Operator)?, Vec::new());
        for (position, &op) in ops.iter().enumerate() {
            let signature = signature(op.kind).filter(|signature| signature.accepts_counts(op.op));
            let signature = signature.ok_or(Unsupported::Operator)?;
            named.extend(signature.inputs_of(op));
            named.extend(signature.outputs_of(op).filter(|_| position + 1 == ops.len()));
        }
        let memories = named.iter().map(|(operand, value)| {
            let cell = Cell::of(value.dtype).ok_or(Unsupported::Type(value.dtype))?;
            let least = u64::from(value.dtype != DType::Shape);
            let fits = |count: &u64| (least..=i32::MAX as u64 / cell.size()).contains(count);
            let count = value.element_count().filter(fits).ok_or(Unsupported::Size)?;
            Ok(Memory { name: operand.name.to_ascii_lowercase(), cell, count, table: None })
        });
        let mut buffers = HashMap::default();
        for (buffer, &value) in ops.iter().flat_map(|op| &op.op.inputs).enumerate() {
            buffers.entry(value).or_insert(buffer);
        }
        let routine = Routine {
            name: if ops.len() > 1 { "chain".into() } else { op.kind.to_string() },
            summary: String::new(),
            operands: Vec::new(),
            results: (named.len() - op.outputs.len()..named.len()).collect(),
            buffers: memories.collect::<Result<_, _>>()?,
            in_place: None,
            is_coarse: ops.len() == 1 && is_sum_of_halves(op),
            locals: Vec::new(),
            body: Vec::new(),
            opaque: Opaque::of(op),
        };
        Ok(Self {
            op,
            kinds: ops.iter().map(|op| op.kind).collect(),
            values: named.into_iter().map(|(_, value)| value).collect(),
            buffers,
            routine,
            body: Body { statements: Vec::new(), runs: 1 },
            in_scope: Vec::new(),
            replaceable: Vec::new(),
        })
    }

    pub(super) fn finish(self) -> Routine {
        let Self { op, kinds, values, mut routine, body, replaceable, .. } = self;
        routine.body = body.statements;
        drop_unused(&mut routine.body, &mut vec![false; routine.locals.len()]);
        let mut operands = Vec::new();
        operands.extend((0..op.inputs.len()).filter(|_| routine.opaque.is_some()));
        routine.walk_expressions(&mut |expr| {
            if let Expr::Load(_, buffer, _) = expr {
                operands.push(*buffer);
            }
        });
        Statement::walk(&routine.body, &mut |statement| match statement {
            Statement::Copy { from, .. } => operands.push(from.buffer),
            Statement::Adopt { from, .. } => operands.push(*from),
            _ => {}
        });
        operands.retain(|&buffer| buffer < values.len() && !routine.results.contains(&buffer));
        routine.operands = operands.into_iter().sorted().dedup().collect();
        routine.in_place = replaceable.into_iter().find(|buffer| routine.operands.contains(buffer));
        if kinds.len() > 1 || op.kind == OpKind::Concat {
            for (&operand, number) in routine.operands.iter().zip(1..) {
                routine.buffers[operand].name = format!("input{number}");
            }
        }
        let typed = |value: &Value<'_>| format!("{}{}", value.dtype, Shown(&value.dims));
        let from = routine.operands.iter().take(4).map(|&buffer| typed(values[buffer])).join(", ");
        let more = if routine.operands.len() > 4 { ", ..." } else { "" };
        let kinds = kinds.iter().map(|kind| kind.spec_name()).join(", ");
        routine.summary = format!("{kinds} {from}{more} -> {}", typed(op.output()));
        routine
    }

    /// An operand that is read from memory.
    pub(super) fn input(&self, index: usize) -> Tensor {
        Tensor::of(self.buffers[&self.op.inputs[index]], self.op.input(index))
    }

    /// An operand that stands in the code if it is constant and its elements are all equal.
    pub(super) fn parameter(&self, index: usize) -> Tensor {
        let value = self.op.input(index);
        let baked = value.is_constant().then(|| value.ints().all_equal_value().ok()).flatten();
        Tensor { baked, ..self.input(index) }
    }

    /// The elements of a shape operand.
    pub(super) fn shape(&self, index: usize, length: usize) -> Result<Vec<i64>, Unsupported> {
        let elements: Vec<_> = self.op.input(index).ints().collect();
        if elements.len() == length { Ok(elements) } else { Err(Unsupported::Size) }
    }

    pub(super) fn output(&self, index: usize) -> Tensor {
        Tensor::of(self.routine.results[index], &self.op.block[self.op.outputs[index]])
    }

    pub(super) fn look_up(&mut self, table: Table, index: Expr) -> Expr {
        let (buffers, cell) = (&mut self.routine.buffers, Cell::F32);
        let known = buffers.iter().position(|memory| memory.table == Some(table));
        let buffer = known.unwrap_or_else(|| {
            let count = table.count() as u64;
            buffers.push(Memory { name: table.name(), cell, count, table: Some(table) });
            buffers.len() - 1
        });
        Expr::Load(cell, buffer, index.into())
    }

    pub(super) fn allow_in_place(&mut self, operand: &Tensor) {
        if !self.values[operand.buffer].is_constant() {
            self.replaceable.push(operand.buffer);
        }
    }

    pub(super) fn push(&mut self, statement: Statement) {
        self.body.statements.push(statement);
    }

    fn declare(&mut self, stem: &str, changes: bool) -> Variable {
        let Routine { locals, buffers, .. } = &mut self.routine;
        let is_free = |name: &String| {
            self.in_scope.iter().all(|&variable| locals[variable].name != *name)
                && buffers.iter().all(|buffer| buffer.name != *name)
        };
        let numbered = (2..).map(|number: u32| format!("{stem}{number}"));
        let name = std::iter::once(stem.into()).chain(numbered).find(is_free).unwrap_or_default();
        locals.push(Local { name, changes });
        self.in_scope.push(locals.len() - 1);
        locals.len() - 1
    }

    /// Computes `value` once, here.
    pub(super) fn name(&mut self, name: &str, value: Expr) -> Expr {
        if matches!(value, Expr::Constant(..) | Expr::Variable(..)) {
            return value;
        }
        self.define(name, value, false)
    }

    /// A variable that [`set`](Self::set) changes.
    pub(super) fn variable(&mut self, name: &str, initial: Expr) -> Expr {
        self.define(name, initial, true)
    }

    fn define(&mut self, name: &str, value: Expr, changes: bool) -> Expr {
        let (kind, variable) = (value.kind(), self.declare(name, changes));
        self.push(Statement::Let(variable, value));
        Expr::Variable(kind, variable)
    }

    pub(super) fn set(&mut self, variable: &Expr, value: Expr) {
        let &Expr::Variable(kind, variable) = variable else { unreachable!("not a variable") };
        self.push(Statement::Set(variable, value.to(kind)));
    }

    /// Stores an element as memory holds it.
    pub(super) fn store(&mut self, to: &Tensor, index: Expr, cell: Expr) {
        let cell = cell.to(to.cell.loaded());
        let cell = cell.constant().map_or(cell, |word| to.literal(word));
        self.push(Statement::Store(to.address(index), cell));
    }

    /// Stores a number or a bool.
    pub(super) fn write(&mut self, to: &Tensor, index: Expr, value: Expr) {
        self.store(to, index, encode(to.dtype, value));
    }

    pub(super) fn copy(&mut self, to: Address, from: Address, count: i64) {
        if count == 1 {
            let cell = self.routine.buffers[from.buffer].cell;
            self.push(Statement::Store(to, Expr::Load(cell, from.buffer, from.index.into())));
        } else {
            self.push(Statement::Copy { to, from, count: count as u64 });
        }
    }

    pub(super) fn fail_if(&mut self, condition: Expr, failure: Failure) {
        if condition.constant() != Some(0) {
            self.push(Statement::FailIf(condition, failure));
        }
    }

    /// How often the next statement runs.
    fn runs(&self) -> u64 {
        self.body.runs
    }

    fn nested(&mut self, runs: u64, write: impl FnOnce(&mut Self)) -> Body {
        let outer = std::mem::replace(&mut self.body, Body { statements: Vec::new(), runs });
        let depth = self.in_scope.len();
        write(self);
        self.in_scope.truncate(depth);
        std::mem::replace(&mut self.body, outer)
    }

    /// `share` is about how often `condition` holds.
    pub(super) fn when(&mut self, condition: Expr, share: f64, write: impl FnOnce(&mut Self)) {
        match condition.constant() {
            Some(0) => return,
            Some(_) => return write(self),
            None => {}
        }
        let body = self.nested((self.runs() as f64 * share).ceil() as u64, write);
        self.push(Statement::If(condition, body));
    }

    pub(super) fn repeat(&mut self, name: &str, count: i64, write: impl FnOnce(&mut Self, Expr)) {
        match count {
            0 => {}
            1 => write(self, 0.into()),
            _ => {
                let mut counter = 0;
                let body = self.nested(self.runs().saturating_mul(count as u64), |code| {
                    counter = code.declare(name, false);
                    write(code, Expr::Variable(Type::I32, counter));
                });
                self.push(Statement::For { counter, count, body });
            }
        }
    }

    /// Gives `write` up to `size` of `count` positions at a time, so that they can share loads.
    pub(super) fn repeat_in_blocks(
        &mut self,
        name: &str,
        count: i64,
        size: i64,
        write: impl Fn(&mut Self, &[Expr]),
    ) {
        self.repeat(name, count / size, |code, block| {
            write(code, &(0..size).map(|place| &block * size + place).collect_vec());
        });
        if count % size > 0 {
            write(self, &(count / size * size..count).map(Expr::from).collect_vec());
        }
    }

    /// A loop for each of `loops`, the first outermost.
    pub(super) fn nest(&mut self, loops: &[(&str, i64)], write: impl FnOnce(&mut Self, &[Expr])) {
        self.nest_within(loops, Vec::new(), Box::new(write));
    }

    fn nest_within(&mut self, loops: &[(&str, i64)], mut outer: Vec<Expr>, write: Inner<'_, 'm>) {
        let Some((&(name, count), inner)) = loops.split_first() else { return write(self, &outer) };
        self.repeat(name, count, |code, counter| {
            outer.push(counter);
            code.nest_within(inner, outer, write);
        });
    }

    /// Loops over `axes`, and gives `write` the index in each tensor. `starts` are the first ones.
    pub(super) fn traverse(
        &mut self,
        axes: &[Axis],
        starts: &[i64],
        write: impl FnOnce(&mut Self, Vec<Expr>),
    ) {
        let names = ["i", "j", "k", "l", "m", "n"].into_iter().cycle();
        let loops: Vec<_> = names.zip(axes.iter().map(|axis| axis.extent)).collect();
        self.nest(&loops, |code, counters| {
            let index = |(tensor, &start): (usize, &i64)| {
                axes.iter().zip(counters).fold(Expr::from(start), |index, (axis, counter)| {
                    let stride = axis.strides[tensor];
                    if stride < 0 { index - counter * -stride } else { index + counter * stride }
                })
            };
            write(code, starts.iter().enumerate().map(index).collect());
        });
    }
}

/// Sums and products of two float16s are multiples of 2^-48.
fn is_sum_of_halves(op: OpView<'_>) -> bool {
    op.attr.acc_type().is_some() && op.input(0).dtype == DType::F16
}

type Inner<'f, 'm> = Box<dyn FnOnce(&mut Builder<'m>, &[Expr]) + 'f>;

/// The same traversal in the fewest loops.
pub(super) fn merged(axes: impl IntoIterator<Item = Axis>) -> Vec<Axis> {
    let merge = |outer: Axis, inner: Axis| {
        let mut pairs = outer.strides.iter().zip(&inner.strides);
        if pairs.all(|(&long, &short)| long == short * inner.extent) {
            Ok(Axis { extent: outer.extent * inner.extent, strides: inner.strides })
        } else {
            Err((outer, inner))
        }
    };
    axes.into_iter().filter(|axis| axis.extent != 1).coalesce(merge).collect()
}

/// Folding leaves names that nothing reads, and compilers warn of those.
fn drop_unused(statements: &mut Vec<Statement>, used: &mut [bool]) {
    statements.reverse();
    statements.retain_mut(|statement| {
        match statement {
            Statement::Let(variable, _) if !used[*variable] => return false,
            Statement::For { body, .. } | Statement::If(_, body) => {
                drop_unused(&mut body.statements, used);
            }
            _ => {}
        }
        for expr in statement.expressions() {
            expr.walk(&mut |part| {
                if let Expr::Variable(_, variable) = part {
                    used[*variable] = true;
                }
            });
        }
        true
    });
    statements.reverse();
}
