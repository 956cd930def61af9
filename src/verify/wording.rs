//! How outcomes read. A line that says "verified" also says what was compared.

use std::fmt;

use super::outcome::{Cause, Coverage, Culprit, Difference, Mismatch, Outcome, Subject};
use crate::diag::Origin;

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Equal(coverage) => write!(f, "verified: {coverage}"),
            Self::Mismatch(mismatch) => write!(f, "mismatch: {mismatch}"),
            Self::NotVerified(obstacle) => write!(f, "not verified: {obstacle}"),
        }
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.subject {
            Subject::Model => "equal",
            Subject::Stream => "the command stream, on our simulator of the NPU, equals the model",
            Subject::Mixed => {
                "the plan of CPU kernels and command streams, on our simulator of the NPU, equals \
                 the model"
            }
            Subject::Cpu => "the plan of CPU kernels equals the model",
        })?;
        if self.deviation.is_some() {
            f.write_str(" within the tolerance")?;
        }
        let (count, plural) = (self.compared, if self.compared == 1 { "" } else { "s" });
        match (self.exhaustive, self.stateful) {
            (true, _) => write!(f, " on every possible input, in {count} run{plural}")?,
            (_, true) => write!(f, " on {count} input{plural}, with the state carried on")?,
            _ => write!(f, " on {count} input{plural}")?,
        }
        if self.floats && self.subject != Subject::Model {
            write!(f, ", floats within TOSA's tolerance")?;
        }
        if let count @ 1.. = self.discarded {
            write!(f, "; discarded {count} on which {} has no result", self.subject.names()[0])?;
        }
        match (&self.deviation, self.inner_difference.as_ref().filter(|_| !self.exhaustive)) {
            (Some(deviation), _) => write!(f, "\n{deviation}"),
            (_, Some(name)) => write!(f, "; the inner tensor {name:?} differs, but no output did"),
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.inference > 1 {
            write!(f, "in inference {}, ", self.inference)?;
        } else if let Some(frame) = self.frame {
            write!(f, "in frame {frame}, ")?;
        }
        match &self.cause {
            Cause::Values { output, first } if output.tensor == first.tensor => {
                write!(f, "the output {}", output.describe(self.subject))?;
            }
            Cause::Values { output, first } => write!(f, "{first}\nand so the output {output}")?,
            Cause::Undefined(fault) => write!(f, "BEFORE is defined but AFTER is not: {fault}")?,
            Cause::Fault(fault) => write!(f, "{fault}")?,
        }
        if let Some(culprit) = self.culprit.as_ref().filter(|_| self.subject != Subject::Model) {
            write!(f, "; the first operator that goes wrong is {culprit}")?;
        }
        self.deviation.iter().try_for_each(|deviation| write!(f, "\n{deviation}"))
    }
}

impl fmt::Display for Culprit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} computing {:?}", self.operator, self.tensor)?;
        match &self.origin {
            Some(Origin { file: Some(file), line: Some(line), .. }) => {
                write!(f, " ({}:{line})", file.escape_debug())
            }
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(Subject::Model))
    }
}

impl Difference {
    fn describe(&self, subject: Subject) -> String {
        let (Self { tensor, index, before, after }, [first, second]) = (self, subject.names());
        format!("{tensor:?} at {index:?} is {before} in {first} and {after} in {second}")
    }
}
