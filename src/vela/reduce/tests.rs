//! Reduction against made-up faults, for which a predicate stands in for Vela.

use super::*;
use crate::generate;
use crate::ir::{OpId, OpKind, Wiring};

/// Whether a CLAMP reads the RESCALE of a CONV2D.
fn has_pattern(block: &Block<'_>) -> bool {
    let wiring = Wiring::of(block);
    let before =
        |op: OpId, kind| wiring.producer(block[op].inputs[0]).filter(|&op| block[op].kind == kind);
    let mut clamps = block.op_ids().filter(|&op| block[op].kind == OpKind::Clamp);
    clamps.any(|op| before(op, OpKind::Rescale).and_then(|op| before(op, OpKind::Conv2d)).is_some())
}

fn reduced(model: &Model<'_>, fails: impl Fn(&Block<'_>) -> bool) -> Result<Reduced, Error> {
    let mut vela = |model: &Model<'_>| Ok(fails(model.main().unwrap()).then_some(Failure::Crash));
    reduce_with(model, Some(Npu::default()), &mut vela)
}

#[test]
fn a_deep_network_comes_down_to_its_fault_without_its_weights() {
    let is_deep = |model: &Model<'_>| {
        model.main().is_some_and(|block| cuts::operator_count(block) >= 60 && has_pattern(block))
    };
    let model = (0..).map(generate::network).find(is_deep).unwrap();
    let small = reduced(&model, has_pattern).unwrap();
    assert_eq!((small.operators[1], small.original_constants), (3, 0));
    assert!(small.runs < 60, "{}", small.runs);
    assert!(check::check(&small.model, &check::Options::new(Target::Tosa)).passed());

    let block = small.model.main().unwrap();
    let convolution = block.op_ids().find(|&op| block[op].kind == OpKind::Conv2d).unwrap();
    let weights = &block.view(convolution).input(1).data;
    assert!(model.main().unwrap().values.iter().all(|value| value.data != *weights));
}

#[test]
fn a_constant_that_the_fault_needs_is_counted() {
    let text = "%a: i32[3] = add %secret: i32[3], i32[3](5, 600, 70) loc \"/home/me\"\n\
                %b: i32[3] = sub %a, i32[3](1, 2, 30)\n%y: i32[3] = abs %b\noutput %y";
    let has_numbers =
        |block: &Block<'_>| block.values.iter().any(|value| value.ints().eq([5, 600, 70]));
    let small = reduced(&Model::from_text(text).unwrap(), has_numbers).unwrap();
    assert_eq!((small.operators, small.original_constants), ([3, 1], 1));
    let text = small.model.to_text().unwrap();
    assert!(!text.contains("secret") && !text.contains("home"), "{text}");
}

#[test]
fn a_model_that_vela_gets_right_is_refused() {
    assert!(matches!(reduced(&generate::network(0), |_| false), Err(Error::NoFault)));
}
