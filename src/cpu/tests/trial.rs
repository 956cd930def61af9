//! Operands for a kernel, and what it should make of them.

use fastrand::Rng;

use super::graphs::Graph;
use crate::cpu::{Failure, Place, element_size, stored};
use crate::interp::float::Format;
use crate::interp::{self, Interpreter, Port, Scalar, Tensor};
use crate::ir::{DType, OpKind, OpView};

/// The bytes of each result.
pub(super) type Outcome = Result<Vec<Vec<u8>>, Failure>;

pub(super) struct Trial<'g> {
    pub graph: &'g Graph,
    pub operands: Vec<Vec<u8>>,
    pub in_place: bool,
    /// The interpreter's results, unless TOSA leaves them undefined.
    pub expected: Option<Vec<Tensor>>,
}

/// What the inputs are drawn from.
#[derive(Clone, Copy)]
pub(super) enum Spread {
    /// Any bit pattern, the extremes often.
    Everything,
    /// Of up to this many bits and a sign.
    Signed(u32),
    Positive(u32),
    /// Floats from a list.
    Among(&'static [f64]),
}

impl Spread {
    /// Some of these keep every operator defined.
    pub(super) const ALL: [Self; 6] = [
        Self::Everything,
        Self::Signed(14),
        Self::Signed(4),
        Self::Positive(6),
        Self::Positive(3),
        Self::Positive(1),
    ];

    fn tensor(self, port: &Port, rng: &mut Rng) -> Tensor {
        let (count, dtype) = (port.shape.iter().product(), port.dtype);
        if let Some(format) = Format::of(dtype) {
            let edges = [0.0, -0.0, 0.5, 2.5, -1.5, 1e-7, 3e9, f64::INFINITY, f64::NAN];
            let elements = (0..count).map(|_| match self {
                Self::Everything if rng.u8(..4) == 0 => edges[rng.usize(..edges.len())],
                Self::Everything => format.decode(rng.i64(..)),
                Self::Among(values) => values[rng.usize(..values.len())],
                Self::Signed(bits) => (rng.f64() - 0.5) * f64::from(bits),
                Self::Positive(bits) => (rng.f64() + 0.01) * f64::from(bits),
            });
            return Tensor::from_floats(dtype, &port.shape, elements).unwrap();
        }
        let (least, greatest) = dtype.bounds().unwrap();
        let elements = (0..count).map(|_| match self {
            Self::Everything if rng.bool() => [least, greatest, 0, -1][rng.usize(..4)],
            Self::Everything | Self::Among(_) => rng.i64(least..=greatest),
            Self::Signed(bits) => rng.i64(-1 << bits..1 << bits) >> rng.u32(..bits),
            Self::Positive(bits) => rng.i64(1..1 << bits),
        });
        let elements = elements.map(|value| value.clamp(least, greatest));
        Tensor::from_ints(dtype, &port.shape, elements).unwrap()
    }
}

impl<'g> Trial<'g> {
    pub(super) fn new(graph: &'g Graph, spread: Spread, rng: &mut Rng) -> Self {
        let mut interpreter = Interpreter::new(&graph.model, &interp::Options::default()).unwrap();
        let inputs: Vec<_> =
            interpreter.inputs().iter().map(|port| spread.tensor(port, rng)).collect();
        let op = graph.op();
        let operands = graph.operands().into_iter().map(|operand| {
            match op.block.inputs.iter().position(|&id| id == operand) {
                Some(port) => bytes_of(&inputs[port]),
                None => stored(&op.block[operand]).into_owned(),
            }
        });
        let in_place = graph.kernel.in_place().is_some() && rng.bool();
        // The interpreter sums in f64, so at the extremes it does not overflow where a kernel may.
        let is_comparable = !(rounds_often(op) && matches!(spread, Spread::Everything));
        let expected = interpreter.run(&inputs).ok().filter(|_| is_comparable);
        Self { graph, operands: operands.collect(), in_place, expected }
    }

    /// With bytes that need not even be values of the operands' types.
    pub(super) fn of_junk(graph: &'g Graph, rng: &mut Rng) -> Self {
        let sizes = graph.kernel.sizes().take(graph.kernel.operands().len());
        let operands = sizes.map(|size| (0..size).map(|_| rng.u8(..)).collect()).collect();
        Self { graph, operands, in_place: false, expected: None }
    }

    pub(super) fn result_sizes(&self) -> impl Iterator<Item = usize> {
        self.graph.kernel.sizes().skip(self.operands.len()).map(|size| size as usize)
    }

    /// By the evaluator, with the constants among the weights.
    pub(super) fn evaluate(&self) -> Outcome {
        let (kernel, mut scratch, mut weights) = (&self.graph.kernel, Vec::new(), Vec::new());
        let append = |memory: &mut Vec<u8>, bytes: &[u8]| {
            let start = memory.len().next_multiple_of(8);
            memory.resize(start, 0);
            memory.extend(bytes);
            start as u64
        };
        let operands = self.graph.operands().into_iter().zip(&self.operands).map(|(id, bytes)| {
            match self.graph.op().block[id].is_constant() {
                true => Place::Weights(append(&mut weights, bytes)),
                false => Place::Scratch(append(&mut scratch, bytes)),
            }
        });
        let operands: Vec<_> = operands.collect();
        let mut results: Vec<_> =
            self.result_sizes().map(|size| append(&mut scratch, &vec![0xa5; size])).collect();
        if self.in_place {
            let Place::Scratch(start) = operands[kernel.in_place().unwrap()] else {
                panic!("a constant")
            };
            results[0] = start;
        }
        kernel.run(&mut scratch, &weights, &operands, &results)?;
        let spans = results.iter().zip(self.result_sizes());
        Ok(spans.map(|(&start, size)| scratch[start as usize..][..size].to_vec()).collect())
    }

    /// The bytes of `outcome`, but for those of a NaN, which nothing fixes.
    pub(super) fn with_one_nan(&self, outcome: &Outcome) -> Option<Vec<u8>> {
        let (dtype, mut bytes) = (self.graph.op().output().dtype, outcome.as_ref().ok()?.concat());
        for cell in bytes.chunks_mut(element_size(dtype) as usize) {
            if Format::of(dtype).is_some_and(|format| format.decode(word(cell)).is_nan()) {
                cell.fill(u8::MAX);
            }
        }
        Some(bytes)
    }

    /// Says how `outcome` departs from the interpreter's results, or else from the evaluator's.
    pub(super) fn fault_in(&self, outcome: &Outcome) -> Option<String> {
        let op = self.graph.op();
        let (dtype, text) = (op.output().dtype, &self.graph.text);
        let wanted = match &self.expected {
            Some(tensors) => Ok(tensors.iter().map(bytes_of).collect()),
            None => self.evaluate(),
        };
        let (wanted, found) = match (wanted, outcome) {
            (Ok(wanted), Ok(found)) => (wanted.concat(), found.concat()),
            (Err(Failure::Index | Failure::Division), Err(_)) => return None,
            (wanted, _) => {
                return Some(format!(
                    "{text}: {:?}, not {:?}",
                    outcome.as_ref().err(),
                    wanted.err()
                ));
            }
        };
        let Some(format) = Format::of(dtype) else {
            return (wanted != found).then(|| format!("{text}: {found:?}, not {wanted:?}"));
        };
        let decode = |bytes: &[u8]| -> Vec<f64> {
            let cells = bytes.chunks(element_size(dtype) as usize);
            cells.map(|cell| format.decode(word(cell))).collect()
        };
        let (wanted, found) = (decode(&wanted), decode(&found));
        let largest = wanted.iter().fold(0.0, |largest: f64, value| largest.max(value.abs()));
        let step = format.decode(encode(format, dtype, 1.0) + 1) - 1.0;
        let slack = |value: f64| match op.kind {
            // The error of a sum goes by its terms, which are about this large.
            _ if rounds_often(op) && self.expected.is_some() => {
                (8.0 * step).min(0.25) * largest.max(8.0)
            }
            OpKind::Fft2d | OpKind::Rfft2d => 8.0 * step * largest,
            OpKind::Exp
            | OpKind::Log
            | OpKind::Pow
            | OpKind::Sin
            | OpKind::Cos
            | OpKind::Tanh
            | OpKind::Erf
            | OpKind::Sigmoid
            | OpKind::Rsqrt => 2.0 * step * value.abs() + 1.2e-38,
            _ => 0.0,
        };
        let is_wild =
            |values: &[f64]| values.iter().any(|value| value.is_nan() || value.abs() > 1e30);
        if matches!(op.kind, OpKind::Fft2d | OpKind::Rfft2d) && is_wild(&wanted) {
            return None;
        }
        let agree = |&(&a, &b): &(&f64, &f64)| {
            a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan()) || (a - b).abs() < slack(a)
        };
        let (wanted, found) = wanted.iter().zip(&found).find(|pair| !agree(pair))?;
        Some(format!("{text}: {found:?}, not {wanted:?}"))
    }
}

/// Whether a result is the sum or product of many floats.
fn rounds_often(op: OpView<'_>) -> bool {
    use OpKind::*;
    let is_convolution = matches!(op.kind, Conv2d | Conv3d | DepthwiseConv2d | TransposeConv2d);
    let is_sum = matches!(op.kind, MatMul | AvgPool2d | Resize | Fft2d | Rfft2d | ReduceSum);
    op.output().dtype.is_float() && (is_convolution || is_sum || op.kind == ReduceProduct)
}

fn word(cell: &[u8]) -> i64 {
    cell.iter().rfold(0, |word, &byte| word << 8 | i64::from(byte))
}

fn bytes_of(tensor: &Tensor) -> Vec<u8> {
    let dtype = tensor.dtype();
    let words = tensor.elements().map(|element| match element {
        Scalar::Int(value) => value,
        Scalar::Float(value) => encode(Format::of(dtype).unwrap(), dtype, value.into()),
    });
    words
        .flat_map(|word| word.to_le_bytes().into_iter().take(element_size(dtype) as usize))
        .collect()
}

/// Searches the bit patterns, so as to share nothing with the kernels. NaN is the last.
fn encode(format: Format, dtype: DType, value: f64) -> i64 {
    let sign = 1i64 << (dtype.bits() - 1);
    let (mut low, mut high) = (0, sign - 1);
    while low < high {
        let middle = (low + high) / 2;
        if value.is_nan() || format.decode(middle) < value.abs() {
            low = middle + 1
        } else {
            high = middle
        }
    }
    low | if value.is_sign_negative() { sign } else { 0 }
}
