//! Packs a document into a flatbuffer.

use flatbuffers::{FlatBufferBuilder, ForwardsUOffset, Vector, WIPOffset};
use itertools::Itertools;

use super::{BuiltinOperator, Code, Document, Operator, Signature, Subgraph, Tensor};
use crate::Error;
use crate::format::MAX_FILE_BYTES;
use crate::ir::HashMap;
use crate::tflite::file::quoted;
use crate::tflite::refusal::{Result, unsupported};
use crate::tflite::wire;

/// Of the data of every buffer, as the driver needs it.
const ALIGNMENT: usize = 16;

type List<'f, T> = Option<WIPOffset<Vector<'f, T>>>;

struct Writer<'d, 'f> {
    out: FlatBufferBuilder<'f>,
    buffers: Vec<WIPOffset<wire::Buffer<'f>>>,
    /// The buffer of the data at each address, which tensors can share.
    stored: HashMap<*const [u8], u32>,
    codes: HashMap<Code<'d>, u32>,
}

impl Document<'_> {
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut out = FlatBufferBuilder::new();
        let buffers = vec![wire::Buffer::create(&mut out, &Default::default())];
        let (stored, codes) = Default::default();
        let mut writer = Writer { out, buffers, stored, codes };
        let subgraphs: Vec<_> =
            self.subgraphs.iter().map(|graph| writer.subgraph(graph)).try_collect()?;
        let mut metadata = Vec::new();
        for (name, data) in &self.metadata {
            let fields =
                wire::MetadataArgs { buffer: writer.buffer(data)?, name: writer.text(name) };
            metadata.push(wire::Metadata::create(&mut writer.out, &fields));
        }
        let signatures = self.signatures.iter().map(|it| writer.signature(it)).collect_vec();
        let codes = std::mem::take(&mut writer.codes).into_iter().sorted_by_key(|entry| entry.1);
        let codes = codes.map(|(code, _)| writer.code(code)).collect_vec();
        let out = &mut writer.out;
        let fields = wire::ModelArgs {
            version: 3,
            operator_codes: Some(out.create_vector(&codes)),
            subgraphs: Some(out.create_vector(&subgraphs)),
            description: Some(out.create_string(concat!("tosa-u55 ", env!("CARGO_PKG_VERSION")))),
            buffers: Some(out.create_vector(&writer.buffers)),
            metadata: Some(out.create_vector(&metadata)),
            signature_defs: Some(out.create_vector(&signatures)),
        };
        let root = wire::Model::create(out, &fields);
        // The root's offset and the identifier are still to come.
        writer.align_before(8);
        wire::finish_model_buffer(&mut writer.out, root);
        Ok(writer.out.finished_data().to_vec())
    }
}

impl<'d, 'f> Writer<'d, 'f> {
    /// A flatbuffer grows backwards. Pads it so that it is aligned after `length` more bytes.
    fn align_before(&mut self, length: usize) {
        while !(self.out.unfinished_data().len() + length).is_multiple_of(ALIGNMENT) {
            self.out.push(0u8);
        }
    }

    fn buffer(&mut self, data: &[u8]) -> Result<u32> {
        if data.is_empty() {
            return Ok(0);
        } else if let Some(&number) = self.stored.get(&std::ptr::from_ref(data)) {
            return Ok(number);
        } else if (self.out.unfinished_data().len() + data.len()) as u64 > MAX_FILE_BYTES / 8 * 7 {
            return Err(Error::TooLarge("the file would be too large for a flatbuffer".into()));
        }
        self.align_before(data.len());
        let fields =
            wire::BufferArgs { data: Some(self.out.create_vector(data)), ..Default::default() };
        let number = self.buffers.len() as u32;
        self.buffers.push(wire::Buffer::create(&mut self.out, &fields));
        self.stored.insert(data, number);
        Ok(number)
    }

    /// A string that need not be UTF-8.
    fn text(&mut self, bytes: &[u8]) -> List<'f, u8> {
        Some(WIPOffset::new(self.out.create_byte_string(bytes).value()))
    }

    fn indices(&mut self, indices: &[usize]) -> List<'f, i32> {
        Some(self.out.create_vector_from_iter(indices.iter().map(|&index| index as i32)))
    }

    fn subgraph(&mut self, graph: &Subgraph<'d>) -> Result<WIPOffset<wire::SubGraph<'f>>> {
        let tensors: Vec<_> = graph.tensors.iter().map(|it| self.tensor(it)).try_collect()?;
        let operators = graph.operators.iter().map(|it| self.operator(it)).collect_vec();
        let fields = wire::SubGraphArgs {
            tensors: Some(self.out.create_vector(&tensors)),
            inputs: self.indices(&graph.inputs),
            outputs: self.indices(&graph.outputs),
            operators: Some(self.out.create_vector(&operators)),
            name: self.text(graph.name),
        };
        Ok(wire::SubGraph::create(&mut self.out, &fields))
    }

    fn tensor(&mut self, tensor: &Tensor<'_>) -> Result<WIPOffset<wire::Tensor<'f>>> {
        if tensor.is_partial {
            return Err(unsupported(format!(
                "the way in which {} is stored",
                quoted(tensor.name().as_bytes())
            )));
        }
        let quantization = (!tensor.scales.is_empty()).then(|| {
            let zero_points = tensor.zero_points.iter().map(|&it| wire::Long::new(it));
            let fields = wire::QuantizationParametersArgs {
                scale: Some(self.out.create_vector(&tensor.scales)),
                zero_point: Some(self.out.create_vector_from_iter(zero_points)),
                quantized_dimension: tensor.channel_axis,
                ..Default::default()
            };
            wire::QuantizationParameters::create(&mut self.out, &fields)
        });
        let fields = wire::TensorArgs {
            buffer: self.buffer(&tensor.data)?,
            shape: Some(self.out.create_vector(&tensor.shape)),
            type_: tensor.stored,
            name: tensor.name.as_ref().and_then(|name| self.text(name)),
            quantization,
            is_variable: tensor.is_variable,
            ..Default::default()
        };
        Ok(wire::Tensor::create(&mut self.out, &fields))
    }

    fn operator(&mut self, operator: &Operator<'d>) -> WIPOffset<wire::Operator<'f>> {
        let inputs = operator.inputs.iter().map(|input| input.map_or(-1, |index| index as i32));
        // Offsets are relative, so the little flatbuffer is as good inside this one.
        let options = operator.options.as_ref().map(|(_, bytes)| {
            self.align_before(bytes.len());
            let root = u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]);
            WIPOffset::new(self.out.create_vector(bytes).value() - 4 - root)
        });
        let (custom, next) = (operator.custom_options, self.codes.len() as u32);
        let fields = wire::OperatorArgs {
            opcode_index: *self.codes.entry(operator.code).or_insert(next),
            inputs: Some(self.out.create_vector_from_iter(inputs)),
            outputs: self.indices(&operator.outputs),
            builtin_options_type: wire::BuiltinOptions(
                operator.options.as_ref().map_or(0, |it| it.0),
            ),
            builtin_options: options,
            custom_options: (!custom.is_empty()).then(|| self.out.create_vector(custom)),
            intermediates: match &operator.intermediates[..] {
                [] => None,
                some => self.indices(some),
            },
            ..Default::default()
        };
        wire::Operator::create(&mut self.out, &fields)
    }

    fn code(&mut self, code: Code<'_>) -> WIPOffset<wire::OperatorCode<'f>> {
        let is_custom = code.builtin == BuiltinOperator::CUSTOM;
        let fields = wire::OperatorCodeArgs {
            deprecated_builtin_code: code.builtin.0.min(i8::MAX.into()) as i8,
            custom_code: is_custom.then(|| self.out.create_string(code.custom)),
            version: code.version,
            builtin_code: code.builtin,
        };
        wire::OperatorCode::create(&mut self.out, &fields)
    }

    fn signature(&mut self, signature: &Signature<'_>) -> WIPOffset<wire::SignatureDef<'f>> {
        let fields = wire::SignatureDefArgs {
            inputs: self.ports(&signature.ports[0]),
            outputs: self.ports(&signature.ports[1]),
            signature_key: Some(self.out.create_string(signature.key)),
            subgraph_index: signature.subgraph as u32,
        };
        wire::SignatureDef::create(&mut self.out, &fields)
    }

    fn ports(
        &mut self,
        ports: &[(&[u8], usize)],
    ) -> List<'f, ForwardsUOffset<wire::TensorMap<'f>>> {
        let map = |&(name, tensor): &(&[u8], usize)| {
            let fields = wire::TensorMapArgs { name: self.text(name), tensor_index: tensor as u32 };
            wire::TensorMap::create(&mut self.out, &fields)
        };
        let maps = ports.iter().map(map).collect_vec();
        Some(self.out.create_vector(&maps))
    }
}
