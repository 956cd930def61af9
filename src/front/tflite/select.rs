//! Which part of a file is lowered, and at which sizes.

use itertools::Itertools;

use super::file::{File, Tensor, quoted};
use super::refusal::Result;
use super::wire::{BuiltinOperator, SubGraph};
use crate::ir::{Block, Dims, HashMap, HashSet, Value};
use crate::spec::{Shown, pin_inputs};
use crate::{Error, Shapes};

#[derive(Clone, Default)]
pub(crate) struct Selection {
    pub shapes: Shapes,
    pub signature: Option<String>,
    /// Names or numbers of tensors. Empty for the model's own outputs.
    pub outputs: Vec<String>,
}

impl Selection {
    pub(super) fn subgraph(&self, file: File<'_>) -> Result<i32> {
        let named = |wanted: &str| file.signatures().find(|(name, _)| *name == wanted);
        let found = match (&self.signature, file.signatures().at_most_one()) {
            (Some(wanted), _) => named(wanted),
            (None, Ok(only)) => return Ok(only.map_or(0, |(_, subgraph)| subgraph)),
            (None, Err(_)) => named("serving_default"),
        };
        found.map(|(_, subgraph)| subgraph).ok_or_else(|| {
            let names = file.signatures().take(16).map(|(name, _)| quoted(name.as_bytes()));
            let names = Some(names.format(", ").to_string()).filter(|names| !names.is_empty());
            let names = names.unwrap_or("none".into());
            Error::Choice(match &self.signature {
                Some(wanted) => format!("no signature is named {wanted:?}; the model has {names}"),
                None => format!("the model has the signatures {names}; choose with `--signature`"),
            })
        })
    }

    /// The shape of each input, which comes with the name of its port.
    pub(super) fn input_dims(&self, inputs: &[(&str, Tensor<'_>)]) -> Result<Vec<Dims>> {
        let mut block = Block::default();
        for (name, tensor) in inputs {
            let dims = tensor.dims.iter().zip(&tensor.signature);
            let dims: Dims = dims.map(|(&size, &free)| if free < 0 { -1 } else { size }).collect();
            let input = block.add_value(Value::tensor(*name, tensor.encoding.dtype, &dims));
            block.inputs.push(input);
        }
        pin_inputs(&mut block, &self.shapes).map_err(|error| Error::Choice(error.to_string()))?;
        let complete = |(Value { mut dims, .. }, (name, tensor)): (Value<'_>, &(&str, Tensor))| {
            if dims.iter().skip(1).any(|&dim| dim < 0) {
                let name = quoted(name.as_bytes());
                let sizes =
                    dims.iter().map(|&dim| if dim < 0 { "N".into() } else { dim.to_string() });
                return Err(Error::Choice(format!(
                    "the input {name} has the shape {}; give its sizes with `--input-shape {name}={}`",
                    Shown(&dims),
                    sizes.format("x")
                )));
            }
            if dims.first() == Some(&-1) {
                dims[0] = tensor.dims[0];
            }
            Ok(dims)
        };
        block.values.into_iter().zip(inputs).map(complete).collect()
    }

    /// The tensors at which the model is to end, unless those are its own outputs.
    pub(super) fn ends(&self, subgraph: SubGraph<'_>) -> Result<Option<Vec<i32>>> {
        let tensors = subgraph.tensors().unwrap_or_default();
        let find = |wanted: &String| {
            let mut names = tensors.iter().map(|tensor| tensor.name().unwrap_or_default().bytes());
            let number = wanted.parse().ok().filter(|&number| number < tensors.len());
            let index = names.position(|name| name == wanted.as_bytes()).or(number);
            let index = index.ok_or_else(|| format!("no tensor has the name or number {wanted:?}"));
            index.map(|index| index as i32).map_err(Error::Choice)
        };
        (!self.outputs.is_empty()).then(|| self.outputs.iter().map(find).collect()).transpose()
    }
}

/// The places of the operators that `ends` depend on, in this run or through a variable.
pub(super) fn needed(file: File<'_>, subgraph: SubGraph<'_>, ends: &[i32]) -> HashSet<usize> {
    #[derive(Clone, Copy, PartialEq, Eq, Hash)]
    enum Need<'a> {
        Tensor(i32),
        Variable(Option<&'a str>),
        Initialization,
    }
    let (mut variables, mut makers) = (HashMap::default(), HashMap::<_, Vec<_>>::default());
    let mut wants = Vec::new();
    for (place, operator) in subgraph.operators().into_iter().flatten().enumerate() {
        let [inputs, outputs] =
            [operator.inputs(), operator.outputs()].map(Option::unwrap_or_default);
        let [mut reads, mut writes] =
            [inputs, outputs].map(|list| list.iter().map(Need::Tensor).collect_vec());
        let variable = inputs.iter().next().and_then(|handle| variables.get(&handle).copied());
        match file.code(operator).map(|(code, _)| code) {
            Ok(BuiltinOperator::VAR_HANDLE) => {
                let options = operator.builtin_options_as_var_handle_options();
                let name = Need::Variable(options.and_then(|options| options.shared_name()));
                variables.extend(outputs.iter().map(|handle| (handle, name)));
            }
            Ok(BuiltinOperator::READ_VARIABLE) => {
                reads.extend(variable.into_iter().chain([Need::Initialization]));
            }
            Ok(BuiltinOperator::ASSIGN_VARIABLE) => writes.extend(variable),
            Ok(BuiltinOperator::CALL_ONCE) => writes.push(Need::Initialization),
            _ => {}
        }
        writes.into_iter().for_each(|made| makers.entry(made).or_default().push(place));
        wants.push(reads);
    }
    let mut pending = ends.iter().copied().map(Need::Tensor).collect_vec();
    let mut needed = HashSet::default();
    while let Some(need) = pending.pop() {
        for place in makers.remove(&need).unwrap_or_default() {
            needed.insert(place);
            pending.append(&mut wants[place]);
        }
    }
    needed
}
