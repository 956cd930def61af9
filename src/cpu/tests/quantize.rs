//! TFLite's QUANTIZE, as the importer spells it, against its definition.

use itertools::iproduct;

use super::graphs::Graph;
use super::trial::Trial;
use crate::interp::Tensor;
use crate::ir::DType;

/// Each with a scale and a zero point.
const STEPS: [(DType, f32, i32); 7] = [
    (DType::I8, 0.003_921_569, -128),
    (DType::I8, 0.1, 0),
    (DType::I8, 1.999_999_9, 127),
    (DType::I8, 3.3e-9, -3),
    (DType::I8, 77_777.7, 83),
    (DType::I8, 0.25, 1),
    (DType::I16, 0.000_713, 0),
];
const ODD: [f32; 8] = [0.0, -0.0, 1e-41, -1e-41, 3e38, -3e38, f32::INFINITY, f32::NEG_INFINITY];
/// Ties, spread over the range if it has more.
const TIES: i32 = 258;
const COUNT: usize = 7 * TIES as usize + ODD.len();

fn spelt((dtype, scale, zero_point): (DType, f32, i32)) -> Graph {
    let (least, most) = dtype.bounds().unwrap();
    let [low, high] = [least, most].map(|end| (end - i64::from(zero_point)) as f32 * scale);
    let times = |name: &str, by: f32| format!("mul %{name}, f32[1]({by:?}), i8(0)");
    let mut links = vec![
        ("d0".into(), format!("clamp %x: f32[{COUNT}] {{min_val = {low:?}, max_val = {high:?}}}")),
        ("estimate".into(), times("d0", 1.0 / scale)),
        ("below".into(), "floor %estimate".into()),
        ("tie".into(), "add %below, f32[1](0.5)".into()),
    ];
    let (mut rest, mut pieces) = (scale, 0);
    while rest != 0.0 {
        let piece = f32::from_bits(rest.to_bits() & u32::MAX << (dtype.bits() + 1));
        links.push((format!("p{pieces}"), times("tie", piece)));
        links.push((format!("d{}", pieces + 1), format!("sub %d{pieces}, %p{pieces}")));
        (rest, pieces) = (rest - piece, pieces + 1);
    }
    let last = [
        ("distance", times(&format!("d{pieces}"), 1.0 / scale)),
        ("quotient", "add %tie, %distance".into()),
        ("excess", "sub %quotient, %tie".into()),
        ("large", times("excess", 2f32.powi(30))),
        ("signed", "add %large, %tie".into()),
        ("half", "clamp %signed {min_val = -0.5, max_val = 0.5}".into()),
        ("rounded", "add %tie, %half".into()),
        ("moved", format!("add %rounded, f32[1]({zero_point})")),
    ];
    links.extend(last.map(|(name, op)| (name.into(), op)));
    let lines = links.iter().rev().map(|(name, op)| format!("; %{name}: f32[{COUNT}] = {op}"));
    super::graph(&format!("{dtype}[{COUNT}] = cast %moved{}", lines.collect::<String>()))
}

pub(super) fn graphs() -> Vec<Graph> {
    STEPS.map(spelt).into()
}

/// The seven floats round each tie, with what LiteRT's formula gives.
pub(super) fn next_to_every_tie(graph: &Graph) -> Trial<'_> {
    let step = STEPS.into_iter().find(|&step| spelt(step).text == graph.text);
    let (dtype, scale, zero_point) = step.unwrap();
    let (least, most) = dtype.bounds().unwrap();
    let reals = iproduct!(0..TIES, -3..=3).map(|(number, floats)| {
        let level = least - 1 + (most - least + 2) * i64::from(number) / i64::from(TIES - 1);
        let tie = ((level - i64::from(zero_point)) as f32 + 0.5) * scale;
        f32::from_bits(tie.to_bits().wrapping_add_signed(floats))
    });
    let reals: Vec<_> = ODD.into_iter().chain(reals).collect();
    let level = |real: &f32| ((real / scale).round() as i64).saturating_add(zero_point.into());
    let levels = reals.iter().map(|real| level(real).clamp(least, most));
    Trial {
        graph,
        operands: vec![reals.iter().flat_map(|real| real.to_le_bytes()).collect()],
        in_place: false,
        expected: Some(vec![Tensor::from_ints(dtype, &[COUNT], levels).unwrap()]),
    }
}

#[test]
fn a_quantize_step_is_one_cheap_step_and_rounds_as_a_division_does() {
    for graph in &graphs() {
        let trial = next_to_every_tie(graph);
        assert_eq!(trial.fault_in(&trial.evaluate()), None);
        assert!(graph.kernel.cycles(false) < 4 * COUNT as u64, "{}", graph.text);
    }
}

#[test]
fn another_spelling_keeps_its_operators() {
    let text = spelt(STEPS[1]).text;
    for (old, new) in
        [("max_val = 0.5", "max_val = 1.5"), ("%below, f32[1](0.5)", "%below, f32[1](0.4)")]
    {
        assert!(super::graph(&text.replace(old, new)).kernel.cycles(false) > 4 * COUNT as u64);
    }
}
