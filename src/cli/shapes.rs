//! The flags that choose what to load of a model: its shapes, its signature and its outputs.

use tosa_u55::{Model, Shapes};

use super::Failure;
use super::io::Input;

#[derive(clap::Args)]
pub(super) struct ShapeArgs {
    /// Set the dynamic batch of every input, and infer the other shapes from it
    #[arg(long, value_name = "N", value_parser = dimension, allow_negative_numbers = true)]
    batch: Option<u32>,

    /// Set the whole shape of one input, as in image=1x49x10x1; repeat for each input
    #[arg(long, value_name = "NAME=DIMS", value_parser = named_shape)]
    input_shape: Vec<(String, Vec<u32>)>,

    /// The signature to take from a .tflite file [default: its only one, or serving_default]
    #[arg(long, value_name = "NAME")]
    signature: Option<String>,

    /// End the model at these tensors; a .tflite file's may also be given by number
    #[arg(long = "outputs", value_name = "NAME,...", value_delimiter = ',')]
    ends: Vec<String>,
}

impl ShapeArgs {
    fn shapes(&self) -> Shapes {
        let shapes = self.batch.into_iter().fold(Shapes::default(), Shapes::batch);
        self.input_shape.iter().fold(shapes, |shapes, (name, dims)| shapes.input(name, &dims[..]))
    }

    /// The model in `input`, with its shapes pinned.
    pub(super) fn model<'a>(&self, input: &'a Input) -> Result<Model<'a>, Failure> {
        let mut loader = input.source.loader().shapes(self.shapes());
        if let Some(name) = &self.signature {
            loader = loader.signature(name);
        }
        let loader = self.ends.iter().fold(loader, |loader, name| loader.output(name));
        Ok(loader.model().map_err(|error| format!("{}: {error}", input.label))?)
    }
}

fn dimension(text: &str) -> Result<u32, String> {
    match text.trim().parse::<i32>() {
        Ok(size @ 1..) => Ok(size.unsigned_abs()),
        _ => Err(format!("{text:?} is not a size from 1 to {}", i32::MAX)),
    }
}

/// Also takes the dimensions as `inspect` prints them: `[1,49,10,1]`.
fn named_shape(text: &str) -> Result<(String, Vec<u32>), String> {
    let (name, dims) = text.rsplit_once('=').ok_or("expected NAME=DIMS, as in image=1x49x10x1")?;
    let dims = dims.trim().trim_matches(['[', ']']).split_terminator(['x', 'X', ',']);
    Ok((name.to_owned(), dims.map(dimension).collect::<Result<_, _>>()?))
}
