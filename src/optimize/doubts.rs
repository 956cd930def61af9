//! What a change must not add to a graph, however much it saves.

use std::collections::BTreeSet;

use super::cost;
use super::excerpt::excerpt;
use super::graph::Graph;
use super::rescaling::Rescaling;
use crate::check::{self, Options};
use crate::ir::{Model, OpId, OpKind, OpView, ValueId, Wiring};
use crate::ranges::Range;
use crate::target;

/// A kind of doubt, and the value in the whole graph that it is about.
pub(super) type Doubt = (&'static str, Option<ValueId>);

pub(super) fn within(graph: &Graph<'_>, window: &[OpId]) -> BTreeSet<Doubt> {
    let (block, originals) = excerpt(graph, window);
    let wiring = Wiring::of(&block);
    let results: Vec<ValueId> =
        block.ops.iter().map(|op| originals[op.outputs[0].index()]).collect();
    let about = |kind, op: OpId| (kind, Some(results[op.index()]));

    // `check` finds these too, but in an excerpt it has lost the ranges.
    let range = |value: ValueId| graph.range(originals[value.index()]);
    let vela = target::Graph { block: &block, wiring: &wiring, is_valid: &|_| true, range: &range };
    let mut doubts: BTreeSet<Doubt> =
        vela.hazards().iter().map(|it| about("hazard", it.op)).collect();
    for id in block.op_ids().filter(|&op| block[op].kind == OpKind::Rescale) {
        doubts.extend(crosses_reshape(vela, block.view(id)).then(|| about("reshaped", id)));
        doubts.extend(merges_badly(vela, block.view(id)).then(|| about("merged", id)));
    }
    // An earlier Vela compiled some RESCALEs with two readers to zeros.
    for value in block.value_ids() {
        let readers = wiring.consumers(value);
        let rescale = vela.source(value).filter(|op| op.kind == OpKind::Rescale);
        let shared = rescale.filter(|_| readers.first() != readers.last());
        doubts.extend(shared.map(|op| ("shared", Some(originals[op.outputs[0].index()]))));
    }
    // Vela drops an input that nothing reads, which would renumber the firmware's ports.
    let operands = window.iter().flat_map(|&op| &graph.block[op].inputs);
    let unread = operands.filter(|&&it| graph.producer_id(it).is_none() && graph.uses(it) == 0);
    doubts.extend(unread.map(|&input| ("unread", Some(input))));

    for finding in check::check(&Model::of_block(block), &Options::default()).findings {
        let sites =
            finding.occurrences.iter().map(|it| it.site.map(|site| results[site.op.index()]));
        doubts.extend(sites.map(|value| (finding.code, value)).chain([(finding.code, None)]));
    }
    doubts
}

/// Whether Vela merges `rescale` into something that it then gets wrong: an ARGMAX, or a RESCALE
/// that scales or saturates. The merged pair can clip to another type than either, or not at all.
fn merges_badly<'g>(vela: target::Graph<'g>, rescale: OpView<'g>) -> bool {
    let only_converts = |first: OpView<'_>| {
        Rescaling::of(first).filter(Rescaling::is_unit).is_some_and(|it| {
            let offset = Range::exactly(it.output_zp - it.input_zp);
            ((vela.range)(first.inputs[0]) + offset).fits(first.output().dtype)
        })
    };
    vela.host_before(rescale).is_some_and(|host| match host.kind {
        OpKind::Rescale => !only_converts(host),
        kind => kind == OpKind::ArgMax,
    })
}

/// Whether the arithmetic beyond a RESHAPE could take `rescale` over. Vela then reads the tensor
/// before it in one shape and allocates it in the other.
fn crosses_reshape<'g>(vela: target::Graph<'g>, rescale: OpView<'g>) -> bool {
    let Some((reader, operand)) = vela.follower(rescale) else { return false };
    let can_take =
        cost::is_arithmetic(reader.kind) || matches!(reader.kind, OpKind::Cast | OpKind::ReduceSum);
    let joins_producer = vela.host_before(rescale).is_some_and(|host| host.kind != OpKind::Rescale);
    can_take
        && vela.block[operand].dims != rescale.output().dims
        && (vela.fuses_forward(rescale) || !joins_producer)
}
