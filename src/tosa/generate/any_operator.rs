//! Seeded random graphs in the text form, valid by construction, for property tests.

use crate::ir::DType::{self, Bool, I8, I16, I32, I48};
use crate::ir::OpKind;

/// Every operator that [`RandomGraph::grow`] can add.
pub(crate) const KINDS: &[OpKind] = {
    use OpKind::*;
    &[
        Abs,
        Add,
        ArgMax,
        ArithmeticRightShift,
        AvgPool2d,
        BitwiseAnd,
        BitwiseNot,
        BitwiseOr,
        BitwiseXor,
        Cast,
        Clamp,
        Clz,
        Concat,
        Conv2d,
        Conv3d,
        DepthwiseConv2d,
        Equal,
        Gather,
        Greater,
        GreaterEqual,
        Identity,
        IntDiv,
        LogicalAnd,
        LogicalLeftShift,
        LogicalNot,
        LogicalOr,
        LogicalRightShift,
        LogicalXor,
        MatMul,
        MaxPool2d,
        Maximum,
        Minimum,
        Mul,
        Negate,
        Pad,
        ReduceAll,
        ReduceAny,
        ReduceMax,
        ReduceMin,
        ReduceSum,
        Rescale,
        Reshape,
        Resize,
        Reverse,
        Scatter,
        Select,
        Slice,
        Sub,
        Table,
        Tile,
        Transpose,
        TransposeConv2d,
    ]
};

const INTS: &[DType] = &[I8, I16, I32];

#[derive(Clone)]
pub(crate) struct Tensor {
    pub name: String,
    pub dtype: DType,
    pub dims: Vec<i64>,
}

pub(crate) struct RandomGraph {
    pub rng: fastrand::Rng,
    lines: Vec<String>,
    /// What later operators may read.
    tensors: Vec<Tensor>,
}

fn list(items: &[i64]) -> String {
    items.iter().map(i64::to_string).collect::<Vec<_>>().join(", ")
}

impl RandomGraph {
    pub(crate) fn new(seed: u64) -> Self {
        Self { rng: fastrand::Rng::with_seed(seed), lines: Vec::new(), tensors: Vec::new() }
    }

    /// The graph, with every tensor that nothing reads as an output.
    pub(crate) fn text(&self) -> String {
        let body = self.lines.join("\n") + "\n";
        let is_read = |it: &Tensor| {
            [",", " ", "\n"].iter().any(|end| body.contains(&format!("{}{end}", it.name)))
        };
        let is_input = |it: &Tensor| body.contains(&format!("input {}:", it.name));
        let unread = self.tensors.iter().filter(|it| !is_read(it) && !is_input(it));
        unread.fold(body.clone(), |text, it| text + "output " + &it.name + "\n")
    }

    pub(crate) fn input(&mut self, dtype: DType, dims: &[i64]) -> Tensor {
        let name = format!("%x{}", self.lines.len());
        self.lines.push(format!("input {name}: {dtype}[{}]", list(dims)));
        self.tensors.push(Tensor { name, dtype, dims: dims.to_vec() });
        self.tensors[self.tensors.len() - 1].clone()
    }

    pub(crate) fn define(&mut self, dtype: DType, dims: &[i64], operator: String) -> Tensor {
        let name = format!("%v{}", self.lines.len());
        self.lines.push(format!("{name}: {dtype}[{}] = {operator}", list(dims)));
        self.tensors.push(Tensor { name, dtype, dims: dims.to_vec() });
        self.tensors[self.tensors.len() - 1].clone()
    }

    pub(crate) fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())]
    }

    /// Of any magnitude, and often at an end of the type.
    fn number(&mut self, dtype: DType) -> i64 {
        let (least, greatest) = dtype.bounds().unwrap();
        let reach = 1 << self.rng.u32(..dtype.bits());
        let within = self.rng.i64(-reach..=reach).clamp(least, greatest);
        if self.rng.u8(..8) == 0 { self.pick(&[least, greatest]) } else { within }
    }

    /// A constant whose elements favour the two ends of their range.
    pub(crate) fn between(&mut self, dtype: DType, dims: &[i64], lo: i64, hi: i64) -> String {
        let elements = (0..dims.iter().product()).map(|_: i64| {
            let inside = self.rng.i64(lo..=hi);
            self.pick(&[lo, hi, inside, inside])
        });
        format!("{dtype}[{}]({})", list(dims), list(&elements.collect::<Vec<_>>()))
    }

    fn constant(&mut self, dtype: DType, dims: &[i64]) -> String {
        let (a, b) = (self.number(dtype), self.number(dtype));
        self.between(dtype, dims, a.min(b), a.max(b))
    }

    fn zero_point(&mut self, dtype: DType) -> String {
        let is_free = dtype == I8 && self.rng.bool();
        if is_free { self.constant(I8, &[1]) } else { format!("{dtype}[1](0)") }
    }

    /// Mostly the latest tensor that fits, so that chains form; a constant if there is none.
    fn operand(&mut self, dtypes: &[DType], rank: Option<usize>) -> Tensor {
        let fits = |it: &&Tensor| {
            dtypes.contains(&it.dtype)
                && rank.map_or(!it.dims.is_empty(), |rank| it.dims.len() == rank)
        };
        let fitting: Vec<Tensor> = self.tensors.iter().filter(fits).cloned().collect();
        if let Some(last) = fitting.len().checked_sub(1) {
            let any = self.rng.usize(..=last);
            return fitting[self.pick(&[last, last, last, any])].clone();
        }
        let rank = rank.unwrap_or_else(|| self.rng.usize(1..=4));
        let dims: Vec<i64> = (0..rank).map(|_| self.rng.i64(1..=3)).collect();
        let dtype = self.pick(dtypes);
        Tensor { name: self.constant(dtype, &dims), dtype, dims }
    }

    /// An operand that broadcasts to `like`.
    fn partner(&mut self, dtype: DType, like: &Tensor) -> String {
        let fits = |it: &&Tensor| {
            let broadcasts = it.dims.iter().zip(&like.dims).all(|(&a, &b)| a == b || a == 1);
            it.dtype == dtype && it.dims.len() == like.dims.len() && broadcasts
        };
        let known = self.rng.choice(self.tensors.iter().filter(fits).collect::<Vec<_>>());
        if let Some(known) = known.filter(|_| self.rng.bool()) {
            return known.name.clone();
        }
        let dims: Vec<i64> = like.dims.iter().map(|&dim| self.pick(&[1, 1, 1, dim])).collect();
        self.constant(dtype, &dims)
    }

    pub(crate) fn grow(&mut self, kind: OpKind) -> Tensor {
        use OpKind::*;
        let (dtype, dims, operands) = match kind {
            ArgMax | ReduceAll | ReduceAny | ReduceMax | ReduceMin | ReduceSum => self.reduce(kind),
            Concat | Identity | Pad | Reshape | Reverse | Slice | Tile | Transpose => {
                self.layout(kind)
            }
            Gather | MatMul | Scatter => self.matrix(kind),
            AvgPool2d | Conv2d | Conv3d | DepthwiseConv2d | MaxPool2d | TransposeConv2d => {
                self.window(kind)
            }
            Rescale => self.rescale(),
            Resize => self.resize(),
            _ => self.elementwise(kind),
        };
        self.define(dtype, &dims, format!("{kind} {operands}"))
    }

    fn elementwise(&mut self, kind: OpKind) -> (DType, Vec<i64>, String) {
        use OpKind::*;
        let dtypes: &[DType] = match kind {
            LogicalAnd | LogicalNot | LogicalOr | LogicalXor | Select => &[Bool],
            Abs | Add | Clz | Equal | Greater | GreaterEqual | IntDiv | Maximum | Minimum | Sub => {
                &[I32]
            }
            Clamp | Table => &[I8, I16],
            Cast => &[Bool, I8, I16, I32],
            _ => INTS,
        };
        let x = self.operand(dtypes, None);
        let mut to = x.dtype;
        let rest = match kind {
            Abs | BitwiseNot | Clz | LogicalNot => String::new(),
            Cast => {
                let others = dtypes.iter().copied().filter(|&it| it != x.dtype);
                to = self.pick(&others.collect::<Vec<_>>());
                String::new()
            }
            Clamp => {
                let (a, b) = (self.number(to), self.number(to));
                format!(" {{min_val = {}, max_val = {}}}", a.min(b), a.max(b))
            }
            Negate => format!(", {}, {}", self.zero_point(to), self.zero_point(to)),
            Table if to == I8 => format!(", {}", self.constant(I8, &[256])),
            Table => {
                to = I32;
                let least = self.number(I16).min(0);
                let greatest = least + self.rng.i64(0..32768);
                format!(", {}", self.between(I16, &[513], least, greatest))
            }
            Select => {
                to = self.pick(INTS);
                format!(", {}, {}", self.partner(to, &x), self.partner(to, &x))
            }
            Mul => {
                let shift = if to == I32 { self.pick(&[0, 1, 7, 30, 31]) } else { 0 };
                to = I32;
                format!(", {}, i8[1]({shift})", self.partner(x.dtype, &x))
            }
            ArithmeticRightShift | LogicalLeftShift | LogicalRightShift => {
                let most = self.rng.i64(0..to.bits().into());
                let dims: Vec<i64> = x.dims.iter().map(|&dim| self.pick(&[1, 1, dim])).collect();
                let rounds = kind == ArithmeticRightShift && self.rng.bool();
                let attr = if rounds { " {round = true}" } else { "" };
                format!(", {}{attr}", self.between(to, &dims, most / 2, most))
            }
            // A constant divisor of zero would make the graph invalid.
            IntDiv => {
                let most = 1 << self.rng.u32(..31);
                let (lo, hi) = self.pick(&[(1, most), (-most, -1)]);
                let dims: Vec<i64> = x.dims.iter().map(|&dim| self.pick(&[1, dim])).collect();
                format!(", {}", self.between(I32, &dims, lo, hi))
            }
            _ => {
                to = if matches!(kind, Equal | Greater | GreaterEqual) { Bool } else { to };
                format!(", {}", self.partner(x.dtype, &x))
            }
        };
        (to, x.dims, x.name + &rest)
    }

    fn rescale(&mut self) -> (DType, Vec<i64>, String) {
        let x = self.operand(&[I8, I16, I32, I48], None);
        let to = self.pick(INTS);
        let scale32 = x.dtype != I48 && self.rng.u8(..8) > 0;
        let per_channel = self.rng.u8(..6) == 0;
        let channels = [if per_channel { x.dims[x.dims.len() - 1] } else { 1 }];
        let (dtype, unit) = if scale32 { (I32, 30) } else { (I16, 14) };
        let is_plain = self.rng.bool();
        let greatest = if is_plain { 1 << unit } else { (2 << unit) - 1 };
        let multiplier = self.between(dtype, &channels, 1 << unit, greatest);
        let narrowing = i64::from(x.dtype.bits()) - i64::from(to.bits());
        let any = unit + self.rng.i64(narrowing.min(0) / 2..=narrowing.max(2));
        let shift = self.pick(&[unit, any, any]).min(62);
        let shift = self.between(I8, &channels, shift - i64::from(per_channel), shift);
        let rounding = if scale32 && self.rng.bool() { "double_round" } else { "single_round" };
        let unsigned = match self.rng.u8(..12) {
            _ if x.dtype.bits() > 16 || to == I32 => "",
            0 => ", input_unsigned = true",
            1 => ", output_unsigned = true",
            _ => "",
        };
        let operands = format!(
            "{}, {multiplier}, {shift}, {}, {} {{scale32 = {scale32}, \
             rounding_mode = {rounding}, per_channel = {per_channel}{unsigned}}}",
            x.name,
            self.zero_point(x.dtype),
            self.zero_point(to)
        );
        (to, x.dims, operands)
    }

    fn reduce(&mut self, kind: OpKind) -> (DType, Vec<i64>, String) {
        let dtypes: &[DType] = match kind {
            OpKind::ReduceAll | OpKind::ReduceAny => &[Bool],
            OpKind::ReduceSum => &[I32],
            OpKind::ArgMax => &[I8, I16],
            _ => INTS,
        };
        let Tensor { name, mut dtype, mut dims } = self.operand(dtypes, None);
        let axis = self.rng.usize(..dims.len());
        dims[axis] = 1;
        if kind == OpKind::ArgMax {
            dims.remove(axis);
            dtype = I32;
        }
        (dtype, dims, format!("{name} {{axis = {axis}}}"))
    }

    fn layout(&mut self, kind: OpKind) -> (DType, Vec<i64>, String) {
        let Tensor { name, dtype, mut dims } = self.operand(&[Bool, I8, I16, I32], None);
        let (rank, axis) = (dims.len(), self.rng.usize(..dims.len()));
        let rest = match kind {
            OpKind::Concat => {
                let mut part = dims.clone();
                part[axis] = 1;
                dims[axis] = 2 * dims[axis] + 1;
                format!(", {}, {name} {{axis = {axis}}}", self.constant(dtype, &part))
            }
            OpKind::Pad => {
                let mut widths = vec![0; 2 * rank];
                widths[2 * axis..][..2].fill_with(|| self.rng.i64(0..3));
                dims[axis] += widths[2 * axis] + widths[2 * axis + 1];
                format!(", shape({}), {}", list(&widths), self.constant(dtype, &[1]))
            }
            OpKind::Reshape => {
                match self.rng.u8(..3) {
                    0 if axis > 0 => dims[axis - 1] *= dims.remove(axis),
                    1 if rank < 6 => dims.insert(axis, 1),
                    _ => self.rng.shuffle(&mut dims),
                }
                format!(", shape({})", list(&dims))
            }
            OpKind::Reverse => format!(" {{axis = {axis}}}"),
            OpKind::Slice => {
                let mut start = vec![0; rank];
                start[axis] = self.rng.i64(0..=dims[axis] / 2);
                dims[axis] = (dims[axis] - start[axis] - self.rng.i64(0..2)).max(1);
                format!(", shape({}), shape({})", list(&start), list(&dims))
            }
            OpKind::Tile => {
                let mut multiples = vec![1; rank];
                multiples[axis] = 2;
                dims[axis] *= 2;
                format!(", shape({})", list(&multiples))
            }
            OpKind::Transpose => {
                let mut perms: Vec<i64> = (0..rank as i64).collect();
                self.rng.shuffle(&mut perms);
                dims = perms.iter().map(|&axis| dims[axis as usize]).collect();
                format!(" {{perms = [{}]}}", list(&perms))
            }
            _ => String::new(),
        };
        (dtype, dims, name + &rest)
    }

    fn matrix(&mut self, kind: OpKind) -> (DType, Vec<i64>, String) {
        let x = self.operand(if kind == OpKind::MatMul { &[I8, I16] } else { INTS }, Some(3));
        let (Tensor { name, dtype, .. }, &[n, k, c]) = (&x, &x.dims[..]) else { unreachable!() };
        let (dtype, count) = (*dtype, if kind == OpKind::Gather { 4 } else { 1 });
        let rows = self.between(I32, &[n, count], 0, k - 1);
        match kind {
            OpKind::Gather => (dtype, vec![n, count, c], format!("{name}, {rows}")),
            OpKind::Scatter => (
                dtype,
                vec![n, k, c],
                format!("{name}, {rows}, {}", self.constant(dtype, &[n, 1, c])),
            ),
            _ => {
                let other = self.constant(dtype, &[n, c, 2]);
                let [a, b] = [(); 2].map(|()| self.zero_point(dtype));
                let sum = if dtype == I8 { I32 } else { I48 };
                (sum, vec![n, k, 2], format!("{name}, {other}, {a}, {b}"))
            }
        }
    }

    fn window(&mut self, kind: OpKind) -> (DType, Vec<i64>, String) {
        use OpKind::*;
        let axes = if kind == Conv3d { 3 } else { 2 };
        let Tensor { name, dtype, mut dims } = self.operand(&[I8, I16], Some(axes + 2));
        let is_pool = matches!(kind, AvgPool2d | MaxPool2d);
        let [mut kernel, mut strides, mut pads, mut dilations] = [const { Vec::new() }; 4];
        for length in &mut dims[1..=axes] {
            let (size, dilation, stride, pad, result) = loop {
                let (size, stride) = (self.rng.i64(1..4), self.rng.i64(1..4));
                let dilation = if is_pool { 1 } else { self.rng.i64(1..3) };
                let pad = [(); 2].map(|()| self.rng.i64(0..size));
                let travel = *length - 1 + pad[0] + pad[1] - (size - 1) * dilation;
                if kind == TransposeConv2d {
                    let pad = [pad[0], -pad[1]];
                    break (size, 1, stride, pad, (*length - 1) * stride + pad[0] + pad[1] + size);
                } else if travel >= 0 && travel % stride == 0 {
                    break (size, dilation, stride, pad, travel / stride + 1);
                }
            };
            *length = result;
            kernel.push(size);
            strides.push(stride);
            dilations.push(dilation);
            pads.extend(pad);
        }
        let [size, stride, pad, dilation] =
            [&kernel, &strides, &pads, &dilations].map(|it| list(it));
        let (input_zp, depth) = (self.zero_point(dtype), dims[axes + 1]);
        if is_pool {
            let attr = format!("kernel = [{size}], stride = [{stride}], pad = [{pad}]");
            let rest = match kind {
                MaxPool2d => format!(" {{{attr}}}"),
                _ => format!(", {input_zp}, {} {{{attr}, acc_type = i32}}", self.zero_point(dtype)),
            };
            return (dtype, dims, name + &rest);
        }
        let (weights, channels) = match kind {
            DepthwiseConv2d => ([&kernel[..], &[depth, 2]].concat(), 2 * depth),
            _ => ([&[2], &kernel[..], &[depth]].concat(), 2),
        };
        dims[axes + 1] = channels;
        let sum = if dtype == I8 { I32 } else { I48 };
        let biases = self.pick(&[1, channels]);
        let (weights, bias) = (self.constant(I8, &weights), self.constant(sum, &[biases]));
        let attr = match kind {
            TransposeConv2d => format!("out_pad = [{pad}]"),
            _ => format!("pad = [{pad}], dilation = [{dilation}]"),
        };
        let operands = format!(
            "{name}, {weights}, {bias}, {input_zp}, {} {{{attr}, stride = [{stride}], acc_type = {sum}}}",
            self.zero_point(I8)
        );
        (sum, dims, operands)
    }

    fn resize(&mut self) -> (DType, Vec<i64>, String) {
        let Tensor { name, dtype, mut dims } = self.operand(&[I8, I16], Some(4));
        let (mut scale, mut offset, mut border) = (Vec::new(), Vec::new(), Vec::new());
        for length in &mut dims[1..3] {
            let (up, down) = (self.rng.i64(2..6), self.rng.i64(1..3));
            let before = self.rng.i64(-up..=0);
            let reach = (*length - 1) * up - before;
            scale.extend([up, down]);
            offset.push(before);
            border.push(reach % down);
            *length = (reach + reach % down) / down + 1;
        }
        let wide = if dtype == I8 { I32 } else { I48 };
        let (to, mode) = self.pick(&[(dtype, "nearest"), (wide, "bilinear")]);
        let [scale, offset, border] = [scale, offset, border].map(|it| list(&it));
        (
            to,
            dims,
            format!("{name}, shape({scale}), shape({offset}), shape({border}) {{mode = {mode}}}"),
        )
    }
}
