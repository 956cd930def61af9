use super::*;

const MODEL: &str = "
    %y: i8[2] = negate %x: i8[2], i8(83), i8(1)
    %next: i8[2] = negate %old: i8[2], i8(-7), i8(-6)
    %f: f32[3] = abs %real: f32[3]
    %z: i8[2] = bitwise_not %bare: i8[2]
    output %y, %next, %f, %z";

fn described(toml: &str) -> Result<(Model<'static>, Vec<String>), String> {
    let descriptions = Descriptions::parse(format!("\u{feff}version = 1\r\n{toml}").as_bytes())?;
    apply(Model::from_text(MODEL).unwrap(), &descriptions).map_err(|error| error.to_string())
}

#[test]
fn a_port_gets_its_name_and_scale_and_the_graphs_zero_point() {
    let (model, _) = described("ports.input_0 = { name = 'audio', scale = 2 }").unwrap();
    let (block, meaning) = (model.main().unwrap(), &model.input_meanings()[0]);
    assert_eq!(block[block.inputs[0]].name, "audio");
    assert_eq!((meaning.scale, meaning.zero_point), (Some(2.0), Some(83)));
}

#[test]
fn a_pair_becomes_a_variable_that_starts_at_its_zero_point() {
    let toml =
        "ports.old = { name = 'hidden', scale = 2 }\nports.next.scale = 1\nstate.1 = 'hidden'";
    let (model, warnings) = described(toml).unwrap();
    let block = model.main().unwrap();
    assert_eq!((block.inputs.len(), block.outputs.len()), (3, 3));
    let variable = block.values.iter().find(|value| value.is_variable()).unwrap();
    assert_eq!((&*variable.name, variable.ints().collect()), ("hidden", vec![-7, -7]));
    assert!(warnings.is_empty());
}

#[test]
fn state_is_converted_from_the_outputs_scale_to_the_inputs() {
    let entries = |new: f32, old: f32| {
        let toml =
            format!("ports.old.scale = {old:?}\nports.next.scale = {new:?}\nstate.next = 'old'");
        let (model, _) = described(&toml).unwrap();
        let block = model.main().unwrap();
        let mut ops = block.op_ids().map(|op| block.view(op));
        let table = ops.find(|op| op.kind == crate::ir::OpKind::Table).unwrap();
        let entries: Vec<_> = table.input(1).ints().collect();
        [-128, -9, -6, -5, 127].map(|level| entries[(level + 128) as usize])
    };
    // The zero point moves from -6 to -7. Ties go away from it.
    assert_eq!(entries(1.0, 2.0), [-68, -9, -7, -6, 60]);
    assert_eq!(entries(3.0, 1.0), [-128, -16, -7, -4, 127]);
}

#[test]
fn a_mistake_is_refused_with_its_cause() {
    for (toml, cause) in [
        ("ports.x = { scale = 1, zero_point = 0 }", "zero point 83 in the graph, not 0"),
        ("ports.x.zero_point = 83", "no scale"),
        ("ports.x.scale = -1", "above 0"),
        ("ports.x.scale = nan", "above 0"),
        ("ports.bare.scale = 1", "needs a zero point"),
        ("ports.bare = { scale = 1, zero_point = 200 }", "cannot hold"),
        ("ports.real.scale = 1", "is f32"),
        ("ports.x.name = 'Y'", "another port"),
        ("ports.x.name = 'a b'", "must be a letter"),
        ("ports.typo.scale = 1", "no port \"typo\"; it has input_0 \"x\""),
        ("ports.x.scael = 1", "line 2: unknown field `scael`"),
        ("state.old = 'next'", "no output \"old\""),
        ("state.f = 'old'", "one is f32[3] and the other i8[2]"),
        ("state.next = 'old'", "their zero points are -6 and -7; give both their scales"),
        ("state = { z = 'bare', next = 'bare' }", "state already"),
    ] {
        let error = described(toml).unwrap_err();
        assert!(error.contains(cause), "{toml}: {error}");
    }
    assert!(Descriptions::parse(b"version = 2\nnew = 1").unwrap_err().contains("not 2"));
}
