//! Names, ports, locations, refusals and the budget.

use std::borrow::Cow;

use itertools::Itertools;

use super::{emulating, kinds, model, rejection, repaired};
use crate::diag::{Fix, Refusal};
use crate::ir::{DType, Model, OpKind};
use crate::rewrite::{Options, check, rewrite};

fn notes(text: &str, options: &Options) -> String {
    rejection(text, options).report.findings.into_iter().flat_map(|it| it.notes).collect()
}

fn counting_loop(start: &str) -> String {
    format!(
        r#"%y: i32[] = while_loop {start} {{cond_graph = "c", body_graph = "b"}}
        output %y
        region "c"
        input %i: i32[]
        %go: bool[] = greater %i, i32[](0)
        output %go
        region "b"
        input %i: i32[]
        %j: i32[] = abs %i
        output %j"#
    )
}

#[test]
fn a_legal_graph_is_returned_as_it_is() {
    let before = model("%dead: bool[2] = cast %x: i32[2]\n%y: i32[2] = abs %x");
    for options in [Options::default(), emulating()] {
        assert!(matches!(rewrite(&before, &options).unwrap().model, Cow::Borrowed(_)));
    }
}

#[test]
fn new_operators_keep_the_location_and_avoid_names_in_use() {
    let before =
        model("%y: bool[2] = greater %minimum_1: i32[2], %minimum_2: i32[2] loc \"net.py:7\"");
    let result = repaired(&before, 8);
    let ops = result.model.main().unwrap().ops.iter().filter(|op| !op.inputs.is_empty());
    assert_eq!(ops.clone().count() as u64, result.changes[0].operators);
    assert!(ops.into_iter().all(|op| op.location == "net.py:7"));
}

#[test]
fn bool_ports_become_int8_and_are_reported() {
    let before = model("%y: bool[3,2] = transpose %x: bool[2,3] {perms = [1, 0]}");
    let ports = repaired(&before, 8).retyped_ports;
    let ports: Vec<_> = ports.iter().map(|it| (&*it.name, it.from, it.to)).collect();
    assert_eq!(ports, [("x", DType::Bool, DType::I8), ("y", DType::Bool, DType::I8)]);
}

#[test]
fn outputs_that_become_one_value_keep_their_own_names() {
    let text = "%a: i32[2] = abs %x: i32[2]\n%b: i32[2] = cast %a\n%c: i32[2] = cast %x\noutput %b, %a, %c";
    repaired(&model(text), 8);
}

#[test]
fn a_constant_that_is_an_output_and_a_parameter_is_duplicated() {
    let text = "%w: i8[1,1,1,2] = const (1, -2)
        %y: i32[1,2,2,1] = conv2d %x: i8[1,2,2,2], %w, i32(5), i8(0), i8(0)
        output %y, %w";
    repaired(&model(text), 8);
    // Dropping the dead operator leaves as many as there were.
    repaired(&model(&format!("%dead: i32[2] = abs %z: i32[2]\n{text}")), 8);
}

#[test]
fn every_fault_of_vela_is_cured_without_a_flag_and_marked_as_fixable() {
    let mut tried = 0;
    for fault in crate::faults::ALL {
        let before = model(fault.example);
        let report = check(&before, &Default::default());
        // Some faults are those of another NPU or Vela.
        let Some(finding) = report.errors().find(|it| it.code == fault.code) else { continue };
        if crate::faults::is_about_variables(fault.code) && finding.fix.is_none() {
            assert!(matches!(finding.refusals[..], [Refusal::Inexact { .. }]), "{}", fault.name);
            continue;
        }
        assert_eq!(finding.fix, Some(Fix::Rewrite), "{}", fault.name);
        if report.errors().any(|other| other.fix == Some(Fix::Emulate)) {
            continue;
        }
        let after = rewrite(&before, &Options::default()).unwrap_or_else(|it| panic!("{it}"));
        assert!(!after.changes.is_empty(), "{}", fault.name);
        let mut strict = Options::default();
        strict.check.strict = true;
        match rewrite(&before, &strict) {
            Ok(same) => assert!(same.model == after.model, "{}", fault.name),
            Err(_) => assert!(after.report.warnings().next().is_some(), "{}", fault.name),
        }
        tried += 1;
    }
    assert!(tried >= 25, "{tried}");
}

#[test]
fn every_operator_keeps_the_origin_of_its_source() {
    let text = "%a: i32[2] = abs %x: i32[2]\n%y: bool[2] = greater %a, %x";
    let origins = |before: &Model<'_>| {
        let after = rewrite(before, &emulating()).unwrap().model.into_owned();
        let ops = after.main().unwrap().ops.iter();
        ops.map(|op| op.origin.unwrap().op.0).dedup().collect::<Vec<_>>()
    };
    let mut before = model(text);
    assert_eq!(origins(&before), [0, 1]);
    before.mark_origins();
    let main = before.main_id().unwrap();
    before[main].ops.iter_mut().for_each(|op| op.origin.as_mut().unwrap().op.0 += 70);
    assert_eq!(origins(&before), [70, 71]);
}

#[test]
fn an_operator_on_a_variable_is_repaired() {
    let text = "tensor %s: bool[4] {variable = true}
        input %x: bool[4]
        %y: bool[4] = logical_xor %s, %x
        %s = logical_not %y";
    let mut options = Options { verify: true, ..emulating() };
    let rules = crate::check::Rule::all();
    options.check.allow.extend(rules.filter(|rule| crate::faults::is_about_variables(rule.code)));
    assert_eq!(rewrite(&model(text), &options).unwrap().changes.len(), 2);
}

#[test]
fn a_refusal_shows_the_users_operator_and_not_its_replacement() {
    let report = rejection("%y: bool[4] = greater %x: f32[4], f32(0.5)", &emulating()).report;
    let findings: Vec<_> = report.findings.iter().map(|it| (it.code, &it.refusals[..])).collect();
    assert_eq!(findings, [("U001", &[Refusal::Float][..])]);
}

#[test]
fn allowing_a_rule_of_tosa_still_says_why_nothing_is_written() {
    let mut options = emulating();
    options.check.allow.push(crate::check::Rule::find("illegal-types").unwrap());
    let report = rejection("%y: i8[4] = add %x: i8[4], %x", &options).report;
    assert_eq!(report.findings[0].refusals, [Refusal::Invalid]);
}

#[test]
fn verification_is_a_part_of_the_rewrite() {
    let before = model("%y: i8[2] = cast %x: i16[2]");
    let result = rewrite(&before, &Options { verify: true, ..Options::default() }).unwrap();
    assert!(result.verification.unwrap().equal);
}

#[test]
fn a_bool_variable_becomes_int8() {
    let text = "tensor %v: bool[2] {variable = true, variable_name = \"v\"}
        %v = identity %x: bool[2]
        %r: bool[2] = identity %v
        %y: bool[2] = logical_not %r";
    assert!(!kinds(&repaired(&model(text), 8).model).contains(&OpKind::LogicalNot));
}

#[test]
fn a_loop_that_depends_on_data_is_refused_and_not_called_fixable() {
    let text = counting_loop("%n: i32[]");
    assert!(
        notes(&text, &emulating())
            .contains("not repaired: the number of turns depends on the data")
    );
    let report = check(&model(&text), &Default::default());
    let of_loop = report.findings.iter().find(|it| it.message.contains("WHILE_LOOP")).unwrap();
    assert!(of_loop.fix.is_none() && of_loop.notes.concat().contains("depends on the data"));
}

#[test]
fn an_endless_loop_runs_into_the_budget() {
    assert!(notes(&counting_loop("i32[](1)"), &emulating()).contains("the budget is 20000"));
}

#[test]
fn the_budget_gives_the_size_needed_and_can_be_raised() {
    let text = "%y: i8[1,4000,1] = gather %x: i8[1,50000,1], %i: i32[1,4000]";
    assert!(notes(text, &emulating()).contains("needs at least 200000000 bytes"));
    let mut options = emulating();
    options.budget.bytes = 1 << 30;
    assert!(rewrite(&model(text), &options).is_ok());

    let text = "%y: i32[2] = intdiv %a: i32[2], %b: i32[2]";
    assert!(rewrite(&model(text), &options).unwrap().changes[0].expensive);
    options.budget.operators = 50;
    assert!(notes(text, &options).contains("operators, and the budget is 50"));
}

#[test]
fn a_rejection_lists_only_what_is_left() {
    let text = "%c: i8[2] = cast %x: i32[2]\n%y: f32[2] = exp %f: f32[2]\noutput %c, %y";
    let report = rejection(text, &emulating()).report;
    assert_eq!(report.findings.iter().map(|it| it.code).collect::<Vec<_>>(), ["U001"]);
}

#[test]
fn check_names_the_least_rewrite_that_fixes_a_finding() {
    let fixes = |text| {
        check(&model(text), &Default::default())
            .findings
            .iter()
            .map(|it| it.fix)
            .collect::<Vec<_>>()
    };
    assert_eq!(fixes("%y: i8[2] = cast %x: i8[2]"), [Some(Fix::Rewrite)]);
    assert_eq!(fixes("%y: i8[2] = cast %x: i16[2]"), [Some(Fix::Rewrite)]);
    assert_eq!(fixes("%y: i8[2] = cast %x: i32[2]"), [Some(Fix::Emulate)]);
    let mixed = "%y: i8[2] = cast %x: i32[2]\n%z: f32[2] = exp %f: f32[2]\noutput %y, %z";
    assert_eq!(fixes(mixed), [None, Some(Fix::Emulate)]);
    assert_eq!(fixes("%y: f32[2] = exp %x: f32[2]"), [None]);
}

#[test]
fn a_constant_whose_rescale_vela_fuses_stays_narrow() {
    let graph = |kind: &str, result: &str| {
        model(&format!(
            "%a: i32[4] = rescale %x: i8[4], i32(1073741824), i8(30), i8(3), i32(0)
             %b: i32[4] = rescale i8[4](1, 2, 3, 4), i32(1073741824), i8(30), i8(-1), i32(0)
             %y: {result}[4] = {kind} %a, %b"
        ))
    };
    assert!(repaired(&graph("add", "i32"), 8).changes.is_empty());
    assert_eq!(repaired(&graph("greater", "bool"), 8).changes[0].rule, "fold");
}

#[test]
fn a_branch_with_large_tensors_is_still_seen_to_be_defined() {
    let branch = |name: &str, shift: u8| {
        format!(
            "region \"{name}\"
             input %p: i8[30000]
             %w: i32[30000] = cast %p
             %r: i8[30000] = rescale %w, i32(1073741824), i8({shift}), i32(0), i8(0)
             output %r\n"
        )
    };
    let main =
        r#"%y: i8[30000] = cond_if %c: bool[], %x: i8[30000] {then_graph = "t", else_graph = "e"}"#;
    repaired(&model(&format!("{main}\noutput %y\n{}{}", branch("t", 31), branch("e", 32))), 4);
}

#[test]
fn a_constant_is_not_folded_into_a_far_larger_one() {
    let before = model("%y: i32[300,300] = add i32[300,1](0, 7, ...), i32[1,300](1, 2, 3, ...)");
    assert!(rewrite(&before, &emulating()).unwrap().changes.is_empty());
}

/// A new limit in `target` must come with a repair or a reason, or the rules chase their own tail.
#[test]
fn no_fixture_makes_the_rules_loop() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/vela-fixtures/limits");
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let text = std::fs::read_to_string(&path).unwrap();
        if let Err(rejected) =
            crate::rewrite(&crate::Model::from_text(&text).unwrap(), &super::emulating())
        {
            let mut notes = rejected.report.findings.iter().flat_map(|it| &it.notes);
            assert!(!notes.any(|it| it.contains("internal error")), "{}", path.display());
        }
    }
}
