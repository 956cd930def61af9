mod firmware;

use super::*;
use crate::interp::Scalar;

fn compare_with(options: &Options, before: &str, after: &str) -> Outcome {
    let texts = [before, after].map(|it| format!("{it}\noutput %y"));
    let [before, after] = texts.each_ref().map(|it| Model::from_text(it).unwrap());
    verify(&before, &after, options)
}

fn quick() -> Options {
    Options { trials: Some(40), sweep_work: 1 << 21, ..Options::default() }
}

fn compare(before: &str, after: &str) -> Outcome {
    compare_with(&quick(), before, after)
}

/// Whatever the seed: a fault that only a lucky seed finds is as good as missed.
#[track_caller]
fn caught(before: &str, after: &str) -> Box<Mismatch> {
    let found =
        (0..8).map(|seed| match compare_with(&Options { seed, ..quick() }, before, after) {
            Outcome::Mismatch(mismatch) => mismatch,
            other => panic!("seed {seed}: {other}"),
        });
    found.reduce(|first, _| first).unwrap()
}

#[track_caller]
fn coverage(before: &str, after: &str) -> Coverage {
    match compare(before, after) {
        Outcome::Equal(coverage) => coverage,
        other => panic!("{other}"),
    }
}

#[test]
fn catches_a_saturating_cast_in_place_of_a_wrapping_one() {
    caught(
        "%y: i8[4] = cast %x: i32[4]",
        "%y: i8[4] = rescale %x: i32[4], i16[1](16384), i8[1](14), i32[1](0), i8[1](0) \
         {scale32 = false}",
    );
}

#[test]
fn catches_greater_done_by_a_subtraction_that_overflows() {
    let mismatch = caught(
        "%y: bool[4] = greater %a: i32[4], %b: i32[4]",
        "%d: i32[4] = sub %a: i32[4], %b: i32[4]
         %y: bool[4] = greater %d, i32[1](0)",
    );
    assert!(matches!(mismatch.cause, Cause::Undefined(fault) if fault.operator == "SUB"));
}

#[test]
fn catches_a_rounding_shift_in_place_of_a_truncating_one() {
    let shift = |round| {
        format!("%y: i32[4] = arithmetic_right_shift %x: i32[4], %n: i32[4] {{round = {round}}}")
    };
    caught(&shift(false), &shift(true));
}

#[test]
fn catches_a_threshold_that_is_off_by_one() {
    let above = |kind| format!("%y: bool[16] = {kind} %x: i32[16], i32[1](1234567)");
    caught(&above("greater"), &above("greater_equal"));
}

#[test]
fn catches_float_to_bool_through_int8() {
    caught("%y: bool[4] = cast %x: f32[4]", "%i: i8[4] = cast %x: f32[4]\n%y: bool[4] = cast %i");
}

#[test]
fn names_the_first_tensor_that_differs_and_its_inputs_show_it_again() {
    let graph = |max| {
        format!(
            "%c: i8[2] = clamp %x: i8[2] {{min_val = 0, max_val = {max}}}\n%y: i16[2] = cast %c"
        )
    };
    let mismatch = caught(&graph(5), &graph(6));
    let Cause::Values { output, first } = &mismatch.cause else { panic!("{mismatch}") };
    assert_eq!((&*output.tensor, &*first.tensor), ("y", "c"));
    assert_eq!((first.before, first.after), (Scalar::Int(5), Scalar::Int(6)));
    let again = Options { inputs: mismatch.inputs.clone(), ..quick() };
    assert_eq!(
        compare_with(&again, &graph(5), &graph(6)).to_string(),
        format!("mismatch: {mismatch}")
    );
}

#[test]
fn small_domains_are_exhausted_and_large_ones_are_not() {
    let negated = "%y: i8[1024] = bitwise_not %x: i8[1024]";
    assert!(coverage(negated, "%y: i8[1024] = bitwise_xor %x: i8[1024], i8[1](-1)").exhaustive);
    let summed = "%y: i32[1] = reduce_sum %x: i32[8] {axis = 0}";
    assert!(!coverage(summed, summed).exhaustive);
}

#[test]
fn a_sweep_finds_one_wrong_value() {
    let table = |wrong: i32| {
        let entries: Vec<_> = (0..256).map(|it| i32::from(it == wrong).to_string()).collect();
        format!("%y: i8[1] = table %x: i8[1], i8[256]({})", entries.join(","))
    };
    let options = Options { trials: Some(1), ..quick() };
    assert!(matches!(compare_with(&options, &table(-1), &table(201)), Outcome::Mismatch(_)));
}

#[test]
fn a_bool_port_compares_with_int8() {
    let flipped = "%y: i8[4] = bitwise_xor %x: i8[4], i8[1](1)";
    assert!(coverage("%y: bool[4] = logical_not %x: bool[4]", flipped).exhaustive);
    caught("%y: bool[4] = logical_not %x: bool[4]", "%y: i8[4] = bitwise_not %x: i8[4]");
}

#[test]
fn finds_valid_indices_shifts_and_divisors() {
    for graph in [
        "%i: i32[1,64] = reshape %ids: i32[64], shape(1,64)
         %y: i8[1,64,2] = gather %table: i8[1,300,2], %i",
        "%y: i8[1,40,1] = scatter %table: i8[1,40,1], %i: i32[1,32], %rows: i8[1,32,1]",
        "%y: i32[64] = logical_right_shift %x: i32[64], %n: i32[64]",
        "%y: i32[64] = intdiv %x: i32[64], %d: i32[64]",
    ] {
        assert_eq!(coverage(graph, graph).compared, 40, "{graph}");
    }
}

#[test]
fn undefined_inputs_are_counted_and_never_verify() {
    let doubled = "%y: i32[64] = add %x: i32[64], %x";
    assert!(coverage(doubled, doubled).discarded > 0);
    let never = "%zero: i32[1] = sub %x: i32[1], %x\n%y: i32[1] = intdiv %x, %zero";
    assert!(matches!(compare(never, never), Outcome::NotVerified(Obstacle::NeverDefined { .. })));
}

#[test]
fn wrapping_counts_only_when_forbidden() {
    let graph = "%y: i32[4] = mul %x: i32[4], %x, i8[1](0)";
    assert!(compare(graph, graph).is_equal());
    let strict = Options { forbid_wrapping: true, ..quick() };
    assert!(matches!(compare_with(&strict, graph, graph), Outcome::Mismatch(_)));
}

#[test]
fn different_ports_are_not_verified() {
    let outcome = compare("%y: i32[4] = abs %x: i32[4]", "%y: i32[4] = abs %z: i32[4]");
    assert!(matches!(outcome, Outcome::NotVerified(Obstacle::Ports(_))));
}

#[test]
fn an_int64_port_compares_with_int32() {
    coverage("%y: i64[4] = cast %x: i8[4]", "%y: i32[4] = cast %x: i8[4]");
    caught("%y: i64[4] = cast %x: i32[4]", "%y: i32[4] = bitwise_not %x: i32[4]");
}

#[test]
fn steers_to_the_zero_point_where_a_bias_leaves_no_room() {
    let graph = "%y: i32[1,8,8,1] = conv2d %x: i8[1,8,8,2], i8[1,1,1,2](100, -100), \
                 i32[1](2147483600), i8(77), i8(0)";
    assert_eq!(coverage(graph, graph).compared, 40);
}

#[test]
fn steers_round_a_gap_in_a_table() {
    let entries: Vec<_> = (0..513).map(|at| if at > 256 { "32767" } else { "-32768" }).collect();
    let graph = format!(
        "%t: i32[4096] = table %x: i16[4096], i16[513]({})
         %y: i32[1] = reduce_max %t {{axis = 0}}",
        entries.join(",")
    );
    assert!(coverage(&graph, &graph).discarded < 10);
}

#[test]
fn a_fault_deep_in_a_delay_line_is_found_and_its_frames_show_it_again() {
    let delay = |limit: i32| {
        format!(
            "tensor %line: i8[5] {{variable = true}}
             %old: i8[5] = identity %line
             %oldest: i8[1] = slice %old, shape(0), shape(1)
             %y: i8[1] = clamp %oldest {{min_val = -{limit}, max_val = {limit}}}
             %rest: i8[4] = slice %old, shape(1), shape(4)
             %line = concat %rest, %x: i8[1] {{axis = 0}}"
        )
    };
    let mismatch = caught(&delay(1), &delay(0));
    assert!(mismatch.inference > 5, "{mismatch}");
    let again = Options { inputs: mismatch.inputs.clone(), ..quick() };
    let shown = compare_with(&again, &delay(1), &delay(0));
    assert_eq!(shown.to_string().lines().next(), Some(&*format!("mismatch: {mismatch}")));
}

#[test]
fn inner_tensors_that_differ_are_no_mismatch_by_themselves() {
    let graph = |limit: i32| {
        format!(
            "%t: i8[8] = clamp %x: i8[8] {{min_val = 0, max_val = {limit}}}
             %c: i8[8] = clamp %t {{min_val = 0, max_val = 5}}
             %y: i8[1] = reduce_max %c {{axis = 0}}"
        )
    };
    assert_eq!(coverage(&graph(10), &graph(20)).inner_difference.as_deref(), Some("t"));
}

#[test]
fn a_difference_inside_buys_a_longer_search() {
    // The changed bias shows only where the sum is one of a few values in tens of thousands.
    let graph = |bias: i32| {
        format!(
            "%sum: i32[1,1,1,1] = conv2d %x: i8[1,1,1,16], i8[1,1,1,16](37, -91, 12, 64, -5, ...), \
             i32[1]({bias}), i8(0), i8(0)
             %y: i8[1,1,1,1] = rescale %sum, i32(1073741824), i8(41), i32(0), i8(0)"
        )
    };
    for seed in 0..8 {
        let outcome = compare_with(&Options { seed, ..Options::default() }, &graph(7), &graph(8));
        assert!(matches!(outcome, Outcome::Mismatch(_)), "seed {seed}: {outcome}");
    }
}

#[test]
fn an_output_that_is_an_input_may_get_a_name_of_its_own() {
    let before = Model::from_text("input %x: i8[4]\noutput %x").unwrap();
    let after = Model::from_text("%x_out: i8[4] = identity %x: i8[4]\noutput %x_out").unwrap();
    assert!(verify(&before, &after, &quick()).is_equal());
}
