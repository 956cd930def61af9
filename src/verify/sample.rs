//! Seeded inputs, biased to the values at which rewrites go wrong.
//!
//! Full-range int32 data overflows almost any arithmetic, so each style of input learns how many
//! bits it can use. The extremes that this gives up come back a few elements at a time, as spikes
//! on an input that is known to be defined.

use fastrand::Rng;

use super::needs::{self, Certainty, Distinct, Need};
use super::pair::Pair;
use crate::interp::float::{self, Format};
use crate::interp::{Data, Port, Tensor, coordinates};
use crate::ir::{Attr, data};

/// The widths to fall back through. For a float only the first has NaN and infinities, and the
/// others bound its exponent.
const WIDTHS: [u32; 15] = [64, 40, 32, 31, 30, 28, 24, 20, 16, 12, 8, 6, 4, 3, 2];
/// The width for the inputs of a loop that has failed to end.
const LOOP_WIDTH: u32 = 8;
const MAX_LANDMARKS: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    /// Independent elements.
    Mixed,
    NonNegative,
    /// One value for each input, which is what saturates sums and satisfies REDUCE_ALL.
    Splat,
    /// The last defined input, with a few positions redrawn at full width.
    Spikes,
}

const ROTATION: [Style; 8] = {
    use Style::*;
    [Mixed, Mixed, Spikes, Splat, Spikes, Mixed, NonNegative, Spikes]
};

pub(super) struct Sampler {
    rng: Rng,
    inputs: Vec<Input>,
    /// Values of the models' small constants, among them any thresholds.
    landmarks: Vec<f64>,
    turn: usize,
    style: Style,
    last_defined: Option<Vec<Tensor>>,
}

struct Input {
    port: Port,
    given: Option<Tensor>,
    certain: Need,
    likely: Need,
    /// The widest it may be, and how wide it is now in each style.
    ceiling: u32,
    widths: [u32; 4],
}

/// How to draw the elements of one input in one trial.
struct Recipe<'r> {
    format: Option<Format>,
    need: Need,
    width: u32,
    /// How many elements in 256 are special values.
    edges: u8,
    /// The input before this one, whose elements comparisons should sometimes tie with.
    neighbour: Option<&'r Tensor>,
    landmarks: &'r [f64],
}

impl Sampler {
    pub(super) fn new(pair: &Pair<'_>, given: Vec<Option<Tensor>>, seed: u64) -> Self {
        let [certain, likely] =
            [Certainty::Certain, Certainty::Likely].map(|it| needs::of_inputs(pair.plans()[0], it));
        let input = |(i, (port, given)): (usize, (&Port, _))| {
            let certain = Need::of_type(port.dtype).and(certain[i]);
            let likely = certain.and(likely[i]);
            let (ceiling, widths) = (width_of(certain), [width_of(likely); 4]);
            Input { port: port.clone(), given, certain, likely, ceiling, widths }
        };
        Self {
            rng: Rng::with_seed(seed),
            inputs: pair.ports.iter().zip(given).enumerate().map(input).collect(),
            landmarks: landmarks(pair),
            turn: 0,
            style: Style::Mixed,
            last_defined: None,
        }
    }

    pub(super) fn draw(&mut self) -> Vec<Tensor> {
        let rng = &mut self.rng;
        self.style = match ROTATION[self.turn % ROTATION.len()] {
            Style::Spikes if self.last_defined.is_none() => Style::Splat,
            style => style,
        };
        let (style, first_round) = (self.style, self.turn < ROTATION.len());
        self.turn += 1;
        let edges = match style {
            Style::Splat | Style::Spikes => 224,
            _ => [8, 80, 80, 255][rng.usize(..4)],
        };
        // Small values make ties, and keep sums clear of saturation.
        let small = style != Style::Spikes && !first_round && rng.u8(..4) == 0;
        let cap = if small { rng.u32(2..12) } else { u32::MAX };
        let spikes: Vec<usize> = (0..rng.usize(1..=3)).map(|_| rng.u32(..) as usize).collect();

        let mut tensors: Vec<Tensor> = Vec::with_capacity(self.inputs.len());
        for (i, input) in self.inputs.iter().enumerate() {
            if let Some(given) = &input.given {
                tensors.push(given.clone());
                continue;
            }
            let (need, width) = match style {
                Style::Spikes if rng.u8(..4) == 0 => (input.certain, input.ceiling),
                Style::Spikes => (input.likely, input.ceiling),
                Style::NonNegative => {
                    (input.likely.and(Need::within(0, i64::MAX)), input.widths[style as usize])
                }
                _ => (input.likely, input.widths[style as usize]),
            };
            let (Port { dtype, shape, .. }, width) = (&input.port, width.min(cap));
            let recipe = Recipe {
                format: Format::of(*dtype),
                need: need.and(Need::within(i64::MIN >> (64 - width), i64::MAX >> (64 - width))),
                width,
                edges,
                neighbour: tensors.iter().rev().find(|it| it.dtype() == *dtype),
                landmarks: &self.landmarks,
            };
            let count = shape.iter().product();
            let cells = match (style, &self.last_defined, input.likely.distinct) {
                (_, _, Some(distinct)) => recipe.distinct(rng, input.likely, distinct, shape),
                (Style::Spikes, Some(base), _) => {
                    let mut cells: Vec<i64> = (0..count).map(|flat| base[i].cell(flat)).collect();
                    for flat in spikes.iter().map(|it| it % count) {
                        cells[flat] = recipe.element(rng, flat);
                    }
                    cells
                }
                (Style::Splat, ..) => vec![recipe.element(rng, 0); count],
                _ => (0..count).map(|flat| recipe.element(rng, flat)).collect(),
            };
            tensors.push(Tensor::new(*dtype, shape, Data::collect(*dtype, cells.into_iter())));
        }
        tensors
    }

    /// The first model was defined on the last draw, so now and then try wider values.
    pub(super) fn accepted(&mut self, tensors: Vec<Tensor>) {
        self.last_defined = Some(tensors);
        if self.rng.u8(..4) == 0 {
            for input in &mut self.inputs {
                let width = &mut input.widths[self.style as usize];
                let wider = WIDTHS.iter().rev().find(|&it| it > width).unwrap_or(width);
                *width = input.ceiling.min(width_of(input.likely)).min(*wider);
            }
        }
    }

    /// It was not, so narrow the widest of the inputs that are `suspects`.
    pub(super) fn rejected(&mut self, suspects: &[bool], endless: bool) {
        let style = self.style as usize;
        let inputs = self.inputs.iter_mut().zip(suspects);
        let mut suspects: Vec<&mut Input> =
            inputs.filter(|(input, is)| **is && input.given.is_none()).map(|it| it.0).collect();
        let widest = suspects.iter().map(|input| input.widths[style]).max();
        for input in &mut suspects {
            if endless {
                input.ceiling = input.ceiling.min(LOOP_WIDTH);
                input.widths = input.widths.map(|it| it.min(LOOP_WIDTH));
            }
            let width = &mut input.widths[style];
            if Some(*width) == widest {
                *width = *WIDTHS.iter().find(|&it| it < width).unwrap_or(width);
            }
        }
    }
}

impl Recipe<'_> {
    fn element(&self, rng: &mut Rng, flat: usize) -> i64 {
        let special = rng.u8(..) < self.edges;
        let neighbour = self.neighbour.map(|it| it.cell(flat % it.count()));
        let Some(format) = self.format else { return self.integer(rng, special, neighbour) };
        // A float with a need is on its way to becoming an index, a shift or a divisor.
        let is_bound = self.need.avoid.is_some() || width_of(self.need) + 1 < self.width.min(32);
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
        if self.width == WIDTHS[0] || value.abs() <= limit { value } else { sign * limit }
    }

    fn landmark(&self, rng: &mut Rng) -> f64 {
        rng.choice(self.landmarks).copied().unwrap_or(0.0)
    }

    /// Values from `need` that do not repeat where `distinct` forbids it.
    fn distinct(&self, rng: &mut Rng, need: Need, distinct: Distinct, shape: &[usize]) -> Vec<i64> {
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

/// The bits of the narrowest signed integer that holds all of `need`.
fn width_of(need: Need) -> u32 {
    let magnitude = |bound: i64| if bound < 0 { !bound } else { bound };
    (65 - (magnitude(need.least) | magnitude(need.greatest)).leading_zeros()).max(2)
}

fn landmarks(pair: &Pair<'_>) -> Vec<f64> {
    let ops = pair.plans().into_iter().flat_map(|plan| &plan.graphs).flat_map(|graph| graph.ops());
    let stored = ops.flat_map(|op| {
        let bounds = match &op.op.attr {
            Attr::Clamp { min_val, max_val, .. } => vec![&min_val[..], &max_val[..]],
            _ => Vec::new(),
        };
        let dtype = op.input(0).dtype;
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
