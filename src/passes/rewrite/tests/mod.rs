//! What every rewrite promises, checked on each rule's examples and on random graphs.

mod backend;
mod casts;
mod driver;
mod examples;
mod growth;
mod habits;
mod plan;
mod random;
mod spatial;

use super::{Options, Rejected, Rewritten, rewrite};
use crate::ir::{Model, OpKind, Wiring};
use crate::{check, target, verify};

/// Parses a graph whose output is `%y`, unless it says otherwise.
fn model(text: &str) -> Model<'static> {
    let text =
        if text.contains("output ") { text.to_owned() } else { format!("{text}\noutput %y") };
    Model::from_text(&text).unwrap_or_else(|error| panic!("{error}\n{text}")).detached()
}

fn emulating() -> Options {
    Options { emulate: true, ..Options::default() }
}

fn kinds(model: &Model<'_>) -> Vec<OpKind> {
    let ops = model.blocks().flat_map(|(_, block)| &block.ops);
    ops.map(|op| op.kind)
        .filter(|kind| !matches!(kind, OpKind::Const | OpKind::ConstShape))
        .collect()
}

fn rejection(text: &str, options: &Options) -> Rejected {
    rewrite(&model(text), options).map(drop).expect_err(text)
}

/// Rewrites `before` with emulation, and panics unless the result keeps every promise.
fn repaired<'a>(before: &'a Model<'a>, trials: u64) -> Rewritten<'a> {
    let mut options = emulating();
    options.check.strict = true;
    let shown = |model: &Model<'_>| model.to_brief_text();
    let result = rewrite(before, &options).unwrap_or_else(|it| panic!("{it}\n{}", shown(before)));
    let bytes = result.model.to_bytes().unwrap();
    let after = Model::from_bytes(&bytes).unwrap();
    let both = || format!("\n{}\n{}", shown(before), shown(&after));

    let report = check::check(&after, &options.check);
    assert!(report.findings.is_empty(), "{report}{}", both());
    let [old, new] = [before, &after].map(|model| model.main().unwrap());
    let wiring = Wiring::of(new);
    let mut live = new.op_ids().filter(|&op| wiring.is_live(op));
    assert!(live.all(|op| target::is_native(new.view(op))), "doubtful{}", both());
    let ports = |block: &crate::ir::Block<'_>| {
        let ports = block.inputs.iter().chain(&block.outputs);
        ports.map(|&it| (block[it].name.to_string(), block[it].dims.clone())).collect::<Vec<_>>()
    };
    assert_eq!(ports(old), ports(new));

    let comparison = verify::Options {
        trials: Some(trials),
        forbid_wrapping: true,
        sweep_work: 1 << 23,
        ..verify::Options::default()
    };
    let outcome = verify::verify(before, &after, &comparison);
    assert!(outcome.is_equal(), "{outcome}{}", both());

    assert!(
        rewrite(before, &options).unwrap().model.to_bytes().unwrap() == bytes,
        "varies{}",
        both()
    );
    let again = rewrite(&after, &options).unwrap();
    assert!(again.model.to_bytes().unwrap() == bytes, "changes again: {again}{}", both());
    result
}
