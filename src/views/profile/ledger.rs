//! Shares out the cycles and the flash of a build, so that the shares add up to its totals.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;

use super::report::{Entry, Moment, Operator, Overhead, Processor, Profile, Subject};
use crate::cpu::{self, Kernel, Place};
use crate::diag::Origin;
use crate::firmware::{Account, Compiled};
use crate::ir::{HashMap, HashSet, Model, OpView, Site};
use crate::program::{CpuCall, NpuCall, Step};
use crate::spec::Shown;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Owner {
    Operator(Site),
    Overhead(Overhead),
}

const OTHER: Owner = Owner::Overhead(Overhead::Other);

struct Charge {
    owner: Owner,
    processor: Processor,
    cycles: u64,
    sram: u64,
}

struct Ledger<'c> {
    compiled: &'c Compiled,
    /// The operators of the user's model that compute something.
    operators: HashMap<Site, OpView<'c>>,
    charges: Vec<Charge>,
    flash: BTreeMap<Owner, u64>,
    /// What is in flash once, however often it is used.
    printed: HashSet<&'c Kernel>,
    stored_constants: HashSet<u64>,
    stored_streams: HashSet<u64>,
}

/// `model` has its origins marked.
pub(super) fn account(model: &Model<'_>, compiled: &Compiled) -> Profile {
    let views = model.blocks().flat_map(|(_, block)| block.op_ids().map(|id| block.view(id)));
    let operators =
        views.filter(|op| !op.inputs.is_empty()).filter_map(|op| Some((op.origin?, op)));
    let mut ledger = Ledger {
        compiled,
        operators: operators.collect(),
        charges: Vec::new(),
        flash: BTreeMap::new(),
        printed: HashSet::default(),
        stored_constants: HashSet::default(),
        stored_streams: HashSet::default(),
    };
    let mut steps = Vec::new();
    Step::walk(&compiled.program.run, &mut |step| steps.push(step));
    let mut calls = Vec::new();
    for (step, account @ &Account { live, repeats, .. }) in
        steps.into_iter().zip(&compiled.accounts)
    {
        match step {
            Step::Npu(call) => {
                let cycles = cpu::npu_call_cycles(call.scratch.end - call.scratch.start);
                calls.push(ledger.charges.len());
                ledger.on_cpu(
                    Owner::Overhead(Overhead::NpuCalls),
                    cycles.saturating_mul(repeats),
                    live,
                );
                ledger.stream(call, account);
            }
            Step::Cpu(call) => ledger.kernel(call, live, repeats),
            Step::Copy { size, .. } | Step::Fill { size, .. } => {
                let cycles = cpu::copy_cycles(*size).saturating_mul(repeats);
                ledger.on_cpu(Owner::Overhead(Overhead::Copies), cycles, live);
            }
            Step::If { .. } | Step::While { .. } => {}
        }
    }
    // The total leaves out one call, so the calls share what the other steps leave of it.
    let weights: Vec<_> =
        calls.iter().map(|&at| std::mem::take(&mut ledger.charges[at].cycles)).collect();
    let charged = ledger.charges.iter().map(|charge| charge.cycles).fold(0, u64::saturating_add);
    for (&at, cycles) in calls.iter().zip(shares(compiled.cycles.saturating_sub(charged), &weights))
    {
        ledger.charges[at].cycles = cycles;
    }
    let unowned = compiled.flash().saturating_sub(ledger.flash.values().sum());
    ledger.store(OTHER, unowned);
    ledger.profile()
}

/// Splits `total` in proportion to `weights`. The shares add up to it, unless every weight is 0.
pub(super) fn shares(total: u64, weights: &[u64]) -> Vec<u64> {
    let whole = weights.iter().map(|&weight| u128::from(weight)).sum::<u128>().max(1);
    let (mut so_far, mut given) = (0, 0);
    let share = |&weight: &u64| {
        so_far += u128::from(weight);
        let due = (u128::from(total).saturating_mul(so_far) / whole) as u64;
        due.saturating_sub(std::mem::replace(&mut given, due))
    };
    weights.iter().map(share).collect()
}

impl<'c> Ledger<'c> {
    fn owner(&self, origin: Option<Site>) -> Owner {
        origin.filter(|site| self.operators.contains_key(site)).map_or(OTHER, Owner::Operator)
    }

    fn store(&mut self, owner: Owner, bytes: u64) {
        *self.flash.entry(owner).or_default() += bytes;
    }

    /// The SRAM in use when `scratch` bytes are alive in the scratch, and `fast` ones elsewhere.
    fn sram(&self, scratch: u64, fast: u64) -> u64 {
        let contents = self.compiled.memories.first().map_or(&[][..], |sram| &sram.contents);
        let size =
            |name| contents.iter().find(|(own, _)| *own == name).map_or(0, |(_, size)| *size);
        (scratch.min(size("scratch")) + fast + size("weights")).min(self.compiled.sram)
    }

    fn on_cpu(&mut self, owner: Owner, cycles: u64, live: u64) {
        let sram = self.sram(live, 0);
        self.charges.push(Charge { owner, processor: Processor::Cpu, cycles, sram });
    }

    fn kernel(&mut self, call: &'c CpuCall, live: u64, repeats: u64) {
        let (owner, kernel) = (self.owner(call.origin), &call.kernel);
        let is_in_place = kernel
            .in_place()
            .is_some_and(|at| call.operands[at] == Place::Scratch(call.results[0]));
        self.on_cpu(owner, kernel.cycles(is_in_place).saturating_mul(repeats), live);
        if self.printed.insert(kernel) {
            self.store(owner, kernel.code_bytes());
        }
        for (&place, size) in call.operands.iter().zip(kernel.sizes()) {
            if matches!(place, Place::Weights(offset) if self.stored_constants.insert(offset)) {
                self.store(owner, size);
            }
        }
    }

    fn stream(&mut self, call: &NpuCall, account: &Account) {
        let Account { repeats, operations, .. } = account;
        let exact = operations.iter().map(|(usage, _)| usage.cycles);
        let weights: Vec<_> = exact.clone().map(|cycles| (cycles * 16.0) as u64).collect();
        let cycles = shares(exact.sum::<f64>().round() as u64, &weights);
        let commands = shares(call.commands.end - call.commands.start, &vec![1; operations.len()]);
        let is_new = self.stored_streams.insert(call.weights.start);
        for ((usage, [scratch, fast]), cycles, commands) in
            itertools::izip!(operations, cycles, commands)
        {
            let (owner, sram) = (self.owner(usage.origin), self.sram(*scratch, *fast));
            let cycles = cycles.saturating_mul(*repeats);
            self.charges.push(Charge { owner, processor: Processor::Npu, cycles, sram });
            self.store(owner, commands + if is_new { usage.flash } else { 0 });
        }
    }

    fn profile(self) -> Profile {
        let charges = self.charges.iter().into_group_map_by(|charge| charge.owner);
        let overheads =
            self.charges.iter().filter(|charge| charge.cycles > 0).map(|charge| charge.owner);
        let stored = self.flash.iter().filter(|(_, bytes)| **bytes > 0).map(|(&owner, _)| owner);
        let owners =
            self.operators.keys().map(|&site| Owner::Operator(site)).chain(overheads).chain(stored);
        let entry = |owner: Owner| {
            let own = charges.get(&owner).map_or(&[][..], Vec::as_slice);
            let entry = Entry {
                subject: self.subject(owner),
                processor: own
                    .iter()
                    .max_by_key(|charge| charge.cycles)
                    .map(|charge| charge.processor),
                cycles: own.iter().map(|charge| charge.cycles).fold(0, u64::saturating_add),
                sram: own.iter().map(|charge| charge.sram).max().unwrap_or(0),
                flash: self.flash.get(&owner).copied().unwrap_or(0),
            };
            (owner, entry)
        };
        let mut entries: Vec<_> = owners.unique().map(entry).collect();
        entries.sort_by_key(|(owner, entry)| (Reverse((entry.cycles, entry.flash)), *owner));
        let ranks: HashMap<_, _> = entries.iter().map(|(owner, _)| *owner).zip(0..).collect();
        let moments = self.charges.iter().filter(|charge| charge.cycles > 0).map(
            |&Charge { owner, processor, cycles, sram }| Moment {
                entry: ranks[&owner],
                processor,
                cycles,
                sram,
            },
        );
        let joined = moments.coalesce(|first, next| {
            match first == (Moment { cycles: first.cycles, ..next }) {
                true => Ok(Moment { cycles: first.cycles.saturating_add(next.cycles), ..first }),
                false => Err((first, next)),
            }
        });
        Profile {
            accelerator: self.compiled.accelerator().to_string(),
            cycles: self.compiled.cycles,
            sram: self.compiled.sram,
            flash: self.compiled.flash(),
            timeline: joined.collect(),
            entries: entries.into_iter().map(|(_, entry)| entry).collect(),
            advice: Vec::new(),
            notes: self.compiled.notes.clone(),
        }
    }

    fn subject(&self, owner: Owner) -> Subject {
        let site = match owner {
            Owner::Operator(site) => site,
            Owner::Overhead(overhead) => return Subject::Overhead { overhead },
        };
        let op = self.operators[&site];
        let result = op.output_values().next();
        let typed = result.map(|value| format!("{}{}", value.dtype, Shown(&value.dims)));
        Subject::Operator(Operator {
            operator: op.kind.spec_name(),
            result: result.map(|value| value.name.to_string()).unwrap_or_default(),
            result_type: typed.unwrap_or_default().replace("-1", "?"),
            origin: Origin::parse(&op.location),
            site,
        })
    }
}
