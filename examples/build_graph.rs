//! Builds a small classifier, checks it for the Ethos-U55, runs it and prints it.

use tosa_u55::edit::{Build, Convolution, Editor, Pool, Rescale};
use tosa_u55::interp::{Interpreter, Tensor};
use tosa_u55::{DType, check};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut graph = Editor::new();
    let image = graph.input("image", DType::I8, &[1, 8, 8, 1]);

    // One filter finds vertical edges, and the other horizontal ones.
    let edges = [1, 0, -1, 1, 0, -1, 1, 0, -1, 1, 1, 1, 0, 0, 0, -1, -1, -1];
    let weight = graph.constant(DType::I8, &[2, 3, 3, 1], edges);
    let bias = graph.constant(DType::I32, &[2], [0, 0]);
    let sums = graph.conv2d(image, weight, bias, Convolution::default());
    let quarter = graph.rescale(sums, DType::I8, &Rescale::by(1 << 30, 32));
    let active = graph.clamp(quarter, 0, 127);

    let whole = Pool { kernel: [6, 6], stride: [1, 1], pad: [[0, 0]; 2] };
    let strongest = graph.max_pool2d(active, whole);
    let scores = graph.reshape(strongest, &[1, 2]);
    graph.output("scores", scores);
    let model = graph.finish();

    let report = check(&model, &check::Options::default());
    if !report.passed() {
        return Err(report.to_string().into());
    }
    println!("{}", model.to_brief_text());

    let bright_left = (0..64).map(|pixel| if pixel % 8 < 4 { 100 } else { 0 });
    let input = Tensor::from_ints(DType::I8, &[1, 8, 8, 1], bright_left)?;
    let outputs = Interpreter::new(&model, &Default::default())?.run(&[input])?;
    println!("vertical, horizontal: {:?}", outputs[0].elements().collect::<Vec<_>>());
    Ok(())
}
