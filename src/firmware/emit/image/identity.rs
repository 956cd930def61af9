//! What an image and its loader have to agree on.

use std::io::{self, Write};

use sha2::{Digest, Sha256};

use crate::firmware::Compiled;
use crate::firmware::emit::element::Element;
use crate::firmware::emit::steps;
use crate::program::{Port, Program};
use crate::target::Family;

/// Of the format. Change it with any change of the layout.
pub(super) const VERSION: u32 = 1;

pub(super) struct Identity {
    /// 55 or 65 in the upper half, and the MACs in the lower.
    pub npu: u32,
    pub memory_mode: u32,
    /// Of the types and shapes of the inputs and outputs.
    pub ports: u32,
    /// Of the kernels, or 0 if there are none.
    pub code: u32,
}

impl Identity {
    pub fn of(model: &Compiled) -> io::Result<Self> {
        let (npu, program) = (model.accelerator(), &model.program);
        let family = match npu.family() {
            Family::U55 => 55,
            Family::U65 => 65,
        };
        let signature = |ports: &[Port]| -> Vec<_> {
            ports.iter().map(|port| (Element::of(port).code, port.shape.clone())).collect()
        };
        let ports = serde_json::to_vec(&[signature(&program.inputs), signature(&program.outputs)])?;
        let mut code = Vec::new();
        kernel_code(&mut code, program)?;
        Ok(Self {
            npu: family << 16 | npu.macs(),
            memory_mode: fingerprint(model.memory_mode.as_bytes()),
            ports: fingerprint(&ports),
            code: if steps::kernels(program).is_empty() { 0 } else { fingerprint(&code) },
        })
    }
}

/// Never 0.
fn fingerprint(bytes: &[u8]) -> u32 {
    let digest = Sha256::digest(bytes);
    u32::from_le_bytes([digest[0], digest[1], digest[2], digest[3]]).max(1)
}

/// The kernels, and `run_kernel`, which calls one by its number.
pub(super) fn kernel_code(out: &mut dyn Write, program: &Program) -> io::Result<()> {
    let library = steps::library(program);
    library.write_c(out)?;
    writeln!(
        out,
        "
static int run_kernel(uint32_t kernel, uint8_t *const memories[2], const uint32_t *places)
{{
    (void)memories;
    (void)places;
    switch (kernel)
    {{"
    )?;
    for (number, kernel) in steps::kernels(program).into_iter().enumerate() {
        let pointer = |index| format!("locate(memories, places[{index}])");
        let pointers: Vec<_> = (0..kernel.sizes().count()).map(pointer).collect();
        let call = library.call_c(kernel, &pointers);
        writeln!(out, "    case {number}:")?;
        if kernel.can_fail() {
            writeln!(out, "        return {call} ? TOSA_U55_OK : TOSA_U55_BAD_INPUT;")?;
        } else {
            writeln!(out, "        {call};\n        return TOSA_U55_OK;")?;
        }
    }
    writeln!(out, "    default:\n        return TOSA_U55_IMAGE_OTHER_CODE;\n    }}\n}}")
}
