//! Programs that are put together by hand. tests/cases/verify has command streams.

use super::super::*;
use crate::cpu::{self, Kernel};
use crate::ir::{Site, ValueId};
use crate::program::{CpuCall, Place, Port};

/// Every operator on the CPU, and every tensor in a place of its own.
fn on_the_cpu(model: &Model<'_>) -> Program {
    let (block, mut program) = (model.main().unwrap(), Program::default());
    let mut places = Vec::new();
    for value in &block.values {
        if value.is_constant() {
            places.push(Place::Weights(program.weights.len() as u64));
            program.weights.extend_from_slice(&cpu::stored(value));
            program.weights.resize(program.weights.len().next_multiple_of(8), 0);
        } else {
            places.push(Place::Scratch(program.scratch_size));
            program.scratch_size += cpu::stored_size(value).unwrap().next_multiple_of(8);
        }
    }
    let offset = |id: &ValueId| match places[id.index()] {
        Place::Scratch(offset) | Place::Weights(offset) => offset,
    };
    for op in block.op_ids().filter(|&op| !block[op].inputs.is_empty()) {
        let kernel = Kernel::of(block.view(op)).unwrap();
        program.run.push(Step::Cpu(CpuCall {
            operands: kernel
                .operands()
                .iter()
                .map(|&at| places[block[op].inputs[at].index()])
                .collect(),
            results: block[op].outputs.iter().map(offset).collect(),
            origin: Some(Site { block: model.main_id().unwrap(), op }),
            kernel,
        }));
    }
    let port = |id: &ValueId| Port {
        offset: offset(id),
        size: cpu::stored_size(&block[*id]).unwrap(),
        ..slots::port(&block[*id], None)
    };
    (program.inputs, program.outputs) =
        (block.inputs.iter().map(port).collect(), block.outputs.iter().map(port).collect());
    program
}

/// Compares `source` with the program of `built`, as `change` leaves it.
fn outcome(source: &str, built: &str, change: impl FnOnce(&mut Program)) -> String {
    let texts = [source, built].map(|lines| format!("{lines}\noutput %y"));
    let [source, built] = texts.each_ref().map(|text| Model::from_text(text).unwrap());
    let mut firmware = on_the_cpu(&built);
    change(&mut firmware);
    let options = Options { trials: Some(60), ..Options::default() };
    program(&source, &firmware, &options, &mut |_| {}).to_string()
}

const SOFTMAX: &str = "%e: f32[4,64] = exp %x: f32[4,64]
    %sum: f32[4,1] = reduce_sum %e {axis = 1}
    %inverse: f32[4,1] = reciprocal %sum
    %share: f32[4,64] = mul %e, %inverse, i8(0)
    %scaled: f32[4,64] = mul %share, f32[1,1](1e9), i8(0)
    %y: i32[4,64] = cast %scaled";

#[test]
fn integers_that_come_from_floats_are_compared_exactly() {
    let said = outcome(SOFTMAX, SOFTMAX, |_| {});
    assert!(
        said.starts_with("verified: the plan of CPU kernels equals the model on 60 inputs, floats"),
        "{said}"
    );
    let said = outcome(SOFTMAX, &SOFTMAX.replace("reciprocal", "rsqrt"), |_| {});
    assert!(said.ends_with("goes wrong is RECIPROCAL computing \"inverse\""), "{said}");
}

#[test]
fn gathers_are_compared_on_valid_indices() {
    let graph = "%y: i8[1,64,2] = gather %table: i8[1,300,2], %i: i32[1,64]";
    let said = outcome(graph, graph, |_| {});
    assert!(said.starts_with("verified") && said.contains("on 60 inputs"), "{said}");
}

#[test]
fn junk_is_never_an_answer() {
    let graph = "%t: i32[8] = bitwise_not %x: i32[8]\n%y: i32[8] = clz %t";
    let said = outcome(graph, graph, |program| _ = program.run.pop());
    assert!(said.starts_with("mismatch: nothing writes all of the output \"y\""), "{said}");
    let said = outcome(graph, graph, |program| _ = program.run.remove(0));
    assert!(said.contains("nothing has written") && said.contains("BITWISE_NOT"), "{said}");
}

#[test]
fn a_loop_that_the_model_lacks_is_stopped() {
    let graph = "%y: i32[8] = clz %x: i32[8]";
    let said = outcome(graph, graph, |program| {
        program.weights = vec![1];
        program.run.push(Step::While { test: vec![], condition: Place::Weights(0), body: vec![] });
    });
    assert!(said.starts_with("mismatch: it is still looping"), "{said}");
}

#[test]
fn float_sums_that_leave_their_range_are_no_mismatch() {
    for graph in [
        "%y: f32[1,4,8], %i: f32[1,4,8] = fft2d %a: f32[1,4,8], %b: f32[1,4,8]",
        "%y: f32[1,3,3,2] = avg_pool2d %x: f32[1,5,5,2], f32(0.0), f32(0.0) {kernel = [3,3], acc_type = f32}",
    ] {
        let said = outcome(graph, graph, |_| {});
        assert!(said.starts_with("verified"), "{said}");
    }
}
