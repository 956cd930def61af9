//! The float operators that the specification treats as dot products.
//!
//! Each is summed in `f64` and rounded once. The same sum over the operands' magnitudes bounds the
//! error that an implementation may make, so every function here can give either.

use super::reduce::lines;
use super::window::for_each_pixel;
use super::{Call, Computed, fourier};
use crate::interp::Tensor;
use crate::interp::float::{load, store};
use crate::ir::{Attr, OpKind};

/// What is summed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Terms {
    Values,
    Magnitudes,
}

/// A sum for each element of the result.
pub(super) struct Sums {
    pub totals: Vec<f64>,
    /// The most terms in any.
    pub length: usize,
}

pub(super) fn covers(kind: OpKind) -> bool {
    use OpKind::*;
    matches!(kind, Conv2d | Conv3d | TransposeConv2d | DepthwiseConv2d | MatMul)
        || matches!(kind, AvgPool2d | ReduceSum | Fft2d | Rfft2d)
}

pub(super) fn compute(call: &Call<'_>) -> Computed {
    let (format, totals) = (call.format(), sums(call, Terms::Values).totals);
    call.narrow(totals.into_iter().map(|total| store(format.round(total))).collect())
}

pub(super) fn sums(call: &Call<'_>, terms: Terms) -> Sums {
    match call.op.kind {
        OpKind::DepthwiseConv2d => depthwise(call, terms),
        OpKind::MatMul => matmul(call, terms),
        OpKind::AvgPool2d => average(call, terms),
        OpKind::Fft2d | OpKind::Rfft2d => spectrum(call, terms),
        OpKind::ReduceSum => Sums {
            totals: lines(call).map(|line| line.map(|cell| terms.of(cell)).sum()).collect(),
            length: call[0].count() / call.count(),
        },
        _ => dense(call, terms),
    }
}

impl Terms {
    fn of(self, cell: i32) -> f64 {
        if self == Self::Magnitudes { load(cell).abs() } else { load(cell) }
    }

    fn of_all(self, tensor: &Tensor) -> Vec<f64> {
        tensor.narrow().iter().map(|&cell| self.of(cell)).collect()
    }
}

fn dense(call: &Call<'_>, terms: Terms) -> Sums {
    let [input, weights, bias] = [0, 1, 2].map(|operand| terms.of_all(&call[operand]));
    let shape = call[1].shape();
    let (kernel, depth) = (&shape[1..shape.len() - 1], shape[shape.len() - 1]);
    let length = weights.len() / shape[0];
    let mut totals = Vec::with_capacity(call.count());
    let _ = for_each_pixel(call, kernel, |runs| {
        for (filter, bias) in weights.chunks(length).zip(bias.iter().cycle()) {
            let products = runs.iter().map(|run| {
                let cells = &input[run.input * depth..][..run.length * depth];
                dot(cells, &filter[run.kernel * depth..][..cells.len()])
            });
            totals.push(products.sum::<f64>() + bias);
        }
        Ok(())
    });
    Sums { totals, length: length + 1 }
}

fn depthwise(call: &Call<'_>, terms: Terms) -> Sums {
    let [input, weights, bias] = [0, 1, 2].map(|operand| terms.of_all(&call[operand]));
    let (shape, channels) = (call[1].shape(), call.shape[3]);
    let (depth, multiplier) = (shape[2], shape[3]);
    let mut totals = Vec::with_capacity(call.count());
    let _ = for_each_pixel(call, &shape[..2], |runs| {
        let start = totals.len();
        totals.extend(bias.iter().cycle().take(channels));
        for (run, tap) in runs.iter().flat_map(|run| (0..run.length).map(move |tap| (run, tap))) {
            let pixel = &input[(run.input + tap) * depth..];
            let weights = &weights[(run.kernel + tap) * channels..];
            for (channel, total) in totals[start..].iter_mut().enumerate() {
                *total += pixel[channel / multiplier] * weights[channel];
            }
        }
        Ok(())
    });
    Sums { totals, length: shape[0] * shape[1] + 1 }
}

fn matmul(call: &Call<'_>, terms: Terms) -> Sums {
    let [left, right] = [0, 1].map(|operand| terms.of_all(&call[operand]));
    let (length, height, width) = (call[0].shape()[2], call.shape[1], call.shape[2]);
    let mut totals = vec![0.0; call.count()];
    for (row, (totals, factors)) in totals.chunks_mut(width).zip(left.chunks(length)).enumerate() {
        let matrix = &right[row / height * length * width..];
        for (factor, cells) in factors.iter().zip(matrix.chunks(width)) {
            totals.iter_mut().zip(cells).for_each(|(total, cell)| *total += factor * cell);
        }
    }
    Sums { totals, length }
}

fn average(call: &Call<'_>, terms: Terms) -> Sums {
    let (input, channels) = (terms.of_all(&call[0]), call.shape[3]);
    let kernel = [0, 1].map(|axis| call.op.attr.kernel()[axis] as usize);
    let mut totals = Vec::with_capacity(call.count());
    let _ = for_each_pixel(call, &kernel, |runs| {
        let pixels = runs.iter().flat_map(|run| run.input..run.input + run.length);
        let count = pixels.clone().count() as f64;
        let sum = |channel| pixels.clone().map(|at| input[at * channels + channel]).sum::<f64>();
        totals.extend((0..channels).map(|channel| sum(channel) / count));
        Ok(())
    });
    Sums { totals, length: kernel[0] * kernel[1] + 1 }
}

/// The real or the imaginary part of FFT2D or RFFT2D.
fn spectrum(call: &Call<'_>, terms: Terms) -> Sums {
    let (height, width, kept) = (call[0].shape()[1], call[0].shape()[2], call.shape[2]);
    let real = terms.of_all(&call[0]);
    let imaginary = call.get(1).map_or_else(|| vec![0.0; real.len()], |part| terms.of_all(part));
    let mut points: Vec<[f64; 2]> = real.into_iter().zip(imaginary).map(Into::into).collect();
    let mut totals = Vec::with_capacity(call.count());
    if terms == Terms::Magnitudes {
        for image in points.chunks(height * width) {
            totals.resize(totals.len() + height * kept, image.as_flattened().iter().sum());
        }
    } else {
        let is_inverse = matches!(call.op.attr, Attr::Fft { inverse: true, .. });
        fourier::transform(&mut points, [height, width], is_inverse);
        for row in points.chunks(width) {
            totals.extend(row[..kept].iter().map(|point| point[call.result]));
        }
    }
    Sums { totals, length: call.len() * height * width }
}

/// In four lanes, since one chain of additions would wait on itself.
fn dot(left: &[f64], right: &[f64]) -> f64 {
    let ((left, left_rest), (right, right_rest)) = (left.as_chunks::<4>(), right.as_chunks::<4>());
    let mut lanes = [0.0; 4];
    for (a, b) in left.iter().zip(right) {
        lanes = std::array::from_fn(|lane| lanes[lane] + a[lane] * b[lane]);
    }
    lanes.iter().sum::<f64>() + left_rest.iter().zip(right_rest).map(|(a, b)| a * b).sum::<f64>()
}
