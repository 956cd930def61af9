//! A back end without faults, which takes more than Vela.

use std::sync::Arc;

use crate::ir::{Model, OpKind, OpView};
use crate::rewrite::{Options, Step, plan, rewrite};
use crate::target::backend::Backend;
use crate::target::{self, Accelerator};
use crate::verify;

/// It also has REVERSE on any axis and of any type, and wants one rewrite of the optimizer's.
struct Reversing;

impl Backend for Reversing {
    fn accelerator(&self) -> Accelerator {
        Accelerator::default()
    }

    fn is_native(&self, op: OpView<'_>) -> bool {
        op.kind == OpKind::Reverse || target::is_within_limits(op)
    }

    fn wants(&self, rewrite: &str) -> bool {
        rewrite == "reuse"
    }
}

fn options() -> Options {
    Options::for_backend(Arc::new(Reversing))
}

#[test]
fn what_it_takes_is_left_alone() {
    let model = Model::from_text(
        "%y: i32[2,8] = reverse %x: i32[2,8] {axis = 1}
         %z: i32[9,9,40,2,2,2] = add %a: i32[9,1,40,2,2,2], %b: i32[1,9,40,2,2,2]
         output %y, %z",
    )
    .unwrap();
    let result = rewrite(&model, &options()).unwrap();
    assert_eq!((result.changes.len(), result.report.findings.len()), (0, 0), "{result}");
    assert!(plan(&model, &options()).operators(&model).all(|it| *it.step == Step::Native));
    let for_vela = Options { emulate: true, ..Options::default() };
    assert_eq!(rewrite(&model, &for_vela).unwrap().changes.len(), 2);
}

#[test]
fn all_else_is_repaired_or_an_error() {
    let text =
        "%y: i32[8] = arithmetic_right_shift %x: i32[8], i32[1](3) {round = false}\noutput %y";
    let model = Model::from_text(text).unwrap();
    let result = rewrite(&model, &options()).unwrap();
    assert_eq!(result.changes[0].rule, "right-shift");
    assert!(verify::verify(&model, &result.model, &verify::Options::default()).is_equal());
    let rejected = rewrite(&model, &Options { emulate: false, ..options() }).unwrap_err();
    assert_eq!(rejected.report.findings[0].code, "U003");
}

#[test]
fn a_product_that_can_wrap_is_cured() {
    let model =
        Model::from_text("%y: i32[8] = mul %a: i32[8], %b: i32[8], i8(0)\noutput %y").unwrap();
    let result = rewrite(&model, &options()).unwrap();
    assert_eq!(result.changes[0].rule, "wrapping-mul");
    let exact = verify::Options { forbid_wrapping: true, ..verify::Options::default() };
    assert!(verify::verify(&model, &result.model, &exact).is_equal());
}

#[test]
fn the_optimizer_tries_only_what_it_wants() {
    let model = Model::from_text(
        "%a: i32[1,64,64,1] = abs %x: i32[1,64,64,1]
         %b: i32[1,64,64,1] = abs %x
         %y: i32[1,64,64,1] = maximum %a, %b
         output %y",
    )
    .unwrap();
    let result = rewrite(&model, &Options { optimize: true, ..options() }).unwrap();
    let names: Vec<_> = result.optimizations.iter().map(|it| it.rule).collect();
    assert_eq!(names, ["reuse"]);
}
