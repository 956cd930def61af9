//! The flatbuffer, read on demand: nothing is unpacked, so shared tables cost nothing.

use std::borrow::Cow;

use flatbuffers::{Vector, VerifierOptions};

use super::refusal::{Result, ensure, malformed, unsupported};
use super::wire::{self, BuiltinOperator, TensorType};
use crate::format::identify::damaged;
use crate::format::{MAX_OPERATORS, too_many_operators};
use crate::ir::{DType, Dims, Quantization, data, element_count};

/// LiteRT's kernels take no more.
pub(super) const MAX_RANK: usize = 8;
/// LiteRT counts elements in an int32.
pub(super) const MAX_ELEMENTS: u64 = i32::MAX as u64;

#[derive(Clone, Copy)]
pub(super) struct File<'a> {
    pub bytes: &'a [u8],
    pub model: wire::Model<'a>,
}

/// What the elements of a tensor stand for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Encoding {
    /// The type in the file.
    pub stored: TensorType,
    /// The type in TOSA.
    pub dtype: DType,
    /// Zero if the tensor is not quantized. With a scale for each channel, the first.
    pub scale: f32,
    /// In terms of `dtype`, so 128 less for a uint8.
    pub zero_point: i64,
}

#[derive(Clone)]
pub(super) struct Tensor<'a> {
    pub name: &'a [u8],
    pub encoding: Encoding,
    /// As declared. Only inputs, constants and state have to declare theirs truly.
    pub dims: Dims,
    /// The same with -1 where a dimension is free.
    pub signature: Dims,
    /// Empty unless the tensor is a constant, and then exactly as long as its elements.
    pub data: &'a [u8],
    pub is_variable: bool,
    pub scales: Vector<'a, f32>,
    pub zero_points: Vector<'a, wire::Long>,
    /// The axis that has a scale for each index.
    pub channel_axis: i32,
}

impl<'a> File<'a> {
    pub(super) fn verified(bytes: &'a [u8]) -> Result<Self> {
        let limits = VerifierOptions {
            // A table and the offset to it take 8 bytes, so only sharing can pass the first bound.
            max_tables: (bytes.len() / 8).min(5 * MAX_OPERATORS),
            max_apparent_size: bytes.len().saturating_mul(4).saturating_add(64 << 20),
            ..VerifierOptions::default()
        };
        let model = flatbuffers::root_with_opts::<wire::Model<'a>>(&limits, bytes)
            .map_err(|error| damaged(&error, None, bytes.len()))?;
        if model.version() != 3 {
            return Err(unsupported(format!("version {} of TFLite's format", model.version())));
        }
        let file = Self { bytes, model };
        let size = |graph: wire::SubGraph<'_>| {
            graph
                .tensors()
                .unwrap_or_default()
                .len()
                .max(graph.operators().unwrap_or_default().len())
        };
        if file.subgraphs().map(size).sum::<usize>() > MAX_OPERATORS {
            return Err(too_many_operators());
        }
        Ok(file)
    }

    pub(super) fn subgraphs(self) -> impl Iterator<Item = wire::SubGraph<'a>> {
        self.model.subgraphs().into_iter().flatten()
    }

    pub(super) fn subgraph(self, index: i32) -> Result<wire::SubGraph<'a>> {
        entry(self.model.subgraphs(), index.into(), "subgraph")
    }

    /// The name of each signature, and its subgraph.
    pub(super) fn signatures(self) -> impl Iterator<Item = (&'a str, i32)> {
        let signatures = self.model.signature_defs().into_iter().flatten();
        signatures.map(|it| (it.signature_key().unwrap_or_default(), it.subgraph_index() as i32))
    }

    pub(super) fn custom_options(self, operator: wire::Operator<'a>) -> Result<&'a [u8]> {
        match operator.large_custom_options_offset() {
            0 | 1 => Ok(operator.custom_options().unwrap_or_default().bytes()),
            offset => self.beyond(offset, operator.large_custom_options_size()),
        }
    }

    /// What `operator` does, and its name if it is a custom one.
    pub(super) fn code(self, operator: wire::Operator<'a>) -> Result<(BuiltinOperator, &'a str)> {
        let code = entry(self.model.operator_codes(), operator.opcode_index().into(), "opcode")?;
        let builtin = code.builtin_code().0.max(code.deprecated_builtin_code().into());
        Ok((BuiltinOperator(builtin), code.custom_code().unwrap_or_default()))
    }

    pub(super) fn tensor(self, graph: wire::SubGraph<'a>, index: i32) -> Result<Tensor<'a>> {
        let tensor = entry(graph.tensors(), index.into(), "tensor")?;
        let name = tensor.name().unwrap_or_default().bytes();
        let label = || format!("the tensor {}", quoted(name));
        let (stored, shape) = (tensor.type_(), tensor.shape().unwrap_or_default());
        let quantization = tensor.quantization();
        let obstacle = match held_as(stored) {
            None => Some(format!("the type {stored:?}")),
            _ if shape.len() > MAX_RANK => Some(format!("a rank of {}", shape.len())),
            _ if tensor.sparsity().is_some() => Some("sparse storage".into()),
            _ if tensor.external_buffer() != 0 => Some("data in another file".into()),
            _ if quantization.is_some_and(|scheme| scheme.details_type() != 0) => {
                Some("custom or blockwise quantization".into())
            }
            _ => None,
        };
        if let Some(obstacle) = obstacle {
            return Err(unsupported(format!("{obstacle}, which {} has,", label())));
        }
        let (dtype, layout) = held_as(stored).unwrap_or_default();

        let dims: Dims = shape.iter().collect();
        let count = element_count(&dims).filter(|&count| count <= MAX_ELEMENTS);
        let Some(length) = count.and_then(|count| layout.byte_len(count)) else {
            return Err(malformed(format!("{} has the shape {dims:?}", label())));
        };
        let mut data = self.buffer(tensor.buffer())?;
        if !data.is_empty() {
            ensure!(data.len() as u64 >= length, "{} has too little data", label());
            data = &data[..length as usize];
        }

        let scales = quantization.and_then(|scheme| scheme.scale()).unwrap_or_default();
        let zero_points = quantization.and_then(|scheme| scheme.zero_point()).unwrap_or_default();
        let is_quantized = dtype.is_integer() && !scales.is_empty();
        let scale = scales.iter().next().filter(|_| is_quantized).unwrap_or(0.0);
        let zero_point =
            zero_points.iter().next().filter(|_| is_quantized).map_or(0, wire::Long::value);
        let zero_point =
            zero_point.saturating_sub(if stored == TensorType::UINT8 { 128 } else { 0 });
        let (least, most) = dtype.bounds().unwrap_or_default();
        ensure!(scale.is_finite() && scale >= 0.0, "{} has the scale {scale}", label());
        ensure!((least..=most).contains(&zero_point), "{}'s zero point is out of range", label());
        let signature = tensor.shape_signature().filter(|free| free.len() == dims.len());
        Ok(Tensor {
            signature: signature.map_or_else(|| dims.clone(), |free| free.iter().collect()),
            name,
            encoding: Encoding { stored, dtype, scale, zero_point },
            dims,
            data,
            is_variable: tensor.is_variable(),
            scales,
            zero_points,
            channel_axis: quantization.map_or(0, |scheme| scheme.quantized_dimension()),
        })
    }

    pub(super) fn buffer(self, index: u32) -> Result<&'a [u8]> {
        if index == 0 {
            return Ok(&[]);
        }
        let buffer = entry(self.model.buffers(), index.into(), "buffer")?;
        if buffer.offset() <= 1 {
            return Ok(buffer.data().unwrap_or_default().bytes());
        }
        self.beyond(buffer.offset(), buffer.size())
    }

    /// Bytes that follow the flatbuffer.
    fn beyond(self, offset: u64, size: u64) -> Result<&'a [u8]> {
        let [offset, size] = [offset, size].map(|bytes| bytes.try_into().unwrap_or(usize::MAX));
        let bytes = self.bytes.get(offset..).and_then(|rest| rest.get(..size));
        bytes.ok_or_else(|| malformed("a buffer lies past the end of the file"))
    }
}

impl Encoding {
    /// Unquantized integers.
    pub(super) const fn plain(dtype: DType) -> Self {
        Self { stored: TensorType::INT32, dtype, scale: 0.0, zero_point: 0 }
    }

    /// Whether this is one of the types that kernels treat as scaled.
    pub(super) fn is_narrow(self) -> bool {
        matches!(self.dtype, DType::I8 | DType::I16)
    }

    pub(super) fn is_unsigned(self) -> bool {
        self.stored == TensorType::UINT8
    }

    /// Whether an element is two of `dtype`: a real and an imaginary part, or a low and a high word.
    pub(super) fn is_pair(self) -> bool {
        matches!(self.stored, TensorType::COMPLEX64 | TensorType::UINT64)
    }

    /// Whether the lowerings only move this type, but for the few that name it.
    pub(super) fn is_foreign(self) -> bool {
        self.is_pair() || matches!(self.stored, TensorType::UINT16 | TensorType::UINT32)
    }

    pub(super) fn bounds(self) -> (i64, i64) {
        self.dtype.bounds().unwrap_or_default()
    }
}

impl<'a> Tensor<'a> {
    pub(super) fn name(&self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.name)
    }

    /// Converters join dozens of names into one.
    pub(super) fn short_name(&self) -> Cow<'a, str> {
        const LONGEST: usize = 120;
        String::from_utf8_lossy(&self.name[..self.name.len().min(LONGEST)])
    }

    /// As the file has it, if there is one scale.
    pub(super) fn quantization(&self) -> Option<Quantization> {
        let Encoding { scale, zero_point, .. } = self.encoding;
        let zero_point = zero_point as i32 + if self.encoding.is_unsigned() { 128 } else { 0 };
        (scale > 0.0 && self.scales.len() == 1).then_some(Quantization { scale, zero_point })
    }

    pub(super) fn count(&self) -> usize {
        element_count(&self.dims).unwrap_or(0) as usize
    }

    /// A constant's elements at their full width. A uint8 is 128 less, and a float is its bits.
    pub(super) fn elements(&self) -> impl ExactSizeIterator<Item = i64> + Clone + use<'a> {
        let flip = if self.encoding.is_unsigned() { -128 } else { 0 };
        let (_, layout) = held_as(self.encoding.stored).unwrap_or_default();
        data::unpack(layout, self.data, self.count()).map(move |element| element ^ flip)
    }
}

/// The TOSA type that holds a TFLite type, and the one whose bytes are laid out like it.
fn held_as(stored: TensorType) -> Option<(DType, DType)> {
    Some(match stored {
        TensorType::BOOL => (DType::Bool, DType::Bool),
        TensorType::INT4 => (DType::I8, DType::I4),
        TensorType::INT8 | TensorType::UINT8 => (DType::I8, DType::I8),
        TensorType::INT16 | TensorType::UINT16 => (DType::I16, DType::I16),
        TensorType::INT32 | TensorType::UINT32 | TensorType::RESOURCE => (DType::I32, DType::I32),
        TensorType::INT64 | TensorType::UINT64 => (DType::I32, DType::I64),
        TensorType::COMPLEX64 => (DType::F32, DType::I64),
        TensorType::FLOAT16 => (DType::F16, DType::F16),
        TensorType::FLOAT32 => (DType::F32, DType::F32),
        _ => return None,
    })
}

pub(super) fn entry<'a, T: flatbuffers::Follow<'a> + 'a>(
    list: Option<Vector<'a, T>>,
    index: i64,
    what: &str,
) -> Result<T::Inner> {
    let list = list.unwrap_or_default();
    let found = usize::try_from(index).ok().filter(|&index| index < list.len());
    found
        .map(|index| list.get(index))
        .ok_or_else(|| malformed(format!("there is no {what} {index}")))
}

/// A name for a message: escaped, and cut short, as converters join dozens of names into one.
pub(super) fn quoted(name: &[u8]) -> String {
    const LONGEST: usize = 80;
    let more = if name.len() > LONGEST { "..." } else { "" };
    format!("{:?}{more}", String::from_utf8_lossy(&name[..name.len().min(LONGEST)]))
}
