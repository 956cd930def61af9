//! What a model holds, counted up. It takes any model, however broken, and reads no weights.

mod display;
mod listing;

use std::cmp::Reverse;

pub use listing::{Operator, operators};
use serde::Serialize;

use crate::ir::{Block, DType, HashMap, Model, OpKind, SoftwareVersion, Value, ValueId};
use crate::spec::{self, Features, Meaning};

/// A model on one screen. It displays as a small table.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The version of TOSA that the file is stamped with.
    pub tosa_version: String,
    /// The version of Arm's serialization library that wrote the file, if it says.
    pub writer: Option<String>,
    /// The profiles and extensions that the operators need, such as `PRO-INT`.
    pub requires: Vec<String>,
    /// The inputs of the entry graph.
    pub inputs: Vec<Port>,
    /// The outputs of the entry graph.
    pub outputs: Vec<Port>,
    /// How many graphs there are: the entry graph, and those of control flow.
    pub graphs: usize,
    /// The operators of all graphs by kind, the commonest first.
    pub operators: Vec<OperatorCount>,
    /// The bytes of all constant tensors, without the padding that writers add.
    pub constant_bytes: u64,
    /// The CASTs by their types, the commonest first.
    pub casts: Vec<CastCount>,
}

/// An input or output of a model.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Port {
    /// The tensor's name.
    pub name: String,
    /// The type of its elements.
    pub dtype: DType,
    /// Whether the graph takes its integers to have no sign.
    pub unsigned: bool,
    /// Its dimensions, with -1 for a dynamic one. `None` if its rank is unknown.
    pub shape: Option<Vec<i32>>,
    /// Its size, if the shape is static.
    pub bytes: Option<u64>,
    /// The real distance between two of its integers. A TOSA file does not have it.
    pub scale: Option<f32>,
    /// The integer that stands for zero, if the model says.
    pub zero_point: Option<i32>,
}

/// How often a kind of operator occurs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct OperatorCount {
    /// The kind, such as `CONV2D`.
    pub operator: String,
    /// How often it occurs.
    pub count: usize,
}

/// How often a CAST between two types occurs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CastCount {
    /// The operand's type.
    pub from: DType,
    /// The result's type.
    pub to: DType,
    /// How often it occurs.
    pub count: usize,
    /// Whether TOSA 1.0 has this CAST. That says nothing about the Ethos-U.
    pub in_tosa: bool,
}

impl Summary {
    /// Counts up `model`.
    pub fn of(model: &Model<'_>) -> Self {
        let blocks = || model.blocks().map(|(_, block)| block);
        let ops = || blocks().flat_map(|block| block.op_ids().map(|op| block.view(op)));
        let casts = ops().filter(|op| op.kind == OpKind::Cast).filter_map(|op| {
            Some((op.input_values().next()?.dtype, op.output_values().next()?.dtype))
        });
        let main = model.main();
        Self {
            tosa_version: model.version.to_string(),
            writer: model.writer.as_ref().map(software_version),
            requires: ops().map(Features::of).collect::<Features>().names().collect(),
            inputs: main
                .map(|block| ports(block, &block.inputs, model.input_meanings()))
                .unwrap_or_default(),
            outputs: main
                .map(|block| ports(block, &block.outputs, model.output_meanings()))
                .unwrap_or_default(),
            graphs: blocks().count(),
            operators: tally(ops().map(|op| op.kind), |kind| kind.spec_name())
                .map(|(kind, count)| OperatorCount { operator: kind.spec_name(), count })
                .collect(),
            constant_bytes: blocks().flat_map(|block| &block.values).map(constant_bytes).sum(),
            casts: tally(casts, |(from, to)| (from.wire(), to.wire()))
                .map(|((from, to), count)| CastCount {
                    from,
                    to,
                    count,
                    in_tosa: spec::cast_is_legal(from, to),
                })
                .collect(),
        }
    }
}

fn software_version(SoftwareVersion { major, minor, micro, modifier }: &SoftwareVersion) -> String {
    format!("{major}.{minor}.{micro}{}", modifier.as_deref().unwrap_or_default())
}

fn ports(block: &Block<'_>, ids: &[ValueId], meanings: Vec<Meaning>) -> Vec<Port> {
    let port = |value: &Value<'_>, meaning: Meaning| {
        let ranked = !value.is_unranked();
        Port {
            name: value.name.to_string(),
            dtype: value.dtype,
            unsigned: meaning.unsigned,
            shape: ranked.then(|| value.dims.to_vec()),
            bytes: value.byte_len().filter(|_| ranked),
            scale: meaning.scale,
            zero_point: meaning.zero_point,
        }
    };
    ids.iter().zip(meanings).map(|(&id, meaning)| port(&block[id], meaning)).collect()
}

fn constant_bytes(value: &Value<'_>) -> u64 {
    match value.byte_len() {
        Some(needed) if value.is_constant() && value.dtype != DType::Shape => {
            needed.min(value.data.len() as u64)
        }
        _ => 0,
    }
}

/// Each distinct item with its count: the commonest first, and equal counts by `order`.
fn tally<T: std::hash::Hash + Eq, K: Ord>(
    items: impl Iterator<Item = T>,
    order: fn(&T) -> K,
) -> impl Iterator<Item = (T, usize)> {
    let mut counts = HashMap::default();
    items.for_each(|item| *counts.entry(item).or_insert(0) += 1);
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_cached_key(|(item, count)| (Reverse(*count), order(item)));
    counts.into_iter()
}
