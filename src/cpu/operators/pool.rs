//! AVG_POOL2D and MAX_POOL2D.

use std::iter::once;

use super::elementwise::{larger, round_shift_high};
use super::reduce::extreme;
use super::sum::{Sum, centred};
use super::window::{Sweep, Tap, for_each_tap, pixel_loops, sweeps};
use crate::cpu::builder::{Builder, Unsupported};
use crate::cpu::expr::Expr;
use crate::cpu::helpers::Helper;
use crate::cpu::word::Type;

pub(super) fn average(code: &mut Builder<'_>) -> Result<(), Unsupported> {
    let (input, output) = (code.input(0), code.output(0));
    let [input_zp, output_zp] = [1, 2].map(|index| code.parameter(index));
    let accumulator = code.op.attr.acc_type().ok_or(Unsupported::Operator)?;
    let sweeps = sweeps(code)?;
    code.nest(&pixel_loops(output.dims[0], &sweeps), |code, counters| {
        let [batch, pixel @ ..] = counters else { return };
        let rows = covered(code, "rows", &sweeps[0], &pixel[0]);
        let columns = covered(code, "columns", &sweeps[1], &pixel[1]);
        let count = code.name("count", rows * columns);
        // The specification's `reciprocal_scale`.
        let bits =
            code.name("bits", Expr::from(32) - Expr::call(Helper::LeadingZeros, [&count - 1]));
        let numerator = Expr::Constant(Type::I64, (1 << 30) + 1) << &bits;
        let multiplier = code.name("multiplier", (numerator / &count).to(Type::I32));
        // The sum of a small window is raised, so that the shift exceeds 32.
        let lift = code.name("lift", Expr::call(Helper::MaxI32, [Expr::from(3) - &bits, 0.into()]));

        code.repeat("c", output.dims[3], |code, channel| {
            let sum = Sum::new(code, accumulator);
            for_each_tap(code, &sweeps, pixel, Tap::default(), &|code, tap| {
                let index = input.at(once(batch).chain(&tap.input).chain([&channel]));
                sum.add(code, centred(&input, index, &input_zp));
            });
            let mean = if input.dtype.is_float() {
                match count.constant().filter(|&count| (count as u64).is_power_of_two()) {
                    Some(count) => sum.total * Expr::float(1.0 / count as f32),
                    None => sum.total / count,
                }
            } else {
                let raised = sum.total * (Expr::from(1) << &lift);
                let scaled =
                    code.name("mean", round_shift_high(raised, multiplier, bits + lift + 30));
                (scaled + output_zp.zero_point()).clamp(output.bounds())
            };
            code.write(&output, output.at(counters.iter().chain([&channel])), mean);
        });
    });
    Ok(())
}

/// How many taps of the window of result `position` are not on padding. Padding is narrower than
/// the kernel, so there is at least one.
fn covered(code: &mut Builder<'_>, name: &str, sweep: &Sweep, position: &Expr) -> Expr {
    let window = sweep.window;
    if window.pad == [0, 0] {
        return window.kernel.into();
    }
    let end =
        Expr::call(Helper::MinI32, [sweep.start(position) + window.kernel, window.input.into()]);
    code.name(name, end - Expr::call(Helper::MaxI32, [sweep.start(position), 0.into()]))
}

pub(super) fn maximum(code: &mut Builder<'_>) -> Result<(), Unsupported> {
    let (op, input, output) = (code.op, code.input(0), code.output(0));
    let sweeps = sweeps(code)?;
    let mut loops = pixel_loops(output.dims[0], &sweeps);
    loops.push(("c", output.dims[3]));
    code.nest(&loops, |code, counters| {
        let [batch, pixel @ .., channel] = counters else { return };
        let best = code.variable("best", extreme(op, &input, false));
        for_each_tap(code, &sweeps, pixel, Tap::default(), &|code, tap| {
            let value = input.read(input.at(once(batch).chain(&tap.input).chain([channel])));
            code.set(&best, larger(op, best.clone(), value));
        });
        code.write(&output, output.at(counters), best);
    });
    Ok(())
}
