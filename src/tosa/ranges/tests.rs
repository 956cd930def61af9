use std::fmt::Write;

use super::*;
use crate::generate::any_operator::{KINDS, RandomGraph};
use crate::interp::{self, Interpreter, Scalar};
use crate::ir::Model;

/// Asserts that each tensor that the interpreter computes lies in its range, and in the range that
/// follows from its operands' actual extremes. Returns how many tensors there were.
fn assert_sound(text: &str) -> usize {
    let model = Model::from_text(text).unwrap_or_else(|error| panic!("{error}\n{text}"));
    let block = model.main().unwrap();
    let wiring = Wiring::of(block);
    let ranges = Ranges::of(block, &wiring);
    let mut seen: Vec<Range> = block.values.iter().map(Range::of_value).collect();
    let interpreter = Interpreter::new(&model, &interp::Options::default());
    let mut interpreter = interpreter.unwrap_or_else(|error| panic!("{error}\n{text}"));
    let mut count = 0;
    // A failed REQUIRE ends the run, and what was computed until then still counts.
    let _ = interpreter.run_watched(&[], &mut |step, value, tensor| {
        let actual = Range::spanning(tensor.elements().map(|element| match element {
            Scalar::Int(number) => number,
            Scalar::Float(_) => unreachable!(),
        }));
        let (actual, op) = (actual.unwrap(), block.view(step.op));
        for claimed in [ranges.get(value), of_result(op, |index| seen[op.inputs[index].index()])] {
            assert!(
                actual.within(claimed),
                "{}: {actual:?} {claimed:?}\n{text}",
                block[value].name
            );
        }
        seen[value.index()] = actual;
        count += usize::from(!op.inputs.is_empty());
    });
    count
}

#[test]
fn every_operator_stays_in_its_range() {
    for &kind in KINDS {
        let checked = (1000..1150).map(|seed| {
            let mut graph = RandomGraph::new(seed);
            graph.grow(kind);
            assert_sound(&graph.text())
        });
        assert!(checked.sum::<usize>() > 50, "{kind} is rarely defined");
    }
}

#[test]
fn every_tensor_of_a_random_graph_stays_in_its_range() {
    let checked = (0..500).map(|seed| {
        let mut graph = RandomGraph::new(seed);
        for _ in 0..8 {
            let kind = graph.pick(KINDS);
            graph.grow(kind);
        }
        assert_sound(&graph.text())
    });
    assert!(checked.sum::<usize>() > 2000);
}

fn range_of_output(text: &str) -> (i64, i64) {
    let text = format!("{text}\noutput %y");
    let model = Model::from_text(&text).unwrap();
    let block = model.main().unwrap();
    let range = Ranges::of(block, &Wiring::of(block)).get(block.outputs[0]);
    (range.lo, range.hi)
}

#[test]
fn values_that_came_from_int8_are_known_to_be_small() {
    let wide = "%w: i32[2,4] = rescale %x: i8[2,4], i32[1](1073741824), i8[1](30), i8[1](14), \
                i32[1](0) {scale32 = true, rounding_mode = single_round}";
    for (line, expected) in [
        ("%y: i32[2,1] = reduce_max %w {axis = 1}", (-142, 113)),
        ("%y: i32[2,1] = reduce_sum %w {axis = 1}", (-568, 452)),
        ("%y: i32[2,4] = mul %w, %w, i8[1](0)", (0, 142 * 142)),
        ("%y: i32[2,4] = bitwise_and %w, i32[1,1](15)", (0, 15)),
        ("%y: bool[2,4] = greater %w, i32[1,1](113)", (0, 0)),
        ("%y: i16[2,4] = cast %w", (-142, 113)),
        ("%y: i8[2,4] = cast %w", (-128, 127)),
    ] {
        assert_eq!(range_of_output(&format!("{wide}\n{line}")), expected, "{line}");
    }
}

#[test]
fn a_long_chain_needs_no_deep_stack() {
    let mut text = "%v0: i32[1] = cast %x: i8[1]\n%one: i32[1] = const (1)\n".to_string();
    for step in 0..30_000 {
        writeln!(text, "%v{}: i32[1] = add %v{step}, %one", step + 1).unwrap();
    }
    assert_eq!(range_of_output(&(text + "%y: i32[1] = abs %v30000")), (29_872, 30_127));
}

#[test]
fn a_malformed_graph_gets_the_range_of_the_type() {
    for text in ["%y: i8[1] = negate", "%y: i8[1] = rescale %x: i8[1]", "%y: i8[1] = identity %y"] {
        assert_eq!(range_of_output(text), (-128, 127), "{text}");
    }
}
