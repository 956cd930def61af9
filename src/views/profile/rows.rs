//! The user's own operators. One of a `.tflite` file stands for all that it was lowered to.

use itertools::Itertools;

use super::names::abridged;
use super::report::Operator;
use super::variants::is_convolution;
use crate::diag::Origin;
use crate::ir::{HashMap, Model, OpKind, OpView, OriginalOperator, OriginalTensor, Site, Value};
use crate::spec::Shown;

pub(super) struct Rows<'m> {
    /// In the model's order, each with the multiplications that it asks for.
    pub operators: Vec<(Operator, u64)>,
    /// Each TOSA operator that computes something, with its place in `operators`.
    pub sites: HashMap<Site, (usize, OpView<'m>)>,
}

impl<'m> Rows<'m> {
    /// `model` has its origins marked.
    pub(super) fn of(model: &'m Model<'_>) -> Self {
        let original = model.import.original.as_deref();
        let mut groups = Vec::<(Option<&OriginalOperator>, Vec<(Site, OpView<'m>)>)>::new();
        let (mut sites, mut by_index) = (HashMap::default(), HashMap::default());
        let views = model.blocks().flat_map(|(_, block)| block.op_ids().map(|id| block.view(id)));
        for op in views.filter(|op| !op.inputs.is_empty()) {
            let Some(site) = op.origin else { continue };
            let own = original.and_then(|original| original.operator_at(&op.location));
            let next = groups.len();
            let row = own.map_or(next, |own| *by_index.entry(own.index).or_insert(next));
            groups.extend((row == next).then(|| (own, Vec::new())));
            groups[row].1.push((site, op));
            sites.insert(site, (row, op));
        }

        let row = |(own, ops): (Option<&OriginalOperator>, Vec<(Site, OpView<'m>)>)| {
            let tensor = own.and_then(|own| original?.tensors.get(own.outputs.first()?));
            let last = ops[ops.len() - 1];
            let result = last.1.output_values().next();
            let name = tensor.map(|it| &*it.name).filter(|name| !name.is_empty());
            let is_chief = |op: OpView<'_>| is_convolution(op) || op.kind == OpKind::Transpose;
            let (site, op) = ops.iter().copied().find(|&(_, op)| is_chief(op)).unwrap_or(last);
            let mut values =
                ops.iter().flat_map(|(_, op)| op.input_values().chain(op.output_values()));
            let operator = Operator {
                operator: own.map_or_else(|| op.kind.spec_name(), |own| own.name.clone()),
                index: own.map(|own| own.index),
                result: name.or(result.map(|value| &*value.name)).unwrap_or_default().into(),
                result_type: result.map(|value| type_of(value, tensor)).unwrap_or_default(),
                origin: Origin::parse(&op.location),
                site,
                short_name: String::new(),
                has_floats: values.any(|value| value.dtype.is_float()),
            };
            (operator, ops.iter().map(|&(_, op)| macs(op)).fold(0, u64::saturating_add))
        };
        let mut operators = groups.into_iter().map(row).collect_vec();
        let names = abridged(&operators.iter().map(|(it, _)| &*it.result).collect_vec());
        operators.iter_mut().zip(names).for_each(|((it, _), name)| it.short_name = name);
        Self { operators, sites }
    }
}

/// As the file has it, if `value` stands for one of its tensors.
fn type_of(value: &Value<'_>, tensor: Option<&OriginalTensor>) -> String {
    let dtype = tensor.map_or(value.dtype.to_string(), |tensor| {
        tensor.element.replace("UINT", "u").replace("INT", "i").replace("FLOAT", "f").to_lowercase()
    });
    let dims = tensor.and_then(|tensor| tensor.dims.as_deref()).unwrap_or(&value.dims);
    format!("{dtype}{}", Shown(dims)).replace("-1", "?")
}

/// The multiplications of a convolution or a product of matrices. A dynamic batch counts as 1.
pub(super) fn macs(op: OpView<'_>) -> u64 {
    let (Some([input, weights]), Some(output)) =
        (op.input_values().next_array(), op.output_values().next())
    else {
        return 0;
    };
    let count = |dims: &[i32]| {
        dims.iter().map(|dim| u64::from(dim.unsigned_abs())).fold(1, u64::saturating_mul)
    };
    let (each, terms) = match (op.kind, &weights.dims[..]) {
        (OpKind::Conv2d | OpKind::Conv3d, [_, filter @ ..]) => (output, count(filter)),
        (OpKind::DepthwiseConv2d, [window @ .., _, _]) => (output, count(window)),
        (OpKind::TransposeConv2d, [filters @ .., _]) => (input, count(filters)),
        (OpKind::MatMul, &[_, depth, _]) => (output, count(&[depth])),
        _ => return 0,
    };
    count(&each.dims).saturating_mul(terms)
}
