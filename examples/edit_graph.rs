//! Changes a graph: inserts on an edge, tries a replacement and takes it back, and cuts out a piece.

use tosa_u55::edit::{Build, Editor, OpKind};
use tosa_u55::{Model, verify};

const MODEL: &str = "
input %x: i8[1,16]
%wide: i32[1,16] = cast %x
%size: i32[1,16] = abs %wide
%twice: i32[1,16] = add %size, %size
output %twice
";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let original = Model::from_text(MODEL)?;
    let mut graph = Editor::of(original.clone());
    let find = |graph: &Editor<'_>, name| graph.find(name).ok_or("no such tensor");
    let (size, twice) = (find(&graph, "size")?, find(&graph, "twice")?);

    // A change that turns out to be unwanted leaves no trace.
    let mark = graph.mark();
    let cast = graph.operators().into_iter().find(|&op| graph.kind(op) == OpKind::Cast);
    graph.insert_on_edge(cast.ok_or("no cast")?, 0, |graph, x| graph.clamp(x, 0, 127));
    graph.roll_back(mark);

    // The output keeps its name, and the ADD, which nothing needs any more, goes.
    let one = graph.scalar_like(size, 1);
    let shifted = graph.logical_left_shift(size, one);
    graph.replace_uses(twice, shifted);

    let last_two = [size, shifted].map(|value| graph.producer(value));
    let piece = graph.extract(&last_two.into_iter().flatten().collect::<Vec<_>>());
    println!("The last two operators:\n{}", piece.to_brief_text());

    let edited = graph.finish();
    println!("The whole:\n{}", edited.to_brief_text());
    let outcome = verify::verify(&original, &edited, &verify::Options::default());
    println!("{outcome}");
    if outcome.is_equal() { Ok(()) } else { Err("the edit changed the result".into()) }
}
