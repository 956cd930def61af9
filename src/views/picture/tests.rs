use super::{Look, Picture};
use crate::Model;
use crate::check::{Options, Rule, check};
use crate::diag::Severity;

fn picture(bytes: impl AsRef<[u8]>) -> Picture {
    let model = Model::from_bytes(bytes.as_ref()).unwrap();
    Picture::of(&model, &check(&model, &Options::default()))
}

fn titles(picture: &Picture) -> Vec<&str> {
    picture.nodes.iter().map(|node| node.title.as_str()).collect()
}

/// A chain of ADDs that all read the input too, with `middle` in place of one.
fn chain(length: usize, middle: &str) -> String {
    let step = |n| {
        let kind = if n == length / 2 { middle } else { "add" };
        format!("%v{}: i32[4] = {kind} %v{n}, %v0\n", n + 1)
    };
    format!("input %v0: i32[4]\n{}output %v{length}", (0..length).map(step).collect::<String>())
}

/// `SNAPSHOTS=overwrite cargo test --lib picture::` redraws it.
#[test]
fn the_picture_in_the_docs_is_current() {
    let model = concat!(env!("CARGO_MANIFEST_DIR"), "/vela-fixtures/models/yolo_conf_filter.tosa");
    let svg = picture(std::fs::read(model).unwrap()).to_svg();
    snapbox::assert_data_eq!(svg, snapbox::file!["../../../docs/picture.svg": Text].raw());
}

#[test]
fn constants_are_folded_into_their_readers() {
    let picture = picture("%y: i32[4] = add %x: i32[4], i32[1](5)\noutput %y");
    assert_eq!(titles(&picture), ["input", "ADD", "output"]);
    assert_eq!(picture.nodes[1].details, ["input2 = 5", "→ i32[4]"]);
    assert_eq!(picture.edges, [(0, 1), (1, 2)]);
}

#[test]
fn a_large_model_shows_the_neighbourhood_of_its_findings() {
    let picture = picture(chain(1000, "intdiv"));
    assert_eq!(titles(&picture), ["input", "…", "ADD", "ADD", "INTDIV", "ADD", "ADD", "…"]);
    assert_eq!(picture.nodes[4].look, Look::Faulty(Severity::Error));
    assert!(picture.caption[0].starts_with("5 of 1000 operators, around the findings"));
}

#[test]
fn a_large_legal_model_says_what_is_left_out() {
    let picture = picture(chain(1000, "add"));
    assert!(picture.caption[0].starts_with("200 of 1000 operators, from the start"));
    assert!(picture.caption[1].ends_with("arrows are not drawn"), "{:?}", picture.caption);
}

#[test]
fn names_stay_text() {
    let picture = picture(r#"%y: i32[4] = abs %"<a>&amp;\"\\N\n\u{ffff}": i32[4]"#);
    assert!(picture.to_svg().contains(r#">&lt;a&gt;&amp;amp;"\N\n\u{ffff}</text>"#));
    assert!(picture.to_dot().contains(r#"\n<a>&amp;amp;\"\\N\\n\\u{ffff}\n"#));
}

#[test]
fn every_kind_of_finding_can_be_seen() {
    for rule in Rule::all().filter(|rule| !rule.example.is_empty()) {
        let model = Model::from_text(rule.example).unwrap();
        let report = check(&model, &Options::default());
        let svg = Picture::of(&model, &report).to_svg();
        assert!(report.findings.iter().all(|it| svg.contains(it.code)), "{rule:?}: {svg}");
    }
}
