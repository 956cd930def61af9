//! Runs the rules and the cures over a whole model, and traces what is still wrong to its source.
//!
//! While this runs, an operator's origin is its place in the *source*, the model that was given.
//! Origins that the source had of its own are put back at the end.

use std::borrow::Cow;

use itertools::Itertools;

use super::emitter::{Emitter, Purpose, Repair};
use super::{Change, Options, RetypedPort, Rewritten, rules};
use crate::diag::{Finding, Refusal, Report, Severity};
use crate::ir::{Block, BlockId, HashMap, HashSet, Model, OpKind, OpView, Region, Site};
use crate::target::backend::{Cured, Uncured};
use crate::{check, parallel, wrapping};

/// A model after the rules and the cures.
pub(super) struct Lowering<'a> {
    source: &'a Model<'a>,
    model: Model<'a>,
    /// In the order in which they were made. An operator can have several.
    pub repairs: Vec<Repair>,
    /// The cures that concern no one operator.
    amendments: Vec<Change>,
    /// The source operators behind the errors that remain, and why they do.
    pub refusals: HashMap<Site, Refusal>,
    /// The check of the result, with its sites turned into those of the source.
    pub remaining: Report,
}

/// `report` is the [outline](check::outline) of `source`, which has to be sound. The error is what
/// is left of its whole check.
pub(super) fn repair<'a>(
    source: &'a Model<'a>,
    options: &Options,
    report: Report,
) -> Result<Rewritten<'a>, Report> {
    let is_clean = report.findings.is_empty() && options.check.allow.is_empty();
    if is_clean && !options.emulates() || source.main_id().is_none() {
        return Ok(Rewritten::unchanged(source, options, report));
    }
    let lowering = Lowering::of(source, options, Purpose::Rewrite);
    let retyped_ports = RetypedPort::between(source, &lowering.model);
    let grew = lowering.model.operator_count() > source.operator_count();
    if report.passed() && lowering.repairs.is_empty() && retyped_ports.is_empty() && !grew {
        return Ok(Rewritten::unchanged(source, options, report));
    }
    if !lowering.remaining.passed() {
        return Err(lowering.blame(check::check(source, &options.lenient_check())));
    }
    Ok(finish(lowering, options, retyped_ports, report))
}

/// The same without a check of `source`, for a caller that knows it to be sound. The error is the
/// check of the result, with its sites turned into those of `source`.
pub(super) fn repair_sound<'a>(
    source: &'a Model<'a>,
    options: &Options,
) -> Result<Rewritten<'a>, Report> {
    let mut lowering = Lowering::of(source, options, Purpose::Rewrite);
    if !lowering.remaining.passed() {
        lowering.remaining.errors_mut().for_each(|finding| explain(finding, &lowering.refusals));
        return Err(lowering.remaining);
    }
    let retyped_ports = RetypedPort::between(source, &lowering.model);
    Ok(finish(lowering, options, retyped_ports, Report::default()))
}

fn finish<'a>(
    lowering: Lowering<'a>,
    options: &Options,
    retyped_ports: Vec<RetypedPort>,
    report: Report,
) -> Rewritten<'a> {
    let source = lowering.source;
    let (changes, has_origins) = parallel::join(
        source.operator_count(),
        || lowering.changes(),
        || source.blocks().any(|(_, block)| block.ops.iter().any(|op| op.origin.is_some())),
    );
    let Lowering { mut model, remaining, .. } = lowering;
    let blocks = model.regions.iter_mut().flat_map(|region| &mut region.blocks);
    for block in blocks.filter(|_| has_origins) {
        for op in &mut block.ops {
            op.origin = op.origin.map(|site| source[site.block][site.op].origin.unwrap_or(site));
        }
    }
    let model = Cow::Owned(model);
    Rewritten {
        model,
        changes,
        retyped_ports,
        ..Rewritten::unchanged(source, options, remaining.succeeding(report))
    }
}

impl<'a> Lowering<'a> {
    /// `source` has to be sound.
    pub(super) fn of(source: &'a Model<'a>, options: &Options, purpose: Purpose) -> Self {
        let emitter = Emitter::new(source, rules::ALL, options, purpose);
        let mut model = without_graphs(source);
        let (mut repairs, mut declined) = (Vec::new(), HashMap::default());
        let mut emit = |model: &mut Model<'a>, id: BlockId| {
            let emitted = emitter.rewrite(id);
            model[id] = emitted.block;
            repairs.extend(emitted.repairs);
            declined.extend(emitted.refusals);
        };
        if let Some(main) = source.main_id() {
            emit(&mut model, main);
            let is_inlined = options.emulates()
                && purpose == Purpose::Rewrite
                && model[main].ops.iter().all(|op| op.attr.graphs().is_none());
            if is_inlined {
                model.regions = vec![model.regions.swap_remove(main.region as usize)];
                model.regions[0].blocks.truncate(1);
            } else {
                source.blocks().filter(|it| it.0 != main).for_each(|it| emit(&mut model, it.0));
            }
        }
        // A back end with faults has this among them, so that `check` reports it.
        if options.check.backend().is_some_and(|backend| backend.faults().is_none()) {
            let blocks = model.regions.iter_mut().flat_map(|region| &mut region.blocks);
            let sites = blocks.flat_map(wrapping::cure);
            repairs.extend(sites.map(|site| Repair::new(site, wrapping::NAME, wrapping::REMEDY)));
        }
        let remaining = check::check(&model, &options.lenient_check());
        let mut lowering = Self {
            source,
            model,
            repairs,
            amendments: Vec::new(),
            refusals: HashMap::default(),
            remaining,
        };
        if !lowering.remaining.passed() {
            lowering.cure(options, &mut declined);
        }
        lowering.trace(options, declined);
        lowering
    }

    fn cure(&mut self, options: &Options, declined: &mut HashMap<Site, Refusal>) {
        let backend = options.check.backend();
        let Some(faults) = backend.as_ref().and_then(|it| it.faults()) else { return };
        let (allowed, mut is_changed) = (options.allowed_codes(), false);
        for block in self.model.regions.iter_mut().flat_map(|region| &mut region.blocks) {
            let cures = faults.cure(std::mem::take(block), &allowed);
            *block = cures.block;
            is_changed |= !cures.cured.is_empty();
            for Cured { fault, origin } in cures.cured {
                match origin {
                    Some(site) => self.repairs.push(Repair::new(site, fault.name, fault.remedy)),
                    None => self.amendments.push(Change::of_model(fault.name, fault.remedy)),
                }
            }
            for Uncured { origin, reason } in cures.uncured {
                declined.extend(origin.map(|site| (site, Refusal::inexact(reason))));
            }
        }
        self.amendments.dedup();
        if is_changed {
            self.remaining = check::check(&self.model, &options.lenient_check());
        }
    }

    /// Points the remaining findings at the source, and gives each error a reason. `declined` has
    /// the reasons that the rules gave.
    fn trace(&mut self, options: &Options, mut declined: HashMap<Site, Refusal>) {
        let left_out = self.repairs.iter().flat_map(|repair| repair.left_out());
        let left_out: HashSet<Site> = left_out.collect();
        // An operator that was kept with its bools as int8 is not valid TOSA. The check then has no
        // ranges, and suspects faults that the cures, which have them, know to be absent.
        let lacks_ranges = !self.remaining.is_sound();
        let backend = options.check.backend();
        let faults = backend.as_ref().and_then(|it| it.faults());
        let uncured: HashSet<Site> = declined.keys().copied().collect();
        self.remaining.findings.retain_mut(|finding| {
            let is_doubtful = lacks_ranges && faults.is_some_and(|it| it.has_code(finding.code));
            finding.occurrences.retain_mut(|occurrence| {
                let Some(site) = occurrence.site else { return true };
                let op = self.model[site.block].view(site.op);
                occurrence.site = op.origin;
                let Some(origin) = op.origin else { return true };
                if left_out.contains(&origin) || is_doubtful && !uncured.contains(&origin) {
                    return false;
                }
                if finding.severity == Severity::Error {
                    let reason =
                        || declined.remove(&origin).unwrap_or_else(|| obstacle(op, options));
                    self.refusals.entry(origin).or_insert_with(reason);
                }
                true
            });
            !finding.occurrences.is_empty()
        });
    }

    /// The findings of the `original` report that the remaining ones go back to.
    fn blame(self, mut original: Report) -> Report {
        let left = self.remaining.places();
        original.findings.retain(|finding| match finding.severity {
            Severity::Error if finding.sites().any(|site| self.refusals.contains_key(&site)) => {
                true
            }
            _ if finding.is_about_intent() => true,
            _ => finding.places().any(|place| left.contains(&place)),
        });
        // Whatever the original does not explain arose in the rewrite, and is shown as it is there.
        let mut report = if original.passed() { self.remaining } else { original };
        for finding in report.errors_mut() {
            explain(finding, &self.refusals);
        }
        report
    }

    fn changes(&self) -> Vec<Change> {
        let mut sizes: HashMap<Site, (u64, u64)> =
            self.repairs.iter().map(|repair| (repair.site, (0, 0))).collect();
        for (_, block) in self.model.blocks() {
            for op in &block.ops {
                let Some((operators, bytes)) = op.origin.and_then(|it| sizes.get_mut(&it)) else {
                    continue;
                };
                match op.kind {
                    OpKind::Const => *bytes += block[op.outputs[0]].data.len() as u64,
                    OpKind::ConstShape => {}
                    _ => *operators += 1,
                }
            }
        }
        let main = self.source.main_id();
        // An operator is listed once, under its first repair.
        let changes = self.repairs.iter().filter_map(|&Repair { site, name, summary, .. }| {
            let (operators, constant_bytes) = sizes.remove(&site)?;
            let block = &self.source[site.block];
            let op = block.view(site.op);
            let new_bytes = if name == rules::FOLD { 0 } else { constant_bytes };
            Some(Change {
                rule: name,
                summary,
                operator: op.kind.spec_name(),
                tensor: op.output_values().next().map(|it| it.name.to_string()).unwrap_or_default(),
                block: (Some(site.block) != main).then(|| block.name.to_string()),
                operators,
                constant_bytes,
                expensive: Change::is_expensive(operators, new_bytes),
            })
        });
        changes.chain(self.amendments.iter().cloned()).collect()
    }
}

/// Tells `finding` why its operators were not repaired. A few reasons stand for all.
pub(super) fn explain(finding: &mut Finding, refusals: &HashMap<Site, Refusal>) {
    let reasons = finding.sites().filter_map(|site| refusals.get(&site));
    let reasons: Vec<Refusal> = reasons.unique().take(3).cloned().collect();
    // The finding itself says the others.
    let news = reasons
        .iter()
        .filter(|reason| matches!(reason, Refusal::OverBudget { .. } | Refusal::Inexact { .. }));
    finding.notes.extend(news.map(|reason| format!("not repaired: {reason}")));
    finding.refusals = reasons;
}

/// Why no rule took `op`, which is an error as it stands.
fn obstacle(op: OpView<'_>, options: &Options) -> Refusal {
    match Emitter::type_obstacle(op) {
        _ if op.kind == OpKind::Custom => Refusal::Custom,
        Some(Refusal::Float) => Refusal::Float,
        _ if !options.emulate => Refusal::NotEmulated,
        Some(refusal) => refusal,
        None => Refusal::inexact("no exact replacement is known"),
    }
}

/// `model` with every block empty.
fn without_graphs<'a>(model: &Model<'a>) -> Model<'a> {
    let region = |region: &Region<'a>| Region {
        name: region.name.clone(),
        blocks: vec![Block::default(); region.blocks.len()],
        omitted: region.omitted,
    };
    Model {
        regions: model.regions.iter().map(region).collect(),
        writer: model.writer.clone(),
        compatibility: model.compatibility.clone(),
        uncarried: model.uncarried.clone(),
        import: model.import.clone(),
        ..*model
    }
}
