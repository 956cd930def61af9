//! Holds `check` to Vela's recorded verdicts on the graphs in `vela-fixtures/`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use tosa_u55::Source;
use tosa_u55::check::{Options, Rule, check};
use tosa_u55::diag::{Report, Severity};

/// The rules that are errors although Vela exits with 0.
const MISCOMPILES: [&str; 4] =
    ["int32-cast", "truncating-shift", "reverse-int32", "resize-sampling"];

struct Fixture {
    name: String,
    compiles: bool,
    /// Whether the command stream gave other numbers than the reference model.
    departs: bool,
}

impl Fixture {
    fn report(&self) -> Report {
        let source = Source::open(folder().join(&self.name)).unwrap();
        let model = source.model().unwrap_or_else(|error| panic!("{}: {error}", self.name));
        check(&model, &Options::default())
    }

    /// The rules named by a first line of `# finds: RULE...`, or `# finds: nothing`.
    fn expected_rules(&self) -> BTreeSet<String> {
        let text = fs::read_to_string(folder().join(&self.name)).unwrap();
        let header = text.lines().next().and_then(|line| line.strip_prefix("# finds:"));
        let names = header.unwrap_or_else(|| panic!("{} has no `# finds:` line", self.name));
        names.split_whitespace().filter(|&name| name != "nothing").map(str::to_owned).collect()
    }
}

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("vela-fixtures")
}

fn recorded() -> Vec<Fixture> {
    let record = fs::read_to_string(folder().join("verdicts.tsv")).unwrap();
    let fixture = |row: &str| {
        let (name, verdict) = row.split_once('\t').unwrap();
        Fixture {
            name: name.to_owned(),
            compiles: verdict != "fails",
            departs: verdict == "miscompiles",
        }
    };
    record.lines().filter(|row| !row.starts_with('#')).map(fixture).collect()
}

fn limits() -> impl Iterator<Item = Fixture> {
    recorded().into_iter().filter(|fixture| fixture.name.starts_with("limits/"))
}

#[test]
fn every_fixture_has_a_verdict() {
    let mut files = BTreeSet::new();
    for group in ["casts", "limits", "models"] {
        for entry in fs::read_dir(folder().join(group)).unwrap() {
            files.insert(format!("{group}/{}", entry.unwrap().file_name().to_string_lossy()));
        }
    }
    let names: BTreeSet<_> = recorded().into_iter().map(|fixture| fixture.name).collect();
    let differing: Vec<_> = files.symmetric_difference(&names).collect();
    assert!(differing.is_empty(), "run `tools/oracles --refresh` for {differing:?}");
}

#[test]
fn what_vela_fails_on_or_miscompiles_has_a_finding() {
    let passes = |it: &Fixture| (!it.compiles || it.departs) && it.report().findings.is_empty();
    let false_passes: Vec<_> = recorded().into_iter().filter(passes).map(|it| it.name).collect();
    assert_eq!(false_passes, [""; 0]);
}

#[test]
fn what_vela_compiles_has_no_error_but_a_miscompile() {
    let mut false_rejections = Vec::new();
    for fixture in recorded().into_iter().filter(|fixture| fixture.compiles) {
        for finding in fixture.report().findings {
            if finding.severity == Severity::Error && !MISCOMPILES.contains(&finding.rule) {
                false_rejections.push(format!("{}: {}", fixture.name, finding.rule));
            }
        }
    }
    assert_eq!(false_rejections, [""; 0]);
}

#[test]
fn each_limit_finds_exactly_what_it_says() {
    let mut surprises = Vec::new();
    for fixture in limits() {
        let found = fixture.report().findings.iter().map(|it| it.rule.to_owned()).collect();
        if fixture.expected_rules() != found {
            surprises.push(format!("{}: {found:?}", fixture.name));
        }
    }
    assert_eq!(surprises, [""; 0]);
}

#[test]
fn every_npu_rule_has_a_fixture() {
    let covered: BTreeSet<_> = limits().flat_map(|fixture| fixture.expected_rules()).collect();
    let npu_rules = Rule::all().filter(|rule| rule.code.starts_with('U'));
    let uncovered: Vec<_> = npu_rules.filter(|rule| !covered.contains(rule.name)).collect();
    assert!(uncovered.is_empty(), "{uncovered:?}");
}
