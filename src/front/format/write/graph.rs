//! The first part of a file: its versions, regions, blocks and operators.

use flatbuffers::{UnionWIPOffset, WIPOffset};

use super::wire;
use super::writer::{Field, List, Tables, Writer, stored};
use crate::Error;
use crate::format::attributes;
use crate::ir::{Attr, Block, Model, Omitted, Op, SoftwareVersion, ValueId, ValueKind};

/// Also returns the field that must point at each of the [lists](super::values::Values::lists).
pub(super) fn build(model: &Model<'_>) -> Result<(Tables, Vec<Field>), Error> {
    let mut out = Writer::new(model.operator_count());
    let no_fields = attributes::write(&Attr::Empty {}, &mut out.builder);
    let mut part =
        Part { out, list_fields: Vec::new(), no_fields, names: Vec::new(), location: None };
    part.model(model)?;
    Ok((part.out.into_tables(), part.list_fields))
}

struct Part<'m> {
    out: Writer<'m>,
    list_fields: Vec<Field>,
    no_fields: WIPOffset<UnionWIPOffset>,
    /// The name of each value of the current block, written at its first use.
    names: Vec<Option<WIPOffset<&'m str>>>,
    /// The last location written: the operators of one repair all share theirs.
    location: Option<(Option<&'m str>, WIPOffset<wire::OpLocation<'m>>)>,
}

impl<'m> Part<'m> {
    fn model(&mut self, model: &'m Model<'_>) -> Result<(), Error> {
        let mut regions = Vec::new();
        for region in &model.regions {
            let blocks = region.blocks.iter().map(|block| self.block(block));
            let blocks = blocks.collect::<Result<Vec<_>, _>>()?;
            let args = wire::TosaRegionArgs {
                name: self.out.text(&region.name, region.omitted, Omitted::NAME)?,
                blocks: self.out.list(&blocks, region.omitted, Omitted::BLOCKS),
            };
            regions.push(wire::TosaRegion::create(&mut self.out.builder, &args));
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
            wire::SerializationCompatibility::create(&mut self.out.builder, &args)
        });
        let args = wire::TosaGraphArgs {
            version: Some(wire::Version::create(&mut self.out.builder, &version)),
            regions: self.out.list(&regions, model.omitted, Omitted::REGIONS),
            software_version: model.writer.as_ref().map(|it| self.software_version(it)),
            compatibility,
        };
        let graph = wire::TosaGraph::create(&mut self.out.builder, &args);
        wire::finish_tosa_graph_buffer(&mut self.out.builder, graph);
        Ok(())
    }

    fn software_version(&mut self, it: &SoftwareVersion) -> WIPOffset<wire::SoftwareVersion<'m>> {
        let args = wire::SoftwareVersionArgs {
            _major: it.major,
            _minor: it.minor,
            _micro: it.micro,
            _modifier: it.modifier.as_deref().map(|text| self.out.builder.create_string(text)),
        };
        wire::SoftwareVersion::create(&mut self.out.builder, &args)
    }

    fn block(
        &mut self,
        block: &'m Block<'_>,
    ) -> Result<WIPOffset<wire::TosaBasicBlock<'m>>, Error> {
        self.names = vec![None; block.values.len()];
        let ops = block.ops.iter().map(|op| self.op(op, block)).collect::<Result<Vec<_>, _>>()?;
        let lacks = |kind| block.values.iter().all(|value| value.kind != kind);
        let (no_tensors, no_shapes) = (lacks(ValueKind::Tensor), lacks(ValueKind::Shape));
        let args = wire::TosaBasicBlockArgs {
            name: self.out.text(&block.name, block.omitted, Omitted::NAME)?,
            operators: self.out.list(&ops, block.omitted, Omitted::OPERATORS),
            tensors: self.out.placeholder(no_tensors, block.omitted, Omitted::TENSORS),
            inputs: self.name_list(&block.inputs, block, block.omitted, Omitted::INPUTS)?,
            outputs: self.name_list(&block.outputs, block, block.omitted, Omitted::OUTPUTS)?,
            shapes: self.out.placeholder(no_shapes, block.omitted, Omitted::SHAPES),
        };
        let table = wire::TosaBasicBlock::create(&mut self.out.builder, &args);
        for (is_empty, slot) in [
            (no_tensors, wire::TosaBasicBlock::VT_TENSORS),
            (no_shapes, wire::TosaBasicBlock::VT_SHAPES),
        ] {
            self.list_fields.extend((!is_empty).then(|| Field { table: table.value(), slot }));
        }
        Ok(table)
    }

    fn op(
        &mut self,
        op: &'m Op<'_>,
        block: &Block<'_>,
    ) -> Result<WIPOffset<wire::TosaOperator<'m>>, Error> {
        self.out.make_room(4 * attributes::weight(&op.attr))?;
        let args = wire::TosaOperatorArgs {
            op: wire::Op(op.kind.wire()),
            attribute_type: wire::Attribute(op.attr_tag.map_or(0, |tag| tag.wire() as u8)),
            attribute: op.attr_tag.map(|_| match &op.attr {
                Attr::Empty {} => self.no_fields,
                attr => attributes::write(attr, &mut self.out.builder),
            }),
            inputs: self.name_list(&op.inputs, block, op.omitted, Omitted::INPUTS)?,
            outputs: self.name_list(&op.outputs, block, op.omitted, Omitted::OUTPUTS)?,
            location: self.location(op)?,
        };
        Ok(wire::TosaOperator::create(&mut self.out.builder, &args))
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
                text: self.out.text(&op.location, op.omitted, Omitted::LOCATION_TEXT)?,
            };
            self.location = Some((text, wire::OpLocation::create(&mut self.out.builder, &args)));
        }
        Ok(self.location.map(|(_, table)| table))
    }

    fn name_list(
        &mut self,
        ids: &[ValueId],
        block: &Block<'_>,
        omitted: Omitted,
        field: Omitted,
    ) -> Result<List<'m, &'m str>, Error> {
        for &id in ids {
            if self.names[id.index()].is_none() {
                self.names[id.index()] =
                    self.out.text(&block[id].name, Omitted::empty(), Omitted::NAME)?;
            }
        }
        self.out.make_room(4 * ids.len())?;
        let (no_text, builder) = (self.out.no_text, &mut self.out.builder);
        let names = ids.iter().map(|id| self.names[id.index()].unwrap_or(no_text));
        Ok(stored(omitted, field, ids.is_empty()).then(|| builder.create_vector_from_iter(names)))
    }
}
