//! What a plain rewrite does with casts.

use super::{kinds, model, rejection};
use crate::check::{self, Target};
use crate::diag::Fix;
use crate::ir::DType::*;
use crate::ir::OpKind::{self, Cast, Equal, Identity, LogicalNot};
use crate::rewrite::{Options, rewrite};
use crate::verify::verify;

fn for_tosa() -> Options {
    let mut options = Options { check: check::Options::new(Target::Tosa), ..Options::default() };
    options.check.strict = true;
    options
}

/// The operators that a plain rewrite leaves, once it has been seen to compute the same.
fn rewritten(text: &str, options: &Options) -> Vec<OpKind> {
    let before = model(text);
    let after = rewrite(&before, options).unwrap_or_else(|it| panic!("{it}\n{text}")).model;
    let outcome = verify(&before, &after, &Default::default());
    assert!(outcome.is_equal(), "{outcome}\n{text}");
    kinds(&after)
}

#[test]
fn every_pair_of_types_gets_a_legal_and_exact_route() {
    let types = [Bool, I8, I16, I32, F8E4M3, F8E5M2, F16, Bf16, F32];
    for (from, to) in types.into_iter().flat_map(|from| types.map(|to| (from, to))) {
        let steps = rewritten(&format!("%y: {to}[2] = cast %x: {from}[2]"), &for_tosa());
        assert_eq!(steps == [Identity], from == to);
        assert!(steps.len() <= 3, "{from} -> {to}: {steps:?}");
    }
}

#[test]
fn a_float_goes_to_bool_by_comparison_and_back_through_int8() {
    let text = "%b: bool[4] = cast %x: f32[4]\n%y: f32[4] = cast %b";
    assert_eq!(rewritten(text, &for_tosa()), [Equal, LogicalNot, Cast, Cast]);
}

#[test]
fn casts_are_spliced_inside_control_flow() {
    let text = r#"%y: bool[2] = cond_if %c: bool[], %x: f32[2] {then_graph = "t", else_graph = "e"}
        output %y
        region "t"
        input %p: f32[2]
        %r: bool[2] = cast %p
        output %r
        region "e"
        input %p: f32[2]
        %q: f32[2] = cast %p
        %r: bool[2] = greater %q, f32(1.0)
        output %r"#;
    assert_eq!(rewritten(text, &for_tosa()), [OpKind::CondIf, Equal, LogicalNot, OpKind::Greater]);
}

#[test]
fn a_chain_is_shortened_only_to_remove_an_illegal_cast() {
    let plain = Options::default();
    assert_eq!(rewritten("%w: i32[2] = cast %x: i8[2]\n%y: i16[2] = cast %w", &plain), [Cast]);
    assert_eq!(rewritten("%w: i32[2] = cast %x: i8[2]\n%y: i8[2] = cast %w", &plain), [Identity]);
    assert_eq!(
        rewritten("%w: i16[2] = cast %x: i8[2]\n%y: i32[2] = cast %w", &plain),
        [Cast, Cast]
    );
    assert_eq!(rewritten("%w: i16[2] = cast %x: i8[2]\n%y: i8[2] = cast %w", &plain), [Cast, Cast]);
    // The first cast loses bits, and a float would saturate where an integer wraps.
    rejection("%w: i8[2] = cast %x: i32[2]\n%y: i32[2] = cast %w", &plain);
    rejection("%w: f32[2] = cast %x: i16[2]\n%y: i8[2] = cast %w", &plain);
}

#[test]
fn a_folded_bool_is_0_or_1() {
    let before = model("%b: bool[4] = cast i32[4](0, 2, -1, 256)\n%y: i8[4] = cast %b");
    let after = rewrite(&before, &Options::default()).unwrap().model;
    let block = after.main().unwrap();
    assert!(block[block.outputs[0]].ints().eq([0, 1, 1, 1]));
}

#[test]
fn casts_from_int32_and_bool_casts_are_rejected_together() {
    let text = "%a: i8[2] = cast %x: i32[2]\n%s: i8[2] = cast %a\n%b: bool[2] = cast %s\n%y: i16[2] = cast %b";
    let report = rejection(text, &Options::default()).report;
    let mut codes: Vec<_> = report.findings.iter().map(|it| (it.code, it.fix)).collect();
    codes.dedup();
    assert_eq!(codes, [("U005", Some(Fix::Emulate)), ("U101", Some(Fix::Emulate))]);
}
