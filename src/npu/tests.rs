//! Whole builds, played against the interpreter, and the forms that they go through.

use indoc::{formatdoc, indoc};
use itertools::Itertools;

use super::memory::Shadow;
use super::{Input, Ports, Schedule, compile};
use crate::firmware::{self, Compiled, Error, Goal, Options};
use crate::isa::{Accelerator, Board};
use crate::program::Step;
use crate::sim::{Stream, modes};
use crate::{Model, generate};

/// A stem, two residual blocks and a stride.
fn residual(size: usize) -> String {
    let conv = |to: &str, from: &str, side: usize, depth: usize, stride: usize| {
        let pad = if stride == 1 { "1, 1, 1, 1" } else { "0, 1, 0, 1" };
        format!(
            "%{to}_sum: i32[1,{side},{side},16] = conv2d {from}, i8[16,3,3,{depth}](3, -7, 1, 0, 5, ...), \
             i32[16](9, ...), i8(1), i8(0) {{pad = [{pad}], stride = [{stride}, {stride}]}}
             %{to}: i8[1,{side},{side},16] = rescale %{to}_sum, i32(1518500250), i8(35), i32(0), i8(-3)\n"
        )
    };
    let add = |to: &str, [a, b]: [&str; 2]| {
        format!(
            "%{to}_a: i32[1,{size},{size},16] = rescale %{a}, i32(1073741824), i8(11), i8(-3), i32(0)
             %{to}_b: i32[1,{size},{size},16] = rescale %{b}, i32(1700000001), i8(12), i8(-3), i32(0)
             %{to}_sum: i32[1,{size},{size},16] = add %{to}_a, %{to}_b
             %{to}: i8[1,{size},{size},16] = rescale %{to}_sum, i32(1200000007), i8(50), i32(0), i8(-3) \
             {{rounding_mode = double_round}}\n"
        )
    };
    [
        conv("a", &format!("%x: i8[1,{size},{size},3]"), size, 3, 1),
        conv("b", "%a", size, 16, 1),
        add("c", ["a", "b"]),
        conv("d", "%c", size, 16, 1),
        add("e", ["c", "d"]),
        conv("y", "%e", size / 2, 16, 2),
        "output %y".into(),
    ]
    .concat()
}

#[track_caller]
fn built(text: &str, options: &Options) -> Compiled {
    let compiled = firmware::build(&Model::from_text(text).unwrap(), options).unwrap();
    assert!(compiled.verified.is_some() || options.skip_verification);
    compiled
}

fn schedules(text: &str) -> Vec<Schedule> {
    let model = Model::from_text(text).unwrap();
    let block = model.main().unwrap();
    let inputs = vec![Input { is_spent: true, state: None }; block.inputs.len()];
    let ports = Ports { inputs, outputs: vec![None; block.outputs.len()], reserved: 0 };
    compile(block, &Board::standard(Accelerator::default()), ports).unwrap()
}

/// What each layer is, once the firmware has been shown to be right.
#[track_caller]
fn layers(text: &str) -> String {
    built(text, &Options::default());
    let listing = schedules(text)[0].layers().to_string();
    let is_word = |word: &&str| !word.contains('[') && *word != "=";
    listing.lines().map(|line| line.split(' ').filter(is_word).join(" ")).join("; ")
}

#[test]
fn any_function_of_one_int8_tensor_is_the_table_of_its_maker() {
    let silu = indoc! {"
        %s: i32[1,4,4,8] = conv2d %x: i8[1,4,4,2], i8[8,1,1,2](1, -2, 3, ...), i32(4), i8(0), i8(0)
        %q: i8[1,4,4,8] = rescale %s, i32(1073741824), i8(32), i32(0), i8(0)
        %t: i8[1,4,4,8] = table %q, i8[256](1, 9, -70, 33, 5, ...)
        %p: i32[1,4,4,8] = mul %q, %t, i8(0)
        %y: i8[1,4,4,8] = rescale %p, i32(1073741824), i8(36), i32(0), i8(5)
        output %y
    "};
    assert_eq!(layers(silu), "conv 1x1 table");
}

#[test]
fn moving_elements_takes_no_layer() {
    let heads = indoc! {"
        %a: i8[1,2,4,3] = max_pool2d %x: i8[1,4,4,3] {kernel = [2, 1], stride = [2, 1]}
        %part: i8[1,2,4,3] = slice %x, shape(0, 1, 0, 0), shape(1, 2, 4, 3)
        %b: i8[1,1,4,3] = max_pool2d %part {kernel = [2, 1]}
        %at: i8[1,3,2,4] = transpose %a {perms = [0, 3, 1, 2]}
        %bt: i8[1,3,1,4] = transpose %b {perms = [0, 3, 1, 2]}
        %all: i8[1,3,3,4] = concat %at, %bt {axis = 2}
        %y: i8[1,3,4,3] = transpose %all {perms = [0, 2, 3, 1]}
        output %y
    "};
    assert_eq!(layers(heads), "max-pool 2x1; max-pool 2x1");
}

#[test]
fn an_unsigned_port_is_read_as_it_is() {
    let text = indoc! {"
        %s: i8[1,2,2,3] = rescale %x: i8[1,2,2,3], i32(1073741824), i8(30), i8(-128), i8(0) {input_unsigned = true}
        %y: i32[1,2,2,8] = conv2d %s, i8[8,1,1,3](1, -2, 3, 7, ...), i32(4), i8(-5), i8(0)
        output %y
    "};
    assert_eq!(layers(text), "conv 1x1");
}

#[test]
fn a_sum_of_unequal_scales_takes_16_bit_factors() {
    assert_eq!(layers(&residual(8)), "conv 3x3; conv 3x3; add; conv 3x3; add; conv 3x3");
}

#[test]
fn stripes_roll_through_residual_blocks() {
    let options = Options { goal: Goal::Size, ..Options::default() };
    let (compiled, one_tensor) = (built(&residual(48), &options), 48 * 48 * 16);
    assert!(compiled.sram < one_tensor, "{compiled}");
    assert!(
        compiled.curve.iter().tuple_windows().all(|(a, b)| a.sram < b.sram && a.cycles > b.cycles)
    );
}

#[test]
fn stripes_roll_through_a_reshape() {
    let reader = indoc! {"
        %tall: i8[1,128,32,16] = reshape %wide, shape(1, 128, 32, 16)
        %y: i8[1,64,8,16] = max_pool2d %tall {kernel = [3, 11], stride = [2, 3], pad = [0, 1, 0, 0]}
        output %y
    "};
    let third_of_the_largest = Some(32 * 32 * 64 / 3);
    built(
        &(widened(32) + reader),
        &Options { max_sram: third_of_the_largest, ..Options::default() },
    );
}

/// A 1x1 convolution that makes `%wide`, of 64 channels, from `%x`, of 4.
fn widened(side: usize) -> String {
    formatdoc! {"
        %s: i32[1,{side},{side},64] = conv2d %x: i8[1,{side},{side},4], i8[64,1,1,4](1, -2, 3, 7, 5, ...), i32(4), i8(0), i8(0)
        %wide: i8[1,{side},{side},64] = rescale %s, i32(1073741824), i8(34), i32(0), i8(0)
    "}
}

#[test]
fn a_mean_is_summed_stripe_by_stripe() {
    let pool = "%y: i8[1,1,1,64] = avg_pool2d %wide, i8(-7), i8(3) {kernel = [66, 66]}";
    let sum = indoc! {"
        %pixels: i8[4356,64] = reshape %wide, shape(4356, 64)
        %terms: i32[4356,64] = rescale %pixels, i32(1073741824), i8(30), i8(-7), i32(0)
        %total: i32[1,64] = reduce_sum %terms {axis = 0}
        %y: i8[1,64] = rescale %total, i32(2019305101), i8(43), i32(0), i8(3) {rounding_mode = double_round}
    "};
    for mean in [pool, sum] {
        let text = format!("{}{mean}\noutput %y", widened(66));
        built(&text, &Options { max_sram: Some(66 * 66 * 64 / 4), ..Options::default() });
    }
}

#[test]
fn stripes_start_again_behind_a_gate() {
    let gated = indoc! {"
        %gate: i8[1,1,1,64] = avg_pool2d %wide, i8(0), i8(0) {kernel = [24, 24]}
        %p: i32[1,24,24,64] = mul %wide, %gate, i8(0)
        %q: i8[1,24,24,64] = rescale %p, i32(1073741824), i8(34), i32(0), i8(0)
        %y: i8[1,8,8,64] = max_pool2d %q {kernel = [3, 3], stride = [3, 3]}
        output %y
    "};
    let max_sram = Some(24 * 24 * 64 * 3 / 2);
    built(&(widened(24) + gated), &Options { max_sram, ..Options::default() });
}

#[test]
fn planes_become_pixels_band_by_band() {
    let text = indoc! {"
        %pixels: i8[1,160,160,3] = transpose %x: i8[1,3,160,160] {perms = [0, 2, 3, 1]}
        %y: i8[1,53,53,3] = max_pool2d %pixels {kernel = [4, 4], stride = [3, 3]}
        output %y
    "};
    let max_sram = Some(3 * 160 * 160 * 3 / 2);
    built(text, &Options { auto: true, max_sram, ..Options::default() });
}

#[test]
fn every_point_of_the_curve_is_a_budget_that_is_met_exactly() {
    let text = residual(32);
    let within =
        |bytes| Options { max_sram: Some(bytes), skip_verification: true, ..Options::default() };
    let curve = built(&text, &within(u64::MAX)).curve;
    assert!(curve.len() > 2);
    for point in [curve[0], curve[curve.len() / 2]] {
        let compiled = built(&text, &within(point.sram));
        assert_eq!((compiled.sram, compiled.cycles), (point.sram, point.cycles));
    }
    let refusal = firmware::build(&Model::from_text(&text).unwrap(), &within(curve[0].sram - 1));
    let Err(Error::OverBudget { message, .. }) = refusal else { panic!("{refusal:?}") };
    assert!(
        message.contains(&format!("needs {} bytes of SRAM, 1 over", curve[0].sram)),
        "{message}"
    );
}

#[test]
fn threads_that_encode_the_stripes_of_one_layer_store_its_weights_once() {
    let mut random = fastrand::Rng::with_seed(1);
    let weights = (0..64 * 9 * 64).map(|_| random.i8(..)).join(", ");
    let reader = formatdoc! {"
        %t: i32[1,80,80,64] = conv2d %wide, i8[64,3,3,64]({weights}), i32(4), i8(0), i8(0) {{pad = [1, 1, 1, 1]}}
        %q: i8[1,80,80,64] = rescale %t, i32(1073741824), i8(40), i32(0), i8(0)
        %y: i8[1,27,27,64] = max_pool2d %q {{kernel = [2, 2], stride = [3, 3]}}
        output %y
    "};
    for _ in 0..4 {
        for schedule in schedules(&(widened(80) + &reader)) {
            assert!(schedule.weights().len() < 64 * 9 * 64 * 3 / 2);
        }
    }
}

#[test]
fn state_is_updated_in_place() {
    let text = indoc! {"
        tensor %line: i8[1,8,16] {variable = true}
        %all: i8[1,9,16] = concat %line, %x: i8[1,1,16] {axis = 1}
        %line = slice %all, shape(0, 1, 0), shape(1, 8, 16)
        %y: i8[1,1,16] = reduce_max %all {axis = 1}
        output %y
    "};
    assert!(matches!(built(text, &Options::default()).program.run[..], [Step::Npu(_)]));
}

#[test]
fn delay_lines_are_copied_one_at_a_time() {
    let stage = |n: usize| {
        formatdoc! {"
            tensor %line{n}: i8[1,{rows},1,64] {{variable = true}}
            %all{n}: i8[1,{all},1,64] = concat %line{n}, %x{n} {{axis = 1}}
            %line{n} = slice %all{n}, shape(0, 1, 0, 0), shape(1, {rows}, 1, 64)
            %x{next}: i8[1,1,1,64] = max_pool2d %all{n} {{kernel = [{all}, 1]}}
        ", rows = 4 + 6 * n, all = 5 + 6 * n, next = n + 1}
    };
    let text = format!("input %x0: i8[1,1,1,64]\n{}output %x4", (0..4).map(stage).join(""));
    let (state, longest) = ((4 + 10 + 16 + 22) * 64, 23 * 64);
    let compiled = built(&text, &Options::default());
    assert!(compiled.sram <= state + longest + 256, "{compiled}");
}

#[test]
fn the_proof_catches_buffers_that_overlap() {
    let schedule = &schedules(&residual(32))[0];
    let proves = |addresses: &[u64]| {
        let (mut shadow, input) = (Shadow::new([1 << 20, 0]), schedule.ports()[0][0]);
        let label = shadow.name(schedule.buffers[input].size);
        assert!(shadow.write(false, addresses[input], schedule.buffers[input].size, label));
        schedule.prove(&schedule.emit(addresses).payload, &mut shadow, 0, &[label]).is_ok()
    };
    assert!(proves(schedule.offsets()));
    assert!(!proves(&vec![0; schedule.buffers.len()]));
    let squeezed = schedule.offsets().iter().map(|offset| offset * 7 / 8 / 16 * 16).collect_vec();
    assert!(!proves(&squeezed));
}

/// We have no board, so only what Vela's streams use is known to work.
#[test]
fn generated_networks_are_right_in_modes_that_vela_uses() {
    let (known, mut strange) = (modes::recorded(), std::collections::BTreeMap::new());
    for seed in 0..36 {
        let accelerator = Accelerator::ALL[seed as usize % 6];
        let mut options = Options { accelerator, ..Options::default() };
        (options.rewrite.emulate, options.rewrite.optimize) = (true, seed % 4 > 1);
        options.goal = if seed % 2 == 0 { Goal::Size } else { Goal::Performance };
        options.skip_verification = seed >= 12;
        let program = firmware::build(&generate::network(seed), &options).unwrap().program;
        let used = modes::of(Stream::decode(&program.commands).unwrap().operations());
        strange.extend(used.into_iter().filter(|mode| !known.contains(mode)).map(|it| (it, seed)));
    }
    assert!(strange.is_empty(), "{strange:#?}");
}

#[test]
fn a_wide_value_and_its_reshape_share_one_place() {
    for making in ["cast %x", "clz %wide"] {
        let text = formatdoc! {"
            %wide: i32[2,4] = cast %x: i8[2,4]
            %v: i32[2,4] = {making}
            %flat: i32[8] = reshape %v, shape(8)
            %y: i32[2,4] = maximum %v, %other: i32[2,4]
            output %flat, %y
        "};
        built(&text, &Options::default());
    }
}

#[test]
fn a_shift_is_part_of_an_operands_scale() {
    let text = indoc! {"
        %a: i32[1,32] = cast %x: i16[1,32]
        %lifted: i32[1,32] = logical_left_shift %a, i32[1,1](15)
        %left: i32[1,32] = rescale %lifted, i32(1743939496), i8(48), i32(0), i32(0) {rounding_mode = double_round}
        %right: i32[1,32] = rescale %z: i16[1,32], i32(1073741824), i8(16), i16(0), i32(0)
        %sum: i32[1,32] = add %left, %right
        %y: i16[1,32] = rescale %sum, i32(1073745211), i8(44), i32(0), i16(0) {rounding_mode = double_round}
        output %y
    "};
    assert_eq!(layers(text), "scaled-add");
}

#[test]
fn a_float_product_of_which_one_row_is_kept_can_be_verified() {
    let text = indoc! {"
        %a: f32[1,16,16] = matmul %x: f32[1,16,64], %w: f32[1,64,16], f32[1](0.0), f32[1](0.0)
        %y: f32[1,1,16] = slice %a, shape(0, 0, 0), shape(1, 1, 16)
        output %y
    "};
    built(text, &Options { auto: true, ..Options::default() });
}

#[test]
fn a_board_brings_its_npu() {
    let mut options = Options::default();
    options.set_board("Grove-Vision-AI-V2");
    assert_eq!(built(&residual(8), &options).accelerator().to_string(), "ethos-u55-64");
}
