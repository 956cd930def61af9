//! Loading and saving a model in any of its forms.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;

use crate::files::{Outputs, write_atomically};
use crate::format::file::Source;
use crate::format::identify::{Content, identify, is_tflite, require_version_1};
use crate::format::read::read;
use crate::format::write::Encoded;
use crate::{Error, Model, text, tflite};

impl Source {
    /// Parses the model; see [`Model::from_bytes`].
    pub fn model(&self) -> Result<Model<'_>, Error> {
        Model::from_bytes(self.bytes())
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
        if is_tflite(bytes) {
            return tflite::read(bytes);
        }
        match identify(bytes)? {
            Content::Flatbuffer => read(bytes),
            Content::Text(text) => Self::from_text(text),
        }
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
