//! Layers that only move elements.

use super::network::{Activation, Network};
use crate::edit::{Build, ResizeMode};

impl Network {
    pub fn slice(&mut self, x: Activation) -> Option<Activation> {
        let mut size = self.graph.dims(x.value);
        let mut start = vec![0; size.len()];
        for _ in 0..self.rng.u8(1..=2) {
            let axis = self.long_axis(&size)?;
            let extent = size[axis];
            let (most, any) = (extent - self.rng.i32(1..extent.min(4)), self.rng.i32(1..extent));
            let one = if self.count(x.value) / extent >= 8 { 1 } else { most };
            size[axis] = self.pick(&[most, most, extent.div_euclid(2), any, one]);
            let (last, any) = (extent - size[axis], self.rng.i32(0..=extent - size[axis]));
            start[axis] += self.pick(&[0, last, last, any]);
        }
        Some(Activation { value: self.graph.slice(x.value, &start, &size), ..x })
    }

    /// Adds or drops a 1, or merges or splits an axis.
    pub fn reshape(&mut self, x: Activation) -> Option<Activation> {
        let mut dims = self.graph.dims(x.value);
        let axis = self.rng.usize(..dims.len());
        match self.rng.u8(..4) {
            0 => dims.insert(self.pick(&[0, axis, axis + 1]), 1),
            1 => _ = dims.remove(dims.iter().position(|&extent| extent == 1)?),
            2 if axis > 0 => dims[axis - 1] *= dims.remove(axis),
            _ => {
                let axis = self.long_axis(&dims)?;
                let divisors: Vec<i32> = (2..=64).filter(|n| dims[axis] % n == 0).collect();
                let divisor = self.rng.choice(divisors)?;
                dims[axis] /= divisor;
                dims.insert(axis + self.rng.usize(..2), divisor);
            }
        }
        (1..=5)
            .contains(&dims.len())
            .then(|| Activation { value: self.graph.reshape(x.value, &dims), ..x })
    }

    pub fn transpose(&mut self, x: Activation) -> Option<Activation> {
        let dims = self.graph.dims(x.value);
        let mut perms: Vec<i32> = (0..dims.len() as i32).collect();
        let first = usize::from(dims[0] == 1 && !self.one_in(4));
        self.rng.shuffle(&mut perms[first..]);
        (!perms.is_sorted())
            .then(|| Activation { value: self.graph.transpose(x.value, &perms), ..x })
    }

    pub fn concat(&mut self, x: Activation) -> Option<Activation> {
        let dims = self.graph.dims(x.value);
        let axis = if self.one_in(2) { dims.len() - 1 } else { self.rng.usize(..dims.len()) };
        let suits = |other: &[i32]| {
            other.len() == dims.len() && (0..dims.len()).all(|n| n == axis || other[n] == dims[n])
        };
        let mut parts = vec![x.value];
        parts.extend((0..self.pick(&[1, 1, 2])).map(|_| self.partner(x, suits).value));
        self.rng.shuffle(&mut parts);
        Some(Activation { value: self.graph.concat(&parts, axis), ..x })
    }

    pub fn pad(&mut self, x: Activation) -> Option<Activation> {
        let rank = self.graph.dims(x.value).len();
        let mut padding = vec![[0, 0]; rank];
        if rank == 4 && self.one_in(2) {
            padding[1..3].fill([self.rng.i32(0..=2), self.rng.i32(1..=2)]);
        } else {
            padding[self.rng.usize(..rank)] = self.pick(&[[0, 1], [1, 1], [2, 0], [0, 3]]);
        }
        let fill = self.pick(&[x.zero_point, x.zero_point, -7]);
        Some(Activation { value: self.graph.pad(x.value, &padding, fill), ..x })
    }

    pub fn reverse(&mut self, x: Activation) -> Option<Activation> {
        let dims = self.graph.dims(x.value);
        let axis = self.long_axis(&dims).filter(|&axis| dims[axis] <= 512)?;
        Some(Activation { value: self.graph.reverse(x.value, axis), ..x })
    }

    pub fn tile(&mut self, x: Activation) -> Option<Activation> {
        let mut multiples = vec![1; self.graph.dims(x.value).len()];
        let axis = self.rng.usize(..multiples.len());
        multiples[axis] = self.rng.i32(2..=3);
        Some(Activation { value: self.graph.tile(x.value, &multiples), ..x })
    }

    /// Doubles the height and the width, with half-pixel centres.
    pub fn upsample(&mut self, x: Activation) -> Option<Activation> {
        let (x, _) = self.image(x).filter(|(_, dims)| dims[1].max(dims[2]) <= 64)?;
        let value = self.graph.resize(x.value, ResizeMode::Nearest, [4, 2, 4, 2], [-1, -1], [1, 1]);
        Some(Activation { value, ..x })
    }

    /// An axis that is longer than 1.
    fn long_axis(&mut self, dims: &[i32]) -> Option<usize> {
        self.rng.choice((0..dims.len()).filter(|&axis| dims[axis] > 1).collect::<Vec<_>>())
    }
}
