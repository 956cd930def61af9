//! Runs the detectors.

use std::sync::LazyLock;

use super::fault::{Detector, Subject, Symptom};
use super::{ALL, Fault, Hit};
use crate::fusion::Fusion;
use crate::ir::{Block, DType, OpKind, OpView, Wiring};
use crate::ranges::Ranges;
use crate::target::{GraphView, Npu};

type Detect = for<'g> fn(OpView<'g>, &Fusion<'g>) -> Option<Symptom>;

/// By [`OpKind::slot`].
static BY_KIND: LazyLock<Vec<Vec<(&Fault, Detect)>>> = LazyLock::new(|| {
    let mut by_kind = vec![Vec::new(); OpKind::ALL.len() + 1];
    for &fault in ALL {
        if let Detector::Op(kinds, detect) | Detector::Lowered(kinds, detect, _) = fault.detector {
            kinds.iter().for_each(|kind| by_kind[kind.slot()].push((fault, detect)));
        }
    }
    by_kind
});

/// The faults in `block`, whose live operators have to be valid TOSA.
pub(crate) fn detect(block: &Block<'_>, npu: &Npu) -> Vec<Hit> {
    let wiring = Wiring::of(block);
    let ranges = Ranges::of(block, &wiring);
    let (is_valid, range) = (|op| wiring.is_live(op), |value| ranges.get(value));
    detect_in(GraphView { block, wiring: &wiring, is_valid: &is_valid, range: &range }, npu)
}

/// The same, for a caller that has the wiring and the ranges.
pub(crate) fn detect_in(graph: GraphView<'_>, npu: &Npu) -> Vec<Hit> {
    let fusion = Fusion::of(graph);
    let mut hits = Vec::new();
    let mut add = |fault, subject, symptom| {
        let (op, value) = match subject {
            Subject::Op(op) => (Some(op), None),
            Subject::Value(value) => (None, Some(value)),
            Subject::Graph => (None, None),
        };
        hits.push(Hit { fault, op, value, symptom });
    };
    for (id, op) in graph.ops() {
        let detectors = &BY_KIND[op.kind.slot()];
        if detectors.is_empty() || !is_integer(op) {
            continue;
        }
        for &(fault, detect) in detectors.iter().filter(|(fault, _)| fault.scope.includes(npu)) {
            if let Some(symptom) = detect(op, &fusion) {
                add(fault, Subject::Op(id), symptom);
            }
        }
    }
    for &fault in ALL.iter().filter(|fault| fault.scope.includes(npu)) {
        let found = match fault.detector {
            Detector::Graph(detect) => detect(&fusion),
            Detector::Variables(detect) if graph.wiring.has_variables() => detect(&fusion),
            _ => continue,
        };
        found.into_iter().for_each(|(subject, symptom)| add(fault, subject, symptom));
    }
    hits
}

/// The rule of `rewrite` that has to replace `op`, because Vela accepts it and gets it wrong.
pub(crate) fn lowering(op: OpView<'_>, npu: &Npu, disabled: &[&str]) -> Option<&'static str> {
    BY_KIND[op.kind.slot()].iter().find_map(|(fault, _)| match fault.detector {
        Detector::Lowered(_, _, rule) if fault.scope.includes(npu) && is_integer(op) => {
            rule(op).filter(|_| !fault.is_among(disabled))
        }
        _ => None,
    })
}

/// Vela refuses any other operator outright.
fn is_integer(op: OpView<'_>) -> bool {
    let mut ends = op.input_values().take(1).chain(op.output_values());
    !op.outputs.is_empty()
        && ends.all(|value| !value.dtype.is_float() && value.dtype != DType::Bool)
}
