//! Unpacks a file, and checks every index in it.

use flatbuffers::{FlatBufferBuilder, Vector};

use super::{BuiltinOperator, Code, Document, Operator, Signature, Subgraph, Tensor};
use crate::format::identify::is_tflite;
use crate::tflite::file::{File, entry, quoted};
use crate::tflite::options::RawOptions;
use crate::tflite::refusal::{Result, ensure, malformed};
use crate::tflite::wire;

impl<'a> Document<'a> {
    /// Whether `bytes` are a sound `.tflite` file that calls the NPU.
    pub fn is_compiled(bytes: &[u8]) -> bool {
        let is_npu = |code: wire::OperatorCode<'_>| code.custom_code() == Some(super::NPU_OPERATOR);
        let file = is_tflite(bytes).then(|| File::verified(bytes).ok()).flatten();
        file.is_some_and(|file| file.model.operator_codes().into_iter().flatten().any(is_npu))
    }

    /// It has at least one subgraph.
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        let file = File::verified(bytes)?;
        file.subgraph(0)?;
        let named = |entry: wire::Metadata<'a>| {
            Ok((entry.name().unwrap_or_default().bytes(), file.buffer(entry.buffer())?.into()))
        };
        let ports = |maps: Option<Vector<'a, _>>| {
            let port = |map: wire::TensorMap<'a>| {
                (map.name().unwrap_or_default().bytes(), map.tensor_index() as usize)
            };
            Iterator::map(maps.into_iter().flatten(), port).collect()
        };
        let signature = |signature: wire::SignatureDef<'a>| Signature {
            key: signature.signature_key().unwrap_or_default(),
            subgraph: signature.subgraph_index() as usize,
            ports: [ports(signature.inputs()), ports(signature.outputs())],
        };
        Ok(Self {
            subgraphs: file.subgraphs().map(|it| subgraph(file, it)).collect::<Result<_>>()?,
            metadata: file
                .model
                .metadata()
                .into_iter()
                .flatten()
                .map(named)
                .collect::<Result<_>>()?,
            signatures: file.model.signature_defs().into_iter().flatten().map(signature).collect(),
        })
    }
}

fn index(index: i32, count: usize, what: &str) -> Result<usize> {
    let valid = usize::try_from(index).ok().filter(|&index| index < count);
    valid.ok_or_else(|| malformed(format!("there is no {what} {index}")))
}

fn tensors(list: Option<Vector<'_, i32>>, count: usize) -> Result<Vec<usize>> {
    list.into_iter().flatten().map(|tensor| index(tensor, count, "tensor")).collect()
}

fn subgraph<'a>(file: File<'a>, graph: wire::SubGraph<'a>) -> Result<Subgraph<'a>> {
    let count = graph.tensors().unwrap_or_default().len();
    let (all, operators) = (graph.tensors().into_iter(), graph.operators().into_iter());
    Ok(Subgraph {
        name: graph.name().unwrap_or_default().bytes(),
        tensors: all.flatten().map(|it| tensor(file, it)).collect::<Result<_>>()?,
        inputs: tensors(graph.inputs(), count)?,
        outputs: tensors(graph.outputs(), count)?,
        operators: operators
            .flatten()
            .map(|it| operator(file, it, count))
            .collect::<Result<_>>()?,
    })
}

fn tensor<'a>(file: File<'a>, tensor: wire::Tensor<'a>) -> Result<Tensor<'a>> {
    let (name, scheme) = (tensor.name().unwrap_or_default().bytes(), tensor.quantization());
    let shape: Vec<i32> = tensor.shape().into_iter().flatten().collect();
    ensure!(shape.iter().all(|&dim| dim >= 0), "the tensor {} has a negative size", quoted(name));
    let zero_points = scheme.and_then(|scheme| scheme.zero_point()).into_iter().flatten();
    Ok(Tensor {
        name: tensor.name().map(|_| name.into()),
        stored: tensor.type_(),
        shape,
        data: file.buffer(tensor.buffer())?.into(),
        is_variable: tensor.is_variable(),
        scales: scheme.and_then(|scheme| scheme.scale()).into_iter().flatten().collect(),
        zero_points: zero_points.map(wire::Long::value).collect(),
        channel_axis: scheme.map_or(0, |scheme| scheme.quantized_dimension()),
        is_partial: tensor.sparsity().is_some()
            || tensor.external_buffer() != 0
            || scheme.is_some_and(|scheme| scheme.details_type() != 0),
    })
}

fn operator<'a>(
    file: File<'a>,
    operator: wire::Operator<'a>,
    count: usize,
) -> Result<Operator<'a>> {
    let (builtin, custom) = file.code(operator)?;
    let code = entry(file.model.operator_codes(), operator.opcode_index().into(), "opcode")?;
    let input = |tensor| (tensor != -1).then(|| index(tensor, count, "tensor")).transpose();
    let callees = if let Some(options) = operator.builtin_options_as_if_options() {
        vec![options.then_subgraph_index(), options.else_subgraph_index()]
    } else if let Some(options) = operator.builtin_options_as_while_options() {
        vec![options.cond_subgraph_index(), options.body_subgraph_index()]
    } else {
        let options = operator.builtin_options_as_call_once_options();
        options.iter().map(|options| options.init_subgraph_index()).collect()
    };
    let subgraphs = file.model.subgraphs().unwrap_or_default().len();
    let callees = callees.into_iter().map(|callee| index(callee, subgraphs, "subgraph"));
    let handle = operator.builtin_options_as_var_handle_options();
    Ok(Operator {
        code: Code { builtin, custom, version: code.version() },
        inputs: operator.inputs().into_iter().flatten().map(input).collect::<Result<_>>()?,
        outputs: tensors(operator.outputs(), count)?,
        intermediates: tensors(operator.intermediates(), count)?,
        options: options(file, operator)?.map(|root| (operator.builtin_options_type().0, root)),
        custom_options: file.custom_options(operator)?,
        callees: callees.collect::<Result<_>>()?,
        variable: handle
            .filter(|_| builtin == BuiltinOperator::VAR_HANDLE)
            .map(|it| [it.container(), it.shared_name()].map(Option::unwrap_or_default)),
    })
}

/// Of the operators that are lowered, only three have options that are more than numbers.
fn options<'a>(file: File<'a>, operator: wire::Operator<'a>) -> Result<Option<Vec<u8>>> {
    let out = &mut FlatBufferBuilder::new();
    let root = if let Some(options) = operator.builtin_options_as_reshape_options() {
        let new_shape = options.new_shape().map(|list| out.create_vector_from_iter(list.iter()));
        wire::ReshapeOptions::create(out, &wire::ReshapeOptionsArgs { new_shape }).as_union_value()
    } else if let Some(options) = operator.builtin_options_as_squeeze_options() {
        let squeeze_dims = options.squeeze_dims().map(|it| out.create_vector_from_iter(it.iter()));
        let fields = wire::SqueezeOptionsArgs { squeeze_dims };
        wire::SqueezeOptions::create(out, &fields).as_union_value()
    } else if let Some(options) = operator.builtin_options_as_var_handle_options() {
        let [container, shared_name] = [options.container(), options.shared_name()]
            .map(|text| text.map(|text| out.create_string(text)));
        let fields = wire::VarHandleOptionsArgs { container, shared_name };
        wire::VarHandleOptions::create(out, &fields).as_union_value()
    } else {
        const LARGEST: usize = 1024;
        let root = RawOptions::of(file, operator)?.map(|options| options.alone());
        ensure!(root.as_ref().is_none_or(|it| it.len() <= LARGEST), "the options are too large");
        return Ok(root);
    };
    out.finish_minimal(root);
    Ok(Some(out.finished_data().to_vec()))
}
