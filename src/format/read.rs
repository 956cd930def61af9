//! Bytes to IR. Names and constants stay borrowed, and constants are not touched.

use std::borrow::Cow;

use flatbuffers::{ForwardsUOffset, Table, VOffsetT, Vector, VerifierOptions};

use super::generated::tosa as wire;
use super::identify::{
    damaged, early_draft, may_be_early_draft, not_tosa, require_version_1, too_much_sharing,
};
use super::{MAX_OPERATORS, attributes};
use crate::Error;
use crate::ir::{
    Attr, Block, Compatibility, DType, Extras, HashMap, Model, Omitted, Op, OpKind, Region,
    SoftwareVersion, Value, ValueId, ValueKind, Version,
};

type Names<'a> = Option<Vector<'a, ForwardsUOffset<&'a str>>>;

/// Reads a file that carries the TOSA identifier.
pub(crate) fn read(bytes: &[u8]) -> Result<Model<'_>, Error> {
    let limits = VerifierOptions {
        // A table and the offset to it take 8 bytes, so only sharing can pass the first bound.
        max_tables: (bytes.len() / 8).min(5 * MAX_OPERATORS),
        max_apparent_size: bytes.len().saturating_mul(2).saturating_add(1 << 30),
        ..VerifierOptions::default()
    };
    let header = flatbuffers::root_with_opts::<wire::GraphHeader<'_>>(&limits, bytes)
        .map_err(|error| damaged(&error, None, bytes.len()))?;
    let stamp = header.version();
    let version = Version {
        major: stamp._major(),
        minor: stamp._minor(),
        patch: stamp._patch(),
        draft: stamp._draft(),
    };
    require_version_1(version)?;
    let graph = wire::root_as_tosa_graph_with_opts(&limits, bytes)
        .map_err(|error| damaged(&error, Some(version), bytes.len()))?;
    let mut reader =
        Reader { bytes, entries_left: bytes.len(), operators: 0, values: 0, uncarried: Vec::new() };
    let model = reader.model(graph, version)?;
    let ops = || model.blocks().flat_map(|(_, block)| &block.ops);
    let renumbered = ops().next().is_some() && ops().all(|op| op.attr_tag != Some(op.kind));
    if may_be_early_draft(version) && model.writer.is_none() && renumbered {
        return Err(early_draft());
    }
    Ok(model)
}

struct Reader<'a> {
    bytes: &'a [u8],
    /// How many more list entries may be copied out. Unshared, each takes a byte of the file.
    entries_left: usize,
    operators: usize,
    values: usize,
    uncarried: Vec<String>,
}

/// The values of the block being read, by name.
struct Scope<'a> {
    block: Block<'a>,
    ids: HashMap<&'a str, ValueId>,
}

impl<'a> Scope<'a> {
    fn declare(&mut self, name: Option<&'a str>, value: Value<'a>) {
        let name = name.unwrap_or_default();
        let id = self.block.add_value(Value { name: name.into(), ..value });
        self.ids.entry(name).or_insert(id);
    }

    fn resolve<C: FromIterator<ValueId>>(&mut self, names: Names<'a>) -> C {
        let Self { block, ids } = self;
        let id =
            |name| *ids.entry(name).or_insert_with(|| block.add_value(Value::undeclared(name)));
        names.unwrap_or_default().iter().map(id).collect()
    }
}

impl<'a> Reader<'a> {
    fn model(&mut self, graph: wire::TosaGraph<'a>, version: Version) -> Result<Model<'a>, Error> {
        self.known_up_to(wire::TosaGraph::VT_COMPATIBILITY, graph._tab, "the model");
        self.known_up_to(wire::Version::VT__DRAFT, graph.version()._tab, "the version");
        let compatibility = graph.compatibility().map(|it| {
            self.known_up_to(wire::SerializationCompatibility::VT_FEATURES, it._tab, "the version");
            let min_reader = it.min_reader_version().map(|it| self.software_version(it));
            Compatibility { min_reader, features: it.features() }
        });
        let regions = graph.regions().unwrap_or_default().iter();
        Ok(Model {
            version,
            writer: graph.software_version().map(|it| self.software_version(it)),
            compatibility,
            regions: regions.map(|it| self.region(it)).collect::<Result<_, _>>()?,
            omitted: Omitted::REGIONS.when(graph.regions().is_none()),
            uncarried: std::mem::take(&mut self.uncarried),
        })
    }

    fn software_version(&mut self, it: wire::SoftwareVersion<'a>) -> SoftwareVersion {
        self.known_up_to(wire::SoftwareVersion::VT__MODIFIER, it._tab, "the version");
        let modifier = it._modifier().map(Into::into);
        SoftwareVersion { major: it._major(), minor: it._minor(), micro: it._micro(), modifier }
    }

    fn region(&mut self, region: wire::TosaRegion<'a>) -> Result<Region<'a>, Error> {
        self.known_up_to(wire::TosaRegion::VT_BLOCKS, region._tab, "a region");
        let blocks = region.blocks().unwrap_or_default().iter();
        Ok(Region {
            name: region.name().unwrap_or_default().into(),
            blocks: blocks.map(|it| self.block(it)).collect::<Result<_, _>>()?,
            omitted: Omitted::NAME.when(region.name().is_none())
                | Omitted::BLOCKS.when(region.blocks().is_none()),
        })
    }

    fn block(&mut self, block: wire::TosaBasicBlock<'a>) -> Result<Block<'a>, Error> {
        self.known_up_to(wire::TosaBasicBlock::VT_SHAPES, block._tab, "a block");
        let ops = block.operators().unwrap_or_default();
        let (tensors, shapes) =
            (block.tensors().unwrap_or_default(), block.shapes().unwrap_or_default());
        let values = tensors.len() + shapes.len();
        // A block costs as much memory as an operator, even when it is empty.
        self.operators += ops.len().max(1);
        self.values += values;
        if self.operators.max(self.values) > MAX_OPERATORS {
            return Err(super::too_many_operators());
        }
        self.spend_on(&[block.inputs(), block.outputs()])?;
        let empty = Block {
            name: block.name().unwrap_or_default().into(),
            ops: Vec::with_capacity(ops.len()),
            values: Vec::with_capacity(values),
            omitted: Omitted::NAME.when(block.name().is_none())
                | Omitted::OPERATORS.when(block.operators().is_none())
                | Omitted::TENSORS.when(block.tensors().is_none())
                | Omitted::INPUTS.when(block.inputs().is_none())
                | Omitted::OUTPUTS.when(block.outputs().is_none())
                | Omitted::SHAPES.when(block.shapes().is_none()),
            ..Block::default()
        };
        let mut scope = Scope { block: empty, ids: HashMap::default() };
        scope.ids.reserve(values);
        for tensor in tensors {
            scope.declare(tensor.name(), self.tensor(tensor)?);
        }
        for shape in shapes {
            scope.declare(shape.name(), self.shape(shape));
        }
        scope.block.inputs = scope.resolve(block.inputs());
        for op in ops {
            let op = self.op(op, &mut scope)?;
            scope.block.ops.push(op);
        }
        scope.block.outputs = scope.resolve(block.outputs());
        Ok(scope.block)
    }

    fn tensor(&mut self, it: wire::TosaTensor<'a>) -> Result<Value<'a>, Error> {
        self.known_up_to(wire::TosaTensor::VT_SCALE_SIZE, it._tab, "a tensor");
        let dims = it.shape();
        self.spend(dims.map_or(0, |dims| dims.len()))?;
        let data = self.data(it.data(), it.offset(), it.size())?;
        let scale_data = self.data(it.scale_data(), it.scale_offset(), it.scale_size())?;
        let extras = Extras {
            variable: it.variable(),
            variable_name: it.variable_name().unwrap_or_default().into(),
            unranked: it.is_unranked(),
            external: it.offset() > 1 || it.scale_offset() > 1,
            scale_type: DType::from_wire(it.scale_type().0),
            scale_data: scale_data.unwrap_or_default().into(),
            block_shape: it.block_shape().0,
        };
        Ok(Value {
            name: Cow::default(),
            kind: ValueKind::Tensor,
            dtype: DType::from_wire(it.type_().0),
            dims: dims.unwrap_or_default().iter().collect(),
            data: data.unwrap_or_default().into(),
            extras: extras.boxed(),
            omitted: Omitted::NAME.when(it.name().is_none())
                | Omitted::DIMS.when(dims.is_none())
                | Omitted::DATA.when(data.is_none())
                | Omitted::VARIABLE_NAME.when(it.variable_name().is_none())
                | Omitted::SCALE_DATA.when(scale_data.is_none()),
        })
    }

    /// Inline data, or data stored by offset and size, which the verifier does not see.
    fn data(
        &self,
        inline: Option<Vector<'a, u8>>,
        offset: u64,
        size: u64,
    ) -> Result<Option<&'a [u8]>, Error> {
        if offset <= 1 {
            return Ok(inline.map(|it| it.bytes()));
        }
        let index = |at: u64| usize::try_from(at).ok();
        let find = || self.bytes.get(index(offset)?..)?.get(..index(size)?);
        find().map(Some).ok_or_else(|| {
            let what = format!(
                "the file is truncated: a tensor has {size} bytes at offset {offset}, but the \
                 file ends at {}",
                self.bytes.len()
            );
            not_tosa(what, "copy or export it again")
        })
    }

    fn shape(&mut self, it: wire::TosaShape<'a>) -> Value<'a> {
        self.known_up_to(wire::TosaShape::VT_DATA, it._tab, "a shape");
        Value {
            kind: ValueKind::Shape,
            data: it.data().map(|data| data.bytes()).unwrap_or_default().into(),
            omitted: Omitted::NAME.when(it.name().is_none())
                | Omitted::DATA.when(it.data().is_none()),
            ..Value::tensor("", DType::Shape, &[it.rank() as i32])
        }
    }

    fn op(&mut self, it: wire::TosaOperator<'a>, scope: &mut Scope<'a>) -> Result<Op<'a>, Error> {
        self.known_up_to(wire::TosaOperator::VT_LOCATION, it._tab, "an operator");
        let (inputs, outputs) = (it.inputs(), it.outputs());
        self.spend_on(&[inputs, outputs])?;
        let tag = it.attribute_type().0;
        let attr_tag = (tag != 0).then(|| OpKind::from_wire(tag.into()));
        let attr = match attr_tag {
            None => Attr::Empty {},
            // The verifier skipped this payload, so it must not be followed.
            Some(OpKind::Unknown(tag)) => {
                self.cannot_carry(format!("an attribute of unknown kind {tag}"));
                Attr::Empty {}
            }
            Some(known) => self.attr(known, it.attribute())?,
        };
        let location = it.location();
        if let Some(location) = location {
            self.known_up_to(wire::OpLocation::VT_TEXT, location._tab, "a location");
        }
        let text = location.and_then(|it| it.text());
        Ok(Op {
            kind: OpKind::from_wire(it.op().0),
            attr_tag,
            attr,
            inputs: scope.resolve(inputs),
            outputs: scope.resolve(outputs),
            location: text.unwrap_or_default().into(),
            omitted: Omitted::INPUTS.when(inputs.is_none())
                | Omitted::OUTPUTS.when(outputs.is_none())
                | Omitted::LOCATION.when(location.is_none())
                | Omitted::LOCATION_TEXT.when(location.is_some() && text.is_none()),
        })
    }

    fn attr(&mut self, tag: OpKind, table: Option<Table<'a>>) -> Result<Attr, Error> {
        let blank = tag.blank_attr();
        let Some(table) = table else { return Ok(blank) };
        // SAFETY: the verifier checked the table as the union member `tag`. The operator table
        // gives the same fields for that tag as the schema, which `attribute_tags_agree` tests.
        let (attr, fields) = unsafe { attributes::read(&blank, table) };
        self.known_up_to(2 + 2 * fields as VOffsetT, table, "an attribute");
        self.spend(attributes::weight(&attr))?;
        Ok(attr)
    }

    /// Notes any field after `last`. Its size is unknowable, so it cannot be written back.
    fn known_up_to(&mut self, last: VOffsetT, table: Table<'a>, owner: &str) {
        let vtable = table.vtable();
        let mut later = (usize::from(last) + 2..vtable.num_bytes()).step_by(2);
        if later.any(|slot| vtable.get(slot as VOffsetT) != 0) {
            self.cannot_carry(format!("an unknown field of {owner}"));
        }
    }

    fn cannot_carry(&mut self, what: String) {
        if !self.uncarried.contains(&what) {
            self.uncarried.push(what);
        }
    }

    fn spend_on(&mut self, lists: &[Names<'a>]) -> Result<(), Error> {
        self.spend(lists.iter().flatten().map(|names| 4 * names.len()).sum())
    }

    fn spend(&mut self, entries: usize) -> Result<(), Error> {
        self.entries_left = self.entries_left.checked_sub(entries).ok_or_else(too_much_sharing)?;
        Ok(())
    }
}
