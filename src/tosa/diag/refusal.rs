//! Why an operator cannot be put on the NPU.

use serde::Serialize;

use crate::ir::DType;

/// Why an operator got no repair. It displays as a clause, such as "the NPU has no floating point".
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, thiserror::Error)]
#[serde(tag = "reason", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Refusal {
    /// The model breaks the specification, so it has no meaning to keep.
    #[error("the model is not valid TOSA")]
    Invalid,
    /// The operator reads or writes floats.
    #[error("the NPU has no floating point")]
    Float,
    /// The operator needs a tensor of a type that the NPU cannot store.
    #[error("the NPU cannot store {dtype}")]
    Unstorable {
        /// That type.
        dtype: DType,
    },
    /// Only emulation could repair the operator, and it was not asked for.
    #[error("emulation is off")]
    NotEmulated,
    /// The operator is CUSTOM, whose meaning is not in the file.
    #[error("its meaning is not in the file")]
    Custom,
    /// The repair is larger than the budget.
    #[error(
        "{} at least {needed} {resource}, and the budget is {limit}",
        if *.whole_model { "the model's repairs need" } else { "the repair needs" }
    )]
    OverBudget {
        /// What ran out.
        resource: Resource,
        /// How much of it had been counted when the repair was given up.
        needed: u64,
        /// How much of it there is.
        limit: u64,
        /// Whether the figures are those of all the model's repairs together.
        whole_model: bool,
    },
    /// No exact repair is known.
    #[error("{why}")]
    Inexact {
        /// What stands in the way, for people.
        why: String,
    },
}

/// What a repair's budget counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Resource {
    /// Operators emitted.
    Operators,
    /// Bytes of constants and large intermediate tensors.
    Bytes,
}

impl std::fmt::Display for Resource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Operators => "operators",
            Self::Bytes => "bytes",
        })
    }
}

impl Refusal {
    pub(crate) fn inexact(why: impl Into<String>) -> Self {
        Self::Inexact { why: why.into() }
    }

    /// Whether generated code can run the operator on the CPU instead.
    pub fn suits_cpu(&self) -> bool {
        !matches!(self, Self::Invalid)
    }
}
