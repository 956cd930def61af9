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
