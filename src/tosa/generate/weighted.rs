//! Layers with a window or with weights.

use super::network::{Activation, Network};
use crate::edit::{Build, Convolution, Pool, ValueId};
use crate::ir::DType;

/// About the magnitude of a weight.
const WEIGHT: f64 = 90.0;

impl Network {
    pub fn convolution(&mut self, x: Activation) -> Option<Activation> {
        let (x, [_, height, width, depth]) = self.image(x)?;
        let ([down, across], how) = self.window([height, width], x, true);
        let outputs = if self.one_in(2) { depth.min(64) } else { self.channels() };
        let (weights, bias) = self.parameters(x, [outputs, down, across, depth], outputs);
        let sum = self.graph.conv2d(x.value, weights, bias, how);
        Some(self.activate(sum, x, down * across * depth))
    }

    pub fn depthwise(&mut self, x: Activation) -> Option<Activation> {
        let (x, [_, height, width, depth]) = self.image(x)?;
        let ([down, across], how) = self.window([height, width], x, true);
        let multiplier = self.pick(&[1, 1, 1, 1, 2]);
        let (weights, bias) =
            self.parameters(x, [down, across, depth, multiplier], depth * multiplier);
        let sum = self.graph.depthwise_conv2d(x.value, weights, bias, how);
        Some(self.activate(sum, x, down * across))
    }

    pub fn transposed_convolution(&mut self, x: Activation) -> Option<Activation> {
        let (x, [.., depth]) = self.image(x)?;
        let (size, stride, outputs) = (self.rng.i32(2..=4), self.pick(&[1, 2, 2]), self.channels());
        let pad = [[0, 0], [0, -1], [0, 1]];
        let pad = [self.pick(&pad); 2];
        let how =
            Convolution { pad, stride: [stride; 2], input_zp: x.zero_point, ..Default::default() };
        let (weights, bias) = self.parameters(x, [outputs, size, size, depth], outputs);
        let sum = self.graph.transpose_conv2d(x.value, weights, bias, how);
        Some(self.activate(sum, x, size * depth))
    }

    /// A fully connected layer as exporters write it: a 1×1 convolution between reshapes.
    pub fn linear(&mut self, x: Activation) -> Option<Activation> {
        let mut dims = self.graph.dims(x.value);
        let depth = dims.pop().filter(|&depth| depth <= 512)?;
        let rows = self.count(x.value) / depth;
        let shape =
            if rows <= 8 && self.one_in(2) { [rows, 1, 1, depth] } else { [1, rows, 1, depth] };
        let flat = self.graph.reshape(x.value, &shape);
        let outputs = if self.one_in(2) { depth.min(64) } else { self.channels() };
        let (weights, bias) = self.parameters(x, [outputs, 1, 1, depth], outputs);
        let how = Convolution { input_zp: x.zero_point, ..Default::default() };
        let sum = self.graph.conv2d(flat, weights, bias, how);
        let y = self.activate(sum, x, depth);
        dims.push(outputs);
        Some(Activation { value: self.graph.reshape(y.value, &dims), ..y })
    }

    pub fn pool(&mut self, x: Activation) -> Option<Activation> {
        let (x, [_, height, width, _]) = self.image(x)?;
        let (kernel, Convolution { stride, pad, .. }) = self.window([height, width], x, false);
        let pool = match height * width <= 256 && self.one_in(5) {
            true => Pool { kernel: [height, width], stride: [1, 1], pad: [[0; 2]; 2] },
            false => Pool { kernel, stride, pad },
        };
        let value = match self.one_in(2) {
            true => self.graph.max_pool2d(x.value, pool),
            false => self.graph.avg_pool2d(x.value, pool, [x.zero_point; 2]),
        };
        Some(Activation { value, ..x })
    }

    /// Scores against keys, a table in place of the softmax, and the weighted sum of the keys.
    pub fn attention(&mut self, x: Activation) -> Option<Activation> {
        let dims = self.graph.dims(x.value);
        let keys = self.partner(x, |other| other == dims);
        let (queries, keys) = (self.with_rank(x, 3), self.with_rank(keys, 3));
        let [heads, rows, depth] = self.graph.dims(queries.value).try_into().ok()?;
        if self.graph.dtype(x.value) != DType::I8 || heads > 12 || rows > 32 || depth > 48 {
            return None;
        }
        let turned = self.graph.transpose(keys.value, &[0, 2, 1]);
        if self.one_in(4) {
            self.heads.push(turned);
        }
        let scores =
            self.graph.matmul(queries.value, turned, [queries.zero_point, keys.zero_point]);
        let scores = self.narrow(scores, x, 1.0 / (WEIGHT * f64::from(depth).sqrt()));
        let shares = if self.one_in(3) { scores } else { self.table(scores)? };
        let sum = self.graph.matmul(shares.value, keys.value, [shares.zero_point, keys.zero_point]);
        Some(self.narrow(sum, x, 1.0 / (WEIGHT * f64::from(rows).sqrt())))
    }

    /// A kernel, and a way to slide it that ends exactly at the edge.
    fn window(
        &mut self,
        extents: [i32; 2],
        x: Activation,
        dilates: bool,
    ) -> ([i32; 2], Convolution) {
        let mut how = Convolution { input_zp: x.zero_point, ..Default::default() };
        let mut kernel = [self.pick(&[1, 1, 2, 3, 3, 3, 5]); 2];
        for axis in 0..2 {
            if self.one_in(5) {
                kernel[axis] = self.pick(&[1, 3, 7]);
            }
            let dilation = if dilates { self.pick(&[1, 1, 1, 1, 1, 2, 3]) } else { 1 };
            let reach = (kernel[axis] - 1) * dilation + 1;
            let total = if reach > extents[axis] || !self.one_in(3) { reach - 1 } else { 0 };
            let before = if self.one_in(6) { total } else { total / 2 };
            let stride = self.pick(&[1, 1, 1, 1, 2, 2, 3, 4]);
            let excess = (extents[axis] + total - reach) % stride;
            let after = total - before - excess;
            (how.stride[axis], how.pad[axis]) =
                if after >= 0 { (stride, [before, after]) } else { (1, [before, total - before]) };
            how.dilation[axis] = dilation;
        }
        (kernel, how)
    }

    /// Weights and a bias. The weights are often those of an earlier layer, or equal to them.
    fn parameters(&mut self, x: Activation, dims: [i32; 4], outputs: i32) -> (ValueId, ValueId) {
        let earlier = self.weights.iter().copied().rfind(|&other| self.graph.dims(other) == dims);
        let weights = match earlier {
            Some(tied) if self.one_in(2) => tied,
            Some(twin) if self.one_in(2) => {
                let bytes = self.graph.block()[twin].data.to_vec();
                self.graph.constant_bytes(DType::I8, &dims, bytes)
            }
            _ => self.random(DType::I8, &dims, 127),
        };
        self.weights.push(weights);
        let sum = if self.graph.dtype(x.value) == DType::I8 { DType::I32 } else { DType::I48 };
        (weights, self.random(sum, &[outputs], 30 * self.greatest(x)))
    }

    /// Rescales a sum of `terms` products, and often clamps it.
    fn activate(&mut self, sum: ValueId, like: Activation, terms: i32) -> Activation {
        // Equal factors let tied layers differ in nothing but their biases.
        let seed = if self.one_in(2) { terms as u64 } else { self.rng.u64(..) };
        let factor = 1.0 / (WEIGHT * f64::from(terms).sqrt());
        let outer = std::mem::replace(&mut self.rng, fastrand::Rng::with_seed(seed));
        let (to, per_channel) = (self.graph.dtype(like.value), self.one_in(2));
        let y = self.scale(Activation { value: sum, zero_point: 0 }, to, factor, per_channel);
        self.rng = outer;
        if self.one_in(3) { self.relu(y).unwrap_or(y) } else { y }
    }
}
