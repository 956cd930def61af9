//! Looks for changes to the options or the model that would pay, and prices each by building it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;

use super::report::{Advice, Bottleneck, Processor, Profile, Remedy, Subject};
use super::variants::{is_convolution, port_of, with_channels, without_transpose};
use crate::firmware::Options;
use crate::ir::{Model, OpKind, OpView, Site, Wiring};

/// The NPU keeps channels in blocks of this many.
const BLOCK: i32 = 16;
/// A change has to save one part in this many of the cycles or the SRAM.
const WORTHWHILE: u64 = 20;
/// Of each kind, since every one takes a build.
const MAX_VARIANTS: usize = 3;
/// A smaller build is offered if it takes at most one part in this many more cycles.
const BEARABLE: u64 = 2;

/// The profile of a model under some options, if it can be built.
pub(super) type Build<'b> = &'b dyn Fn(&Model<'_>, &Options) -> Option<Profile>;

/// An operator of the model with its cycles.
struct Costed<'m> {
    site: Site,
    op: OpView<'m>,
    cycles: u64,
    on_cpu: bool,
}

/// `profile` is that of `model` under `options`.
pub(super) fn find(
    model: &Model<'_>,
    options: &Options,
    profile: &Profile,
    build: Build<'_>,
) -> Vec<Advice> {
    let least = (profile.cycles / WORTHWHILE).max(1);
    let operators = costed(model, profile);
    let variants =
        channels(model, &operators, least).into_iter().chain(layouts(model, &operators, least));
    let of_models =
        variants.filter_map(|(remedy, variant)| Some((remedy, build(&variant, options)?)));
    let flags = flags(model, options, profile, least).into_iter();
    let of_flags = flags.filter_map(|(remedy, options)| Some((remedy, build(model, &options)?)));
    let built =
        of_models.chain(of_flags).filter(|(_, it)| it.cycles <= profile.cycles).collect_vec();

    // The floats at the ports need no new training.
    let cut = built.iter().find(|(remedy, _)| *remedy == Remedy::IntegerIo);
    let (operators, in_floats) = floats(cut.map_or(profile, |(_, cut)| cut));
    let quantized =
        (Remedy::Quantize { operators }, profile.cycles.saturating_sub(in_floats), profile.sram);

    let priced = built.into_iter().map(|(remedy, built)| (remedy, built.cycles, built.sram));
    let advice =
        priced.chain([quantized]).chain(points(profile)).map(|(remedy, cycles, sram)| Advice {
            remedy,
            cycles,
            sram,
            cycles_saved: profile.cycles.saturating_sub(cycles),
            sram_saved: profile.sram.saturating_sub(sram),
        });
    let pays = |advice: &Advice| {
        advice.cycles_saved >= least || advice.sram_saved > profile.sram / WORTHWHILE
    };
    advice.filter(pays).sorted_by_key(|advice| Reverse(advice.cycles_saved)).collect()
}

/// The other options that could save `least` cycles.
fn flags(
    model: &Model<'_>,
    options: &Options,
    profile: &Profile,
    least: u64,
) -> Vec<(Remedy, Options)> {
    let mut all = Vec::new();
    let mut offer = |remedy, change: fn(&mut Options)| {
        let mut changed = options.clone();
        change(&mut changed);
        all.push((remedy, changed));
    };
    // The commands lie with the weights.
    let is_slow =
        |cause| matches!(cause, Bottleneck::Flash | Bottleneck::Dram | Bottleneck::Commands);
    let waiting = profile.timeline.iter().filter(|moment| moment.waits_for.is_some_and(is_slow));
    if waiting.map(|moment| moment.cycles).fold(0, u64::saturating_add) >= least {
        offer(Remedy::WeightsInSram, |options| {
            options.vela_flags.extend(["--memory-mode".into(), "Sram_Only".into()]);
            options.max_sram = None;
        });
    }
    let has_float_port = model.main().is_some_and(|main| {
        main.inputs.iter().chain(&main.outputs).any(|&id| main[id].dtype.is_float())
    });
    if has_float_port && !options.rewrite.integer_io {
        offer(Remedy::IntegerIo, |options| options.rewrite.integer_io = true);
    }
    if !(options.auto || options.rewrite.optimize) {
        offer(Remedy::Optimize, |options| options.rewrite.optimize = true);
    }
    all
}

/// The fastest point of the curve, and the smallest that is not much slower, with their cycles and SRAM.
fn points(profile: &Profile) -> impl Iterator<Item = (Remedy, u64, u64)> {
    let most = profile.cycles.saturating_add(profile.cycles / BEARABLE);
    let mut offered =
        profile.curve.iter().filter(move |point| point.cycles <= most).filter_map(|point| {
            Some((Remedy::MaxSram { bytes: point.max_sram? }, point.cycles, point.sram))
        });
    [offered.next(), offered.next_back()].into_iter().flatten()
}

fn costed<'m>(model: &'m Model<'_>, profile: &Profile) -> Vec<Costed<'m>> {
    let costed = profile.entries.iter().filter_map(|entry| {
        let Subject::Operator(operator) = &entry.subject else { return None };
        let block = &model
            .regions
            .get(operator.site.block.region as usize)?
            .blocks
            .get(operator.site.block.block as usize)?;
        let op = OpView { block, op: block.ops.get(operator.site.op.index())? };
        let on_cpu = entry.processor == Some(Processor::Cpu);
        Some(Costed { site: operator.site, op, cycles: entry.cycles, on_cpu })
    });
    costed.collect()
}

/// Counts of channels that are at most a quarter of a block over a whole number of blocks.
fn channels<'m>(
    model: &Model<'m>,
    operators: &[Costed<'_>],
    least: u64,
) -> Vec<(Remedy, Model<'m>)> {
    let mut cycles_by_count = BTreeMap::<i32, u64>::new();
    for costed in operators.iter().filter(|costed| is_convolution(costed.op) && !costed.on_cpu) {
        let counts =
            [costed.op.input(0), costed.op.output()].map(|image| image.dims.last().copied());
        for count in counts.into_iter().flatten().dedup() {
            if count > BLOCK && (1..=BLOCK / 4).contains(&(count % BLOCK)) {
                *cycles_by_count.entry(count).or_default() += costed.cycles;
            }
        }
    }
    let dear = cycles_by_count.into_iter().filter(|&(_, cycles)| cycles >= least);
    let variants = dear.sorted_by_key(|&(_, cycles)| Reverse(cycles)).filter_map(|(from, _)| {
        let to = from - from % BLOCK;
        Some((
            Remedy::Channels { from: from as u32, to: to as u32 },
            with_channels(model, from, to)?,
        ))
    });
    variants.take(MAX_VARIANTS).collect()
}

fn layouts<'m>(
    model: &Model<'m>,
    operators: &[Costed<'_>],
    least: u64,
) -> Vec<(Remedy, Model<'m>)> {
    let Some(main) = model.main_id() else { return Vec::new() };
    let (block, wiring) = (&model[main], Wiring::of(&model[main]));
    let dear = operators.iter().filter(|costed| {
        costed.op.kind == OpKind::Transpose && costed.site.block == main && costed.cycles >= least
    });
    let variants = dear.filter_map(|costed| {
        let (port, is_input) = port_of(block, &wiring, costed.site.op)?;
        let better = if is_input { costed.op.output() } else { costed.op.input(0) };
        let (port, shape) = (block[port].name.to_string(), better.dims.to_vec());
        Some((Remedy::PortLayout { port, is_input, shape }, without_transpose(model, costed.site)))
    });
    variants.take(MAX_VARIANTS).collect()
}

/// How many operators compute in floats on the CPU, and their cycles.
fn floats(profile: &Profile) -> (usize, u64) {
    let in_floats = profile.entries.iter().filter(|entry| {
        entry.processor == Some(Processor::Cpu)
            && matches!(&entry.subject, Subject::Operator(operator) if operator.has_floats)
    });
    in_floats.fold((0, 0), |(count, sum), entry| (count + 1, sum.saturating_add(entry.cycles)))
}
