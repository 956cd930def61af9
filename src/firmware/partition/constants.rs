//! Computes ahead of time what depends on no input.

use std::borrow::Cow;

use crate::cpu::{self, Kernel, Place};
use crate::edit::{Editor, Sink, extract, tidy};
use crate::interp::{self, Interpreter};
use crate::ir::{Block, BlockId, DType, Model, OpId, OpKind, OpView, Value, Wiring};

/// A result may be this much larger than its operands. Beyond that, flash is spared.
const SLACK_BYTES: u64 = 1024;
/// The NPU has no floats, so a float constant that is not folded costs SRAM and CPU time.
const MAX_FLOAT_BYTES: u64 = 64 << 20;
/// No operator that takes longer is folded, so that a build does not stall.
const MAX_CYCLES: u64 = 1 << 30;
/// A loop's counter is no larger.
const COUNTER_BYTES: u64 = 64;
const MAX_TRIPS: u64 = 100_000;

/// Replaces each operator whose operands are all constant by its result.
pub(in crate::firmware) fn fold(model: &mut Model<'_>) {
    for block in model.regions.iter_mut().flat_map(|region| &mut region.blocks) {
        let wiring = Wiring::of(block);
        // The NPU widens an operand of these as it reads it, so that is better left narrow.
        let is_read_narrow = |&id: &OpId| {
            use OpKind::*;
            let readers = || wiring.consumers(block[id].outputs[0]).iter();
            block[id].kind == Rescale
                && matches!(block.view(id).input(0).dtype, DType::I8 | DType::I16)
                && block.view(id).output().dtype == DType::I32
                && readers()
                    .all(|&it| matches!(block[it].kind, Add | Sub | Mul | Maximum | Minimum))
        };
        let order: Vec<OpId> =
            wiring.order().iter().copied().filter(|id| !is_read_narrow(id)).collect();
        let mut graph = Editor::of_block(std::mem::take(block));
        for id in order {
            let op = graph.block().view(id);
            if !graph.is_live(id) || !is_worth_folding(op) {
                continue;
            }
            let results = match op.output_values().any(|result| result.dtype.is_float()) {
                true => interpret(graph.block(), id),
                false => evaluate(op, |index| Some(cpu::stored(op.input(index)))),
            };
            let Some(results) = results else { continue };
            graph.at(id);
            for (old, data) in graph.results(id).to_vec().into_iter().zip(results) {
                let (dtype, dims) = graph.type_of(old);
                let new =
                    graph.literal(Value { data: data.into(), ..Value::tensor("", dtype, &dims) });
                graph.replace_uses(old, new);
            }
        }
        *block = graph.finish_block();
    }
}

fn is_worth_folding(op: OpView<'_>) -> bool {
    let bytes = |value: &Value<'_>| value.byte_len().unwrap_or(u64::MAX);
    let read = op.input_values().map(bytes).fold(SLACK_BYTES, u64::saturating_add);
    let most = if op.output_values().any(|result| result.dtype.is_float()) {
        MAX_FLOAT_BYTES
    } else {
        read
    };
    // A file packs these two types otherwise than memory does.
    let fits = |result: &Value<'_>| {
        bytes(result) <= most && !matches!(result.dtype, DType::I4 | DType::I48)
    };
    !op.inputs.is_empty()
        && op.input_values().all(Value::is_constant)
        && op.output_values().all(fits)
}

/// The results of a float operator on constants. A kernel's could differ in the last bits, and
/// verification can allow for that only in what the firmware computes as it runs.
fn interpret(block: &Block<'_>, id: OpId) -> Option<Vec<Vec<u8>>> {
    brief_kernel(block.view(id))?;
    let mut alone = extract(block, [id], |value| block[id].outputs.contains(&value)).block;
    tidy(&mut alone);
    let model = Model::of_block(alone);
    let results = Interpreter::new(&model, &interp::Options::default()).ok()?.run(&[]).ok()?;
    Some(results.iter().map(|result| result.to_le_bytes(result.dtype())).collect())
}

fn brief_kernel(op: OpView<'_>) -> Option<Kernel> {
    Kernel::of(op).ok().filter(|kernel| kernel.work() <= MAX_CYCLES)
}

/// The results of `op`, if it has a kernel and `operand` knows all that this reads.
fn evaluate<'d>(
    op: OpView<'_>,
    operand: impl Fn(usize) -> Option<Cow<'d, [u8]>>,
) -> Option<Vec<Vec<u8>>> {
    let kernel = brief_kernel(op)?;
    let (mut constants, mut places) = (Vec::new(), Vec::new());
    for &index in kernel.operands() {
        constants.resize(constants.len().next_multiple_of(8), 0);
        places.push(Place::Weights(constants.len() as u64));
        constants.extend_from_slice(&operand(index)?);
    }
    let (mut ranges, mut end) = (Vec::new(), 0);
    for result in op.output_values() {
        let size = cpu::stored_size(result)? as usize;
        ranges.push(end..end + size);
        end = (end + size).next_multiple_of(8);
    }
    let offsets: Vec<u64> = ranges.iter().map(|range| range.start as u64).collect();
    let mut scratch = vec![0; end];
    kernel.run(&mut scratch, &constants, &places, &offsets).ok()?;
    Some(ranges.into_iter().map(|range| scratch[range].to_vec()).collect())
}

type Known = Vec<Option<Vec<u8>>>;

/// How often the body of the WHILE_LOOP `op` runs, if constants alone decide that.
pub(in crate::firmware) fn trip_count(
    model: &Model<'_>,
    op: OpView<'_>,
    [condition, body]: [BlockId; 2],
) -> Option<u64> {
    let [condition, body] = [condition, body].map(|id| (&model[id], Wiring::of(&model[id])));
    let mut state: Known = op.input_values().map(small_constant).collect();
    for trips in 0..=MAX_TRIPS {
        if propagate(condition.0, &condition.1, state.clone()).first()?.as_ref()?[..] == [0] {
            return Some(trips);
        }
        state = propagate(body.0, &body.1, state);
    }
    None
}

fn is_small(value: &Value<'_>) -> bool {
    value.byte_len().is_some_and(|bytes| bytes <= COUNTER_BYTES)
}

fn small_constant(value: &Value<'_>) -> Option<Vec<u8>> {
    (value.is_constant() && is_small(value)).then(|| cpu::stored(value).into_owned())
}

/// The outputs of `block` that follow from the known `inputs`.
fn propagate(block: &Block<'_>, wiring: &Wiring, inputs: Known) -> Known {
    let mut known: Known = block.values.iter().map(small_constant).collect();
    block.inputs.iter().zip(inputs).for_each(|(id, data)| known[id.index()] = data);
    for op in wiring.order().iter().map(|&op| block.view(op)) {
        let is_known = op.inputs.iter().all(|id| known[id.index()].is_some());
        if op.kind != OpKind::Const && is_known && op.output_values().all(is_small) {
            let operand = |index: usize| known[op.inputs[index].index()].as_deref().map(Cow::from);
            let results = evaluate(op, operand).unwrap_or_default();
            op.outputs.iter().zip(results).for_each(|(id, data)| known[id.index()] = Some(data));
        }
    }
    block.outputs.iter().map(|id| known[id.index()].clone()).collect()
}
