use super::*;
use crate::interp::{Interpreter, Scalar, Tensor};
use crate::{DType, Model, check};

fn assert_valid(model: &Model<'_>) {
    let report = crate::check(model, &check::Options::new(check::Target::Tosa));
    assert!(report.passed(), "{report:?}");
}

fn kinds(model: &Model<'_>) -> Vec<OpKind> {
    let ops = model.main().unwrap().ops.iter();
    ops.filter(|op| !op.inputs.is_empty()).map(|op| op.kind).collect()
}

fn output_names(model: &Model<'_>) -> Vec<String> {
    let main = model.main().unwrap();
    main.outputs.iter().map(|&id| main[id].name.to_string()).collect()
}

/// `y = abs(x) + x`, with the value of the ABS.
fn sample() -> (Editor<'static>, ValueId) {
    let mut graph = Editor::new();
    let x = graph.input("x", DType::I32, &[2]);
    let magnitude = graph.abs(x);
    let y = graph.add(magnitude, x);
    graph.output("y", y);
    (graph, magnitude)
}

/// The first output after each of `runs` runs on `input`.
fn outputs(model: &Model<'_>, input: [i64; 2], runs: usize) -> Vec<Vec<i64>> {
    let mut machine = Interpreter::new(model, &Default::default()).unwrap();
    let input = [Tensor::from_ints(DType::I32, &[2], input).unwrap()];
    let int = |element| match element {
        Scalar::Int(int) => int,
        other => panic!("{other:?} is no integer"),
    };
    (0..runs).map(|_| machine.run(&input).unwrap()[0].elements().map(int).collect()).collect()
}

#[test]
fn a_layer_gets_its_shapes_and_is_valid() {
    let mut graph = Editor::new();
    let image = graph.input("image", DType::I8, &[1, 9, 9, 3]);
    let weight = graph.constant(DType::I8, &[4, 3, 3, 3], 0..108);
    let bias = graph.constant(DType::I32, &[4], 0..4);
    let sums =
        graph.conv2d(image, weight, bias, Convolution { stride: [2, 2], ..Default::default() });
    let layer = graph.rescale(sums, DType::I8, &Rescale::by(1 << 30, 38));
    let pool = Pool { kernel: [2, 2], stride: [2, 2], pad: [[0; 2]; 2] };
    let pooled = graph.avg_pool2d(layer, pool, [0, 0]);
    let padded = graph.pad(pooled, &[[0, 0], [1, 0], [0, 0], [0, 0]], 0);
    let turned = graph.transpose(padded, &[0, 3, 1, 2]);
    assert_eq!(graph.dims(turned), [1, 4, 3, 2]);
    let class = graph.argmax(turned, 1);
    graph.output("class", class);
    assert_valid(&graph.finish());
}

#[test]
fn replacing_an_output_keeps_its_name_and_drops_what_is_dead() {
    let (graph, _) = sample();
    let mut graph = Editor::of(graph.finish());
    let (x, y) = (graph.inputs()[0], graph.outputs()[0]);
    let zero = graph.sub(x, x);
    graph.replace_uses(y, zero);
    let model = graph.finish();
    assert_eq!((kinds(&model), output_names(&model)), (vec![OpKind::Sub], vec!["y".into()]));
}

#[test]
fn a_value_that_is_two_ports_is_copied() {
    let (mut graph, _) = sample();
    graph.output("again", graph.outputs()[0]);
    graph.output("echo", graph.inputs()[0]);
    let model = graph.finish();
    assert_valid(&model);
    assert_eq!(output_names(&model), ["y", "again", "echo"]);
}

#[test]
fn an_insertion_on_an_edge_leaves_the_other_readers_alone() {
    let (mut graph, magnitude) = sample();
    let abs = graph.producer(magnitude).unwrap();
    graph.insert_on_edge(abs, 0, |graph, x| graph.add(x, x));
    assert_eq!(outputs(&graph.finish(), [-3, 4], 1), [[3, 12]]);

    let (mut graph, _) = sample();
    graph.insert_after(graph.inputs()[0], |graph, x| graph.add(x, x));
    assert_eq!(outputs(&graph.finish(), [-3, 4], 1), [[0, 16]]);
}

#[test]
fn rolling_back_undoes_every_kind_of_edit() {
    let (mut graph, magnitude) = sample();
    let mark = graph.mark();
    let other = graph.input("other", DType::I32, &[2]);
    let state = graph.variable("state", DType::I32, &[2], []);
    graph.write_variable(state, magnitude);
    graph.replace_uses(magnitude, other);
    graph.insert_after(graph.outputs()[0], |graph, y| graph.abs(y));
    graph.output("more", magnitude);
    graph.roll_back(mark);
    assert_eq!(graph.uses(magnitude), 1);
    assert!(graph.finish() == sample().0.finish());
}

#[test]
fn a_replaced_reader_of_a_variable_stays_ahead_of_the_write() {
    let mut graph = Editor::new();
    let x = graph.input("x", DType::I32, &[2]);
    let state = graph.variable("state", DType::I32, &[2], [7, 8]);
    let old = graph.read_variable(state);
    graph.write_variable(state, x);
    let y = graph.abs(old);
    graph.output("y", y);

    let mut graph = Editor::of(graph.finish());
    let (read, state) = (graph.operators()[0], graph.find("state").unwrap());
    graph.at(read);
    let twice = graph.add(state, state);
    graph.replace_uses(graph.results(read)[0], twice);
    assert_eq!(outputs(&graph.finish(), [1, 2], 2), [[14, 16], [2, 4]]);
}

#[test]
fn an_extract_has_ports_where_it_was_cut() {
    let (graph, _) = sample();
    let sum = graph.producer(graph.outputs()[0]).unwrap();
    let model = graph.extract(&[sum]);
    assert_valid(&model);
    assert_eq!((kinds(&model), model.main().unwrap().inputs.len()), (vec![OpKind::Add], 2));
}

#[test]
fn branches_nest() {
    let branch = |graph: &mut Editor<'static>, then: Editor<'static>, taken: i64| {
        let x = graph.input("x", DType::I32, &[2]);
        let condition = graph.constant(DType::Bool, &[], [taken]);
        let results = graph.cond_if(condition, &[x], then, sample().0);
        let twice = graph.add(results[0], results[0]);
        graph.output("y", twice);
    };
    let (mut inner, mut outer) = (Editor::new(), Editor::new());
    branch(&mut inner, sample().0, 0);
    branch(&mut outer, inner, 1);
    let model = outer.finish();
    assert_valid(&model);
    assert_eq!(outputs(&model, [-3, 4], 1), [[0, 32]]);
}
