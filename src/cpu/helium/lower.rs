//! Turns a loop's statements into vectors. `None` means that Helium cannot.

use super::vector::{FLUSHED, Lane, Loop, Search, Step, Vector, code};
use crate::cpu::expr::{Expr, Operator, Variable};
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
    let &Statement::For { counter, count, ref body } = statement else { return None };
    let is_flat = body.statements.iter().all(Statement::is_simple);
    // A result that replaces an operand has to be written in order.
    if count < lane.count() || routine.in_place.is_some() && !is_flat {
        return None;
    }
    let mut lowering = Lowering {
        routine,
        counter,
        lane,
        varying: vec![false; routine.locals.len()],
        bounds: HashMap::default(),
        alarms: 0,
        is_repeatable: routine.in_place.is_none(),
        is_flat,
        search: None,
    };
    lowering.varying[counter] = true;
    let steps = lowering.steps(&body.statements)?;
    let Lowering { alarms, is_repeatable, search, .. } = lowering;
    let alarms = if routine.is_coarse { 0 } else { alarms };
    let is_wary = alarms != 0 && routine.in_place.is_some();
    Some(Loop { counter, count, lane, vectors: 1, steps, search, alarms, is_wary, is_repeatable })
}

pub(super) struct Lowering<'r> {
    pub routine: &'r Routine,
    /// Variables with lower numbers are from outside the loop.
    pub counter: Variable,
    pub lane: Lane,
    varying: Vec<bool>,
    bounds: HashMap<Variable, Bounds>,
    pub alarms: u32,
    pub is_repeatable: bool,
    /// Whether the body is straight code, so that lanes meet a fold in the order of their turns.
    is_flat: bool,
    search: Option<Search>,
}

fn mentions(expr: &Expr, is_it: impl Fn(Variable) -> bool) -> bool {
    let mut found = false;
    expr.walk(&mut |part| found |= matches!(part, &Expr::Variable(_, variable) if is_it(variable)));
    found
}

impl<'r> Lowering<'r> {
    pub(super) fn varies(&self, expr: &Expr) -> bool {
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
                if !self.varying[variable] {
                    return Some(Step::Uniform(statement, Vec::new()));
                }
                let (earlier, vector) = (self.alarms, self.vector(value)?);
                if self.is_scaled_to_integer(variable, value) {
                    self.alarms = earlier;
                }
                Step::Let(variable, value.kind(), vector)
            }
            &Statement::Set(variable, ref value) if variable < self.counter => {
                Step::Fold(self.fold(variable, value)?)
            }
            Statement::Store(_, value)
                if value.kind() == Type::I64 && !self.is_flat && self.lane.0 == 32 =>
            {
                let varying = (self.counter + 1..self.varying.len()).filter(|&it| self.varying[it]);
                Step::Serial(statement, varying.collect())
            }
            Statement::Store(to, value) => {
                let store = self.access(to.buffer, &to.index, true)?;
                Step::Store(value.kind(), self.vector(value)?, store)
            }
            Statement::Set(variable, value) => Step::Set(*variable, self.vector(value)?),
            Statement::If(condition, _) if self.varies(condition) => return None,
            Statement::For { body, .. } | Statement::If(_, body) => {
                Step::Uniform(statement, self.steps(&body.statements)?)
            }
            _ => return None,
        })
    }

    /// Whether `variable` is a modest multiple of a float, and is only rounded to an integer. A
    /// subnormal then gives 0, flushed or not.
    fn is_scaled_to_integer(&self, variable: Variable, value: &Expr) -> bool {
        let Expr::Binary(Operator::Mul, factors) = value else { return false };
        let [Expr::Variable(..), Expr::Constant(Type::F32, scale)] = **factors else {
            return false;
        };
        let own = Expr::Variable(Type::F32, variable);
        let rounded = Expr::call(Helper::SaturateI32, [Expr::call(Helper::Rint, [own.clone()])]);
        let mut other_uses = 0;
        self.routine.walk_expressions(&mut |expr| {
            other_uses += i32::from(*expr == own) - i32::from(*expr == rounded);
        });
        other_uses == 0 && float(scale).abs() < 1e30
    }

    /// Takes all lanes into a sum or an extreme. No other statement of the loop may use its variable.
    fn fold(&mut self, variable: Variable, value: &Expr) -> Option<Vector> {
        use Helper::*;
        let helper = match value {
            Expr::Call(helper, _) => Some(*helper),
            Expr::Binary(Operator::Add, _) => None,
            _ => return None,
        };
        let [total @ Expr::Variable(kind, own), term] = value.operands() else { return None };
        if *own != variable || mentions(term, |other| other == variable) {
            return None;
        }
        self.is_repeatable &= !matches!(helper, None | Some(AddI32));
        let (bits, suffix) = (self.lane.0, self.lane.suffix(Type::I32));
        let term = match term {
            Expr::Convert(Type::I64, narrow) => narrow,
            _ => term,
        };
        let (name, terms) = match (helper, kind, term) {
            (Some(AddI32), _, Expr::Binary(Operator::Mul, pair)) => ("vmladavaq", &pair[..]),
            (None, Type::I64, Expr::Binary(Operator::Mul, pair)) if bits > 8 => {
                ("vmlaldavaq", &pair[..])
            }
            (Some(AddI32), ..) => ("vaddvaq", std::slice::from_ref(term)),
            (Some(MaxI32), ..) => ("vmaxvq", std::slice::from_ref(term)),
            (Some(MinI32), ..) => ("vminvq", std::slice::from_ref(term)),
            (None, Type::F32, _) if self.is_flat => {
                let operands = vec![Vector::Scalar(total.clone()), self.vector(term)?];
                return Some(code("$0 = cpu_add_lanes($0, $1)", 4, operands));
            }
            (Some(helper @ (MaxOrNan | MaxNumber | MinOrNan | MinNumber)), ..) if self.is_flat => {
                let extreme = if matches!(helper, MaxOrNan | MaxNumber) { "max" } else { "min" };
                let keeps_nan = matches!(helper, MaxOrNan | MinOrNan);
                let search = Search { variable, extreme, keeps_nan };
                self.alarms |= FLUSHED;
                let text = format!("lanes = v{extreme}nmq_f32(lanes, cpu_probed(&probe, $0))");
                let is_alone = self.search.replace(search).is_none();
                return is_alone.then_some(code(text, 2, vec![self.vector(term)?]));
            }
            _ => return None,
        };
        // An extreme starts from a bound of the elements' type.
        let is_narrowed = matches!(helper, Some(MaxI32 | MinI32));
        let cast = if is_narrowed { format!("(int{bits}_t)") } else { String::new() };
        let places = ["$1", "$2"][..terms.len()].join(", ");
        let terms = terms.iter().map(|term| self.vector(term));
        let operands = [Some(Vector::Scalar(total.clone()))].into_iter().chain(terms);
        let text = format!("$0 = {name}_{suffix}({cast}$0, {places})");
        Some(code(text, 1, operands.collect::<Option<_>>()?))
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
            // The cells of narrow floats are only moved and unpacked, so their sign is free.
            Expr::Load(Cell::I16 | Cell::U16, ..)
            | Expr::Call(Helper::PackFloat | Helper::MulAddHalf, _) => {
                (i16::MIN.into(), i16::MAX.into())
            }
            Expr::Binary(operator @ (Operator::Add | Operator::Sub), _) => {
                let ((a, b), (c, d)) = (of(0), of(1));
                if *operator == Operator::Add { (a + c, b + d) } else { (a - d, b - c) }
            }
            Expr::Binary(Operator::And | Operator::Or | Operator::Xor, _) => {
                let (least, most) = hull(of(0), of(1));
                let reach = ((-least).max(most + 1) as u64).next_power_of_two() as i64;
                (-reach, reach - 1)
            }
            Expr::Call(Helper::MinI32 | Helper::MaxI32, _) => hull(of(0), of(1)),
            Expr::Call(Helper::ClampI32, _) => hull(of(1), of(2)),
            Expr::Convert(_, operand) if operand.kind() == Type::Bool => (0, 1),
            Expr::Select(_) => hull(of(1), of(2)),
            _ => ANY,
        }
    }

    pub(super) fn fits(&self, expr: &Expr) -> bool {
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
}
