//! Vela's raw output as something that takes and gives tensors.

use byteorder::{ByteOrder, LittleEndian};
use tosa_u55::DType;
use tosa_u55::interp::{Scalar, Tensor};
use tosa_u55::sim::{Archive, FeatureMap, Memory, Operation, Slot, Space, Stream};

use crate::cli::Failure;
use crate::cli::io::Input;
use crate::cli::npy::Port;

/// An `.npz` file with its payload decoded.
pub(in crate::cli) struct Compiled {
    pub archive: Archive,
    pub stream: Stream,
}

/// The memory of a board, which keeps the variables from one inference to the next.
pub(super) struct Board<'c> {
    compiled: &'c Compiled,
    outputs: Vec<Port>,
    scratch: Memory,
    fast_scratch: Memory,
}

impl Compiled {
    pub(in crate::cli) fn read(input: &Input) -> Result<Self, Failure> {
        let read = || -> Result<Self, Failure> {
            let archive = Archive::from_bytes(input.source.bytes())?;
            Ok(Self { stream: Stream::decode(&archive.payload)?, archive })
        };
        read().map_err(|error| format!("{}: {error}", input.label).into())
    }

    pub(in crate::cli) fn inputs(&self) -> Vec<Port> {
        ports(&self.archive.inputs, self.stream.operations().iter().flat_map(Operation::ifms))
    }

    pub(in crate::cli) fn outputs(&self) -> Vec<Port> {
        ports(&self.archive.outputs, self.stream.operations().iter().rev().flat_map(Operation::ofm))
    }

    /// Variables start as zeros, since the file holds no other value for them.
    pub(super) fn power_on(&self) -> Board<'_> {
        let mut scratch = Memory::junk(self.archive.scratch_size);
        self.archive.variables.iter().for_each(|slot| scratch.overwrite(slot.range()).fill(0));
        let fast_scratch = Memory::junk(self.archive.fast_scratch_size);
        Board { compiled: self, outputs: self.outputs(), scratch, fast_scratch }
    }
}

/// The file does not say which ports are unsigned, so the first of `maps` to touch each decides.
fn ports<'m>(slots: &[Slot], maps: impl Iterator<Item = &'m FeatureMap>) -> Vec<Port> {
    let maps: Vec<_> = maps.filter(|map| map.space == Space::Scratch).collect();
    let port = |(position, slot): (usize, &Slot)| {
        let first = maps.iter().find(|map| slot.range().contains(&(map.address() as u64)));
        let (dtype, may_be_unsigned) = match slot.element_size {
            1 => (DType::I8, true),
            2 => (DType::I16, true),
            3 | 4 => (DType::I32, false),
            _ => (DType::I64, false),
        };
        let shape = slot.shape.iter().map(|&extent| extent as usize);
        let unsigned = may_be_unsigned && first.is_some_and(|map| !map.element.signed);
        Port { name: None, position, dtype, shape: shape.collect(), unsigned, quantization: None }
    };
    slots.iter().enumerate().map(port).collect()
}

impl Board<'_> {
    pub(super) fn infer(
        &mut self,
        inputs: &[Tensor],
        progress: &mut dyn FnMut(f64),
    ) -> Result<Vec<Tensor>, Failure> {
        let Compiled { archive, stream } = self.compiled;
        for (slot, tensor) in archive.inputs.iter().zip(inputs) {
            let cells = self.scratch.overwrite(slot.range()).chunks_mut(slot.element_size as usize);
            for (cell, element) in cells.zip(tensor.elements()) {
                if let Scalar::Int(value) = element {
                    cell.copy_from_slice(&value.to_le_bytes()[..cell.len()]);
                }
            }
        }
        let (total, mut done) = (stream.work().max(1) as f64, 0.0);
        let (scratch, fast_scratch) = (self.scratch.whole(), self.fast_scratch.whole());
        stream.play_watched(&archive.weights, scratch, fast_scratch, &mut |written| {
            done += stream.operations()[written.operation].work() as f64;
            progress(done / total);
        })?;
        let output = |(slot, port): (&Slot, &Port)| {
            let bytes = self.scratch.read(slot.range());
            let bytes =
                bytes.ok_or(format!("the stream does not write all of the output {port}"))?;
            let cells = bytes.chunks(slot.element_size as usize);
            let values = cells.map(|cell| LittleEndian::read_int(cell, cell.len()));
            Ok(Tensor::from_ints(port.dtype, &port.shape, values)?)
        };
        archive.outputs.iter().zip(&self.outputs).map(output).collect()
    }
}
