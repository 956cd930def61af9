use super::stretch::{Bounds, Stretch};
use super::*;
use crate::{check, verify};

const WEIGHTS: &str = "(1, -2, 3, 5, -7, 4, 0, ...)";
const ZERO_POINTS: &str = "i8(-128), i8(0)";
const NARROW: &str = "i32(1073741824), i8(35), i32(0), i8(0)";

#[track_caller]
fn assert_exact(before: &Model<'_>, after: &Model<'_>) {
    let report = check::check(after, &check::Options::new(check::Target::Tosa));
    assert!(report.passed(), "{report}\n{}", after.to_text().unwrap());
    let options = verify::Options { trials: Some(3), ..Default::default() };
    let outcome = verify::verify(before, after, &options);
    assert!(outcome.is_equal(), "{outcome}\n{}", after.to_text().unwrap());
}

/// Cuts all that leads to `%y` along each of `axes`, into several numbers of bands.
#[track_caller]
fn cuts_exactly(lines: &str, axes: &[usize]) {
    let text = format!("{lines}\noutput %y");
    let model = Model::from_text(&text).unwrap();
    for (&axis, count) in itertools::iproduct!(axes, [2, 3, 5]) {
        let mut graph = editor(&model);
        let (ops, root) = (graph.operators(), graph.outputs()[0]);
        let bounds = Bounds { small: 0, recomputes: true };
        let stretch = Stretch::find(&graph, &ops, (root, axis), bounds).unwrap();
        assert!(stretch.cut(&mut graph, count).is_some(), "axis {axis} in {count}");
        assert_exact(&model, &graph.finish());
    }
}

#[test]
fn bands_of_windows_are_exact() {
    cuts_exactly(
        &format!(
            "%a: i32[1,10,9,4] = conv2d %x: i8[1,19,11,3], i8[4,3,3,3]{WEIGHTS}, i32[4](1, 2, 3, 4), \
             {ZERO_POINTS} {{pad = [1,1,2,0], stride = [2,1], dilation = [1,2]}}
             %q: i8[1,10,9,4] = rescale %a, i32[4](1073741824, 1500000000, ...), i8[4](35, ...), \
             i32(0), i8(0) {{per_channel = true}}
             %d: i32[1,10,9,4] = depthwise_conv2d %q, i8[3,3,4,1]{WEIGHTS}, i32[1](7), {ZERO_POINTS} \
             {{pad = [1,1,1,1]}}
             %r: i8[1,10,9,4] = rescale %d, {NARROW}
             %s: i8[1,10,9,4] = bitwise_xor %r, %q
             %y: i8[1,10,9,4] = avg_pool2d %s, i8(0), i8(0) {{kernel = [3,2], pad = [1,1,0,1]}}"
        ),
        &[1, 2, 3],
    );
    cuts_exactly(
        &format!(
            "%y: i32[1,14,12,2] = transpose_conv2d %x: i8[1,7,4,3], i8[2,4,3,3]{WEIGHTS}, i32[2](1, 2), \
             {ZERO_POINTS} {{out_pad = [-1,-1,0,0], stride = [2,3]}}"
        ),
        &[1, 2, 3],
    );
}

#[test]
fn bands_of_resizes_are_exact() {
    for mode in
        ["i32[1,24,13,2] = resize {mode = bilinear}", "i8[1,24,13,2] = resize {mode = nearest}"]
    {
        let operands = "resize %x: i8[1,6,9,2], shape(8,2,3,2), shape(-3,0), shape(3,0)";
        cuts_exactly(&format!("%y: {}", mode.replace("resize", operands)), &[1, 2, 3]);
    }
}

#[test]
fn bands_pass_through_changes_of_layout() {
    cuts_exactly(
        "%p: i8[2,12,6] = pad %x: i8[2,10,6], shape(0,0,1,1,0,0), i8(5)
         %s: i8[2,10,6] = slice %p, shape(0,2,0), shape(2,10,6)
         %m: i32[2,10,4] = matmul %s, %w: i8[2,6,4], i8(0), i8(0)
         %b: i32[2,10,4] = add %m, %bias: i32[1,10,1]
         %r: i32[2,40] = reshape %b, shape(2,40)
         %y: i32[40,2] = transpose %r {perms = [1,0]}",
        &[0, 1],
    );
    cuts_exactly("%y: i32[6,7] = argmax %x: i8[6,5,7] {axis = 1}", &[0, 1]);
}

#[test]
fn bands_meet_a_target() {
    let text = format!(
        "%a: i32[1,32,32,64] = conv2d %x: i8[1,32,32,3], i8[64,1,1,3]{WEIGHTS}, i32[1](0), {ZERO_POINTS}
         %wide: i8[1,32,32,64] = rescale %a, {NARROW}
         %y: i8[1,16,16,64] = max_pool2d %wide {{kernel = [2,2], stride = [2,2]}}
         output %y"
    );
    let mut model = Model::from_text(&text).unwrap();
    model.mark_origins();
    assert_eq!(alive_at_peak(&model), [("wide".into(), 65536), ("y".into(), 16384)]);
    let bands = Bands::new(&model, &model, Npu::default());
    assert!(bands.within(100_000).is_none());
    let banded = bands.within(40_000).unwrap();
    assert!(banded.peak <= 40_000 && banded.stretches == 1, "{}", banded.peak);
    assert_exact(&model, &banded.model);
}

#[test]
fn a_wide_tensor_does_not_wait_for_a_long_branch() {
    let text = "%waits: i32[64,64] = cast %x: i8[64,64]
         %a: i32[64,64] = bitwise_not %waits
         %b: i32[64,64] = clz %a
         %c: i32[1,64] = reduce_max %b {axis = 0}
         %y: i32[64,64] = maximum %waits, %c
         output %y";
    let model = Model::from_text(text).unwrap();
    let peak = |model: &Model<'_>| Usage::of(&editor(model), &|_| 0).peak().1;
    let shorter = shorten_lifetimes(&model).unwrap();
    assert_eq!((peak(&model), peak(&shorter)), (3 * 16384, 2 * 16384 + 4096));
    assert_exact(&model, &shorter);
}

#[test]
fn the_hungrier_operand_is_computed_first() {
    let text = "%held: i8[64,64] = tile %row: i8[1,64], shape(64,1)
         %big: i8[64,256] = tile %column: i8[64,1], shape(1,256)
         %most: i8[64,1] = reduce_max %big {axis = 1}
         %y: i8[64,64] = bitwise_xor %most, %held
         output %y";
    let model = Model::from_text(text).unwrap();
    let shorter = shorten_lifetimes(&model).unwrap();
    assert!(alive_at_peak(&model).iter().any(|(name, _)| name == "held"));
    assert!(alive_at_peak(&shorter).iter().all(|(name, _)| name != "held"));
    assert_exact(&model, &shorter);
}
