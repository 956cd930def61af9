//! Holds `check` to Vela's recorded verdicts on the graphs in `vela-fixtures/`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use tosa_u55::check::{Options, Rule};
use tosa_u55::diag::Report;
use tosa_u55::{Source, check, rewrite, verify};

/// The real models are not played on the simulator, so the record does not show this one's fault.
const UNPLAYED: &str = "models/cast_i32_i8.tosa";

struct Fixture {
    name: String,
    /// Whether Vela compiles it, to a command stream that gives the right numbers.
    is_right: bool,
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
        let is_right = verdict == "compiles" && name != UNPLAYED;
        Fixture { name: name.to_owned(), is_right }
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
fn what_vela_fails_on_or_miscompiles_has_an_error_and_nothing_else_has() {
    let disagrees = |fixture: &Fixture| fixture.is_right != fixture.report().passed();
    let surprises: Vec<_> =
        recorded().into_iter().filter(disagrees).map(|fixture| fixture.name).collect();
    assert_eq!(surprises, [""; 0]);
}

#[test]
fn a_plain_rewrite_cures_each_of_velas_faults_exactly() {
    let mut cured = 0;
    let mut comparison = verify::Options::default();
    comparison.trials = Some(4);
    for fixture in limits() {
        let rules = fixture.expected_rules();
        let is_fault = |name: &String| Rule::find(name).unwrap().cause().is_some();
        // The cure of the one renames a port, and the other has none.
        let is_special =
            rules.contains("unwritten-output") || rules.contains("initialised-variable");
        if rules.is_empty() || !rules.iter().all(is_fault) || is_special {
            continue;
        }
        let source = Source::open(folder().join(&fixture.name)).unwrap();
        let model = source.model().unwrap();
        let rewritten = rewrite(&model, &rewrite::Options::default());
        let rewritten = rewritten.unwrap_or_else(|rejected| panic!("{}: {rejected}", fixture.name));
        let outcome = verify::verify(&model, &rewritten.model, &comparison);
        assert!(outcome.is_equal(), "{}: {outcome:?}", fixture.name);
        cured += 1;
    }
    assert!(cured > 90, "{cured}");
}

#[test]
fn each_limit_finds_exactly_what_it_says() {
    let mut surprises = Vec::new();
    for fixture in limits() {
        let found =
            fixture.report().findings.iter().map(|finding| finding.rule.to_owned()).collect();
        if fixture.expected_rules() != found {
            surprises.push(format!("{}: {found:?}", fixture.name));
        }
    }
    assert_eq!(surprises, [""; 0]);
}

#[test]
fn every_npu_rule_has_a_fixture() {
    let covered: BTreeSet<_> = limits().flat_map(|fixture| fixture.expected_rules()).collect();
    // Each fault of Vela's has a record of its own in `faults/`.
    let npu_rules = Rule::all().filter(|rule| rule.code.starts_with('U') && rule.cause().is_none());
    let uncovered: Vec<_> = npu_rules.filter(|rule| !covered.contains(rule.name)).collect();
    assert!(uncovered.is_empty(), "{uncovered:?}");
}
