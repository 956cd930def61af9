//! What an entry of the registry is, and what its detector finds.

use std::borrow::Cow;
use std::fmt;

use crate::edit::Editor;
use crate::fusion::Fusion;
use crate::ir::{Block, OpId, OpKind, OpView, ValueId};
pub(super) use crate::target::backend::Place;
use crate::target::backend::{Detected, Heading};
use crate::target::{Edge, GraphView, Npu};

/// One way in which Vela goes wrong.
pub(crate) struct Fault {
    /// Stable, as the name is: findings and reports carry both.
    pub code: &'static str,
    pub name: &'static str,
    /// What it finds, in one line.
    pub summary: &'static str,
    pub explanation: &'static str,
    /// Where it arises, in Vela's `ethosu/regor`.
    pub cause: &'static str,
    pub scope: Scope,
    /// A model in the text form on which Vela goes wrong in this way alone.
    pub example: &'static str,
    /// What the cure does, or what the user can do if there is none. It reads as an imperative.
    pub remedy: &'static str,
    pub(super) detector: Detector,
}

/// Who has a fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    Always,
    /// The U55-32 and -64, which keep no SHRAM aside for tables.
    SmallShram,
    /// The U65-512, which gives every second channel to a second core.
    TwoCores,
    /// Whoever hands Vela a variable. Our firmware keeps the state itself.
    Variables,
}

pub(super) enum Detector {
    /// Asked about each live integer operator of these kinds.
    Op(&'static [OpKind], for<'g> fn(OpView<'g>, &Fusion<'g>) -> Option<Symptom>),
    /// The same, for a fault that the rule of this name in `rewrite` cures. The function gives the
    /// name if the operator alone can have the fault.
    Lowered(
        &'static [OpKind],
        for<'g> fn(OpView<'g>, &Fusion<'g>) -> Option<Symptom>,
        fn(OpView<'_>) -> Option<&'static str>,
    ),
    /// Asked once about the whole graph.
    Graph(fn(&Fusion<'_>) -> Vec<(Subject, Symptom)>),
    /// The same, if the graph has a variable.
    Variables(fn(&Fusion<'_>) -> Vec<(Subject, Symptom)>),
}

/// What a hit is about.
#[derive(Clone, Copy)]
pub(super) enum Subject {
    Op(OpId),
    Value(ValueId),
    Graph,
}

/// What a detector has to say.
pub(crate) struct Symptom {
    /// Equal messages become one finding, so it names no tensor.
    pub message: Cow<'static, str>,
    pub place: Place,
    /// The words under the place.
    pub label: Cow<'static, str>,
    pub cure: Cure,
}

type Respelling = dyn Fn(&mut Editor<'_>, OpId);

/// An exact change that removes a hit.
pub(crate) enum Cure {
    /// A copy on this edge, which keeps two operators apart.
    Barrier(Edge),
    /// Other operators for the one at fault, at which the editor's cursor is.
    Respell(Box<Respelling>),
    /// A change of tensors or ports, which removes all of the fault's hits at once.
    Amend(fn(&mut Block<'_>)),
    /// A rule of `rewrite`: see [`lowering`](super::lowering).
    Lowering,
    /// There is none, for this reason.
    None(&'static str),
}

/// A fault in one place.
pub(crate) struct Hit {
    pub fault: &'static Fault,
    /// The operator at fault, or else the tensor. Both are `None` if it is the graph.
    pub op: Option<OpId>,
    pub value: Option<ValueId>,
    pub symptom: Symptom,
}

impl Fault {
    pub(super) fn heading(&self) -> Heading {
        Heading { code: self.code, name: self.name, remedy: self.remedy }
    }

    pub(super) fn is_called(&self, code_or_name: &str) -> bool {
        [self.code, self.name].iter().any(|own| own.eq_ignore_ascii_case(code_or_name))
    }

    pub(super) fn is_among(&self, codes_or_names: &[&str]) -> bool {
        codes_or_names.iter().any(|other| self.is_called(other))
    }
}

impl fmt::Debug for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.code, self.name)
    }
}

impl Scope {
    pub(crate) fn includes(self, npu: &Npu) -> bool {
        match self {
            Self::Always | Self::Variables => true,
            Self::SmallShram => npu.accelerator.macs() <= 64,
            Self::TwoCores => npu.accelerator.macs() == 512,
        }
    }
}

/// A sentence for the manual, which is empty if everyone has the fault.
impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Always => Ok(()),
            Self::SmallShram => f.write_str("Only the U55-32 and the U55-64 have this fault."),
            Self::TwoCores => f.write_str("Only the U65-512 has this fault."),
            Self::Variables => f.write_str("`compile` is not affected: it shows Vela no variable."),
        }
    }
}

impl Symptom {
    pub(super) fn new(
        message: impl Into<Cow<'static, str>>,
        place: Place,
        label: impl Into<Cow<'static, str>>,
        cure: Cure,
    ) -> Self {
        Self { message: message.into(), place, label: label.into(), cure }
    }
}

impl Cure {
    /// A copy of the first operand of `op`.
    pub(super) fn before(op: OpView<'_>, graph: &GraphView<'_>) -> Self {
        Self::on_operand(op, 0, graph)
    }

    pub(super) fn on_operand(op: OpView<'_>, operand: usize, graph: &GraphView<'_>) -> Self {
        // An operator that writes a variable is not that tensor's producer.
        let mut readers = graph.wiring.consumers(op.inputs[operand]).iter().copied();
        let id = graph.wiring.producer(op.outputs[0]);
        let id = id.or_else(|| readers.find(|&id| std::ptr::eq(&graph.block[id], op.op)));
        Self::Barrier(Edge { op: id.expect("an operator reads its operands"), operand })
    }

    /// A copy of `value` for its first reader, if it has one.
    pub(super) fn after(value: ValueId, graph: &GraphView<'_>) -> Option<Self> {
        graph.edge_from(value).map(Self::Barrier)
    }

    pub(super) fn respell(edit: impl Fn(&mut Editor<'_>, OpId) + 'static) -> Self {
        Self::Respell(Box::new(edit))
    }
}

impl Hit {
    /// Where a copy has to go, if that is the cure.
    pub(crate) fn barrier(&self) -> Option<Edge> {
        match self.symptom.cure {
            Cure::Barrier(edge) => Some(edge),
            _ => None,
        }
    }
}

impl From<Hit> for Detected {
    fn from(hit: Hit) -> Self {
        let (barrier, Symptom { message, place, label, .. }) = (hit.barrier(), hit.symptom);
        let (fault, op, value) = (hit.fault.heading(), hit.op, hit.value);
        Self { fault, op, value, message, place, label, barrier }
    }
}
