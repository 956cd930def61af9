//! The in-memory form of a TOSA model. It knows nothing of flatbuffers.
//!
//! The IR keeps whatever a file holds, valid or not, so that a broken model can be diagnosed and
//! any model written back unchanged. [`Wiring`] works out how the operators connect.

mod attr;
pub(crate) mod data;
mod dtype;
mod empty_fields;
mod import;
mod model;
mod omitted;
mod op_kind;
mod open_enum;
mod value;
mod view;
mod wiring;

pub(crate) use attr::{Attr, Bytes, Field, Ints, NanMode, Text};
pub use attr::{ResizeMode, RoundingMode};
pub use dtype::DType;
pub use import::Quantization;
pub(crate) use import::{Import, ImportedPort, Original, OriginalOperator, OriginalTensor};
pub(crate) use model::{Block, BlockId, Compatibility, Op, Region, Site, SoftwareVersion, Version};
pub use model::{Model, OpId};
pub(crate) use omitted::Omitted;
pub use op_kind::OpKind;
pub use value::ValueId;
pub(crate) use value::{Dims, Extras, Value, ValueKind, element_count};
pub(crate) use view::OpView;
pub(crate) use wiring::{Defect, Wiring};

pub(crate) use foldhash::{HashMap, HashSet};
