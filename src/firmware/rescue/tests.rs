//! The search against made-up faults, for which a predicate stands in for Vela.

use super::*;
use crate::ir::{Block, OpKind, Wiring};
use crate::verify;

/// `pairs` times ABS then CLZ, with other operators between the pairs.
fn chain(pairs: usize) -> Model<'static> {
    let pair = |n: usize| {
        format!(
            "%a{n}: i32[2,3] = abs %x{n}\n%c{n}: i32[2,3] = clz %a{n}\n\
             %s{n}: i32[2,3] = sub %c{n}, i32[1,1](7)\n\
             %x{}: i32[2,3] = maximum %s{n}, i32[1,1](-{n})\n",
            n + 1
        )
    };
    let text = format!("input %x0: i32[2,3]\n{}output %x{pairs}", (0..pairs).map(pair).join(""));
    let mut model = Model::from_text(&text).unwrap().detached();
    model.mark_origins();
    model
}

/// The first CLZ that reads an ABS directly.
fn fused(block: &Block<'_>) -> Option<OpId> {
    let wiring = Wiring::of(block);
    block.op_ids().filter(|&op| block[op].kind == OpKind::Clz).find(|&op| {
        wiring.producer(block[op].inputs[0]).is_some_and(|first| block[first].kind == OpKind::Abs)
    })
}

/// The cured model, the line and the number of runs.
fn rescue(
    model: &Model<'_>,
    vela: impl Fn(&Block<'_>) -> Option<Failure>,
) -> (Result<Rescued<Model<'static>>, Option<Site>>, usize) {
    let mut runs = 0;
    let mut attempt = |model: &Model<'_>| {
        runs += 1;
        let built = (model.clone().detached(), model.operator_count() as u64);
        vela(model.main().unwrap()).map_or(Ok(built), Err)
    };
    let first = vela(model.main().unwrap()).expect("the model fails");
    let outcome = search(model, &Npu::default(), first, &mut attempt);
    if let Ok(rescued) = &outcome {
        let options = verify::Options { trials: Some(4), ..verify::Options::default() };
        assert!(verify::verify(model, &rescued.built, &options).is_equal());
    }
    (outcome, runs)
}

fn copies(model: &Model<'_>) -> usize {
    model.main().unwrap().ops.iter().filter(|op| op.kind == OpKind::Tile).count()
}

#[test]
fn a_wrong_operator_gets_one_copy() {
    let wrong =
        |block: &Block<'_>| fused(block).map(|op| Failure::Wrong { site: block[op].origin });
    let rescued = rescue(&chain(1), wrong).0.ok().unwrap();
    assert_eq!(copies(&rescued.built), 1);
    assert_eq!(
        rescued.line,
        "Vela gave a wrong command stream; cured by a copy of the result at ABS %a0, found in 3 runs"
    );
}

#[test]
fn a_crash_that_recurs_in_every_layer_takes_few_runs() {
    let (outcome, runs) = rescue(&chain(200), |block| fused(block).map(|_| Failure::Crash));
    assert_eq!(copies(&outcome.ok().unwrap().built), 200);
    assert!(runs < 48, "{runs}");
}

#[test]
fn copies_that_help_only_together_are_found() {
    let needs_two = |block: &Block<'_>| {
        let wiring = Wiring::of(block);
        let is_copied = |kind| {
            let mut ops = block.ops.iter().filter(|op| op.kind == kind);
            ops.any(|op| {
                wiring.producer(op.inputs[0]).is_some_and(|op| block[op].kind == OpKind::Tile)
            })
        };
        (!is_copied(OpKind::Clz) || !is_copied(OpKind::Maximum)).then_some(Failure::Crash)
    };
    let (outcome, runs) = rescue(&chain(3), needs_two);
    assert_eq!(copies(&outcome.ok().unwrap().built), 2);
    assert!(runs <= MAX_RUNS);
}

#[test]
fn a_fault_without_a_cure_is_blamed_on_its_operator() {
    let model = chain(50);
    let block = model.main().unwrap();
    let culprit = block.ops.iter().filter(|op| op.kind == OpKind::Sub).nth(31).unwrap().origin;
    let has_culprit = |block: &Block<'_>| block.ops.iter().any(|op| op.origin == culprit);
    let (outcome, runs) = rescue(&model, |block| has_culprit(block).then_some(Failure::Crash));
    assert_eq!(outcome.err(), Some(culprit));
    assert!(runs <= MAX_RUNS);
}

#[test]
fn every_change_is_exact() {
    let text = "%w: i8[2,2] = transpose i8[2,2](1, 2, 3, 4) {perms = [1, 0]}
        %a: i32[1,3,3,3] = conv2d %x: i8[1,3,3,2], i8[3,2,2,2](9, -7, 3, 100, -5, ...), \
            i32[3](1, 20, 300), i8(6), i8(0) {pad = [1, 0, 0, 1]}
        %b: i32[1,3,3,3] = arithmetic_right_shift %a, i32[1,1,1,1](3) {round = false}
        output %b, %w";
    let model = Model::from_text(text).unwrap();
    let draft = Draft::of(&model, Npu::default()).unwrap();
    let mut seen = Vec::new();
    for op in draft.block.op_ids().filter(|&op| !draft.block[op].inputs.is_empty()) {
        for change in Change::all_at(&draft.block, op, Npu::default()) {
            let changed = draft.spell(&[Step { op, change }], None);
            let options = verify::Options { trials: Some(4), ..verify::Options::default() };
            assert!(
                changed != model && verify::verify(&model, &changed, &options).is_equal(),
                "{change}"
            );
            seen.push(change);
        }
    }
    for change in
        [Change::Fold, Change::PadFirst, Change::Split { axis: 3, count: 2 }, Change::Emulate]
    {
        assert!(seen.contains(&change), "{change}");
    }
}
