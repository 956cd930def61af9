//! Operator attributes, as the wire holds them: lengths unchecked, enums open, vectors optional.

use super::DType;
use super::open_enum::open_enum;

open_enum! {
    /// How a comparison treats NaN.
    pub(crate) enum NanMode {
        Propagate = 1, "propagate";
        Ignore = 2, "ignore";
    }
}

open_enum! {
    /// How RESCALE rounds.
    pub enum RoundingMode {
        Single = 1, "single_round";
        Inexact = 2, "inexact_round";
        Double = 3, "double_round";
    }
}

open_enum! {
    /// How RESIZE interpolates.
    pub enum ResizeMode {
        Nearest = 1, "nearest";
        Bilinear = 2, "bilinear";
    }
}

/// A vector that may be absent from the file, in which case it reads as empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct List<T>(pub Option<Box<[T]>>);

pub(crate) type Ints = List<i32>;
pub(crate) type Bytes = List<u8>;
pub(crate) type Text = Option<Box<str>>;

impl<T> std::ops::Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.0.as_deref().unwrap_or_default()
    }
}

impl<T, V: Into<Box<[T]>>> From<V> for List<T> {
    fn from(items: V) -> Self {
        Self(Some(items.into()))
    }
}

macro_rules! field_types {
    ($($variant:ident($type:ty),)*) => {
        /// One field of any attribute, for code that treats them all alike.
        pub(crate) enum Field<'a> { $($variant(&'a mut $type),)* }

        $(impl<'a> From<&'a mut $type> for Field<'a> {
            fn from(field: &'a mut $type) -> Self {
                Self::$variant(field)
            }
        })*
    };
}

field_types! {
    Int(i32),
    Count(u32),
    Flag(bool),
    Ints(Ints),
    Bytes(Bytes),
    Text(Text),
    DType(DType),
    NanMode(NanMode),
    RoundingMode(RoundingMode),
    ResizeMode(ResizeMode),
}

macro_rules! attributes {
    ($($variant:ident { $($field:ident: $type:ty),* })*) => {
        /// An operator's attribute. Operators with the same fields share a variant.
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum Attr { $($variant { $($field: $type),* },)* }

        impl Attr {
            /// Every field with its name, in wire order.
            pub(crate) fn fields(&mut self) -> Vec<(&'static str, Field<'_>)> {
                match self {
                    $(Self::$variant { $($field),* } => {
                        vec![$((stringify!($field), $field.into())),*]
                    })*
                }
            }
        }

        /// One constructor per variant, named like it so that the operator table can pick one.
        #[allow(non_snake_case)]
        pub(super) mod blank {
            $(pub(crate) fn $variant() -> super::Attr {
                super::Attr::$variant { $($field: Default::default()),* }
            })*
        }
    };
}

attributes! {
    Empty {}
    Accumulator { acc_type: DType }
    AssertShape { allow_broadcast: bool }
    AvgPool { kernel: Ints, stride: Ints, pad: Ints, acc_type: DType }
    Axis { axis: i32 }
    AxisNan { axis: i32, nan_mode: NanMode }
    BlockScaled { block_size: u32 }
    Cast { input_unsigned: bool }
    Clamp { min_val: Bytes, max_val: Bytes, nan_mode: NanMode }
    CondIf { then_graph: Text, else_graph: Text }
    Conv { pad: Ints, stride: Ints, dilation: Ints, local_bound: bool, acc_type: DType }
    Custom { operator_name: Text, domain_name: Text, implementation_attrs: Bytes }
    Fft { inverse: bool, local_bound: bool }
    MaxPool { kernel: Ints, stride: Ints, pad: Ints, nan_mode: NanMode }
    Nan { nan_mode: NanMode }
    Rescale {
        scale32: bool,
        rounding_mode: RoundingMode,
        per_channel: bool,
        input_unsigned: bool,
        output_unsigned: bool
    }
    Resize { mode: ResizeMode }
    Rfft { local_bound: bool }
    Shift { round: bool }
    Transpose { perms: Ints }
    TransposeConv { out_pad: Ints, stride: Ints, local_bound: bool, acc_type: DType }
    WhileLoop { cond_graph: Text, body_graph: Text }
}

/// Fields that several variants share. A variant without the field gives an empty answer.
impl Attr {
    pub(crate) fn axis(&self) -> Option<i32> {
        match self {
            Self::Axis { axis } | Self::AxisNan { axis, .. } => Some(*axis),
            _ => None,
        }
    }

    pub(crate) fn kernel(&self) -> &[i32] {
        match self {
            Self::AvgPool { kernel, .. } | Self::MaxPool { kernel, .. } => kernel,
            _ => &[],
        }
    }

    pub(crate) fn stride(&self) -> &[i32] {
        match self {
            Self::AvgPool { stride, .. }
            | Self::MaxPool { stride, .. }
            | Self::Conv { stride, .. }
            | Self::TransposeConv { stride, .. } => stride,
            _ => &[],
        }
    }

    /// `pad`, or `out_pad` of a transposed convolution.
    pub(crate) fn pad(&self) -> &[i32] {
        match self {
            Self::AvgPool { pad, .. }
            | Self::MaxPool { pad, .. }
            | Self::Conv { pad, .. }
            | Self::TransposeConv { out_pad: pad, .. } => pad,
            _ => &[],
        }
    }

    /// Replaces what [`pad`](Self::pad) gives.
    pub(crate) fn set_pad(&mut self, widths: Vec<i32>) {
        if let Self::AvgPool { pad, .. }
        | Self::MaxPool { pad, .. }
        | Self::Conv { pad, .. }
        | Self::TransposeConv { out_pad: pad, .. } = self
        {
            *pad = widths.into();
        }
    }

    pub(crate) fn dilation(&self) -> &[i32] {
        match self {
            Self::Conv { dilation, .. } => dilation,
            _ => &[],
        }
    }

    pub(crate) fn perms(&self) -> &[i32] {
        match self {
            Self::Transpose { perms } => perms,
            _ => &[],
        }
    }

    pub(crate) fn acc_type(&self) -> Option<DType> {
        match self {
            Self::AvgPool { acc_type, .. }
            | Self::Conv { acc_type, .. }
            | Self::TransposeConv { acc_type, .. }
            | Self::Accumulator { acc_type } => Some(*acc_type),
            _ => None,
        }
    }

    pub(crate) fn nan_mode(&self) -> Option<NanMode> {
        match self {
            Self::AxisNan { nan_mode, .. }
            | Self::Clamp { nan_mode, .. }
            | Self::MaxPool { nan_mode, .. }
            | Self::Nan { nan_mode } => Some(*nan_mode),
            _ => None,
        }
    }

    /// The graphs that control flow calls: then and else, or condition and body.
    pub(crate) fn graphs(&self) -> Option<[&str; 2]> {
        match self {
            Self::CondIf { then_graph: first, else_graph: second }
            | Self::WhileLoop { cond_graph: first, body_graph: second } => {
                Some([first, second].map(|name| name.as_deref().unwrap_or_default()))
            }
            _ => None,
        }
    }
}
