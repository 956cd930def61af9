//! Loading and saving a model in any of its forms.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;

use itertools::Itertools;

use crate::files::{Outputs, write_atomically};
use crate::format::file::Source;
use crate::format::identify::{Content, identify, is_tflite, require_version_1};
use crate::format::read::read;
use crate::format::write::Encoded;
use crate::ir::Value;
use crate::tflite::Selection;
use crate::{Error, Model, Shapes, edit, text, tflite};

/// A model's bytes, and the choice of what to load from them.
#[derive(Clone)]
#[must_use]
pub struct Loader<'a> {
    bytes: &'a [u8],
    selection: Selection,
}

impl<'a> Loader<'a> {
    /// For the bytes of a model in any form. So far it is [`Model::from_bytes`].
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, selection: Selection::default() }
    }

    /// Sets the dynamic dimensions. A `.tflite` file needs each of them but the batch.
    pub fn shapes(mut self, shapes: Shapes) -> Self {
        self.selection.shapes = shapes;
        self
    }

    /// Chooses among the signatures of a `.tflite` file. A TOSA model has no choice.
    pub fn signature(mut self, name: impl Into<String>) -> Self {
        self.selection.signature = Some(name.into());
        self
    }

    /// Adds a tensor at which the model is to end, in place of its own outputs. A tensor of a
    /// `.tflite` file can also be given by its number.
    pub fn output(mut self, name: impl Into<String>) -> Self {
        self.selection.outputs.push(name.into());
        self
    }

    /// Loads the model.
    pub fn model(&self) -> Result<Model<'a>, Error> {
        if is_tflite(self.bytes) {
            return tflite::read(self.bytes, &self.selection);
        }
        let mut model = match identify(self.bytes)? {
            Content::Flatbuffer => read(self.bytes)?,
            Content::Text(text) => Model::from_text(text)?,
        };
        if !self.selection.outputs.is_empty() {
            model.end_at(&self.selection.outputs)?;
        }
        model.pin_shapes(&self.selection.shapes).map_err(|it| Error::Choice(it.to_string()))?;
        Ok(model)
    }
}

impl Source {
    /// Parses the model; see [`Model::from_bytes`].
    pub fn model(&self) -> Result<Model<'_>, Error> {
        Model::from_bytes(self.bytes())
    }

    /// For a model that takes a choice of shapes, signature or outputs.
    pub fn loader(&self) -> Loader<'_> {
        Loader::new(self.bytes())
    }

    /// Whether the bytes are the text form rather than a flatbuffer.
    pub fn is_text(&self) -> bool {
        matches!(identify(self.bytes()), Ok(Content::Text(_)))
    }
}

impl<'a> Model<'a> {
    /// Loads a `.tosa` flatbuffer or the text form, or lowers a `.tflite` file. For any other
    /// file, the error says what it is.
    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self, Error> {
        Loader::new(bytes).model()
    }

    fn end_at(&mut self, names: &[String]) -> Result<(), Error> {
        let unknown = |name: &str| Error::Choice(format!("no tensor is named {name:?}"));
        let main = self.main_id().ok_or_else(|| unknown(&names[0]))?;
        let block = &mut self[main];
        let find = |name: &String| {
            let is_it = |value: &Value<'_>| value.name == *name && !value.is_variable();
            block.value_ids().find(|&id| is_it(&block[id])).ok_or_else(|| unknown(name))
        };
        block.outputs = names.iter().unique().map(find).collect::<Result<_, _>>()?;
        edit::tidy(block);
        Ok(())
    }

    /// Where the lowering of a `.tflite` file differs from LiteRT's reference kernels, a line each.
    pub fn caveats(&self) -> &[String] {
        &self.import.caveats
    }

    /// Parses the text form.
    pub fn from_text(text: &'a str) -> Result<Self, Error> {
        let model = text::parse(text)?;
        require_version_1(model.version)?;
        Ok(model)
    }

    /// The model as a `.tosa` flatbuffer. Equal models give equal bytes.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        let encoded = self.encode()?;
        let mut bytes = Vec::with_capacity(encoded.len());
        encoded
            .write_to(&mut bytes)
            .map_err(|error: io::Error| Error::TooLarge(error.to_string()))?;
        Ok(bytes)
    }

    /// The model in the text form, with nothing lost.
    pub fn to_text(&self) -> Result<String, Error> {
        Ok(self.display_text()?.to_string())
    }

    /// What [`to_text`](Self::to_text) gives, for writing out without holding it in memory.
    pub fn display_text(&self) -> Result<impl Display, Error> {
        self.require_carried()?;
        Ok(text::Listing(self, text::Style::Lossless))
    }

    /// The model in the text form for reading: long constants are cut short, locations left out.
    pub fn to_brief_text(&self) -> String {
        text::Listing(self, text::Style::Brief).to_string()
    }

    /// Writes a `.tosa` file atomically. `path` may be the file that the model was loaded from.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let encoded = self.encode()?;
        write_atomically(path, |out: &mut dyn Write| encoded.write_to(out))
    }

    /// Adds a `.tosa` file to a set of outputs.
    pub fn add_to(&self, outputs: &mut Outputs, path: impl AsRef<Path>) -> Result<(), Error> {
        let encoded = self.encode()?;
        outputs.add_sized(path.as_ref(), encoded.len() as u64, |out| encoded.write_to(out))
    }

    fn encode(&self) -> Result<Encoded<'_>, Error> {
        self.require_carried()?;
        Encoded::of(self)
    }

    fn require_carried(&self) -> Result<(), Error> {
        if self.uncarried.is_empty() {
            Ok(())
        } else {
            Err(Error::Lossy(self.uncarried.join(", ")))
        }
    }
}
