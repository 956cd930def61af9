//! Turns a loop's statements and expressions into vectors. `None` means that Helium cannot.

use super::vector::{Lane, Loop, Step, Vector};
use crate::cpu::expr::{Buffer, Expr, Operator, Variable};
use crate::cpu::helpers::Helper;
use crate::cpu::routine::{Routine, Statement};
use crate::cpu::word::{Cell, Type, float};
use crate::ir::HashMap;

/// The least and the greatest value of an integer.
type Bounds = (i64, i64);
const ANY: Bounds = (i32::MIN as i64, i32::MAX as i64);

/// `statement` with one vector to a turn, if it is a loop whose turns can run side by side.
pub(in crate::cpu) fn lowered<'r>(
    routine: &'r Routine,
    statement: &'r Statement,
    lane: Lane,
) -> Option<Loop<'r>> {
    let Statement::For { counter, count, body } = statement else { return None };
    let (counter, count) = (*counter, count.constant().filter(|&count| count >= lane.count())?);
    let mut lowering = Lowering {
        routine,
        counter,
        lane,
        varying: vec![false; routine.locals.len()],
        bounds: HashMap::default(),
        flushes: false,
        folds: false,
    };
    lowering.varying[counter] = true;
    let (last, rest) = body.statements.split_last()?;
    let (steps, store) = match last {
        Statement::Store(to, value) => {
            let steps = lowering.steps(rest)?;
            let code = lowering.access(to.buffer, &to.index, true)?;
            (steps, Some((value.kind(), lowering.vector(value)?, code)))
        }
        _ => (lowering.steps(&body.statements)?, None),
    };
    let Lowering { flushes, folds, .. } = lowering;
    // A fold cannot be taken back.
    (!(flushes && folds)).then_some(Loop {
        counter,
        count,
        lane,
        vectors: 1,
        steps,
        store,
        flushes,
        is_repeatable: !folds && routine.in_place.is_none(),
    })
}

struct Lowering<'r> {
    routine: &'r Routine,
    /// Variables with lower numbers are from outside the loop.
    counter: Variable,
    lane: Lane,
    varying: Vec<bool>,
    bounds: HashMap<Variable, Bounds>,
    flushes: bool,
    folds: bool,
}

fn code(text: impl Into<String>, instructions: u64, operands: Vec<Vector>) -> Vector {
    Vector::Code { text: text.into(), operands, instructions }
}

fn call<const N: usize>(name: &str, instructions: u64, operands: [Vector; N]) -> Vector {
    let places = ["$0", "$1", "$2", "$3"][..N].join(", ");
    code(format!("{name}({places})"), instructions, operands.into())
}

fn mentions(expr: &Expr, is_it: impl Fn(Variable) -> bool) -> bool {
    let mut found = false;
    expr.walk(&mut |part| found |= matches!(part, &Expr::Variable(_, variable) if is_it(variable)));
    found
}

impl<'r> Lowering<'r> {
    fn varies(&self, expr: &Expr) -> bool {
        mentions(expr, |variable| self.varying[variable])
    }

    fn steps(&mut self, statements: &'r [Statement]) -> Option<Vec<Step<'r>>> {
        statements.iter().map(|statement| self.step(statement)).collect()
    }

    fn step(&mut self, statement: &'r Statement) -> Option<Step<'r>> {
        Some(match statement {
            &Statement::Let(variable, ref value) => {
                let changes = self.routine.locals[variable].changes;
                let bounds = if changes { self.lane_bounds() } else { self.bounds(value) };
                self.bounds.insert(variable, bounds);
                self.varying[variable] = changes || self.varies(value);
                match self.varying[variable] {
                    true => Step::Let(variable, value.kind(), self.vector(value)?),
                    false => Step::Uniform(statement, Vec::new()),
                }
            }
            &Statement::Set(variable, ref value) if variable < self.counter => {
                Step::Fold(variable, self.fold(variable, value)?)
            }
            Statement::Set(variable, value) => Step::Set(*variable, self.vector(value)?),
            Statement::For { count: control, body, .. } | Statement::If(control, body)
                if !self.varies(control) =>
            {
                Step::Uniform(statement, self.steps(&body.statements)?)
            }
            _ => return None,
        })
    }

    /// A sum or an extreme of integers, for which the order is free. No other statement of the
    /// loop may use its variable.
    fn fold(&mut self, variable: Variable, value: &Expr) -> Option<Vector> {
        let Expr::Call(helper, arguments) = value else { return None };
        let [total @ Expr::Variable(_, own), term] = &arguments[..] else { return None };
        if *own != variable || mentions(term, |other| other == variable) {
            return None;
        }
        self.folds = true;
        let (total, suffix) = (Vector::Scalar(total.clone()), self.lane.suffix(Type::I32));
        Some(match (helper, term) {
            (Helper::AddI32, Expr::Binary(Operator::Mul, factors)) => {
                let (a, b) = (self.vector(&factors[0])?, self.vector(&factors[1])?);
                call(&format!("vmladavaq_{suffix}"), 1, [total, a, b])
            }
            (Helper::AddI32, _) => {
                call(&format!("vaddvaq_{suffix}"), 1, [total, self.vector(term)?])
            }
            // These start from a bound of the elements' type.
            (Helper::MaxI32 | Helper::MinI32, _) => {
                let name = if *helper == Helper::MaxI32 { "vmaxvq" } else { "vminvq" };
                let text = format!("{name}_{suffix}((int{}_t)$0, $1)", self.lane.0);
                code(text, 2, vec![total, self.vector(term)?])
            }
            _ => return None,
        })
    }

    fn lane_bounds(&self) -> Bounds {
        (-1 << (self.lane.0 - 1), (1 << (self.lane.0 - 1)) - 1)
    }

    fn bounds(&self, expr: &Expr) -> Bounds {
        let of = |index: usize| self.bounds(&expr.operands()[index]);
        let hull = |(a, b): Bounds, (c, d): Bounds| (a.min(c), b.max(d));
        match expr {
            &Expr::Constant(Type::I32, value) => (value, value),
            Expr::Variable(Type::I32, variable) => *self.bounds.get(variable).unwrap_or(&ANY),
            Expr::Load(Cell::I8, ..) => (i8::MIN.into(), i8::MAX.into()),
            Expr::Load(Cell::U8, ..) => (0, u8::MAX.into()),
            Expr::Load(Cell::I16, ..) => (i16::MIN.into(), i16::MAX.into()),
            Expr::Binary(operator @ (Operator::Add | Operator::Sub), _) => {
                let ((a, b), (c, d)) = (of(0), of(1));
                if *operator == Operator::Add { (a + c, b + d) } else { (a - d, b - c) }
            }
            Expr::Call(Helper::MinI32 | Helper::MaxI32, _) => hull(of(0), of(1)),
            Expr::Call(Helper::ClampI32, _) => hull(of(1), of(2)),
            Expr::Convert(_, operand) if operand.kind() == Type::Bool => (0, 1),
            Expr::Select(_) => hull(of(1), of(2)),
            _ => ANY,
        }
    }

    fn fits(&self, expr: &Expr) -> bool {
        match expr.kind() {
            Type::I64 => false,
            Type::Bool => true,
            _ if self.lane.0 == 32 => true,
            Type::F32 => false,
            Type::I32 => {
                let ((least, most), (low, high)) = (self.bounds(expr), self.lane_bounds());
                low <= least && most <= high
            }
        }
    }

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

    fn vector(&mut self, expr: &Expr) -> Option<Vector> {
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
            // Another turn may be about to write it.
            Expr::Load(_, buffer, _) if self.routine.results.contains(buffer) => return None,
            Expr::Load(_, buffer, index) => self.access(*buffer, index, false)?,
            Expr::Negate(operand) if kind == Type::Bool => {
                call("vpnot", 1, [self.vector(operand)?])
            }
            Expr::Negate(operand) => call("vnegq_f32", 1, [self.vector(operand)?]),
            Expr::Convert(Type::F32, operand) => call("vcvtq_f32_s32", 1, [self.vector(operand)?]),
            Expr::Convert(_, operand) if operand.kind() == Type::Bool => {
                self.select([operand, &1.into(), &0.into()])?
            }
            Expr::Convert(..) => return None,
            Expr::Binary(operator, operands) => {
                self.binary(*operator, &operands[0], &operands[1])?
            }
            Expr::Select(operands) => self.select(operands.each_ref())?,
            Expr::Call(helper, arguments) => self.helper(*helper, arguments)?,
        })
    }

    fn select(&mut self, [condition, then, otherwise]: [&Expr; 3]) -> Option<Vector> {
        let operands = [self.vector(then)?, self.vector(otherwise)?, self.vector(condition)?];
        let name = format!("vpselq_{}", self.lane.suffix(then.kind()));
        (then.kind() != Type::Bool).then(|| call(&name, 1, operands))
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
    fn access(&mut self, buffer: Buffer, index: &Expr, stores: bool) -> Option<Vector> {
        let (cell, bits) = (self.routine.buffers[buffer].cell, self.lane.0);
        let size = match cell.size() {
            size if 8 * size > bits.into() => return None,
            1 => 'b',
            2 => 'h',
            _ => 'w',
        };
        let stride = self.stride(index);
        let pointer = |index, stride| Vector::Pointer { buffer, index, stride };
        let (mode, instructions, operands) = match stride {
            Some(1) => (String::new(), 1, vec![pointer(index.clone(), 1)]),
            _ if bits < 32 || stores && stride.is_none_or(|stride| stride == 0) => return None,
            _ => {
                let operands = match stride {
                    Some(stride) => {
                        let offsets = call("cpu_offsets", 0, [Vector::Scalar(stride.into())]);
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
                    2,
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

    fn binary(&mut self, operator: Operator, a: &Expr, b: &Expr) -> Option<Vector> {
        use Operator::*;
        let kind = a.kind();
        self.flushes |= kind == Type::F32;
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
        let name = match operator {
            Add | Mul | Equal | Unequal if !self.varies(a) => return self.binary(operator, b, a),
            // Helium's "less" holds for a NaN.
            Less => return self.binary(Greater, b, a),
            Div if kind == Type::F32 => {
                return Some(call("cpu_divide_x4", 20, [self.vector(a)?, self.vector(b)?]));
            }
            Shl | Shr => return self.shift("vshlq", a, b, operator == Shr),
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
        // GCC 12 can crash on a comparison with a scalar.
        Some(match self.varies(b) || !matches!(operator, Add | Sub | Mul) {
            true => call(&format!("{name}_{suffix}"), 1, [a, self.vector(b)?]),
            false => call(&format!("{name}_n_{suffix}"), 1, [a, self.scalar(b)?]),
        })
    }

    /// Helium shifts to the right by a negative amount.
    fn shift(&mut self, name: &str, value: &Expr, amount: &Expr, right: bool) -> Option<Vector> {
        let amount = if right { Expr::from(0) - amount } else { amount.clone() };
        Some(call(&format!("{name}_s32"), 1, [self.vector(value)?, self.vector(&amount)?]))
    }

    fn helper(&mut self, helper: Helper, arguments: &[Expr]) -> Option<Vector> {
        use Helper::*;
        let (a, b) = (&arguments[0], &arguments[arguments.len().min(2) - 1]);
        let suffix = self.lane.suffix(Type::I32);
        self.flushes |= a.kind() == Type::F32 && !matches!(helper, Abs | IsNan | Quantize);
        let is_number = b.constant().is_some_and(|bits| !float(bits).is_nan());
        let (text, instructions) = match (helper, a) {
            (AddI32, _) => return self.binary(Operator::Add, a, b),
            (SubI32, _) => return self.binary(Operator::Sub, a, b),
            (MulI32, _) => return self.binary(Operator::Mul, a, b),
            (ShiftLeft | ShiftRightSigned, _) => {
                return self.shift("vshlq", a, &(b & 31), helper != ShiftLeft);
            }
            (RoundShiftI32, _) => return self.shift("vrshlq", a, &(b & 31), true),
            (SaturateI32, Expr::Call(Rint, real)) => {
                return Some(call("vcvtnq_s32_f32", 1, [self.vector(&real[0])?]));
            }
            (Quantize, _) => {
                let mut operands = vec![self.vector(a)?];
                operands.extend(arguments[1..].iter().cloned().map(Vector::Scalar));
                return Some(code("vcvtaq_s32_f32(cpu_steps_x4($0, $1, $2, $3))", 8, operands));
            }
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
