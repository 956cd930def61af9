//! Operations as lines of text: `depthwise 3x3 i8[25,5,64] scratch+0 -> i8[25,5,64] scratch+8000`.

use std::fmt::{self, Display, Formatter};

use super::feature_map::{Element, FeatureMap};
use super::kernel::*;
use super::operation::{Action, Operation, Transfer};
use super::space::Space;

impl Operation {
    /// What it does, in a word: `conv`, `add`, `copy`, `wait` and so on.
    pub fn name(&self) -> &'static str {
        let kernel = match &self.0 {
            Action::Kernel(kernel) => kernel,
            Action::Copy(_) => return "copy",
            Action::KernelWait(_) | Action::CopyWait(_) => return "wait",
        };
        match &kernel.function {
            Function::Convolution { weights, .. } if weights.order == Order::Depthwise => {
                "depthwise"
            }
            Function::Convolution { .. } => "conv",
            Function::Pool { mode: Pool::Max, .. } => "max_pool",
            Function::Pool { mode: Pool::Average, .. } => "avg_pool",
            Function::Pool { mode: Pool::ReduceSum, .. } => "reduce_sum",
            Function::Elementwise(function) => match function.operator {
                Operator::Mul => "mul",
                Operator::Add => "add",
                Operator::Sub => "sub",
                Operator::Min => "min",
                Operator::Max => "max",
                Operator::LeakyRelu => "leaky_relu",
                Operator::Abs => "abs",
                Operator::Clz => "clz",
                Operator::Shr => "shr",
                Operator::Shl => "shl",
            },
        }
    }
}

impl Display for Operation {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.name())?;
        match &self.0 {
            Action::Kernel(kernel) => kernel.fmt(f),
            Action::Copy(transfer) => {
                let Transfer { from, to, .. } = &**transfer;
                let (from, to) = (Place(from.space, from.address), Place(to.space, to.address));
                write!(f, "{} bytes {from} -> {to}", transfer.bytes())
            }
            Action::KernelWait(0) => f.write_str("for all kernels"),
            Action::CopyWait(0) => f.write_str("for all copies"),
            Action::KernelWait(remaining) => write!(f, "for all kernels but {remaining}"),
            Action::CopyWait(remaining) => write!(f, "for all copies but {remaining}"),
        }
    }
}

impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.function {
            Function::Convolution { window, .. } | Function::Pool { window, .. } => {
                write!(f, "{window} {}", self.ifm)?;
            }
            Function::Elementwise(function) => {
                let mut operands = vec![self.ifm.to_string()];
                match &function.second {
                    Second::None => {}
                    Second::Scalar { value, zero_point, .. } => {
                        operands.push((value - zero_point).to_string())
                    }
                    Second::Map(map) => operands.push(map.to_string()),
                }
                if function.reversed {
                    operands.reverse();
                }
                f.write_str(&operands.join(", "))?;
            }
        }
        let curve = match self.activation.curve {
            Curve::None => "",
            Curve::Tanh => " -> tanh",
            Curve::Sigmoid => " -> sigmoid",
            Curve::Table(_) => " -> table",
        };
        write!(f, "{curve} -> {}", self.ofm)
    }
}

impl Display for Window {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.size[0], self.size[1])?;
        for (name, [down, across]) in [("stride", self.stride), ("dilation", self.dilation)] {
            if down * across > 1 {
                write!(f, " {name} {down}x{across}")?;
            }
        }
        f.write_str(if self.is_padded() { " padded" } else { "" })?;
        f.write_str(if self.upscale == Upscale::None { "" } else { " upscaled" })
    }
}

impl Display for FeatureMap {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let [height, width, depth] = self.shape;
        write!(
            f,
            "{}[{height},{width},{depth}] {}",
            self.element,
            Place(self.space, self.address())
        )
    }
}

impl Display for Element {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.signed { 'i' } else { 'u' }, 8 * self.bytes)
    }
}

struct Place(Space, i64);

impl Display for Place {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            Space::Weights => f.write_str("weights")?,
            Space::Scratch => f.write_str("scratch")?,
            Space::FastScratch => f.write_str("fast")?,
            Space::Unmapped(number) => write!(f, "region{number}")?,
            Space::Shram => f.write_str("shram")?,
        }
        write!(f, "+{}", self.1)
    }
}
