//! Each rule on its own examples. `verify` covers small domains completely, and is otherwise
//! biased to the edges of each type.

use super::{model, repaired};
use crate::fold::Element;
use crate::rewrite::emitter::{Rule, When};
use crate::rewrite::rules::ALL;

const TRIALS: u64 = 200;

fn examples() -> impl Iterator<Item = (&'static Rule, &'static str)> {
    ALL.iter().flat_map(|rule| rule.examples.iter().map(move |&example| (rule, example)))
}

#[test]
fn every_example_is_repaired_exactly() {
    for (rule, example) in examples() {
        let before = model(example);
        // The rules for very long axes need large tensors, in which one trial tries much.
        let sizes = before.main().unwrap().values.iter().filter_map(|it| it.element_count());
        let result = repaired(&before, if sizes.max() > Some(50_000) { 3 } else { TRIALS });
        assert!(!result.changes.is_empty(), "{}: nothing changed in\n{example}", rule.name);
    }
}

#[test]
fn every_rule_has_an_example_that_it_takes() {
    let options = super::emulating();
    // The splices make floats, which the U55 lacks, so `casts` tests them.
    for rule in ALL.iter().filter(|rule| rule.when != When::Always || !rule.examples.is_empty()) {
        let takes = |example: &&str| {
            let before = model(example);
            let changes =
                crate::rewrite(&before, &options).map(|it| it.changes).unwrap_or_default();
            changes.iter().any(|change| change.rule == rule.name)
        };
        assert!(rule.examples.iter().any(takes), "{}", rule.name);
    }
}

/// An elementwise example of shape `[2,3]` stands for every rank, and for broadcasting either way.
#[test]
fn elementwise_examples_hold_at_every_rank_and_broadcast() {
    let ranks = ["[]", "[5]", "[2,1,3]", "[2,2,1,2]", "[2,1,2,1,2]", "[2,2,1,2,1,2]"];
    let broadcasts = [["[2,3]", "[1,3]", "[2,1]"], ["[2,2,3,1,2]", "[2,1,3,1,1]", "[1,2,1,1,2]"]];
    let mut tried = 0;
    for (_, example) in
        examples().filter(|(_, it)| !it.contains('\n') && !it.contains("per_channel"))
    {
        let pieces: Vec<&str> = example.split("[2,3]").collect();
        let kind = super::kinds(&model(example))[0];
        if Element::arity(kind).is_none_or(|arity| pieces.len() != arity + 2) {
            continue;
        }
        // The result's shape comes first, then each operand's.
        let with = |shape: &dyn Fn(usize) -> &'static str| {
            let rest = pieces[1..].iter().enumerate().flat_map(|(at, &piece)| [shape(at), piece]);
            repaired(&model(&(pieces[0].to_owned() + &rest.collect::<String>())), TRIALS / 10);
        };
        ranks.into_iter().for_each(|shape| with(&|_| shape));
        for [whole, rows, columns] in broadcasts.into_iter().filter(|_| pieces.len() > 3) {
            (1..pieces.len() - 1)
                .for_each(|side| with(&|at| if at == side { rows } else { whole }));
            with(&|at| [whole, rows, columns, rows][at]);
        }
        tried += 1;
    }
    assert!(tried > 30, "{tried}");
}

#[test]
fn every_file_is_a_rule_named_after_it() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/src/passes/rewrite/rules");
    let stems = std::fs::read_dir(folder).unwrap().map(|it| it.unwrap().path().with_extension(""));
    let mut files: Vec<String> =
        stems.map(|it| it.file_name().unwrap().to_string_lossy().replace('_', "-")).collect();
    let mut names: Vec<&str> = ALL.iter().map(|rule| rule.name).chain(["mod"]).collect();
    files.sort();
    names.sort_unstable();
    assert_eq!(files, names);
}

#[test]
fn the_manual_lists_every_rule() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/repairs.md");
    let stored = std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    let mut page = stored.split_inclusive("|---|---|---|\n").next().unwrap().to_owned();
    for Rule { name, summary, when, .. } in ALL {
        let when = match when {
            When::Always => "always",
            When::ForNpu => "for an NPU",
            When::Emulating => "`--emulate`",
            When::Sparing => "`--emulate`, for Vela",
        };
        page += &format!("| `{name}` | {summary} | {when} |\n");
    }
    snapbox::assert_data_eq!(page, snapbox::Data::read_from(path.as_ref(), None).raw());
}
