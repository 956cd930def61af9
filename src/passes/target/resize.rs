//! The few forms of RESIZE that Vela recognises, and whether it samples them as TOSA does:
//! `RewriteResize` in `graphir_optimiser.cpp`, and `LegaliseResize` in `scheduler_decompose.cpp`.

use std::fmt;

use super::limits::RESIZE_FACTORS;
use crate::ir::{Attr, OpView, ResizeMode};

/// One axis of a RESIZE, in the specification's terms.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sampling {
    pub input: i64,
    pub output: i64,
    pub numerator: i64,
    pub denominator: i64,
    pub offset: i64,
    pub border: i64,
}

impl Sampling {
    /// Along the height, then the width.
    pub(crate) fn both(op: OpView<'_>) -> [Self; 2] {
        let number = |operand: usize, index: usize| op.input(operand).int(index).unwrap_or(1);
        [0, 1].map(|axis| Self {
            input: op.input(0).dims[1 + axis].into(),
            output: op.output().dims[1 + axis].into(),
            numerator: number(1, 2 * axis),
            denominator: number(1, 2 * axis + 1),
            offset: number(2, axis),
            border: number(3, axis),
        })
    }

    fn is_half_pixel(self) -> bool {
        // Vela turns whole pixels of a positive offset into a slice before it looks.
        let offset = if self.offset > 0 { self.offset % self.numerator } else { self.offset };
        self.denominator == 2 && self.numerator % 2 == 0 && offset == 1 - self.numerator / 2
    }

    /// The input index that TOSA's nearest mode takes for an output index.
    fn nearest(self, index: i64) -> i64 {
        let position = index * self.denominator + self.offset;
        (2 * position + self.numerator).div_euclid(2 * self.numerator).clamp(0, self.input - 1)
    }
}

/// The scale, as the model gives it.
impl fmt::Display for Sampling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.numerator, self.denominator)
    }
}

/// What Vela makes of a RESIZE.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lowering {
    Copy,
    /// A single pixel, added to a constant of zeros.
    Broadcast,
    /// Each pixel is repeated `factor` times on both axes; reading starts `skip` repeats in.
    Repeat {
        factor: i64,
        skip: [i64; 2],
    },
}

/// Why a RESIZE does not compile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ResizeLimit {
    Bilinear,
    Factor,
    Alignment,
    Batch,
    /// Vela crashes on a broadcast from one int16 element to one.
    SingleElement,
}

pub(crate) fn lowering(op: OpView<'_>) -> Result<Lowering, ResizeLimit> {
    let axes = Sampling::both(op);
    let nearest = op.attr == Attr::Resize { mode: ResizeMode::Nearest };
    let unscaled =
        |axis: &Sampling| axis.numerator == axis.denominator && (nearest || axis.numerator == 1);
    if axes.iter().all(|axis| unscaled(axis) && axis.offset == 0 && axis.border == 0) {
        return Ok(Lowering::Copy);
    }
    if !nearest {
        return Err(ResizeLimit::Bilinear);
    }
    if axes.iter().all(|axis| axis.input == 1) {
        let crashes = op.output().byte_len() == Some(2) && op.output().element_count() == Some(1);
        return if crashes { Err(ResizeLimit::SingleElement) } else { Ok(Lowering::Broadcast) };
    }

    let half_pixel = axes.iter().all(|axis| axis.is_half_pixel());
    let factors = axes.map(|axis| if half_pixel { axis.numerator / 2 } else { axis.numerator });
    let factor = factors[0].max(factors[1]);
    let leaves_an_axis =
        axes.iter().zip(factors).any(|(axis, factor)| factor == 1 && axis.input > 1);
    if !RESIZE_FACTORS.contains(&factor) || leaves_an_axis {
        return Err(ResizeLimit::Factor);
    }
    // Vela recognises aligned corners by the shapes alone: the larger stretch equals the factor.
    let surplus = axes.map(|axis| axis.output - 1 - factor * (axis.input - 1).max(1));
    let aligned_corners = surplus[0].max(surplus[1]) == 0;
    if !aligned_corners && !half_pixel {
        Err(ResizeLimit::Alignment)
    } else if op.input(0).dims[0] > 1 {
        Err(ResizeLimit::Batch)
    } else {
        let skip = factors.map(|factor| if aligned_corners { factor / 2 } else { 0 });
        Ok(Lowering::Repeat { factor, skip })
    }
}

/// Whether the two axes, both longer than one pixel, are scaled differently.
pub(crate) fn has_unequal_factors(op: OpView<'_>) -> bool {
    let [y, x] = Sampling::both(op);
    y.input > 1 && x.input > 1 && y.numerator * x.denominator != x.numerator * y.denominator
}

/// Whether a RESIZE compiles to a command stream that takes the same pixels as TOSA.
pub(crate) fn is_faithful(op: OpView<'_>) -> bool {
    match lowering(op) {
        Err(_) => false,
        // A bilinear result is wider than its input, which a copy does not provide for.
        Ok(Lowering::Copy) => op.input(0).dtype == op.output().dtype,
        Ok(Lowering::Broadcast) => true,
        Ok(Lowering::Repeat { factor, skip }) => {
            let agrees = |(axis, skip): (Sampling, i64)| {
                // Both sequences are periodic or straight, so their ends decide.
                let ends = (0..axis.output).take(32).chain((0..axis.output).rev().take(32));
                ends.into_iter().all(|index| (index + skip) / factor == axis.nearest(index))
            };
            !has_unequal_factors(op) && Sampling::both(op).into_iter().zip(skip).all(agrees)
        }
    }
}
