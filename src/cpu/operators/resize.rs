//! RESIZE.

use crate::cpu::builder::{Builder, Unsupported};
use crate::cpu::expr::Expr;
use crate::cpu::tensor::Tensor;
use crate::cpu::word::Type;
use crate::ir::{Attr, ResizeMode};

/// Along one axis, result `o` lies at `(o * step + offset) / unit` in the input.
#[derive(Clone, Copy)]
struct Sampling {
    unit: i64,
    step: i64,
    offset: i64,
    last: i64,
}

/// One of the two inputs beside a position, and its weight.
struct Neighbour {
    index: Expr,
    weight: Expr,
}

impl Sampling {
    /// The position in units, moved on by one input so that it is never negative.
    fn advanced(self, result: &Expr) -> Expr {
        result * self.step + (self.offset + self.unit)
    }

    fn nearest(self, result: &Expr) -> Expr {
        let halfway = Self { offset: self.offset + self.unit / 2, ..self };
        (halfway.advanced(result) / self.unit - 1).clamp((0, self.last))
    }

    fn neighbours(
        self,
        code: &mut Builder<'_>,
        result: &Expr,
        kind: Type,
        [name, before, after]: [&str; 3],
    ) -> [Neighbour; 2] {
        let position = code.name(name, self.advanced(result));
        let next = &position / self.unit;
        let (part, whole) = match kind {
            Type::F32 => ((position % self.unit).to(kind) / self.unit, Expr::float(1.0)),
            _ => (position % self.unit, self.unit.into()),
        };
        let part = code.name(&format!("d{name}"), part);
        let before = code.name(before, (&next - 1).clamp((0, self.last)));
        let after = code.name(after, next.clamp((0, self.last)));
        [
            Neighbour { index: before, weight: whole - &part },
            Neighbour { index: after, weight: part },
        ]
    }
}

pub(super) fn resize(code: &mut Builder<'_>) -> Result<(), Unsupported> {
    let (input, output) = (code.input(0), code.output(0));
    let (scale, offset) = (code.shape(1, 4)?, code.shape(2, 2)?);
    let sampling = |axis: usize| {
        let (unit, step, offset) = (scale[2 * axis], scale[2 * axis + 1], offset[axis]);
        // TOSA's own limits, which keep a weighted sum within the result's type.
        let is_valid = (1..=2048).contains(&unit)
            && (1..16 * unit).contains(&step)
            && (-unit..16 * unit).contains(&offset);
        let fits = is_valid && output.dims[axis + 1] * step + 18 * unit <= i32::MAX.into();
        let last = input.dims[axis + 1] - 1;
        fits.then_some(Sampling { unit, step, offset, last }).ok_or(Unsupported::Size)
    };
    let samplings = [sampling(0)?, sampling(1)?];
    let bilinear_mode = code.op.attr == Attr::Resize { mode: ResizeMode::Bilinear };
    let write = if bilinear_mode { bilinear } else { nearest };
    code.nest(&[("n", output.dims[0]), ("oy", output.dims[1])], |code, row| {
        write(code, &input, &output, samplings, [&row[0], &row[1]]);
    });
    Ok(())
}

fn nearest(
    code: &mut Builder<'_>,
    input: &Tensor,
    output: &Tensor,
    [rows, columns]: [Sampling; 2],
    [n, oy]: [&Expr; 2],
) {
    let y = code.name("y", rows.nearest(oy));
    code.repeat("ox", output.dims[2], |code, ox| {
        let (x, first) = (code.name("x", columns.nearest(&ox)), 0.into());
        let (to, from) = (output.at([n, oy, &ox, &first]), input.at([n, &y, &x, &first]));
        code.copy(output.address(to), input.address(from), output.dims[3]);
    });
}

fn bilinear(
    code: &mut Builder<'_>,
    input: &Tensor,
    output: &Tensor,
    [rows, columns]: [Sampling; 2],
    [n, oy]: [&Expr; 2],
) {
    let kind = if output.dtype.is_float() { Type::F32 } else { output.cell.loaded() };
    let rows = rows.neighbours(code, oy, kind, ["y", "top", "bottom"]);
    code.repeat("ox", output.dims[2], |code, ox| {
        let columns = columns.neighbours(code, &ox, kind, ["x", "left", "right"]);
        code.repeat("c", output.dims[3], |code, c| {
            let mut corner = |name: &str, row: &Neighbour, column: &Neighbour| {
                let value = input.read(input.at([n, &row.index, &column.index, &c]));
                code.name(name, (value * &row.weight).to(kind) * &column.weight)
            };
            let sum = corner("top_left", &rows[0], &columns[0])
                + corner("top_right", &rows[0], &columns[1])
                + corner("bottom_left", &rows[1], &columns[0])
                + corner("bottom_right", &rows[1], &columns[1]);
            code.write(output, output.at([n, oy, &ox, &c]), sum);
        });
    });
}
