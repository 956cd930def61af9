//! A network as it grows, and what all layers use.

use fastrand::Rng;

use crate::edit::{Build, Editor, Rescale, RoundingMode, ValueId};
use crate::ir::{DType, Model};

/// The most elements in a tensor, unless the network has a long axis.
const MAX_ELEMENTS: i32 = 6_000;

/// An int8 or int16 tensor.
#[derive(Clone, Copy)]
pub(super) struct Activation {
    pub value: ValueId,
    pub zero_point: i64,
}

pub(super) struct Network {
    pub graph: Editor<'static>,
    pub rng: Rng,
    /// What later layers can read, oldest first.
    pub activations: Vec<Activation>,
    /// The weights so far, for layers to tie theirs to.
    pub weights: Vec<ValueId>,
    /// Results that are outputs already.
    pub heads: Vec<ValueId>,
    pub variables: usize,
    max_elements: i32,
    rounding: RoundingMode,
}

impl Network {
    pub fn new(seed: u64) -> Self {
        let mut network = Self {
            graph: Editor::new(),
            rng: Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15)),
            activations: Vec::new(),
            weights: Vec::new(),
            heads: Vec::new(),
            variables: 0,
            max_elements: MAX_ELEMENTS,
            rounding: RoundingMode::Single,
        };
        network.rounding = network.pick(&[RoundingMode::Single, RoundingMode::Double]);
        let dtype = if network.one_in(4) { DType::I16 } else { DType::I8 };
        let (depth, [height, width]) =
            (network.channels(), [(); 2].map(|()| network.rng.i32(1..=12)));
        let mut dims = match network.rng.u8(..6) {
            0 => vec![1, height * 2, depth],
            1 => vec![network.rng.i32(1..=3), depth * 2],
            2 => vec![2, height, width / 2 + 1, depth],
            _ => vec![1, height, width, depth],
        };
        if network.one_in(16) {
            let axis = network.rng.usize(..dims.len());
            dims.fill(1);
            dims[axis] = network.pick(&[32_768, 65_536]) + network.rng.i32(0..300);
            network.max_elements = 2 * dims[axis] + 64;
        }
        for number in 0..1 + usize::from(network.one_in(4)) {
            let value = network.graph.input(format!("x{number}"), dtype, &dims);
            let zero_point = network.zero_point(dtype);
            network.activations.push(Activation { value, zero_point });
        }
        network
    }

    /// Lets `layer` read the newest activation, or now and then an older one.
    pub fn grow(&mut self, layer: fn(&mut Self, Activation) -> Option<Activation>) {
        let age = if self.one_in(5) { self.rng.usize(..self.activations.len().min(6)) } else { 0 };
        let (mark, weights, heads) = (self.graph.mark(), self.weights.len(), self.heads.len());
        let source = self.activations[self.activations.len() - 1 - age];
        match layer(self, source).filter(|result| self.count(result.value) <= self.max_elements) {
            Some(result) if result.value == source.value => {}
            Some(result) => self.activations.push(result),
            None => {
                self.graph.roll_back(mark);
                self.weights.truncate(weights);
                self.heads.truncate(heads);
            }
        }
    }

    /// Makes an output of whatever nothing reads, and of a few other activations.
    pub fn finish(mut self) -> Model<'static> {
        let mut outputs = std::mem::take(&mut self.heads);
        for Activation { value, .. } in self.activations.clone() {
            let is_computed = self.graph.producer(value).is_some();
            if is_computed && (self.graph.all_readers(value).is_empty() || self.one_in(14)) {
                outputs.push(value);
            }
        }
        for (number, value) in outputs.into_iter().enumerate() {
            self.graph.output(format!("y{number}"), value);
        }
        self.graph.finish()
    }

    pub fn operators(&self) -> usize {
        self.graph.block().ops.iter().filter(|op| !op.inputs.is_empty()).count()
    }

    pub fn one_in(&mut self, times: u32) -> bool {
        self.rng.u32(..times) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    /// Round the sizes of a brick and of a micro-block.
    pub fn channels(&mut self) -> i32 {
        self.pick(&[1, 2, 3, 4, 8, 8, 12, 16, 16, 16, 17, 24, 32, 32, 40])
    }

    pub fn count(&self, value: ValueId) -> i32 {
        self.graph.dims(value).iter().fold(1, |count, &extent| count.saturating_mul(extent))
    }

    /// Whether `count` elements are few enough for a tensor.
    pub fn has_room_for(&self, count: i64) -> bool {
        count <= self.max_elements.into()
    }

    pub fn zero_point(&mut self, dtype: DType) -> i64 {
        let any = self.rng.i64(-40..40);
        if dtype == DType::I8 { self.pick(&[0, any, any, -128]) } else { 0 }
    }

    pub fn random(&mut self, dtype: DType, dims: &[i32], magnitude: i64) -> ValueId {
        let elements =
            (0..dims.iter().product()).map(|_: i32| self.rng.i64(-magnitude..=magnitude));
        let elements: Vec<i64> = elements.collect();
        self.graph.constant(dtype, dims, elements)
    }

    /// The greatest value of an activation's type.
    pub fn greatest(&self, x: Activation) -> i64 {
        (1 << (self.graph.dtype(x.value).bits() - 1)) - 1
    }

    /// Multiplies `x` by about `factor`, with one scale or one for each channel.
    pub fn scale(
        &mut self,
        x: Activation,
        to: DType,
        factor: f64,
        per_channel: bool,
    ) -> Activation {
        let scale32 = self.graph.dtype(x.value) != DType::I48;
        let bits = if scale32 { 30 } else { 14 };
        let channels = self.graph.dims(x.value).last().copied().filter(|&n| per_channel && n <= 64);
        let scale = |_| {
            let factor = factor * self.rng.u32(700..1400) as f64 / 1000.0;
            let shift = (bits - factor.log2().floor() as i64).clamp(2, 62);
            ((factor * (shift as f64).exp2()) as i64, shift)
        };
        let scales = (0..channels.unwrap_or(1)).map(scale).collect();
        let rounding = if scale32 { self.rounding } else { RoundingMode::Single };
        self.rescale(x, to, Rescale { scales, scale32, rounding, ..Rescale::default() })
    }

    /// `x` less its zero point and times `2^bits`, as an int32.
    pub fn widen(&mut self, x: Activation, bits: i64) -> ValueId {
        self.rescale(x, DType::I32, Rescale::by(1 << 30, 30 - bits)).value
    }

    fn rescale(&mut self, x: Activation, to: DType, how: Rescale) -> Activation {
        let zero_point = self.zero_point(to);
        let how = Rescale { input_zp: x.zero_point, output_zp: zero_point, ..how };
        Activation { value: self.graph.rescale(x.value, to, &how), zero_point }
    }

    /// An int32 or int48 `sum` times about `factor`, in the type of `like`.
    pub fn narrow(&mut self, sum: ValueId, like: Activation, factor: f64) -> Activation {
        let (to, per_channel) = (self.graph.dtype(like.value), self.one_in(8));
        self.scale(Activation { value: sum, zero_point: 0 }, to, factor, per_channel)
    }

    /// Another activation of the type of `x` for whose dimensions `suits` holds, or else `x`.
    pub fn partner(&mut self, x: Activation, suits: impl Fn(&[i32]) -> bool) -> Activation {
        let is_partner = |other: &Activation| {
            other.value != x.value
                && self.graph.dtype(other.value) == self.graph.dtype(x.value)
                && suits(&self.graph.dims(other.value))
        };
        let partners: Vec<_> = self.activations.iter().copied().filter(is_partner).collect();
        if partners.is_empty() { x } else { self.pick(&partners) }
    }

    /// `x` with `rank` axes: ones are added in front, or the leading axes are merged.
    pub fn with_rank(&mut self, x: Activation, rank: usize) -> Activation {
        let mut dims = self.graph.dims(x.value);
        if dims.len() == rank {
            return x;
        }
        while dims.len() > rank {
            let first = dims.remove(0);
            dims[0] *= first;
        }
        dims.splice(..0, vec![1; rank - dims.len()]);
        Activation { value: self.graph.reshape(x.value, &dims), ..x }
    }

    /// `x` as an image, and its dimensions, unless an axis is too long for a window.
    pub fn image(&mut self, x: Activation) -> Option<(Activation, [i32; 4])> {
        let image = self.with_rank(x, 4);
        let dims: [i32; 4] = self.graph.dims(image.value).try_into().ok()?;
        (dims[0] <= 4 && dims[3] <= 512).then_some((image, dims))
    }
}
