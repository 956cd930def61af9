//! FFT2D and RFFT2D, whose sides are powers of two.
//!
//! They need no memory but their results. The input is copied there in bit-reversed order, and
//! radix-2 butterflies transform the rows and then the columns. The first two stages, which multiply
//! by nothing, are part of the copy. A real row of `W` is taken as `W / 2` complex numbers, whose
//! transform is then *untangled* into the `W / 2 + 1` results.
//!
//! `local_bound` asks for the accuracy of the plain sum, so it gets the plain sum.

use itertools::Itertools;

use crate::cpu::builder::{Axis, Builder, Unsupported, merged};
use crate::cpu::expr::Expr;
use crate::cpu::helpers::Helper;
use crate::cpu::table::Table;
use crate::cpu::tensor::Tensor;
use crate::ir::Attr;

/// The points that are transformed as they are copied.
const FIRST_POINTS: i64 = 4;
/// The most elements by which a Helium load can move its pointer on.
const LONGEST_STEP: i64 = 127;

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

    /// The root of unity at `part / whole` of a turn, which is exact at each quarter. `part` is
    /// less than `end`.
    fn root(&self, code: &mut Builder<'_>, part: &Expr, end: i64, whole: i64) -> Complex {
        let period = whole.max(4);
        let (index, quarter) = (part * (period / whole), period / 4);
        let sines = Table::Sines { period, count: end * (period / whole) + quarter };
        let (cosine, sine) = (code.look_up(sines, &index + quarter), code.look_up(sines, index));
        named(code, "root", [cosine, sine])
    }

    /// `value`, turned by the angle of `root` in the transform's direction.
    fn turned(&self, [a, b]: &Complex, [cosine, sine]: &Complex) -> Complex {
        match self.inverse {
            true => [a * cosine - b * sine, b * cosine + a * sine],
            false => [a * cosine + b * sine, b * cosine - a * sine],
        }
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
                let root = self.root(code, &part, whole, whole);
                let value =
                    named(code, "value", self.input(self.real.at([&to[0], &from[0], &from[1]])));
                for (total, term) in sum.iter().zip(self.turned(&value, &root)) {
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
        let points = FIRST_POINTS.min(length);
        let groups = length / points;
        code.nest(&[("n", batch), ("y", height)], |code, to| {
            let row = reversed(code, "row", &to[1], height);
            code.repeat("group", groups, |code, group| {
                let column = reversed(code, "column", &group, groups);
                let at = |x: Expr| self.real.at([&to[0], &row, &x]);
                let value = |point: i64| match &column + point * groups {
                    x if paired => [self.real.read(at(&x * 2)), self.real.read(at(&x * 2 + 1))],
                    x => self.input(at(x)),
                };
                let first = output.at([&to[0], &to[1], &(group * points)]);
                self.few_points(code, &(0..points).map(value).collect_vec(), &first);
            });
        });

        let axis = |extent, stride| Axis { extent, strides: vec![stride] };
        for half in (points.ilog2()..length.ilog2()).map(|stage| 1 << stage) {
            let groups = merged([axis(batch * height, pitch), axis(length / half / 2, 2 * half)]);
            // Short groups are many, and a root that has been loaded can serve them all.
            let is_short = 2 * half <= LONGEST_STEP && half * half <= length * batch * height;
            let around = if is_short { [&[], &groups[..]] } else { [&groups[..], &[]] };
            self.butterflies(code, half, 1, around);
        }
        if paired {
            self.untangle(code, length, batch * height);
        }
        for half in (0..height.ilog2()).map(|stage| 1 << stage) {
            let groups = axis(batch * height / half / 2, 2 * half * pitch);
            self.butterflies(code, half, pitch, [&[groups], &[axis(pitch, 1)]]);
        }
    }

    /// Writes the transform of up to four values, whose roots only swap and negate. Real parts come
    /// first, since all at once would not fit the registers.
    fn few_points(&self, code: &mut Builder<'_>, values: &[Complex], first: &Expr) {
        let pair = |code: &mut Builder<'_>, terms: [&Expr; 2]| {
            let [low, high] = terms.map(|term| code.name("value", term.clone()));
            [code.name("sum", &low + &high), code.name("difference", low - high)]
        };
        let mut differences = Vec::new();
        for (part, result) in self.results.iter().enumerate() {
            let terms = match values.iter().map(|value| &value[part]).collect_vec()[..] {
                [low, high] => pair(code, [low, high]).into(),
                [a, b, c, d] => {
                    let ([even, low], [odd, high]) = (pair(code, [a, c]), pair(code, [b, d]));
                    differences.push([low, high]);
                    pair(code, [&even, &odd]).into()
                }
                _ => vec![values[0][part].clone()],
            };
            for (term, place) in terms.into_iter().zip(0..) {
                code.write(result, first + place * (values.len() as i64 / 2), term);
            }
        }
        if let [[a, c], [b, d]] = &differences[..] {
            let [ahead, behind] = if self.inverse { [3, 1] } else { [1, 3] };
            self.write(code, &(first + ahead), [a + d, b - c]);
            self.write(code, &(first + behind), [a - d, b + c]);
        }
    }

    /// One stage: joins transforms of `half` elements, which are `stride` apart, two by two. The
    /// axes that lead to each pair go outside the loop over its elements, or inside.
    fn butterflies(&self, code: &mut Builder<'_>, half: i64, stride: i64, axes: [&[Axis]; 2]) {
        code.traverse(axes[0], &[0], |code, outer| {
            code.repeat("offset", half, |code, offset| {
                let root = (half > 1).then(|| self.root(code, &offset, half, 2 * half));
                code.traverse(axes[1], &[0], |code, inner| {
                    let low = &outer[0] + &inner[0] + offset * stride;
                    let high = &low + half * stride;
                    let mut odd = named(code, "high", self.read(&high));
                    if let Some(root) = &root {
                        odd = named(code, "odd", self.turned(&odd, root));
                    }
                    let ([a, b], [c, d]) = (named(code, "even", self.read(&low)), odd);
                    self.write(code, &low, [&a + &c, &b + &d]);
                    self.write(code, &high, [a - c, b - d]);
                });
            });
        });
    }

    /// Elements `k` and `length - k` of a row give the transforms of its even and odd samples.
    fn untangle(&self, code: &mut Builder<'_>, length: i64, rows: i64) {
        let (zero, half) = (|| Expr::float(0.0), |value: Expr| value * Expr::float(0.5));
        code.repeat("line", rows, |code, line| {
            let start = line * (length + 1);
            let [even, odd] = named(code, "first", self.read(&start));
            self.write(code, &start, [&even + &odd, zero()]);
            self.write(code, &(&start + length), [even - odd, zero()]);
            code.repeat("k", length / 2, |code, before| {
                let k = before + 1;
                let (low, high) = (&start + &k, &start + length - &k);
                // Halving comes first, so that no sum is larger than the result.
                let [a, b] = named(code, "low", self.read(&low).map(half));
                let [c, d] = named(code, "high", self.read(&high).map(half));
                let [e, f] = named(code, "even", [&a + &c, &b - &d]);
                let odd = named(code, "odd", [b + d, c - a]);
                let root = self.root(code, &k, length / 2 + 1, 2 * length);
                let [g, h] = named(code, "turned", self.turned(&odd, &root));
                self.write(code, &low, [&e + &g, &f + &h]);
                self.write(code, &high, [e - g, h - f]);
            });
        });
    }
}
