//! IR to bytes.
//!
//! Constants never pass through the flatbuffer builder. It builds the tables alone; the constants
//! follow them in the file, 8-byte aligned, and are streamed from wherever they are borrowed.

use std::io::{self, Write};

use byteorder::{ByteOrder, LittleEndian};
use flatbuffers::{
    FlatBufferBuilder, ForwardsUOffset, UnionWIPOffset, VOffsetT, Vector, WIPOffset,
};

use super::generated::tosa as wire;
use super::{MAX_FILE_BYTES, attributes};
use crate::Error;
use crate::ir::{
    Attr, Block, Extras, Model, Omitted, Op, SoftwareVersion, Value, ValueId, ValueKind,
};

type List<'b, T> = Option<WIPOffset<Vector<'b, ForwardsUOffset<T>>>>;

/// A model ready to be written out.
pub(crate) struct Encoded<'m> {
    /// The tables start at `start`, since the builder fills its buffer from the end.
    buffer: Vec<u8>,
    start: usize,
    constants: Vec<Constant<'m>>,
    len: usize,
}

/// Bytes that follow the tables, and the field that must point at them.
struct Constant<'m> {
    /// The table's distance from the end of the builder's buffer.
    table: u32,
    field: VOffsetT,
    bytes: &'m [u8],
}

/// Where the length of a vector goes so that its elements, after it, are 8-byte aligned.
fn vector_start(at: usize) -> usize {
    (at + 4).next_multiple_of(8) - 4
}

fn too_large() -> Error {
    Error::TooLarge("the model would be larger than the 2 GiB that a .tosa file can hold".into())
}

impl<'m> Encoded<'m> {
    pub(crate) fn of(model: &'m Model<'_>) -> Result<Self, Error> {
        let items: usize = model.blocks().map(|(_, it)| it.ops.len() + it.values.len()).sum();
        let mut builder = FlatBufferBuilder::with_capacity(1024 + 96 * items);
        let mut writer = Writer {
            no_bytes: builder.create_vector::<u8>(&[]),
            no_text: builder.create_string(""),
            no_fields: attributes::write(&Attr::Empty {}, &mut builder),
            builder,
            constants: Vec::new(),
            names: Vec::new(),
            location: None,
        };
        writer.model(model)?;
        let (mut buffer, start) = writer.builder.collapse();
        let tables = &mut buffer[start..];
        let mut len = tables.len();
        for constant in &writer.constants {
            let table = tables.len() - constant.table as usize;
            let vtable =
                (table as i64 - i64::from(LittleEndian::read_i32(&tables[table..]))) as usize;
            let field = LittleEndian::read_u16(&tables[vtable + usize::from(constant.field)..]);
            let (field, vector) = (table + usize::from(field), vector_start(len));
            LittleEndian::write_u32(&mut tables[field..], (vector - field) as u32);
            len = vector + 4 + constant.bytes.len();
            if len as u64 >= MAX_FILE_BYTES {
                return Err(too_large());
            }
        }
        Ok(Self { buffer, start, constants: writer.constants, len })
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(&self.buffer[self.start..])?;
        let mut at = self.buffer.len() - self.start;
        for Constant { bytes, .. } in &self.constants {
            out.write_all(&[0; 8][..vector_start(at) - at])?;
            out.write_all(&(bytes.len() as u32).to_le_bytes())?;
            out.write_all(bytes)?;
            at = vector_start(at) + 4 + bytes.len();
        }
        Ok(())
    }
}

struct Writer<'m> {
    builder: FlatBufferBuilder<'m>,
    constants: Vec<Constant<'m>>,
    no_bytes: WIPOffset<Vector<'m, u8>>,
    no_text: WIPOffset<&'m str>,
    no_fields: WIPOffset<UnionWIPOffset>,
    /// The name of each value of the current block, written once.
    names: Vec<WIPOffset<&'m str>>,
    /// The last location written: the operators of one repair all share theirs.
    location: Option<(Option<&'m str>, WIPOffset<wire::OpLocation<'m>>)>,
}

/// Whether a field goes in the file: always, unless it is empty and the original left it out.
fn stored(omitted: Omitted, field: Omitted, is_empty: bool) -> bool {
    !(is_empty && omitted.contains(field))
}

impl<'m> Writer<'m> {
    fn model(&mut self, model: &'m Model<'_>) -> Result<(), Error> {
        let mut regions = Vec::new();
        for region in &model.regions {
            let blocks = region.blocks.iter().map(|block| self.block(block));
            let blocks = blocks.collect::<Result<Vec<_>, _>>()?;
            let args = wire::TosaRegionArgs {
                name: self.text(&region.name, region.omitted, Omitted::NAME)?,
                blocks: self.list(&blocks, region.omitted, Omitted::BLOCKS),
            };
            regions.push(wire::TosaRegion::create(&mut self.builder, &args));
        }
        let version = wire::VersionArgs {
            _major: model.version.major,
            _minor: model.version.minor,
            _patch: model.version.patch,
            _draft: model.version.draft,
        };
        let compatibility = model.compatibility.as_ref().map(|it| {
            let args = wire::SerializationCompatibilityArgs {
                min_reader_version: it.min_reader.as_ref().map(|it| self.software_version(it)),
                features: it.features,
            };
            wire::SerializationCompatibility::create(&mut self.builder, &args)
        });
        let args = wire::TosaGraphArgs {
            version: Some(wire::Version::create(&mut self.builder, &version)),
            regions: self.list(&regions, model.omitted, Omitted::REGIONS),
            software_version: model.writer.as_ref().map(|it| self.software_version(it)),
            compatibility,
        };
        let graph = wire::TosaGraph::create(&mut self.builder, &args);
        wire::finish_tosa_graph_buffer(&mut self.builder, graph);
        Ok(())
    }

    fn software_version(&mut self, it: &SoftwareVersion) -> WIPOffset<wire::SoftwareVersion<'m>> {
        let args = wire::SoftwareVersionArgs {
            _major: it.major,
            _minor: it.minor,
            _micro: it.micro,
            _modifier: it.modifier.as_deref().map(|text| self.builder.create_string(text)),
        };
        wire::SoftwareVersion::create(&mut self.builder, &args)
    }

    fn block(
        &mut self,
        block: &'m Block<'_>,
    ) -> Result<WIPOffset<wire::TosaBasicBlock<'m>>, Error> {
        // A file keeps tensors and shapes apart, so how they interleave must not affect its bytes.
        let of_kind = |kind| block.value_ids().filter(move |&id| block[id].kind == kind);
        let mut undeclared: Vec<_> = of_kind(ValueKind::Undeclared).collect();
        undeclared.sort_by_key(|&id| &block[id].name);
        let (mut tensors, mut shapes) = (Vec::new(), Vec::new());
        self.names = vec![self.no_text; block.values.len()];
        for id in of_kind(ValueKind::Tensor).chain(of_kind(ValueKind::Shape)).chain(undeclared) {
            let value = &block[id];
            let name = self.text(&value.name, value.omitted, Omitted::NAME)?;
            self.names[id.index()] = name.unwrap_or(self.no_text);
            match value.kind {
                ValueKind::Tensor => tensors.push(self.tensor(value, name)?),
                ValueKind::Shape => shapes.push(self.shape(value, name)),
                ValueKind::Undeclared => {}
            }
        }
        let ops = block.ops.iter().map(|op| self.op(op)).collect::<Result<Vec<_>, _>>()?;
        let args = wire::TosaBasicBlockArgs {
            name: self.text(&block.name, block.omitted, Omitted::NAME)?,
            operators: self.list(&ops, block.omitted, Omitted::OPERATORS),
            tensors: self.list(&tensors, block.omitted, Omitted::TENSORS),
            inputs: self.name_list(&block.inputs, block.omitted, Omitted::INPUTS),
            outputs: self.name_list(&block.outputs, block.omitted, Omitted::OUTPUTS),
            shapes: self.list(&shapes, block.omitted, Omitted::SHAPES),
        };
        Ok(wire::TosaBasicBlock::create(&mut self.builder, &args))
    }

    fn tensor(
        &mut self,
        value: &'m Value<'_>,
        name: Option<WIPOffset<&'m str>>,
    ) -> Result<WIPOffset<wire::TosaTensor<'m>>, Error> {
        let plain = Extras::default();
        let extras = value.extras.as_deref().unwrap_or(&plain);
        let scale_data = value.extras.as_ref().map_or(&[][..], |it| &it.scale_data);
        let args = wire::TosaTensorArgs {
            name,
            shape: stored(value.omitted, Omitted::DIMS, value.dims.is_empty())
                .then(|| self.builder.create_vector(&value.dims)),
            type_: wire::DType(value.dtype.wire()),
            data: self.placeholder(&value.data, value.omitted, Omitted::DATA),
            variable: extras.variable,
            is_unranked: extras.unranked,
            variable_name: self.text(
                &extras.variable_name,
                value.omitted,
                Omitted::VARIABLE_NAME,
            )?,
            scale_type: wire::DType(extras.scale_type.wire()),
            scale_data: self.placeholder(scale_data, value.omitted, Omitted::SCALE_DATA),
            block_shape: wire::BlockShape(extras.block_shape),
            ..Default::default()
        };
        let tensor = wire::TosaTensor::create(&mut self.builder, &args);
        self.append(tensor.value(), wire::TosaTensor::VT_DATA, &value.data);
        self.append(tensor.value(), wire::TosaTensor::VT_SCALE_DATA, scale_data);
        Ok(tensor)
    }

    fn shape(
        &mut self,
        value: &'m Value<'_>,
        name: Option<WIPOffset<&'m str>>,
    ) -> WIPOffset<wire::TosaShape<'m>> {
        let data = self.placeholder(&value.data, value.omitted, Omitted::DATA);
        let args = wire::TosaShapeArgs { name, rank: value.dims[0] as u32, data };
        let shape = wire::TosaShape::create(&mut self.builder, &args);
        self.append(shape.value(), wire::TosaShape::VT_DATA, &value.data);
        shape
    }

    fn op(&mut self, op: &'m Op<'_>) -> Result<WIPOffset<wire::TosaOperator<'m>>, Error> {
        self.make_room(4 * (attributes::weight(&op.attr) + op.inputs.len() + op.outputs.len()))?;
        let args = wire::TosaOperatorArgs {
            op: wire::Op(op.kind.wire()),
            attribute_type: wire::Attribute(op.attr_tag.map_or(0, |tag| tag.wire() as u8)),
            attribute: op.attr_tag.map(|_| match &op.attr {
                Attr::Empty {} => self.no_fields,
                attr => attributes::write(attr, &mut self.builder),
            }),
            inputs: self.name_list(&op.inputs, op.omitted, Omitted::INPUTS),
            outputs: self.name_list(&op.outputs, op.omitted, Omitted::OUTPUTS),
            location: self.location(op)?,
        };
        Ok(wire::TosaOperator::create(&mut self.builder, &args))
    }

    fn location(
        &mut self,
        op: &'m Op<'_>,
    ) -> Result<Option<WIPOffset<wire::OpLocation<'m>>>, Error> {
        let is_empty = op.location.is_empty();
        if !stored(op.omitted, Omitted::LOCATION, is_empty) {
            return Ok(None);
        }
        let text = stored(op.omitted, Omitted::LOCATION_TEXT, is_empty).then_some(&*op.location);
        if self.location.is_none_or(|(last, _)| last != text) {
            let args = wire::OpLocationArgs {
                text: self.text(&op.location, op.omitted, Omitted::LOCATION_TEXT)?,
            };
            self.location = Some((text, wire::OpLocation::create(&mut self.builder, &args)));
        }
        Ok(self.location.map(|(_, table)| table))
    }

    /// The builder panics at its size limit, so stop well short of it.
    fn make_room(&self, bytes: usize) -> Result<(), Error> {
        let needed = self.builder.unfinished_data().len() + bytes;
        if needed as u64 > MAX_FILE_BYTES / 2 { Err(too_large()) } else { Ok(()) }
    }

    fn text(
        &mut self,
        text: &str,
        omitted: Omitted,
        field: Omitted,
    ) -> Result<Option<WIPOffset<&'m str>>, Error> {
        self.make_room(text.len())?;
        Ok(stored(omitted, field, text.is_empty())
            .then(|| if text.is_empty() { self.no_text } else { self.builder.create_string(text) }))
    }

    fn list<T: 'm>(
        &mut self,
        items: &[WIPOffset<T>],
        omitted: Omitted,
        field: Omitted,
    ) -> List<'m, T> {
        stored(omitted, field, items.is_empty()).then(|| self.builder.create_vector(items))
    }

    fn name_list(
        &mut self,
        ids: &[ValueId],
        omitted: Omitted,
        field: Omitted,
    ) -> List<'m, &'m str> {
        let names = ids.iter().map(|id| self.names[id.index()]);
        stored(omitted, field, ids.is_empty()).then(|| self.builder.create_vector_from_iter(names))
    }

    /// An empty vector, for [`Encoded::of`] to redirect if there are bytes.
    fn placeholder(
        &self,
        bytes: &[u8],
        omitted: Omitted,
        field: Omitted,
    ) -> Option<WIPOffset<Vector<'m, u8>>> {
        stored(omitted, field, bytes.is_empty()).then_some(self.no_bytes)
    }

    fn append(&mut self, table: u32, field: VOffsetT, bytes: &'m [u8]) {
        if !bytes.is_empty() {
            self.constants.push(Constant { table, field, bytes });
        }
    }
}
