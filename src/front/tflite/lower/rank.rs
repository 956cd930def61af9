//! TOPK_V2, by taking out the largest again and again. Of equals, the first comes first.

use super::layout::product;
use super::prelude::*;
use super::steps::bits;

pub(in crate::front::tflite) fn top_k(graph: &mut Graph<'_>) -> Result<Vec<ValueId>> {
    let (input, count) = (graph.operand(0)?, graph.sizes(1)?);
    let (Some((&depth, leading)), &[count]) = (input.dims.split_last(), &count[..]) else {
        return Err(malformed("a row and a count are needed"));
    };
    ensure!((1..=depth).contains(&count), "a row of {depth} has no {count} largest");
    let rows = graph.shaped(input.value, &[product(leading), depth, 1]);
    let places = graph.largest(rows, count)?;
    let values = graph.gather(rows, places);
    Ok([values, places].map(|result| graph.shaped(result, &[leading, &[count]].concat())).into())
}

impl Graph<'_> {
    /// The places of the `count` largest in each of `[rows, depth, 1]`, as `[rows, count]`.
    pub(super) fn largest(&mut self, values: ValueId, count: i32) -> Result<ValueId> {
        self.settle()?;
        let rows = self.dims(values)[0];
        if count == 1 {
            return Ok(self.argmax(values, 1));
        }
        // What is taken out gets a key below all others.
        let (keys, taken) = match self.dtype(values) {
            I8 => (self.cast(values, I16), i16::MIN.into()),
            I16 => (self.cast(values, F32), bits(f32::NEG_INFINITY)),
            _ => (self.at_least(values, bits(f32::MIN)), bits(f32::NEG_INFINITY)),
        };
        let places = self.filled(I32, &[1, count, rows], 0)?;
        let [_, places] = self.counted(count, [keys, places], |graph, round, [keys, places]| {
            let place = graph.argmax(keys, 1);
            let taken = graph.filled(graph.dtype(keys), &[rows, 1, 1], taken)?;
            let row = graph.shaped(place, &[1, 1, rows]);
            Ok([graph.scatter(keys, place, taken), graph.scatter(places, round, row)])
        })?;
        let places = self.shaped(places, &[count, rows]);
        Ok(self.permuted(places, &[1, 0]))
    }
}
