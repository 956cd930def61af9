//! What a rewrite gives back.

use std::borrow::Cow;
use std::fmt;

use serde::Serialize;

use super::Options;
use crate::diag::{Report, counted, printable};
use crate::integer_io::{Direction, QuantizedPort};
use crate::ir::{DType, Model, ValueId};
use crate::optimize;

/// A model that passes the check, and how it differs from the original.
///
/// It displays as one line for each difference and warning, which suits a build log.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rewritten<'a> {
    /// The result. It borrows the constants of the original.
    pub model: Cow<'a, Model<'a>>,
    /// The operators that were replaced, in the order of execution.
    pub changes: Vec<Change>,
    /// The ports whose type changed in emulation, inputs first.
    pub retyped_ports: Vec<RetypedPort>,
    /// The ports that `integer_io` cut, inputs first.
    pub quantized_ports: Vec<QuantizedPort>,
    /// What `optimize` did.
    pub optimizations: Vec<Optimization>,
    /// The warnings that remain.
    pub report: Report,
    /// What `verify` found.
    pub verification: Option<Verification>,
    pub(crate) original: &'a Model<'a>,
    pub(crate) options: Options,
}

/// The comparison of a rewritten model with its original.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// Whether they agreed on every input tried.
    pub equal: bool,
    /// What was compared, or where they differ.
    pub message: String,
}

/// One operator of the original, and what took its place.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// The stable name of the rule.
    pub rule: &'static str,
    /// What the rule does.
    pub summary: &'static str,
    /// The operator's kind, such as `GREATER`. Empty if the change is to a port or a variable.
    pub operator: String,
    /// The name of its first result.
    pub tensor: String,
    /// The block it is in, unless that is the model's entry block.
    pub block: Option<String>,
    /// How many operators replace it, not counting constants.
    pub operators: u64,
    /// The bytes of the constants that came with them.
    pub constant_bytes: u64,
    /// Whether that is more than 100 operators or 1 MiB.
    pub expensive: bool,
}

/// A port that keeps its name, place and shape but has another type.
///
/// A bool becomes an int8 of 0 or 1, int4 weights become int8, and an int64 becomes an int32.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RetypedPort {
    /// The tensor's name.
    pub name: String,
    /// Input or output.
    pub direction: Direction,
    /// Its type in the original.
    pub from: DType,
    /// Its type now.
    pub to: DType,
}

/// One kind of optimization.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Optimization {
    /// Its stable name.
    pub rule: &'static str,
    /// What it does.
    pub summary: &'static str,
    /// How often it was applied.
    pub count: usize,
}

/// The model cannot be made legal with the options given, or the result failed its verification.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .verification.as_ref().map_or_else(|| .report.to_string(), |failed| failed.message.clone()))]
#[non_exhaustive]
pub struct Rejected {
    /// What is still wrong. A note gives the reason for each repair that was refused.
    pub report: Report,
    /// The comparison that failed, if that is the reason.
    pub verification: Option<Verification>,
}

impl Rejected {
    pub(super) fn new(report: Report) -> Self {
        Self { report, verification: None }
    }
}

impl RetypedPort {
    /// The ports whose type differs, inputs first.
    pub(super) fn between(before: &Model<'_>, after: &Model<'_>) -> Vec<Self> {
        let (Some(before), Some(after)) = (before.main(), after.main()) else { return Vec::new() };
        let side = |direction, old: &[ValueId], new: &[ValueId]| {
            let ports = old.iter().zip(new).map(|(&old, &new)| (&before[old], after[new].dtype));
            let changed = ports.filter(|(old, to)| old.dtype != *to);
            let port = |(old, to): (&crate::ir::Value<'_>, _)| Self {
                name: old.name.to_string(),
                direction,
                from: old.dtype,
                to,
            };
            changed.map(port).collect::<Vec<_>>()
        };
        let inputs = side(Direction::Input, &before.inputs, &after.inputs);
        [inputs, side(Direction::Output, &before.outputs, &after.outputs)].concat()
    }
}

impl Change {
    pub(super) fn of_model(rule: &'static str, summary: &'static str) -> Self {
        Self { rule, summary, ..Self::default() }
    }

    pub(super) const fn is_expensive(operators: u64, constant_bytes: u64) -> bool {
        operators > 100 || constant_bytes > 1 << 20
    }
}

impl Optimization {
    pub(super) fn of(change: optimize::Tally) -> Self {
        Self { rule: change.name, summary: change.summary, count: change.count }
    }
}

impl<'a> Rewritten<'a> {
    pub(super) fn unchanged(model: &'a Model<'a>, options: &Options, report: Report) -> Self {
        Self {
            model: Cow::Borrowed(model),
            changes: Vec::new(),
            retyped_ports: Vec::new(),
            quantized_ports: Vec::new(),
            optimizations: Vec::new(),
            report,
            verification: None,
            original: model,
            options: options.clone(),
        }
    }

    /// This result of a model that was made from `original` on the way, as one of `original`.
    pub(super) fn detached<'o>(self, original: &'o Model<'o>) -> Rewritten<'o> {
        Rewritten {
            model: Cow::Owned(self.model.into_owned().detached()),
            changes: self.changes,
            retyped_ports: self.retyped_ports,
            optimizations: self.optimizations,
            ..Rewritten::unchanged(original, &self.options, self.report)
        }
    }

    /// One line for each difference from the original.
    pub fn differences(&self) -> impl Iterator<Item = &dyn fmt::Display> {
        fn lines<T: fmt::Display>(items: &[T]) -> impl Iterator<Item = &dyn fmt::Display> {
            items.iter().map(|item| item as _)
        }
        (lines(&self.changes).chain(lines(&self.optimizations)))
            .chain(lines(&self.retyped_ports))
            .chain(lines(&self.quantized_ports))
    }
}

impl fmt::Display for Rewritten<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let differences = self.differences().map(ToString::to_string);
        let warnings = self.report.findings.iter().map(ToString::to_string);
        f.write_str(&differences.chain(warnings).collect::<Vec<_>>().join("\n"))
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.operator.is_empty() {
            return write!(f, "a port or variable ({}: {})", self.rule, self.summary);
        }
        write!(f, "{} %{}", self.operator, printable(&self.tensor, 80))?;
        if let Some(block) = &self.block {
            write!(f, " in {}", printable(block, 80))?;
        }
        write!(
            f,
            ": {} ({}: {})",
            counted(self.operators as usize, "operator"),
            self.rule,
            self.summary
        )?;
        if self.expensive {
            write!(f, "; warning: expensive, with {} bytes of constants", self.constant_bytes)?;
        }
        Ok(())
    }
}

impl fmt::Display for RetypedPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (side, name) = (side(self.direction), printable(&self.name, 200));
        let holding = match self.from {
            DType::Bool => "0 or 1",
            DType::I4 => "one value a byte",
            _ => "the same numbers",
        };
        write!(f, "{side} %{name}: {} is now {}, holding {holding}", self.from, self.to)
    }
}

impl fmt::Display for QuantizedPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scale, zero_point) = (self.quantization.scale, self.quantization.zero_point);
        let (side, name, dtype) = (side(self.direction), printable(&self.name, 200), self.dtype);
        write!(
            f,
            "{side} %{name}: f32 is now {dtype}, with scale {scale} and zero point {zero_point}"
        )
    }
}

impl fmt::Display for Optimization {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "optimized {} ({}: {})", counted(self.count, "place"), self.rule, self.summary)
    }
}

fn side(direction: Direction) -> &'static str {
    match direction {
        Direction::Input => "input",
        Direction::Output => "output",
    }
}
