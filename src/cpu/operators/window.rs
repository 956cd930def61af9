//! The loops over the taps of a convolution's or a pool's window.
//!
//! A *tap* is a position in the kernel with the position in the input that it covers. Taps that
//! fall on padding are skipped.

use crate::cpu::builder::{Builder, Unsupported};
use crate::cpu::expr::Expr;
use crate::cpu::word::Type;
use crate::ir::OpKind;
use crate::spec::Window;

/// One spatial axis.
pub(super) struct Sweep {
    pub window: Window,
    output: i64,
    transposed: bool,
    /// Of the counters in the output, the kernel and the input.
    names: [&'static str; 3],
}

/// Coordinates along each spatial axis.
#[derive(Default)]
pub(super) struct Tap {
    pub kernel: Vec<Expr>,
    pub input: Vec<Expr>,
}

pub(super) fn sweeps(code: &Builder<'_>) -> Result<Vec<Sweep>, Unsupported> {
    const NAMES: [[&str; 3]; 3] = [["od", "kd", "d"], ["oy", "ky", "y"], ["ox", "kx", "x"]];
    let dims = code.output(0).dims;
    let extents = &dims[1..dims.len() - 1];
    let transposed = code.op.kind == OpKind::TransposeConv2d;
    let axes = Window::all(code.op).zip(extents).zip(&NAMES[3 - extents.len()..]);
    axes.map(|((window, &output), &names)| {
        let Window { kernel, stride, dilation, pad, .. } = window;
        let reach = output * if transposed { 1 } else { stride } + kernel * dilation;
        let fits = reach + stride + pad[0].abs() <= i32::MAX.into();
        fits.then_some(Sweep { window, output, transposed, names }).ok_or(Unsupported::Size)
    })
    .collect()
}

/// The loops over the batch and the pixels of the result.
pub(super) fn pixel_loops(batch: i64, sweeps: &[Sweep]) -> Vec<(&'static str, i64)> {
    let spatial = sweeps.iter().map(|sweep| (sweep.names[0], sweep.output));
    [("n", batch)].into_iter().chain(spatial).collect()
}

/// Calls `write` inside the loops over the taps for the result's `pixel`.
pub(super) fn for_each_tap(
    code: &mut Builder<'_>,
    sweeps: &[Sweep],
    pixel: &[Expr],
    mut tap: Tap,
    write: &dyn Fn(&mut Builder<'_>, &Tap),
) {
    let Some((sweep, inner)) = sweeps.split_first() else { return write(code, &tap) };
    let along = if sweep.transposed { Sweep::transposed_taps } else { Sweep::taps };
    along(
        sweep,
        code,
        &pixel[0],
        Box::new(|code, kernel, input| {
            tap.kernel.push(kernel);
            tap.input.push(input);
            for_each_tap(code, inner, &pixel[1..], tap, write);
        }),
    );
}

/// Takes the coordinates in the kernel and in the input.
type Visit<'f> = Box<dyn FnOnce(&mut Builder<'_>, Expr, Expr) + 'f>;

fn always() -> Expr {
    Expr::Constant(Type::Bool, 1)
}

impl Sweep {
    /// Where the window of result `position` starts in the input.
    pub(super) fn start(&self, position: &Expr) -> Expr {
        position * self.window.stride - self.window.pad[0]
    }

    /// Whether the taps of result `position` all lie side by side in the input, as do those of the
    /// `earlier` results before it. With about how often that is so.
    pub(super) fn is_interior(&self, position: &Expr, earlier: i64) -> (Expr, f64) {
        let Window { input, kernel, stride, dilation, pad } = self.window;
        let first = (pad[0] + stride - 1) / stride + earlier;
        let end = (input + pad[0] - kernel).div_euclid(stride) + 1;
        if self.transposed || dilation > 1 || first >= end {
            return (!always(), 0.0);
        }
        let after_start = if first > 0 { position.clone().at_least(first) } else { always() };
        let before_end = if end < self.output { position.clone().less(end) } else { always() };
        (after_start & before_end, (end - first) as f64 / self.output as f64)
    }

    fn taps(&self, code: &mut Builder<'_>, position: &Expr, visit: Visit<'_>) {
        let Window { input, kernel, dilation, pad, .. } = self.window;
        code.repeat(self.names[1], kernel, |code, tap| {
            let source = code.name(self.names[2], self.start(position) + &tap * dilation);
            let after_start = if pad[0] > 0 { source.clone().at_least(0) } else { always() };
            let before_end = if pad[1] > 0 { source.clone().less(input) } else { always() };
            code.when(after_start & before_end, self.share(), |code| visit(code, tap, source));
        });
    }

    /// Only every `stride`th position of the kernel meets an input.
    fn transposed_taps(&self, code: &mut Builder<'_>, position: &Expr, visit: Visit<'_>) {
        let Window { input, kernel, stride, pad, .. } = self.window;
        let steps = (kernel + stride - 1) / stride;
        let share = (input * kernel) as f64 / (self.output * steps) as f64;
        code.repeat("step", steps, |code, step| {
            let first = (position + (-pad[0]).rem_euclid(stride)) % stride;
            let tap = code.name(self.names[1], first + step * stride);
            let source = code.name(self.names[2], (position - pad[0] - &tap) / stride);
            let in_kernel = if kernel % stride > 0 { tap.clone().less(kernel) } else { always() };
            let in_input = source.clone().at_least(0) & source.clone().less(input);
            code.when(in_kernel & in_input, share.min(1.0), |code| visit(code, tap, source));
        });
    }

    /// Of the taps that are not on padding, from a sample of the kernel's positions.
    fn share(&self) -> f64 {
        let Window { input, kernel, stride, dilation, pad } = self.window;
        let taps = (0..kernel).step_by(kernel as usize / 64 + 1).map(|tap| {
            let results_before = |edge: i64| {
                (edge + pad[0] - tap * dilation + stride - 1)
                    .div_euclid(stride)
                    .clamp(0, self.output)
            };
            results_before(input) - results_before(0)
        });
        let (samples, inside) =
            taps.fold((0, 0), |(samples, sum), count| (samples + 1, sum + count));
        inside as f64 / (samples * self.output) as f64
    }
}
