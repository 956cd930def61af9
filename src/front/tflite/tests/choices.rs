//! The choice of shapes, signature and outputs, and the record of where each part comes from.

use itertools::Itertools;

use super::{case, read, stored};
use crate::front::storage::Loader;
use crate::ir::OpKind;
use crate::{Model, Shapes};

fn output_dims(model: &Model<'_>) -> Vec<Vec<i32>> {
    let main = model.main().unwrap();
    main.outputs.iter().map(|&output| main[output].dims.to_vec()).collect()
}

#[test]
fn a_free_dimension_has_to_be_given_and_all_shapes_follow() {
    let bytes = stored("odd/dynamic_height_width");
    let message = read(&bytes).unwrap_err().to_string();
    assert!(message.contains("--input-shape") && message.ends_with("=1xNxNx3`"), "{message}");
    let name = message.split('"').nth(1).unwrap();
    let load = |dims| Loader::new(&bytes).shapes(Shapes::default().input(name, dims)).model();
    assert_eq!(output_dims(&load([1, 5, 7, 3]).unwrap()), [[1, 10, 14, 3]]);
    assert!(load([1, 5, 7, 4]).unwrap_err().to_string().contains("cannot be"));
}

#[test]
fn one_of_several_signatures_has_to_be_chosen() {
    let bytes = stored("odd/two_signatures");
    assert!(read(&bytes).unwrap_err().to_string().contains(r#""encode", "decode""#));
    let load = |name| Loader::new(&bytes).signature(name).model();
    assert_eq!(output_dims(&load("encode").unwrap()), [[1, 8]]);
    assert_eq!(output_dims(&load("decode").unwrap()), [[1, 32]]);
    assert!(load("other").unwrap_err().to_string().starts_with("no signature is named"));
}

#[test]
fn a_model_ends_at_the_chosen_tensors_with_their_scales() {
    let bytes = stored("models/ssd_postprocess");
    let model = Loader::new(&bytes).output("14").output("8").model().unwrap();
    assert_eq!(output_dims(&model), [[1, 64, 4]; 2]);
    let scales = model.output_meanings().iter().map(|it| (it.scale, it.zero_point)).collect_vec();
    assert_eq!(scales, [(Some(1.0 / 256.0), Some(-128)), (Some(0.05), Some(-3))]);
    assert_eq!(model.import.original.as_ref().unwrap().operators.len(), 6);
    assert!(Loader::new(&bytes).output("nothing").model().is_err());

    let text = "%a: i32[2] = abs %x: i32[2]\n%y: i32[1] = reduce_sum %a {axis = 0}\noutput %y";
    let model = Loader::new(text.as_bytes()).output("a").model().unwrap();
    assert_eq!((output_dims(&model), model.operator_count()), (vec![vec![2]], 1));
}

#[test]
fn a_variable_that_the_chosen_outputs_read_is_still_written() {
    let bytes = case("variables-INT8-0");
    let model = Loader::new(&bytes).output("2").model().unwrap();
    let main = model.main().unwrap();
    assert!(main.ops.iter().any(|op| main[op.outputs[0]].is_variable()));
}

#[test]
fn every_operator_and_tensor_leads_back_to_the_file() {
    let bytes = stored("models/gru_while_sequence");
    let model = read(&bytes).unwrap();
    let (main, original) = (model.main().unwrap(), model.import.original.as_ref().unwrap());
    let computing = main.ops.iter().filter(|op| !op.inputs.is_empty());
    let sources = computing.map(|op| original.operator_at(&op.location).unwrap());
    let sources = sources.map(|it| (it.index, &*it.name)).dedup().collect_vec();
    // The RESHAPEs have merged with those of their readers.
    assert_eq!(sources, [(1, "WHILE"), (3, "FULLY_CONNECTED")]);

    let name = original.tensors[&7].value.as_deref().unwrap();
    let maker = main.ops.iter().find(|op| main[op.outputs[0]].name == name).unwrap();
    assert_eq!((maker.kind, &main[maker.outputs[0]].dims[..]), (OpKind::Concat, &[6, 1, 16][..]));
    let output = &original.tensors[&original.outputs[0]];
    assert_eq!(output.value.as_deref(), Some(&*main[main.outputs[0]].name));
    assert_eq!((output.element, &*model.import.bytes), ("INT8", &bytes[..]));
}
