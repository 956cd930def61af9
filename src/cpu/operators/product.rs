//! Convolutions and MATMUL.

use std::iter::once;

use super::sum::{Sum, centred};
use super::window::{Tap, for_each_tap, pixel_loops, sweeps};
use crate::cpu::builder::{Builder, Unsupported};
use crate::cpu::expr::Expr;
use crate::cpu::helpers::Helper;
use crate::cpu::tensor::rounded;
use crate::cpu::word::Type;
use crate::ir::OpKind;

pub(super) fn convolution(code: &mut Builder<'_>) -> Result<(), Unsupported> {
    let (input, weight, output) = (code.input(0), code.input(1), code.output(0));
    let [bias, input_zp, weight_zp] = [2, 3, 4].map(|index| code.parameter(index));
    let accumulator = code.op.attr.acc_type().ok_or(Unsupported::Operator)?;
    let sweeps = sweeps(code)?;
    let last = sweeps.len() + 1;
    // A depthwise convolution has a group for each channel of the input, and the others have one.
    let depthwise = code.op.kind == OpKind::DepthwiseConv2d;
    let groups = if depthwise { input.dims[last] } else { 1 };
    let (depth, filters) = (input.dims[last] / groups, output.dims[last] / groups);
    let mut loops = pixel_loops(output.dims[0], &sweeps);
    loops.extend([("c", groups), ("oc", filters)]);

    code.nest(&loops, |code, counters| {
        let [batch, pixel @ .., group, filter] = counters else { return };
        let channel = group * filters + filter;
        let sum = Sum::new(code, accumulator);
        // With the zero point taken off at the end, Helium multiplies sixteen bytes at a time.
        let has_zero_point = input_zp.zero_point().constant() != Some(0);
        let factors = (has_zero_point && depth >= 16).then(|| Sum::new(code, accumulator));
        for_each_tap(code, &sweeps, pixel, Tap::default(), &|code, tap| {
            code.repeat("ic", depth, |code, source| {
                let at_input = input.at(once(batch).chain(&tap.input).chain([&(group + &source)]));
                let at_weight = if depthwise {
                    weight.at(tap.kernel.iter().chain([group, filter]))
                } else {
                    weight.at(once(filter).chain(&tap.kernel).chain([&source]))
                };
                let value = match factors {
                    Some(_) => input.read(at_input),
                    None => centred(&input, at_input, &input_zp),
                };
                let value = code.name("value", value);
                let factor = code.name("factor", centred(&weight, at_weight, &weight_zp));
                factors.iter().for_each(|factors| factors.add(code, factor.clone()));
                sum.add_product(code, value, factor);
            });
        });
        if let Some(factors) = factors {
            let offset = Expr::from(0) - input_zp.zero_point();
            sum.add(code, Expr::call(Helper::MulI32, [factors.total, offset]));
        }
        let bias = bias.read(if bias.count() == 1 { 0.into() } else { channel.clone() });
        let biased = match sum.total.kind() {
            Type::F32 if accumulator == output.dtype => sum.total + bias,
            Type::F32 => rounded(output.dtype, sum.total) + bias,
            // TOSA forbids an overflow here, but Arm's conformance tests have some, and saturate.
            Type::I64 => Expr::call(Helper::AddI64, [sum.total, bias]).clamp(output.bounds()),
            _ => Expr::call(Helper::AddI32, [sum.total, bias]),
        };
        code.write(&output, output.at(once(batch).chain(pixel).chain([&channel])), biased);
    });
    Ok(())
}

pub(super) fn matmul(code: &mut Builder<'_>) -> Result<(), Unsupported> {
    let (a, b, output) = (code.input(0), code.input(1), code.output(0));
    let [a_zp, b_zp] = [2, 3].map(|index| code.parameter(index));
    let loops = [("n", output.dims[0]), ("h", output.dims[1]), ("w", output.dims[2])];
    code.nest(&loops, |code, position| {
        let [n, h, w] = position else { return };
        let sum = Sum::new(code, output.dtype);
        code.repeat("c", a.dims[2], |code, c| {
            let left = code.name("left", centred(&a, a.at([n, h, &c]), &a_zp));
            let right = code.name("right", centred(&b, b.at([n, &c, w]), &b_zp));
            sum.add_product(code, left, right);
        });
        code.write(&output, output.at(position), sum.total);
    });
    Ok(())
}
