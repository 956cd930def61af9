//! Shares out the cycles and the flash of a build, so that the shares add up to its totals.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;

use super::report::{Bottleneck, Entry, Moment, Overhead, Point, Processor, Profile, Subject};
use super::rows::{self, Rows};
use crate::cpu::{self, Kernel, Place};
use crate::firmware::{Account, Compiled, Tradeoff};
use crate::ir::{HashMap, HashSet, Site};
use crate::program::{CpuCall, NpuCall, Step};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Owner {
    /// A place in [`Rows::operators`].
    Operator(usize),
    Overhead(Overhead),
}

const OTHER: Owner = Owner::Overhead(Overhead::Other);

struct Charge {
    owner: Owner,
    /// `None` on the CPU.
    waits_for: Option<Bottleneck>,
    cycles: u64,
    macs: u64,
    sram: u64,
}

impl Charge {
    fn processor(&self) -> Processor {
        if self.waits_for.is_some() { Processor::Npu } else { Processor::Cpu }
    }
}

struct Ledger<'c> {
    compiled: &'c Compiled,
    rows: &'c Rows<'c>,
    charges: Vec<Charge>,
    flash: BTreeMap<Owner, u64>,
    /// What is in flash once, however often it is used.
    printed: HashSet<&'c Kernel>,
    stored_constants: HashSet<u64>,
    stored_streams: HashSet<u64>,
}

pub(super) fn account<'c>(rows: &'c Rows<'c>, compiled: &'c Compiled) -> Profile {
    let mut ledger = Ledger {
        compiled,
        rows,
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
        origin
            .and_then(|site| self.rows.sites.get(&site))
            .map_or(OTHER, |&(row, _)| Owner::Operator(row))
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

    fn on_cpu(&mut self, owner: Owner, cycles: u64, live: u64) -> &mut Charge {
        let (at, sram) = (self.charges.len(), self.sram(live, 0));
        self.charges.push(Charge { owner, waits_for: None, cycles, macs: 0, sram });
        &mut self.charges[at]
    }

    fn kernel(&mut self, call: &'c CpuCall, live: u64, repeats: u64) {
        let (owner, kernel) = (self.owner(call.origin), &call.kernel);
        let is_in_place = kernel
            .in_place()
            .is_some_and(|at| call.operands[at] == Place::Scratch(call.results[0]));
        let op = call.origin.and_then(|site| self.rows.sites.get(&site));
        self.on_cpu(owner, kernel.cycles(is_in_place).saturating_mul(repeats), live).macs =
            op.map_or(0, |&(_, op)| rows::macs(op)).saturating_mul(repeats);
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
        // A rewrite may multiply by zeros, or copy by a convolution, and neither is the model's work.
        let mut unspent = HashMap::default();
        for ((usage, [scratch, fast]), cycles, commands) in
            itertools::izip!(operations, cycles, commands)
        {
            let (owner, sram) = (self.owner(usage.origin), self.sram(*scratch, *fast));
            let asked =
                if let Owner::Operator(row) = owner { self.rows.operators[row].1 } else { 0 };
            let left = unspent.entry(owner).or_insert(asked);
            let macs = usage.multiplications.min(*left);
            *left -= macs;
            let [cycles, macs] = [cycles, macs].map(|count| count.saturating_mul(*repeats));
            self.charges.push(Charge {
                owner,
                waits_for: Some(usage.cause.into()),
                cycles,
                macs,
                sram,
            });
            self.store(owner, commands + if is_new { usage.flash } else { 0 });
        }
    }

    fn profile(self) -> Profile {
        let charges = self.charges.iter().into_group_map_by(|charge| charge.owner);
        let overheads =
            self.charges.iter().filter(|charge| charge.cycles > 0).map(|charge| charge.owner);
        let stored = self.flash.iter().filter(|(_, bytes)| **bytes > 0).map(|(&owner, _)| owner);
        let owners =
            (0..self.rows.operators.len()).map(Owner::Operator).chain(overheads).chain(stored);
        let entry =
            |owner| (owner, self.entry(owner, charges.get(&owner).map_or(&[], Vec::as_slice)));
        let mut entries: Vec<_> = owners.unique().map(entry).collect();
        entries.sort_by_key(|(owner, entry)| (Reverse((entry.cycles, entry.flash)), *owner));
        let ranks: HashMap<_, _> = entries.iter().map(|(owner, _)| *owner).zip(0..).collect();
        let moments = self.charges.iter().filter(|charge| charge.cycles > 0).map(|charge| {
            let &Charge { owner, waits_for, cycles, sram, .. } = charge;
            Moment { entry: ranks[&owner], processor: charge.processor(), waits_for, cycles, sram }
        });
        let joined = moments.coalesce(|first, next| {
            match first == (Moment { cycles: first.cycles, ..next }) {
                true => Ok(Moment { cycles: first.cycles.saturating_add(next.cycles), ..first }),
                false => Err((first, next)),
            }
        });
        let compiled = self.compiled;
        let point = |&Tradeoff { sram, cycles, flash }: &Tradeoff| {
            let chosen = (sram, cycles) == (compiled.sram, compiled.cycles);
            Point {
                sram,
                cycles,
                flash,
                chosen,
                max_sram: (chosen || compiled.sram_of_board.is_none_or(|most| sram <= most))
                    .then_some(sram),
            }
        };
        let mut profile = Profile {
            accelerator: compiled.accelerator().to_string(),
            cycles: compiled.cycles,
            milliseconds: compiled.milliseconds,
            sram: compiled.sram,
            flash: compiled.flash(),
            timeline: joined.collect(),
            curve: compiled.curve.iter().map(point).collect(),
            notes: compiled.notes.clone(),
            ..Profile::default()
        };
        let timed =
            |(_, it): (_, Entry)| Entry { milliseconds: profile.milliseconds_of(it.cycles), ..it };
        profile.entries = entries.into_iter().map(timed).collect();
        profile
    }

    fn entry(&self, owner: Owner, charges: &[&Charge]) -> Entry {
        let sum = |of: &dyn Fn(&Charge) -> u64| {
            charges.iter().map(|&it| of(it)).fold(0, u64::saturating_add)
        };
        let on_npu = |count: fn(&Charge) -> u64| sum(&|it| it.waits_for.map_or(0, |_| count(it)));
        let (cycles, npu_cycles, npu_macs) =
            (sum(&|it| it.cycles), on_npu(|it| it.cycles), on_npu(|it| it.macs));
        let causes = charges.iter().filter_map(|charge| charge.waits_for).unique();
        let longest = causes.max_by_key(|&cause| {
            sum(&|it| if it.waits_for == Some(cause) { it.cycles } else { 0 })
        });
        let waits_for = longest.filter(|_| npu_cycles >= cycles - npu_cycles);
        let processor = if waits_for.is_some() { Processor::Npu } else { Processor::Cpu };
        let possible = npu_cycles as f64 * f64::from(self.compiled.accelerator().macs());
        Entry {
            subject: match owner {
                Owner::Operator(row) => Subject::Operator(self.rows.operators[row].0.clone()),
                Owner::Overhead(overhead) => Subject::Overhead { overhead },
            },
            processor: charges.first().map(|_| processor),
            cycles,
            milliseconds: None,
            macs: sum(&|it| it.macs),
            utilization: (npu_macs > 0).then(|| (npu_macs as f64 / possible).min(1.0)),
            waits_for,
            sram: charges.iter().map(|charge| charge.sram).max().unwrap_or(0),
            flash: self.flash.get(&owner).copied().unwrap_or(0),
        }
    }
}
