//! Convolutions and MATMUL.

use std::iter::once;

use itertools::Itertools;

use super::sum::{Sum, centred};
use super::window::{Sweep, Tap, for_each_tap, pixel_loops, sweeps};
use crate::cpu::builder::{Builder, Unsupported};
use crate::cpu::expr::Expr;
use crate::cpu::helpers::Helper;
use crate::cpu::tensor::{Tensor, rounded};
use crate::cpu::word::Type;
use crate::ir::{DType, OpKind};

/// The filters or rows that share each load of the other operand. Floats take more registers.
const INTEGERS_AT_ONCE: i64 = 4;
const FLOATS_AT_ONCE: i64 = 2;

struct Convolution {
    input: Tensor,
    weight: Tensor,
    output: Tensor,
    bias: Tensor,
    input_zp: Tensor,
    weight_zp: Tensor,
    accumulator: DType,
    sweeps: Vec<Sweep>,
    /// A depthwise convolution has a group for each channel of the input, and the others have one.
    groups: i64,
    /// The channels of a group in the input, and in the result.
    depth: i64,
    filters: i64,
}

pub(super) fn convolution(code: &mut Builder<'_>) -> Result<(), Unsupported> {
    let (input, weight, output) = (code.input(0), code.input(1), code.output(0));
    let [bias, input_zp, weight_zp] = [2, 3, 4].map(|index| code.parameter(index));
    let accumulator = code.op.attr.acc_type().ok_or(Unsupported::Operator)?;
    let sweeps = sweeps(code)?;
    let last = sweeps.len() + 1;
    let groups = if code.op.kind == OpKind::DepthwiseConv2d { input.dims[last] } else { 1 };
    let (depth, filters) = (input.dims[last] / groups, output.dims[last] / groups);
    let terms = depth * sweeps.iter().map(|sweep| sweep.window.kernel).product::<i64>();
    let heaviest = if weight_zp.zero_point().constant() == Some(0) { 128 } else { 255 };
    // Few products of an int16 and a weight cannot leave 32 bits.
    let is_short = accumulator == DType::I48 && terms * heaviest < 1 << 16;
    let accumulator = if is_short { DType::I32 } else { accumulator };
    // Integers can be summed in any order, so a vector can hold terms of one sum.
    let is_deep = !input.dtype.is_float() && depth >= 4;
    let write = if is_deep { Convolution::in_blocks } else { Convolution::one_by_one };
    write(
        &Convolution {
            input,
            weight,
            output,
            bias,
            input_zp,
            weight_zp,
            accumulator,
            sweeps,
            groups,
            depth,
            filters,
        },
        code,
    );
    Ok(())
}

impl Convolution {
    fn one_by_one(&self, code: &mut Builder<'_>) {
        let mut loops = pixel_loops(self.output.dims[0], &self.sweeps);
        loops.extend([("c", self.groups), ("oc", self.filters)]);
        code.nest(&loops, |code, counters| {
            let [pixel @ .., group, filter] = counters else { return };
            let sum = Sum::new(code, self.accumulator);
            self.for_each_term(code, pixel, group, &|code, at_input, kernel, source| {
                let value = centred(&self.input, at_input, &self.input_zp);
                // A name holds a register for each vector of a turn, unless the lanes share it.
                let (value, at_weight) = match code.op.kind {
                    OpKind::DepthwiseConv2d => {
                        (value, self.weight.at(kernel.iter().chain([group, filter])))
                    }
                    _ => (
                        code.name("value", value),
                        self.weight.at(once(filter).chain(kernel).chain([source])),
                    ),
                };
                let factor = centred(&self.weight, at_weight, &self.weight_zp);
                sum.add_product(code, value, factor);
            });
            self.finish(code, pixel, &(group * self.filters + filter), sum);
        });
    }

    /// The input's zero point is taken off at the end, times the sum of the weights that were used.
    /// Along a row that sum changes only next to padding.
    fn in_blocks(&self, code: &mut Builder<'_>) {
        let mut loops = pixel_loops(self.output.dims[0], &self.sweeps);
        let (Some((name, width)), Some(across)) = (loops.pop(), self.sweeps.last()) else { return };
        let offset = Expr::from(0) - self.input_zp.zero_point();
        let factor = |filter: &Expr, kernel: &[Expr], source: &Expr| {
            let index = self.weight.at(once(filter).chain(kernel).chain([source]));
            centred(&self.weight, index, &self.weight_zp)
        };
        let sums = |code: &mut Builder<'_>, count: usize| {
            (0..count).map(|_| Sum::new(code, self.accumulator)).collect_vec()
        };
        code.nest(&loops, |code, row| {
            code.repeat_in_blocks("block", self.filters, INTEGERS_AT_ONCE, |code, filters| {
                let has_zero_point = offset.constant() != Some(0);
                let weights = sums(code, if has_zero_point { filters.len() } else { 0 });
                code.repeat(name, width, |code, column| {
                    let (has_same_taps, share) = across.is_interior(&column, 1);
                    let pixel = [row, &[column]].concat();
                    if has_zero_point {
                        code.when(!has_same_taps, 1.0 - share, |code| {
                            weights.iter().for_each(|sum| code.set(&sum.total, 0.into()));
                            self.for_each_term(
                                code,
                                &pixel,
                                &0.into(),
                                &|code, _, kernel, source| {
                                    for (sum, filter) in weights.iter().zip(filters) {
                                        sum.add(code, factor(filter, kernel, source));
                                    }
                                },
                            );
                        });
                    }
                    let sums = sums(code, filters.len());
                    for (sum, weights) in sums.iter().zip(&weights) {
                        sum.add(
                            code,
                            Expr::call(Helper::MulI32, [weights.total.clone(), offset.clone()]),
                        );
                    }
                    self.for_each_term(code, &pixel, &0.into(), &|code, index, kernel, source| {
                        let value = code.name("value", self.input.read(index));
                        for (sum, filter) in sums.iter().zip(filters) {
                            sum.add_product(code, value.clone(), factor(filter, kernel, source));
                        }
                    });
                    for (sum, filter) in sums.into_iter().zip(filters) {
                        self.finish(code, &pixel, filter, sum);
                    }
                });
            });
        });
    }

    /// `pixel` starts with the batch. Away from padding, a row of the kernel is one long tap.
    fn for_each_term(&self, code: &mut Builder<'_>, pixel: &[Expr], group: &Expr, write: Term<'_>) {
        let ([batch, .., column], [rows @ .., across]) = (pixel, &self.sweeps[..]) else { return };
        let channels = |code: &mut Builder<'_>, count, kernel: &[Expr], input: &[Expr]| {
            code.repeat("ic", count, |code, source| {
                let index = self.input.at(once(batch).chain(input).chain([&(group + &source)]));
                write(code, index, kernel, &source);
            });
        };
        let (is_interior, share) = match code.op.kind {
            OpKind::DepthwiseConv2d => (Expr::Constant(Type::Bool, 0), 0.0),
            _ => across.is_interior(column, 0),
        };
        code.when(is_interior.clone(), share, |code| {
            for_each_tap(code, rows, &pixel[1..], Tap::default(), &|code, tap| {
                let kernel = [&tap.kernel[..], &[0.into()]].concat();
                let input = [&tap.input[..], &[across.start(column)]].concat();
                channels(code, across.window.kernel * self.depth, &kernel, &input);
            });
        });
        code.when(!is_interior, 1.0 - share, |code| {
            for_each_tap(code, &self.sweeps, &pixel[1..], Tap::default(), &|code, tap| {
                channels(code, self.depth, &tap.kernel, &tap.input);
            });
        });
    }

    fn finish(&self, code: &mut Builder<'_>, pixel: &[Expr], channel: &Expr, sum: Sum) {
        let Self { bias, output, .. } = self;
        let bias = bias.read(if bias.count() == 1 { 0.into() } else { channel.clone() });
        let biased = match bias.kind() {
            Type::F32 if self.accumulator == output.dtype => sum.total + bias,
            Type::F32 => rounded(output.dtype, sum.total) + bias,
            // TOSA forbids an overflow here, but Arm's conformance tests have some, and saturate.
            Type::I64 => Expr::call(Helper::AddI64, [sum.total, bias]).clamp(output.bounds()),
            _ => Expr::call(Helper::AddI32, [sum.total, bias]),
        };
        code.write(output, output.at(pixel.iter().chain([channel])), biased);
    }
}

/// Takes the index in the input, the position in the kernel and the channel in the group.
type Term<'f> = &'f dyn Fn(&mut Builder<'_>, Expr, &[Expr], &Expr);

pub(super) fn matmul(code: &mut Builder<'_>) -> Result<(), Unsupported> {
    let (a, b, output) = (code.input(0), code.input(1), code.output(0));
    let [a_zp, b_zp] = [2, 3].map(|index| code.parameter(index));
    // Float16s stay as memory holds them, which is how Helium multiplies and adds them.
    let is_half = [a.dtype, output.dtype] == [DType::F16; 2];
    let accumulator = if is_half { DType::I32 } else { output.dtype };
    let factor = |tensor: &Tensor, index, zero_point| {
        if is_half { tensor.load(index) } else { centred(tensor, index, zero_point) }
    };
    let at_once = if a.dtype.is_float() { FLOATS_AT_ONCE } else { INTEGERS_AT_ONCE };
    code.repeat("n", output.dims[0], |code, n| {
        code.repeat_in_blocks("h", output.dims[1], at_once, |code, rows| {
            code.repeat("w", output.dims[2], |code, w| {
                let sums = rows.iter().map(|_| Sum::new(code, accumulator)).collect_vec();
                code.repeat("c", a.dims[2], |code, c| {
                    let right = code.name("right", factor(&b, b.at([&n, &c, &w]), &b_zp));
                    for (sum, h) in sums.iter().zip(rows) {
                        let left = code.name("left", factor(&a, a.at([&n, h, &c]), &a_zp));
                        if is_half {
                            let terms = [left, right.clone(), sum.total.clone()];
                            code.set(&sum.total, Expr::call(Helper::MulAddHalf, terms));
                        } else {
                            sum.add_product(code, left, right.clone());
                        }
                    }
                });
                for (sum, h) in sums.into_iter().zip(rows) {
                    let write = if is_half { Builder::store } else { Builder::write };
                    write(code, &output, output.at([&n, h, &w]), sum.total);
                }
            });
        });
    });
    Ok(())
}
