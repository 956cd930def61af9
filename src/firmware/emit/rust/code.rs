//! The functions of the Rust module.

use std::io::{self, Write};

use indoc::writedoc;

use crate::cpu::{Library, Opaque};
use crate::firmware::Compiled;
use crate::firmware::emit::names::Names;
use crate::firmware::emit::source::list;
use crate::firmware::emit::{state, steps, supplied};
use crate::program::{CpuCall, Place, Program, Step};

pub(super) fn functions(out: &mut dyn Write, model: &Compiled, names: &Names) -> io::Result<()> {
    let (program, library) = (&model.program, &steps::library(&model.program));
    library.write_rust(out)?;
    if !steps::npu_calls(program).is_empty() {
        write!(out, "\n{}", include_str!("npu.rs.in"))?;
    }
    let mark = state::mark(model, names);
    if let Some(mark) = &mark {
        writeln!(out, "\n/// Starts a scratch memory that holds this model's state.")?;
        writeln!(out, "const MARK: [u8; {}] = *b\"{}\";", mark.len(), mark.escape_ascii())?;
    }
    writedoc!(
        out,
        "

        /// Gives the variables their first values. Call it before the first run.
        #[allow(dead_code, unused_variables)]
        pub fn reset(scratch: &mut Scratch) {{
        "
    )?;
    if mark.is_some() {
        writeln!(out, "    scratch.0.0[..MARK.len()].copy_from_slice(&MARK);")?;
    }
    Body { out, names, library, supplied_calls: 0 }.function(&program.reset)?;
    writedoc!(
        out,
        "
        }}

        /// Runs the model and waits for it. `fast_scratch` may be `None` if its size is 0.
        /// Only a program that calls this has to be linked with the Ethos-U core driver.
        ///
        /// # Errors
        /// [`CALL_FAILED`], [`BAD_INPUT`], [`STATE_LOST`], [`UNPRIVILEGED`] or [`OPERATOR_FAILED`].
        ///
        /// # Safety
        /// `driver` is what `ethosu_reserve_driver` returned, and the NPU can reach the command
        /// stream, the weights and the scratch memory.
        "
    )?;
    run_function(
        Body { out, names, library, supplied_calls: 0 },
        "pub unsafe fn invoke",
        program,
        &program.run,
    )?;

    let Some(test) = &model.self_test else { return Ok(()) };
    let mut invoke = "invoke";
    if let Some(steps) = &test.steps {
        writeln!(out, "\n/// Leaves out what depends on the last bits of the maths library.")?;
        run_function(
            Body { out, names, library, supplied_calls: 0 },
            "unsafe fn invoke_exactly",
            program,
            steps,
        )?;
        invoke = "invoke_exactly";
    }
    let mut failure = "CALL_FAILED";
    if test.probes.is_some() {
        write!(out, "\n{}", include_str!("diagnose.rs.in"))?;
        failure = "unsafe { diagnose(driver, scratch) }";
    }
    writeln!(out, "\nconst SELF_TEST_PLAN: [u32; {}] = [{}];", test.plan.len(), list(&test.plan))?;
    write!(
        out,
        "\n{}",
        include_str!("self_test.rs.in").replace("@FAILURE@", failure).replace("@INVOKE@", invoke)
    )
}

fn run_function(
    mut body: Body<'_>,
    head: &str,
    program: &Program,
    steps: &[Step],
) -> io::Result<()> {
    writedoc!(
        body.out,
        "
        #[allow(dead_code, unused_variables, clippy::all)]
        #[inline]
        {head}(
            driver: *mut core::ffi::c_void,
            scratch: &mut Scratch,
            fast_scratch: Option<&mut FastScratch>,
        ) -> Result<(), core::ffi::c_int> {{
            let fast = match fast_scratch {{
                Some(fast_scratch) => fast_scratch.0.as_mut_ptr(),
                None if FAST_SCRATCH_SIZE == 0 => core::ptr::null_mut(),
                None => return Err(CALL_FAILED),
            }};
        "
    )?;
    if !program.variables.is_empty() {
        body.line(1, "match scratch.0.0.first_chunk() {")?;
        body.line(2, "Some(&MARK) => {}")?;
        body.line(2, "Some(never_used) if *never_used == [0; MARK.len()] => reset(scratch),")?;
        body.line(2, "_ => return Err(STATE_LOST),")?;
        body.line(1, "}")?;
    }
    body.function(&state::marked(program, steps))?;
    writeln!(body.out, "    Ok(())\n}}")
}

/// The statements of a function that has `scratch`.
struct Body<'b> {
    out: &'b mut dyn Write,
    names: &'b Names,
    library: &'b Library,
    /// How many calls of the firmware's functions have been printed.
    supplied_calls: usize,
}

impl Body<'_> {
    fn function(&mut self, steps: &[Step]) -> io::Result<()> {
        if steps.is_empty() {
            return Ok(());
        }
        self.line(1, "let (memory, weights) = (scratch.0.0.as_mut_ptr(), WEIGHTS.0.as_ptr());")?;
        self.line(1, "// SAFETY: the plan keeps every tensor aligned and inside its memory.")?;
        self.line(1, "unsafe {")?;
        self.steps(steps, 2)?;
        self.line(1, "}")
    }

    fn steps(&mut self, steps: &[Step], depth: usize) -> io::Result<()> {
        steps.iter().try_for_each(|step| self.step(step, depth))
    }

    fn step(&mut self, step: &Step, depth: usize) -> io::Result<()> {
        let pointer = |place| match place {
            Place::Scratch(offset) => format!("memory.add({offset})"),
            Place::Weights(offset) => format!("weights.add({offset})"),
        };
        let statement = match *step {
            Step::Npu(ref call) => {
                let call = list(&steps::call_words(call));
                format!("call_npu(driver, &[{call}], &COMMAND_STREAM.0, memory, fast)?;")
            }
            Step::Cpu(ref call) => {
                let pointers: Vec<_> = steps::places(call).map(pointer).collect();
                if let Some(operator) = call.kernel.opaque() {
                    return self.call_supplied(depth, operator, call, &pointers);
                }
                let text = self.library.call_rust(&call.kernel, &pointers);
                let check =
                    if call.kernel.can_fail() { ".then_some(()).ok_or(BAD_INPUT)?" } else { "" };
                format!("{text}{check};")
            }
            Step::Copy { from, to, size } => {
                format!("memory.add({to}).copy_from_nonoverlapping({}, {size});", pointer(from))
            }
            Step::Fill { to, size, byte } => {
                format!("memory.add({to}).write_bytes({byte}, {size});")
            }
            Step::If { condition, ref then, ref otherwise } => {
                self.line(depth, &format!("if *{} != 0 {{", pointer(condition)))?;
                self.steps(then, depth + 1)?;
                self.line(depth, "} else {")?;
                self.steps(otherwise, depth + 1)?;
                "}".into()
            }
            Step::While { ref test, condition, ref body } => {
                self.line(depth, "loop {")?;
                self.steps(test, depth + 1)?;
                self.line(depth + 1, &format!("if *{} == 0 {{", pointer(condition)))?;
                self.line(depth + 2, "break;")?;
                self.line(depth + 1, "}")?;
                self.steps(body, depth + 1)?;
                "}".into()
            }
        };
        self.line(depth, &statement)
    }

    fn call_supplied(
        &mut self,
        depth: usize,
        operator: &Opaque,
        call: &CpuCall,
        pointers: &[String],
    ) -> io::Result<()> {
        let (function, index) = (supplied::function(self.names, operator), self.supplied_calls);
        self.supplied_calls += 1;
        let slices =
            pointers.iter().zip(call.kernel.sizes()).enumerate().map(|(at, (start, size))| {
                let access = if at < call.operands.len() { "" } else { "_mut" };
                format!("core::slice::from_raw_parts{access}({start}, {size})")
            });
        let slices: Vec<_> = slices.collect();
        let (inputs, outputs) = slices.split_at(call.operands.len());
        let arguments = format!("&OPERATOR_{index}, &[{}], &mut [{}]", list(inputs), list(outputs));
        self.line(
            depth,
            &format!("super::{function}({arguments}).then_some(()).ok_or(OPERATOR_FAILED)?;"),
        )
    }

    fn line(&mut self, depth: usize, text: &str) -> io::Result<()> {
        writeln!(self.out, "{:1$}{text}", "", 4 * depth)
    }
}
