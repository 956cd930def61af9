//! Says what a file is, and for a wrong one what to do about it.

use flatbuffers::{ErrorTraceDetail, InvalidFlatbuffer};

use super::{FILE_TOO_LARGE, MAX_FILE_BYTES};
use crate::Error;
use crate::ir::Version;

const EXPORT_AGAIN: &str = "export the model again for TOSA 1.0";
const SERIALIZE_MLIR: &str = "serialize TOSA-dialect MLIR with `tosa-translate --serialize`";

/// The two forms that a model is stored in.
pub(crate) enum Content<'a> {
    Flatbuffer,
    Text(&'a str),
}

pub(crate) fn not_tosa(what: impl Into<String>, remedy: &'static str) -> Error {
    Error::NotTosa { what: what.into(), remedy }
}

/// Whether the bytes carry the identifier of TensorFlow Lite, and are few enough to be read.
pub(crate) fn is_tflite(bytes: &[u8]) -> bool {
    matches!(bytes, [_, _, _, 0..b'\t', b'T', b'F', b'L', b'3', ..])
        && bytes.len() as u64 <= MAX_FILE_BYTES
}

/// Goes by content alone, since files get any extension.
pub(crate) fn identify(bytes: &[u8]) -> Result<Content<'_>, Error> {
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(Error::TooLarge(FILE_TOO_LARGE.into()));
    }
    let (what, remedy) = match bytes {
        // The root offset's top byte tells an identifier from a comment that mentions TOSA.
        [_, _, _, 0..b'\t', b'T', b'O', b'S', b'A', ..] => return Ok(Content::Flatbuffer),
        [] => ("the file is empty", "check the step that wrote it"),
        [_, _, _, 0, b'E', b'T', b'0'..=b'9', b'0'..=b'9', ..] => (
            "this is an ExecuTorch program (.pte)",
            "have the export keep its .tosa files, with the compile spec's \
             `dump_intermediate_artifacts_to`",
        ),
        // A protocol buffer that starts with `ir_version`, and then one of a model's other fields.
        [8, 3..=32, 0x12 | 0x1a | 0x22 | 0x28 | 0x32 | 0x3a | 0x42, ..] => (
            "this is an ONNX model",
            "convert it to a quantized .tflite (with onnx2tf, say) and give that, or export the \
             PyTorch model with ExecuTorch (docs/models.md)",
        ),
        [b'M', b'L', 0xef, b'R', ..] => ("this is MLIR bytecode", SERIALIZE_MLIR),
        [b'P', b'K', 3, 4, ..] | [0x1f, 0x8b, ..] => {
            ("this is an archive", "give the .tosa file itself, not a zip, gzip or Vela's .npz")
        }
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => ("this is UTF-16 text", "save it as UTF-8"),
        _ => match std::str::from_utf8(bytes) {
            Ok(text) if !text.contains('\0') => return identify_text(text),
            _ if bytes.len() < 8 => ("the file is truncated", "copy or export it again"),
            Ok(text) if text.chars().take(64).all(|c| !c.is_control() || c.is_whitespace()) => {
                ("this is text with NUL bytes in it", "save it again as plain UTF-8")
            }
            _ if !bytes.contains(&0) => ("this is not UTF-8 text", "save it as UTF-8"),
            _ => (
                "the file has no TOSA identifier, so it is another format or a TOSA file from \
                 before 2022",
                EXPORT_AGAIN,
            ),
        },
    };
    Err(not_tosa(what, remedy))
}

fn identify_text(text: &str) -> Result<Content<'_>, Error> {
    let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']);
    let mut statements = lines.map(str::trim).filter(|it| !it.starts_with('#'));
    let first = statements.find(|it| !it.is_empty()).unwrap_or_default();
    let starts = |prefixes: &[&str]| prefixes.iter().any(|it| first.starts_with(it));
    let (what, remedy) = if first.is_empty() {
        ("the file holds only blank lines and comments", "check the step that wrote it")
    } else if starts(&["version https://git-lfs"]) {
        ("this is a Git LFS pointer, not the model it stands for", "run `git lfs pull`")
    } else if starts(&["{", "["]) {
        ("this is JSON", "turn a JSON dump into a .tosa file with `flatc --binary tosa.fbs FILE`")
    } else if starts(&["module", "func.func", "\"builtin.module", "//"]) {
        ("this is MLIR text", SERIALIZE_MLIR)
    } else {
        return Ok(Content::Text(text));
    };
    Err(not_tosa(what, remedy))
}

pub(crate) fn require_version_1(version: Version) -> Result<(), Error> {
    let remedy = match version.major {
        1 => return Ok(()),
        2.. => "this tosa-u55 reads TOSA 1.x only, so export for TOSA 1.0",
        _ => "Vela 4.4 and later need TOSA 1.0, as tosa-u55 does, so export the model again",
    };
    Err(not_tosa(format!("this is a TOSA {version} model"), remedy))
}

/// The drafts that came before TOSA 1.0 share this stamp, but number their operators differently.
pub(super) fn may_be_early_draft(version: Version) -> bool {
    version == Version { draft: true, ..Version::default() }
}

pub(super) fn early_draft() -> Error {
    let what = "the file is stamped TOSA 1.0.0 but has an old draft layout, which Vela cannot read";
    not_tosa(what, "export the model again with current tools")
}

/// Explains why the verifier refused a file of `len` bytes.
pub(crate) fn damaged(error: &InvalidFlatbuffer, version: Option<Version>, len: usize) -> Error {
    use InvalidFlatbuffer::*;
    let draft = version.is_some_and(may_be_early_draft);
    let in_attribute = |detail: &_| matches!(detail, ErrorTraceDetail::UnionVariant { .. });
    let what = match error {
        TooManyTables | ApparentSizeTooLarge | DepthLimitReached => return too_much_sharing(),
        InconsistentUnion { .. } if draft => return early_draft(),
        Unaligned { error_trace, .. } | RangeOutOfBounds { error_trace, .. }
            if draft && error_trace.as_ref().iter().any(in_attribute) =>
        {
            return early_draft();
        }
        RangeOutOfBounds { .. } | SignedOffsetOutOfBounds { .. } | MissingNullTerminator { .. } => {
            format!("the file is truncated or damaged: it points outside its {len} bytes")
        }
        other => {
            let reason = other.to_string();
            let reason = reason.lines().next().unwrap_or_default();
            format!("the file is damaged: {}", reason.trim_end_matches('.'))
        }
    };
    not_tosa(what, "copy or export it again")
}

pub(super) fn too_much_sharing() -> Error {
    Error::TooLarge(
        "the file unpacks to far more than it holds, because its tables, names or data are \
         shared many times over, or it has more than 10 million tables"
            .into(),
    )
}
