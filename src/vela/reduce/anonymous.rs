//! Takes out of a graph what its owner may not want to publish.

use fastrand::Rng;

use crate::ir::{Block, DType, OpKind, ValueId};

/// Made-up elements repeat after this many. It is a prime, so that rows and filters still differ.
const PERIOD: usize = 61;

/// `block` with `x0`, `y0` and `t0` for its inputs, outputs and other tensors.
pub(super) fn renamed(block: &Block<'static>) -> Block<'static> {
    let mut block = Block { name: "main".into(), ..block.clone() };
    let others: Vec<ValueId> = block.value_ids().collect();
    for (prefix, values) in
        [('t', others), ('y', block.outputs.clone()), ('x', block.inputs.clone())]
    {
        for (number, value) in values.into_iter().enumerate() {
            block[value].name = format!("{prefix}{number}").into();
        }
    }
    block
}

/// The constants that training may have set. Equal ones are grouped, since Vela shares them.
pub(super) fn learnt_constants(block: &Block<'_>) -> Vec<Vec<ValueId>> {
    let mut groups: Vec<Vec<ValueId>> = Vec::new();
    for op in &block.ops {
        for (index, &id) in op.inputs.iter().enumerate() {
            let value = &block[id];
            let is_filter = matches!(index, 1 | 2)
                && op.attr.acc_type().is_some()
                && op.kind != OpKind::AvgPool2d;
            let mut elements = value.ints();
            let first = elements.next();
            // A single number is a parameter, such as a zero point or a shift.
            let is_learnt =
                elements.any(|element| Some(element) != first) || is_filter && first != Some(0);
            if !value.is_constant() || value.dtype == DType::Shape || !is_learnt {
                continue;
            }
            let is_equal = |other: ValueId| {
                block[other].dtype == value.dtype && block[other].ints().eq(value.ints())
            };
            match groups.iter_mut().find(|group| is_equal(group[0])) {
                Some(group) if group.contains(&id) => {}
                Some(group) => group.push(id),
                None => groups.push(vec![id]),
            }
        }
    }
    groups
}

/// `block` with other numbers, in about the same range, for each of `groups`.
pub(super) fn made_up(
    block: &Block<'static>,
    groups: &[Vec<ValueId>],
    seed: u64,
) -> Block<'static> {
    let (mut rng, mut result) = (Rng::with_seed(seed), block.clone());
    for group in groups {
        let value = &block[group[0]];
        let (least, greatest) = (value.ints().min().unwrap_or(0), value.ints().max().unwrap_or(0));
        let count = value.ints().len();
        let mut draw = || match value.dtype {
            // These are bit patterns. Any below the exponent's top bit is a small finite number.
            dtype if dtype.is_float() => rng.i64(0..1 << (dtype.bits() - 2)),
            _ if least == greatest => rng.i64(least.min(0)..=greatest.max(0)),
            _ => rng.i64(least..=greatest),
        };
        let pattern: Vec<i64> = (0..PERIOD).map(|_| draw()).collect();
        let element = |index: usize| match (value.dtype, count) {
            // TOSA leaves a table undefined where it is too steep.
            (DType::I16, 513) => least + (greatest - least) * index as i64 / 512,
            _ => pattern[index % PERIOD],
        };
        for &id in group {
            result[id] = block[id].clone().with_ints((0..count).map(element));
        }
    }
    result
}
