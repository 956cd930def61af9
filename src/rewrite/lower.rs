//! Runs the rules over a whole model, and traces what is still wrong back to the original.

use std::borrow::Cow;

use super::emitter::{Draft, Emitter};
use super::rule::Tier;
use super::{Change, Options, Rejected, RetypedPort, Rewritten, finish, rules, separate};
use crate::diag::{Finding, Report, Severity};
use crate::integer_io::Direction;
use crate::ir::{
    Block, BlockId, HashMap, HashSet, Model, OpId, OpKind, OpView, Region, Site, ValueId,
};
use crate::{check, spec, target};

/// How the note with the reason for a refusal starts.
pub(super) const REFUSAL: &str = "not repaired: ";

/// `report` is the check of `source`, which has to be sound.
pub(super) fn lower<'a>(
    source: &'a Model<'a>,
    options: &Options,
    report: Report,
) -> Result<Rewritten<'a>, Rejected> {
    let tier = options.tier();
    let has_work = tier >= Tier::Emulate || !report.passed() || needs_plain_rewrite(source, tier);
    let Some(main) = source.main_id().filter(|_| has_work) else {
        return Ok(Rewritten::unchanged(source, report));
    };
    let emitter = Emitter::new(source, rules::ALL, tier, options.budget);
    let mut model = without_graphs(source);
    let mut trace = Trace::default();
    let mut changes = Vec::new();
    // Emulation inlines every graph that the entry block calls.
    for (id, block) in source.blocks().filter(|&(id, _)| tier < Tier::Emulate || id == main) {
        let mut draft = emitter.rewrite(id);
        finish::sweep(&mut draft);
        if tier >= Tier::Emulate {
            separate::separate(&mut draft);
        }
        finish::name(&mut draft);
        changes.extend(list_changes(block, id != main, &draft));
        trace.record(id, &mut draft);
        model[id] = draft.block;
    }
    let retyped_ports = retyped(&source[main], &model[main]);
    if changes.is_empty()
        && retyped_ports.is_empty()
        && model[main].ops.len() <= source[main].ops.len()
    {
        let report = trace.annotate(report, Some);
        return accept(Rewritten::unchanged(source, report), options)
            .map_err(|report| Rejected { report });
    }
    if tier >= Tier::Emulate {
        keep_called_graphs(&mut model, source, main);
    }
    let remaining = check::check(&model, &options.check);
    let remaining = trace.annotate(remaining, |site| trace.source_of(site, main));
    let result = Rewritten { changes, retyped_ports, ..Rewritten::unchanged(source, remaining) };
    accept(Rewritten { model: Cow::Owned(model), ..result }, options)
        .map_err(|remaining| Rejected { report: trace.blame(report, remaining, main) })
}

/// Under `strict` a failed check may hold mere warnings, which optimizing may yet remove.
fn accept<'a>(result: Rewritten<'a>, options: &Options) -> Result<Rewritten<'a>, Report> {
    let may_go = |finding: &Finding| {
        let severity = check::Rule::find(finding.code).map(|rule| rule.severity);
        options.optimize && options.check.strict && severity == Some(Severity::Warning)
    };
    if result.report.errors().all(may_go) { Ok(result) } else { Err(result.report) }
}

/// Whether a model that passes the check holds something that a plain rewrite changes.
fn needs_plain_rewrite(model: &Model<'_>, tier: Tier) -> bool {
    let is_odd_cast = |op: OpView<'_>| match tier {
        _ if op.kind != OpKind::Cast => false,
        Tier::Tosa => !spec::cast_is_legal(op.input(0).dtype, op.output().dtype),
        _ => !target::is_native(op),
    };
    model.blocks().any(|(_, block)| {
        block.op_ids().any(|op| is_odd_cast(block.view(op)))
            || block.values.iter().any(|it| it.extras.as_ref().is_some_and(|it| it.external))
    })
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

/// Drops the other graphs if all control flow is gone, and otherwise copies them for the check.
fn keep_called_graphs<'a>(model: &mut Model<'a>, source: &Model<'a>, main: BlockId) {
    if model[main].ops.iter().any(|op| op.attr.graphs().is_some()) {
        source.blocks().filter(|&(id, _)| id != main).for_each(|(id, it)| model[id] = it.clone());
    } else {
        model.regions = vec![model.regions.swap_remove(main.region)];
        model.regions[0].blocks.truncate(1);
    }
}

fn list_changes(source: &Block<'_>, is_inner: bool, draft: &Draft<'_>) -> Vec<Change> {
    if draft.repairs.is_empty() {
        return Vec::new();
    }
    let mut sizes = vec![(0, 0); source.ops.len()];
    for (op, origin) in draft.block.ops.iter().zip(&draft.origins).filter(|it| it.1.rule.is_some())
    {
        let (operators, bytes) = &mut sizes[origin.op.index()];
        match op.kind {
            OpKind::Const => *bytes += draft.block[op.outputs[0]].data.len() as u64,
            OpKind::ConstShape => {}
            _ => *operators += 1,
        }
    }
    let mut listed = HashSet::default();
    let repairs = draft.repairs.iter().filter(|repair| listed.insert(repair.op));
    let changes = repairs.map(|repair| {
        let (op, (operators, constant_bytes)) = (source.view(repair.op), sizes[repair.op.index()]);
        let is_new = |bytes| if repair.name == rules::FOLD { 0 } else { bytes };
        Change {
            rule: repair.name,
            summary: repair.summary,
            operator: op.kind.spec_name(),
            tensor: op.output_values().next().map(|it| it.name.to_string()).unwrap_or_default(),
            block: is_inner.then(|| source.name.to_string()),
            operators,
            constant_bytes,
            expensive: Change::is_expensive(operators, is_new(constant_bytes)),
        }
    });
    changes.collect()
}

fn retyped(before: &Block<'_>, after: &Block<'_>) -> Vec<RetypedPort> {
    let side = |direction, old: &[ValueId], new: &[ValueId]| {
        let pairs = old.iter().zip(new).map(|(&old, &new)| (&before[old], after[new].dtype));
        let changed = pairs.filter(|(old, to)| old.dtype != *to);
        let port = |(old, to): (&crate::ir::Value<'_>, _)| RetypedPort {
            name: old.name.to_string(),
            direction,
            from: old.dtype,
            to,
        };
        changed.map(port).collect::<Vec<_>>()
    };
    let inputs = side(Direction::Input, &before.inputs, &after.inputs);
    [inputs, side(Direction::Output, &before.outputs, &after.outputs)].concat()
}

/// Leads from the operators of the result back to those of the source.
#[derive(Default)]
struct Trace {
    origins: HashMap<BlockId, Vec<OpId>>,
    refusals: HashMap<Site, String>,
}

impl Trace {
    fn record(&mut self, block: BlockId, draft: &mut Draft<'_>) {
        self.origins.insert(block, draft.origins.iter().map(|origin| origin.op).collect());
        let refusals = draft.refusals.drain(..);
        self.refusals.extend(refusals.map(|(op, reason)| (Site { block, op }, reason)));
    }

    fn source_of(&self, site: Site, main: BlockId) -> Option<Site> {
        // When the other graphs are dropped, the entry block becomes the first.
        let is_first = site.block == BlockId { region: 0, block: 0 };
        let block = if self.origins.len() == 1 && is_first { main } else { site.block };
        Some(Site { block, op: *self.origins.get(&block)?.get(site.op.index())? })
    }

    /// Adds to each finding why its operators were not repaired.
    fn annotate(&self, mut report: Report, source_of: impl Fn(Site) -> Option<Site>) -> Report {
        for finding in &mut report.findings {
            let mut seen = HashSet::default();
            let reasons = finding.sites().filter_map(|site| self.refusals.get(&source_of(site)?));
            let notes = reasons.filter(|&reason| seen.insert(reason)).take(3);
            let notes: Vec<_> = notes.map(|reason| format!("{REFUSAL}{reason}")).collect();
            finding.notes.extend(notes);
        }
        report
    }

    /// The findings of the `original` report that the errors `remaining` in the result go back to.
    fn blame(&self, mut original: Report, remaining: Report, main: BlockId) -> Report {
        let sites = remaining.findings.iter().flat_map(Finding::sites);
        let unrepaired: HashSet<Site> = sites.filter_map(|it| self.source_of(it, main)).collect();
        let codes: HashSet<&str> = remaining.findings.iter().map(|finding| finding.code).collect();
        original.findings.retain(|finding| {
            let is_refused = finding.sites().any(|site| self.refusals.contains_key(&site));
            let mut sites = finding.sites().peekable();
            let is_left = sites.peek().is_none() || sites.any(|site| unrepaired.contains(&site));
            is_refused || is_left && codes.contains(finding.code)
        });
        // Whatever the original does not explain arose in the rewrite, and is shown as it is there.
        if original.passed() { remaining } else { self.annotate(original, Some) }
    }
}
