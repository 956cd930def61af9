use crate::Model;

fn printed(text: &str) -> String {
    Model::from_text(text).unwrap().to_text().unwrap()
}

/// The bytes of a constant, once they have been through the printer as well.
fn data(constant: &str) -> Vec<u8> {
    let text = printed(&format!("output {constant}"));
    Model::from_text(&text).unwrap().main().unwrap().values[0].data.to_vec()
}

#[test]
fn constants_are_packed_as_the_wire_format_has_them() {
    assert_eq!(data("i4[3](1, -2, 7)"), [0xe1, 0x07]);
    assert_eq!(data("i4[3](-1, ...)"), [0xff, 0x0f]);
    assert_eq!(data("i8[5](1, -2, ...)"), [1, 0xfe, 1, 0xfe, 1]);
    assert_eq!(data("bool(true, 0)"), [1, 0]);
    assert_eq!(data("bf16(-0.0, -inf)"), [0, 0x80, 0x80, 0xff]);
    assert_eq!(data("shape(-1)"), [0xff; 8]);
}

#[test]
fn bytes_that_numbers_would_change_stay_as_they_are() {
    assert_eq!(data(r#"f32[1] x"0100c0ff""#), [1, 0, 0xc0, 0xff], "a NaN's payload");
    assert_eq!(data(r#"bool[1] x"02""#), [2]);
    assert_eq!(data(r#"i8[1] x"0500""#), [5, 0], "padding");
    assert_eq!(data("i8[3000](1, 2, 3, ...)"), [1, 2, 3].repeat(1000));
}

#[test]
fn the_brief_form_cuts_constants_short() {
    let model = Model::from_text(r#"%y: i8[20] = abs i8[20](1, ...) loc "here""#).unwrap();
    let expected = "%c0: i8[20] = const (1, 1, 1, 1, 1, 1, 1, 1, <12 more>)\n\
                    %y: i8[20] = abs %c0: i8[20]\n";
    assert_eq!(model.to_brief_text(), expected);
}

#[test]
fn line_endings_spacing_and_letter_case_do_not_matter() {
    let clean = "# note\n%y: i8[1,4] = clamp %x: i8[1,4] {min_val = 0, max_val = 5}\noutput %y\n";
    for typed in [
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace('\n', "  # why\n\n\t"),
        clean.replace(' ', "\u{a0}\t"),
        clean.replace(" = ", "=").replace(',', " , "),
        clean.to_uppercase().replace("%Y", "%y").replace("%X", "%x"),
        format!("\u{feff}{}", clean.trim_end()),
    ] {
        let model = Model::from_bytes(typed.as_bytes()).unwrap();
        assert_eq!(model.to_text().unwrap(), printed(clean), "{typed:?}");
    }
}

#[test]
fn a_mistake_is_placed_and_named() {
    for (text, message) in [
        ("tir 2", "line 1, column 5: expected version 1 of the text form"),
        ("\r\n%y: i8[4] = clump %x", "line 2, column 13: expected the name of an operator"),
        ("input %x: int8[4]", "expected a type"),
        ("input %x: i8[4294967296]", "a whole number in range"),
        ("input %x: i8[4] %y", "expected the end of the line"),
        ("input %x: i8[4]\noutput %x: i8[5]", "%x is declared as i8[4], not i8[5]"),
        ("output i8(128)", "a value that i8 can hold"),
        ("output f16(1e6)", "a value that f16 can hold"),
        ("output f32[1](0,5)", "f32[1] holds 1 values, but here are 2"),
        ("output i8[?](1, ...)", "needs a static shape"),
        ("output i8[65536,65536](1, ...)", "the limit of 512 MiB"),
        ("output i8[1] x\"f\"", "Odd number of digits"),
        ("region \"main", "never ends"),
        ("region \"C:\\models\"", "has an escape other than"),
        ("concat {axis = 0, axis = 1}", "expected one of `}`"),
        ("order %x", "%x is not declared"),
    ] {
        let said = Model::from_text(text).expect_err(text).to_string();
        assert!(said.contains(message), "{text}: {said}");
    }
}

#[test]
fn the_manuals_models_parse() {
    let manual = include_str!("../../../docs/formats.md");
    let blocks = manual.split("```text").skip(1).filter_map(|it| it.split("```").next());
    let models = blocks.filter(|it| it.contains("output")).map(|it| Model::from_text(it).unwrap());
    assert_eq!(models.map(|it| it.blocks().count()).collect::<Vec<_>>(), [1, 3]);
}
