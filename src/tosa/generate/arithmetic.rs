//! Layers that work element by element or along an axis, and those that keep state.

use super::network::{Activation, Network};
use crate::edit::{Build, Rescale};
use crate::ir::DType;

impl Network {
    /// A sum, a difference or an extreme of two activations, in int32 as exporters write it.
    pub fn residual(&mut self, x: Activation) -> Option<Activation> {
        let other = self.second_operand(x);
        let most = if self.graph.dtype(x.value) == DType::I8 { 19 } else { 11 };
        let bits = self.pick(&[most, most, 4, 0]);
        let mut operands = [self.widen(x, bits), other.value];
        operands[1] = match self.one_in(3) {
            true => self.widen(other, bits),
            false => self.scale(other, DType::I32, 0.6 * (bits as f64).exp2(), false).value,
        };
        self.rng.shuffle(&mut operands);
        let [a, b] = operands;
        let sum = match self.rng.u8(..8) {
            0 => self.graph.maximum(a, b),
            1 => self.graph.minimum(a, b),
            2 | 3 => self.graph.sub(a, b),
            _ => self.graph.add(a, b),
        };
        Some(self.narrow(sum, x, 0.8 / (bits as f64).exp2()))
    }

    pub fn gate(&mut self, x: Activation) -> Option<Activation> {
        let other = if self.one_in(3) { self.table(x)? } else { self.second_operand(x) };
        let [a, b] = match self.one_in(3) {
            true => [x.value, other.value],
            false => [self.widen(x, 0), self.widen(other, 0)],
        };
        let product = self.graph.mul(a, b, 0);
        Some(self.narrow(product, x, 1.5 / self.greatest(x) as f64))
    }

    /// An activation or a constant that has the shape of `x`, or broadcasts to it.
    fn second_operand(&mut self, x: Activation) -> Activation {
        let dims = self.graph.dims(x.value);
        let other = self.partner(x, |other| {
            other.len() == dims.len() && other.iter().zip(&dims).all(|(&a, &b)| a == b || a == 1)
        });
        if !self.one_in(if other.value == x.value { 2 } else { 6 }) {
            return other;
        }
        let keep = |&extent: &i32| if extent <= 512 && self.one_in(2) { extent } else { 1 };
        let dims: Vec<i32> = dims.iter().map(keep).collect();
        let value = self.random(self.graph.dtype(x.value), &dims, self.greatest(x));
        Activation { value, zero_point: 0 }
    }

    /// One of a few curves, so that tables recur.
    pub fn table(&mut self, x: Activation) -> Option<Activation> {
        let curve = self.pick::<fn(f64) -> f64>(&[
            |t| t / (0.3 + t.abs()),
            |t| t * t * t - t / 2.0,
            |t| if t < 0.0 { t / 8.0 } else { t },
        ]);
        let greatest = self.greatest(x) as f64;
        let entry = |n: i32, half: f64| (curve(f64::from(n) / half - 1.0) * greatest) as i64;
        if self.graph.dtype(x.value) == DType::I8 {
            let value = self.graph.table(x.value, (0..256).map(|n| entry(n, 128.0)));
            return Some(Activation { value, zero_point: 0 });
        }
        let wide = self.graph.table(x.value, (0..513).map(|n| entry(n, 256.0)));
        let value = self.graph.rescale(wide, DType::I16, &Rescale::by(1 << 30, 37));
        Some(Activation { value, zero_point: 0 })
    }

    pub fn relu(&mut self, x: Activation) -> Option<Activation> {
        let greatest = self.greatest(x);
        let (least, most) =
            (self.pick(&[x.zero_point, -greatest / 2]), self.pick(&[greatest, greatest / 2]));
        let value = match self.one_in(8) {
            true => self.graph.negate(x.value, [x.zero_point; 2]),
            false => self.graph.clamp(x.value, least, most),
        };
        Some(Activation { value, ..x })
    }

    pub fn requantize(&mut self, x: Activation) -> Option<Activation> {
        let from = self.graph.dtype(x.value);
        let to = self.pick(&[from, from, DType::I8, DType::I8, DType::I16]);
        let factor = (f64::from(to.bits()) - f64::from(from.bits())).exp2();
        let per_channel = self.one_in(4);
        Some(self.scale(x, to, factor, per_channel))
    }

    /// An extreme or a mean along an axis, often taken off the tensor again as in a norm.
    pub fn reduction(&mut self, x: Activation) -> Option<Activation> {
        let dims = self.graph.dims(x.value);
        let axis = self.rng.usize(..dims.len());
        let reduced = match self.rng.u8(..4) {
            0 => Activation { value: self.graph.reduce_max(x.value, axis), ..x },
            1 => Activation { value: self.graph.reduce_min(x.value, axis), ..x },
            _ if dims[axis] > 4096 => return None,
            _ => {
                let wide = self.widen(x, 0);
                let sum = self.graph.reduce_sum(wide, axis);
                self.narrow(sum, x, 1.0 / f64::from(dims[axis]))
            }
        };
        if self.one_in(3) {
            return Some(reduced);
        }
        let [a, b] = [self.widen(x, 2), self.widen(reduced, 2)];
        let centred = self.graph.sub(a, b);
        Some(self.narrow(centred, x, 0.2))
    }

    /// Some operators on int32, with perhaps a change of layout among them.
    pub fn wide_detour(&mut self, x: Activation) -> Option<Activation> {
        let mut value =
            if self.one_in(2) { self.graph.cast(x.value, DType::I32) } else { self.widen(x, 0) };
        let mut factor = 1.0;
        for _ in 0..self.rng.u8(1..=3) {
            let wide = Activation { value, zero_point: 0 };
            let (two, round) = (self.graph.scalar_like(value, 2), self.one_in(2));
            (value, factor) = match self.rng.u8(..9) {
                0 => (self.graph.abs(value), factor),
                1 => (self.graph.arithmetic_right_shift(value, two, round), factor * 4.0),
                2 => (self.graph.logical_left_shift(value, two), factor / 4.0),
                3 => (self.graph.maximum(two, value), factor),
                4 => (self.slice(wide)?.value, factor),
                5 => (self.transpose(wide)?.value, factor),
                6 => (self.concat(wide)?.value, factor),
                7 => (self.pad(wide)?.value, factor),
                _ => (self.reshape(wide)?.value, factor),
            };
        }
        Some(self.narrow(value, x, factor))
    }

    /// A comparison and a SELECT, which the NPU lacks.
    pub fn mask(&mut self, x: Activation) -> Option<Activation> {
        let other = self.second_operand(x);
        let [a, b] = [x, other].map(|operand| self.graph.cast(operand.value, DType::I32));
        let condition =
            if self.one_in(2) { self.graph.greater(a, b) } else { self.graph.greater_equal(b, a) };
        let fill = self.graph.scalar_like(x.value, x.zero_point);
        Some(Activation { value: self.graph.select(condition, x.value, fill), ..x })
    }

    /// An ARGMAX that is an output.
    pub fn classify(&mut self, x: Activation) -> Option<Activation> {
        let dims = self.graph.dims(x.value);
        let axis = if self.one_in(3) { self.rng.usize(..dims.len()) } else { dims.len() - 1 };
        if dims.len() < 2 || dims[axis] > 256 || self.count(x.value) > 6_000 {
            return None;
        }
        let classes = self.graph.argmax(x.value, axis);
        self.heads.push(classes);
        Some(x)
    }

    /// A buffer of the last few frames, or a mix with the last result.
    pub fn state(&mut self, x: Activation) -> Option<Activation> {
        let (dtype, mut dims) = (self.graph.dtype(x.value), self.graph.dims(x.value));
        let axis = self.rng.usize(..dims.len());
        let (frame, frames) = (dims[axis], self.rng.i32(1..=3));
        let count = i64::from(self.count(x.value)) * i64::from(frames);
        if self.variables == 2 || !self.has_room_for(count + i64::from(self.count(x.value))) {
            return None;
        }
        dims[axis] *= frames;
        let initial = 0..if self.one_in(2) { count } else { 0 };
        let initial: Vec<i64> = initial.map(|_| self.rng.i64(-100..100)).collect();
        self.variables += 1;
        let variable =
            self.graph.variable(format!("state{}", self.variables), dtype, &dims, initial);
        let past = Activation { value: self.graph.read_variable(variable), ..x };
        if frames == 1 && self.one_in(2) {
            let [a, b] = [self.widen(x, 1), self.widen(past, 0)];
            let sum = self.graph.add(a, b);
            let mixed = self.narrow(sum, x, 0.4);
            self.graph.write_variable(variable, mixed.value);
            return Some(mixed);
        }
        let window = self.graph.concat(&[past.value, x.value], axis);
        let mut start = vec![0; dims.len()];
        start[axis] = frame;
        let newest = self.graph.slice(window, &start, &dims);
        self.graph.write_variable(variable, newest);
        Some(Activation { value: window, ..x })
    }
}
