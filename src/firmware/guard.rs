//! Stops Vela from putting an output where an input was.
//!
//! Vela reuses an input's memory after its last reader. A flag stops that reader from computing in
//! place. If a later operator takes the memory, the graph gets one more reader at its very end: a
//! SLICE of one element, whose result nobody looks at.

use crate::edit::{Build, Editor};
use crate::ir::Model;
use crate::program::Port;

/// It is deprecated. A Vela that has dropped it fails, and the other way is left.
pub(super) const NO_REUSE: &str = "--disable-ifm-reuse";
/// What the results of the SLICEs may add to the scratch.
pub(super) const SLACK_BYTES: u64 = 256;

pub(super) fn overlaps(input: &Port, outputs: &[Port]) -> bool {
    let end = |port: &Port| port.offset + port.size;
    input.size > 0
        && outputs.iter().any(|output| input.offset < end(output) && output.offset < end(input))
}

/// `model` with one more output for each of the inputs at the positions `guarded`.
pub(super) fn keep_alive<'m>(model: &Model<'m>, guarded: &[usize]) -> Model<'m> {
    let mut graph = Editor::of(model.clone());
    for &position in guarded {
        let input = graph.inputs()[position];
        let rank = graph.dims(input).len();
        if rank > 0 && graph.uses(input) > 0 {
            let corner = graph.slice(input, &vec![0; rank], &vec![1; rank]);
            let mut name = format!("keeps input {position}");
            while graph.find(&name).is_some() {
                name.push('\'');
            }
            graph.output(name, corner);
        }
    }
    graph.finish()
}
