//! Tests that hold for every rule.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use super::{Options, Rule, Target, check, outline};
use crate::Model;
use crate::diag::Report;
use crate::ir::{DType, OpKind};

fn report(text: &str, target: Target) -> Report {
    check(&Model::from_text(text).unwrap(), &Options::new(target))
}

fn codes(report: &Report) -> Vec<&'static str> {
    report.findings.iter().map(|finding| finding.code).collect()
}

#[test]
fn each_example_breaks_its_rule() {
    let mut faults = Vec::new();
    // The registry tests its own examples.
    for rule in Rule::all().filter(|rule| !rule.example.is_empty() && rule.cause().is_none()) {
        let is_tosa = rule.code.starts_with('T');
        let options = Options::new(if is_tosa { Target::Tosa } else { Target::U55 });
        match Model::from_text(rule.example).map(|model| check(&model, &options)) {
            Ok(report) if !codes(&report).contains(&rule.code) => {
                faults.push(format!("{rule:?} is not among: {report}"));
            }
            Ok(report) if is_tosa && codes(&report) != [rule.code] => {
                faults.push(format!("{rule:?} is not alone: {report}"));
            }
            Ok(_) => {}
            Err(error) => faults.push(format!("{rule:?}: {error}")),
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn an_outline_has_the_verdict_and_the_doubts_of_a_whole_check() {
    let essence =
        |report: Report| (report.passed(), report.is_sound(), Report::default().succeeding(report));
    for rule in Rule::all().filter(|rule| rule.code.starts_with('U')) {
        for error in ["", "\n%idle: i8[2] = cast i8[2](1, 2)\noutput %idle"] {
            let text = format!("{}{error}", rule.example);
            let (model, options) = (Model::from_text(&text).unwrap(), Options::default());
            let whole = check(&model, &options);
            assert!(error.is_empty() || !whole.passed(), "{rule:?}");
            assert_eq!(essence(outline(&model, &options)), essence(whole), "{rule:?}");
        }
    }
}

#[test]
fn only_external_data_has_no_example() {
    let without = Rule::all().filter(|rule| rule.example.is_empty());
    assert_eq!(without.map(|rule| rule.name).collect::<Vec<_>>(), ["external-data"]);
}

#[test]
fn each_rule_is_one_listed_file() {
    let rules = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/passes/check/rules");
    for (folder, letter) in [("structure", 'S'), ("tosa", 'T'), ("u55", 'U')] {
        let files: BTreeSet<_> = fs::read_dir(rules.join(folder))
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .filter(|path| fs::read_to_string(path).unwrap().contains("const RULE: Rule"))
            .map(|path| path.file_stem().unwrap().to_str().unwrap().replace('_', "-"))
            .collect();
        let listed =
            Rule::all().filter(|rule| rule.code.starts_with(letter) && rule.cause().is_none());
        assert_eq!(listed.map(|rule| rule.name.to_owned()).collect::<BTreeSet<_>>(), files);
    }
}

#[test]
fn codes_and_names_find_their_rule() {
    for rule in Rule::all() {
        assert_eq!(Rule::find(&rule.code.to_lowercase()).unwrap().name, rule.name);
        assert_eq!(Rule::find(rule.name).unwrap().code, rule.code);
    }
}

/// `SNAPSHOTS=overwrite cargo test --lib check::` rewrites the page.
#[test]
fn the_rules_page_is_current() {
    let mut page = String::from(
        "# Rules\n\n\
        <!-- Generated from src/passes/check/rules and src/vela/faults/known by `SNAPSHOTS=overwrite cargo test --lib check::`. -->\n\n\
        What [`check`](vela.md) can find. `S` rules are about the file's structure, `T` rules about \
        TOSA 1.0 and `U` rules about Vela and the Ethos-U. `tosa-u55 explain CODE` prints the same \
        text. The examples are in the [text form](formats.md#the-text-form).\n\n\
        | Code | Name | Severity | Finds |\n|---|---|---|---|\n",
    );
    for Rule { code, name, severity, summary, .. } in Rule::all() {
        let (anchor, summary) = (code.to_lowercase(), summary.replace('|', "\\|"));
        writeln!(page, "| [{code}](#{anchor}-{name}) | {name} | {severity} | {summary} |").unwrap();
    }
    for rule @ Rule { code, name, summary, explanation, example, remedy, .. } in Rule::all() {
        writeln!(page, "\n## {code} {name}\n\n{summary}\n\n{explanation}\n").unwrap();
        if let Some(cause) = rule.cause() {
            writeln!(page, "{cause}\n").unwrap();
        }
        if !example.is_empty() {
            writeln!(page, "```text\n{}\n```\n", example.trim_end()).unwrap();
        }
        writeln!(page, "Remedy: {remedy}.").unwrap();
    }
    snapbox::assert_data_eq!(page, snapbox::file!["../../../docs/rules.md": Text].raw());
}

#[test]
fn a_fault_in_one_operator_does_not_hide_another() {
    let model = "\
        %a: i8[4] = add %x: i8[4], %x
        %b: i8[4] = clamp %a {min_val = 5, max_val = 0}
        %c: i8[4] = reverse %b {axis = 1}
        output %c";
    assert_eq!(codes(&report(model, Target::Tosa)), ["T001", "T010", "T016"]);
}

#[test]
fn an_illegal_operator_that_reaches_no_output_is_no_error() {
    let model = "%dead: i32[4] = reverse %x: i32[4] {axis = 1}\n%y: i32[4] = abs %x\noutput %y";
    let report = report(model, Target::U55);
    assert!(report.passed() && report.is_sound(), "{report}");
}

/// The tiers promise each rule sound operands, whatever the file holds.
#[test]
fn damaged_examples_are_diagnosed_without_a_panic() {
    let mut rng = fastrand::Rng::with_seed(55);
    let (mut damaged, mut rejected) = (0, 0);
    for rule in Rule::all().filter(|rule| !rule.example.is_empty()) {
        let example = Model::from_text(rule.example).unwrap();
        for _ in 0..200 {
            let mut model = example.clone();
            for _ in 0..rng.usize(1..4) {
                damage(&mut model, &mut rng);
            }
            let report = check(&model, &Options::default());
            assert!(report.findings.iter().all(|it| it.line.get(it.span.clone()).is_some()));
            damaged += 1;
            rejected += usize::from(!report.passed());
        }
    }
    assert!(rejected > damaged / 2);
}

fn damage(model: &mut Model<'_>, rng: &mut fastrand::Rng) -> Option<()> {
    let block = rng.choice(&mut model.regions)?.blocks.first_mut()?;
    let id = rng.choice(block.value_ids().collect::<Vec<_>>())?;
    let extent = rng.choice([-1, 0, 1, 2, 65537, i32::MAX, i32::MIN])?;
    let (value, op) = (&mut block.values[id.index()], rng.choice(&mut block.ops)?);
    match rng.u8(0..10) {
        0 => *rng.choice(&mut value.dims)? = extent,
        1 => value.dims.push(extent),
        2 => _ = value.dims.pop(),
        3 => value.dtype = *rng.choice(DType::ALL)?,
        4 => *rng.choice(value.data.to_mut())? = rng.choice([0, 0x7f, 0x80, 0xff])?,
        5 => value.data.to_mut().truncate(1),
        6 => *rng.choice(&mut op.inputs)? = id,
        7 => *rng.choice(&mut op.outputs)? = id,
        8 => _ = op.inputs.pop(),
        _ => {
            op.kind = *rng.choice(OpKind::ALL)?;
            (op.attr_tag, op.attr) = (Some(op.kind), op.kind.blank_attr());
        }
    }
    Some(())
}
