//! Any convolution, in terms of those that the NPU has.
//!
//! The one move is to fold an axis into the channels: the taps along it become lanes of the input,
//! side by side, and the weights are rearranged in the same way. That removes a large stride or a
//! third axis. With every axis folded, what is left is a matrix product.

use super::pick::{lanes, window};
use super::products::{Products, centre};
use super::{SIDEWAYS, Scale, Slide, Wide, channel_groups, scaled};
use crate::ir::DType::{I8, I16, I32, I48};
use crate::ir::{Attr, Dims, OpKind, ValueId};
use crate::ranges::Range;
use crate::rewrite::emitter::{Call, Decline, Emitter, Lowered};

#[derive(Clone)]
pub(in crate::passes::rewrite) struct Convolution<'c> {
    /// `[batch, spatial axes.., channels]`, of int8 or int16.
    pub input: ValueId,
    /// `[output channels, taps.., channels]`, of int8. The first axis is 1 if `depthwise`.
    pub weights: ValueId,
    pub depthwise: bool,
    /// Of the input and of the weights.
    pub zero_points: [i64; 2],
    /// Repeated over the output channels.
    pub bias: &'c [i64],
    pub slides: Vec<Slide>,
    /// Without one, the sums are int32.
    pub scale: Option<&'c Scale>,
}

pub(in crate::passes::rewrite) fn is_convolution(call: &Call) -> bool {
    matches!(call.kind, OpKind::Conv2d | OpKind::Conv3d | OpKind::DepthwiseConv2d)
}

/// A CONV2D, CONV3D or DEPTHWISE_CONV2D, in operators that Vela compiles.
pub(in crate::passes::rewrite) fn convolve(
    call: &Call,
    scale: Option<&Scale>,
    e: &Emitter<'_>,
) -> Lowered {
    lower_convolution(call, scale, e, |convolution| convolution.emit(e))
}

/// Hands `call` to `emit`, and sees to a bias that arrives at run time. TOSA adds the bias last,
/// so an ADD afterwards overflows no sooner.
pub(in crate::passes::rewrite) fn lower_convolution(
    call: &Call,
    scale: Option<&Scale>,
    e: &Emitter<'_>,
    emit: impl Fn(Convolution<'_>) -> Lowered,
) -> Lowered {
    let [mut input, mut weights, bias, input_zp, weight_zp] = call.operands();
    let (input_zp, weight_zp) = e.scalar(input_zp).zip(e.scalar(weight_zp)).ok_or(Decline::Pass)?;
    let known_bias = e.ints(bias);
    if known_bias.is_none() && call.dtype == I48 {
        return Err(Decline::because("the U55 cannot read an int48 bias at run time"));
    }
    if e.dtype(weights) != I8 {
        let unpacked = e.ints(weights).ok_or_else(|| Decline::because("nothing unpacks int4"))?;
        weights = e.constant(I8, &e.dims(weights), unpacked);
    }
    let (slides, depthwise) = (Slide::all(call, e), call.kind == OpKind::DepthwiseConv2d);
    if let (true, &[height, width, channels, multiplier]) = (depthwise, &e.dims(weights)[..]) {
        weights = e.reshape(weights, &[1, height, width, channels * multiplier]);
        input = repeat_channels(e, input, multiplier)?;
    }

    let depth = if depthwise { 1 } else { e.dims(input)[slides.len() + 1] };
    let terms = slides.iter().map(|it| i64::from(it.taps.min(it.input))).product::<i64>();
    let centred = |value, zero_point| e.range(value) - Range::exactly(zero_point);
    let product = centred(input, input_zp) * centred(weights, weight_zp);
    if !(product * Range::exactly(terms * i64::from(depth))).fits(call.dtype) {
        return Err(Decline::because("its sums are so long that another order could overflow"));
    }

    let zero_points = [input_zp, weight_zp];
    let plain =
        Convolution { input, weights, depthwise, zero_points, bias: &[0], slides, scale: None };
    match &known_bias {
        Some(bias) => emit(Convolution { bias, scale, ..plain }),
        None => Ok(biased(e, emit(plain)?, bias, scale)),
    }
}

/// `sums + bias`, then `scale`.
///
/// TOSA leaves an overflow here undefined, but Arm's reference model wraps, and Arm's test data
/// reaches that case. So sums that are not scaled wrap too, in steps that do not overflow.
fn biased(e: &Emitter<'_>, sums: ValueId, bias: ValueId, scale: Option<&Scale>) -> ValueId {
    if scale.is_some() || (e.range(sums) + e.range(bias)).fits(I32) {
        return scaled(e, e.add(sums, bias), scale);
    }
    let (least, greatest) = (e.sub(i32::MIN, e.min(bias, 0)), e.sub(i32::MAX, e.max(bias, 0)));
    let excess = e.sub(sums, e.min(e.max(sums, least), greatest));
    // An overflow means that both terms have its sign, so each can give up 2^31.
    let quarter = e.mul(e.min(e.max(excess, -1), 1), 1 << 30);
    let [sums, bias] = [sums, bias].map(|term| e.sub(e.sub(term, quarter), quarter));
    e.add(sums, bias)
}

/// Each channel `times` times in a row, which takes the multiplier out of a depthwise convolution.
fn repeat_channels(e: &Emitter<'_>, input: ValueId, times: i32) -> Lowered {
    e.reserve(0, e.count(input) * (times as u64 - 1))?;
    let dims = e.dims(input);
    let column = e.reshape(input, &[dims[0] * dims[1], dims[2] * dims[3], 1]);
    let repeated = e.concat(&vec![column; times as usize], 2);
    Ok(e.reshape(repeated, &[dims[0], dims[1], dims[2], dims[3] * times]))
}

impl Convolution<'_> {
    pub(in crate::passes::rewrite) fn emit(mut self, e: &Emitter<'_>) -> Lowered {
        for (index, slide) in self.slides.iter_mut().enumerate() {
            let first;
            (*slide, first) = slide.trimmed();
            self.weights = e.slice(self.weights, index + 1, first, slide.taps);
        }
        if !e.is_constant(self.weights) {
            return self.multiply_out(e);
        }
        if self.slides.len() == 3 {
            return self.plane_by_plane(e);
        }
        let Some(index) = self.slides.iter().position(|slide| slide.strides_far()) else {
            return self.in_groups(e);
        };
        let slide = self.slides[index];
        if self.depthwise || slide.stride > slide.input {
            return slide.in_short_strides(e, index + 1, |part| {
                let mut shorter = self.clone();
                shorter.slides[index] = part;
                shorter.emit(e)
            });
        }
        // The width goes first, because its lanes are side by side already.
        let index = if self.slides[1].strides_far() { 1 } else { 0 };
        match self.slides[index] {
            slide if slide.dilation == 1 && slide.taps > slide.stride => {
                self.fold_stride(e, index)?
            }
            _ => self.fold_taps(e, index)?,
        }
        self.emit(e)
    }

    /// One lane for each tap, which leaves a kernel of 1 along the axis.
    fn fold_taps(&mut self, e: &Emitter<'_>, index: usize) -> Result<(), Decline> {
        let (slide, [input_zp, weight_zp]) = (self.slides[index], self.zero_points);
        let taps = slide.live_taps();
        e.reserve(taps.len() as u64, 0)?;
        let starts: Vec<i32> = taps.iter().map(|tap| slide.origin + tap * slide.dilation).collect();
        self.input =
            lanes(e, self.input, index + 1, &starts, (slide.stride, slide.output), input_zp)?;
        self.weights = lanes(e, self.weights, index + 1, &taps, (1, 1), weight_zp)?;
        self.slides[index] = Slide::dense(slide.output, slide.output, 1, 0);
        Ok(())
    }

    /// One lane for each position within a stride, so that overlapping windows share their input.
    fn fold_stride(&mut self, e: &Emitter<'_>, index: usize) -> Result<(), Decline> {
        let (slide, [input_zp, weight_zp]) = (self.slides[index], self.zero_points);
        let (stride, taps) = (slide.stride, (slide.taps + slide.stride - 1) / slide.stride);
        let length = slide.output + taps - 1;
        let phases = |first: i32| (first..first + stride).collect::<Vec<_>>();
        self.input =
            lanes(e, self.input, index + 1, &phases(slide.origin), (stride, length), input_zp)?;
        self.weights = lanes(e, self.weights, index + 1, &phases(0), (stride, taps), weight_zp)?;
        self.slides[index] = Slide::dense(length, slide.output, taps, 0);
        Ok(())
    }

    /// With the depth's taps folded, each plane of the output is one image of a batch.
    fn plane_by_plane(mut self, e: &Emitter<'_>) -> Lowered {
        self.fold_taps(e, 0)?;
        let dims = self.result_dims(e);
        let merged = |value| {
            let dims = e.dims(value);
            e.reshape(value, &[dims[0] * dims[1], dims[2], dims[3], dims[4]])
        };
        (self.input, self.weights) = (merged(self.input), merged(self.weights));
        self.slides.remove(0);
        Ok(e.reshape(self.emit(e)?, &dims))
    }

    /// Too many channels for one NPU operation give int32 parts, which are joined or added.
    fn in_groups(self, e: &Emitter<'_>) -> Lowered {
        let groups: Vec<_> = channel_groups(e.dims(self.input)[3]).collect();
        if groups.len() == 1 {
            return self.within_kernel_limits(e);
        }
        if e.dtype(self.input) == I16 {
            return Err(Decline::because("the sums of its groups of channels would be int48"));
        }
        let part = |(start, count)| {
            let [input, weights] =
                [self.input, self.weights].map(|it| e.slice(it, 3, start, count));
            Self { input, weights, bias: &[0], scale: None, ..self.clone() }.emit(e)
        };
        let parts = groups.into_iter().map(part).collect::<Result<Vec<_>, _>>()?;
        let sums = match self.depthwise {
            true => e.concat(&parts, 3),
            false => parts[1..].iter().fold(parts[0], |sum, &part| e.add(sum, part)),
        };
        Ok(self.finish(e, sums))
    }

    /// A kernel that is too high is laid on its side. One that is too large even so is applied in
    /// two halves, whose int32 sums are added.
    fn within_kernel_limits(mut self, e: &Emitter<'_>) -> Lowered {
        let [rows, columns] = [self.slides[0], self.slides[1]];
        if Slide::fit(OpKind::Conv2d, [rows, columns]) {
            return Ok(self.native(e));
        }
        if Slide::fit(OpKind::Conv2d, [columns, rows]) {
            [self.input, self.weights] =
                [self.input, self.weights].map(|it| e.transpose(it, &SIDEWAYS));
            self.slides.reverse();
            return Ok(e.transpose(self.native(e), &SIDEWAYS));
        }
        if e.dtype(self.input) == I16 {
            return Err(Decline::because("the sums of the parts of its kernel would be int48"));
        }
        let index = usize::from(columns.reach() > rows.reach());
        let slide = self.slides[index];
        let half = |first, taps| {
            let weights = e.slice(self.weights, index + 1, first, taps);
            let mut half = Self { weights, bias: &[0], scale: None, ..self.clone() };
            half.slides[index] =
                Slide { taps, origin: slide.origin + first * slide.dilation, ..slide };
            half.emit(e)
        };
        e.reserve(4, 0)?;
        let middle = slide.taps / 2;
        let sums = e.add(half(0, middle)?, half(middle, slide.taps - middle)?);
        Ok(self.finish(e, sums))
    }

    /// Adds the bias to int32 `sums`, and scales them.
    fn finish(&self, e: &Emitter<'_>, sums: ValueId) -> ValueId {
        let channels = self.result_dims(e)[3];
        biased(e, sums, e.constant(I32, &[channels], self.biases(channels)), self.scale)
    }

    fn native(self, e: &Emitter<'_>) -> ValueId {
        let ([input_zp, weight_zp], channels) = (self.zero_points, self.result_dims(e)[3]);
        let (mut input, mut pad) = (self.input, Vec::new());
        for (axis, slide) in (1..).zip(&self.slides) {
            let padding = slide.padding();
            // Only padding that is narrower than the kernel comes free with a convolution.
            if padding.iter().all(|&width| width < slide.reach()) {
                input = slide.read(e, input, axis);
                pad.extend(padding);
            } else {
                input = window(e, input, axis, (slide.origin, slide.span()), input_zp);
                pad.extend([0, 0]);
            }
        }
        let [rows, columns] = [self.slides[0], self.slides[1]];
        let (kind, weights) = match self.depthwise {
            true => {
                let dims = [rows.taps, columns.taps, channels, 1];
                (OpKind::DepthwiseConv2d, e.reshaped_constant(self.weights, &dims))
            }
            false => (OpKind::Conv2d, self.weights),
        };
        let acc_type = if e.dtype(input) == I16 { I48 } else { I32 };
        let attr = Attr::Conv {
            pad: pad.into(),
            stride: [rows.stride, columns.stride].into(),
            dilation: [rows.dilation, columns.dilation].into(),
            local_bound: false,
            acc_type,
        };
        let bias = e.constant(acc_type, &[channels], self.biases(channels));
        let zero_points = [e.parameter(e.dtype(input), input_zp), e.parameter(I8, weight_zp)];
        let sums =
            e.op(kind, attr, &[input, weights, bias, zero_points[0], zero_points[1]], acc_type);
        scaled(e, sums, self.scale)
    }

    /// Weights that arrive at run time can only be an operand of MUL or MATMUL.
    fn multiply_out(mut self, e: &Emitter<'_>) -> Lowered {
        let dims = self.result_dims(e);
        (0..self.slides.len()).rev().try_for_each(|index| self.fold_taps(e, index))?;
        let (channels, depth) = (dims[dims.len() - 1], e.dims(self.input)[dims.len() - 1]);
        let matrix = |value| e.reshape(value, &[1, (e.count(value) / depth as u64) as i32, depth]);
        let ([input_zp, weight_zp], is_wide) = (self.zero_points, e.dtype(self.input) == I16);
        let (patches, filters) = (matrix(self.input), matrix(self.weights));
        let taps = || {
            let (patches, filter) = (centre(e, patches, input_zp), centre(e, filters, weight_zp));
            let tap = move |at| {
                e.mul(e.slice(patches, 2, at, channels), e.slice(filter, 2, at, channels))
            };
            let reserved = e.reserve(4 * (depth / channels) as u64, 0);
            reserved.map(|()| (0..depth).step_by(channels as usize).map(tap))
        };
        let result = if let Some(scale) = self.scale.filter(|_| is_wide) {
            let mut total = Wide::zero(e, 3);
            if self.depthwise {
                taps()?.for_each(|product| total.add(product, 0));
            } else {
                total =
                    Products::centred(e, [(patches, input_zp), (filters, weight_zp)]).wide(e)?;
            }
            total.add_per_channel(&self.biases(channels).collect::<Vec<_>>());
            total.rescale(&scale.over(channels))
        } else {
            let sums = if self.depthwise {
                taps()?.fold(e.splat(I32, 3, 0), |sum, product| e.add(sum, product))
            } else {
                let zero_points = self.zero_points.map(|it| e.parameter(I8, it));
                let columns = e.transpose(filters, &[0, 2, 1]);
                e.plain(OpKind::MatMul, &[patches, columns, zero_points[0], zero_points[1]], I32)
            };
            biased(e, sums, e.constant(I32, &[channels], self.biases(channels)), self.scale)
        };
        Ok(e.reshape(result, &dims))
    }

    fn biases(&self, channels: i32) -> impl Iterator<Item = i64> {
        self.bias.iter().copied().cycle().take(channels as usize)
    }

    fn result_dims(&self, e: &Emitter<'_>) -> Dims {
        let (input, weights) = (e.dims(self.input), e.dims(self.weights));
        let channels = if self.depthwise { weights[3] } else { weights[0] };
        let outputs = self.slides.iter().map(|slide| slide.output);
        [input[0]].into_iter().chain(outputs).chain([channels]).collect()
    }
}
