//! Looks for changes to the model that would pay, and prices each by building it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;

use super::report::{Advice, Processor, Profile, Remedy, Subject};
use super::variants::{is_convolution, port_of, with_channels, without_transpose};
use crate::ir::{Model, OpKind, OpView, Site, Wiring};

/// The NPU keeps channels in blocks of this many.
const BLOCK: i32 = 16;
/// A change has to save one part in this many of the cycles or the SRAM.
const WORTHWHILE: u64 = 20;
/// Of each kind, since every one takes a build.
const MAX_VARIANTS: usize = 3;

/// An operator of the model with its cycles.
struct Costed<'m> {
    site: Site,
    op: OpView<'m>,
    cycles: u64,
    on_cpu: bool,
}

/// `cost` gives the cycles and the SRAM of a model, if it can be built.
pub(super) fn find(
    model: &Model<'_>,
    profile: &Profile,
    cost: impl Fn(&Model<'_>) -> Option<(u64, u64)>,
) -> Vec<Advice> {
    let costed = profile.entries.iter().filter_map(|entry| {
        let Subject::Operator(operator) = &entry.subject else { return None };
        let block = &model
            .regions
            .get(operator.site.block.region)?
            .blocks
            .get(operator.site.block.block)?;
        let op = OpView { block, op: block.ops.get(operator.site.op.index())? };
        let on_cpu = entry.processor == Some(Processor::Cpu);
        Some(Costed { site: operator.site, op, cycles: entry.cycles, on_cpu })
    });
    let operators: Vec<_> = costed.collect();
    let least = (profile.cycles / WORTHWHILE).max(1);

    let variants =
        channels(model, &operators, least).into_iter().chain(layouts(model, &operators, least));
    let priced = variants.filter_map(|(remedy, variant)| {
        let (cycles, sram) = cost(&variant)?;
        let (cycles_saved, sram_saved) =
            (profile.cycles.checked_sub(cycles)?, profile.sram.saturating_sub(sram));
        Some(Advice { remedy, cycles_saved, sram_saved })
    });
    let pays = |advice: &Advice| {
        advice.cycles_saved >= least || advice.sram_saved > profile.sram / WORTHWHILE
    };
    let all = priced.chain([floats(&operators)]).filter(pays);
    all.sorted_by_key(|advice| Reverse(advice.cycles_saved)).collect()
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

fn floats(operators: &[Costed<'_>]) -> Advice {
    let in_floats = operators.iter().filter(|costed| {
        costed.on_cpu
            && costed
                .op
                .input_values()
                .chain(costed.op.output_values())
                .any(|value| value.dtype.is_float())
    });
    let (operators, cycles_saved) = in_floats
        .fold((0, 0u64), |(count, sum), costed| (count + 1, sum.saturating_add(costed.cycles)));
    Advice { remedy: Remedy::Quantize { operators }, cycles_saved, sram_saved: 0 }
}
