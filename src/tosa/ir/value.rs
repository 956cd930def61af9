//! Tensors and shapes, which share one space of names.

use std::borrow::Cow;

use smallvec::{SmallVec, smallvec};

use super::{DType, Omitted, data};

/// A value's index in its block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ValueId(pub(crate) u32);

impl ValueId {
    pub(crate) const fn index(self) -> usize {
        self.0 as usize
    }
}

/// Dimensions, outermost first. A negative one is dynamic.
pub(crate) type Dims = SmallVec<[i32; 6]>;

/// The product of `dims`, unless one is dynamic or the product overflows.
pub(crate) fn element_count(dims: &[i32]) -> Option<u64> {
    dims.iter().try_fold(1u64, |count, &dim| count.checked_mul(u64::try_from(dim).ok()?))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum ValueKind {
    #[default]
    Tensor,
    /// A `shape_t` operand: `dims` is `[rank]` and the data is int64.
    Shape,
    /// A name that an operator or port uses but the block does not declare.
    Undeclared,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Value<'a> {
    pub name: Cow<'a, str>,
    pub kind: ValueKind,
    pub dtype: DType,
    pub dims: Dims,
    /// Empty unless constant or an initialised variable. Writers pad it, so it may be too long.
    pub data: Cow<'a, [u8]>,
    pub extras: Option<Box<Extras<'a>>>,
    pub omitted: Omitted,
}

/// The fields that few tensors use.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Extras<'a> {
    pub variable: bool,
    pub variable_name: Cow<'a, str>,
    pub unranked: bool,
    /// The file stored the data by offset and size. Writing always brings it inline.
    pub external: bool,
    pub scale_type: DType,
    pub scale_data: Cow<'a, [u8]>,
    pub block_shape: u32,
}

impl<'a> Extras<'a> {
    /// `None` if every field has its default.
    pub(crate) fn boxed(self) -> Option<Box<Self>> {
        (self != Self::default()).then(|| Box::new(self))
    }
}

impl<'a> Value<'a> {
    pub(crate) fn tensor(name: impl Into<Cow<'a, str>>, dtype: DType, dims: &[i32]) -> Self {
        Self { name: name.into(), dtype, dims: Dims::from_slice(dims), ..Self::default() }
    }

    /// A constant shape operand.
    pub(crate) fn shape(name: impl Into<Cow<'a, str>>, elements: &[i64]) -> Self {
        Self {
            name: name.into(),
            kind: ValueKind::Shape,
            dtype: DType::Shape,
            dims: smallvec![elements.len() as i32],
            data: data::pack(DType::Shape, elements.iter().copied()).into(),
            ..Self::default()
        }
    }

    pub(crate) fn undeclared(name: impl Into<Cow<'a, str>>) -> Self {
        Self { name: name.into(), kind: ValueKind::Undeclared, ..Self::default() }
    }

    /// This tensor holding `elements`.
    pub(crate) fn with_ints(self, elements: impl IntoIterator<Item = i64>) -> Self {
        Self { data: data::pack(self.dtype, elements).into(), ..self }
    }

    pub(crate) fn rank(&self) -> usize {
        self.dims.len()
    }

    /// The number of elements, unless a dimension is dynamic or the product overflows.
    pub(crate) fn element_count(&self) -> Option<u64> {
        element_count(&self.dims)
    }

    /// The bytes that the elements take, on the same terms.
    pub(crate) fn byte_len(&self) -> Option<u64> {
        self.dtype.byte_len(self.element_count()?)
    }

    pub(crate) fn is_dynamic(&self) -> bool {
        self.dims.iter().any(|&dim| dim < 0)
    }

    pub(crate) fn is_variable(&self) -> bool {
        self.extras.as_ref().is_some_and(|extras| extras.variable)
    }

    pub(crate) fn is_unranked(&self) -> bool {
        self.extras.as_ref().is_some_and(|extras| extras.unranked)
    }

    /// Whether the value is known at compile time. Like Vela, this goes by the presence of data.
    pub(crate) fn is_constant(&self) -> bool {
        let empty_shape = self.kind == ValueKind::Shape && self.dims[..] == [0];
        (empty_shape || !self.data.is_empty()) && !self.is_variable()
    }

    /// The stored elements without padding; none if the value is not constant.
    pub(crate) fn ints(&self) -> impl ExactSizeIterator<Item = i64> + Clone + '_ {
        data::unpack(self.dtype, &self.data, self.element_count().unwrap_or(0) as usize)
    }

    /// Stored element `index`, as [`data::element`] decodes it.
    pub(crate) fn int(&self, index: usize) -> Option<i64> {
        data::element(self.dtype, &self.data, index)
    }

    /// This value with copies of whatever it borrowed.
    pub(super) fn detached(self) -> Value<'static> {
        let extras = self.extras.map(|it| {
            let Extras { variable, unranked, external, scale_type, block_shape, .. } = *it;
            let (variable_name, scale_data) = (owned(it.variable_name), owned(it.scale_data));
            Box::new(Extras {
                variable,
                variable_name,
                unranked,
                external,
                scale_type,
                scale_data,
                block_shape,
            })
        });
        let Self { kind, dtype, dims, omitted, .. } = self;
        Value { name: owned(self.name), kind, dtype, dims, data: owned(self.data), extras, omitted }
    }

    /// A copy that borrows its name and data instead of duplicating them.
    pub(crate) fn borrowed(&self) -> Value<'_> {
        Value {
            name: Cow::Borrowed(&self.name),
            data: Cow::Borrowed(&self.data),
            dims: Dims::from_slice(&self.dims),
            extras: self.extras.clone(),
            ..*self
        }
    }
}

pub(super) fn owned<T: ToOwned + ?Sized>(it: Cow<'_, T>) -> Cow<'static, T> {
    Cow::Owned(it.into_owned())
}
