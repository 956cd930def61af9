//! `NAME_invoke.c`: the kernels, the steps of a run, and the self-test.

use std::io::{self, Write};

use indoc::writedoc;

use super::header::include_header;
use super::supplied::describe;
use super::text::{DIAGNOSE, NPU, SELF_TEST, array, string};
use crate::cpu::{Library, Opaque};
use crate::firmware::Compiled;
use crate::firmware::emit::names::Names;
use crate::firmware::emit::source::list;
use crate::firmware::emit::{state, steps, supplied};
use crate::firmware::self_test::SelfTest;
use crate::program::{Place, Step};

pub fn invoke(out: &mut dyn Write, model: &Compiled, names: &Names) -> io::Result<()> {
    let (name, program) = (&names.prefix, &model.program);
    let (calls, library) = (steps::npu_calls(program), steps::library(program));
    include_header(out, model, names)?;
    if !calls.is_empty() {
        writeln!(out, "\n#include <ethosu_driver.h>")?;
    }
    library.write_c(out)?;
    describe(out, model)?;
    if !calls.is_empty() {
        writeln!(out, "\n{NPU}\nstatic const uint32_t calls[][7] = {{")?;
        for call in &calls {
            writeln!(out, "    {{{}}},", list(&steps::call_words(call)))?;
        }
        writeln!(out, "}};")?;
    }
    let head = format!("int {name}_advance");
    advance(out, model, names, &library, &head, &program.run)?;
    let finish = if calls.is_empty() { "run.advance(&run)" } else { "run_to_end(&run)" };
    writedoc!(
        out,
        "

        int {name}_invoke_with(struct ethosu_driver *driver, {name}_scratch_t *scratch,
            {name}_fast_scratch_t *fast_scratch, void *user_arg)
        {{
            struct tosa_u55_run run;

            tosa_u55_begin(&run, {name}_advance, driver, scratch, fast_scratch, user_arg);
            return {finish};
        }}

        int {name}_invoke(struct ethosu_driver *driver, {name}_scratch_t *scratch,
            {name}_fast_scratch_t *fast_scratch)
        {{
            return {name}_invoke_with(driver, scratch, fast_scratch, NULL);
        }}
        "
    )?;
    let Some(test) = &model.self_test else { return Ok(()) };
    if let Some(steps) = &test.steps {
        write!(out, "\n/* Leaves out what depends on the last bits of the maths library. */")?;
        advance(out, model, names, &library, "static int advance_exactly", steps)?;
    }
    self_test(out, test, names, program.alignment, finish)
}

/// A function that returns at each call of the NPU, and goes on from there when it is called again.
fn advance(
    out: &mut dyn Write,
    model: &Compiled,
    names: &Names,
    library: &Library,
    head: &str,
    steps: &[Step],
) -> io::Result<()> {
    let Names { prefix: name, upper, .. } = names;
    writedoc!(
        out,
        "

        {head}(struct tosa_u55_run *run)
        {{
            {name}_scratch_t *const scratch = ({name}_scratch_t *)run->scratch;

            if (!scratch || ({upper}_FAST_SCRATCH_SIZE != 0 && !run->fast_scratch))
            {{
                return TOSA_U55_CALL_FAILED;
            }}
        "
    )?;
    let mut body = Body::new(out, names, library);
    if !steps::npu_calls(&model.program).is_empty() {
        body.line(1, "const int status = take_over(run);")?;
        body.leave_if(1, "status != TOSA_U55_OK", "return status;")?;
    }
    body.open(1, "switch (run->step)")?;
    body.line(1, "default:")?;
    if let Some(mark) = state::mark(model, names) {
        let differs = |bytes| format!("memcmp(scratch->bytes, {bytes}, {}) != 0", mark.len());
        body.open(2, &format!("if ({})", differs(string(&mark))))?;
        body.line(3, &format!("static const uint8_t never_used[{}] = {{0}};", mark.len()))?;
        body.leave_if(3, &differs("never_used".into()), "return TOSA_U55_STATE_LOST;")?;
        body.line(3, &format!("{name}_reset(scratch);"))?;
        body.line(2, "}")?;
    }
    body.steps(&state::marked(&model.program, steps), 2)?;
    writeln!(out, "        return TOSA_U55_OK;\n    }}\n}}")
}

fn self_test(
    out: &mut dyn Write,
    test: &SelfTest,
    names: &Names,
    alignment: u64,
    finish: &str,
) -> io::Result<()> {
    let name = &names.prefix;
    write!(out, "\n{SELF_TEST}")?;
    let mut failure = "TOSA_U55_CALL_FAILED";
    if let Some(probes) = &test.probes {
        write!(out, "\n{DIAGNOSE}")?;
        array(out, "static const uint8_t stop_probes", &names.command_section, alignment, probes)?;
        failure = "diagnose(&run, stop_probes)";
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
            struct tosa_u55_run run;

            if (!scratch)
            {{
                return TOSA_U55_CALL_FAILED;
            }}
            {name}_reset(scratch);
            for (uint32_t done = 0; done < plan[plan_runs] && status == TOSA_U55_OK; done++)
            {{
                random = generate_inputs(plan, scratch->bytes, random);
                tosa_u55_begin(&run, {advance}, driver, scratch, fast_scratch, NULL);
                status = {finish};
                crc = add_outputs(plan, scratch->bytes, crc);
            }}
            {name}_reset(scratch);
            if (status != TOSA_U55_OK && status != TOSA_U55_BAD_INPUT)
            {{
                return status == TOSA_U55_UNPRIVILEGED || status == TOSA_U55_OPERATOR_FAILED
                    ? status
                    : {failure};
            }}
            return status == TOSA_U55_OK && crc == plan[plan_crc] ? TOSA_U55_OK : TOSA_U55_WRONG_VALUES;
        }}
        ",
        plan = list(&plan),
        advance = if test.steps.is_some() { "advance_exactly".into() } else { format!("{name}_advance") },
    )
}

/// The statements of a function that has `scratch`.
pub(super) struct Body<'b> {
    out: &'b mut dyn Write,
    names: &'b Names,
    library: &'b Library,
    /// How many calls have been printed, of the NPU and of the firmware's functions.
    calls: usize,
    supplied_calls: usize,
}

impl<'b> Body<'b> {
    pub fn new(out: &'b mut dyn Write, names: &'b Names, library: &'b Library) -> Self {
        Self { out, names, library, calls: 0, supplied_calls: 0 }
    }

    pub fn steps(&mut self, steps: &[Step], depth: usize) -> io::Result<()> {
        steps.iter().try_for_each(|step| self.step(step, depth))
    }

    fn step(&mut self, step: &Step, depth: usize) -> io::Result<()> {
        let name = &self.names.prefix;
        let pointer = |place| match place {
            Place::Scratch(offset) => format!("scratch->bytes + {offset}"),
            Place::Weights(offset) => format!("{name}_weights + {offset}"),
        };
        match *step {
            Step::Npu(_) => {
                let (call, next) = (self.calls, self.calls + 1);
                self.calls = next;
                let memories = format!("{name}_command_stream, {name}_weights");
                self.line(
                    depth,
                    &format!("return hand_over(run, {next}, calls[{call}], {memories});"),
                )?;
                self.line(depth - 1, &format!("case {next}:;"))
            }
            Step::Cpu(ref call) => {
                let pointers: Vec<_> = steps::places(call).map(pointer).collect();
                if let Some(operator) = call.kernel.opaque() {
                    return self.call_supplied(
                        depth,
                        operator,
                        pointers.split_at(call.operands.len()),
                    );
                }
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

    fn call_supplied(
        &mut self,
        depth: usize,
        operator: &Opaque,
        (inputs, outputs): (&[String], &[String]),
    ) -> io::Result<()> {
        let (function, index) = (supplied::function(self.names, operator), self.supplied_calls);
        self.supplied_calls += 1;
        let inputs = if inputs.is_empty() { "NULL".into() } else { list(inputs) };
        self.line(depth, "{")?;
        self.line(depth + 1, &format!("const void *const inputs[] = {{{inputs}}};"))?;
        self.line(depth + 1, &format!("void *const outputs[] = {{{}}};", list(outputs)))?;
        let fails = format!("{function}(&operator_{index}, inputs, outputs, run->user_arg) != 0");
        self.leave_if(depth + 1, &fails, "return TOSA_U55_OPERATOR_FAILED;")?;
        self.line(depth, "}")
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
