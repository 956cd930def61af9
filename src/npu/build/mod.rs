//! Adds layers to a graph, for operands of any rank and size. It knows nothing of TOSA.

mod array;
mod grid;
mod sweep;
mod window;

use std::sync::Arc;

pub(super) use array::{Array, Shape, in_order, inverse};
pub(super) use grid::MAX_AXIS;
pub(super) use sweep::Sweep;
pub(super) use window::Sliding;

use super::graph::{Filters, Finish, Graph, Layer, Second, Tensor, TensorId, View, Work};
use crate::ir::{HashMap, HashSet, Site};
use crate::isa::{Chip, Element, Factor, OperandScaling, Operator, Pool, Upscale, Window};

pub(super) const INT8: Element = Element { bytes: 1, signed: true };
pub(super) const INT16: Element = Element { bytes: 2, signed: true };
pub(super) const INT32: Element = Element { bytes: 4, signed: true };
pub(super) const UNSCALED: OperandScaling = OperandScaling::Both([1, 1]);

/// The window of an operation on single pixels.
const POINT: Window = Window {
    size: [1; 2],
    stride: [1; 2],
    dilation: [1; 2],
    pad_before: [0; 2],
    pad_after: [0; 2],
    extent: [1; 2],
    upscale: Upscale::None,
};

pub(super) struct Builder {
    pub graph: Graph,
    pub chip: &'static Chip,
    /// Of the layers that are added next.
    pub origin: Option<Site>,
    /// Equal constants are one, so that they are encoded and stored once.
    constants: HashMap<Arc<[u8]>, TensorId>,
    filters: HashSet<Arc<Filters>>,
}

impl Builder {
    pub fn new(chip: &'static Chip) -> Self {
        let (graph, constants, filters) = Default::default();
        Self { graph, chip, origin: None, constants, filters }
    }

    /// A new tensor, whose axes lie in `order`.
    pub fn tensor_in(&mut self, order: &[usize], dims: &[usize], element: Element) -> Array {
        let array = Array::packed(self.graph.tensors.len(), dims, order, element);
        self.graph.tensors.push(Tensor { size: array.bytes() as u64, data: None });
        array
    }

    pub fn tensor(&mut self, dims: &[usize], element: Element) -> Array {
        self.tensor_in(&in_order(dims.len()), dims, element)
    }

    /// A new tensor that is laid out as `model` is.
    pub fn tensor_like(&mut self, model: &Array, element: Element) -> Array {
        self.tensor_in(&model.order(), &model.dims, element)
    }

    pub fn constant(
        &mut self,
        dims: &[usize],
        element: Element,
        values: impl IntoIterator<Item = i64>,
    ) -> Array {
        let bytes = |value: i64| value.to_le_bytes().into_iter().take(element.bytes.into());
        let data: Arc<[u8]> = values.into_iter().flat_map(bytes).collect();
        let tensors = &mut self.graph.tensors;
        let tensor = *self.constants.entry(data.clone()).or_insert_with(|| {
            tensors.push(Tensor { size: data.len() as u64, data: Some(data) });
            tensors.len() - 1
        });
        Array::packed(tensor, dims, &in_order(dims.len()), element)
    }

    /// A number that broadcasts to `model`, and has its type.
    pub fn number(&mut self, model: &Array, value: i64) -> Array {
        self.constant(&vec![1; model.dims.len()], model.element, [value])
    }

    /// What a constant stores, in the order of its dimensions.
    fn stored(&self, array: &Array) -> Option<Vec<i64>> {
        let data = self.graph.tensors[array.tensor].data.as_ref()?;
        let mut offsets = vec![array.offset];
        for (&size, &stride) in array.dims.iter().zip(&array.strides) {
            let along = |&from: &i64| (0..size as i64).map(move |at| from + at * stride);
            offsets = offsets.iter().flat_map(along).collect();
        }
        let Element { bytes, signed } = array.element;
        let read = |offset: i64| {
            let mut word = [0; 8];
            word[..bytes.into()].copy_from_slice(&data[offset as usize..][..bytes.into()]);
            let unused = if signed { 64 - 8 * u32::from(bytes) } else { 0 };
            i64::from_le_bytes(word) << unused >> unused
        };
        Some(offsets.into_iter().map(read).collect())
    }

    fn push(&mut self, work: Work, input: View, output: View, finish: &Finish) {
        let (finish, origin) = (finish.clone(), self.origin);
        self.graph.layers.push(Layer { work, input, output, finish, origin });
    }

    /// Moves the stored bits.
    pub fn copy(&mut self, from: &Array, to: &Array) {
        let [from, to] = [from, to].map(|array| {
            let array = Array { zero_point: 0, ..array.clone() };
            // A pool reads at most 16 bits.
            match (array.element.bytes, array.dims.len()) {
                (1, _) => array.typed(INT8),
                (bytes, rank) => array.with_axis(rank, usize::from(bytes) / 2, 2).typed(INT16),
            }
        });
        self.convert(&from, &to, &Finish::PLAIN);
    }

    /// Finishes each element of `from`, which has at most 16 bits.
    pub fn convert(&mut self, from: &Array, to: &Array, finish: &Finish) {
        if finish.table.is_some() && to.element.bytes == 4 {
            let zero = self.number(from, 0);
            return self.binary(Operator::Add, [from, &zero], UNSCALED, to, finish);
        }
        // Vela has no pool take 16 bits to 32, and a product there is only shifted.
        if from.element.bytes == 2 && to.element.bytes == 4 {
            let Factor { multiplier, shift } = finish.scale;
            let mut from = from.clone();
            if multiplier > i16::MAX as u32 {
                let one = self.number(&from, 1);
                from = self.compute(Operator::Mul, [&from, &one], INT32);
            }
            let by = self.number(&from, multiplier.into());
            let finish = Finish { scale: Factor { multiplier: 1, shift }, ..finish.clone() };
            return self.binary(Operator::Mul, [&from, &by], UNSCALED, to, &finish);
        }
        // The maximum of one element passes the output unit twice as fast as its average.
        let is_move = finish.scale == Factor::ONE && from.element == to.element;
        let mode = if is_move { Pool::Max } else { Pool::Average };
        for views in grid::elements(&[to, from]) {
            let window = Window { extent: [views[0].shape[0], views[0].shape[1]], ..POINT };
            self.push(Work::Pool { mode, window }, views[1], views[0], finish);
        }
    }

    /// A copy of `array` whose axes lie in `order`.
    pub fn repacked(&mut self, array: &Array, order: &[usize]) -> Array {
        let sorted = array.permuted(order);
        let copy = match self.stored(&sorted) {
            Some(values) => {
                self.constant(&sorted.dims, array.element, values).permuted(&inverse(order))
            }
            None => {
                let copy = self.tensor_in(order, &array.dims, array.element);
                self.copy(array, &copy);
                copy
            }
        };
        copy.less(array.zero_point.into())
    }

    /// `array`, or a copy of it, with `dims` and with adjacent elements along the last of them.
    pub fn with_channels_last(&mut self, array: &Array, dims: &[usize]) -> Array {
        let direct = array.reshaped(dims).filter(|it| it.is_packed_along(dims.len() - 1));
        direct.unwrap_or_else(|| self.packed_as(array, dims))
    }

    pub fn reshaped(&mut self, array: &Array, dims: &[usize]) -> Array {
        array.reshaped(dims).unwrap_or_else(|| self.packed_as(array, dims))
    }

    fn packed_as(&mut self, array: &Array, dims: &[usize]) -> Array {
        let packed = self.repacked(array, &in_order(array.dims.len()));
        packed.reshaped(dims).expect("a packed array takes any shape")
    }

    /// Fills `to` with copies of its corner of `done`, doubling what is there with each layer.
    pub fn repeat(&mut self, to: &Array, done: &[usize]) {
        let mut corner = to.slice(&[], done);
        for axis in to.order().into_iter().rev() {
            while corner.dims[axis] < to.dims[axis] {
                let start = corner.dims[axis];
                let count = start.min(to.dims[axis] - start);
                self.copy(&corner.cut(axis, 0..count), &corner.cut(axis, start..start + count));
                corner.dims[axis] += count;
            }
        }
    }

    /// Stores `value` throughout `to`. The NPU has to read something meanwhile, and `any` will do.
    pub fn fill(&mut self, to: &Array, value: i64, any: &Array) {
        let is_enough = to.dims.iter().zip(&any.dims).all(|(needed, there)| needed <= there);
        if is_enough && to.element.bytes <= 2 {
            let plain = |array: Array| Array { zero_point: 0, element: to.element, ..array };
            let finish = Finish { bounds: Some([value as i32; 2]), ..Finish::PLAIN };
            return self.convert(&plain(any.slice(&[], &to.dims)), &plain(to.clone()), &finish);
        }
        let mut dims = to.dims.clone();
        let mut room = 1024;
        for axis in to.order().into_iter().rev() {
            dims[axis] = dims[axis].min(room);
            room /= dims[axis];
        }
        let count = dims.iter().product();
        let seed = self.constant(&[count], to.element, std::iter::repeat_n(value, count));
        let seed = Array::packed(seed.tensor, &dims, &to.order(), to.element);
        self.copy(&seed, &to.slice(&[], &dims));
        self.repeat(to, &dims);
    }

    /// Stores `value` in all of `to` but the box of `inner` at `start`.
    pub fn fill_around(&mut self, to: &Array, start: &[usize], inner: &Array, value: i64) {
        let mut rest = to.clone();
        for axis in to.order() {
            let end = start[axis] + inner.dims[axis];
            for border in [0..start[axis], end..to.dims[axis]] {
                if !border.is_empty() {
                    self.fill(&rest.cut(axis, border), value, inner);
                }
            }
            rest = rest.cut(axis, start[axis]..end);
        }
    }

    pub fn unary(&mut self, operator: Operator, from: &Array, to: &Array, finish: &Finish) {
        for views in grid::elements(&[to, from]) {
            let (second, scaling) = (Second::None, UNSCALED);
            let work = Work::Elementwise { operator, second, reversed: false, scaling };
            self.push(work, views[1], views[0], finish);
        }
    }

    /// The operands have one width, and either may be broadcast.
    pub fn binary(
        &mut self,
        operator: Operator,
        operands: [&Array; 2],
        scaling: OperandScaling,
        to: &Array,
        finish: &Finish,
    ) {
        // Only the second input can be broadcast, or a number in a register.
        let rank = |array: &Array| (array.count(), self.graph.tensors[array.tensor].data.is_none());
        let reversed = rank(operands[0]) < rank(operands[1]);
        let [first, second] = if reversed { [operands[1], operands[0]] } else { operands };
        let mut first = self.aligned(first, to);
        if first.dims != to.dims {
            let whole = self.tensor_like(to, first.element).less(first.zero_point.into());
            self.copy(&first, &whole.slice(&[], &first.dims));
            self.repeat(&whole, &first.dims);
            first = whole;
        }
        let &Array { element, zero_point, .. } = second;
        let number = (second.count() == 1 && element.bytes <= 2).then(|| self.stored(second));
        let number = number.flatten().map(|values| values[0] as i32);
        let second = self.aligned(second, to).broadcast(&to.dims);
        for views in grid::elements(&[to, &first, &second]) {
            let scalar = |value| Second::Scalar { value, element, zero_point };
            let second = number.map_or(Second::View(views[2]), scalar);
            let work = Work::Elementwise { operator, second, reversed, scaling };
            self.push(work, views[1], views[0], finish);
        }
    }

    /// The same into a new tensor, with no scaling.
    pub fn compute(&mut self, operator: Operator, operands: [&Array; 2], to: Element) -> Array {
        let larger = std::cmp::max_by_key(operands[1], operands[0], |operand| operand.count());
        let result = self.tensor_like(larger, to);
        self.binary(operator, operands, UNSCALED, &result, &Finish::PLAIN);
        result
    }

    /// `operand`, or a copy of it that has its adjacent elements along the same axis as `model`.
    fn aligned(&mut self, operand: &Array, model: &Array) -> Array {
        match model.packed_axis().is_none_or(|axis| operand.is_packed_along(axis)) {
            true => operand.clone(),
            false => self.repacked(operand, &model.order()),
        }
    }

    /// Sums along the last axis, which is packed. It is 1 long in `to`.
    pub fn sum_channels(&mut self, from: &Array, to: &Array, finish: &Finish) {
        // From 8 bits to fewer than 32, Vela sums by a convolution with ones.
        let depth = from.dims[from.dims.len() - 1];
        let ones = (from.element.bytes == 1 && to.element.bytes < 4).then(|| Filters {
            weights: vec![1; depth],
            shape: [1, 1, 1, depth],
            is_depthwise: false,
            channels: vec![(0, finish.scale.multiplier, finish.scale.shift)],
        });
        let sliding =
            ones.map_or(Sliding::Pool(Pool::ReduceSum), |it| Sliding::Convolution(it.into()));
        for views in grid::pixels(&[to, from], [1, 1]) {
            let window = Window { extent: [views[0].shape[0], views[0].shape[1]], ..POINT };
            self.push(sliding.work(window), views[1], views[0], finish);
        }
    }

    /// Repeats each pixel of one image twice along both axes, as far as `to` reaches.
    pub fn double(&mut self, from: &Array, to: &Array, finish: &Finish) {
        let chunks = |axis: usize| (0..to.dims[axis]).step_by(MAX_AXIS);
        for (y, x) in itertools::iproduct!(chunks(1), chunks(2)) {
            let extent = [(1, y), (2, x)].map(|(axis, at)| MAX_AXIS.min(to.dims[axis] - at));
            let output = to.view().cut(0, y..y + extent[0]).cut(1, x..x + extent[1]);
            let half = |at: usize, size: usize| at / 2..(at + size).div_ceil(2);
            let input = from.view().cut(0, half(y, extent[0])).cut(1, half(x, extent[1]));
            let window = Window { extent, upscale: Upscale::Nearest, ..POINT };
            self.push(Work::Pool { mode: Pool::Average, window }, input, output, finish);
        }
    }
}
