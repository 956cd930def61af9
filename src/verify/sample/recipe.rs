//! Independent elements, biased to the values at which arithmetic goes wrong.

use fastrand::Rng;

use crate::interp::float::{self, Format};
use crate::interp::plan::Plan;
use crate::interp::{Tensor, coordinates};
use crate::ir::{Attr, data};
use crate::verify::needs::{Distinct, Need};

/// The only width at which a float may be NaN or infinite. A smaller one bounds its exponent.
pub(super) const FULL_WIDTH: u32 = 64;
const MAX_LANDMARKS: usize = 4096;

/// How to draw the elements of one input in one trial.
pub(super) struct Recipe<'r> {
    pub format: Option<Format>,
    pub need: Need,
    pub width: u32,
    /// How many elements in 256 are special values.
    pub edges: u8,
    /// The input before this one, whose elements comparisons should sometimes tie with.
    pub neighbour: Option<&'r Tensor>,
    pub landmarks: &'r [f64],
}

impl Recipe<'_> {
    pub(super) fn element(&self, rng: &mut Rng, flat: usize) -> i64 {
        let special = rng.u8(..) < self.edges;
        let neighbour = self.neighbour.map(|it| it.cell(flat % it.count()));
        let Some(format) = self.format else { return self.integer(rng, special, neighbour) };
        // A float with a need is on its way to becoming an index, a shift or a divisor.
        let is_bound = self.need.avoid.is_some() || self.need.width() + 1 < self.width.min(32);
        let value = match is_bound {
            true => self.integer(rng, special, None) as f64,
            false => self.float(rng, format, special, neighbour),
        };
        float::store(format.round(value)).into()
    }

    fn integer(&self, rng: &mut Rng, special: bool, neighbour: Option<i64>) -> i64 {
        let Need { least, greatest, avoid, .. } = self.need;
        let sign = if rng.bool() { 1 } else { -1 };
        let wanted = if special {
            let centre = match rng.u8(..7) {
                0 => least,
                1 => greatest,
                2 | 3 => neighbour.filter(|_| rng.bool()).unwrap_or(0),
                4 => self.landmark(rng) as i64,
                _ => sign << rng.u32(..self.width.min(63)),
            };
            Some(centre.saturating_add([0, 0, 1, -1][rng.usize(..4)]).clamp(least, greatest))
        } else if self.width > 16 && rng.bool() {
            Some(rng.i64(least..=greatest) >> rng.u32(..self.width.min(63)))
        } else {
            None
        };
        let value = wanted.filter(|it| (least..=greatest).contains(it));
        match value.unwrap_or_else(|| rng.i64(least..=greatest)) {
            value if Some(value) != avoid => value,
            value if value < greatest => value + 1,
            value => least.max(value - 1),
        }
    }

    fn float(&self, rng: &mut Rng, format: Format, special: bool, neighbour: Option<i64>) -> f64 {
        let sign = if self.need.least == 0 || rng.bool() { 1.0 } else { -1.0 };
        let value = match if special { rng.u8(..8) } else { 8 } {
            0 => {
                sign * [f64::NAN, f64::INFINITY, format.greatest(), format.decode(1)]
                    [rng.usize(..4)]
            }
            1 => sign * [0.0, 0.0, 0.25, 1.0][rng.usize(..4)],
            2 => sign * (f64::from(rng.u8(..)) + 0.5),
            3 => sign * (1u64 << rng.u32(..34)) as f64 + f64::from(rng.i8(-2..=2)) / 2.0,
            4 => self.landmark(rng),
            5 => neighbour.map_or(0.0, |cell| float::load(cell as i32)),
            6 => format.decode(rng.i64(..)),
            _ => sign * f64::from(rng.u32(..)) / (1u64 << rng.u32(22..40)) as f64,
        };
        let limit = format.greatest().min((1u64 << (self.width - 1)) as f64);
        if self.width == FULL_WIDTH || value.abs() <= limit { value } else { sign * limit }
    }

    fn landmark(&self, rng: &mut Rng) -> f64 {
        rng.choice(self.landmarks).copied().unwrap_or(0.0)
    }

    /// Values from `need` that do not repeat where `distinct` forbids it.
    pub(super) fn distinct(
        &self,
        rng: &mut Rng,
        need: Need,
        distinct: Distinct,
        shape: &[usize],
    ) -> Vec<i64> {
        let count: usize = shape.iter().product();
        let mut pool: Vec<i64> = (need.least..=need.greatest).take(count.max(1 << 20)).collect();
        let size = pool.len();
        let mut cells = Vec::with_capacity(count);
        let run = match distinct {
            Distinct::Runs(length) => length,
            Distinct::Lines => count,
        };
        for flat in 0..count {
            // A shuffle that goes only as far as it is used.
            if flat % run < size {
                pool.swap(flat % run, rng.usize(flat % run..size));
            }
            cells.push(pool[flat % run % size]);
        }
        if distinct == Distinct::Lines && count > size {
            for (flat, cell) in cells.iter_mut().enumerate() {
                *cell = pool[coordinates(shape, flat).iter().sum::<usize>() % size];
            }
        }
        if let Some(format) = self.format {
            cells.iter_mut().for_each(|it| *it = float::store(format.round(*it as f64)).into());
        }
        cells
    }
}

/// Values of the models' small constants, among them any thresholds.
pub(super) fn landmarks(plans: &[&Plan<'_>]) -> Vec<f64> {
    let ops = plans.iter().flat_map(|plan| &plan.graphs).flat_map(|graph| graph.ops());
    let stored = ops.flat_map(|op| {
        let bounds = match &op.op.attr {
            Attr::Clamp { min_val, max_val, .. } => vec![&min_val[..], &max_val[..]],
            _ => Vec::new(),
        };
        let dtype = op.output_values().next().map(|value| value.dtype).unwrap_or_default();
        let bounds =
            bounds.into_iter().filter_map(move |it| Some((dtype, data::element(dtype, it, 0)?)));
        let small = op.input_values().filter(|it| it.element_count() <= Some(64));
        bounds.chain(small.flat_map(|value| value.ints().map(|it| (value.dtype, it))))
    });
    let value = |(dtype, it)| Format::of(dtype).map_or(it as f64, |format| format.decode(it));
    let mut values: Vec<f64> = stored.map(value).take(MAX_LANDMARKS).collect();
    values.sort_by(f64::total_cmp);
    values.dedup();
    values
}
