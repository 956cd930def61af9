//! A whole `.tflite` file, unpacked so that it can be changed and written again.

mod read;
mod write;

use std::borrow::Cow;

use itertools::Itertools;

pub(crate) use super::wire::{BuiltinOperator, TensorType};
use crate::ir::{DType, HashMap, Quantization};
use crate::{Error, Model};

/// The name of the custom operator that calls the NPU.
pub(crate) const NPU_OPERATOR: &str = "ethos-u";
/// Its options: the FlexBuffer of the integer 1.
pub(crate) const NPU_OPTIONS: [u8; 3] = [1, 4, 1];
/// The metadata that says where in the arena each tensor lies.
pub(crate) const MEMORY_PLAN: &[u8] = b"OfflineMemoryAllocation";

#[derive(Clone, Default)]
pub(crate) struct Document<'a> {
    pub subgraphs: Vec<Subgraph<'a>>,
    pub metadata: Vec<(&'a [u8], Cow<'a, [u8]>)>,
    pub signatures: Vec<Signature<'a>>,
}

/// Every index of a tensor in it is valid.
#[derive(Clone, Default)]
pub(crate) struct Subgraph<'a> {
    pub name: &'a [u8],
    pub tensors: Vec<Tensor<'a>>,
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
    pub operators: Vec<Operator<'a>>,
}

#[derive(Clone, Default)]
pub(crate) struct Tensor<'a> {
    pub name: Option<Cow<'a, [u8]>>,
    pub stored: TensorType,
    pub shape: Vec<i32>,
    /// Empty unless it is a constant.
    pub data: Cow<'a, [u8]>,
    pub is_variable: bool,
    pub scales: Vec<f32>,
    pub zero_points: Vec<i64>,
    pub channel_axis: i32,
    /// Whether it has a scheme of storage or quantization that is not carried.
    pub is_partial: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Operator<'a> {
    pub code: Code<'a>,
    /// `None` for an operand that is left out.
    pub inputs: Vec<Option<usize>>,
    pub outputs: Vec<usize>,
    pub intermediates: Vec<usize>,
    /// The tag of the options, and a flatbuffer that has them for its root.
    pub options: Option<(u8, Vec<u8>)>,
    pub custom_options: &'a [u8],
    /// The subgraphs that it calls.
    pub callees: Vec<usize>,
    /// For a VAR_HANDLE: the container and the name.
    pub variable: Option<[&'a str; 2]>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Code<'a> {
    pub builtin: BuiltinOperator,
    pub custom: &'a str,
    pub version: i32,
}

#[derive(Clone)]
pub(crate) struct Signature<'a> {
    pub key: &'a str,
    pub subgraph: usize,
    /// For the inputs and for the outputs: the signature's name of each, and its tensor.
    pub ports: [Vec<(&'a [u8], usize)>; 2],
}

impl Code<'_> {
    pub const NPU: Self =
        Self { builtin: BuiltinOperator::CUSTOM, custom: NPU_OPERATOR, version: 1 };

    pub fn is_npu(self) -> bool {
        (self.builtin, self.custom) == (Self::NPU.builtin, NPU_OPERATOR)
    }

    pub fn name(self) -> String {
        match (self.builtin, self.builtin.variant_name()) {
            (BuiltinOperator::CUSTOM, _) => crate::diag::printable(self.custom, 80),
            (_, Some(name)) => name.into(),
            (other, None) => format!("BUILTIN_{}", other.0),
        }
    }
}

impl Operator<'_> {
    pub fn operands(&self) -> impl Iterator<Item = usize> + Clone {
        self.inputs.iter().flatten().copied()
    }
}

impl Tensor<'_> {
    pub fn name(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.name.as_deref().unwrap_or_default())
    }

    /// The type of its elements in memory. `None` for a type that firmware has no port of.
    pub fn dtype(&self) -> Option<DType> {
        Some(match self.stored {
            TensorType::BOOL | TensorType::INT8 | TensorType::UINT8 => DType::I8,
            TensorType::INT16 | TensorType::UINT16 => DType::I16,
            TensorType::INT32 | TensorType::UINT32 => DType::I32,
            TensorType::INT64 => DType::I64,
            TensorType::FLOAT16 => DType::F16,
            TensorType::FLOAT32 => DType::F32,
            _ => return None,
        })
    }

    /// Its bytes in the arena, up to the largest number.
    pub fn size(&self) -> u64 {
        let width = match self.stored {
            TensorType::RESOURCE => 0,
            TensorType::COMPLEX128 => 16,
            TensorType::COMPLEX64 | TensorType::UINT64 | TensorType::FLOAT64 => 8,
            _ => self.dtype().map_or(1, |dtype| u64::from(dtype.bits() / 8)),
        };
        self.shape.iter().fold(width, |size, &dim| size.saturating_mul(dim as u64))
    }

    /// Whether it is passed from operator to operator in a run.
    pub fn is_passed(&self) -> bool {
        self.data.is_empty() && !self.is_variable && self.size() > 0
    }

    pub fn quantization(&self) -> Option<Quantization> {
        let zero_point = self.zero_points.first().map_or(0, |&first| first as i32);
        let scale = self.scales.iter().exactly_one().ok().filter(|&&scale| scale > 0.0)?;
        Some(Quantization { scale: *scale, zero_point })
    }
}

impl<'a> Subgraph<'a> {
    pub fn add(&mut self, tensor: Tensor<'a>) -> usize {
        self.tensors.push(tensor);
        self.tensors.len() - 1
    }

    /// A graph of `operators` between these ports, with only the tensors that they use; and the
    /// new index of each of those.
    pub fn with(
        &self,
        mut operators: Vec<Operator<'a>>,
        [mut inputs, mut outputs]: [Vec<usize>; 2],
    ) -> (Self, HashMap<usize, usize>) {
        let (mut tensors, mut numbers) = (Vec::new(), HashMap::default());
        let of_operators = operators.iter_mut().flat_map(|it| {
            it.inputs.iter_mut().flatten().chain(&mut it.outputs).chain(&mut it.intermediates)
        });
        for index in inputs.iter_mut().chain(of_operators).chain(&mut outputs) {
            *index = *numbers.entry(*index).or_insert_with(|| {
                tensors.push(self.tensors[*index].clone());
                tensors.len() - 1
            });
        }
        (Self { name: self.name, tensors, inputs, outputs, operators }, numbers)
    }
}

impl<'a> Document<'a> {
    /// A document with `main` for its first subgraph. The others keep their numbers, and those
    /// that it does not call are empty.
    pub fn around(&self, main: Subgraph<'a>) -> Self {
        let callees = |graph: &Subgraph<'_>| -> Vec<usize> {
            graph.operators.iter().flat_map(|operator| operator.callees.clone()).collect()
        };
        let (mut pending, mut subgraphs) = (callees(&main), vec![Some(main)]);
        while let Some(index) = pending.pop() {
            subgraphs.resize(subgraphs.len().max(index + 1), None);
            subgraphs[index].get_or_insert_with(|| {
                pending.extend(callees(&self.subgraphs[index]));
                self.subgraphs[index].clone()
            });
        }
        let subgraphs = subgraphs.into_iter().map(Option::unwrap_or_default).collect();
        Self { subgraphs, ..Self::default() }
    }

    /// What the first subgraph computes.
    pub fn lower(&self) -> Result<Model<'static>, Error> {
        let bytes = self.to_bytes()?;
        let model = Model::from_bytes(&bytes)?;
        Ok(Model { import: Default::default(), ..model }.detached())
    }

    /// The name of each operator that a resolver has to hold, with how often it occurs.
    pub fn operator_counts(&self) -> Vec<(String, usize)> {
        let operators = self.subgraphs.iter().flat_map(|graph| &graph.operators);
        operators.counts_by(|operator| operator.code.name()).into_iter().sorted().collect()
    }
}
