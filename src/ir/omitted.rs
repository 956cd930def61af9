//! Which empty fields a file left out, so that writing it back changes nothing.
//!
//! Each `empty_fields` gives the fields that are empty, and that a writer could leave out.

use super::{Block, Model, Op, Region, Value, ValueKind};

bitflags::bitflags! {
    /// Empty fields that the file left out instead of storing empty. Vela tells the two apart.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(crate) struct Omitted: u16 {
        const NAME = 1 << 0;
        const DIMS = 1 << 1;
        const DATA = 1 << 2;
        const VARIABLE_NAME = 1 << 3;
        const SCALE_DATA = 1 << 4;
        const INPUTS = 1 << 5;
        const OUTPUTS = 1 << 6;
        const LOCATION = 1 << 7;
        const LOCATION_TEXT = 1 << 8;
        const OPERATORS = 1 << 9;
        const TENSORS = 1 << 10;
        const SHAPES = 1 << 11;
        const BLOCKS = 1 << 12;
        const REGIONS = 1 << 13;
    }
}

impl Omitted {
    pub(crate) fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::empty() }
    }
}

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
