//! `NAME_invoke.c`: the kernels, the steps of a run, and the self-test.

use std::io::{self, Write};

use indoc::writedoc;

use super::text::{DIAGNOSE, NPU, SELF_TEST, array};
use crate::cpu::Library;
use crate::firmware::Compiled;
use crate::firmware::emit::names::Names;
use crate::firmware::emit::source::{list, origin};
use crate::firmware::emit::steps;
use crate::firmware::self_test::SelfTest;
use crate::program::{Place, Step};

pub fn invoke(out: &mut dyn Write, model: &Compiled, names: &Names) -> io::Result<()> {
    let (name, program) = (&names.prefix, &model.program);
    let (calls, library) = (steps::npu_calls(program), steps::library(program));
    writeln!(out, "/* {} */\n#include \"{name}.h\"\n", origin(model))?;
    if !calls.is_empty() {
        writeln!(out, "#include <ethosu_driver.h>")?;
    }
    if !steps::is_one_call(program) {
        writeln!(out, "#include <string.h>")?;
    }
    library.write_c(out)?;
    if !calls.is_empty() {
        writeln!(out, "\n{NPU}\nstatic const uint32_t calls[][7] = {{")?;
        for call in &calls {
            writeln!(out, "    {{{}}},", list(&steps::call_words(call)))?;
        }
        writeln!(out, "}};")?;
    }
    let function = |out: &mut dyn Write, head: &str, steps| {
        run_function(
            Body { out, name, library: &library, calls: 0 },
            head,
            steps,
            !calls.is_empty(),
        )
    };
    function(out, &format!("int {name}_invoke"), &program.run)?;
    if let Some(steps) = model.self_test.as_ref().and_then(|test| test.steps.as_ref()) {
        write!(out, "\n/* Leaves out what depends on the last bits of the maths library. */")?;
        function(out, "static int invoke_exactly", steps)?;
    }
    model.self_test.iter().try_for_each(|test| self_test(out, test, names, program.alignment))
}

fn run_function(mut body: Body<'_>, head: &str, steps: &[Step], uses_npu: bool) -> io::Result<()> {
    let (name, upper) = (body.name, body.name.to_ascii_uppercase());
    writedoc!(
        body.out,
        "

        {head}(struct ethosu_driver *driver, {name}_scratch_t *scratch,
            {name}_fast_scratch_t *fast_scratch)
        {{
            {first}

            if (!scratch || ({upper}_FAST_SCRATCH_SIZE != 0 && !fast_scratch))
            {{
                return TOSA_U55_CALL_FAILED;
            }}
        ",
        first = if uses_npu { "int status;" } else { "(void)driver;" },
    )?;
    body.steps(steps, 1)?;
    writeln!(body.out, "    return TOSA_U55_OK;\n}}")
}

fn self_test(
    out: &mut dyn Write,
    test: &SelfTest,
    names: &Names,
    alignment: u64,
) -> io::Result<()> {
    let name = &names.prefix;
    write!(out, "\n{SELF_TEST}")?;
    let mut failure = "TOSA_U55_CALL_FAILED";
    if let Some(probes) = &test.probes {
        write!(out, "\n{DIAGNOSE}")?;
        array(out, "static const uint8_t stop_probes", &names.command_section, alignment, probes)?;
        failure = "diagnose(driver, stop_probes, scratch->bytes)";
    }
    let plan: Vec<_> = test.plan.iter().map(|word| format!("{word}u")).collect();
    writedoc!(
        out,
        "

        int {name}_self_test(struct ethosu_driver *driver, {name}_scratch_t *scratch,
            {name}_fast_scratch_t *fast_scratch)
        {{
            static const uint32_t plan[] = {{{plan}}};
            uint32_t random = plan[plan_seed], crc = 0;
            int status = TOSA_U55_OK;

            if (!scratch)
            {{
                return TOSA_U55_CALL_FAILED;
            }}
            {name}_reset(scratch);
            for (uint32_t run = 0; run < plan[plan_runs] && status == TOSA_U55_OK; run++)
            {{
                random = generate_inputs(plan, scratch->bytes, random);
                status = {invoke}(driver, scratch, fast_scratch);
                crc = add_outputs(plan, scratch->bytes, crc);
            }}
            {name}_reset(scratch);
            if (status != TOSA_U55_OK && status != TOSA_U55_BAD_INPUT)
            {{
                return {failure};
            }}
            return status == TOSA_U55_OK && crc == plan[plan_crc] ? TOSA_U55_OK : TOSA_U55_WRONG_VALUES;
        }}
        ",
        plan = list(&plan),
        invoke = if test.steps.is_some() { "invoke_exactly".into() } else { format!("{name}_invoke") },
    )
}

/// The statements of a function that has `scratch`.
pub(super) struct Body<'b> {
    pub out: &'b mut dyn Write,
    pub name: &'b str,
    pub library: &'b Library,
    /// How many calls of the NPU have been printed.
    pub calls: usize,
}

impl Body<'_> {
    pub fn steps(&mut self, steps: &[Step], depth: usize) -> io::Result<()> {
        steps.iter().try_for_each(|step| self.step(step, depth))
    }

    fn step(&mut self, step: &Step, depth: usize) -> io::Result<()> {
        let name = self.name;
        let pointer = |place| match place {
            Place::Scratch(offset) => format!("scratch->bytes + {offset}"),
            Place::Weights(offset) => format!("{name}_weights + {offset}"),
        };
        match *step {
            Step::Npu(_) => {
                let call = format!("status = call_npu(driver, calls[{}],", self.calls);
                self.calls += 1;
                self.line(depth, &call)?;
                let rest = format!(
                    "{name}_command_stream, {name}_weights, scratch->bytes, fast_scratch);"
                );
                self.line(depth + 1, &rest)?;
                self.leave_if(depth, "status != 0", "return status;")
            }
            Step::Cpu(ref call) => {
                let pointers: Vec<_> = steps::places(call).map(pointer).collect();
                let text = self.library.call_c(&call.kernel, &pointers);
                if call.kernel.can_fail() {
                    self.leave_if(depth, &format!("!{text}"), "return TOSA_U55_BAD_INPUT;")
                } else {
                    self.line(depth, &format!("{text};"))
                }
            }
            Step::Copy { from, to, size } => {
                let (to, from) = (pointer(Place::Scratch(to)), pointer(from));
                self.line(depth, &format!("memcpy({to}, {from}, {size});"))
            }
            Step::Fill { to, size, byte } => self
                .line(depth, &format!("memset({}, {byte}, {size});", pointer(Place::Scratch(to)))),
            Step::If { condition, ref then, ref otherwise } => {
                self.open(depth, &format!("if (*({}))", pointer(condition)))?;
                self.steps(then, depth + 1)?;
                self.line(depth, "}")?;
                self.open(depth, "else")?;
                self.steps(otherwise, depth + 1)?;
                self.line(depth, "}")
            }
            Step::While { ref test, condition, ref body } => {
                self.open(depth, "for (;;)")?;
                self.steps(test, depth + 1)?;
                self.leave_if(depth + 1, &format!("!*({})", pointer(condition)), "break;")?;
                self.steps(body, depth + 1)?;
                self.line(depth, "}")
            }
        }
    }

    fn leave_if(&mut self, depth: usize, condition: &str, statement: &str) -> io::Result<()> {
        self.open(depth, &format!("if ({condition})"))?;
        self.line(depth + 1, statement)?;
        self.line(depth, "}")
    }

    fn open(&mut self, depth: usize, head: &str) -> io::Result<()> {
        self.line(depth, head)?;
        self.line(depth, "{")
    }

    fn line(&mut self, depth: usize, text: &str) -> io::Result<()> {
        writeln!(self.out, "{:1$}{text}", "", 4 * depth)
    }
}
