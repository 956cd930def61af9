//! What would become of each operator: native, repaired at a cost, or refused with a reason.

use serde::Serialize;

use super::Options;
pub use super::emitter::Cost;
use super::emitter::Purpose;
use super::lower::Lowering;
use crate::check;
use crate::diag::Refusal;
use crate::ir::{DType, HashMap, Model, Site, Wiring};

/// What becomes of one operator on the NPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "step", rename_all = "kebab-case")]
pub enum Step {
    /// It stays as it is. So does any operator that reaches no output.
    Native,
    /// Other operators take its place.
    Repaired {
        /// The stable name of the rule.
        rule: &'static str,
        /// What those operators take.
        cost: Cost,
    },
    /// It cannot run on the NPU.
    Refused(Refusal),
}

/// A [`Step`] for each operator of a model.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// Native operators are left out.
    steps: HashMap<Site, Step>,
    partners: HashMap<Site, Site>,
}

/// One operator of a [`Plan`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Planned<'a> {
    /// The block it is in, unless that is the model's entry block.
    pub block: Option<&'a str>,
    /// Its position in its block, counted from 0.
    pub index: usize,
    /// Its kind, such as `GREATER`.
    pub operator: String,
    /// The name of its first result.
    pub tensor: &'a str,
    /// The bytes of its operands and results, constants aside.
    pub bytes: u64,
    /// What becomes of it.
    #[serde(flatten)]
    pub step: &'a Step,
}

/// Says what a [rewrite](fn@super::rewrite) with `options` would do to each operator of `model`,
/// without building the result. The ports stay as they are, and nothing is optimized.
///
/// The operators of a graph that control flow calls are planned as if the graph stood alone.
///
/// ```
/// use tosa_u55::rewrite::{Options, Step, plan};
/// use tosa_u55::{Model, diag::Refusal};
///
/// let model = Model::from_text(
///     "%a: i32[8] = abs %x: i32[8]
///      %b: i8[8] = cast %a
///      %y: f32[8] = cast %b
///      output %y",
/// )?;
/// let mut options = Options::default();
/// options.emulate = true;
/// let plan = plan(&model, &options);
/// let steps: Vec<_> = plan.operators(&model).map(|operator| operator.step).collect();
/// assert!(matches!(
///     steps[..],
///     [Step::Native, Step::Repaired { rule: "narrowing-cast", .. }, Step::Refused(Refusal::Float)]
/// ));
/// # Ok::<(), tosa_u55::Error>(())
/// ```
pub fn plan(model: &Model<'_>, options: &Options) -> Plan {
    let mut plan = Plan::default();
    if !options.is_sound
        && !check::check(model, &check::Options::new(check::Target::Tosa)).is_sound()
    {
        plan.steps.extend(sites(model).map(|site| (site, Step::Refused(Refusal::Invalid))));
        return plan;
    }
    let Lowering { repairs, refusals, .. } = Lowering::of(model, options, Purpose::Price);
    for repair in repairs {
        let step = Step::Repaired { rule: repair.name, cost: repair.cost };
        plan.steps.entry(repair.site).or_insert(step);
        plan.partners.extend(repair.rescale.map(|rescale| (rescale, repair.site)));
    }
    plan.steps.extend(refusals.into_iter().map(|(site, reason)| (site, Step::Refused(reason))));
    plan.pair_up(model);
    plan
}

impl Plan {
    /// Each operator of `model`, which is the one that was planned, in file order.
    pub fn operators<'a>(&'a self, model: &'a Model<'_>) -> impl Iterator<Item = Planned<'a>> {
        let main = model.main_id();
        sites(model).map(move |site| {
            let block = &model[site.block];
            let tensors =
                block.view(site.op).input_values().chain(block.view(site.op).output_values());
            Planned {
                block: (Some(site.block) != main).then_some(&*block.name),
                index: site.op.index(),
                operator: block[site.op].kind.spec_name(),
                tensor: block[site.op].outputs.first().map_or("", |&result| &block[result].name),
                bytes: tensors
                    .filter(|it| !it.is_constant())
                    .filter_map(|it| it.byte_len())
                    .fold(0, u64::saturating_add),
                step: self.at(site),
            }
        })
    }

    pub(crate) fn at(&self, site: Site) -> &Step {
        self.steps.get(&site).unwrap_or(&Step::Native)
    }

    /// The operator whose sums the one at `site` reads, if the two run on the NPU only together.
    /// It bears the cost of both.
    pub(crate) fn partner(&self, site: Site) -> Option<Site> {
        self.partners.get(&site).copied()
    }

    /// An int48 tensor cannot leave the NPU, so its producer and readers are refused together.
    fn pair_up(&mut self, model: &Model<'_>) {
        for (id, block) in model.blocks() {
            let wiring = Wiring::of(block);
            for value in block.value_ids().filter(|&value| block[value].dtype == DType::I48) {
                let producer = wiring.producer(value).filter(|&op| !block[op].inputs.is_empty());
                let Some(producer) = producer else { continue };
                for &op in wiring.consumers(value).iter().filter(|&&op| wiring.is_live(op)) {
                    let site = |op| Site { block: id, op };
                    self.partners.entry(site(op)).or_insert(site(producer));
                }
            }
        }
        let head = |site| std::iter::successors(Some(site), |&it| self.partner(it)).last();
        let mut pairs: Vec<_> =
            self.partners.keys().filter_map(|&it| Some((it, head(it)?))).collect();
        pairs.sort_unstable();
        let reversed = pairs.iter().map(|&(reader, head)| (head, reader));
        for (from, to) in pairs.iter().copied().chain(reversed) {
            if let (Step::Refused(reason), Step::Native | Step::Repaired { .. }) =
                (self.at(from), self.at(to))
            {
                self.steps.insert(to, Step::Refused(reason.clone()));
            }
        }
    }
}

fn sites<'a>(model: &'a Model<'_>) -> impl Iterator<Item = Site> + 'a {
    let counts: Vec<_> = model.blocks().map(|(block, graph)| (block, graph.op_ids())).collect();
    counts.into_iter().flat_map(|(block, ops)| ops.map(move |op| Site { block, op }))
}
