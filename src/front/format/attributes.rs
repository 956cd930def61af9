//! Attributes to and from their wire tables.

use flatbuffers::{FlatBufferBuilder, UnionWIPOffset, VOffsetT, Vector, WIPOffset};

use super::generated::tosa as wire;
use super::table::{Damaged, Table};
use crate::ir::{Attr, Bytes, DType, Ints, NanMode, ResizeMode, RoundingMode, Text};

/// A field of an attribute, with the type that the bindings write it as.
trait WireField<'b>: Sized {
    type Written;
    fn read(table: Table<'_>, field: VOffsetT) -> Result<Self, Damaged>;
    fn write(&self, builder: &mut FlatBufferBuilder<'b>) -> Self::Written;
    /// Elements held outside the table.
    fn weight(&self) -> usize {
        0
    }
}

macro_rules! scalar_fields {
    ($($type:ty: $wire:ty, $read:expr, $write:expr;)*) => {
        $(impl WireField<'_> for $type {
            type Written = $wire;
            fn read(table: Table<'_>, field: VOffsetT) -> Result<Self, Damaged> {
                $read(table, field)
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
            |table, field| Table::u32(table, field).map($type::from_wire),
            |it: $type| wire::$wire(it.wire());
        )*}
    };
}

scalar_fields! {
    i32: i32, |table, field| Table::u32(table, field).map(u32::cast_signed), std::convert::identity;
    bool: bool, Table::flag, std::convert::identity;
    u32: wire::BlockSize, Table::u32, wire::BlockSize;
}

enum_fields! {
    DType: DType,
    NanMode: NanPropagationMode,
    ResizeMode: ResizeMode,
    RoundingMode: RoundingMode,
}

impl<'b> WireField<'b> for Ints {
    type Written = Option<WIPOffset<Vector<'b, i32>>>;
    fn read(table: Table<'_>, field: VOffsetT) -> Result<Self, Damaged> {
        Ok(Self(table.ints(field)?.map(Iterator::collect)))
    }
    fn write(&self, builder: &mut FlatBufferBuilder<'b>) -> Self::Written {
        self.0.as_deref().map(|items| builder.create_vector(items))
    }
    fn weight(&self) -> usize {
        self.len()
    }
}

impl<'b> WireField<'b> for Bytes {
    type Written = Option<WIPOffset<Vector<'b, u8>>>;
    fn read(table: Table<'_>, field: VOffsetT) -> Result<Self, Damaged> {
        Ok(Self(table.bytes(field)?.map(Into::into)))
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
    type Written = Option<WIPOffset<&'b str>>;
    fn read(table: Table<'_>, field: VOffsetT) -> Result<Self, Damaged> {
        Ok(table.text(field)?.map(Into::into))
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
        /// Fills in the fields of `attr`, which are listed in wire order. Gives the last one's slot.
        pub(super) fn read(attr: &mut Attr, table: Table<'_>) -> Result<VOffsetT, Damaged> {
            let mut slot = 2;
            match attr {
                $(Attr::$variant { $($field),* } => {$(
                    slot += 2;
                    *$field = WireField::read(table, slot)?;
                )*})*
            }
            Ok(slot)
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
