//! Which empty fields a file left out, so that writing it back changes nothing.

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
