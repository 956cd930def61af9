//! The part of a file that declares its tensors and shapes.

use flatbuffers::{VOffsetT, WIPOffset};

use super::wire;
use super::writer::{Field, Tables, Writer, stored};
use crate::Error;
use crate::ir::{Extras, Model, Omitted, Value, ValueKind};

pub(super) struct Values<'m> {
    pub tables: Tables,
    /// The offset of each list that is not empty: block by block, tensors before shapes.
    pub lists: Vec<u32>,
    /// The bytes that follow the tables, each with the field that must point at them.
    pub constants: Vec<(Field, &'m [u8])>,
}

pub(super) fn build<'m>(model: &'m Model<'_>) -> Result<Values<'m>, Error> {
    let out = Writer::new(model.blocks().map(|(_, block)| block.values.len()).sum());
    let mut part = Part { out, constants: Vec::new() };
    let mut lists = Vec::new();
    for (_, block) in model.blocks() {
        let of_kind = |kind| block.values.iter().filter(move |value| value.kind == kind);
        let tensors =
            of_kind(ValueKind::Tensor).map(|it| part.tensor(it)).collect::<Result<Vec<_>, _>>()?;
        let shapes =
            of_kind(ValueKind::Shape).map(|it| part.shape(it)).collect::<Result<Vec<_>, _>>()?;
        lists.extend(part.list(&tensors));
        lists.extend(part.list(&shapes));
    }
    // This pads the part to its alignment. Nothing leads to the root that it adds.
    part.out.builder.finish_minimal(part.out.no_text);
    Ok(Values { tables: part.out.into_tables(), lists, constants: part.constants })
}

struct Part<'m> {
    out: Writer<'m>,
    constants: Vec<(Field, &'m [u8])>,
}

impl<'m> Part<'m> {
    fn list<T: 'm>(&mut self, items: &[WIPOffset<T>]) -> Option<u32> {
        (!items.is_empty()).then(|| self.out.builder.create_vector(items).value())
    }

    fn tensor(&mut self, value: &'m Value<'_>) -> Result<WIPOffset<wire::TosaTensor<'m>>, Error> {
        self.out.make_room(4 * value.dims.len())?;
        let plain = Extras::default();
        let extras = value.extras.as_deref().unwrap_or(&plain);
        let scale_data = value.extras.as_ref().map_or(&[][..], |it| &it.scale_data);
        let args = wire::TosaTensorArgs {
            name: self.out.text(&value.name, value.omitted, Omitted::NAME)?,
            shape: stored(value.omitted, Omitted::DIMS, value.dims.is_empty())
                .then(|| self.out.builder.create_vector(&value.dims)),
            type_: wire::DType(value.dtype.wire()),
            data: self.out.placeholder(value.data.is_empty(), value.omitted, Omitted::DATA),
            variable: extras.variable,
            is_unranked: extras.unranked,
            variable_name: self.out.text(
                &extras.variable_name,
                value.omitted,
                Omitted::VARIABLE_NAME,
            )?,
            scale_type: wire::DType(extras.scale_type.wire()),
            scale_data: self.out.placeholder(
                scale_data.is_empty(),
                value.omitted,
                Omitted::SCALE_DATA,
            ),
            block_shape: wire::BlockShape(extras.block_shape),
            ..Default::default()
        };
        let tensor = wire::TosaTensor::create(&mut self.out.builder, &args);
        self.append(tensor.value(), wire::TosaTensor::VT_DATA, &value.data);
        self.append(tensor.value(), wire::TosaTensor::VT_SCALE_DATA, scale_data);
        Ok(tensor)
    }

    fn shape(&mut self, value: &'m Value<'_>) -> Result<WIPOffset<wire::TosaShape<'m>>, Error> {
        let name = self.out.text(&value.name, value.omitted, Omitted::NAME)?;
        let data = self.out.placeholder(value.data.is_empty(), value.omitted, Omitted::DATA);
        let args = wire::TosaShapeArgs { name, rank: value.dims[0] as u32, data };
        let shape = wire::TosaShape::create(&mut self.out.builder, &args);
        self.append(shape.value(), wire::TosaShape::VT_DATA, &value.data);
        Ok(shape)
    }

    fn append(&mut self, table: u32, slot: VOffsetT, bytes: &'m [u8]) {
        if !bytes.is_empty() {
            self.constants.push((Field { table, slot }, bytes));
        }
    }
}
