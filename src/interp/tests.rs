//! Expected values are worked out from the specification's pseudocode.

use super::*;

const UNIT: &str = "i32[1](1073741824), i8[1](30)";

fn tensors(ports: &[Port], inputs: &[&[i64]]) -> Vec<Tensor> {
    let tensor = |(port, it): (&Port, &&[i64])| {
        Tensor::from_ints(port.dtype, &port.shape, it.iter().copied()).unwrap()
    };
    ports.iter().zip(inputs).map(tensor).collect()
}

fn ints(tensor: &Tensor) -> Vec<i64> {
    (0..tensor.count()).map(|flat| tensor.cell(flat)).collect()
}

/// The first output. Without an `output` line, that is `%y`.
fn run_with(options: &Options, text: &str, inputs: &[&[i64]]) -> Result<Vec<i64>, Error> {
    let text = if text.contains("output %") { text.into() } else { format!("{text}\noutput %y") };
    let model = Model::from_text(&text).unwrap();
    let mut interpreter = Interpreter::new(&model, options)?;
    let inputs = tensors(interpreter.inputs(), inputs);
    Ok(ints(&interpreter.run(&inputs)?[0]))
}

#[track_caller]
fn gives(text: &str, inputs: &[&[i64]], expected: &[i64]) {
    match run_with(&Options::default(), text, inputs) {
        Ok(found) => assert_eq!(found, expected),
        Err(error) => panic!("{error}"),
    }
}

#[track_caller]
fn fails(options: &Options, text: &str, inputs: &[&[i64]], cause: &str) {
    let message = run_with(options, text, inputs).unwrap_err().to_string();
    assert!(message.contains(cause), "{message}");
}

#[test]
fn elementwise_operators() {
    gives("%y: i32[2,2] = sub %a: i32[2,1], %b: i32[1,2]", &[&[10, 20], &[1, 2]], &[9, 8, 19, 18]);
    gives("%y: i32[2] = intdiv %a: i32[2], i32[1](2)", &[&[-7, 7]], &[-3, 3]);
    gives("%y: i32[2] = mul %a: i32[2], i32[1](3), i8[1](1)", &[&[-1, 1]], &[-1, 2]);
    gives("%y: i32[3] = clz %a: i32[3]", &[&[0, 1, -1]], &[32, 31, 0]);
    gives("%y: i8[2] = negate %a: i8[2], i8[1](1), i8[1](2)", &[&[-128, 5]], &[127, -2]);
    gives("%y: i8[2] = logical_right_shift %a: i8[2], i8[1](1)", &[&[-1, 5]], &[127, 2]);
    for (round, expected) in [(false, [-2, 1]), (true, [-1, 2])] {
        let text =
            format!("%y: i8[2] = arithmetic_right_shift %a: i8[2], i8[1](1) {{round = {round}}}");
        gives(&text, &[&[-3, 3]], &expected);
    }
}

#[test]
fn double_rounding_differs_from_single() {
    for (mode, expected) in [("single_round", [0, 0, 1]), ("double_round", [0, 1, 1])] {
        let text = format!(
            "%y: i8[3] = rescale %x: i32[3], i32[1](1073741824), i8[1](32), i32[1](0), i8[1](0) \
             {{scale32 = true, rounding_mode = {mode}}}"
        );
        gives(&text, &[&[-1, 1, 2]], &expected);
    }
}

#[test]
fn an_unsigned_result_saturates_at_zero() {
    let text = format!(
        "%y: i8[3] = rescale %x: i16[3], {UNIT}, i16[1](0), i8[1](0) \
         {{scale32 = true, output_unsigned = true}}"
    );
    gives(&text, &[&[-1, 200, 300]], &[0, -56, -1]);
}

#[test]
fn windows_leave_out_their_padding() {
    let image: &[&[i64]] = &[&[1, 2, 4]];
    let window = "pad = [0,0,1,1], stride = [1,1], acc_type = i32";
    let conv = format!(
        "%y: i32[1,1,3,1] = conv2d %x: i8[1,1,3,1], i8[1,1,3,1](1, 10, 100), i32[1](5), \
         i8[1](1), i8[1](0) {{{window}, dilation = [1,1]}}"
    );
    gives(&conv, image, &[105, 315, 36]);
    let pool = format!(
        "%y: i8[1,1,3,1] = avg_pool2d %x: i8[1,1,3,1], i8[1](0), i8[1](0) {{{window}, kernel = [1,3]}}"
    );
    gives(&pool, image, &[2, 2, 3]);
    let transposed = "%y: i32[1,1,6,1] = transpose_conv2d %x: i8[1,1,3,1], i8[1,1,3,1](1, 10, 100), \
         i32[1](0), i8[1](0), i8[1](0) {out_pad = [0,0,-1,0], stride = [1,2], acc_type = i32}";
    gives(transposed, image, &[10, 102, 20, 204, 40, 400]);
}

#[test]
fn bilinear_resize_clamps_at_the_edges_and_is_not_normalised() {
    let text = "%y: i32[1,1,4,1] = resize %x: i8[1,1,2,1], shape(1,1,4,2), shape(0,-1), shape(0,1) \
                {mode = bilinear}";
    gives(text, &[&[10, 20]], &[40, 50, 70, 80]);
}

#[test]
fn int16_products_use_all_48_bits() {
    let text = "%y: i48[1,1,1] = matmul %a: i16[1,1,3], %b: i16[1,3,1], i16[1](0), i16[1](0)";
    gives(text, &[&[-32768; 3], &[-32768; 3]], &[3 << 30]);
}

#[test]
fn the_first_of_equal_values_wins_argmax() {
    gives("%y: i32[2] = argmax %x: i8[3,2] {axis = 0}", &[&[1, 9, 5, 9, 5, 2]], &[1, 0]);
}

#[test]
fn casts_between_any_two_types() {
    let floats = "f32[4](0.25, -0.0, 2.5, 300.0)";
    gives(&format!("%y: bool[4] = cast {floats}"), &[], &[1, 0, 1, 1]);
    gives(&format!("%y: i8[4] = cast {floats}"), &[], &[0, 0, 2, 127]);
    gives("%f: f32[2] = cast %x: bool[2]\n%y: i8[2] = cast %f", &[&[0, 1]], &[0, 1]);
}

#[test]
fn a_failed_require_names_the_operator_and_the_value() {
    let options = &Options::default();
    let add = "%y: i32[2] = add %a: i32[2], i32[1](1)";
    fails(options, add, &[&[0, i32::MAX.into()]], "ADD computing \"y\" at [1]: 2147483647 + 1");
    fails(options, "%y: i32[1] = intdiv %a: i32[1], %b: i32[1]", &[&[3], &[0]], "by zero");
    let shift = "%y: i8[1] = logical_left_shift %a: i8[1], %b: i8[1]";
    fails(options, shift, &[&[1], &[8]], "the shift 8");
    let gather = "%y: i8[1,1,1] = gather i8[1,2,1](5, 6), %i: i32[1,1]";
    fails(options, gather, &[&[2]], "GATHER");
    let scatter = "%y: i8[1,2,1] = scatter i8[1,2,1](5, 6), %i: i32[1,2], i8[1,2,1](7, 8)";
    fails(options, scatter, &[&[1, 1]], "SCATTER");
}

#[test]
fn only_strict_mode_fails_on_defined_wrapping() {
    let strict = &Options { forbid_wrapping: true, ..Options::default() };
    let shift = "%y: i32[1] = logical_left_shift %a: i32[1], i32[1](31)";
    let mul = "%y: i32[1] = mul %a: i32[1], i32[1](65536), i8[1](0)";
    for (text, input) in [(shift, 1), (mul, 32768)] {
        gives(text, &[&[input]], &[i32::MIN.into()]);
        fails(strict, text, &[&[input]], "overflows");
    }
}

#[test]
fn refusals_come_before_any_work() {
    let options = &Options::default();
    fails(options, "%y: i8[1] = custom %x: i8[1]", &[], "CUSTOM computes");
    fails(options, "%y: i32[3] = add %a: i32[2], %b: i32[2]", &[], "not fit to run");
    let small = &Options { max_memory: 1 << 20, ..Options::default() };
    fails(small, "%y: i8[4096,4096] = tile %x: i8[1,1], shape(4096,4096)", &[], "limit is 1 MiB");
}

#[test]
fn tensors_are_freed_after_their_last_use() {
    let chain: String =
        (1..50).map(|i| format!("%v{i}: i32[1000] = abs %v{}: i32[1000]\n", i - 1)).collect();
    let three_tensors = &Options { max_memory: 12_000, ..Options::default() };
    let result = run_with(three_tensors, &format!("{chain}output %v49"), &[&[-3; 1000]]);
    assert_eq!(result.unwrap(), [3; 1000]);
}

/// Applies `step` to `%x`, `%n` times.
fn repeated(step: &str) -> String {
    format!(
        "%left: i32[], %y: i32[] = while_loop %n: i32[], %x: i32[] \
         {{cond_graph = \"more\", body_graph = \"step\"}}
         output %y
         region \"more\"
         input %n: i32[]
         input %x: i32[]
         %go: bool[] = greater %n, i32[](0)
         output %go
         region \"step\"
         %m: i32[] = sub %n: i32[], i32[](1)
         %z: i32[] = {step}
         output %m
         output %z"
    )
}

#[test]
fn loops_stop_at_their_bound() {
    let counting = repeated("add %x: i32[], i32[](3)");
    gives(&counting, &[&[5], &[1]], &[16]);
    let bounded = &Options { max_iterations: 4, ..Options::default() };
    fails(bounded, &counting, &[&[5], &[1]], "still looping after 4 iterations");
}

#[test]
fn a_counted_loop_whose_data_has_settled_is_skipped() {
    gives(&repeated("intdiv %x: i32[], i32[](2)"), &[&[2_000_000_000], &[999]], &[0]);
}

#[test]
fn a_branch_that_is_not_taken_cannot_fail() {
    let text = "%y: i32[] = cond_if %c: bool[], %x: i32[] {then_graph = \"a\", else_graph = \"b\"}
         output %y
         region \"a\"
         %y: i32[] = intdiv i32[](6), %x: i32[]
         output %y
         region \"b\"
         %y: i32[] = add i32[](6), %x: i32[]
         output %y";
    gives(text, &[&[1], &[2]], &[3]);
    gives(text, &[&[0], &[0]], &[6]);
}

#[test]
fn variables_last_from_one_inference_to_the_next() {
    let text = "tensor %total: i8[1](100) {variable = true}
         %old: i8[1] = variable_read %total
         %y: i8[1] = bitwise_xor %old, %x: i8[1]
         %total = variable_write %y
         output %y";
    let model = Model::from_text(text).unwrap();
    let mut interpreter = Interpreter::new(&model, &Options::default()).unwrap();
    let inputs = tensors(interpreter.inputs(), &[&[1]]);
    let next = |interpreter: &mut Interpreter<'_>| ints(&interpreter.run(&inputs).unwrap()[0]);
    assert_eq!([next(&mut interpreter), next(&mut interpreter)], [[101], [100]]);
    interpreter.reset();
    assert_eq!(next(&mut interpreter), [101]);
}

#[test]
fn a_variable_without_an_initial_value_starts_as_zeros() {
    let text = "tensor %read: i32[2] {variable = true, variable_name = \"s\"}
         tensor %written: i32[2] {variable = true, variable_name = \"s\"}
         %written = add %read, %x: i32[2]
         %y: i32[2] = abs %written
         output %y";
    let model = Model::from_text(text).unwrap();
    let mut interpreter = Interpreter::new(&model, &Options::default()).unwrap();
    let inputs = tensors(interpreter.inputs(), &[&[1, -2]]);
    assert_eq!([(); 2].map(|()| ints(&interpreter.run(&inputs).unwrap()[0])), [[1, 2], [2, 4]]);
}

/// The outputs of a graph of constants, to six places.
#[track_caller]
fn floats(text: &str) -> Vec<f64> {
    let text = if text.contains("output %") { text.into() } else { format!("{text}\noutput %y") };
    let model = Model::from_text(&text).unwrap();
    let outputs = Interpreter::new(&model, &Options::default()).unwrap().run(&[]).unwrap();
    let cells = outputs.iter().flat_map(Tensor::narrow);
    cells.map(|&cell| (float::load(cell) * 1e6).round() / 1e6).collect()
}

#[test]
fn float_functions() {
    assert_eq!(floats("%y: f32[2] = sigmoid f32[2](0.0, 1.0)"), [0.5, 0.731059]);
    assert_eq!(floats("%y: f32[2] = rsqrt f32[2](4.0, 0.0)"), [0.5, f64::INFINITY]);
    assert_eq!(floats("%y: f16[1] = erf f16[1](0.5)"), [0.520508]);
    assert_eq!(floats("%y: f32[2] = pow f32[2](4.0, 0.0), f32[1](1.5)"), [8.0, 0.0]);
    let negative = "%y: f32[1] = pow f32[1](-2.0), f32[1](2.0)";
    fails(&Options::default(), negative, &[], "-2 has no power of 2");
}

#[test]
fn float_windows_and_sums() {
    let (image, zero) = ("f32[1,1,3,1](1.0, 2.0, 4.0)", "f32[1](0.0)");
    let window = "pad = [0,0,1,1], stride = [1,1]";
    for (kind, shape) in [("conv2d", "1,1,3,1"), ("depthwise_conv2d", "1,3,1,1")] {
        let text = format!(
            "%y: f32[1,1,3,1] = {kind} {image}, f32[{shape}](1.0, 10.0, 100.0), f32[1](0.5), \
             {zero}, {zero} {{{window}, dilation = [1,1], acc_type = f32}}"
        );
        assert_eq!(floats(&text), [210.5, 421.5, 42.5]);
    }
    let mean = format!(
        "%y: f32[1,1,3,1] = avg_pool2d {image}, {zero}, {zero} {{{window}, kernel = [1,3], acc_type = f32}}"
    );
    assert_eq!(floats(&mean), [1.5, 2.333333, 3.0]);
    let most = format!("%y: f32[1,1,3,1] = max_pool2d {image} {{{window}, kernel = [1,3]}}");
    assert_eq!(floats(&most), [2.0, 4.0, 4.0]);
    let product = format!(
        "%y: f32[1,1,2] = matmul f32[1,1,2](1.0, 2.0), f32[1,2,2](1.0, 10.0, 100.0, 0.5), {zero}, {zero}"
    );
    assert_eq!(floats(&product), [201.0, 11.0]);
    let resized = "%y: f32[1,1,4,1] = resize f32[1,1,2,1](10.0, 20.0), shape(1,1,4,2), shape(0,-1), \
                   shape(0,1) {mode = bilinear}";
    assert_eq!(floats(resized), [10.0, 12.5, 17.5, 20.0]);
}

#[test]
fn fourier_transforms() {
    let real = "%r: f32[1,1,3], %i: f32[1,1,3] = rfft2d f32[1,1,4](1.0, 2.0, 3.0, 4.0)";
    assert_eq!(floats(&format!("{real}\noutput %r\noutput %i")), [10.0, -2.0, -2.0, 0.0, 2.0, 0.0]);
    let inverse = "%r: f32[1,4,1], %i: f32[1,4,1] = fft2d f32[1,4,1](10.0, -2.0, -2.0, -2.0), \
                   f32[1,4,1](0.0, 2.0, 0.0, -2.0) {inverse = true}";
    assert_eq!(floats(&format!("{inverse}\noutput %r")), [4.0, 8.0, 12.0, 16.0]);
}

#[test]
fn nan_wins_argmax_unless_it_is_ignored() {
    for (mode, expected) in [("propagate", 0), ("ignore", 2)] {
        let text = format!(
            "%y: i32[] = argmax f32[4](nan, 1.0, 3.0, 3.0) {{axis = 0, nan_mode = {mode}}}"
        );
        gives(&text, &[], &[expected]);
    }
}

#[test]
fn each_float_operator_has_its_own_tolerance() {
    /// Asks about the float that is this many places past the interpreter's.
    struct Probe(i32, Option<bool>);
    impl Observer for Probe {
        fn settle(&mut self, _: crate::ir::Site, call: &Call<'_>, result: &mut Tensor) {
            let found = Data::Narrow(vec![result.narrow()[0] + self.0]);
            self.1 = Some(call.tolerates(result, &Tensor::new(DType::F32, &[1], found)));
        }
    }
    let tolerates = |text: &str, ulps: i32| {
        let text = format!("%y: f32[1] = {text}\noutput %y");
        let (model, mut probe) = (Model::from_text(&text).unwrap(), Probe(ulps, None));
        let mut interpreter = Interpreter::new(&model, &Options::default()).unwrap();
        interpreter.run_observed(&[], &mut probe).unwrap();
        probe.1.unwrap()
    };
    for (text, most) in [
        ("add f32[1](1.0), f32[1](0.5)", 0),
        ("rsqrt f32[1](3.0)", 2),
        ("exp f32[1](0.0)", 3),
        ("reduce_sum f32[4](0.25, 0.25, 0.25, 0.25) {axis = 0}", 5),
    ] {
        assert!(tolerates(text, most) && !tolerates(text, most + 1), "{text}");
    }
}

/// The sizes reach each width of tile, odd depths, the padding, and int48 sums that are cut up.
#[test]
fn convolutions_equal_their_definition() {
    let mut rng = fastrand::Rng::with_seed(7);
    for round in 0..120 {
        let (is_depthwise, is_int16) = (round % 2 == 1, round % 3 == 0);
        let (depth, side, stride, dilation) =
            (rng.usize(1..70), rng.usize(1..4), rng.usize(1..3), rng.usize(1..3));
        let depth = if is_int16 && !is_depthwise { depth * 5 } else { depth };
        let multiplier = rng.usize(1..3);
        let channels = if is_depthwise { depth * multiplier } else { rng.usize(1..64) };
        let (height, width) = (2, 5);
        let [rows, columns] =
            [height, width].map(|it| (it - 1) * stride + (side - 1) * dilation + 1);
        let pad = usize::from(side > 1);
        let [rows, columns] = [rows - pad, columns - 2 * pad];
        let (from, to, limit, zp) =
            if is_int16 { ("i16", "i48", 1 << 15, 0) } else { ("i8", "i32", 128, -3) };
        let (name, shape) = match is_depthwise {
            true => ("depthwise_conv2d", [side, side, depth, multiplier]),
            false => ("conv2d", [channels, side, side, depth]),
        };
        let mut draw = |count: usize, limit: i64| -> Vec<i64> {
            (0..count).map(|_| rng.i64(-limit..limit)).collect()
        };
        let input = draw(rows * columns * depth, limit);
        let (weights, bias) =
            (draw(shape.iter().product(), 128), draw(channels, limit * limit * 4));
        let sum = |flat: usize| {
            let (y, x, channel) =
                (flat / channels / width, flat / channels % width, flat % channels);
            let mut sum = bias[channel];
            for tap in 0..side * side {
                let row = (y * stride + tap / side * dilation).wrapping_sub(pad);
                let column = (x * stride + tap % side * dilation).wrapping_sub(pad);
                if row < rows && column < columns {
                    let cell = |at: usize| input[(row * columns + column) * depth + at] - zp;
                    sum += match is_depthwise {
                        true => cell(channel / multiplier) * weights[tap * channels + channel],
                        false => (0..depth)
                            .map(|at| {
                                cell(at) * weights[(channel * side * side + tap) * depth + at]
                            })
                            .sum(),
                    };
                }
            }
            sum
        };
        let text = format!(
            "%y: {to}[1,{height},{width},{channels}] = {name} %x: {from}[1,{rows},{columns},{depth}], \
             %w: i8{shape:?}, %b: {to}[{channels}], {from}[1]({zp}), i8[1](0) \
             {{pad = [{pad}, 0, {pad}, {pad}], stride = [{stride}, {stride}], \
             dilation = [{dilation}, {dilation}], acc_type = {to}}}"
        );
        let expected: Vec<_> = (0..height * width * channels).map(sum).collect();
        gives(&text, &[&input, &weights, &bias], &expected);
    }
}

#[test]
fn a_window_of_nothing_but_padding_gives_the_bias() {
    let text = "%y: i32[1,3,1,80] = depthwise_conv2d %x: i8[1,1,1,40], %w: i8[1,1,40,2], \
                i32[1](7), i8[1](0), i8[1](0) \
                {pad = [1,1,0,0], stride = [1,1], dilation = [1,1], acc_type = i32}";
    gives(text, &[&[1; 40], &[2; 80]], &[[7; 80], [9; 80], [7; 80]].concat());
}
