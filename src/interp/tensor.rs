//! The values that flow through a run.

use std::fmt;
use std::sync::Arc;

use byteorder::{ByteOrder, LittleEndian};

use super::Error;
use super::extents::{Extents, coordinates, extents};
use super::float::{self, Format};
use crate::ir::{DType, Value};

/// A tensor in row-major order. Clones share their elements.
///
/// Equality is exact: every NaN equals every other, and the two zeros differ.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tensor {
    dtype: DType,
    shape: Extents,
    data: Arc<Data>,
}

/// Two widths serve every type, so that a kernel is written and compiled once.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) enum Data {
    /// Bools, sign-extended integers of up to 32 bits, and floats as [`float::store`] keeps them.
    Narrow(Vec<i32>),
    /// `i48`, `i64` and shapes.
    Wide(Vec<i64>),
}

/// One element of a tensor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    /// An integer, or a bool as 0 or 1.
    Int(i64),
    /// A float of any type; `f32` holds them all exactly.
    Float(f32),
}

impl Tensor {
    /// An integer or bool tensor. Fails if the count is wrong or an element does not fit.
    pub fn from_ints(
        dtype: DType,
        shape: &[usize],
        elements: impl IntoIterator<Item = i64>,
    ) -> Result<Self, Error> {
        let Some((least, greatest)) = dtype.bounds() else {
            return Err(Error::Input(format!("{dtype} is not an integer type")));
        };
        let mut misfit = None;
        let checked = elements.into_iter().enumerate().map(|(flat, element)| {
            if misfit.is_none() && !(least..=greatest).contains(&element) {
                misfit = Some((flat, element));
            }
            element
        });
        let tensor = Self::new(dtype, shape, Data::collect(dtype, checked)).counted()?;
        misfit.map_or(Ok(tensor), |(flat, element)| {
            let index = coordinates(shape, flat);
            Err(Error::Input(format!(
                "{element} at {index:?} does not fit {dtype}, which holds {least} to {greatest}"
            )))
        })
    }

    /// A float tensor, each element rounded to the nearest value of `dtype`.
    pub fn from_floats(
        dtype: DType,
        shape: &[usize],
        elements: impl IntoIterator<Item = f64>,
    ) -> Result<Self, Error> {
        let Some(format) = Format::of(dtype) else {
            return Err(Error::Input(format!("{dtype} is not a float type of TOSA 1.0")));
        };
        let cells = elements.into_iter().map(|it| float::store(format.round(it))).collect();
        Self::new(dtype, shape, Data::Narrow(cells)).counted()
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The dimensions, outermost first.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements in row-major order.
    pub fn elements(&self) -> impl ExactSizeIterator<Item = Scalar> + '_ {
        (0..self.count()).map(|flat| self.scalar(flat))
    }

    pub(crate) fn new(dtype: DType, shape: &[usize], data: Data) -> Self {
        Self { dtype, shape: Extents::from_slice(shape), data: Arc::new(data) }
    }

    /// The data of a constant, or the initial value of a variable.
    pub(crate) fn stored_in(value: &Value<'_>) -> Self {
        let shape = extents(value);
        let data = match Format::of(value.dtype) {
            Some(format) => {
                Data::Narrow(value.ints().map(|it| float::store(format.decode(it))).collect())
            }
            // Nearly every byte of a model is an int8 weight.
            None if value.dtype == DType::I8 => {
                let bytes = value.data.iter().take(shape.iter().product());
                Data::Narrow(bytes.map(|&byte| i32::from(byte as i8)).collect())
            }
            None => Data::collect(value.dtype, value.ints()),
        };
        Self::new(value.dtype, &shape, data)
    }

    pub(crate) fn zeros(dtype: DType, shape: &[usize]) -> Self {
        let count = shape.iter().product();
        Self::new(dtype, shape, Data::collect(dtype, std::iter::repeat_n(0, count)))
    }

    /// A tensor from its bytes in firmware, where a bool or int4 takes a byte and an int48 eight.
    /// A byte that is no bool stays as it is, so that it differs from both.
    pub(crate) fn from_le_bytes(dtype: DType, shape: &[usize], bytes: &[u8]) -> Self {
        let width = stored_width(dtype);
        let cells = bytes.chunks_exact(width).map(|cell| LittleEndian::read_int(cell, width));
        let data = match Format::of(dtype) {
            Some(format) => {
                Data::Narrow(cells.map(|bits| float::store(format.decode(bits))).collect())
            }
            None if width == 1 => {
                Data::Narrow(bytes.iter().map(|&byte| i32::from(byte as i8)).collect())
            }
            None => Data::collect(dtype, cells),
        };
        Self::new(dtype, shape, data)
    }

    /// The bytes in a port of firmware whose type is `dtype`, which must hold every element.
    pub(crate) fn to_le_bytes(&self, dtype: DType) -> Vec<u8> {
        let (width, format) = (stored_width(dtype), Format::of(dtype));
        let mut bytes = Vec::with_capacity(self.count() * width);
        for cell in (0..self.count()).map(|flat| self.cell(flat)) {
            let bits = format.map_or(cell, |format| format.encode(float::load(cell as i32)));
            bytes.extend_from_slice(&bits.to_le_bytes()[..width]);
        }
        bytes
    }

    /// The same integers in another type, or the position of the first that does not fit it.
    pub(crate) fn converted(&self, dtype: DType) -> Result<Self, usize> {
        let Some((least, greatest)) = dtype.bounds().filter(|_| dtype != self.dtype) else {
            return Ok(self.clone());
        };
        let cells = (0..self.count()).map(|flat| self.cell(flat));
        match cells.clone().position(|cell| !(least..=greatest).contains(&cell)) {
            Some(flat) => Err(flat),
            None => Ok(Self::new(dtype, &self.shape, Data::collect(dtype, cells))),
        }
    }

    /// One tensor for each position along the first axis.
    pub(crate) fn frames(&self) -> Vec<Self> {
        let size = self.count() / self.shape[0];
        let frame = |index: usize| {
            let cells = (index * size..(index + 1) * size).map(|flat| self.cell(flat));
            Self::new(self.dtype, &self.shape[1..], Data::collect(self.dtype, cells))
        };
        (0..self.shape[0]).map(frame).collect()
    }

    /// The inverse of [`frames`](Self::frames).
    pub(crate) fn stacked(frames: &[&Self]) -> Self {
        let (dtype, shape) = (frames[0].dtype, [&[frames.len()], frames[0].shape()].concat());
        let cells = frames.iter().flat_map(|frame| (0..frame.count()).map(|flat| frame.cell(flat)));
        Self::new(dtype, &shape, Data::collect(dtype, cells))
    }

    /// The same cells under another type and shape.
    pub(crate) fn recast(&self, dtype: DType, shape: &[usize]) -> Self {
        Self { dtype, shape: Extents::from_slice(shape), data: Arc::clone(&self.data) }
    }

    pub(crate) fn count(&self) -> usize {
        match &*self.data {
            Data::Narrow(cells) => cells.len(),
            Data::Wide(cells) => cells.len(),
        }
    }

    pub(crate) fn data(&self) -> &Data {
        &self.data
    }

    /// The cells of a type of at most 32 bits. Kernels are chosen by type, so they know.
    pub(crate) fn narrow(&self) -> &[i32] {
        match &*self.data {
            Data::Narrow(cells) => cells,
            Data::Wide(_) => unreachable!("{} has no narrow form", self.dtype),
        }
    }

    pub(crate) fn cell(&self, flat: usize) -> i64 {
        match &*self.data {
            Data::Narrow(cells) => cells[flat].into(),
            Data::Wide(cells) => cells[flat],
        }
    }

    pub(crate) fn scalar(&self, flat: usize) -> Scalar {
        if self.dtype.is_float() {
            Scalar::Float(float::load(self.narrow()[flat]) as f32)
        } else {
            Scalar::Int(self.cell(flat))
        }
    }

    fn counted(self) -> Result<Self, Error> {
        let expected = self.shape.iter().try_fold(1usize, |count, &it| count.checked_mul(it));
        if expected == Some(self.count()) {
            return Ok(self);
        }
        Err(Error::Input(format!("{} elements do not fill {:?}", self.count(), self.shape())))
    }
}

impl Data {
    /// Each cell must fit `dtype`.
    pub(crate) fn collect(dtype: DType, cells: impl Iterator<Item = i64>) -> Self {
        if is_wide(dtype) {
            Self::Wide(cells.collect())
        } else {
            Self::Narrow(cells.map(|it| it as i32).collect())
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}

/// The bytes that an element takes in firmware.
pub(crate) fn stored_width(dtype: DType) -> usize {
    dtype.bits().div_ceil(8).next_power_of_two() as usize
}

pub(super) fn is_wide(dtype: DType) -> bool {
    dtype.bits() > 32
}
