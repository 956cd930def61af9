//! Finds the first of the user's operators that goes wrong in firmware.
//!
//! A command stream has no names, and Vela fuses operators, lays tensors out in bricks and computes
//! them in stripes. What survives all that is the multiset of a tensor's values, so its *digest* is
//! a sum of a hash of each. A tensor is *confirmed* if a run of consecutive writes has its digest,
//! among all the writes or among the stripes of one layer.
//!
//! Going back from the wrong output as far as the confirmed tensors leaves the suspects. In
//! `conv -> rescale -> a -> conv -> rescale -> b -> table -> y`, with `a` confirmed, the first
//! suspect that firmware would store is `b`. Its layer starts at the second `conv`, so that is named.

use byteorder::{ByteOrder, LittleEndian};

use super::firmware::Firmware;
use super::runner::{PlayFault, Written};
use crate::interp::plan::Graph;
use crate::interp::{Interpreter, Tensor, stored_width};
use crate::ir::{HashMap, HashSet, OpKind, OpView, Site, ValueId};

/// Plays `frames` again. In the last, the outputs `wrong` were wrong or never came.
pub(super) fn find(
    model: &mut Interpreter<'_>,
    firmware: &mut Firmware<'_>,
    frames: &[Vec<Tensor>],
    wrong: &[ValueId],
) -> Option<Site> {
    model.reset();
    firmware.runner.reset();
    let (last, earlier) = frames.split_last()?;
    for frame in earlier {
        firmware.run_beside(model, frame, &mut |_, _| {}, &mut |_| {}).ok()?.1.ok()?;
    }
    let block = model.plan().main().block;
    let (mut digests, mut writes) = (vec![None; block.values.len()], Writes::default());
    let mut note = |id: ValueId, tensor: &Tensor| {
        let bytes = tensor.to_le_bytes(tensor.dtype());
        digests[id.index()] = Some(digest_of_bytes(&bytes, stored_width(tensor.dtype())));
    };
    block.inputs.iter().zip(last).for_each(|(&id, input)| note(id, input));
    let played = firmware.run_beside(model, last, &mut note, &mut |write| writes.add(write));
    match played.ok()?.1 {
        Err(PlayFault::Cpu(fault)) => return fault.origin,
        // Nothing was played, so every operator would look wrong.
        Err(PlayFault::Rule(_)) => return None,
        _ => {}
    }

    let graph = model.plan().main();
    let is_confirmed = |id: ValueId| {
        let Some((digest, op)) = digests[id.index()].zip(graph.wiring.producer(id)) else {
            return false;
        };
        // A write with the values of an operand may be that operand.
        let is_new = block[op].inputs.iter().all(|input| digests[input.index()] != Some(digest));
        !wrong.contains(&id) && is_new && writes.contain(digest)
    };
    let suspects = |roots: &[ValueId]| suspects(graph, roots, &is_confirmed);
    let all = suspects(wrong);
    let stored = all.iter().find(|(_, op)| !moves_data(op.kind) && op.output().dtype.bits() <= 16);
    let layer = stored.map_or_else(|| all.clone(), |(_, op)| suspects(&op.outputs));
    let is_glue = |kind| {
        use OpKind::*;
        matches!(kind, Reshape | Identity | VariableRead | Cast | Rescale)
    };
    let first = layer.iter().find(|(_, op)| !is_glue(op.kind)).or(layer.last())?;
    Some(first.0)
}

/// The operators between the confirmed tensors and `roots` that depend on an input, in order.
fn suspects<'m>(
    graph: &Graph<'m>,
    roots: &[ValueId],
    is_confirmed: &dyn Fn(ValueId) -> bool,
) -> Vec<(Site, OpView<'m>)> {
    let unconfirmed = graph.ancestors(roots, |id| !is_confirmed(id));
    let mut varies: Vec<bool> = graph.block.value_ids().map(|id| !graph.is_constant(id)).collect();
    let mut found = Vec::new();
    for (step, op) in graph.steps.iter().zip(graph.ops()) {
        let reads_data = op.inputs.iter().any(|id| varies[id.index()]);
        op.outputs.iter().for_each(|id| varies[id.index()] = reads_data);
        if reads_data && op.outputs.iter().any(|id| unconfirmed[id.index()]) {
            found.push((graph.origin(step.op), op));
        }
    }
    found
}

/// Vela folds these into the addresses of a neighbour.
fn moves_data(kind: OpKind) -> bool {
    use OpKind::*;
    matches!(
        kind,
        Reshape | Identity | VariableRead | Slice | Pad | Concat | Transpose | Reverse | Tile
    )
}

/// The running sums of the writes' digests: of all the NPU's under `None`, and of each layer's.
#[derive(Default)]
struct Writes {
    sums: HashMap<Option<u64>, (u64, HashSet<u64>)>,
    of_kernels: HashSet<u64>,
}

impl Writes {
    fn add(&mut self, write: Written<'_>) {
        match write {
            Written::Npu { layer, values, element_size } => {
                let unused = 32 - 8 * element_size.min(4) as u32;
                let digest = digest(values.iter().map(|value| (value << unused >> unused).into()));
                for key in [None, Some(layer)] {
                    let (sum, earlier) =
                        self.sums.entry(key).or_insert_with(|| (0, [0].into_iter().collect()));
                    *sum = sum.wrapping_add(digest);
                    earlier.insert(*sum);
                }
            }
            // A kernel does not say what type it writes.
            Written::Cpu { bytes, .. } => {
                self.of_kernels.extend([1, 2, 4, 8].map(|width| digest_of_bytes(bytes, width)));
            }
        }
    }

    fn contain(&self, digest: u64) -> bool {
        let has_run = |(_, sums): &(u64, HashSet<u64>)| {
            sums.iter().any(|start| sums.contains(&start.wrapping_add(digest)))
        };
        self.of_kernels.contains(&digest) || self.sums.values().any(has_run)
    }
}

fn digest_of_bytes(bytes: &[u8], width: usize) -> u64 {
    digest(bytes.chunks_exact(width).map(|cell| LittleEndian::read_int(cell, width)))
}

fn digest(values: impl Iterator<Item = i64>) -> u64 {
    let hash = |value: i64| fastrand::Rng::with_seed(value as u64).u64(..);
    values.map(hash).fold(0, u64::wrapping_add)
}
