//! What the author of the firmware has to do about the generated files, or could gain.

use itertools::Itertools;

use super::{Output, supplied};
use crate::firmware::{Compiled, Error};
use crate::ir::DType;
use crate::program::{Place, Port, Step};

impl Compiled {
    /// Remarks on what [`write`](Self::write) writes, one line each: a section that has to be in
    /// SRAM, the functions that the firmware has to supply, and float ports that cost much.
    pub fn advice(&self, output: &Output) -> Result<Vec<String>, Error> {
        let (names, mut lines) = (output.names(self.has_weights_in_sram())?, Vec::new());
        if self.has_weights_in_sram() {
            let section = &names.weights_section;
            lines.push(format!("the linker has to put the weights' section, {section}, in SRAM"));
        }
        for call in supplied::calls(self).iter().unique_by(|call| &call.operator.name) {
            let (name, function) = (&call.operator.name, supplied::function(&names, call.operator));
            lines.push(format!(
                "the firmware has to supply {function} for the operator {name:?}, which is neither \
                 verified nor counted in the cycles"
            ));
        }
        let converting = self.cycles_at_float_ports();
        if converting > self.cycles / 10 {
            lines.push(format!(
                "converting the float ports takes {}% of a run; --integer-io makes them integers",
                (100 * converting / self.cycles.max(1)).min(100)
            ));
        }
        Ok(lines)
    }

    fn cycles_at_float_ports(&self) -> u64 {
        let is_at = |ports: &[Port], place: Place| {
            ports
                .iter()
                .any(|port| port.dtype == DType::F32 && Place::Scratch(port.offset) == place)
        };
        let steps = self.program.run.iter().filter_map(|step| match step {
            Step::Cpu(call) if call.kernel.converts_floats() => {
                let is_at_port = is_at(self.inputs(), call.operands[0])
                    || is_at(self.outputs(), Place::Scratch(call.results[0]));
                is_at_port.then(|| call.kernel.cycles(false))
            }
            _ => None,
        });
        steps.sum()
    }
}
