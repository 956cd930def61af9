//! A compiled model as a board loads it: anyone's `_vela.tflite`, or an image of ours, `NAME.bin`.
//!
//! ```no_run
//! use tosa_u55::binary::Binary;
//! use tosa_u55::{Source, verify};
//!
//! let (source, compiled) = (Source::open("kws.tflite")?, Source::open("kws_vela.tflite")?);
//! let binary = Binary::open(compiled.bytes())?.ok_or("this is a model")?;
//! println!("an arena of {} bytes", binary.arena);
//! println!("{}", binary.verify(&source.model()?, &verify::Options::default(), |_| {}));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod image;
mod play;
mod tflite;

use itertools::Itertools;
pub use play::Player;

use crate::Error;
use crate::format::identify::not_tosa;
use crate::isa::{Accelerator, Board};
use crate::program::{Port, Program};
use crate::sim::Stream;
use crate::sim::time::{Cause, Timing};
use crate::tflite::document::Document;

/// What is in such a file.
#[non_exhaustive]
pub struct Binary {
    /// Who loads it.
    pub form: Form,
    /// The bytes that its tensors take: of TFLite Micro's arena, or of the scratch memory.
    pub arena: u64,
    /// The bytes that it needs of an SRAM of the NPU's own.
    pub fast_scratch: u64,
    /// The calls of the NPU, in order. One in a branch or a loop is there once.
    pub calls: Vec<Call>,
    /// Each kind of operator, `ethos-u` among them, with how often it occurs. A resolver has to
    /// hold them all. An image has only `CPU kernel`.
    pub operators: Vec<(String, usize)>,
    /// Why the driver or TFLite Micro would refuse it on any board.
    defects: Vec<String>,
    /// Why it cannot be played here, though a board may run it.
    obstacle: Option<String>,
    program: Program,
}

/// The formats of a [`Binary`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Form {
    /// A `.tflite` file with `ethos-u` operators, for TFLite Micro.
    Tflite,
    /// `NAME.bin`, for the loader that was written with it.
    Image,
}

/// One call of the driver.
#[non_exhaustive]
pub struct Call {
    /// Its commands.
    pub stream: Stream,
    /// The bytes of those.
    pub command_bytes: u64,
    /// The bytes of its weights, its scratch and its fast scratch.
    pub sizes: [u64; 3],
    /// The tensors that it reads and those that it writes, if the file says. State is not among them.
    ports: [Vec<Port>; 2],
}

impl Binary {
    /// Reads a file by its content. `None` for one of neither form, such as a model.
    pub fn open(bytes: &[u8]) -> Result<Option<Self>, Error> {
        if image::is_image(bytes) {
            return image::read(bytes).map(Some);
        }
        Document::is_compiled(bytes).then(|| Self::of_tflite(bytes)).transpose()
    }

    /// It need not call the NPU.
    pub(crate) fn of_tflite(bytes: &[u8]) -> Result<Self, Error> {
        tflite::read(&Document::read(bytes)?, bytes.len())
    }

    fn new(form: Form) -> Self {
        let (calls, operators, defects, obstacle, program) = Default::default();
        Self { form, arena: 0, fast_scratch: 0, calls, operators, defects, obstacle, program }
    }

    /// The NPU that it was built for, unless it calls none.
    pub fn accelerator(&self) -> Option<Accelerator> {
        self.calls.first().map(|call| call.stream.accelerator())
    }

    /// In the model's order. A tensor that TFLite Micro places itself has an offset past the arena.
    pub fn inputs(&self) -> &[Port] {
        &self.program.inputs
    }

    /// The same for the outputs.
    pub fn outputs(&self) -> &[Port] {
        &self.program.outputs
    }

    /// The estimate for each call on `board`.
    pub fn time(&self, board: &Board) -> Vec<Timing> {
        self.calls.iter().map(|call| call.stream.time(board)).collect()
    }

    /// The cycles of all the calls on `board` that go on each cause, most first.
    pub fn causes(&self, board: &Board) -> Vec<(Cause, u64)> {
        let spans = self.time(board).into_iter().flat_map(|timing| timing.spans).collect();
        Timing { spans, ..Timing::default() }.causes()
    }

    /// What is wrong with it on any board, whatever its input. One line each.
    pub fn violations(&self) -> Vec<String> {
        let of_calls = self.calls.iter().enumerate().flat_map(|(number, call)| {
            let broken = call.stream.check(call.sizes).into_iter();
            broken.map(move |violation| format!("in call {number}, {violation}"))
        });
        self.defects.iter().cloned().chain(of_calls).collect()
    }

    /// Why an invocation would fail on `board`. One line each.
    pub fn misfits(&self, board: &Board) -> Vec<String> {
        let (theirs, fast) = (board.accelerator, self.fast_scratch);
        let built_for = self.calls.iter().map(|call| call.stream.accelerator()).dedup();
        let other_npu =
            |ours| format!("it was built for an {ours}, so the driver of an {theirs} refuses it");
        let mut misfits = built_for.filter(|&ours| ours != theirs).map(other_npu).collect_vec();
        let (what, needed) = match board.has_dedicated_sram() {
            true => ("fast scratch", fast),
            false => ("arena", self.arena),
        };
        if let Some(size) = board.arena_cache_size.filter(|&size| size < needed) {
            misfits.push(format!("its {what} takes {needed} bytes of SRAM, and there are {size}"));
        }
        if fast > 0 && !board.has_dedicated_sram() {
            let mode = &board.mode;
            misfits.push(format!(
                "it needs {fast} bytes of an SRAM of the NPU's own, and {mode} has none"
            ));
        }
        misfits
    }
}

fn damaged(what: impl std::fmt::Display) -> Error {
    not_tosa(format!("the file is damaged: {what}"), "copy or compile it again")
}

fn decode(payload: &[u8]) -> Result<Stream, Error> {
    let remedy = "compile the model for an Ethos-U55 or U65 and the core driver";
    Stream::decode(payload).map_err(|error| not_tosa(error.to_string(), remedy))
}

/// How much may be unpacked from a file, whose steps can all name the same bytes.
struct Allowance(u64);

impl Allowance {
    fn for_file(length: usize) -> Self {
        Self(4 * length as u64 + (64 << 20))
    }

    fn spend(&mut self, bytes: u64) -> Result<(), Error> {
        let too_much = "the file unpacks to far more than it holds, because its data is shared";
        self.0 = self.0.checked_sub(bytes).ok_or_else(|| Error::TooLarge(too_much.into()))?;
        Ok(())
    }
}
