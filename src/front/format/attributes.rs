//! Attributes to and from their wire tables.

use flatbuffers::{FlatBufferBuilder, Table, UnionWIPOffset, Vector, WIPOffset};

use super::generated::tosa as wire;
use crate::ir::{Attr, Bytes, DType, Ints, NanMode, ResizeMode, RoundingMode, Text};

/// A field of an attribute, with the types that the bindings read and write it as.
trait WireField<'b>: Sized {
    type Read;
    type Written;
    fn read(wire: Self::Read) -> Self;
    fn write(&self, builder: &mut FlatBufferBuilder<'b>) -> Self::Written;
    /// Elements held outside the table.
    fn weight(&self) -> usize {
        0
    }
}

macro_rules! scalar_fields {
    ($($type:ty: $wire:ty, $read:expr, $write:expr;)*) => {
        $(impl WireField<'_> for $type {
            type Read = $wire;
            type Written = $wire;
            fn read(wire: $wire) -> Self {
                $read(wire)
            }
            fn write(&self, _: &mut FlatBufferBuilder<'_>) -> $wire {
                $write(*self)
            }
        })*
    };
}

macro_rules! enum_fields {
    ($($type:ident: $wire:ident,)*) => {
        scalar_fields! {$(
            $type: wire::$wire,
            |it: wire::$wire| $type::from_wire(it.0),
            |it: $type| wire::$wire(it.wire());
        )*}
    };
}

scalar_fields! {
    i32: i32, std::convert::identity, std::convert::identity;
    bool: bool, std::convert::identity, std::convert::identity;
    u32: wire::BlockSize, |it: wire::BlockSize| it.0, wire::BlockSize;
}

enum_fields! {
    DType: DType,
    NanMode: NanPropagationMode,
    ResizeMode: ResizeMode,
    RoundingMode: RoundingMode,
}

impl<'b> WireField<'b> for Ints {
    type Read = Option<Vector<'b, i32>>;
    type Written = Option<WIPOffset<Vector<'b, i32>>>;
    fn read(wire: Self::Read) -> Self {
        wire.map_or_else(Self::default, |items| Vec::from_iter(items).into())
    }
    fn write(&self, builder: &mut FlatBufferBuilder<'b>) -> Self::Written {
        self.0.as_deref().map(|items| builder.create_vector(items))
    }
    fn weight(&self) -> usize {
        self.len()
    }
}

impl<'b> WireField<'b> for Bytes {
    type Read = Option<Vector<'b, u8>>;
    type Written = Option<WIPOffset<Vector<'b, u8>>>;
    fn read(wire: Self::Read) -> Self {
        wire.map_or_else(Self::default, |items| items.bytes().into())
    }
    fn write(&self, builder: &mut FlatBufferBuilder<'b>) -> Self::Written {
        self.0.as_deref().map(|bytes| {
            // The builder ignores `force_align`, and builds backwards: align the end, then pad.
            builder.push(0u64);
            for _ in bytes.len()..bytes.len().next_multiple_of(8) {
                builder.push(0u8);
            }
            builder.create_vector(bytes)
        })
    }
    fn weight(&self) -> usize {
        self.len()
    }
}

impl<'b> WireField<'b> for Text {
    type Read = Option<&'b str>;
    type Written = Option<WIPOffset<&'b str>>;
    fn read(wire: Self::Read) -> Self {
        wire.map(Into::into)
    }
    fn write(&self, builder: &mut FlatBufferBuilder<'b>) -> Self::Written {
        self.as_deref().map(|text| builder.create_string(text))
    }
    fn weight(&self) -> usize {
        self.as_deref().map_or(0, str::len)
    }
}

macro_rules! tables {
    ($($variant:ident: $table:ident, $args:ident { $($field:ident),* })*) => {
        /// Reads `table` as the same variant as `blank`. Also gives the number of fields known.
        ///
        /// # Safety
        /// The verifier must have accepted `table` as that variant's table.
        pub(super) unsafe fn read(blank: &Attr, table: Table<'_>) -> (Attr, usize) {
            match blank {
                $(Attr::$variant { .. } => {
                    let _table = unsafe { wire::$table::init_from_table(table) };
                    let names: &[&str] = &[$(stringify!($field)),*];
                    (Attr::$variant { $($field: WireField::read(_table.$field())),* }, names.len())
                })*
            }
        }

        pub(super) fn write(
            attr: &Attr,
            builder: &mut FlatBufferBuilder<'_>,
        ) -> WIPOffset<UnionWIPOffset> {
            match attr {
                $(Attr::$variant { $($field),* } => {
                    let args = wire::$args { $($field: $field.write(builder)),* };
                    wire::$table::create(builder, &args).as_union_value()
                })*
            }
        }

        /// The elements of all the attribute's vectors and strings.
        pub(super) fn weight(attr: &Attr) -> usize {
            match attr {
                $(Attr::$variant { $($field),* } => 0 $(+ $field.weight())*,)*
            }
        }
    };
}

tables! {
    Empty: EmptyFields, EmptyFieldsArgs {}
    Accumulator: AccumulatorFields, AccumulatorFieldsArgs { acc_type }
    AssertShape: AssertShapeFields, AssertShapeFieldsArgs { allow_broadcast }
    AvgPool: AvgPoolFields, AvgPoolFieldsArgs { kernel, stride, pad, acc_type }
    Axis: AxisFields, AxisFieldsArgs { axis }
    AxisNan: AxisNanFields, AxisNanFieldsArgs { axis, nan_mode }
    BlockScaled: BlockScaledFields, BlockScaledFieldsArgs { block_size }
    Cast: CastFields, CastFieldsArgs { input_unsigned }
    Clamp: ClampFields, ClampFieldsArgs { min_val, max_val, nan_mode }
    CondIf: CondIfFields, CondIfFieldsArgs { then_graph, else_graph }
    Conv: ConvFields, ConvFieldsArgs { pad, stride, dilation, local_bound, acc_type }
    Custom: CustomFields, CustomFieldsArgs { operator_name, domain_name, implementation_attrs }
    Fft: FftFields, FftFieldsArgs { inverse, local_bound }
    MaxPool: MaxPoolFields, MaxPoolFieldsArgs { kernel, stride, pad, nan_mode }
    Nan: NanFields, NanFieldsArgs { nan_mode }
    Rescale: RescaleFields, RescaleFieldsArgs {
        scale32, rounding_mode, per_channel, input_unsigned, output_unsigned
    }
    Resize: ResizeFields, ResizeFieldsArgs { mode }
    Rfft: RfftFields, RfftFieldsArgs { local_bound }
    Shift: ShiftFields, ShiftFieldsArgs { round }
    Transpose: TransposeFields, TransposeFieldsArgs { perms }
    TransposeConv: TransposeConvFields, TransposeConvFieldsArgs {
        out_pad, stride, local_bound, acc_type
    }
    WhileLoop: WhileLoopFields, WhileLoopFieldsArgs { cond_graph, body_graph }
}
