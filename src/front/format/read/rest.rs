//! Reads all but the operators: versions, regions, blocks, tensors and shapes.

use flatbuffers::VOffsetT;

use super::allowance::{Reader, Result, refuse};
use super::scope::Scope;
use crate::format::generated::tosa::{
    self as wire, SerializationCompatibility, TosaBasicBlock, TosaGraph, TosaRegion, TosaShape,
    TosaTensor,
};
use crate::format::identify::not_tosa;
use crate::format::table::{Damaged, Table};
use crate::format::{MAX_OPERATORS, too_many_operators};
use crate::ir::{
    Block, Compatibility, DType, Extras, Model, Omitted, Region, SoftwareVersion, Value, ValueKind,
    Version,
};

/// Every version of TOSA starts in this way, so it names files too old to load.
pub(super) fn version(graph: Table<'_>) -> std::result::Result<Version, Damaged> {
    let stamp = graph.table(TosaGraph::VT_VERSION)?.ok_or(Damaged)?;
    Ok(Version {
        major: version_number(stamp, wire::Version::VT__MAJOR)?,
        minor: version_number(stamp, wire::Version::VT__MINOR)?,
        patch: version_number(stamp, wire::Version::VT__PATCH)?,
        draft: stamp.scalar(wire::Version::VT__DRAFT)? != Some([0]),
    })
}

fn version_number(stamp: Table<'_>, field: VOffsetT) -> std::result::Result<i32, Damaged> {
    Ok(stamp.scalar(field)?.map_or(-1, i32::from_le_bytes))
}

impl<'a> Reader<'a> {
    /// The model with empty blocks, and a scope for each of them in file order.
    pub(super) fn rest(
        &mut self,
        graph: Table<'a>,
        version: Version,
    ) -> Result<(Model<'a>, Vec<Scope<'a>>)> {
        self.known_up_to(TosaGraph::VT_COMPATIBILITY, graph, "the model")?;
        let stamp = graph.table(TosaGraph::VT_VERSION)?.ok_or(Damaged)?;
        self.known_up_to(wire::Version::VT__DRAFT, stamp, "the version")?;
        let compatibility = graph.table(TosaGraph::VT_COMPATIBILITY)?;
        let (file, mut scopes) = (self.bytes, Vec::new());
        let regions = graph.list(TosaGraph::VT_REGIONS)?;
        let model = Model {
            version,
            compatibility: compatibility.map(|it| self.compatibility(it)).transpose()?,
            writer: self.software_version(graph, TosaGraph::VT_SOFTWARE_VERSION)?,
            regions: (regions.unwrap_or_default().entries(file))
                .map(|region| self.region(Table::at(file, region)?, &mut scopes))
                .collect::<Result<_>>()?,
            omitted: Omitted::REGIONS.when(regions.is_none()),
            uncarried: Vec::new(),
            import: Default::default(),
        };
        Ok((model, scopes))
    }

    fn compatibility(&mut self, it: Table<'a>) -> Result<Compatibility> {
        self.known_up_to(SerializationCompatibility::VT_FEATURES, it, "the version")?;
        Ok(Compatibility {
            min_reader: self
                .software_version(it, SerializationCompatibility::VT_MIN_READER_VERSION)?,
            features: it.u64(SerializationCompatibility::VT_FEATURES)?,
        })
    }

    fn software_version(
        &mut self,
        owner: Table<'a>,
        field: VOffsetT,
    ) -> Result<Option<SoftwareVersion>> {
        let Some(it) = owner.table(field)? else { return Ok(None) };
        self.known_up_to(wire::SoftwareVersion::VT__MODIFIER, it, "the version")?;
        Ok(Some(SoftwareVersion {
            major: version_number(it, wire::SoftwareVersion::VT__MAJOR)?,
            minor: version_number(it, wire::SoftwareVersion::VT__MINOR)?,
            micro: version_number(it, wire::SoftwareVersion::VT__MICRO)?,
            modifier: it.text(wire::SoftwareVersion::VT__MODIFIER)?.map(Into::into),
        }))
    }

    fn region(&mut self, region: Table<'a>, scopes: &mut Vec<Scope<'a>>) -> Result<Region<'a>> {
        self.known_up_to(TosaRegion::VT_BLOCKS, region, "a region")?;
        let stored = region.list(TosaRegion::VT_BLOCKS)?;
        let blocks = stored.unwrap_or_default();
        // A region costs as much memory as an operator, even when it is empty.
        self.count(1, 0)?;
        if scopes.len() + blocks.len() > MAX_OPERATORS {
            return Err(refuse(too_many_operators));
        }
        for block in blocks.entries(self.bytes) {
            scopes.push(self.block(Table::at(self.bytes, block)?)?);
        }
        let name = self.text(region, TosaRegion::VT_NAME)?;
        Ok(Region {
            name: name.unwrap_or_default().into(),
            blocks: vec![Block::default(); blocks.len()],
            omitted: Omitted::NAME.when(name.is_none()) | Omitted::BLOCKS.when(stored.is_none()),
        })
    }

    fn block(&mut self, block: Table<'a>) -> Result<Scope<'a>> {
        self.known_up_to(TosaBasicBlock::VT_SHAPES, block, "a block")?;
        let tensors = block.list(TosaBasicBlock::VT_TENSORS)?;
        let shapes = block.list(TosaBasicBlock::VT_SHAPES)?;
        let values = tensors.unwrap_or_default().len() + shapes.unwrap_or_default().len();
        self.count(0, values)?;
        let name = self.text(block, TosaBasicBlock::VT_NAME)?;
        let inputs = self.names(block, TosaBasicBlock::VT_INPUTS)?;
        let outputs = self.names(block, TosaBasicBlock::VT_OUTPUTS)?;
        let empty = Block {
            name: name.unwrap_or_default().into(),
            values: Vec::with_capacity(values),
            omitted: Omitted::NAME.when(name.is_none())
                | Omitted::TENSORS.when(tensors.is_none())
                | Omitted::INPUTS.when(inputs.is_none())
                | Omitted::OUTPUTS.when(outputs.is_none())
                | Omitted::SHAPES.when(shapes.is_none()),
            ..Block::default()
        };
        let mut scope = Scope::new(empty, inputs.unwrap_or_default(), outputs.unwrap_or_default());
        for tensor in tensors.unwrap_or_default().entries(self.bytes) {
            scope.declare(self.tensor(Table::at(self.bytes, tensor)?)?);
        }
        for shape in shapes.unwrap_or_default().entries(self.bytes) {
            scope.declare(self.shape(Table::at(self.bytes, shape)?)?);
        }
        Ok(scope)
    }

    fn tensor(&mut self, it: Table<'a>) -> Result<Value<'a>> {
        self.known_up_to(TosaTensor::VT_SCALE_SIZE, it, "a tensor")?;
        let (name, dims) = (self.text(it, TosaTensor::VT_NAME)?, it.ints(TosaTensor::VT_SHAPE)?);
        self.spend(dims.as_ref().map_or(0, ExactSizeIterator::len))?;
        let offset = it.u64(TosaTensor::VT_OFFSET)?;
        let data =
            self.data(it.bytes(TosaTensor::VT_DATA)?, offset, it.u64(TosaTensor::VT_SIZE)?)?;
        let scale_offset = it.u64(TosaTensor::VT_SCALE_OFFSET)?;
        let scale_size = it.u64(TosaTensor::VT_SCALE_SIZE)?;
        let scale_data =
            self.data(it.bytes(TosaTensor::VT_SCALE_DATA)?, scale_offset, scale_size)?;
        let variable_name = self.text(it, TosaTensor::VT_VARIABLE_NAME)?;
        let extras = Extras {
            variable: it.flag(TosaTensor::VT_VARIABLE)?,
            variable_name: variable_name.unwrap_or_default().into(),
            unranked: it.flag(TosaTensor::VT_IS_UNRANKED)?,
            external: offset > 1 || scale_offset > 1,
            scale_type: DType::from_wire(it.u32(TosaTensor::VT_SCALE_TYPE)?),
            scale_data: scale_data.unwrap_or_default().into(),
            block_shape: it.u32(TosaTensor::VT_BLOCK_SHAPE)?,
        };
        Ok(Value {
            omitted: Omitted::NAME.when(name.is_none())
                | Omitted::DIMS.when(dims.is_none())
                | Omitted::DATA.when(data.is_none())
                | Omitted::VARIABLE_NAME.when(variable_name.is_none())
                | Omitted::SCALE_DATA.when(scale_data.is_none()),
            name: name.unwrap_or_default().into(),
            kind: ValueKind::Tensor,
            dtype: DType::from_wire(it.u32(TosaTensor::VT_TYPE_)?),
            dims: dims.map(Iterator::collect).unwrap_or_default(),
            data: data.unwrap_or_default().into(),
            extras: extras.boxed(),
        })
    }

    /// Inline data, or data stored by offset and size.
    #[inline]
    fn data(
        &mut self,
        inline: Option<&'a [u8]>,
        offset: u64,
        size: u64,
    ) -> Result<Option<&'a [u8]>> {
        let data = if offset <= 1 { inline } else { Some(self.external(offset, size)?) };
        self.borrow(data.map_or(0, <[u8]>::len)).map(|()| data)
    }

    fn external(&self, offset: u64, size: u64) -> Result<&'a [u8]> {
        let index = |at: u64| usize::try_from(at).ok();
        let find = || self.bytes.get(index(offset)?..)?.get(..index(size)?);
        find().ok_or_else(|| {
            let what = format!(
                "the file is truncated: a tensor has {size} bytes at offset {offset}, but the \
                 file ends at {}",
                self.bytes.len()
            );
            refuse(|| not_tosa(what, "copy or export it again"))
        })
    }

    fn shape(&mut self, it: Table<'a>) -> Result<Value<'a>> {
        self.known_up_to(TosaShape::VT_DATA, it, "a shape")?;
        let name = self.text(it, TosaShape::VT_NAME)?;
        let data = self.data(it.bytes(TosaShape::VT_DATA)?, 0, 0)?;
        let rank = it.u32(TosaShape::VT_RANK)? as i32;
        Ok(Value {
            kind: ValueKind::Shape,
            data: data.unwrap_or_default().into(),
            omitted: Omitted::NAME.when(name.is_none()) | Omitted::DATA.when(data.is_none()),
            ..Value::tensor(name.unwrap_or_default(), DType::Shape, &[rank])
        })
    }
}
