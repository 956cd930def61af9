//! FFT2D and RFFT2D, whose sides are powers of two.
//!
//! They need no memory but their results. The input is copied there in bit-reversed order, and
//! radix-2 butterflies transform the rows and then the columns. A real row of `W` is taken as
//! `W / 2` complex numbers, whose transform is then *untangled* into the `W / 2 + 1` results.
//!
//! `local_bound` asks for the accuracy of the plain sum, so it gets the plain sum.

use std::f32::consts::TAU;

use crate::cpu::builder::{Axis, Builder, Unsupported, merged};
use crate::cpu::expr::Expr;
use crate::cpu::helpers::Helper;
use crate::cpu::tensor::Tensor;
use crate::ir::Attr;

/// A real and an imaginary part.
type Complex = [Expr; 2];

struct Transform {
    real: Tensor,
    imaginary: Option<Tensor>,
    results: [Tensor; 2],
    inverse: bool,
}

pub(super) fn transform(code: &mut Builder<'_>) -> Result<(), Unsupported> {
    let (inverse, local_bound) = match code.op.attr {
        Attr::Fft { inverse, local_bound } => (inverse, local_bound),
        Attr::Rfft { local_bound } => (false, local_bound),
        _ => return Err(Unsupported::Operator),
    };
    let imaginary = (code.op.inputs.len() > 1).then(|| code.input(1));
    let results = [code.output(0), code.output(1)];
    let transform = Transform { real: code.input(0), imaginary, results, inverse };
    // The plain sum multiplies two coordinates.
    let longest = if local_bound { 1 << 15 } else { 1 << 28 };
    let is_valid = |&side: &i64| side <= longest && (side as u64).is_power_of_two();
    if !transform.real.dims[1..].iter().all(is_valid) {
        return Err(Unsupported::Size);
    }
    if local_bound {
        transform.summed(code)
    } else {
        transform.fast(code)
    }
    Ok(())
}

fn times([a, b]: &Complex, [c, d]: &Complex) -> Complex {
    [a * c - b * d, a * d + b * c]
}

fn named(code: &mut Builder<'_>, name: &str, [real, imaginary]: Complex) -> Complex {
    [code.name(&format!("{name}_re"), real), code.name(&format!("{name}_im"), imaginary)]
}

impl Transform {
    fn read(&self, index: &Expr) -> Complex {
        self.results.each_ref().map(|part| part.read(index.clone()))
    }

    fn write(&self, code: &mut Builder<'_>, index: &Expr, value: Complex) {
        for (part, value) in self.results.iter().zip(value) {
            code.write(part, index.clone(), value);
        }
    }

    fn input(&self, index: Expr) -> Complex {
        let imaginary = self.imaginary.as_ref().map(|part| part.read(index.clone()));
        [self.real.read(index), imaginary.unwrap_or(Expr::float(0.0))]
    }

    /// The root of unity at `part / whole` of a turn, which is exact at each quarter.
    fn root(&self, code: &mut Builder<'_>, part: &Expr, whole: &Expr) -> Complex {
        let turn = Expr::float(if self.inverse { TAU } else { -TAU });
        let angle = code.name("angle", turn * part / whole);
        let quarters = code.name("quarters", (part * 4) % (whole * 2));
        let unless = |is_zero: Expr, helper| {
            is_zero.select(Expr::float(0.0), Expr::call(helper, [angle.clone()]))
        };
        let cosine = unless(quarters.clone().equal(whole), Helper::Cos);
        named(code, "root", [cosine, unless(quarters.equal(0), Helper::Sin)])
    }

    fn summed(&self, code: &mut Builder<'_>) {
        let (&[batch, height, width], output) = (&self.real.dims[..], &self.results[0]) else {
            return;
        };
        let whole = height.max(width);
        code.nest(&[("n", batch), ("oy", height), ("ox", output.dims[2])], |code, to| {
            let sum = ["sum_re", "sum_im"].map(|name| code.variable(name, Expr::float(0.0)));
            code.nest(&[("y", height), ("x", width)], |code, from| {
                let down = &from[0] * &to[1] % height * (whole / height);
                let across = &from[1] * &to[2] % width * (whole / width);
                let part = code.name("part", (down + across) % whole);
                let root = self.root(code, &part, &whole.into());
                let value =
                    named(code, "value", self.input(self.real.at([&to[0], &from[0], &from[1]])));
                for (total, term) in sum.iter().zip(times(&value, &root)) {
                    code.set(total, total + term);
                }
            });
            self.write(code, &output.at(to), sum);
        });
    }

    fn fast(&self, code: &mut Builder<'_>) {
        let (&[batch, height, width], output) = (&self.real.dims[..], &self.results[0]) else {
            return;
        };
        let paired = self.imaginary.is_none() && width > 1;
        let (length, pitch) = (if paired { width / 2 } else { width }, output.dims[2]);
        let reversed = |code: &mut Builder<'_>, name, index: &Expr, count: i64| {
            let bits = i64::from(count.ilog2()).into();
            code.name(name, Expr::call(Helper::ReverseBits, [index.clone(), bits]))
        };
        code.nest(&[("n", batch), ("y", height)], |code, from| {
            let row = reversed(code, "row", &from[1], height);
            code.repeat("x", length, |code, x| {
                let column = reversed(code, "column", &x, length);
                let at = |x: Expr| self.real.at([&from[0], &from[1], &x]);
                let value = if paired {
                    [self.real.read(at(&x * 2)), self.real.read(at(&x * 2 + 1))]
                } else {
                    self.input(at(x))
                };
                self.write(code, &output.at([&from[0], &row, &column]), value);
            });
        });

        let axis = |extent, stride| Axis { extent, strides: vec![stride] };
        self.butterflies(code, length, 1, &merged([axis(batch * height, pitch)]));
        if paired {
            self.untangle(code, length, batch * height);
        }
        self.butterflies(
            code,
            height,
            pitch,
            &merged([axis(batch, height * pitch), axis(pitch, 1)]),
        );
    }

    /// Transforms each of `lines`, which has `length` elements that are `stride` apart.
    fn butterflies(&self, code: &mut Builder<'_>, length: i64, stride: i64, lines: &[Axis]) {
        let stages = i64::from(length.ilog2());
        let pairs = lines.iter().map(|axis| axis.extent).product::<i64>() * length / 2 * stages;
        code.repeat("stage", stages, |code, stage| {
            let half = code.name("half", Expr::from(1) << &stage);
            code.repeat_to("offset", half.clone(), length as u64 - 1, |code, offset| {
                let root = self.root(code, &offset, &(&half * 2));
                code.traverse(lines, &[0], |code, start| {
                    let groups = Expr::from(length / 2) >> stage;
                    code.repeat_to("group", groups, pairs as u64, |code, group| {
                        let low =
                            code.name("low", &start[0] + (group * 2 * &half + offset) * stride);
                        let high = code.name("high", &low + &half * stride);
                        let [a, b] = named(code, "even", self.read(&low));
                        let [c, d] = named(code, "odd", times(&self.read(&high), &root));
                        self.write(code, &low, [&a + &c, &b + &d]);
                        self.write(code, &high, [a - c, b - d]);
                    });
                });
            });
        });
    }

    /// Elements `k` and `length - k` of a row give the transforms of its even and odd samples.
    fn untangle(&self, code: &mut Builder<'_>, length: i64, rows: i64) {
        let half = |value: Expr| value * Expr::float(0.5);
        code.repeat_to("k", (length / 2 + 1).into(), length as u64 / 2 + 1, |code, k| {
            let root = self.root(code, &k, &(2 * length).into());
            let mirror = code.name("mirror", Expr::from(length) - &k);
            code.repeat("line", rows, |code, line| {
                let start = line * (length + 1);
                // Halving comes first, so that no sum is larger than the result.
                let [a, b] = named(code, "low", self.read(&(&start + &k)).map(half));
                let high = self.read(&(&start + &mirror % length));
                let [c, d] = named(code, "high", high.map(half));
                let [e, f] = named(code, "even", [&a + &c, &b - &d]);
                let [g, h] = named(code, "odd", times(&[b + d, c - a], &root));
                self.write(code, &(&start + &k), [&e + &g, &f + &h]);
                self.write(code, &(start + mirror), [e - g, h - f]);
            });
        });
    }
}
