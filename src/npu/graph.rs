//! The first form: what the NPU has to do, as layers on views of tensors. Nothing has an address.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::ir::Site;
use crate::isa::{Element, Factor, OperandScaling, Operator, Pool, Rounding, Upscale, Window};

pub(crate) type TensorId = usize;
pub(crate) type LayerId = usize;

/// Each byte of a tensor is written once, by a layer that comes before all that read it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Graph {
    pub tensors: Vec<Tensor>,
    pub layers: Vec<Layer>,
    /// Each port is a whole tensor, packed as the caller expects it.
    pub inputs: Vec<TensorId>,
    pub outputs: Vec<TensorId>,
}

/// Plain bytes. Only its views give it a shape.
#[derive(Clone, Debug)]
pub(crate) struct Tensor {
    pub size: u64,
    /// The bytes of a constant.
    pub data: Option<Arc<[u8]>>,
}

/// A feature map within a tensor. The channels of a pixel are adjacent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct View {
    pub tensor: TensorId,
    pub offset: i64,
    /// The height, width and depth.
    pub shape: [usize; 3],
    /// In bytes, between rows and between pixels. Along an axis of 1 it means nothing.
    pub strides: [i64; 2],
    pub element: Element,
    pub zero_point: i32,
}

/// One operation of the NPU, of any size in rows and channels.
#[derive(Clone, Debug)]
pub(crate) struct Layer {
    pub work: Work,
    pub input: View,
    pub output: View,
    pub finish: Finish,
    /// The user's operator.
    pub origin: Option<Site>,
}

#[derive(Clone, Debug)]
pub(crate) enum Work {
    Convolution { window: Window, filters: Arc<Filters> },
    Pool { mode: Pool, window: Window },
    Elementwise { operator: Operator, second: Second, reversed: bool, scaling: OperandScaling },
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Second {
    None,
    /// `value` still has the zero point in it.
    Scalar {
        value: i32,
        element: Element,
        zero_point: i32,
    },
    /// Its extent is 1 along each axis that is broadcast.
    View(View),
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Filters {
    /// By result channel, row, column and input channel, less their zero point.
    pub weights: Vec<i16>,
    pub shape: [usize; 4],
    pub is_depthwise: bool,
    /// The bias, multiplier and shift of each result channel.
    pub channels: Vec<(i64, u32, u8)>,
}

/// What becomes of a result: it is scaled, gets the output's zero point, is clamped and looked up.
#[derive(Clone, Debug)]
pub(crate) struct Finish {
    /// A convolution has its own for each channel.
    pub scale: Factor,
    pub rounding: Rounding,
    /// `None` for those of the output's type.
    pub bounds: Option<[i32; 2]>,
    /// As SHRAM holds it: 256 bytes for int8, 1,024 from int8 to int32, or 2,048 for int16.
    pub table: Option<Arc<[u8]>>,
}

impl Finish {
    pub const PLAIN: Self =
        Self { scale: Factor::ONE, rounding: Rounding::Natural, bounds: None, table: None };
}

impl View {
    pub fn pixel_bytes(&self) -> i64 {
        self.shape[2] as i64 * i64::from(self.element.bytes)
    }

    pub fn bytes(&self) -> u64 {
        (self.shape[0] * self.shape[1]) as u64 * self.pixel_bytes() as u64
    }

    /// Its strides, with 0 along an axis of 1.
    pub fn steps(&self) -> [i64; 2] {
        [0, 1].map(|axis| if self.shape[axis] > 1 { self.strides[axis] } else { 0 })
    }

    /// From its lowest byte to its highest. Other data may lie in between.
    pub fn span(&self) -> Range<i64> {
        let [down, across] = [0, 1].map(|axis| (self.shape[axis] as i64 - 1) * self.strides[axis]);
        self.offset + down.min(0) + across.min(0)
            ..self.offset + down.max(0) + across.max(0) + self.pixel_bytes()
    }

    /// The part within `range` along `axis`.
    pub fn cut(mut self, axis: usize, range: Range<usize>) -> Self {
        let stride = self.strides.get(axis).copied().unwrap_or(self.element.bytes.into());
        self.offset += range.start as i64 * stride;
        self.shape[axis] = range.len();
        self
    }

    /// False only if the two share no byte.
    pub fn may_meet(&self, other: &Self) -> bool {
        let (mine, theirs) = (self.span(), other.span());
        if self.tensor != other.tensor || mine.end <= theirs.start || theirs.end <= mine.start {
            return false;
        }
        // All pixels of both start a multiple of `period` apart.
        let period = [self.steps(), other.steps()].into_iter().flatten().fold(0, num_integer::gcd);
        let distance = (other.offset - self.offset).rem_euclid(period.max(1));
        period == 0 || distance < self.pixel_bytes() || period - distance < other.pixel_bytes()
    }
}

impl Layer {
    pub fn window(&self) -> Option<&Window> {
        match &self.work {
            Work::Convolution { window, .. } | Work::Pool { window, .. } => Some(window),
            Work::Elementwise { .. } => None,
        }
    }

    pub fn filters(&self) -> Option<&Arc<Filters>> {
        match &self.work {
            Work::Convolution { filters, .. } => Some(filters),
            _ => None,
        }
    }

    pub fn second(&self) -> Option<&View> {
        match &self.work {
            Work::Elementwise { second: Second::View(view), .. } => Some(view),
            _ => None,
        }
    }

    pub fn reads(&self) -> impl Iterator<Item = &View> + Clone {
        [&self.input].into_iter().chain(self.second())
    }

    pub fn views(&self) -> impl Iterator<Item = &View> + Clone {
        self.reads().chain([&self.output])
    }

    pub fn height(&self) -> usize {
        self.output.shape[0]
    }

    /// Whether it doubles its input as it reads, so that a stripe has to start at an even row.
    pub fn upscales(&self) -> bool {
        self.window().is_some_and(|window| window.upscale != Upscale::None)
    }

    /// The rows of operand 0 or 1 that `rows` of the result are made from.
    pub fn rows_read(&self, operand: usize, rows: Range<usize>) -> Range<usize> {
        match (self.window(), self.second()) {
            (Some(_), _) if self.upscales() => rows.start / 2..rows.end.div_ceil(2),
            (Some(window), _) => {
                let (stride, pad) = (window.stride[0], window.pad_before[0]);
                let end = (rows.end - 1) * stride + window.reach()[0] - pad;
                (rows.start * stride).saturating_sub(pad)..end.min(self.input.shape[0])
            }
            (_, Some(second)) if operand == 1 && second.shape[0] == 1 => 0..1,
            _ => rows,
        }
    }

    /// The layer that makes only these rows and channels. Its filters are still those of all.
    pub fn part(&self, rows: Range<usize>, channels: Range<usize>) -> Self {
        let mut part = self.clone();
        let read = self.rows_read(0, rows.clone());
        part.input = self.input.cut(0, read.clone());
        part.output = self.output.cut(0, rows.clone()).cut(2, channels.clone());
        if self.filters().is_some_and(|filters| filters.is_depthwise) {
            part.input = part.input.cut(2, channels);
        }
        match &mut part.work {
            Work::Convolution { window, .. } | Work::Pool { window, .. } if self.upscales() => {
                window.extent[0] = rows.len();
            }
            Work::Convolution { window, .. } | Work::Pool { window, .. } => {
                let spanned = (rows.len() - 1) * window.stride[0] + window.reach()[0];
                let above = window.pad_before[0].saturating_sub(rows.start * window.stride[0]);
                window.pad_before[0] = above;
                window.pad_after[0] = spanned - above - read.len();
                window.extent[0] = read.len();
            }
            Work::Elementwise { second: Second::View(second), .. } => {
                *second = second.cut(0, self.rows_read(1, rows));
            }
            Work::Elementwise { .. } => {}
        }
        part
    }

    pub fn multiplications(&self) -> u64 {
        let terms = self.filters().map_or(0, |filters| filters.shape[1..].iter().product());
        self.output.shape.iter().product::<usize>() as u64 * terms as u64
    }
}

impl Graph {
    pub fn is_constant(&self, view: &View) -> bool {
        self.tensors[view.tensor].data.is_some()
    }

    /// Why the graph is not well formed: a view outside its tensor, or bytes without a writer.
    pub fn check(&self) -> Result<(), String> {
        let mut written = vec![0; self.tensors.len()];
        self.inputs.iter().for_each(|&input| written[input] = self.tensors[input].size);
        for layer in &self.layers {
            let is_inside = |view: &View| {
                let Range { start, end } = view.span();
                start >= 0 && end as u64 <= self.tensors[view.tensor].size
            };
            let is_ready = |view: &View| self.is_constant(view) || written[view.tensor] > 0;
            if !layer.views().all(is_inside) || !layer.reads().all(is_ready) {
                return Err(format!("a layer reads or writes what is not there: {layer}"));
            }
            written[layer.output.tensor] += layer.output.bytes();
        }
        match self.outputs.iter().find(|&&output| written[output] != self.tensors[output].size) {
            Some(output) => Err(format!("the output t{output} is not written exactly once")),
            None => Ok(()),
        }
    }
}

/// `t3+16[8,8,32]i8`.
impl fmt::Display for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [height, width, depth] = self.shape;
        write!(f, "t{}", self.tensor)?;
        if self.offset != 0 {
            write!(f, "+{}", self.offset)?;
        }
        let sign = if self.element.signed { 'i' } else { 'u' };
        write!(f, "[{height},{width},{depth}]{sign}{}", 8 * self.element.bytes)
    }
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match &self.work {
            Work::Convolution { filters, .. } if filters.is_depthwise => "depthwise".into(),
            Work::Convolution { .. } => "conv".into(),
            Work::Pool { mode, .. } => format!("{mode:?}-pool"),
            Work::Elementwise { operator, scaling: OperandScaling::One { .. }, .. } => {
                format!("scaled-{operator:?}")
            }
            Work::Elementwise { operator, .. } => format!("{operator:?}"),
        };
        write!(f, "{} = {}", self.output, name.to_lowercase())?;
        if let Some(Window { size: [rows, columns], .. }) = self.window() {
            write!(f, " {rows}x{columns}")?;
        }
        self.reads().try_for_each(|view| write!(f, " {view}"))?;
        f.write_str(if self.finish.table.is_some() { " table" } else { "" })
    }
}

/// A line for each layer.
impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.layers.iter().try_for_each(|layer| writeln!(f, "{layer}"))
    }
}
