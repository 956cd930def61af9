//! The fields that are empty, and that a writer could leave out.

use super::{Block, Model, Omitted, Op, Region, Value, ValueKind};

impl Value<'_> {
    pub(crate) fn empty_fields(&self) -> Omitted {
        let extras = self.extras.as_deref();
        let common =
            Omitted::NAME.when(self.name.is_empty()) | Omitted::DATA.when(self.data.is_empty());
        match self.kind {
            ValueKind::Undeclared => Omitted::empty(),
            ValueKind::Shape => common,
            ValueKind::Tensor => {
                common
                    | Omitted::DIMS.when(self.dims.is_empty())
                    | Omitted::VARIABLE_NAME.when(extras.is_none_or(|e| e.variable_name.is_empty()))
                    | Omitted::SCALE_DATA.when(extras.is_none_or(|e| e.scale_data.is_empty()))
            }
        }
    }
}

impl Op<'_> {
    pub(crate) fn empty_fields(&self) -> Omitted {
        Omitted::INPUTS.when(self.inputs.is_empty())
            | Omitted::OUTPUTS.when(self.outputs.is_empty())
            | (Omitted::LOCATION | Omitted::LOCATION_TEXT).when(self.location.is_empty())
    }
}

impl Block<'_> {
    pub(crate) fn empty_fields(&self) -> Omitted {
        let lacks = |kind| self.values.iter().all(|value| value.kind != kind);
        Omitted::NAME.when(self.name.is_empty())
            | Omitted::OPERATORS.when(self.ops.is_empty())
            | Omitted::TENSORS.when(lacks(ValueKind::Tensor))
            | Omitted::SHAPES.when(lacks(ValueKind::Shape))
            | Omitted::INPUTS.when(self.inputs.is_empty())
            | Omitted::OUTPUTS.when(self.outputs.is_empty())
    }
}

impl Region<'_> {
    pub(crate) fn empty_fields(&self) -> Omitted {
        Omitted::NAME.when(self.name.is_empty()) | Omitted::BLOCKS.when(self.blocks.is_empty())
    }
}

impl Model<'_> {
    pub(crate) fn empty_fields(&self) -> Omitted {
        Omitted::REGIONS.when(self.regions.is_empty())
    }
}
