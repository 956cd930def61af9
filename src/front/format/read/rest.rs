//! Reads all but the operators: versions, regions, blocks, tensors and shapes.

use std::borrow::Cow;

use flatbuffers::Vector;

use super::scope::Scope;
use super::{Reader, wire};
use crate::Error;
use crate::format::identify::not_tosa;
use crate::format::{MAX_OPERATORS, too_many_operators};
use crate::ir::{
    Block, Compatibility, DType, Extras, Model, Omitted, Region, SoftwareVersion, Value, ValueKind,
    Version,
};

impl<'a> Reader<'a> {
    /// The model with empty blocks, and a scope for each of them in file order.
    pub(super) fn rest(
        &mut self,
        graph: wire::RestOfGraph<'a>,
        version: Version,
    ) -> Result<(Model<'a>, Vec<Scope<'a>>), Error> {
        self.known_up_to(wire::TosaGraph::VT_COMPATIBILITY, graph._tab, "the model");
        self.known_up_to(wire::Version::VT__DRAFT, graph.version()._tab, "the version");
        let compatibility = graph.compatibility().map(|it| {
            self.known_up_to(wire::SerializationCompatibility::VT_FEATURES, it._tab, "the version");
            let min_reader = it.min_reader_version().map(|it| self.software_version(it));
            Compatibility { min_reader, features: it.features() }
        });
        let mut scopes = Vec::new();
        let regions = graph.regions().unwrap_or_default().iter();
        let model = Model {
            version,
            writer: graph.software_version().map(|it| self.software_version(it)),
            compatibility,
            regions: regions.map(|it| self.region(it, &mut scopes)).collect::<Result<_, _>>()?,
            omitted: Omitted::REGIONS.when(graph.regions().is_none()),
            uncarried: Vec::new(),
            import: Default::default(),
        };
        Ok((model, scopes))
    }

    fn software_version(&mut self, it: wire::SoftwareVersion<'a>) -> SoftwareVersion {
        self.known_up_to(wire::SoftwareVersion::VT__MODIFIER, it._tab, "the version");
        let modifier = it._modifier().map(Into::into);
        SoftwareVersion { major: it._major(), minor: it._minor(), micro: it._micro(), modifier }
    }

    fn region(
        &mut self,
        region: wire::RestOfRegion<'a>,
        scopes: &mut Vec<Scope<'a>>,
    ) -> Result<Region<'a>, Error> {
        self.known_up_to(wire::TosaRegion::VT_BLOCKS, region._tab, "a region");
        let blocks = region.blocks().unwrap_or_default();
        // A region costs as much memory as an operator, even when it is empty.
        self.count(1, 0)?;
        if scopes.len() + blocks.len() > MAX_OPERATORS {
            return Err(too_many_operators());
        }
        for block in blocks {
            scopes.push(self.block(block)?);
        }
        Ok(Region {
            name: self.text(region.name())?.into(),
            blocks: vec![Block::default(); blocks.len()],
            omitted: Omitted::NAME.when(region.name().is_none())
                | Omitted::BLOCKS.when(region.blocks().is_none()),
        })
    }

    fn block(&mut self, block: wire::RestOfBlock<'a>) -> Result<Scope<'a>, Error> {
        self.known_up_to(wire::TosaBasicBlock::VT_SHAPES, block._tab, "a block");
        let (tensors, shapes) =
            (block.tensors().unwrap_or_default(), block.shapes().unwrap_or_default());
        let values = tensors.len() + shapes.len();
        self.count(0, values)?;
        let empty = Block {
            name: self.text(block.name())?.into(),
            values: Vec::with_capacity(values),
            omitted: Omitted::NAME.when(block.name().is_none())
                | Omitted::TENSORS.when(block.tensors().is_none())
                | Omitted::INPUTS.when(block.inputs().is_none())
                | Omitted::OUTPUTS.when(block.outputs().is_none())
                | Omitted::SHAPES.when(block.shapes().is_none()),
            ..Block::default()
        };
        let mut scope =
            Scope::new(empty, self.names(block.inputs())?, self.names(block.outputs())?);
        for tensor in tensors {
            scope.declare(self.text(tensor.name())?, self.tensor(tensor)?);
        }
        for shape in shapes {
            scope.declare(self.text(shape.name())?, self.shape(shape)?);
        }
        Ok(scope)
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
}
