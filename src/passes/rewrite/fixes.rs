//! Says for each finding which rewrite removes it, or why none does.

use super::emitter::Purpose;
use super::lower::{Lowering, explain};
use super::{Options, int64};
use crate::check::{self, Target};
use crate::diag::{Fix, Place, Refusal, Report};
use crate::integer_io;
use crate::ir::{HashMap, HashSet, Model, Site, Value};
use crate::spec::Shapes;

/// Checks `model`, and marks each finding with the least [rewrite](fn@super::rewrite) that removes
/// it. A dynamic batch is taken to be 1 for that.
pub fn check(model: &Model<'_>, options: &check::Options) -> Report {
    let mut report = check::check(model, options);
    let options = Options { check: options.clone(), ..Options::default() };
    mark_from(model, &options, &mut report, &[Fix::Rewrite, Fix::IntegerIo, Fix::Emulate]);
    report
}

/// The same for the findings that a rewrite with the `given` options has left.
pub(super) fn mark(model: &Model<'_>, given: &Options, report: &mut Report) {
    let unused = [(Fix::IntegerIo, given.integer_io), (Fix::Emulate, given.emulate)];
    let fixes: Vec<Fix> = unused.into_iter().filter(|it| !it.1).map(|it| it.0).collect();
    mark_from(model, given, report, &fixes);
}

/// Each of `fixes` is tried on top of those before it.
fn mark_from(model: &Model<'_>, given: &Options, report: &mut Report, fixes: &[Fix]) {
    if report.findings.is_empty() || fixes.is_empty() {
        return;
    }
    let mut model = std::borrow::Cow::Borrowed(model);
    let mut is_pinned = false;
    if model.blocks().any(|(_, block)| block.values.iter().any(Value::is_dynamic)) {
        is_pinned = model.to_mut().pin_shapes(&Shapes::default().batch(1)).is_ok();
    }
    let mut options = given.clone();
    let (mut is_cut, mut refusals) = (false, None);
    for &fix in fixes {
        if report.findings.iter().all(|finding| finding.fix.is_some()) {
            return;
        }
        match fix {
            Fix::Rewrite => {}
            _ if options.check.target.npu().is_none() => break,
            Fix::IntegerIo => {
                let Some(cut) = without_float_ports(&model) else { continue };
                (*model.to_mut(), is_cut) = (cut, true);
            }
            Fix::Emulate => options.emulate = true,
        }
        let Some(left) = Left::after(&model, &options, is_cut) else { continue };
        for finding in report.findings.iter_mut().filter(|finding| finding.fix.is_none()) {
            let stays = finding.is_about_intent()
                || is_pinned && finding.code == check::DYNAMIC_SHAPE
                || finding.sites().any(|site| left.refusals.contains_key(&site))
                || finding.places().any(|place| left.places.contains(&place));
            if !stays {
                finding.fix = Some(fix);
                finding.refusals.retain(|refusal| *refusal != Refusal::Invalid);
            }
        }
        refusals = Some(left.refusals);
    }
    // Under emulation the reasons are known already.
    let Some(refusals) = refusals.filter(|_| !given.emulate) else { return };
    for finding in report.errors_mut().filter(|finding| finding.fix.is_none()) {
        explain(finding, &refusals);
    }
}

/// The origins in the result are places in `model`.
fn without_float_ports<'a>(model: &Model<'a>) -> Option<Model<'a>> {
    let block = model.main()?;
    block.inputs.iter().chain(&block.outputs).find(|&&port| block[port].dtype.is_float())?;
    let mut cut = model.clone();
    let blocks = cut.regions.iter_mut().flat_map(|region| &mut region.blocks);
    blocks.flat_map(|block| &mut block.ops).for_each(|op| op.origin = None);
    cut.mark_origins();
    (!integer_io::cut(&mut cut).is_empty()).then_some(cut)
}

/// What a rewrite leaves wrong.
struct Left {
    places: HashSet<Place>,
    refusals: HashMap<Site, Refusal>,
}

impl Left {
    /// `None` if the model is not valid. The sites of a model that `is_cut` are its origins.
    fn after(model: &Model<'_>, options: &Options, is_cut: bool) -> Option<Self> {
        let narrowed =
            options.check.target.npu().and_then(|_| int64::narrow(model, options.emulate));
        let model = narrowed.as_ref().map_or(model, |(narrowed, _)| narrowed);
        if !check::check(model, &check::Options::new(Target::Tosa)).is_sound() {
            return None;
        }
        let lowering = Lowering::of(model, options, Purpose::Survey);
        let source =
            |site: Site| if is_cut { model[site.block][site.op].origin } else { Some(site) };
        let places = lowering.remaining.places().into_iter();
        let refusals = lowering.refusals.into_iter();
        Some(Self {
            places: places.map(|(code, site)| (code, site.and_then(source))).collect(),
            refusals: refusals.filter_map(|(site, why)| Some((source(site)?, why))).collect(),
        })
    }
}
