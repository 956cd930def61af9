//! Seeded inputs, in styles that take turns.
//!
//! Full-range int32 data overflows almost any arithmetic, so each style of input learns how many
//! bits it can use. The extremes that this gives up come back a few elements at a time, as spikes
//! on an input that is known to be defined.
//!
//! Extremes say little about a network, since they saturate its layers. It also gets smooth
//! signals, and offspring of the inputs that scored best.

mod recipe;
mod signal;

use fastrand::Rng;

use super::needs::{self, Certainty, Need};
use super::pair::Pair;
use crate::interp::float::Format;
use crate::interp::{Data, Port, Tensor};
use crate::ir::DType;
use recipe::{FULL_WIDTH, Recipe};

/// The widths to fall back through.
const WIDTHS: [u32; 16] = [FULL_WIDTH, 40, 32, 31, 30, 28, 24, 20, 16, 12, 8, 6, 4, 3, 2, 1];
/// The width for the inputs of a loop that has failed to end.
const LOOP_WIDTH: u32 = 8;
/// How many inputs are kept to breed from.
const PARENTS: usize = 8;
/// What is left of a parent's score after each trial, so that new ones get their turn.
const AGEING: f64 = 0.95;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    /// Independent elements, with no bias.
    Uniform,
    /// Independent elements, many of them special values.
    Mixed,
    NonNegative,
    /// One value for each input, which is what saturates sums and satisfies REDUCE_ALL.
    Splat,
    /// The last defined input, with a few positions redrawn at full width.
    Spikes,
    /// Neighbours that are alike, as in pictures and sound.
    Smooth,
    /// Made from two earlier inputs.
    Bred,
}

const STYLES: usize = Style::Bred as usize + 1;
const FOR_ARITHMETIC: &[Style] = {
    use Style::*;
    &[Mixed, Mixed, Spikes, Splat, Spikes, Uniform, Mixed, NonNegative, Spikes]
};
/// A large network is compared on the first few alone.
const FOR_NETWORKS: &[Style] = {
    use Style::*;
    &[Uniform, Smooth, Mixed, Smooth, Splat, Bred, Spikes, Bred, Smooth, Bred, NonNegative, Bred]
};

pub(super) struct Sampler {
    rng: Rng,
    inputs: Vec<Input>,
    landmarks: Vec<f64>,
    rotation: &'static [Style],
    turn: usize,
    style: Style,
    last_defined: Option<Vec<Tensor>>,
    parents: Vec<(f64, Vec<Tensor>)>,
}

struct Input {
    port: Port,
    given: Option<Tensor>,
    certain: Need,
    likely: Need,
    /// The widest it may be, and how wide it is now in each style.
    ceiling: u32,
    widths: [u32; STYLES],
}

/// What all the inputs of one trial share.
struct Draw {
    /// How many elements in 256 are special values.
    edges: u8,
    most_bits: u32,
    spikes: Vec<usize>,
}

impl Sampler {
    pub(super) fn new(pair: &Pair<'_>, given: Vec<Option<Tensor>>, seed: u64) -> Self {
        let [certain, likely] = [Certainty::Certain, Certainty::Likely]
            .map(|certainty| needs::of_inputs(pair.plan(), certainty));
        let input = |(i, (port, given)): (usize, (&Port, _))| {
            let certain = Need::of_type(port.dtype).and(certain[i]);
            let likely = certain.and(likely[i]);
            let (ceiling, widths) = (certain.width(), [likely.width(); STYLES]);
            Input { port: port.clone(), given, certain, likely, ceiling, widths }
        };
        Self {
            rng: Rng::with_seed(seed),
            inputs: pair.ports.iter().zip(given).enumerate().map(input).collect(),
            landmarks: recipe::landmarks(&pair.plans()),
            rotation: if pair.plan().has_layers() { FOR_NETWORKS } else { FOR_ARITHMETIC },
            turn: 0,
            style: Style::Mixed,
            last_defined: None,
            parents: Vec::new(),
        }
    }

    pub(super) fn draw(&mut self) -> Vec<Tensor> {
        self.style = match self.rotation[self.turn % self.rotation.len()] {
            Style::Spikes | Style::Bred if self.last_defined.is_none() => Style::Splat,
            style => style,
        };
        self.turn += 1;
        if self.style == Style::Bred {
            let parent = self.parents[self.rng.usize(..self.parents.len())].1.clone();
            return self.breed(&parent);
        }
        self.fresh()
    }

    /// An input that is like `parent`, which the first model is defined on.
    pub(super) fn breed(&mut self, parent: &[Tensor]) -> Vec<Tensor> {
        let mate = if self.rng.bool() {
            self.parents[self.rng.usize(..self.parents.len())].1.clone()
        } else {
            self.style = if self.rng.bool() { Style::Smooth } else { Style::Uniform };
            self.fresh()
        };
        self.style = Style::Bred;
        let child =
            |(input, (parent, mate)): (&Input, (&Tensor, &Tensor))| match input.given.is_some()
                || input.likely.distinct.is_some()
            {
                true => parent.clone(),
                false => signal::cross(&mut self.rng, parent, mate),
            };
        self.inputs.iter().zip(parent.iter().zip(&mate)).map(child).collect()
    }

    fn fresh(&mut self) -> Vec<Tensor> {
        let mut rng = self.rng.fork();
        // Small values make ties, and keep sums clear of saturation.
        let small = self.turn > self.rotation.len() && rng.u8(..4) == 0;
        let draw = Draw {
            edges: match self.style {
                Style::Uniform | Style::Smooth => 0,
                Style::Splat | Style::Spikes => 224,
                _ => [8, 80, 80, 255][rng.usize(..4)],
            },
            most_bits: if small && self.style != Style::Spikes { rng.u32(2..12) } else { u32::MAX },
            spikes: (0..rng.usize(1..=3)).map(|_| rng.u32(..) as usize).collect(),
        };
        let mut tensors: Vec<Tensor> = Vec::with_capacity(self.inputs.len());
        for input in &self.inputs {
            let Port { dtype, ref shape, .. } = input.port;
            tensors.push(input.given.clone().unwrap_or_else(|| {
                let cells = self.cells(&mut rng, &draw, &tensors);
                Tensor::new(dtype, shape, Data::collect(dtype, cells.into_iter()))
            }));
        }
        tensors
    }

    /// The cells of the input that follows `drawn`.
    fn cells(&self, rng: &mut Rng, draw: &Draw, drawn: &[Tensor]) -> Vec<i64> {
        let (input, style) = (&self.inputs[drawn.len()], self.style);
        let (need, width) = match style {
            Style::Spikes if rng.u8(..4) == 0 => (input.certain, input.ceiling),
            Style::Spikes => (input.likely, input.ceiling),
            Style::NonNegative => {
                (input.likely.and(Need::within(0, i64::MAX)), input.widths[style as usize])
            }
            _ => (input.likely, input.widths[style as usize]),
        };
        let (Port { dtype, shape, .. }, width) = (&input.port, width.min(draw.most_bits));
        let recipe = Recipe {
            format: Format::of(*dtype),
            need: need.narrowed(width),
            width,
            edges: draw.edges,
            neighbour: drawn.iter().rev().find(|tensor| tensor.dtype() == *dtype),
            landmarks: &self.landmarks,
        };
        let count = shape.iter().product();
        match (style, &self.last_defined, input.likely.distinct) {
            (_, _, Some(distinct)) => recipe.distinct(rng, input.likely, distinct, shape),
            (Style::Spikes, Some(base), _) => {
                let mut cells: Vec<i64> =
                    (0..count).map(|flat| base[drawn.len()].cell(flat)).collect();
                for flat in draw.spikes.iter().map(|spike| spike % count) {
                    cells[flat] = recipe.element(rng, flat);
                }
                cells
            }
            (Style::Splat, ..) => vec![recipe.element(rng, 0); count],
            (Style::Smooth, ..) if input.is_signal() => signal::smooth(rng, &recipe, shape),
            _ => (0..count).map(|flat| recipe.element(rng, flat)).collect(),
        }
    }

    /// The first model was defined on the last draw, so now and then try wider values. Draws with
    /// a high `score` are bred from.
    pub(super) fn accepted(&mut self, tensors: Vec<Tensor>, score: f64) {
        self.parents.iter_mut().for_each(|parent| parent.0 *= AGEING);
        self.parents.push((score, tensors.clone()));
        self.parents.sort_by(|a, b| b.0.total_cmp(&a.0));
        self.parents.truncate(PARENTS);
        self.last_defined = Some(tensors);
        if self.rng.u8(..4) == 0 {
            for input in &mut self.inputs {
                let width = &mut input.widths[self.style as usize];
                let wider = WIDTHS.iter().rev().find(|&wider| wider > width).unwrap_or(width);
                *width = input.ceiling.min(input.likely.width()).min(*wider);
            }
        }
    }

    /// It was not, so narrow the widest of the inputs that are `suspects`. Until some input is
    /// defined, every style learns from each failure.
    pub(super) fn rejected(&mut self, suspects: &[bool], endless: bool) {
        let inputs = self.inputs.iter_mut().zip(suspects);
        let mut suspects: Vec<&mut Input> = inputs
            .filter_map(|(input, &is_suspect)| {
                (is_suspect && input.given.is_none()).then_some(input)
            })
            .collect();
        for input in suspects.iter_mut().filter(|_| endless) {
            input.ceiling = input.ceiling.min(LOOP_WIDTH);
            input.widths = input.widths.map(|width| width.min(LOOP_WIDTH));
        }
        let (own, is_lost) = (self.style as usize, self.last_defined.is_none());
        for style in (0..STYLES).filter(|&style| style == own || is_lost) {
            let widest = suspects.iter().map(|input| input.widths[style]).max();
            for input in suspects.iter_mut().filter(|input| Some(input.widths[style]) == widest) {
                let width = input.widths[style];
                // If not even the centre is defined, what is defined lies elsewhere.
                let again = if is_lost { input.ceiling.min(input.likely.width()) } else { width };
                input.widths[style] =
                    WIDTHS.into_iter().find(|&next| next < width).unwrap_or(again);
            }
        }
    }
}

impl Input {
    /// Whether it holds measurements, rather than indices, shifts or divisors.
    fn is_signal(&self) -> bool {
        let (dtype, whole) = (self.port.dtype, Need::of_type(self.port.dtype));
        (dtype.is_float() || matches!(dtype, DType::I8 | DType::I16))
            && self.likely.avoid.is_none()
            && self.likely.width() == whole.width()
    }
}
