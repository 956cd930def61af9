//! Programs that run wholly on the CPU, played against their models.

use super::*;
use crate::firmware::partition::stages::{Stage, stages};
use crate::firmware::partition::state;
use crate::firmware::{CpuReason, Options};
use crate::verify;

#[track_caller]
fn linked(text: &str) -> (Program, u64) {
    let mut original = Model::from_text(text).unwrap();
    original.mark_origins();
    let mut pure = original.clone();
    let variables = state::expose(&mut pure).unwrap();
    let on_cpu = |(id, block): (_, &Block<'_>)| {
        let all = stages(block, &vec![Some(CpuReason::Cheaper); block.ops.len()]).into_iter();
        let task = |stage| match stage {
            Stage::Cpu(ops) => Task::Cpu(ops),
            Stage::Npu(_) => unreachable!("all is on the CPU"),
        };
        (id, all.map(task).collect())
    };
    let tasks: Tasks = pure.blocks().map(on_cpu).collect();
    let options = Options::default();
    let linked = link(&pure, &variables, &tasks, &Setup::of(&options).unwrap(), 0).unwrap();
    linked.prove().unwrap();
    assert!(!linked.has_open_loop);
    let options = verify::Options { trials: Some(12), ..verify::Options::default() };
    let outcome = verify::program(&original, &linked.program, &options, &mut |_| {});
    assert!(outcome.is_equal(), "{outcome}");
    (linked.program.clone(), linked.cycles())
}

#[test]
fn variables_that_swap_do_not_overwrite_each_other() {
    linked(
        "tensor %a: i8[4](1, 2, 3, 4) {variable = true}
         tensor %b: i8[4](9, ...) {variable = true}
         input %x: i8[4]
         %old: i8[4] = identity %a
         %a = identity %b
         %b = identity %old
         %y: i8[4] = bitwise_xor %old, %x
         output %y, %old, %a",
    );
}

#[test]
fn a_row_is_written_into_a_variable_where_it_lies() {
    let (program, _) = linked(
        "tensor %cache: i8[1,64,32] {variable = true}
         input %row: i8[1,1,32], %at: i32[1,1]
         %cache = scatter %cache, %at, %row
         %y: i8[1,1,32] = reduce_max %cache {axis = 1}
         output %y",
    );
    assert!(program.scratch_size < 64 * 32 + 128);
}

#[test]
fn a_narrower_result_takes_the_place_of_its_operand() {
    let narrowing = "%y: i8[256] = cast %x: f32[256]\n";
    assert_eq!(linked(&format!("{narrowing}output %y")).0.scratch_size, 1024);
    assert_eq!(linked(&format!("{narrowing}output %y, %x")).0.scratch_size, 1024 + 256);
}

#[test]
fn an_input_like_an_output_overlaps_no_output() {
    let (program, _) = linked(
        "input %h: i8[64], %c: i8[64]
         %h2: i8[64] = bitwise_not %h
         %c2: i8[64] = bitwise_and %h2, %c
         output %h2, %c2, %h",
    );
    let Program { inputs, outputs, .. } = &program;
    let is_below = |low: &Port, high: &Port| low.offset + low.size <= high.offset;
    assert!(itertools::iproduct!(inputs, outputs).all(|(a, b)| is_below(a, b) || is_below(b, a)));
}

#[test]
fn a_loop_counts_as_often_as_it_runs_and_carries_variables() {
    use crate::edit::{Build, Editor};
    let model = |trips| {
        let carried = |graph: &mut Editor<'_>| {
            [
                graph.input("n", DType::I32, &[]),
                graph.input("x", DType::I8, &[64]),
                graph.input("z", DType::I8, &[64]),
            ]
        };
        let (mut test, mut body, mut main) = (Editor::new(), Editor::new(), Editor::new());
        let [count, ..] = carried(&mut test);
        let limit = test.scalar_like(count, trips);
        let goes_on = test.greater(limit, count);
        test.output("goes_on", goes_on);

        let [count, x, z] = carried(&mut body);
        let state = body.variable("state", DType::I8, &[64], 0..64);
        let (one, old) = (body.scalar_like(count, 1), body.read_variable(state));
        let (next, mixed) = (body.add(count, one), body.bitwise_xor(old, z));
        body.write_variable(state, x);
        [("n2", next), ("x2", mixed), ("z2", x)]
            .into_iter()
            .for_each(|(name, value)| body.output(name, value));

        let (zero, x) = (main.constant(DType::I32, &[], [0]), main.input("x", DType::I8, &[64]));
        let results = main.while_loop(&[zero, x, x], test, body);
        main.output("y", results[1]);
        main.finish().to_text().unwrap()
    };
    let [few, many] = [2, 20].map(|trips| linked(&model(trips)));
    assert!(many.1 > 5 * few.1);
}

#[test]
fn a_loop_carries_a_spent_operand_where_it_lies() {
    use crate::edit::{Build, Editor};
    let scratch = |keeps_input: bool| {
        let carried = |graph: &mut Editor<'_>| {
            [graph.input("n", DType::I32, &[]), graph.input("x", DType::I8, &[1024])]
        };
        let (mut test, mut body, mut main) = (Editor::new(), Editor::new(), Editor::new());
        let [count, _] = carried(&mut test);
        let limit = test.scalar_like(count, 3);
        let goes_on = test.greater(limit, count);
        test.output("goes_on", goes_on);

        let [count, x] = carried(&mut body);
        let one = body.scalar_like(count, 1);
        let (next, flipped) = (body.add(count, one), body.bitwise_not(x));
        body.output("n2", next);
        body.output("x2", flipped);

        let (zero, x) = (main.constant(DType::I32, &[], [0]), main.input("x", DType::I8, &[1024]));
        let last = main.while_loop(&[zero, x], test, body)[1];
        let result = if keeps_input { main.bitwise_and(last, x) } else { last };
        main.output("y", result);
        linked(&main.finish().to_text().unwrap()).0.scratch_size
    };
    assert!(scratch(false) < 2 * 1024 && scratch(true) >= 2 * 1024);
}
