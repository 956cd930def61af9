//! Proves a program's addresses for all inputs: every read finds the buffer that was meant.
//!
//! The steps are played on a [`Shadow`], both ways at a branch and twice round a loop. The lives
//! that the allocator went by play no part.

use super::Linked;
use super::draft::Call;
use super::draft::{BufferId, Draft, Home, Work};
use crate::npu::memory::{Label, Shadow};

struct Proof<'l, 'm> {
    linked: &'l Linked<'m>,
    shadow: Shadow,
    /// By buffer.
    labels: Vec<Label>,
    /// The next of the program's calls.
    call: usize,
}

impl Linked<'_> {
    /// The error says which read goes wrong.
    pub(in crate::firmware) fn prove(&self) -> Result<(), String> {
        let mut shadow = Shadow::new([self.program.scratch_size, self.program.fast_scratch_size]);
        let labels = self.drafter.buffers.iter().map(|buffer| shadow.name(buffer.size)).collect();
        let (mut proof, ends) = (Proof { linked: self, shadow, labels, call: 0 }, &self.ends);
        let given = ends.inputs.iter().chain(ends.states.iter().map(|state| &state[0]));
        given
            .filter(|&&id| self.drafter.buffers[id].is_used())
            .try_for_each(|&id| proof.write(id))?;
        proof.steps(&self.drafter.steps)?;
        for &[old, new] in &ends.states {
            (self.offsets[old] == self.offsets[new]).then_some(()).ok_or("a variable moves")?;
        }
        let left = ends.outputs.iter().chain(ends.states.iter().map(|state| &state[1]));
        left.into_iter().try_for_each(|&id| proof.read(Home::Buffer(id)))
    }
}

impl Proof<'_, '_> {
    fn place(&self, id: BufferId) -> (u64, u64) {
        (self.linked.offsets[id], self.linked.drafter.buffers[id].size)
    }

    fn fault(&self, id: BufferId, what: &str) -> String {
        format!("{:?} {what}", self.linked.drafter.names.get(&id).map_or("a buffer", |name| name))
    }

    fn write(&mut self, id: BufferId) -> Result<(), String> {
        let (offset, size) = self.place(id);
        let fits = self.shadow.write(false, offset, size, self.labels[id]);
        fits.then_some(()).ok_or_else(|| self.fault(id, "lies outside the scratch"))
    }

    fn read(&self, home: Home) -> Result<(), String> {
        let Home::Buffer(id) = home else { return Ok(()) };
        self.expect(id, self.labels[id])
    }

    fn expect(&self, id: BufferId, label: Label) -> Result<(), String> {
        let (offset, size) = self.place(id);
        let holds = self.shadow.holds(false, offset, size, label);
        holds.then_some(()).ok_or_else(|| self.fault(id, "is overwritten before it is read"))
    }

    fn steps(&mut self, drafts: &[Draft<'_>]) -> Result<(), String> {
        for draft in drafts {
            match &draft.work {
                Work::Npu(call) => self.npu(call)?,
                Work::Cpu { kernel, operands, results, .. } => {
                    self.kernel(operands, results, kernel.in_place())?;
                }
                Work::Hosted { operands, results } => self.kernel(operands, results, None)?,
                &Work::Copy { from, to } => {
                    self.read(from)?;
                    self.write(to)?;
                    match from {
                        Home::Buffer(id) if self.place(id) == self.place(to) => {}
                        _ => self.read(from)?,
                    }
                }
                Work::If { condition, then, otherwise } => {
                    self.read(*condition)?;
                    let before = self.shadow.clone();
                    self.steps(then)?;
                    let taken = std::mem::replace(&mut self.shadow, before);
                    self.steps(otherwise)?;
                    self.shadow.meet(&taken);
                }
                Work::While { test, condition, body } => {
                    let first = self.call;
                    // What the memory holds where a turn could leave the loop.
                    let mut turn = || {
                        self.call = first;
                        self.steps(test)?;
                        self.read(*condition)?;
                        let exit = self.shadow.clone();
                        self.steps(body).map(|()| exit)
                    };
                    let (once, twice) = (turn()?, turn()?);
                    self.shadow = twice;
                    self.shadow.meet(&once);
                }
            }
        }
        Ok(())
    }

    fn kernel(
        &mut self,
        operands: &[Home],
        results: &[BufferId],
        in_place: Option<usize>,
    ) -> Result<(), String> {
        operands.iter().try_for_each(|&home| self.read(home))?;
        results.iter().try_for_each(|&id| self.write(id))?;
        // A kernel may write before it has read all, but for the operand that it can replace.
        for (at, &home) in operands.iter().enumerate() {
            match home {
                Home::Buffer(id)
                    if Some(at) == in_place && self.place(id).0 == self.place(results[0]).0 => {}
                _ => self.read(home)?,
            }
        }
        Ok(())
    }

    fn npu(&mut self, call: &Call<'_>) -> Result<(), String> {
        let step = &self.linked.calls[self.call].step;
        self.call += 1;
        if let Some(schedule) = call.schedule {
            let payload = &self.linked.program.commands
                [step.commands.start as usize..step.commands.end as usize];
            let inputs: Vec<Label> =
                call.inputs.iter().map(|id| id.map_or(0, |id| self.labels[id])).collect();
            let made = schedule.prove(payload, &mut self.shadow, step.scratch.start, &inputs)?;
            call.outputs.iter().zip(made).try_for_each(|(&id, label)| self.expect(id, label))?;
        } else {
            call.inputs.iter().flatten().try_for_each(|&id| self.read(Home::Buffer(id)))?;
            call.buffers.iter().flatten().try_for_each(|&arena| self.write(arena))?;
        }
        call.outputs.iter().try_for_each(|&id| self.write(id))
    }
}
