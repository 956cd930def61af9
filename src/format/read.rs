//! Bytes to IR. Names and constants stay borrowed, and constants are not touched.

use std::borrow::Cow;
use std::hash::BuildHasher;

use flatbuffers::{ForwardsUOffset, Table, VOffsetT, Vector, VerifierOptions};
use foldhash::fast::RandomState;
use hashbrown::hash_table::{Entry, HashTable};

use super::generated::tosa as wire;
use super::identify::{
    damaged, early_draft, may_be_early_draft, not_tosa, require_version_1, too_much_sharing,
};
use super::{MAX_OPERATORS, attributes};
use crate::Error;
use crate::ir::{
    Attr, Block, Compatibility, DType, Extras, Model, Omitted, Op, OpKind, Region, SoftwareVersion,
    Value, ValueId, ValueKind, Version,
};

type Names<'a> = Option<Vector<'a, ForwardsUOffset<&'a str>>>;

/// Names and data may be shared until they come to this many times the file, plus the slack.
const SHARING_FACTOR: usize = 4;
const SHARING_SLACK: usize = 64 << 20;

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
    let mut reader = Reader {
        bytes,
        entries_left: bytes.len(),
        bytes_left: bytes.len().saturating_mul(SHARING_FACTOR).saturating_add(SHARING_SLACK),
        last_location: "",
        operators: 0,
        values: 0,
        uncarried: Vec::new(),
    };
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
    /// How many more bytes of names and data may be borrowed. Later stages copy or print each.
    bytes_left: usize,
    last_location: &'a str,
    operators: usize,
    values: usize,
    uncarried: Vec<String>,
}

/// The values of the block being read, by name.
struct Scope<'a> {
    block: Block<'a>,
    /// Holds no names, which keeps it small enough for the processor's cache.
    ids: HashTable<ValueId>,
    hasher: RandomState,
}

impl<'a> Scope<'a> {
    fn entry(&mut self, name: &str) -> Entry<'_, ValueId> {
        let Self { block, ids, hasher } = self;
        let rehash = |&id: &ValueId| hasher.hash_one(&*block[id].name);
        ids.entry(hasher.hash_one(name), |&id| block[id].name == name, rehash)
    }

    fn find(&self, name: &str) -> Option<ValueId> {
        self.ids.find(self.hasher.hash_one(name), |&id| self.block[id].name == name).copied()
    }

    /// Uses of a name mean the first value that has it.
    fn declare(&mut self, name: &'a str, value: Value<'a>) -> ValueId {
        let id = self.block.add_value(Value { name: name.into(), ..value });
        self.entry(name).or_insert(id);
        id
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
        self.count(1, 0)?;
        Ok(Region {
            name: self.text(region.name())?.into(),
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
        // A block or a region costs as much memory as an operator, even when it is empty.
        self.count(ops.len() + 1, values)?;
        let empty = Block {
            name: self.text(block.name())?.into(),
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
        let mut scope = Scope {
            block: empty,
            ids: HashTable::with_capacity(values),
            hasher: RandomState::default(),
        };
        for tensor in tensors {
            scope.declare(self.text(tensor.name())?, self.tensor(tensor)?);
        }
        for shape in shapes {
            scope.declare(self.text(shape.name())?, self.shape(shape)?);
        }
        scope.block.inputs = self.resolve(block.inputs(), &mut scope)?;
        for op in ops {
            let op = self.op(op, &mut scope)?;
            scope.block.ops.push(op);
        }
        scope.block.outputs = self.resolve(block.outputs(), &mut scope)?;
        Ok(scope.block)
    }

    fn resolve<C: Default + Extend<ValueId>>(
        &mut self,
        names: Names<'a>,
        scope: &mut Scope<'a>,
    ) -> Result<C, Error> {
        let names = names.unwrap_or_default();
        self.spend(4 * names.len())?;
        let mut ids = C::default();
        for name in names {
            self.borrow(name.len())?;
            ids.extend([match scope.find(name) {
                Some(declared) => declared,
                None => {
                    self.count(0, 1)?;
                    scope.declare(name, Value::undeclared(name))
                }
            }]);
        }
        Ok(ids)
    }

    fn tensor(&mut self, it: wire::TosaTensor<'a>) -> Result<Value<'a>, Error> {
        self.known_up_to(wire::TosaTensor::VT_SCALE_SIZE, it._tab, "a tensor");
        let dims = it.shape();
        self.spend(dims.map_or(0, |dims| dims.len()))?;
        let data = self.data(it.data(), it.offset(), it.size())?;
        let scale_data = self.data(it.scale_data(), it.scale_offset(), it.scale_size())?;
        let extras = Extras {
            variable: it.variable(),
            variable_name: self.text(it.variable_name())?.into(),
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
        &mut self,
        inline: Option<Vector<'a, u8>>,
        offset: u64,
        size: u64,
    ) -> Result<Option<&'a [u8]>, Error> {
        if offset <= 1 {
            self.borrow(inline.map_or(0, |it| it.len()))?;
            return Ok(inline.map(|it| it.bytes()));
        }
        let index = |at: u64| usize::try_from(at).ok();
        let find = || self.bytes.get(index(offset)?..)?.get(..index(size)?);
        let data = find().ok_or_else(|| {
            let what = format!(
                "the file is truncated: a tensor has {size} bytes at offset {offset}, but the \
                 file ends at {}",
                self.bytes.len()
            );
            not_tosa(what, "copy or export it again")
        })?;
        self.borrow(data.len())?;
        Ok(Some(data))
    }

    fn shape(&mut self, it: wire::TosaShape<'a>) -> Result<Value<'a>, Error> {
        self.known_up_to(wire::TosaShape::VT_DATA, it._tab, "a shape");
        Ok(Value {
            kind: ValueKind::Shape,
            data: self.data(it.data(), 0, 0)?.unwrap_or_default().into(),
            omitted: Omitted::NAME.when(it.name().is_none())
                | Omitted::DATA.when(it.data().is_none()),
            ..Value::tensor("", DType::Shape, &[it.rank() as i32])
        })
    }

    fn op(&mut self, it: wire::TosaOperator<'a>, scope: &mut Scope<'a>) -> Result<Op<'a>, Error> {
        self.known_up_to(wire::TosaOperator::VT_LOCATION, it._tab, "an operator");
        let (inputs, outputs) = (it.inputs(), it.outputs());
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
        // The operators of one repair share a location, and are written back that way.
        if text.is_some_and(|text| !std::ptr::eq(text, self.last_location)) {
            self.last_location = self.text(text)?;
        }
        Ok(Op {
            kind: OpKind::from_wire(it.op().0),
            attr_tag,
            attr,
            inputs: self.resolve(inputs, scope)?,
            outputs: self.resolve(outputs, scope)?,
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

    fn count(&mut self, operators: usize, values: usize) -> Result<(), Error> {
        self.operators += operators;
        self.values += values;
        if self.operators.max(self.values) > MAX_OPERATORS {
            return Err(super::too_many_operators());
        }
        Ok(())
    }

    fn text(&mut self, text: Option<&'a str>) -> Result<&'a str, Error> {
        let text = text.unwrap_or_default();
        self.borrow(text.len()).map(|()| text)
    }

    fn borrow(&mut self, bytes: usize) -> Result<(), Error> {
        self.bytes_left = self.bytes_left.checked_sub(bytes).ok_or_else(too_much_sharing)?;
        Ok(())
    }

    fn spend(&mut self, entries: usize) -> Result<(), Error> {
        self.entries_left = self.entries_left.checked_sub(entries).ok_or_else(too_much_sharing)?;
        Ok(())
    }
}
