//! The rewrites of convolutions, pools and products, over seeded ranges of their parameters.

use super::*;
use crate::edit::{Build, Convolution, Editor, Pool, Rescale};
use crate::ir::ValueId;

/// Builds a graph on its input, with numbers drawn from a seed.
struct Case {
    graph: Editor<'static>,
    state: u64,
}

impl Case {
    fn number(&mut self, lo: i64, hi: i64) -> i64 {
        self.state = self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        lo + (self.state >> 33) as i64 % (hi - lo + 1)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.number(0, choices.len() as i64 - 1) as usize]
    }

    fn constant(&mut self, dtype: DType, dims: &[i32], most: i64) -> ValueId {
        let count = dims.iter().product();
        let elements: Vec<i64> = (0..count).map(|_| self.number(-most, most)).collect();
        self.graph.constant(dtype, dims, elements)
    }

    fn widened(&mut self, value: ValueId, input_zp: i64) -> ValueId {
        self.graph.rescale(value, DType::I32, &Rescale { input_zp, ..Rescale::default() })
    }

    fn narrowed(&mut self, value: ValueId, shift: i64, output_zp: i64) -> ValueId {
        let how = Rescale { output_zp, ..Rescale::by(self.number(1 << 30, 2_000_000_000), shift) };
        self.graph.rescale(value, DType::I8, &how)
    }

    /// A convolution with a scale for each channel and a CLAMP.
    fn layer(
        &mut self,
        kind: OpKind,
        input: ValueId,
        [height, width]: [i32; 2],
        mut how: Convolution,
    ) -> ValueId {
        let (dtype, depth) = (self.graph.dtype(input), self.graph.dims(input)[3]);
        let is_wide = dtype == DType::I16;
        how.input_zp = if is_wide { 0 } else { self.number(-9, 9) };
        how.weight_zp = self.pick(&[0, 0, 3]);
        let (dims, channels) = match kind {
            OpKind::DepthwiseConv2d if depth == 1 => ([height, width, 1, 8], 8),
            OpKind::DepthwiseConv2d => ([height, width, depth, 1], depth),
            _ => ([8, height, width, depth], 8),
        };
        let weights = self.constant(DType::I8, &dims, 100);
        let bias = self.constant(if is_wide { DType::I48 } else { DType::I32 }, &[channels], 999);
        let sums = match kind {
            OpKind::Conv2d => self.graph.conv2d(input, weights, bias, how),
            OpKind::DepthwiseConv2d => self.graph.depthwise_conv2d(input, weights, bias, how),
            _ => self.graph.transpose_conv2d(input, weights, bias, how),
        };
        let scales = (0..channels).map(|_| (self.number(9_000, 30_000), 23)).collect();
        let scaled = self.graph.rescale(
            sums,
            dtype,
            &Rescale { scales, scale32: false, ..Rescale::default() },
        );
        self.graph.clamp(scaled, if is_wide { -30_000 } else { -100 }, 120)
    }

    /// A convolution with any padding, on an input that suits it.
    fn sliding(
        &mut self,
        kernel: [i32; 2],
        stride: [i32; 2],
        dilation: [i32; 2],
        output: [i32; 2],
    ) -> ValueId {
        let reach = [0, 1].map(|axis| (kernel[axis] - 1) * dilation[axis]);
        let pad = reach.map(|reach| [0, 1].map(|_| self.pick(&[0, 0, reach / 2, reach / 3])));
        let [height, width] = [0, 1].map(|axis| {
            (output[axis] - 1) * stride[axis] + reach[axis] + 1 - pad[axis][0] - pad[axis][1]
        });
        let (dtype, dims) = (
            self.pick(&[DType::I8, DType::I16]),
            [self.pick(&[1, 1, 2]), height, width, self.pick(&[1, 3, 4])],
        );
        let (input, kind) = (
            self.graph.input("x", dtype, &dims),
            self.pick(&[OpKind::Conv2d, OpKind::DepthwiseConv2d]),
        );
        self.layer(
            kind,
            input,
            kernel,
            Convolution { pad, stride, dilation, ..Convolution::default() },
        )
    }
}

/// Every case has to stay equal, and `rewrite` has to apply to at least half of them.
fn try_cases(rewrite: &str, count: u64, build: impl Fn(&mut Case) -> ValueId) {
    let applies = |&seed: &u64| {
        let mut case =
            Case { graph: Editor::new(), state: seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) };
        let result = build(&mut case);
        case.graph.output("y", result);
        optimized(&case.graph.finish().to_text().unwrap()).1.contains(&rewrite)
    };
    let applied = (0..count).filter(applies).count() as u64;
    assert!(2 * applied >= count, "{rewrite} applied to {applied} of {count}");
}

#[test]
fn strides_fold_into_channels() {
    try_cases("fold-pixels", 16, |case| {
        let (kernel, stride) = (
            [case.pick(&[1, 3, 4]), case.pick(&[2, 5, 9])],
            [case.pick(&[1, 2, 4]), case.pick(&[1, 2, 4, 7])],
        );
        let dilation = [1, case.pick(&[1, 1, 2])];
        case.sliding(kernel, stride, dilation, [3, 8])
    });
}

#[test]
fn what_an_exporter_cut_off_is_read_again() {
    try_cases("fold-pixels", 2, |case| {
        let samples = case.graph.input("x", DType::I16, &[1, 1, 160, 1]);
        let used = case.graph.slice(samples, &[0; 4], &[1, 1, 148, 1]);
        case.layer(
            OpKind::DepthwiseConv2d,
            used,
            [1, 20],
            Convolution { stride: [1, 16], ..Convolution::default() },
        )
    });
}

#[test]
fn dilations_become_phases() {
    try_cases("fold-dilation", 12, |case| {
        let (kernel, dilation) =
            (case.pick(&[[1, 3], [3, 1], [2, 3]]), [case.pick(&[3, 4]), case.pick(&[4, 5])]);
        let output = [case.pick(&[8, 9]), case.pick(&[10, 12])];
        case.sliding(kernel, [1; 2], dilation, output)
    });
}

#[test]
fn a_batch_becomes_rows() {
    try_cases("stack-batch", 2, |case| {
        let input = case.graph.input("x", DType::I8, &[6, 1, 8, 32]);
        case.layer(OpKind::Conv2d, input, [1, 3], Convolution::default())
    });
}

#[test]
fn a_constant_operand_of_a_matmul_becomes_weights() {
    for (rewrite, side) in [("constant-matmul", 1), ("swap-matmul", 0)] {
        try_cases(rewrite, 2, |case| {
            let mut operands = [case.graph.input("x", DType::I8, &[1, 16, 16]); 2];
            operands[side] = case.constant(DType::I8, &[1, 16, 16], 127);
            let sums = case.graph.matmul(operands[0], operands[1], [-3, 5]);
            case.narrowed(sums, 40, 2)
        });
    }
}

#[test]
fn argmax_keeps_the_first_of_equal_maxima() {
    try_cases("keyed-argmax", 10, |case| {
        let (classes, axis) = (case.pick(&[2, 3, 21, 64, 65, 128]), case.pick(&[0, 1, 2]));
        let mut dims = vec![case.pick(&[7, 16]), case.pick(&[9, 24])];
        dims.insert(axis, classes);
        let scores = case.graph.input("x", DType::I8, &dims);
        // Most pixels then have a tie.
        let (lo, hi) = case.pick(&[(-128, 127), (-128, -127), (100, 127)]);
        let scores = case.graph.clamp(scores, lo, hi);
        case.graph.argmax(scores, axis)
    });
}

#[test]
fn a_prelu_needs_no_select_whatever_its_slopes() {
    try_cases("prelu", 4, |case| {
        let x = case.graph.input("x", DType::I8, &[1, 8, 16, 16]);
        let (slopes, shift) = (case.constant(DType::I8, &[1, 1, 1, 16], 127), case.pick(&[35, 38]));
        let (centred, slopes) = (case.widened(x, -5), case.widened(slopes, 0));
        let product = case.graph.mul(centred, slopes, 0);
        // Rounded twice, the high branch is no line.
        let (low, coarse) = (case.narrowed(product, shift, 9), case.narrowed(centred, 32, 0));
        let doubling = Rescale { output_zp: 9, ..Rescale::by(1 << 30, 29) };
        let high = case.graph.rescale(coarse, DType::I8, &doubling);
        let zero = case.graph.scalar_like(centred, 0);
        let is_high = case.graph.greater_equal(centred, zero);
        case.graph.select(is_high, high, low)
    });
}

#[test]
fn a_prelu_is_two_lines_whatever_its_slopes() {
    for (least, most, shift) in [(-60, 60, 38), (0, 127, 36), (-127, 127, 36)] {
        try_cases("channel-lines", 2, |case| {
            let x = case.graph.input("x", DType::I8, &[1, 8, 16, 16]);
            let slopes: Vec<i64> = (0..16).map(|_| case.number(least, most)).collect();
            let slopes = case.graph.constant(DType::I8, &[1, 1, 1, 16], slopes);
            let (centred, slopes) = (case.widened(x, -5), case.widened(slopes, 0));
            let product = case.graph.mul(centred, slopes, 0);
            let (low, high) = (case.narrowed(product, shift, 9), case.narrowed(centred, 31, 9));
            let zero = case.graph.scalar_like(centred, 0);
            let is_high = case.graph.greater_equal(centred, zero);
            case.graph.select(is_high, high, low)
        });
    }
}

#[test]
fn an_offset_for_each_channel_is_one_line() {
    try_cases("channel-lines", 4, |case| {
        let (x, offsets) = (
            case.graph.input("x", DType::I8, &[256, 16]),
            case.constant(DType::I32, &[1, 16], 50_000),
        );
        let x = case.graph.rescale(x, DType::I32, &Rescale::by(1 << 30, 20));
        let sum = case.graph.add(x, offsets);
        let y = case.narrowed(sum, 41, -7);
        case.graph.clamp(y, -7, 100)
    });
}

#[test]
fn constant_and_unread_channels_are_left_out() {
    try_cases("dead-channels", 12, |case| {
        let x = case.graph.input("x", DType::I8, &[1, 6, 6, 4]);
        // Of four filters one is zero, one never passes the CLAMP, and one is not read.
        let weights: Vec<i64> =
            (0..32 * 4).map(|at| if at / 4 % 4 == 0 { 0 } else { case.number(-99, 99) }).collect();
        let weights = case.graph.constant(DType::I8, &[32, 1, 1, 4], weights);
        let biases = (0..32).map(|at| if at % 4 == 1 { -99_000 } else { 200 * at });
        let biases = case.graph.constant(DType::I32, &[32], biases);
        let sums = case.graph.conv2d(x, weights, biases, Convolution::default());
        let scaled = case.narrowed(sums, 38, -3);
        let first = case.graph.clamp(scaled, -3, 127);
        let padded = |width| Convolution { pad: [[width; 2]; 2], ..Convolution::default() };
        let how = padded(case.pick(&[0, 1]));
        let second = case.layer(OpKind::DepthwiseConv2d, first, [3, 3], how);
        let weights: Vec<i64> =
            (0..8 * 4 * 32).map(|at| if at % 4 == 2 { 3 } else { case.number(-99, 99) }).collect();
        let weights = case.graph.constant(DType::I8, &[8, 2, 2, 32], weights);
        let how = Convolution { input_zp: 5, weight_zp: 3, ..padded(case.pick(&[0, 0, 1])) };
        let bias = case.constant(DType::I32, &[1], 999);
        case.graph.conv2d(second, weights, bias, how)
    });
}

/// Our own back end applies `rewrite` to what `build` makes, and the results stay equal.
fn try_own(rewrite: &str, build: impl Fn(&mut Editor<'static>) -> ValueId) {
    let mut graph = Editor::new();
    let result = build(&mut graph);
    graph.output("y", result);
    let before = graph.finish();
    let accelerator = AnyBackend::from(Npu::default()).accelerator();
    let backend = AnyBackend(std::sync::Arc::new(crate::npu::Own(accelerator)));
    let (mut after, mut changes) = (before.clone(), Vec::new());
    improve(&mut after, &backend, Stage::AfterLegalizing, &mut changes);
    assert!(changes.iter().any(|change| change.name == rewrite), "{}", before.to_brief_text());
    let outcome = verify::verify(&before, &after, &quick());
    assert!(outcome.is_equal(), "{outcome}\n{}", after.to_brief_text());
}

#[test]
fn a_narrow_transpose_becomes_a_convolution() {
    let cases: [(DType, &[i32], &[i32]); 4] = [
        (DType::I8, &[3, 32, 32], &[1, 2, 0]),
        (DType::I16, &[3, 32, 32], &[1, 2, 0]),
        (DType::I8, &[32, 32, 5], &[2, 0, 1]),
        (DType::I8, &[16, 16, 3, 2, 2], &[2, 0, 3, 1, 4]),
    ];
    for (dtype, dims, perms) in cases {
        try_own("transpose-by-kernel", |graph| {
            let x = graph.input("x", dtype, dims);
            graph.transpose(x, perms)
        });
    }
}

#[test]
fn narrow_images_are_turned() {
    try_own("turn-images", |graph| {
        let mut case = Case { graph: std::mem::take(graph), state: 1 };
        let x = case.graph.input("x", DType::I8, &[1, 47, 3, 1]);
        let how = Convolution { pad: [[2, 1], [1, 1]], stride: [2, 1], ..Convolution::default() };
        let mut image = case.layer(OpKind::Conv2d, x, [4, 3], how);
        for _ in 0..6 {
            let how = Convolution { pad: [[1, 1]; 2], ..Convolution::default() };
            image = case.layer(OpKind::DepthwiseConv2d, image, [3, 3], how);
        }
        *graph = case.graph;
        graph.max_pool2d(image, Pool { kernel: [24, 3], stride: [1; 2], pad: [[0; 2]; 2] })
    });
}

#[test]
fn an_argmax_sorts_its_keys_by_a_convolution() {
    for classes in [4, 21] {
        try_own("keyed-argmax", |graph| {
            let x = graph.input("x", DType::I8, &[32, 32, classes]);
            graph.argmax(x, 2)
        });
    }
}

#[test]
fn a_gain_for_each_channel_becomes_a_convolution() {
    try_cases("channel-gain", 2, |case| {
        let (x, gains) =
            (case.graph.input("x", DType::I8, &[64, 32]), case.constant(DType::I8, &[1, 32], 127));
        let (x, gains) = (case.widened(x, 4), case.widened(gains, -128));
        let product = case.graph.mul(x, gains, 0);
        case.graph.rescale(product, DType::I16, &Rescale::by(1_500_000_000, 33))
    });
}

#[test]
fn a_mean_becomes_a_convolution() {
    try_cases("sum-by-kernel", 6, |case| {
        let (dtype, input_zp) = case.pick(&[(DType::I8, -7), (DType::I16, 0)]);
        let x = case.graph.input("x", dtype, &[1, 6, 10, 16]);
        let mut sums = case.widened(x, input_zp);
        for &axis in case.pick(&[&[1, 2][..], &[1], &[2, 1]]) {
            sums = case.graph.reduce_sum(sums, axis);
        }
        case.narrowed(sums, 36, 1)
    });
}

#[test]
fn a_global_pool_gets_more_pixels() {
    try_cases("wide-pool", 4, |case| {
        let x = case.graph.input("x", DType::I8, &[1, 7, 5, 64]);
        let pool = Pool { kernel: [7, 5], stride: [1; 2], pad: [[0; 2]; 2] };
        if case.pick(&[true, false]) {
            case.graph.avg_pool2d(x, pool, [3, -3])
        } else {
            case.graph.max_pool2d(x, pool)
        }
    });
}

#[test]
fn an_activation_rejoins_its_convolution() {
    try_cases("join-activation", 1, |case| {
        let x = case.graph.input("x", DType::I16, &[1, 1, 128, 16]);
        let weights = case.constant(DType::I8, &[16, 1, 1, 16], 9);
        let bias = case.constant(DType::I48, &[16], 9);
        let sums = case.graph.conv2d(x, weights, bias, Convolution::default());
        let scaled = case.graph.rescale(
            sums,
            DType::I16,
            &Rescale { scale32: false, ..Rescale::by(1 << 14, 20) },
        );
        let rows = case.graph.reshape(scaled, &[128, 16]);
        case.graph.clamp(rows, 0, 9000)
    });
}

#[test]
fn only_the_rows_that_are_read_are_computed() {
    try_cases("crop", 8, |case| {
        let x = case.graph.input("x", DType::I8, &[1, 1, 12, 16]);
        let tokens = case.layer(OpKind::Conv2d, x, [1, 1], Convolution::default());
        let heads = case.graph.reshape(tokens, &[12, 2, 4]);
        let queries = case.graph.transpose(heads, &[1, 0, 2]);
        let keys = case.graph.input("keys", DType::I8, &[2, 4, 6]);
        let scores = case.graph.matmul(queries, keys, [1, 2]);
        let total = case.graph.reduce_sum(scores, 2);
        let shares = case.graph.sub(scores, total);
        let shares = case.graph.transpose(shares, &[1, 0, 2]);
        let shares = case.graph.reshape(shares, &[3, 4, 12]);
        let size = case.pick(&[[1, 1, 12], [1, 2, 12], [1, 1, 3], [2, 4, 12], [2, 1, 6]]);
        let start =
            [0, 1, 2].map(|axis| case.number(0, ([3, 4, 12][axis] - size[axis]).into()) as i32);
        case.graph.slice(shares, &start, &size)
    });
}
