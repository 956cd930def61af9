//! Random convolutions, pools, RESIZEs and MATMULs, on both sides of the U55's limits.

use fastrand::Rng;

use super::{emulating, kinds, model, rejection, repaired};
use crate::ir::OpKind;

struct Builder(Rng);

fn list(numbers: &[i64]) -> String {
    numbers.iter().map(i64::to_string).collect::<Vec<_>>().join(", ")
}

impl Builder {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())]
    }

    fn constant(&mut self, dtype: &str, dims: &[i64], limit: i64) -> String {
        let count: i64 = dims.iter().product();
        let elements: Vec<i64> = (0..count).map(|_| self.0.i64(-limit..limit)).collect();
        format!("{dtype}{dims:?}({})", list(&elements))
    }

    fn zero_point(&mut self, dtype: &str) -> String {
        format!("{dtype}({})", if dtype == "i8" { self.pick(&[0, -128, 5, 127]) } else { 0 })
    }

    /// `%y` from `sums`, whose magnitude is about `2^bits`. An int32 is sometimes left unscaled.
    fn finish(&mut self, dtype: &str, dims: &[i64], sums: &str, bits: i64) -> String {
        if dtype == "i32" && self.0.bool() {
            return format!("%y: i32{dims:?} = {sums}");
        }
        let (to, width) = self.pick(&[("i8", 8), ("i16", 16), ("i16", 16), ("i32", 31)]);
        let (scale32, per_channel) = (dtype == "i32" && width < 31, self.0.bool());
        let (wide, unit) = if scale32 { ("i32", 30) } else { ("i16", 14) };
        let count = if per_channel { dims[dims.len() - 1] } else { 1 };
        let spread = self.pick(&[0, 1 << unit]);
        let multipliers: Vec<_> =
            (0..count).map(|_| (1 << unit) + self.0.i64(0..spread.max(1))).collect();
        let shifts: Vec<_> =
            (0..count).map(|_| (unit + bits - width + self.0.i64(0..4)).max(2)).collect();
        let rounding = if scale32 && self.0.bool() { "double_round" } else { "single_round" };
        format!(
            "%s: {dtype}{dims:?} = {sums}
             %y: {to}{dims:?} = rescale %s, {wide}[{count}]({}), i8[{count}]({}), {dtype}(0), {} \
             {{scale32 = {scale32}, per_channel = {per_channel}, rounding_mode = {rounding}}}",
            list(&multipliers),
            list(&shifts),
            self.zero_point(to)
        )
    }

    /// Input, output and padding along one axis.
    fn axis(&mut self, reach: i64, stride: i64, widest_pad: i64) -> (i64, i64, [i64; 2]) {
        loop {
            let output = self.pick(&[1, 2, 3, 6, 8]);
            let pad = [0; 2].map(|_| self.0.i64(0..=widest_pad));
            let input = (output - 1) * stride + reach - pad[0] - pad[1];
            if input > 0 {
                return (input, output, pad);
            }
        }
    }

    fn transposed_axis(&mut self, taps: i64, stride: i64) -> (i64, i64, [i64; 2]) {
        loop {
            let (input, pad) = (self.0.i64(1..4), [0; 2].map(|_| self.0.i64(1 - taps..4)));
            let output = (input - 1) * stride + taps + pad[0] + pad[1];
            if output > 0 {
                return (input, output, pad);
            }
        }
    }

    fn convolution(&mut self, kind: &str) -> String {
        let (dtype, acc, bits) = self.pick(&[("i8", "i32", 17), ("i16", "i48", 25)]);
        let [batch, depth, filters] = [2, 3, 2].map(|most| self.0.i64(1..=most));
        let (mut input, mut output) = (vec![batch], vec![batch]);
        let [mut kernel, mut strides, mut dilations, mut pads] = [const { Vec::new() }; 4];
        for _ in 0..if kind == "conv3d" { 3 } else { 2 } {
            let few = if kind == "conv3d" { 3 } else { 7 };
            let (taps, dilation) =
                (self.pick(&[1, 2, 3, 1, 2, 5, 7][..few]), self.pick(&[1, 1, 2, 3]));
            let stride = self.pick(&[1, 2, 4, 1, 3, 5, 6][..few]);
            let (stride, (from, to, pad)) = match kind {
                "transpose_conv2d" => {
                    let stride = if self.0.u8(..12) == 0 { 17 } else { stride };
                    (stride, self.transposed_axis(taps, stride))
                }
                _ => (stride, self.axis((taps - 1) * dilation + 1, stride, 4)),
            };
            input.push(from);
            output.push(to);
            kernel.push(taps);
            strides.push(stride);
            dilations.push(dilation);
            pads.extend(pad);
        }
        let (weights, channels) = match kind {
            "depthwise_conv2d" => ([&kernel[..], &[depth, filters]].concat(), depth * filters),
            _ => ([&[filters], &kernel[..], &[depth]].concat(), filters),
        };
        input.push(depth);
        output.push(channels);
        let weights = match self.0.u8(..3) {
            0 => format!("%w: i8{weights:?}"),
            _ => self.constant("i8", &weights, 128),
        };
        let biases = [self.pick(&[1, channels])];
        let bias = match self.0.u8(..5) {
            0 if acc == "i32" => format!("%b: i32{biases:?}"),
            _ => self.constant(acc, &biases, 1 << (bits - 2)),
        };
        let window = match kind {
            "transpose_conv2d" => format!("out_pad = {pads:?}"),
            _ => format!("pad = {pads:?}, dilation = {dilations:?}"),
        };
        let sums = format!(
            "{kind} %x: {dtype}{input:?}, {weights}, {bias}, {}, {} \
             {{{window}, stride = {strides:?}, acc_type = {acc}}}",
            self.zero_point(dtype),
            self.zero_point("i8")
        );
        self.finish(acc, &output, &sums, bits)
    }

    fn pool(&mut self) -> String {
        let (dtype, batch) = (self.pick(&["i8", "i16"]), self.0.i64(1..=2));
        let kernel = [0; 2].map(|_| self.pick(&[1, 2, 3, 9, 11]));
        let stride = [0; 2].map(|_| self.pick(&[1, 1, 2, 4, 5]));
        let [rows, columns] = [0, 1].map(|it| self.axis(kernel[it], stride[it], kernel[it] - 1));
        let image = format!("%x: {dtype}[{batch},{},{},2]", rows.0, columns.0);
        let call = match self.0.bool() {
            true => format!("max_pool2d {image}"),
            false => format!(
                "avg_pool2d {image}, {}, {}",
                self.zero_point(dtype),
                self.zero_point(dtype)
            ),
        };
        let (pad, result) = ([rows.2, columns.2].concat(), [batch, rows.1, columns.1, 2]);
        format!(
            "%y: {dtype}{result:?} = {call} {{kernel = {kernel:?}, stride = {stride:?}, pad = {pad:?}}}"
        )
    }

    /// Input, output, numerator, denominator, offset and border.
    fn sampling(&mut self) -> [i64; 6] {
        loop {
            let (input, unit) = (self.0.i64(1..12), self.pick(&[1, 1, 1, 2, 100]));
            let [up, down] = [self.pick(&[1, 2, 3, 4, 8, 17, 19]), self.pick(&[1, 1, 2, 2, 3, 5])]
                .map(|it| it * unit);
            let (offset, border) = (self.0.i64(-up..2 * up), self.0.i64(-2 * up..up));
            let span = (input - 1) * up - offset + border;
            if span >= 0 && span % down == 0 && span / down < 30 {
                return [input, span / down + 1, up, down, offset, border];
            }
        }
    }

    fn resize(&mut self) -> String {
        let (dtype, acc, bits) = self.pick(&[("i8", "i32", 8), ("i16", "i48", 16)]);
        let ([y, x], [batch, depth]) =
            ([0; 2].map(|_| self.sampling()), [2, 3].map(|it| self.0.i64(1..=it)));
        let (input, output) = ([batch, y[0], x[0], depth], [batch, y[1], x[1], depth]);
        let [scale, offset, border] =
            [list(&[y[2], y[3], x[2], x[3]]), list(&[y[4], x[4]]), list(&[y[5], x[5]])];
        let call = format!(
            "resize %x: {dtype}{input:?}, shape({scale}), shape({offset}), shape({border})"
        );
        if self.0.u8(..3) == 0 {
            return format!("%y: {dtype}{output:?} = {call} {{mode = nearest}}");
        }
        let bits = bits + i64::from((y[2] * x[2]).ilog2());
        self.finish(acc, &output, &format!("{call} {{mode = bilinear}}"), bits)
    }

    fn matmul(&mut self) -> String {
        let [batch, height, width] = [2, 3, 3].map(|most| self.0.i64(1..=most));
        let depth = self.pick(&[1, 2, 7, 256, 600]);
        let (a, b) = ([batch, height, depth], [batch, depth, width]);
        let sums = format!("matmul %a: i16{a:?}, %b: i16{b:?}, i16(0), i16(0)");
        let bits = self.0.i64(8..44);
        self.finish("i48", &[batch, height, width], &sums, bits)
    }
}

/// `TOSA_U55_GRAPHS` sets how many to try.
fn repairs_exactly(graph: impl Fn(&mut Builder) -> String) {
    let count = std::env::var("TOSA_U55_GRAPHS").map_or(50, |it| it.parse().unwrap());
    let changed = |&seed: &u64| {
        let text = graph(&mut Builder(Rng::with_seed(seed)));
        !repaired(&model(&text), 6).changes.is_empty()
    };
    assert!((0..count).filter(changed).count() as u64 > count / 2);
}

#[test]
fn conv2d() {
    repairs_exactly(|it| it.convolution("conv2d"));
}

#[test]
fn conv3d() {
    repairs_exactly(|it| it.convolution("conv3d"));
}

#[test]
fn depthwise_conv2d() {
    repairs_exactly(|it| it.convolution("depthwise_conv2d"));
}

#[test]
fn transpose_conv2d() {
    repairs_exactly(|it| it.convolution("transpose_conv2d"));
}

#[test]
fn pools() {
    repairs_exactly(Builder::pool);
}

#[test]
fn resize() {
    repairs_exactly(Builder::resize);
}

#[test]
fn int16_matmul() {
    repairs_exactly(Builder::matmul);
}

#[test]
fn an_upsampling_keeps_its_rescale_on_the_convolutions_and_is_reported_once() {
    let before = model(
        "%s: i32[1,8,8,2] = resize %x: i8[1,4,4,2], shape(4, 2, 4, 2), shape(-1, -1), shape(1, 1) {mode = bilinear}
         %y: i8[1,8,8,2] = rescale %s, i32(1073741824), i8(34), i32(0), i8(0)",
    );
    let result = repaired(&before, 8);
    let count = |kind| kinds(&result.model).into_iter().filter(|&it| it == kind).count();
    assert_eq!([OpKind::DepthwiseConv2d, OpKind::Rescale, OpKind::Mul].map(count), [2, 2, 0]);
    assert_eq!(result.changes.iter().map(|it| &*it.operator).collect::<Vec<_>>(), ["RESIZE"]);
}

#[test]
fn large_weights_stay_constant_when_they_are_padded() {
    let weights = Builder(Rng::with_seed(0)).constant("i8", &[64, 1, 1, 128], 128);
    let before = model(&format!(
        "%y: i32[1,5,5,64] = transpose_conv2d %x: i8[1,2,2,128], {weights}, i32(0), i8(0), i8(0) \
         {{stride = [4, 4]}}"
    ));
    assert!(!kinds(&repaired(&before, 1).model).contains(&OpKind::MatMul));
}

#[test]
fn a_run_time_bias_wraps_as_in_the_reference_model_without_an_overflow() {
    use crate::interp::{Interpreter, Options, Tensor};
    let before = model(
        "%y: i32[1,1,1,3] = conv2d %x: i8[1,1,1,1], i8[3,1,1,1](1, -1, 1), %b: i32[3], i8(0), i8(0)",
    );
    let after = repaired(&before, 8).model;
    let (least, greatest) = (i64::from(i32::MIN), i64::from(i32::MAX));
    let inputs = [
        Tensor::from_ints(crate::DType::I8, &[1, 1, 1, 1], [2]).unwrap(),
        Tensor::from_ints(crate::DType::I32, &[3], [greatest, least, least]).unwrap(),
    ];
    let strict = Options { forbid_wrapping: true, ..Options::default() };
    let sums = Interpreter::new(&after, &strict).unwrap().run(&inputs).unwrap().remove(0);
    assert_eq!([0, 1, 2].map(|it| sums.cell(it)), [least + 1, greatest - 1, least + 2]);
}

#[test]
fn what_cannot_be_done_is_refused_with_the_reason() {
    let rescale =
        "%y: i16[1,1,1,1] = rescale %s, i16(16384), i8(20), i48(0), i16(0) {scale32 = false}";
    let bias = "%s: i48[1,1,1,1] = conv2d %x: i16[1,1,1,1], i8[1,1,1,1](1), %b: i48[1], i16(0), i8(0) {acc_type = i48}";
    let long =
        "%y: i32[1,1,1,1] = conv2d %x: i8[1,2,2,40000], %w: i8[1,2,2,40000], i32(0), i8(0), i8(0)";
    let wide = "%y: i8[1,251,251,1] = avg_pool2d %x: i8[1,251,251,1], i8(0), i8(0) {kernel = [251, 251], pad = [125, 125, 125, 125]}";
    for (text, reason) in [
        (&*format!("{bias}\n{rescale}"), "int48 bias"),
        (long, "could overflow"),
        (wide, "the budget is 20000"),
    ] {
        let findings = rejection(text, &emulating()).report.findings;
        let notes: String = findings.into_iter().flat_map(|it| it.notes).collect();
        assert!(notes.contains(reason), "{notes}");
    }
}
