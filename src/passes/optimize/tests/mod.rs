mod layers;
mod random;

use super::*;
use crate::ir::DType;
use crate::target::Npu;
use crate::verify;
use crate::{check, faults, target};

/// Runs both stages, and then the cures, as `rewrite` does.
fn improved<'a>(model: &Model<'a>) -> (Model<'a>, Vec<&'static str>) {
    let (mut model, npu, mut changes) = (model.clone(), Npu::default(), Vec::new());
    model.mark_origins();
    for stage in [Stage::BeforeLegalizing, Stage::AfterLegalizing] {
        improve(&mut model, &npu.into(), stage, &mut changes);
    }
    if let Some(main) = model.main_id().filter(|_| !changes.is_empty()) {
        model[main] = faults::cure(std::mem::take(&mut model[main]), &npu, &[]).block;
    }
    (model, changes.iter().map(|change| change.name).collect())
}

/// Optimizes `text`, asserts all that `improve` promises, and returns the result.
fn optimized(text: &str) -> (Model<'_>, Vec<&'static str>) {
    let before = Model::from_text(text).unwrap_or_else(|error| panic!("{error}\n{text}"));
    let (after, names) = improved(&before);
    let story = || format!("{names:?}\n{}\n{}", before.to_brief_text(), after.to_brief_text());
    if names.is_empty() {
        assert_eq!(after.to_brief_text(), before.to_brief_text(), "changed without saying so");
        return (after, names);
    }
    let outcome = verify::verify(&before, &after, &quick());
    assert!(outcome.is_equal(), "{outcome}\n{}", story());
    let errors = |model| {
        let findings = check::check(model, &check::Options::default()).findings.into_iter();
        let errors = findings.filter(|finding| finding.severity == crate::diag::Severity::Error);
        errors.map(|finding| finding.code).collect::<Vec<_>>()
    };
    let (known, found) = (errors(&before), errors(&after));
    // A graph that is still to be repaired may be left with other things to repair.
    assert!(found.is_empty() || !known.is_empty(), "{found:?} {}", story());
    assert!(doubtful(&after) <= doubtful(&before), "{}", story());
    assert!(improved(&before).0 == after, "not deterministic: {}", story());
    let mut computed = after.main().unwrap().ops.iter().filter(|op| !op.inputs.is_empty());
    assert!(computed.all(|op| op.origin.is_some()), "an origin is lost: {}", story());
    (after, names)
}

/// Enough to try every pair of int8 operands.
fn quick() -> verify::Options {
    verify::Options {
        trials: Some(3),
        sweep_work: 1 << 21,
        forbid_wrapping: true,
        ..Default::default()
    }
}

fn doubtful(model: &Model<'_>) -> usize {
    let block = model.main().unwrap();
    block.op_ids().filter(|&op| !target::is_native(block.view(op))).count()
}

const CARRIER: &str = "rescale rescale maximum rescale ";

/// The operators that are left, without constants, RESHAPEs and what only carries a copy.
fn left_of(text: &str, rewrite: &str) -> String {
    let (after, names) = optimized(text);
    assert!(names.contains(&rewrite), "{names:?}\n{}", after.to_brief_text());
    let ops = after.main().unwrap().ops.iter();
    let ops = ops.filter(|op| !op.inputs.is_empty() && op.kind != OpKind::Reshape);
    ops.map(|op| format!("{} ", op.kind)).collect::<String>().replace(CARRIER, "").trim_end().into()
}

/// The operands and attribute of a RESCALE, after its input.
fn by(multiplier: i64, shift: i64, input_zp: &str, output_zp: &str) -> String {
    let [input_zp, output_zp] = [input_zp, output_zp].map(|text| text.replace('(', "[1]("));
    format!(
        "i32[1]({multiplier}), i8[1]({shift}), {input_zp}, {output_zp} \
         {{scale32 = true, rounding_mode = double_round}}"
    )
}

fn entries(count: i64, entry: impl Fn(i64) -> i64) -> String {
    (0..count).map(|index| entry(index).to_string()).collect::<Vec<_>>().join(", ")
}

/// A residual ADD as the TFLite converter writes it.
fn residual(operator: &str, smaller: i64) -> String {
    format!(
        "%a1: i32[1,8,8,16] = rescale %a: i8[1,8,8,16], {}
         %a2: i32[1,8,8,16] = rescale %a1, {}
         %b1: i32[1,8,8,16] = rescale %b: i8[1,8,8,16], {}
         %sum: i32[1,8,8,16] = {operator} %a2, %b1
         %y: i8[1,8,8,16] = rescale %sum, {}
         output %y",
        by(1 << 30, 10, "i8(-128)", "i32(0)"),
        by(smaller, 33, "i32(0)", "i32(0)"),
        by(1 << 30, 11, "i8(4)", "i32(0)"),
        by(1_098_017_566, 49, "i32(0)", "i8(-100)"),
    )
}

#[test]
fn a_residual_add_or_sub_loses_its_int32_rescale() {
    for (operator, smaller) in [("add", 1_623_821_475), ("sub", 1_699_529_983)] {
        let text = residual(operator, smaller);
        assert_eq!(left_of(&text, "fuse-add"), format!("rescale rescale {operator} rescale"));
        assert_eq!(doubtful(&optimized(&text).0), 0);
    }
}

#[test]
fn a_threshold_chain_becomes_one_table() {
    let text = "%w: i32[1,8,8,16] = cast %x: i8[1,8,8,16]
         %square: i32[1,8,8,16] = mul %w, %w, i8[1](0)
         %over: i32[1,8,8,16] = sub %square, i32[1,1,1,1](900)
         %low: i32[1,8,8,16] = maximum %over, i32[1,1,1,1](0)
         %flag: i32[1,8,8,16] = minimum %low, i32[1,1,1,1](1)
         %y: i8[1,8,8,16] = cast %flag
         output %y";
    assert_eq!(left_of(text, "table"), "table");
}

#[test]
fn an_int16_table_between_int8_tensors_becomes_an_int8_table() {
    let text = format!(
        "%wide: i16[64] = rescale %x: i8[64], {}
         %found: i32[64] = table %wide, i16[513]({})
         %y: i8[64] = rescale %found, {}
         output %y",
        by(1 << 30, 23, "i8(3)", "i16(0)"),
        entries(513, |index| (index - 256) * (index - 256) / 4),
        by(1 << 30, 42, "i32(0)", "i8(-128)"),
    );
    assert_eq!(left_of(&text, "table"), "table");
}

#[test]
fn the_exponential_of_a_softmax_becomes_narrow_tables() {
    let text = format!(
        "%peak: i8[1,1] = reduce_max %x: i8[1,12] {{axis = 1}}
         %a: i32[1,12] = rescale %x, {unit}
         %b: i32[1,1] = rescale %peak, {unit}
         %below: i32[1,12] = sub %a, %b
         %index: i16[1,12] = rescale %below, {}
         %high: i32[1,12] = table %index, i16[513]({})
         %low: i32[1,12] = table %index, i16[513]({})
         %raised: i32[1,12] = logical_left_shift %high, i32[1,1](9)
         %y: i32[1,12] = add %raised, %low
         output %y",
        by(1 << 30, 23, "i32(0)", "i16(0)"),
        entries(513, |index| index * index / 16),
        entries(513, |index| index * 37 % 256),
        unit = by(1 << 30, 30, "i8(14)", "i32(0)"),
    );
    let left = left_of(&text, "wide-table");
    assert!(left.contains("table") && !left.contains("shift"), "{left}");
}

#[test]
fn transposes_cancel_through_operators_that_work_in_any_layout() {
    let text = "%t: i8[1,16,6,8] = transpose %x: i8[1,6,8,16] {perms = [0, 3, 1, 2]}
         %p: i8[1,16,9,8] = pad %t, shape(0, 0, 0, 0, 1, 2, 0, 0), i8[1](5)
         %s: i8[1,16,9,5] = slice %p, shape(0, 0, 0, 2), shape(1, 16, 9, 5)
         %c: i8[1,32,9,5] = concat %s, %s {axis = 1}
         %y: i8[1,9,5,32] = transpose %c {perms = [0, 2, 3, 1]}
         output %y";
    assert_eq!(left_of(text, "cancel-transposes"), "pad slice concat");
}

#[test]
fn a_reshape_there_and_back_goes() {
    let text = "%flat: i32[1024] = reshape %x: i32[64,16], shape(1024)
         %back: i32[64,16] = reshape %flat, shape(64, 16)
         %y: i32[64,16] = add %back, %x
         output %y";
    assert_eq!(left_of(text, "merge-reshapes"), "add");
}

#[test]
fn nchw_to_nhwc_becomes_one_swap() {
    let text = "%y: i8[1,6,8,16] = transpose %x: i8[1,16,6,8] {perms = [0, 2, 3, 1]}\noutput %y";
    assert_eq!(left_of(text, "fewer-swaps"), "transpose");
}

#[test]
fn leading_axes_that_vela_would_unroll_are_merged() {
    let text = "%y: i32[30,20,2,1,4] = add %a: i32[30,20,2,1,4], %b: i32[1,1,1,1,4]\noutput %y";
    assert_eq!(left_of(text, "flatten"), "add");
    let after = optimized(text).0;
    let block = after.main().unwrap();
    assert!(block.op_ids().all(|op| target::npu_operations(block.view(op)) == 1));
}

#[test]
fn a_product_of_two_casts_runs_on_int8() {
    let text = "%c: i32[64,16] = cast %a: i8[64,16]
         %d: i32[64,16] = cast %b: i8[64,16]
         %y: i32[64,16] = mul %c, %d, i8[1](0)
         output %y";
    assert_eq!(left_of(text, "narrow-operands"), "rescale rescale mul");
}

#[test]
fn a_broadcast_constant_is_copied_out_of_flash() {
    let gains = entries(16, |index| index * 100_000);
    let text = format!("%y: i32[64,16] = maximum %x: i32[64,16], i32[1,16]({gains})\noutput %y");
    assert_eq!(left_of(&text, "stage-constant"), "add maximum");
}

#[test]
fn a_maximum_along_the_last_axis_is_taken_across_rows() {
    let rows = "%y: i8[2,32,1] = reduce_max %x: i8[2,32,19] {axis = 2}\noutput %y";
    assert_eq!(left_of(rows, "reduce-across"), "transpose reduce_max");
    let row = "%y: i16[1,1] = reduce_max %x: i16[1,1000] {axis = 1}\noutput %y";
    assert_eq!(left_of(row, "reduce-across"), "reduce_max reduce_max");
}

#[test]
fn a_repeated_chain_is_computed_once_unless_a_constant_differs() {
    let text = |number| {
        format!(
            "%a: i32[64,16] = maximum %x: i32[64,16], i32[1,1](-9)
             %b: i32[64,16] = clz %a
             %c: i32[64,16] = maximum %x, i32[1,1]({number})
             %d: i32[64,16] = clz %c
             %y: i32[64,16] = minimum %b, %x
             %z: i32[64,16] = maximum %d, %x
             output %y
             output %z"
        )
    };
    assert_eq!(left_of(&text(-9), "reuse"), "maximum clz minimum maximum");
    assert!(!optimized(&text(9)).1.contains(&"reuse"));
}

#[test]
fn no_table_is_put_between_a_transpose_and_a_concat() {
    let text = "%t: i8[1,20,8,8] = transpose %x: i8[1,8,8,20] {perms = [0, 3, 1, 2]}
         %rows: i8[1,20,64] = reshape %t, shape(1, 20, 64)
         %y: i8[1,20,80] = concat %rows, %z: i8[1,20,16] {axis = 2}
         output %y";
    assert!(optimized(text).0.main().unwrap().ops.iter().all(|op| op.kind != OpKind::Table));
}

#[test]
fn a_uniform_operand_becomes_one_number() {
    let sevens = entries(1024, |_| 7);
    let text = format!("%y: i32[64,16] = sub i32[64,16]({sevens}), %x: i32[64,16]\noutput %y");
    assert_eq!(left_of(&text, "scalar-constant"), "sub");
}

#[test]
fn two_slices_become_one() {
    let text = "%s: i8[30,32] = slice %x: i8[32,48], shape(1, 9), shape(30, 32)
         %y: i8[20,16] = slice %s, shape(4, 3), shape(20, 16)
         output %y";
    assert_eq!(left_of(text, "merge-slices"), "slice");
}

#[test]
fn an_input_that_makes_no_difference_is_still_read() {
    let text = "%zero: i32[64,16] = mul %a: i8[64,16], i8[1,1](0), i8[1](0)
         %y: i32[64,16] = add %zero, %b: i32[64,16]
         output %y";
    let after = optimized(text).0;
    let block = after.main().unwrap();
    assert!(block.inputs.iter().all(|input| block.ops.iter().any(|op| op.inputs.contains(input))));
}

#[test]
fn an_int16_add_keeps_both_operands_and_fuses() {
    let text = format!(
        "%wide: i32[1,288] = cast %a: i16[1,288]
         %lifted: i32[1,288] = logical_left_shift %wide, i32[1,1](15)
         %left: i32[1,288] = rescale %lifted, {}
         %right: i32[1,288] = rescale %b: i16[1,288], {}
         %sum: i32[1,288] = add %left, %right
         %y: i16[1,288] = rescale %sum, {}
         output %y",
        by(750_000_061, 31, "i32(0)", "i32(0)"),
        by(1 << 30, 16, "i16(0)", "i32(0)"),
        by(1_200_000_001, 45, "i32(0)", "i16(0)"),
    );
    assert_eq!(left_of(&text, "fuse-add"), "rescale rescale add rescale");
}

#[test]
fn a_softmax_over_two_classes_runs_along_the_rows() {
    let text = "%wide: i32[200,2] = abs %x: i32[200,2]
         %small: i32[200,2] = minimum %wide, i32[1,1](1000)
         %sum: i32[200,1] = reduce_sum %small {axis = 1}
         %y: i32[200,2] = mul %small, %sum, i8[1](3)
         %z: i32[200,2] = sub %y, %sum
         output %z";
    assert!(!left_of(text, "long-rows").contains("reduce_sum"));
}

#[test]
fn a_pixel_shuffle_takes_few_swaps() {
    let text = "%y: i8[1,3,8,2,8,2] = transpose %x: i8[1,8,8,3,2,2] {perms = [0, 3, 1, 4, 2, 5]}\noutput %y";
    assert!(left_of(text, "fewer-swaps").split(' ').count() <= 3);
}

#[test]
fn a_mask_is_applied_in_its_own_type() {
    for dtype in ["i8", "i16"] {
        for other in [
            format!("%b: {dtype}[64,64]"),
            format!("{dtype}[1,1](-100)"),
            format!("{dtype}[1,1](-128)"),
        ] {
            let text = format!(
                "%y: {dtype}[64,64] = select %c: bool[1,64], {other}, %a: {dtype}[64,64]\noutput %y"
            );
            assert!(!left_of(&text, "bounded-select").contains("select"));
        }
    }
}

#[test]
fn one_of_two_broadcast_operands_is_tiled() {
    let text = "%y: i32[1024,20] = mul %a: i8[1024,1], %b: i8[1,20], i8[1](0)\noutput %y";
    assert_eq!(left_of(text, "tile-operand"), "tile tile mul");
}

#[test]
fn a_copy_moves_to_the_elementwise_unit() {
    for dtype in ["i8", "i16", "i32"] {
        let text = format!(
            "%y: {dtype}[1,8,8,24] = concat %a: {dtype}[1,8,8,16], %b: {dtype}[1,8,8,8] {{axis = 3}}\noutput %y"
        );
        assert!(optimized(&text).1.contains(&"carry"));
    }
}

#[test]
fn a_lone_rescale_becomes_a_product() {
    for (from, zero_point, shift) in [("i8", -7, 22), ("i8", 0, 26), ("i16", 0, 19), ("i16", 0, 33)]
    {
        let scale = by(1 << 30, shift, &format!("{from}({zero_point})"), "i32(0)");
        let text = format!("%y: i32[32,32] = rescale %x: {from}[32,32], {scale}\noutput %y");
        assert_ne!(left_of(&text, "scale-by-product"), "rescale");
    }
}

#[test]
fn an_operator_on_constants_is_folded() {
    let text = format!(
        "%k: i32[16,16] = abs i32[16,16]({})\n%y: i32[16,16] = maximum %x: i32[16,16], %k\noutput %y",
        entries(256, |index| 100 - index),
    );
    assert_eq!(left_of(&text, "fold-constant"), "maximum");
}

#[test]
fn a_variable_is_read_before_it_is_written() {
    use crate::edit::{Build, Editor};
    let mut graph = Editor::new();
    let (x, state) =
        (graph.input("x", DType::I8, &[64, 16]), graph.variable("state", DType::I8, &[64, 16], []));
    let old = graph.read_variable(state);
    let wide = graph.cast(old, DType::I32);
    graph.write_variable(state, x);
    let magnitude = graph.abs(wide);
    let y = graph.clz(magnitude);
    graph.output("y", y);
    let text = graph.finish().to_text().unwrap();
    assert!(optimized(&text).1.contains(&"table"));
}

#[test]
fn a_table_is_not_worth_loading_for_a_few_elements() {
    let text = "%w: i32[4] = cast %x: i8[4]\n%y: i32[4] = abs %w\noutput %y";
    assert!(optimized(text).0.main().unwrap().ops.iter().all(|op| op.kind != OpKind::Table));
}

#[test]
fn a_new_operator_keeps_the_location_of_the_one_it_replaces() {
    let text = "%y: i8[1,6,8,16] = transpose %x: i8[1,16,6,8] {perms = [0, 2, 3, 1]} loc \"here\"
                output %y";
    let after = optimized(text).0;
    let ops = &after.main().unwrap().ops;
    assert!(ops.iter().filter(|op| !op.inputs.is_empty()).all(|op| op.location == "here"));
}
