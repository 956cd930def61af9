use super::*;
use crate::generate::any_operator::{KINDS, RandomGraph};
use crate::interp::{self, Interpreter, Scalar};
use crate::ir::Model;

/// The last operator of `text`, folded and interpreted. `None` if its result is undefined.
fn both(text: &str) -> [Option<Vec<i64>>; 2] {
    let model = Model::from_text(text).unwrap_or_else(|error| panic!("{error}\n{text}"));
    let block = model.main().unwrap();
    let folded = evaluate(block.view(block.op_ids().next_back().unwrap()));
    let interpreter = Interpreter::new(&model, &interp::Options::default());
    let outputs = interpreter.unwrap_or_else(|error| panic!("{error}\n{text}")).run(&[]).ok();
    let bits = |element| match element {
        Scalar::Int(number) => number,
        Scalar::Float(number) => {
            float::encode(number.into(), block[block.outputs[0]].dtype).unwrap()
        }
    };
    [folded, outputs.map(|outputs| outputs[0].elements().map(bits).collect())]
}

#[test]
fn every_operator_agrees_with_the_interpreter_on_results_and_on_what_is_undefined() {
    const CASES: u64 = 120;
    for &kind in KINDS {
        let mut defined = 0;
        for seed in 0..CASES {
            let mut graph = RandomGraph::new(seed);
            graph.grow(kind);
            let [folded, interpreted] = both(&graph.text());
            assert_eq!(folded, interpreted, "{}", graph.text());
            defined += u64::from(folded.is_some());
        }
        assert!(defined > CASES / 3, "{kind} was defined {defined} times");
    }
}

#[test]
fn casts_with_floats_agree_with_the_interpreter() {
    let floats = "0.0, -0.0, 0.25, 0.5, 1.5, 2.5, -2.5, 127.5, -200.0, 2049.0, 60000.0, -60000.0";
    let ints =
        "0, 1, -1, 257, 2049, 2051, 65519, 65520, 16777217, 16842753, 2147483647, -2147483648";
    for (from, elements, targets) in [
        ("f32", floats, &["bool", "i8", "i16", "i32", "f16", "bf16"][..]),
        ("f16", floats, &["i8", "i32", "f32"]),
        ("bf16", floats, &["i16", "f32"]),
        ("i32", ints, &["f32", "f16", "bf16"]),
    ] {
        for to in targets {
            let text = format!("%y: {to}[12] = cast {from}[12]({elements})\noutput %y");
            let [folded, interpreted] = both(&text);
            assert!(
                folded.is_some() && folded == interpreted,
                "{text}: {folded:?} {interpreted:?}"
            );
        }
    }
}

#[test]
fn true_is_one_and_every_non_zero_integer_is_true() {
    assert_eq!(both("%y: i8[2] = cast bool[2](1, 0)\noutput %y")[0], Some(vec![1, 0]));
    assert_eq!(both("%y: bool[3] = cast i32[3](2, 256, 0)\noutput %y")[0], Some(vec![1, 1, 0]));
}

#[test]
fn declines_run_time_operands_float_arithmetic_and_huge_results() {
    for text in [
        "%y: i32[1] = add i32[1](1), %x: i32[1]",
        "%y: f32[1] = add f32[1](1.0), f32[1](2.0)",
        "%y: i8[16777217] = tile i8[1](1), shape(16777217)",
    ] {
        let model = Model::from_text(text).unwrap();
        let block = model.main().unwrap();
        assert_eq!(evaluate(block.view(block.op_ids().next_back().unwrap())), None, "{text}");
    }
}
