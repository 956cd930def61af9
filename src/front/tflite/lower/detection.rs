//! TFLite_Detection_PostProcess: decodes boxes against their anchors, and suppresses overlaps.
//!
//! Both kinds of suppression are one loop. Each round takes the highest score that is left, and
//! strikes out the boxes of its class that overlap it. The fast kind has one class, which scores
//! each box by its best. Places past the count of detections are zero.

use super::convert::to_floats;
use super::prelude::*;
use super::steps::bits;
use crate::tflite::flexbuffer;

pub(in crate::front::tflite) const NAME: &str = "TFLite_Detection_PostProcess";

/// The score of a box that is no candidate.
const STRUCK: f32 = f32::NEG_INFINITY;

struct Options {
    detections: i32,
    classes_per_detection: i32,
    detections_per_class: i32,
    is_regular: bool,
    least_score: f32,
    most_overlap: f32,
    classes: i32,
    /// What y, x, height and width are divided by.
    scales: [f32; 4],
}

impl Options {
    fn of(graph: &Graph<'_>) -> Result<Self> {
        let bytes = graph.file.custom_options(graph.operator())?;
        let number = |key: &str, otherwise: Option<f64>| {
            let number = flexbuffer::number(bytes, key).or(otherwise);
            number.ok_or_else(|| malformed(format!("the options lack {key}")))
        };
        let count = |key: &str, otherwise: Option<f64>| match number(key, otherwise)? as i32 {
            count @ 1..0x8000 => Ok(count),
            count => Err(unsupported(format!("{key} = {count}"))),
        };
        let real = |key: &str| number(key, None).map(|number| number as f32);
        let is_regular = number("use_regular_nms", Some(0.0))? != 0.0;
        Ok(Self {
            detections: count("max_detections", None)?,
            classes_per_detection: count("max_classes_per_detection", None)?,
            detections_per_class: match is_regular {
                true => count("detections_per_class", Some(100.0))?,
                false => i32::MAX,
            },
            is_regular,
            least_score: number("nms_score_threshold", Some(0.0))? as f32,
            most_overlap: real("nms_iou_threshold")?,
            classes: count("num_classes", None)?,
            scales: [real("y_scale")?, real("x_scale")?, real("h_scale")?, real("w_scale")?],
        })
    }
}

pub(in crate::front::tflite) fn post_process(graph: &mut Graph<'_>) -> Result<Vec<ValueId>> {
    let options = Options::of(graph)?;
    let Options { detections, classes, classes_per_detection: slots, .. } = options;
    let (encodings, [1, boxes, (4..)]) = graph.ranked(0)? else {
        return Err(malformed("the boxes do not suit"));
    };
    let ((scores, scored @ [.., columns]), (anchors, anchored)) =
        (graph.ranked::<3>(1)?, graph.ranked(2)?);
    let suits = scored[..2] == [1, boxes]
        && anchored == [boxes, 4]
        && (0..=1).contains(&(columns - classes));
    let is_real = |operand: &Operand| operand.dtype == F32 || operand.is_unsigned();
    ensure!(
        suits && is_real(&scores) && is_real(&anchors),
        "the scores or the anchors do not suit"
    );
    ensure!(options.most_overlap > 0.0 && options.most_overlap <= 1.0, "the overlap is no share");

    let corners = decode(graph, &encodings, &anchors, options.scales);
    // A column too many is the background's.
    let by_class = graph.part(scores.value, 2, columns - classes, classes);
    let keys = match options.is_regular {
        true => graph.permuted(by_class, &[0, 2, 1]),
        false => {
            let best = graph.reduce_max(by_class, 2);
            graph.shaped(best, &[1, 1, boxes])
        }
    };
    let keys = as_floats(graph, keys, &scores);
    let (places, found) = suppress(graph, keys, corners, &options)?;

    let divisor = graph.scalar_like(places, boxes.into());
    let class = graph.intdiv(places, divisor);
    let first_of_class = graph.times(class, boxes.into());
    let anchor = graph.sub(places, first_of_class);
    let rows = graph.gather(by_class, anchor);
    let rows = graph.shaped(rows, &[detections, classes, 1]);
    let (named, labels) = match options.is_regular {
        true => (1, graph.shaped(class, &[detections, 1])),
        false => (slots.min(classes), graph.largest(rows, slots.min(classes))?),
    };
    let label_scores = graph.gather(rows, labels);
    let label_scores = as_floats(graph, label_scores, &scores);
    let labels = graph.cast(labels, F32);
    let corners = corners.map(|corner| {
        let corner = graph.shaped(corner, &[1, boxes, 1]);
        graph.gather(corner, anchor)
    });
    let corners = graph.concat(&corners, 2);

    let found = graph.shaped(found, &[detections, 1, 1]);
    let zero = graph.floats(&[1, 1, 1], [0.0]);
    let length = detections * slots;
    let results = [(corners, 1, &[4][..]), (labels, named, &[]), (label_scores, named, &[])];
    let results = results.map(|(value, count, last)| {
        let value = graph.shaped(value, &[detections, count, last.iter().product()]);
        let value = graph.select(found, value, zero);
        let value = graph.spread(value, &[detections, named, last.iter().product()]);
        // Spare slots follow each detection of the fast kind, and all of the regular kind.
        let padding = match options.is_regular {
            true => [[0, length - detections], [0, 0], [0, 0]],
            false => [[0, 0], [0, slots - named], [0, 0]],
        };
        let value = graph.padded(value, &padding, 0);
        graph.shaped(value, &[&[1, length], last].concat())
    });
    let found = graph.cast(found, I32);
    let count = graph.reduce_sum(found, 0);
    let count = graph.cast(count, F32);
    Ok([&results[..], &[graph.shaped(count, &[1])]].concat())
}

fn as_floats(graph: &mut Graph<'_>, value: ValueId, like: &Operand) -> ValueId {
    if like.dtype == F32 { value } else { to_floats(graph, value, like.zero_point, like.scale) }
}

/// The top, left, bottom and right of every box, each as `[1, 1, boxes]`.
fn decode(
    graph: &mut Graph<'_>,
    encodings: &Operand,
    anchors: &Operand,
    scales: [f32; 4],
) -> [ValueId; 4] {
    let column = |graph: &mut Graph<'_>, of: &Operand, place: usize| {
        let column = graph.part(of.value, of.dims.len() - 1, place as i32, 1);
        let column = graph.shaped(column, &[1, 1, anchors.dims[0]]);
        as_floats(graph, column, of)
    };
    let [[top, bottom], [left, right]] = [0, 1].map(|axis| {
        let [offset, growth] = [axis, axis + 2].map(|place| {
            let encoded = column(graph, encodings, place);
            graph.times(encoded, bits(1.0 / scales[place]))
        });
        let [origin, size] = [axis, axis + 2].map(|place| column(graph, anchors, place));
        let offset = graph.mul(offset, size, 0);
        let center = graph.add(offset, origin);
        let growth = graph.exp(growth);
        let size = graph.mul(growth, size, 0);
        let half = graph.times(size, bits(0.5));
        [graph.sub(center, half), graph.add(center, half)]
    });
    [top, left, bottom, right]
}

/// Takes detections from the scores `[1, classes, boxes]`. Gives the place of each among those,
/// and whether there was one, as `[1, detections]`.
fn suppress(
    graph: &mut Graph<'_>,
    scores: ValueId,
    [top, left, bottom, right]: [ValueId; 4],
    options: &Options,
) -> Result<(ValueId, ValueId)> {
    graph.settle()?;
    let (dims, detections) = (graph.dims(scores), options.detections);
    let (classes, boxes) = (dims[1], dims[2]);
    let [least, struck] =
        [options.least_score, STRUCK].map(|it| graph.scalar_like(scores, bits(it)));
    let is_candidate = graph.greater_equal(scores, least);
    let keys = graph.select(is_candidate, scores, struck);
    let places = graph.filled(I32, &[1, detections, 1], 0)?;
    let (chosen, tally) =
        (graph.filled(F32, &[1, detections, 1], 0)?, graph.filled(I32, &[1, classes, 1], 0)?);

    let carried = [places, chosen, keys, tally, top, left, bottom, right];
    let [places, chosen, ..] = graph.counted(detections, carried, |graph, round, carried| {
        let [places, chosen, keys, mut tally, corners @ ..] = carried;
        let all = graph.shaped(keys, &[1, classes * boxes, 1]);
        let place = graph.argmax(all, 1);
        let score = graph.gather(all, place);
        let struck = graph.floats(&[1, 1, 1], [STRUCK]);
        let all = graph.scatter(all, place, struck);
        let keys = graph.shaped(all, &dims);

        let divisor = graph.scalar_like(place, boxes.into());
        let class = graph.intdiv(place, divisor);
        let first_of_class = graph.times(class, boxes.into());
        let anchor = graph.sub(place, first_of_class);
        let mut strikes = overlaps(graph, corners, anchor, options.most_overlap);
        if options.detections_per_class < detections {
            let count = graph.gather(tally, class);
            let count = graph.plus(count, 1);
            tally = graph.scatter(tally, class, count);
            let most = graph.scalar_like(count, options.detections_per_class.into());
            let is_full = graph.greater_equal(count, most);
            strikes = graph.logical_or(strikes, is_full);
        }
        let row = if classes == 1 { keys } else { graph.gather(keys, class) };
        let row = graph.select(strikes, struck, row);
        let keys = if classes == 1 { row } else { graph.scatter(keys, class, row) };

        let place = graph.shaped(place, &[1, 1, 1]);
        let (places, chosen) =
            (graph.scatter(places, round, place), graph.scatter(chosen, round, score));
        let [top, left, bottom, right] = corners;
        Ok([places, chosen, keys, tally, top, left, bottom, right])
    })?;
    let found = graph.greater(chosen, struck);
    Ok((graph.shaped(places, &[1, detections]), graph.shaped(found, &[1, detections])))
}

/// Whether each box shares more than `most` of their union with the box at `anchor`.
fn overlaps(graph: &mut Graph<'_>, all: [ValueId; 4], anchor: ValueId, most: f32) -> ValueId {
    let own = all.map(|corner| {
        let column = graph.shaped(corner, &[1, graph.dims(corner)[2], 1]);
        graph.gather(column, anchor)
    });
    let area = |graph: &mut Graph<'_>, [top, left, bottom, right]: [ValueId; 4]| {
        let [height, width] = [(top, bottom), (left, right)].map(|(start, end)| {
            let length = graph.sub(end, start);
            graph.at_least(length, 0)
        });
        graph.mul(height, width, 0)
    };
    let own_area = area(graph, own);
    let common = [0, 1, 2, 3].map(|side| match side {
        0 | 1 => graph.maximum(all[side], own[side]),
        _ => graph.minimum(all[side], own[side]),
    });
    let (shared, areas) = (area(graph, common), area(graph, all));
    let both = graph.add(areas, own_area);
    let union = graph.sub(both, shared);
    let allowed = graph.times(union, bits(most));
    graph.greater(shared, allowed)
}
