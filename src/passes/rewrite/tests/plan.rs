//! The plan against what a rewrite then does.

use super::{emulating, model};
use crate::diag::Refusal;
use crate::generate::any_operator::{KINDS, RandomGraph};
use crate::ir::{DType, OpKind, Site};
use crate::rewrite::{Cost, Options, Step, plan, rewrite};

/// The steps of the operators that are no constants, in all blocks.
fn steps(text: &str, options: &Options) -> Vec<Step> {
    let model = model(text);
    let plan = plan(&model, options);
    let operators = plan.operators(&model).filter(|it| !it.operator.starts_with("CONST"));
    operators.map(|operator| operator.step.clone()).collect()
}

fn cost(step: &Step) -> Cost {
    let Step::Repaired { cost, .. } = step else { panic!("{step:?}") };
    *cost
}

#[test]
fn a_plan_refuses_nothing_exactly_when_the_rewrite_succeeds() {
    let mut outcomes = [0, 0];
    for seed in 0..150 {
        let mut graph = RandomGraph::new(seed);
        for _ in 0..3 {
            let kind = KINDS[graph.rng.usize(..KINDS.len())];
            graph.grow(kind);
        }
        let text = graph.text();
        for options in [Options::default(), emulating()] {
            let passes = steps(&text, &options).iter().all(|it| !matches!(it, Step::Refused(_)));
            assert_eq!(passes, rewrite(&model(&text), &options).is_ok(), "{text}");
            outcomes[usize::from(passes)] += 1;
        }
    }
    assert!(outcomes.iter().all(|&count| count > 50), "{outcomes:?}");
}

#[test]
fn a_large_repair_is_priced_each_time_as_it_would_be_emitted() {
    let text =
        "%q: i32[64] = intdiv %a: i32[64], %b: i32[64]\n%y: i32[64] = intdiv %b, %a\noutput %q, %y";
    let [first, second] = [0, 1].map(|at| cost(&steps(text, &emulating())[at]));
    assert_eq!(first, second);
    let before = model(text);
    let emitted = rewrite(&before, &emulating()).unwrap().changes[0].operators;
    assert_eq!(first.operators, emitted);
    assert!(first.cycles > 64 * emitted && first.sram >= 3 * 64 * 4, "{first:?}");
}

#[test]
fn a_gather_costs_its_one_hot_matrix() {
    let text = "%y: i8[1,128,8] = gather i8[1,30000,8](1, 2, ...), %i: i32[1,128]";
    let cost = cost(&steps(text, &emulating())[0]);
    assert!(cost.sram >= 128 * 30000 && cost.flash >= 30000 * 8, "{cost:?}");
}

#[test]
fn a_refusal_has_a_reason_and_spares_the_neighbours() {
    let text = "%f: f32[4] = cast %x: i8[4]
        %b: bool[4] = greater %f, f32(0.5)
        %n: bool[4] = reshape %b, shape(4)
        %y: i8[4] = select %n, %x, i8(3)";
    let steps = steps(text, &emulating());
    assert_eq!(
        steps[..3],
        [Step::Refused(Refusal::Float), Step::Refused(Refusal::Float), Step::Native]
    );
    assert!(cost(&steps[3]).operators > 0);
    let cast = "%y: i8[4] = cast %x: i32[4]";
    assert_eq!(self::steps(cast, &Options::default()), [Step::Refused(Refusal::NotEmulated)]);
    let invalid = "%y: i8[4] = add %x: i8[4], %x";
    assert_eq!(self::steps(invalid, &emulating()), [Step::Refused(Refusal::Invalid)]);
}

#[test]
fn int48_sums_and_their_rescale_go_together() {
    let sums = "%s: i48[1,1,1,1] = conv2d %x: i16[1,1,1,1], i8[1,1,1,1](1), i48(7), i16(0), i8(0) {acc_type = i48}
        %y: i16[1,1,1,1] = rescale %s, i16(16384), i8(20), i48(0), i16(0) {scale32 = false}";
    assert_eq!(steps(sums, &emulating()), [Step::Native, Step::Native]);
    let model = model(sums);
    let block = model.main_id().unwrap();
    let [conv, rescale] = [OpKind::Conv2d, OpKind::Rescale].map(|kind| Site {
        block,
        op: model[block].op_ids().find(|&op| model[block][op].kind == kind).unwrap(),
    });
    assert_eq!(plan(&model, &emulating()).partner(rescale), Some(conv));

    let refused = Step::Refused(Refusal::Unstorable { dtype: DType::I48 });
    assert_eq!(steps(&format!("{sums}\noutput %y, %s"), &emulating()), [refused.clone(), refused]);
}

#[test]
fn the_graphs_of_a_refused_loop_have_steps_of_their_own() {
    let text = r#"%y: i32[] = while_loop %n: i32[] {cond_graph = "c", body_graph = "b"}
        output %y
        region "c"
        input %i: i32[]
        %go: bool[] = greater %i, i32[](0)
        output %go
        region "b"
        input %i: i32[]
        %j: i32[] = sub %i, i32[](1)
        output %j"#;
    assert!(matches!(
        steps(text, &emulating())[..],
        [
            Step::Refused(Refusal::Inexact { .. }),
            Step::Repaired { rule: "compare", .. },
            Step::Native
        ]
    ));
}

#[test]
fn a_refused_comparison_does_not_hide_the_ranges_of_other_operators() {
    let text = "%b: bool[4] = greater %f: f32[4], f32(0.5)
        %w: i32[4] = cast %x: i8[4]
        %y: i32[4] = mul %w, %w, i8(0)
        output %b, %y";
    assert_eq!(steps(text, &emulating())[1..], [Step::Native, Step::Native]);
}
