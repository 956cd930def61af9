//! Turns a loop's expressions into vectors. `None` means that Helium cannot.

use super::lower::Lowering;
use super::vector::{FLUSHED, SATURATED, Vector, call, code};
use crate::cpu::expr::{Buffer, Expr, Operator};
use crate::cpu::helpers::Helper;
use crate::cpu::routine::Address;
use crate::cpu::word::{Cell, Type, float};

/// Whether these arguments of `PackFloat` or `UnpackFloat` name float16.
fn is_half(arguments: &[Expr]) -> bool {
    arguments[2].constant() == Some(10)
}

impl Lowering<'_> {
    /// A uniform value as the operand of an intrinsic that ends in `_n`.
    fn scalar(&self, expr: &Expr) -> Option<Vector> {
        let scalar = Vector::Scalar(expr.clone());
        self.fits(expr).then(|| match self.lane.0 {
            bits @ (8 | 16) if expr.constant().is_none() => {
                code(format!("(int{bits}_t)$0"), 0, vec![scalar])
            }
            _ => scalar,
        })
    }

    pub(super) fn vector(&mut self, expr: &Expr) -> Option<Vector> {
        let (kind, suffix) = (expr.kind(), self.lane.suffix(expr.kind()));
        if !self.fits(expr) {
            return None;
        }
        if !self.varies(expr) {
            let instructions = u64::from(expr.constant().is_none());
            return Some(match kind {
                Type::Bool => {
                    code("(mve_pred16_t)($0 ? 0xffff : 0)", 2, vec![Vector::Scalar(expr.clone())])
                }
                _ => call(&format!("vdupq_n_{suffix}"), instructions, [self.scalar(expr)?]),
            });
        }
        Some(match expr {
            Expr::Constant(..) => return None,
            Expr::Variable(_, variable) if *variable == self.counter => code(
                "vreinterpretq_s32_u32(vidupq_n_u32((uint32_t)$0, 1))",
                2,
                vec![Vector::Counter],
            ),
            Expr::Variable(_, variable) => Vector::Variable(*variable),
            Expr::Load(_, buffer, index) => {
                self.is_repeatable &= !self.routine.results.contains(buffer);
                self.access(*buffer, index, false)?
            }
            Expr::Negate(operand) if kind == Type::Bool => {
                call("vpnot", 1, [self.vector(operand)?])
            }
            Expr::Negate(operand) => call("vnegq_f32", 1, [self.vector(operand)?]),
            Expr::Convert(Type::F32, operand) => call("vcvtq_f32_s32", 1, [self.vector(operand)?]),
            Expr::Convert(_, operand) if operand.kind() == Type::Bool => {
                self.select([operand, &1.into(), &0.into()])?
            }
            Expr::Convert(_, wide) => self.shifted_product(wide)?,
            Expr::Binary(operator, operands) => {
                self.binary(*operator, &operands[0], &operands[1])?
            }
            Expr::Select(operands) => self.select(operands.each_ref())?,
            Expr::Call(helper, arguments) => self.helper(*helper, arguments)?,
        })
    }

    fn select(&mut self, [condition, then, otherwise]: [&Expr; 3]) -> Option<Vector> {
        let (kind, branches) = (then.kind(), [self.vector(then)?, self.vector(otherwise)?]);
        if kind == Type::Bool {
            return None;
        }
        let (test, a, b, [then, otherwise]) = match condition {
            Expr::Binary(operator, pair)
                if pair[0].kind() == Type::F32 && self.varies(condition) =>
            {
                let ([a, b], [then, otherwise]) = (&**pair, branches);
                match operator {
                    Operator::Greater => ("gt", a, b, [then, otherwise]),
                    Operator::Less => ("gt", b, a, [then, otherwise]),
                    Operator::AtLeast => ("ge", a, b, [then, otherwise]),
                    Operator::Unequal => ("ne", a, b, [then, otherwise]),
                    _ => ("ne", a, b, [otherwise, then]),
                }
            }
            _ => {
                let ([then, otherwise], suffix) = (branches, self.lane.suffix(kind));
                let operands = [then, otherwise, self.vector(condition)?];
                return Some(call(&format!("vpselq_{suffix}"), 1, operands));
            }
        };
        self.alarms |= FLUSHED;
        let cast = |name, bits| if kind == Type::F32 { bits } else { call(name, 0, [bits]) };
        let [then, otherwise] = [then, otherwise].map(|bits| cast("vreinterpretq_f32_s32", bits));
        let operands = [self.vector(a)?, self.vector(b)?, then, otherwise];
        Some(cast("vreinterpretq_s32_f32", call(&format!("cpu_if_{test}"), 2, operands)))
    }

    /// How far an index moves from one turn to the next, if that is always the same.
    fn stride(&self, index: &Expr) -> Option<i64> {
        match index {
            _ if !self.varies(index) => Some(0),
            Expr::Variable(_, variable) if *variable == self.counter => Some(1),
            Expr::Binary(operator, operands) => match operator {
                Operator::Add => Some(self.stride(&operands[0])? + self.stride(&operands[1])?),
                Operator::Sub => Some(self.stride(&operands[0])? - self.stride(&operands[1])?),
                Operator::Mul => Some(self.stride(&operands[0])? * operands[1].constant()?),
                _ => None,
            },
            _ => None,
        }
    }

    /// A load, or the store of `$value`.
    pub(super) fn access(&mut self, buffer: Buffer, index: &Expr, stores: bool) -> Option<Vector> {
        let (cell, bits) = (self.routine.buffers[buffer].cell, self.lane.0);
        let size = match cell.size() {
            size if 8 * size > bits.into() => return None,
            1 => 'b',
            2 => 'h',
            _ => 'w',
        };
        let stride = self.stride(index);
        let pointer = |index, stride| Vector::Pointer { first: Address { buffer, index }, stride };
        let (mode, instructions, operands) = match stride {
            Some(1) => (String::new(), 1, vec![pointer(index.clone(), 1)]),
            None | Some(0) if stores => return None,
            // Narrow offsets do not wrap round to negative ones.
            _ if bits < 32 && !matches!((bits, stride), (16, Some(2..=0x2000))) => return None,
            _ => {
                let operands = match stride {
                    Some(stride) => {
                        let offsets = call(
                            &format!("cpu_offsets_x{}", self.lane.count()),
                            0,
                            [Vector::Scalar(stride.into())],
                        );
                        vec![pointer(index.clone(), stride), offsets]
                    }
                    None => {
                        let offsets = call("vreinterpretq_u32_s32", 0, [self.vector(index)?]);
                        vec![pointer(0.into(), 0), offsets]
                    }
                };
                let verb = if stores { "scatter" } else { "gather" };
                (
                    format!("_{verb}{}_offset", if size == 'b' { "" } else { "_shifted" }),
                    if bits < 32 { 3 } else { 2 },
                    operands,
                )
            }
        };
        let places = ["$0", "$1"][..operands.len()].join(", ");
        let is_unsigned = matches!(cell, Cell::U8 | Cell::U16);
        let suffix = if is_unsigned { format!("u{bits}") } else { self.lane.suffix(cell.loaded()) };
        let name = format!("v{}r{size}q{mode}_{suffix}", if stores { "st" } else { "ld" });
        let text = match (stores, is_unsigned) {
            (true, false) => format!("{name}({places}, $value)"),
            (true, true) => format!("{name}({places}, vreinterpretq_u{bits}_s{bits}($value))"),
            (false, false) => format!("{name}({places})"),
            (false, true) => format!("vreinterpretq_s{bits}_u{bits}({name}({places}))"),
        };
        Some(code(text, instructions, operands))
    }

    fn binary<'e>(&mut self, operator: Operator, a: &'e Expr, b: &'e Expr) -> Option<Vector> {
        use Operator::*;
        let kind = a.kind();
        if kind == Type::F32 {
            self.alarms |= FLUSHED;
        }
        if kind == Type::Bool {
            let symbol = match operator {
                And => '&',
                Or => '|',
                Unequal => '^',
                _ => return None,
            };
            let text = format!("(mve_pred16_t)($0 {symbol} $1)");
            return Some(code(text, 4, vec![self.vector(a)?, self.vector(b)?]));
        }
        let scaled = |term: &'e Expr| match term {
            Expr::Binary(Mul, factors) if self.varies(term) => {
                let [a, b] = &**factors;
                [(a, b), (b, a)].into_iter().find(|(_, scale)| !self.varies(scale))
            }
            _ => None,
        };
        let multiple = scaled(a).map(|it| (it, b)).or(scaled(b).map(|it| (it, a)));
        if let (Add, Type::I32, 32, Some(((value, scale), base))) =
            (operator, kind, self.lane.0, multiple)
            && self.varies(base)
        {
            let operands = [self.vector(base)?, self.vector(value)?, self.scalar(scale)?];
            return Some(call("vmlaq_n_s32", 1, operands));
        }
        let name = match operator {
            Add | Mul | Equal | Unequal if !self.varies(a) => return self.binary(operator, b, a),
            // Helium's "less" holds for a NaN.
            Less => return self.binary(Greater, b, a),
            Div if kind == Type::F32 => {
                return Some(call("cpu_divide_x4", 6, [self.vector(a)?, self.vector(b)?]));
            }
            Shl | Shr => return self.shift("vsh", a, b, operator == Shr),
            Div | Rem => return None,
            Add => "vaddq",
            Sub => "vsubq",
            Mul => "vmulq",
            And => "vandq",
            Or => "vorrq",
            Xor => "veorq",
            Equal => "vcmpeqq",
            Unequal => "vcmpneq",
            Greater => "vcmpgtq",
            AtLeast => "vcmpgeq",
        };
        let (suffix, a) = (self.lane.suffix(kind), self.vector(a)?);
        if operator.compares() && kind == Type::F32 {
            let operands = [a, self.vector(b)?].map(|operand| call("cpu_hidden", 0, [operand]));
            return Some(call(&format!("{name}_f32"), 1, operands));
        }
        // GCC 12 can crash on a comparison with a scalar.
        Some(match self.varies(b) || !matches!(operator, Add | Sub | Mul) {
            true => call(&format!("{name}_{suffix}"), 1, [a, self.vector(b)?]),
            false => call(&format!("{name}_n_{suffix}"), 1, [a, self.scalar(b)?]),
        })
    }

    /// The low half of a 64-bit product that is divided by a power of two, and rounded.
    fn shifted_product(&mut self, wide: &Expr) -> Option<Vector> {
        let Expr::Call(Helper::RoundShiftI64, arguments) = wide else { return None };
        let [Expr::Binary(Operator::Mul, factors), amount] = &arguments[..] else { return None };
        let [a, b] = factors.each_ref().map(|factor| match *factor {
            Expr::Convert(_, ref narrow) => self.vector(narrow),
            Expr::Constant(_, word) => self.vector(&word.into()),
            _ => None,
        });
        if amount.constant() == Some(31) {
            self.alarms |= SATURATED;
            return Some(call("vqrdmulhq_s32", 1, [a?, b?]));
        }
        let [high, low] = [32, 0].map(|place| self.vector(&(Expr::from(place) - (amount & 63))));
        Some(call("cpu_shifted_product_x4", 5, [a?, b?, high?, low?]))
    }

    /// `stem` starts the intrinsic's name.
    fn shift(&mut self, stem: &str, value: &Expr, amount: &Expr, right: bool) -> Option<Vector> {
        let value = self.vector(value)?;
        if let Some(bits @ 1..32) = amount.constant() {
            let name = format!("{stem}{}q_n_s32", if right { 'r' } else { 'l' });
            return Some(call(&name, 1, [value, Vector::Scalar(bits.into())]));
        }
        // Helium shifts to the right by a negative amount.
        let amount = if right { Expr::from(0) - amount } else { amount.clone() };
        Some(call(&format!("{stem}lq_s32"), 1, [value, self.vector(&amount)?]))
    }

    /// One operation on float16s, in their own lanes. That gives what rounding a float's result
    /// does, since a float has more than twice their digits. Their subnormals are not flushed.
    fn half_result(&mut self, value: &Expr) -> Option<Vector> {
        let Expr::Binary(operator, operands) = value else { return None };
        let name = match operator {
            Operator::Add => "vaddq_f16",
            Operator::Sub => "vsubq_f16",
            Operator::Mul => "vmulq_f16",
            _ => return None,
        };
        let [a, b] = operands.each_ref().map(|operand| match operand {
            Expr::Call(Helper::UnpackFloat, arguments) if is_half(arguments) => {
                Some(call("vreinterpretq_f16_s16", 0, [self.vector(&arguments[0])?]))
            }
            _ => None,
        });
        Some(call(name, 1, [a?, b?]))
    }

    fn helper(&mut self, helper: Helper, arguments: &[Expr]) -> Option<Vector> {
        use Helper::*;
        let (a, b) = (&arguments[0], &arguments[arguments.len().min(2) - 1]);
        let suffix = self.lane.suffix(Type::I32);
        let is_immune =
            matches!(helper, Abs | BitsOfFloat | IsNan | PackFloat | Quantize | SaturateI32);
        if a.kind() == Type::F32 && !is_immune {
            self.alarms |= FLUSHED;
        }
        let is_number = b.constant().is_some_and(|bits| !float(bits).is_nan());
        let (text, instructions) = match (helper, a) {
            (AddI32, _) => return self.binary(Operator::Add, a, b),
            (SubI32, _) => return self.binary(Operator::Sub, a, b),
            (MulI32, _) => return self.binary(Operator::Mul, a, b),
            (ShiftLeft | ShiftRightSigned, _) => {
                return self.shift("vsh", a, &(b & 31), helper != ShiftLeft);
            }
            (RoundShiftI32, _) => return self.shift("vrsh", a, &(b & 31), true),
            (SaturateI32, Expr::Call(Rint, real)) => {
                return Some(call("vcvtnq_s32_f32", 1, [self.vector(&real[0])?]));
            }
            (Quantize, _) => {
                let mut operands = vec![self.vector(a)?];
                operands.extend(arguments[1..].iter().cloned().map(Vector::Scalar));
                return Some(code("vcvtaq_s32_f32(cpu_steps_x4($0, $1, $2, $3))", 8, operands));
            }
            (UnpackFloat, _) if is_half(arguments) => {
                return Some(call("cpu_unpack_half_x4", 1, [self.vector(a)?]));
            }
            (PackFloat, _) if is_half(arguments) && self.lane.0 == 16 => {
                return Some(call("vreinterpretq_s16_f16", 0, [self.half_result(a)?]));
            }
            (PackFloat, _) if is_half(arguments) => {
                return Some(call("cpu_pack_half_x4", 1, [self.vector(a)?]));
            }
            (ReverseBits, _) if !self.varies(b) => {
                return Some(call("vbrsrq_n_s32", 1, [self.vector(a)?, self.scalar(b)?]));
            }
            (BitsOfFloat, _) => ("vreinterpretq_s32_f32($0)".into(), 0),
            (FloatOfBits, _) => ("vreinterpretq_f32_s32($0)".into(), 0),
            (MulAddHalf, _) if self.lane.0 == 16 => ("cpu_mul_add_half_x8($0, $1, $2)".into(), 1),
            (MulHigh, _) => ("vmulhq_s32($0, $1)".into(), 1),
            (MulFraction, _) => ("vqrdmulhq_s32($0, $1)".into(), 1),
            (AbsI32, _) => ("vabsq_s32($0)".into(), 1),
            (MinI32, _) => (format!("vminq_{suffix}($0, $1)"), 1),
            (MaxI32, _) => (format!("vmaxq_{suffix}($0, $1)"), 1),
            (ClampI32, _) => (format!("vminq_{suffix}(vmaxq_{suffix}($0, $1), $2)"), 2),
            (LeadingZeros, _) => ("vclzq_s32($0)".into(), 1),
            (SaturateI32, _) => ("vcvtq_s32_f32($0)".into(), 1),
            (UnpackBf16, _) => ("vreinterpretq_f32_s32(vshlq_n_s32($0, 16))".into(), 1),
            (Abs, _) => ("vabsq_f32($0)".into(), 1),
            (Ceil, _) => ("vrndpq_f32($0)".into(), 1),
            (Floor, _) => ("vrndmq_f32($0)".into(), 1),
            (Rint, _) => ("vrndnq_f32($0)".into(), 1),
            (IsNan, _) => ("cpu_is_nan_x4($0)".into(), 1),
            (MinOrNan, _) if is_number => ("cpu_at_most_x4($0, $1)".into(), 2),
            (MaxOrNan, _) if is_number => ("cpu_at_least_x4($0, $1)".into(), 2),
            (MinOrNan | MaxOrNan | MinNumber | MaxNumber, _) => {
                (format!("cpu_{}_x4($0, $1)", helper.name()), 4)
            }
            _ => return None,
        };
        let operands: Option<_> = arguments.iter().map(|argument| self.vector(argument)).collect();
        Some(code(text, instructions, operands?))
    }
}
