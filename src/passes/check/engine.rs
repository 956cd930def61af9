//! Runs the rules over a model, tier by tier.

use std::sync::{LazyLock, OnceLock};

use super::context::Standing;
use super::problem::{Details, Part};
use super::rules::{DOUBTABLE, Stage, holds_for_native};
use super::{Check, Context, Options, Problem, Rule, Target, Verdict, backend};
use crate::diag::Severity;
use crate::ir::{Model, OpId, OpKind, OpView, ValueId, Wiring};
use crate::parallel::{self, SPAN};
use crate::ranges::Ranges;
use crate::target::backend::Heading;

/// A problem with its rule and its final severity.
pub(super) struct Breach {
    pub rule: Heading,
    pub severity: Severity,
    /// Whether rewriting or running the model would be unsafe.
    pub unsound: bool,
    pub details: Box<Details>,
}

type OpCheck = fn(OpView<'_>, &Context<'_>) -> Verdict;
type ValueCheck = fn(ValueId, &Context<'_>) -> Verdict;
type BlockCheck = fn(&Context<'_>, &mut Vec<Problem>);
type ModelCheck = fn(&Model<'_>, &mut Vec<Problem>);
type Found = Vec<(&'static Rule, Problem)>;

/// Rules that run together, sorted by what they look at. So a tier reads each operator once.
struct Tier {
    stage: Stage,
    of_model: Vec<(&'static Rule, ModelCheck)>,
    of_block: Vec<(&'static Rule, BlockCheck)>,
    of_value: Vec<(&'static Rule, ValueCheck)>,
    by_kind: Vec<Vec<(&'static Rule, OpCheck)>>,
    /// The kinds that have a rule, unless all do.
    kinds: Option<Vec<OpKind>>,
}

static TIERS: LazyLock<Vec<Tier>> = LazyLock::new(|| {
    let of_stage = |stage: Stage| stage.tiers().iter().map(move |rules| Tier::new(stage, rules));
    Stage::ALL.into_iter().flat_map(of_stage).collect()
});

fn tiers(target: Target) -> impl Iterator<Item = &'static Tier> {
    TIERS.iter().filter(move |tier| tier.stage != Stage::U55 || target != Target::Tosa)
}

/// How much of a model that fails is looked at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    Whole,
    /// Enough to tell whether it is sound, and to find the doubts about intent.
    Outline,
}

impl Breach {
    pub(super) fn is_allowed(&self, options: &Options) -> bool {
        options.allow.iter().any(|rule| rule.code == self.rule.code)
    }

    pub(super) fn fails(&self, options: &Options) -> bool {
        self.severity == Severity::Error && !self.is_allowed(options)
    }
}

pub(super) fn run(model: &Model<'_>, options: &Options, extent: Extent) -> Vec<Breach> {
    let operators = model.operator_count();
    let (mut breaches, in_blocks) = parallel::join(
        operators,
        || check_model(model, options.target),
        || check_blocks(model, options, extent),
    );
    breaches.extend(in_blocks);
    breaches
}

fn check_model(model: &Model<'_>, target: Target) -> Vec<Breach> {
    let mut breaches = Vec::new();
    for tier in tiers(target) {
        for &(rule, check) in &tier.of_model {
            let mut problems = Vec::new();
            check(model, &mut problems);
            breaches.extend(
                problems.into_iter().map(|it| tier.judge(rule.heading(), it.or_of(rule), true)),
            );
        }
    }
    breaches
}

fn check_blocks(model: &Model<'_>, options: &Options, extent: Extent) -> Vec<Breach> {
    let backend = options.backend();
    let mut breaches = Vec::new();
    let graphs = model.graphs_by_name();
    let (captured, has_control_flow) = (OnceLock::new(), OnceLock::new());
    let main = model.main_id();
    for (block_id, block) in model.blocks() {
        let wiring = Wiring::of(block);
        let ranges = Ranges::of(block, &wiring);
        let mut cx = Context {
            model,
            block_id,
            block,
            wiring: &wiring,
            target: options.target,
            backend: backend.as_deref(),
            is_main: main == Some(block_id),
            has_control_flow: &has_control_flow,
            graphs: &graphs,
            captured: &captured,
            standings: vec![Standing::Clean; block.ops.len()],
            ranges: Some(&ranges),
        };
        let earlier = breaches.len();
        for tier in tiers(Target::Tosa) {
            tier.run(&mut cx, &mut breaches);
        }
        let (Some(backend), Some(last)) = (cx.backend, TIERS.last()) else { continue };
        let limits = TIERS.iter().filter(|tier| tier.stage == Stage::U55);
        if extent == Extent::Outline && breaches[earlier..].iter().any(|it| it.fails(options)) {
            let limits = limits.filter(|_| wiring.has_any(DOUBTABLE));
            limits.for_each(|tier| tier.run(&mut cx, &mut breaches));
            continue;
        }
        // The detectors only ask which operators are valid, and that is settled.
        let valid = cx.clone();
        let (mut found, ()) = parallel::join(
            block.ops.len(),
            || backend::problems(&valid, backend),
            || limits.for_each(|tier| tier.run(&mut cx, &mut breaches)),
        );
        found.retain(|(_, problem)| problem.0.op.is_none_or(|op| cx.is_clean(op)));
        breaches.extend(found.into_iter().map(|(rule, it)| last.record(rule, it, &mut cx)));
    }
    breaches
}

impl Problem {
    /// With the severity of `rule`, unless it has its own.
    fn or_of(mut self, rule: &Rule) -> Self {
        self.0.severity.get_or_insert(rule.severity);
        self
    }
}

impl Tier {
    fn new(stage: Stage, rules: &'static [Rule]) -> Self {
        let mut tier = Self {
            stage,
            of_model: Vec::new(),
            of_block: Vec::new(),
            of_value: Vec::new(),
            by_kind: vec![Vec::new(); OpKind::ALL.len() + 1],
            kinds: Some(Vec::new()),
        };
        rules.iter().for_each(|rule| tier.add(rule, rule.check));
        tier
    }

    fn add(&mut self, rule: &'static Rule, check: Check) {
        match check {
            Check::Op(kinds, check) => {
                kinds.iter().for_each(|&kind| self.by_kind[kind.slot()].push((rule, check)));
                self.kinds.iter_mut().for_each(|all| all.extend(kinds));
            }
            Check::EveryOp(check) => {
                self.by_kind.iter_mut().for_each(|it| it.push((rule, check)));
                self.kinds = None;
            }
            Check::EveryValue(check) => self.of_value.push((rule, check)),
            Check::Block(check) => self.of_block.push((rule, check)),
            Check::Model(check) => self.of_model.push((rule, check)),
            Check::All(checks) => checks.iter().for_each(|&check| self.add(rule, check)),
        }
    }

    fn run(&self, cx: &mut Context<'_>, breaches: &mut Vec<Breach>) {
        for (rule, problem) in self.problems(cx).into_iter().flatten() {
            breaches.push(self.record(rule.heading(), problem.or_of(rule), cx));
        }
    }

    /// One task for each block rule, then one for each span of the block.
    fn problems(&self, cx: &Context<'_>) -> Vec<Found> {
        let is_idle = self.of_value.is_empty()
            && self.kinds.as_ref().is_some_and(|kinds| !cx.wiring.has_any(kinds));
        let items = if is_idle { 0 } else { cx.block.ops.len().max(cx.block.values.len()) };
        let spans = items.div_ceil(SPAN);
        parallel::map(cx.block.ops.len(), 0..self.of_block.len() + spans, |task| {
            let Some(&(rule, check)) = self.of_block.get(task) else {
                return self.problems_from((task - self.of_block.len()) * SPAN, cx);
            };
            let mut problems = Vec::new();
            check(cx, &mut problems);
            problems.into_iter().map(|problem| (rule, problem)).collect()
        })
    }

    fn problems_from(&self, start: usize, cx: &Context<'_>) -> Found {
        let span = |len: usize| start as u32..len.min(start + SPAN) as u32;
        let mut found = Vec::new();
        // A back end without faults has the last word on what the NPU can do.
        let exact = cx.backend.filter(|it| self.stage == Stage::U55 && it.faults().is_none());
        for id in span(cx.block.ops.len()).map(OpId) {
            // Vela drops an operator that reaches no output before it asks what the NPU can do.
            let ignored = self.stage == Stage::U55 && !cx.wiring.is_live(id);
            if ignored || cx.standings[id.index()] != Standing::Clean {
                continue;
            }
            let op = cx.block.view(id);
            let is_native = exact.is_some_and(|it| !op.inputs.is_empty() && it.is_native(op));
            let rules = self.by_kind[op.kind.slot()].iter();
            for &(rule, check) in rules.filter(|(rule, _)| !is_native || holds_for_native(rule)) {
                if let Err(problem) = check(op, cx) {
                    found.push((rule, problem.at_op(id)));
                }
            }
        }
        for &(rule, check) in &self.of_value {
            for id in span(cx.block.values.len()).map(ValueId) {
                if let Err(problem) = check(id, cx) {
                    found.push((rule, problem.at_value(id)));
                }
            }
        }
        found
    }

    /// Places a problem in its block, and hides what it concerns from the later tiers.
    fn record(&self, rule: Heading, problem: Problem, cx: &mut Context<'_>) -> Breach {
        let mut problem = problem.in_block(cx.block_id);
        let details = &mut problem.0;
        let live = details.op.is_none_or(|op| cx.wiring.is_live(op));
        if let Some(value) = details.value {
            details.op = details.op.or(cx.wiring.producer(value));
            if let (Some(op), Part::Whole) = (details.op, details.part) {
                details.part = Part::naming(&cx.block[op], value);
            }
        }
        if details.severity.unwrap_or(Severity::Error) == Severity::Error && !details.repairable {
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

    fn judge(&self, rule: Heading, Problem(mut details): Problem, live: bool) -> Breach {
        let mut severity = details.severity.unwrap_or(Severity::Error);
        if self.stage == Stage::Tosa && !live && !details.even_if_unused {
            severity = Severity::Warning;
            details.notes.push("the operator reaches no output, so Vela ignores it".into());
        }
        let invalid = self.stage != Stage::U55 && severity == Severity::Error;
        Breach { rule, severity, unsound: invalid && !details.repairable, details }
    }
}
