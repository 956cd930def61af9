//! What a caller can ask of a rewrite.

use std::sync::Arc;

use crate::check;
use crate::target::backend::{AnyBackend, Backend};
use crate::target::{Npu, Target};

/// What to rewrite for, and how far to go. By default casts are tidied, and whatever Vela would
/// get wrong is cured.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// The check that the result has to pass. Its `strict` never changes the result.
    pub check: check::Options,
    /// Replace what the NPU lacks by operators it has, bit for bit. Bool ports become int8, and
    /// int64 ports int32.
    pub emulate: bool,
    /// Cut the float quantize and dequantize steps off the ports.
    pub integer_io: bool,
    /// Make exact changes that lower Vela's cycle estimate.
    pub optimize: bool,
    /// Interpret the result and the original on the same inputs, and reject it unless they agree.
    pub verify: bool,
    /// How far a repair may expand an operator.
    pub budget: Budget,
    /// Whether the caller has checked that the model is sound, which spares checking it again.
    pub(crate) is_sound: bool,
}

/// How far the repair of one operator may expand.
///
/// All the repairs of a model together may take 50 times the operators and 16 times the bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Budget {
    /// Operators emitted, counting those that later prove unnecessary.
    pub operators: u64,
    /// Bytes of new constants, and of any intermediate tensor that outgrows the operands.
    pub bytes: u64,
}

impl Default for Budget {
    fn default() -> Self {
        Self { operators: 20_000, bytes: 64 << 20 }
    }
}

impl Options {
    /// Emulation for `backend` in place of Vela, of models that are known to be sound.
    pub(crate) fn for_backend(backend: Arc<dyn Backend>) -> Self {
        let target = Target::Npu(Npu::new(backend.accelerator()));
        let check =
            check::Options { backend: Some(AnyBackend(backend)), ..check::Options::new(target) };
        Self { check, emulate: true, is_sound: true, ..Self::default() }
    }

    /// The check with warnings left as warnings.
    pub(super) fn lenient_check(&self) -> check::Options {
        check::Options { strict: false, ..self.check.clone() }
    }

    /// Whether emulation is asked for and has anything to do.
    pub(super) fn emulates(&self) -> bool {
        self.emulate && self.check.target.npu().is_some()
    }

    /// The faults of Vela's that are to be left uncured.
    pub(crate) fn allowed_codes(&self) -> Vec<&'static str> {
        self.check.allow.iter().map(|rule| rule.code).collect()
    }
}
