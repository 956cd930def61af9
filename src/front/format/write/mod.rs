//! IR to bytes.
//!
//! A file has three parts: the graph, the tensors and shapes, and the constants. The first two are
//! built side by side, each as a flatbuffer of its own. The constants never pass through a builder:
//! they are streamed, 8-byte aligned, from wherever they are borrowed. A field that leads to a later
//! part is built with a placeholder, and redirected once the sizes are known.

mod graph;
mod values;
mod writer;

use std::io::{self, Write};

use super::MAX_FILE_BYTES;
use super::generated::tosa as wire;
use crate::ir::Model;
use crate::{Error, parallel};
use writer::Tables;

/// A model ready to be written out.
pub(crate) struct Encoded<'m> {
    tables: [Tables; 2],
    constants: Vec<&'m [u8]>,
    len: usize,
}

/// Where the length of a vector goes so that its elements, after it, are 8-byte aligned.
fn vector_start(at: usize) -> usize {
    (at + 4).next_multiple_of(8) - 4
}

/// A write that meets a page fault in mapped bytes goes on in small pages on Linux, at half the speed.
fn page_in(bytes: &[u8]) {
    std::hint::black_box(bytes.iter().step_by(4096).max());
}

fn too_large() -> Error {
    Error::TooLarge("the model would be larger than the 2 GiB that a .tosa file can hold".into())
}

impl<'m> Encoded<'m> {
    pub(crate) fn of(model: &'m Model<'_>) -> Result<Self, Error> {
        let operators = model.operator_count();
        let (graph, values) =
            parallel::join(operators, || graph::build(model), || values::build(model));
        let (mut graph, list_fields) = graph?;
        let values::Values { tables: mut values, lists, constants } = values?;
        let values_start = graph.bytes().len();
        for (field, list) in list_fields.into_iter().zip(lists) {
            graph.redirect(field, values_start + values.position(list));
        }
        let mut len = values_start + values.bytes().len();
        for &(field, bytes) in &constants {
            values.redirect(field, vector_start(len) - values_start);
            len = vector_start(len) + 4 + bytes.len();
        }
        if len as u64 >= MAX_FILE_BYTES {
            return Err(too_large());
        }
        let constants = constants.into_iter().map(|(_, bytes)| bytes).collect();
        Ok(Self { tables: [graph, values], constants, len })
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut at = 0;
        for tables in &self.tables {
            out.write_all(tables.bytes())?;
            at += tables.bytes().len();
        }
        for bytes in &self.constants {
            out.write_all(&[0; 8][..vector_start(at) - at])?;
            out.write_all(&(bytes.len() as u32).to_le_bytes())?;
            page_in(bytes);
            out.write_all(bytes)?;
            at = vector_start(at) + 4 + bytes.len();
        }
        Ok(())
    }
}
