//! Random valid graphs, in which repairs feed each other.

use std::fmt::Write;

use super::{model, repaired};
use crate::ir::DType::{self, Bool, I8, I16, I32};

const TYPES: [DType; 4] = [Bool, I8, I16, I32];

/// Builds a graph in the text form. Every operator is defined on all its inputs.
struct Builder {
    rng: fastrand::Rng,
    text: String,
    /// The name and type of each tensor so far. All have one shape.
    tensors: Vec<(String, DType)>,
    dims: Vec<usize>,
    names: usize,
}

impl Builder {
    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.rng.usize(..options.len())]
    }

    fn number(&mut self, dtype: DType) -> i64 {
        let (least, greatest) = dtype.bounds().unwrap();
        let (any, small) = (self.rng.i64(least..=greatest), self.rng.i64(-9..=9));
        self.pick(&[least, greatest, any, any >> 9, small, small, 15, 240]).clamp(least, greatest)
    }

    fn scalar(&self, dtype: DType, number: i64) -> String {
        format!("{dtype}{:?}({number})", vec![1; self.dims.len()])
    }

    fn line(&mut self, dtype: DType, dims: &[usize], rest: &str) -> String {
        self.names += 1;
        writeln!(self.text, "%t{}: {dtype}{dims:?} = {rest}", self.names).unwrap();
        format!("%t{}", self.names)
    }

    fn push(&mut self, dtype: DType, rest: &str) -> String {
        let name = self.line(dtype, &self.dims.clone(), rest);
        self.tensors.push((name.clone(), dtype));
        name
    }

    /// A recent tensor, cast if need be.
    fn tensor(&mut self, dtype: DType) -> String {
        let back = self.rng.usize(..self.tensors.len().min(4));
        let (name, own) = self.tensors[self.tensors.len() - 1 - back].clone();
        if own == dtype { name } else { self.push(dtype, &format!("cast {name}")) }
    }

    fn tensor_or_scalar(&mut self, dtype: DType) -> String {
        let number = self.number(dtype);
        if self.rng.u8(..3) == 0 { self.scalar(dtype, number) } else { self.tensor(dtype) }
    }

    /// An operand from `least` to `greatest`, which both fit int8.
    fn bounded(&mut self, dtype: DType, least: i64, greatest: i64) -> String {
        if self.rng.bool() {
            let number = self.rng.i64(least..=greatest);
            return self.scalar(dtype, number);
        }
        let x = self.tensor(I8);
        let x = self.push(I8, &format!("clamp {x} {{min_val = {least}, max_val = {greatest}}}"));
        if dtype == I8 { x } else { self.push(dtype, &format!("cast {x}")) }
    }

    fn binary(&mut self, kinds: &[&str], from: DType, to: DType) {
        let mut operands = [self.tensor(from), self.tensor_or_scalar(from)];
        self.rng.shuffle(&mut operands);
        let kind = self.pick(kinds);
        self.push(to, &format!("{kind} {}", operands.join(", ")));
    }

    fn step(&mut self) {
        let (any, integer) = (self.pick(&TYPES), self.pick(&TYPES[1..]));
        let axis = self.rng.usize(..self.dims.len());
        match self.rng.u8(..12) {
            0 => self.binary(&["equal", "greater", "greater_equal"], I32, Bool),
            1 => self.binary(&["logical_and", "logical_or", "logical_xor"], Bool, Bool),
            2 => self.binary(&["bitwise_and", "bitwise_or", "bitwise_xor"], integer, integer),
            3 => self.binary(&["minimum", "maximum"], I32, I32),
            4 => {
                let operands =
                    [self.tensor(Bool), self.tensor_or_scalar(any), self.tensor_or_scalar(any)];
                self.push(any, &format!("select {}", operands.join(", ")));
            }
            5 => {
                let (x, count) =
                    (self.tensor(integer), self.bounded(integer, 0, i64::from(integer.bits()) - 1));
                let (kind, attr) = self.pick(&[
                    ("arithmetic_right_shift", "{round = true}"),
                    ("arithmetic_right_shift", "{round = false}"),
                    ("logical_right_shift", ""),
                    // An int32 one stays, and its wrapping would count against the repairs.
                    (if integer == I32 { "logical_right_shift" } else { "logical_left_shift" }, ""),
                ]);
                self.push(integer, &format!("{kind} {x}, {count} {attr}"));
            }
            6 => {
                let (least, greatest) = self.pick(&[(1, 127), (-128, -2), (8, 8)]);
                let (x, divisor) = (self.tensor(I32), self.bounded(I32, least, greatest));
                self.push(I32, &format!("intdiv {x}, {divisor}"));
            }
            7 => {
                let (x, zero_point) = (self.tensor(I8), self.number(I8));
                let (multiplier, shift) = (self.rng.i32(1 << 30..), self.rng.i8(10..34));
                self.push(integer, &format!("rescale {x}, i32({multiplier}), i8({shift}), i8({zero_point}), {integer}(0)"));
            }
            8 => {
                let x = self.tensor(any);
                self.push(any, &format!("reverse {x} {{axis = {axis}}}"));
            }
            9 => {
                let kinds = if any == Bool {
                    ["reduce_any", "reduce_all"]
                } else {
                    ["reduce_max", "reduce_min"]
                };
                let (kind, x) = (self.pick(&kinds), self.tensor(any));
                let reduced =
                    self.line(any, &self.without(axis), &format!("{kind} {x} {{axis = {axis}}}"));
                self.spread(&reduced, any, axis);
            }
            10 => {
                let narrow = self.pick(&[I8, I16]);
                let (x, mut dims) = (self.tensor(narrow), self.dims.clone());
                dims.remove(axis);
                let index = self.line(I32, &dims, &format!("argmax {x} {{axis = {axis}}}"));
                let kept = self.without(axis);
                let index = self.line(I32, &kept, &format!("reshape {index}, {}", shape(&kept)));
                self.spread(&index, I32, axis);
            }
            _ => {
                let (x, kind) =
                    (self.tensor(any), if any == Bool { "logical_not" } else { "bitwise_not" });
                self.push(any, &format!("{kind} {x}"));
            }
        }
    }

    fn without(&self, axis: usize) -> Vec<usize> {
        self.dims.iter().enumerate().map(|(at, &dim)| if at == axis { 1 } else { dim }).collect()
    }

    fn spread(&mut self, x: &str, dtype: DType, axis: usize) {
        let multiples = self.dims.iter().zip(self.without(axis)).map(|(whole, part)| whole / part);
        self.push(dtype, &format!("tile {x}, {}", shape(&multiples.collect::<Vec<_>>())));
    }
}

fn shape(dims: &[usize]) -> String {
    format!("shape{dims:?}").replace('[', "(").replace(']', ")")
}

fn graph(seed: u64) -> String {
    let mut rng = fastrand::Rng::with_seed(seed);
    let dims: Vec<usize> = (0..rng.usize(1..=5)).map(|_| rng.usize(1..=3)).collect();
    let mut it = Builder { rng, text: String::new(), tensors: Vec::new(), dims, names: 0 };
    for name in ["%a", "%b", "%c"] {
        let dtype = it.pick(&TYPES);
        writeln!(it.text, "input {name}: {dtype}{:?}", it.dims).unwrap();
        it.tensors.push((name.into(), dtype));
    }
    (0..it.rng.u8(2..8)).for_each(|_| it.step());
    let last = it.tensors.len() - 1;
    let other = it.rng.usize(3..last);
    format!("{}output {}, {}", it.text, it.tensors[last].0, it.tensors[other].0)
}

#[test]
fn random_graphs_are_repaired_exactly() {
    let count = std::env::var("TOSA_U55_GRAPHS").map_or(300, |it| it.parse().unwrap());
    let changed = |&seed: &u64| !repaired(&model(&graph(seed)), 12).changes.is_empty();
    assert!((0..count).filter(changed).count() as u64 > count * 9 / 10);
}
