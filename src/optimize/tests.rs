use super::*;
use crate::check;
use crate::fold::random_graph::RandomGraph;
use crate::ir::{DType, OpKind};
use crate::target;
use crate::verify::{self, Outcome};

/// Optimizes `text`, asserts all that `optimize` promises, and returns the result.
fn optimized(text: &str) -> (Model<'_>, Vec<&'static str>) {
    let before = Model::from_text(text).unwrap_or_else(|error| panic!("{error}\n{text}"));
    let (after, changes) = optimize(before.clone());
    let names: Vec<_> = changes.iter().map(|change| change.name).collect();
    let story = || format!("{names:?}\n{}\n{}", before.to_brief_text(), after.to_brief_text());
    if changes.is_empty() {
        assert_eq!(after.to_brief_text(), before.to_brief_text(), "changed without saying so");
        return (after, names);
    }
    let outcome = verify::verify(&before, &after, &quick());
    assert!(!matches!(outcome, Outcome::Mismatch(_)), "{outcome}\n{}", story());
    let codes = |model| {
        let findings = check::check(model, &check::Options::default()).findings;
        findings.into_iter().map(|finding| finding.code).collect::<Vec<_>>()
    };
    let known = codes(&before);
    assert!(
        codes(&after).iter().all(|code| known.contains(code)),
        "{:?} {}",
        codes(&after),
        story()
    );
    assert!(doubtful(&after) <= doubtful(&before), "{}", story());
    assert!(optimize(before.clone()).0 == after, "not deterministic: {}", story());
    assert_eq!(optimize(after.clone()).1, [], "not idempotent: {}", story());
    (after, names)
}

/// Enough to try every pair of int8 operands.
fn quick() -> verify::Options {
    verify::Options { trials: Some(4), sweep_work: 1 << 21, ..Default::default() }
}

fn doubtful(model: &Model<'_>) -> usize {
    let block = model.main().unwrap();
    block.op_ids().filter(|&op| !target::is_native(block.view(op))).count()
}

/// The operators that are left, without constants and RESHAPEs. The result has to be proved equal.
fn left_of(text: &str, rewrite: &str) -> String {
    let (after, names) = optimized(text);
    assert!(names.contains(&rewrite), "{names:?}\n{}", after.to_brief_text());
    let options = verify::Options { forbid_wrapping: true, ..quick() };
    let outcome = verify::verify(&Model::from_text(text).unwrap(), &after, &options);
    assert!(outcome.is_equal(), "{outcome}");
    let ops = after.main().unwrap().ops.iter();
    let ops = ops.filter(|op| !op.inputs.is_empty() && op.kind != OpKind::Reshape);
    ops.map(|op| op.kind.to_string()).collect::<Vec<_>>().join(" ")
}

/// The operands and attribute of a RESCALE, after its input.
fn by(multiplier: i64, shift: i64, input_zp: &str, output_zp: &str) -> String {
    let [input_zp, output_zp] = [input_zp, output_zp].map(|it| it.replace('(', "[1]("));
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
fn the_exponential_of_a_softmax_becomes_int8_tables() {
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
    assert!(left_of(&text, "wide-table").contains("table"));
    let after = optimized(&text).0;
    assert!(after.main().unwrap().values.iter().all(|value| value.dims[..] != [513]));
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
    assert_eq!(left_of(text, "merge-axes"), "transpose");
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
fn no_rescale_is_parted_from_its_reader_by_a_reshape() {
    let text = format!(
        "%t: i16[11,1,1] = negate %z: i16[11,1,1], i16[1](0), i16[1](0)
         %b: i32[11,1,1] = cast %t
         %wide: i32[11,2,1] = cast %x: i16[11,2,1]
         %y: i32[11,2,1] = maximum %wide, %b
         %narrow: i8[11,2,1] = rescale %y, {}
         output %narrow",
        by(1 << 30, 32, "i32(0)", "i8(0)"),
    );
    let after = optimized(&text).0;
    let block = after.main().unwrap();
    let wiring = crate::ir::Wiring::of(block);
    let widenings =
        block.ops.iter().filter(|op| op.kind == OpKind::Rescale).map(|op| op.outputs[0]);
    let readers =
        widenings.filter(|&it| block[it].dtype == DType::I32).flat_map(|it| wiring.consumers(it));
    assert!(
        readers.map(|&op| block[op].kind).eq([OpKind::Maximum; 2]),
        "{}",
        after.to_brief_text()
    );
}

#[test]
fn a_scaled_operand_is_not_narrowed_again() {
    let text = format!(
        "%least: i8[1,64,16] = reduce_min %x: i8[2,64,16] {{axis = 0}}
         %wide: i32[1,64,16] = rescale %least, {}
         %y: i32[1,64,16] = abs %wide
         output %y",
        by(1 << 30, 22, "i8(0)", "i32(0)"),
    );
    assert!(!optimized(&text).1.contains(&"narrow-operands"));
}

#[test]
fn no_rescale_is_put_behind_one_that_saturates() {
    let text = format!(
        "%wide: i32[64,16] = rescale %x: i16[64,16], {}
         %bytes: i8[64,16] = rescale %wide, {}
         %a: i32[64,16] = cast %bytes
         %b: i32[64,16] = cast %z: i8[64,16]
         %y: i32[64,16] = mul %a, %b, i8[1](0)
         output %y",
        by(1 << 30, 30, "i16(0)", "i32(0)"),
        by(1 << 30, 30, "i32(0)", "i8(0)"),
    );
    let after = optimized(&text).0;
    let block = after.main().unwrap();
    let rescales = || block.ops.iter().filter(|op| op.kind == OpKind::Rescale);
    let saturated = rescales().map(|op| op.outputs[0]).filter(|&it| block[it].dtype == DType::I8);
    for value in saturated {
        assert!(rescales().all(|op| op.inputs[0] != value), "{}", after.to_brief_text());
    }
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

/// The native operators, each as often as it should turn up.
const KINDS: &[OpKind] = {
    use OpKind::*;
    &[
        Abs,
        Add,
        Add,
        ArithmeticRightShift,
        Cast,
        Cast,
        Clamp,
        Clz,
        Concat,
        Identity,
        Maximum,
        Minimum,
        Mul,
        Negate,
        Pad,
        ReduceMax,
        Rescale,
        Rescale,
        Rescale,
        Reshape,
        Reshape,
        Reverse,
        Slice,
        Sub,
        Table,
        Tile,
        Transpose,
        Transpose,
        Transpose,
    ]
};

#[test]
fn random_graphs_stay_equal_and_settle() {
    let mut applied = Vec::new();
    for seed in 0..80 {
        let mut graph = RandomGraph::new(seed);
        let dims = graph.pick(&[&[1, 5, 6, 12][..], &[20, 16], &[3, 2, 4, 2, 9]]);
        for dtype in [DType::I32, DType::I8, DType::I8] {
            graph.input(dtype, dims);
        }
        for _ in 0..10 {
            let kind = graph.pick(KINDS);
            graph.grow(kind);
        }
        applied.extend(optimized(&graph.text()).1);
    }
    applied.sort_unstable();
    applied.dedup();
    assert!(2 * applied.len() > rewrites::ALL.len(), "only {applied:?} were tried");
}
