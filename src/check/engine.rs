//! Runs the rules over a model, tier by tier.

use std::sync::LazyLock;

use super::context::Standing;
use super::problem::{Details, Part};
use super::rules::Stage;
use super::{Check, Context, Problem, Rule, Target, Verdict};
use crate::diag::Severity;
use crate::ir::{HashSet, Model, OpKind, OpView, ValueKind, Wiring};
use crate::ranges::Ranges;

/// A problem with its rule and its final severity.
pub(super) struct Breach {
    pub rule: &'static Rule,
    pub severity: Severity,
    /// Whether rewriting or running the model would be unsafe.
    pub unsound: bool,
    pub details: Box<Details>,
}

type OpRule = (&'static Rule, fn(OpView<'_>, &Context<'_>) -> Verdict);

/// Rules that run together, with the per-operator ones indexed by kind.
struct Tier {
    stage: Stage,
    rules: &'static [Rule],
    by_kind: Vec<Vec<OpRule>>,
}

static TIERS: LazyLock<Vec<Tier>> = LazyLock::new(|| {
    let of_stage = |stage: Stage| stage.tiers().iter().map(move |rules| Tier::new(stage, rules));
    Stage::ALL.into_iter().flat_map(of_stage).collect()
});

pub(super) fn run(model: &Model<'_>, target: Target) -> Vec<Breach> {
    let tiers = || TIERS.iter().filter(|tier| tier.stage != Stage::U55 || target != Target::Tosa);
    let mut breaches = Vec::new();
    for tier in tiers() {
        for rule in tier.rules {
            let Check::Model(check) = rule.check else { continue };
            let mut problems = Vec::new();
            check(model, &mut problems);
            breaches.extend(problems.into_iter().map(|it| tier.judge(rule, it, true)));
        }
    }
    let graphs = model.graphs_by_name();
    let captured = captured_names(model);
    let main = model.main_id();
    for (block_id, block) in model.blocks() {
        let wiring = Wiring::of(block);
        let mut cx = Context {
            model,
            block_id,
            block,
            wiring: &wiring,
            target,
            is_main: main == Some(block_id),
            graphs: &graphs,
            captured: &captured,
            standings: vec![Standing::Clean; block.ops.len()],
            ranges: Some(Ranges::of(block, &wiring)),
        };
        for tier in tiers() {
            for (rule, problem) in tier.problems(&cx) {
                breaches.push(tier.record(rule, problem, &mut cx));
            }
        }
    }
    breaches
}

fn captured_names<'m>(model: &'m Model<'_>) -> HashSet<&'m str> {
    let names = |declared: bool| {
        let values = model.blocks().flat_map(|(_, block)| &block.values);
        values.filter(move |it| (it.kind != ValueKind::Undeclared) == declared).map(|it| &*it.name)
    };
    let undeclared: HashSet<_> = names(false).collect();
    names(true).filter(|name| undeclared.contains(name)).collect()
}

impl Tier {
    fn new(stage: Stage, rules: &'static [Rule]) -> Self {
        let mut by_kind = vec![Vec::new(); OpKind::ALL.len() + 1];
        for rule in rules {
            match rule.check {
                Check::Op(kinds, check) => {
                    kinds.iter().for_each(|&kind| by_kind[slot(kind)].push((rule, check)));
                }
                Check::EveryOp(check) => by_kind.iter_mut().for_each(|it| it.push((rule, check))),
                Check::Block(_) | Check::Model(_) => {}
            }
        }
        Self { stage, rules, by_kind }
    }

    fn problems(&self, cx: &Context<'_>) -> Vec<(&'static Rule, Problem)> {
        let mut found = Vec::new();
        for rule in self.rules {
            let Check::Block(check) = rule.check else { continue };
            let mut problems = Vec::new();
            check(cx, &mut problems);
            found.extend(problems.into_iter().map(|problem| (rule, problem)));
        }
        for id in cx.block.op_ids() {
            // Vela drops an operator that reaches no output before it asks what the NPU can do.
            let ignored = self.stage == Stage::U55 && !cx.wiring.is_live(id);
            if ignored || cx.standings[id.index()] != Standing::Clean {
                continue;
            }
            let op = cx.block.view(id);
            for &(rule, check) in &self.by_kind[slot(op.kind)] {
                if let Err(problem) = check(op, cx) {
                    found.push((rule, problem.at_op(id)));
                }
            }
        }
        found
    }

    /// Places a problem in its block, and hides what it concerns from the later tiers.
    fn record(&self, rule: &'static Rule, problem: Problem, cx: &mut Context<'_>) -> Breach {
        let mut problem = problem.in_block(cx.block_id);
        let details = &mut problem.0;
        let live = details.op.is_none_or(|op| cx.wiring.is_live(op));
        if let Some(value) = details.value {
            details.op = details.op.or(cx.wiring.producer(value));
            if let (Some(op), Part::Whole) = (details.op, details.part) {
                details.part = Part::naming(&cx.block[op], value);
            }
        }
        if details.severity.unwrap_or(rule.severity) == Severity::Error && !details.repairable {
            let standing = match self.stage {
                Stage::U55 => Standing::Unsupported,
                Stage::Structure | Stage::Tosa => Standing::Invalid,
            };
            if live && standing == Standing::Invalid {
                cx.ranges = None;
            }
            let readers = details.value.map_or(&[][..], |value| cx.wiring.consumers(value));
            for op in details.op.iter().chain(readers) {
                cx.standings[op.index()] = standing.max(cx.standings[op.index()]);
            }
        }
        self.judge(rule, problem, live)
    }

    fn judge(&self, rule: &'static Rule, Problem(mut details): Problem, live: bool) -> Breach {
        let mut severity = details.severity.unwrap_or(rule.severity);
        if self.stage == Stage::Tosa && !live && !details.even_if_unused {
            severity = Severity::Warning;
            details.notes.push("the operator reaches no output, so Vela ignores it".into());
        }
        let invalid = self.stage != Stage::U55 && severity == Severity::Error;
        Breach { rule, severity, unsound: invalid && !details.repairable, details }
    }
}

fn slot(kind: OpKind) -> usize {
    match kind {
        OpKind::Unknown(_) => 0,
        known => known.wire() as usize,
    }
}
