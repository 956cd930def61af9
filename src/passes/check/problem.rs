//! What a rule reports. The engine adds the place, groups repeats and prints the line.

use std::borrow::Cow;

use crate::diag::Severity;
use crate::ir::{BlockId, Op, OpId, ValueId};

/// A rule's answer for one operator.
pub(crate) type Verdict = Result<(), Problem>;

/// One breach of a rule. It is boxed so that a passing [`Verdict`] costs one register.
#[derive(Debug)]
#[must_use]
pub(crate) struct Problem(pub(super) Box<Details>);

#[derive(Debug, Default)]
pub(super) struct Details {
    pub message: Cow<'static, str>,
    pub label: String,
    pub notes: Vec<Cow<'static, str>>,
    pub help: Option<Cow<'static, str>>,
    pub severity: Option<Severity>,
    pub even_if_unused: bool,
    pub repairable: bool,
    pub block: Option<BlockId>,
    pub op: Option<OpId>,
    pub value: Option<ValueId>,
    pub part: Part,
}

/// The part of an operator's line to underline.
#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Part {
    #[default]
    Whole,
    Operand(usize),
    Result(usize),
    Attribute(&'static str),
}

impl Part {
    /// Where `op` names `value`. The search is bounded, since it can run once for each operand.
    pub(super) fn naming(op: &Op<'_>, value: ValueId) -> Self {
        let position = |list: &[ValueId]| list.iter().take(64).position(|&it| it == value);
        let result = position(&op.outputs).map(Self::Result);
        result.or(position(&op.inputs).map(Self::Operand)).unwrap_or_default()
    }
}

impl Problem {
    /// Problems of one rule with equal messages become one finding, so leave tensor names out.
    pub(crate) fn new(message: impl Into<Cow<'static, str>>) -> Self {
        Self(Box::new(Details { message: message.into(), ..Details::default() }))
    }

    pub(crate) fn operand(self, index: usize) -> Self {
        self.with(|it| it.part = Part::Operand(index))
    }

    pub(crate) fn result(self, index: usize) -> Self {
        self.with(|it| it.part = Part::Result(index))
    }

    pub(crate) fn attribute(self, name: &'static str) -> Self {
        self.with(|it| it.part = Part::Attribute(name))
    }

    /// The words under the underline: the value found, and the limit.
    pub(crate) fn label(self, label: impl Into<String>) -> Self {
        self.with(|it| it.label = label.into())
    }

    pub(crate) fn note(self, note: impl Into<Cow<'static, str>>) -> Self {
        self.with(|it| it.notes.push(note.into()))
    }

    /// Replaces the rule's remedy.
    pub(crate) fn help(self, help: impl Into<Cow<'static, str>>) -> Self {
        self.with(|it| it.help = Some(help.into()))
    }

    /// Replaces the rule's severity.
    pub(crate) fn severity(self, severity: Severity) -> Self {
        self.with(|it| it.severity = Some(severity))
    }

    /// Keeps a TOSA error on an operator that reaches no output, because Vela's reader trips on it.
    pub(crate) fn even_if_unused(self) -> Self {
        self.with(|it| it.even_if_unused = true)
    }

    /// Says that the model still has a clear meaning: it stays sound, and nothing is hidden.
    pub(crate) fn repairable(self) -> Self {
        self.with(|it| it.repairable = true)
    }

    /// Where a block or model rule found it.
    pub(crate) fn at_op(self, op: OpId) -> Self {
        self.with(|it| it.op = Some(op))
    }

    /// Where a block rule found it. An error hides every operator that touches the value.
    pub(crate) fn at_value(self, value: ValueId) -> Self {
        self.with(|it| it.value = Some(value))
    }

    /// Where a model rule found it.
    pub(crate) fn in_block(self, block: BlockId) -> Self {
        self.with(|it| it.block = Some(block))
    }

    fn with(mut self, change: impl FnOnce(&mut Details)) -> Self {
        change(&mut self.0);
        self
    }
}
