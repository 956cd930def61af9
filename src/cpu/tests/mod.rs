//! The evaluator against the interpreter. `compiled` and `calibration` need compilers, so they
//! run with `cargo test --lib cpu:: -- --ignored`.

mod calibration;
mod compiled;
mod graphs;
mod peers;
mod quantize;
mod trial;

use fastrand::Rng;
use itertools::Itertools;

use self::graphs::Graph;
use self::trial::{Spread, Trial};
use super::builder::Unsupported;
use super::helpers::Helper;
use super::word::{float, from_float};
use super::{Failure, Kernel, Library, Place};
use crate::interp::float::Format;
use crate::ir::{DType, Model, OpId, OpKind};
use crate::spec::signature;

fn trials<'g>(graphs: &'g [Graph]) -> Vec<Trial<'g>> {
    let (mut rng, mut undefined) = (Rng::with_seed(1), Vec::new());
    let of_graph = |graph: &'g Graph| {
        let mut trials = Vec::from(Spread::ALL.map(|spread| Trial::new(graph, spread, &mut rng)));
        if trials.iter().all(|trial| trial.expected.is_none()) {
            undefined.push(format!("never defined: {}", graph.text));
        }
        trials.push(Trial::of_junk(graph, &mut rng));
        trials
    };
    let trials = graphs.iter().flat_map(of_graph).collect();
    assert_none(undefined.into_iter());
    trials
}

fn assert_none(faults: impl Iterator<Item = String>) {
    let faults: Vec<_> = faults.map(|fault| fault.chars().take(300).collect::<String>()).collect();
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.iter().take(60).join("\n"));
}

fn graph(line: &str) -> Graph {
    Graph::parse(line).unwrap()
}

#[test]
fn the_evaluator_agrees_with_the_interpreter() {
    let graphs = graphs::small();
    assert_none(trials(&graphs).iter().filter_map(|trial| trial.fault_in(&trial.evaluate())));
}

#[test]
fn every_operator_has_a_kernel_for_every_row_of_types() {
    use OpKind::*;
    let graphs = graphs::all(2);
    let planned =
        [Const, ConstShape, Custom, CondIf, WhileLoop, Variable, VariableRead, VariableWrite];
    let kinds = OpKind::ALL.iter().filter(|kind| kind.is_in_tosa_1_0() && !planned.contains(kind));
    assert_none(kinds.flat_map(|&kind| {
        let (signature, graphs) = (signature(kind).unwrap(), &graphs);
        signature.rows.iter().filter_map(move |row| {
            let mut ops = graphs.iter().map(Graph::op).filter(|op| op.kind == kind);
            let found =
                ops.any(|op| signature.row_of(op).is_some_and(|own| own.types == row.types));
            (!found).then(|| format!("{kind} {:?}", row.types))
        })
    }));
}

#[test]
fn narrow_floats_are_unpacked_and_rounded_exactly() {
    let formats =
        [(DType::F16, 5, 10), (DType::Bf16, 8, 7), (DType::F8E4M3, 4, 3), (DType::F8E5M2, 5, 2)];
    let same = |a: f64, b: f64| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan());
    let mut rng = Rng::with_seed(1);
    for (dtype, exponent, fraction) in formats {
        let format = Format::of(dtype).unwrap();
        let unpack = if dtype == DType::Bf16 { Helper::UnpackBf16 } else { Helper::UnpackFloat };
        for bits in 0..1 << dtype.bits() {
            let found = float(unpack.function()(&[bits, exponent, fraction]));
            assert!(same(found.into(), format.decode(bits)), "{dtype} {bits:#x}");
        }
        for high in 0..1 << 16 {
            // Few low bits are set, so that ties are common.
            let value = f32::from_bits(high << 16 | rng.u32(..) & 0xf001);
            let bits = Helper::PackFloat.function()(&[from_float(value), exponent, fraction]);
            assert!(same(format.decode(bits), format.round(value.into())), "{dtype} {value:e}");
        }
    }
}

#[test]
fn a_product_of_halves_is_rounded_only_with_its_sum() {
    let (format, mut rng) = (Format::of(DType::F16).unwrap(), Rng::with_seed(1));
    for _ in 0..1 << 20 {
        let bits = [(); 3].map(|()| rng.i64(0..1 << 16));
        let ([a, b, c], found) =
            (bits.map(|it| format.decode(it)), Helper::MulAddHalf.function()(&bits));
        let (wanted, found) = (format.round(a * b + c), format.decode(found));
        assert!(
            wanted.to_bits() == found.to_bits() || wanted.is_nan() && found.is_nan(),
            "{a} {b} {c}"
        );
    }
}

#[test]
fn a_bad_index_or_divisor_is_an_error() {
    let outcome = |line: &str, operands: &[&[i32]]| {
        let bytes = |words: &&[i32]| words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let operands = operands.iter().map(bytes).collect();
        Trial { graph: &graph(line), operands, in_place: false, expected: None }.evaluate().err()
    };
    let gather = "i32[1,1,1] = gather %v: i32[1,2,1], %i: i32[1,1]";
    let scatter = "i32[1,2,1] = scatter %v: i32[1,2,1], %i: i32[1,1], %r: i32[1,1,1]";
    for (index, failure) in [(-1, Some(Failure::Index)), (1, None), (2, Some(Failure::Index))] {
        assert_eq!(outcome(gather, &[&[5, 6], &[index]]), failure);
        assert_eq!(outcome(scatter, &[&[5, 6], &[index], &[7]]), failure);
    }
    let divide = "i32[1] = intdiv %a: i32[1], %b: i32[1]";
    assert_eq!(outcome(divide, &[&[1], &[0]]), Some(Failure::Division));
    assert_eq!(outcome(divide, &[&[i32::MIN], &[-1]]), Some(Failure::Division));
    assert!(!graph("i32[4] = intdiv %a: i32[4], i32(3)").kernel.can_fail());
}

#[test]
fn an_int48_bias_saturates() {
    let graph = &graph(
        "i48[1,1,1,1] = conv2d %x: i16[1,1,1,1], i8[1,1,1,1](5), %b: i48[1], i16(0), i8(0) {acc_type = i48}",
    );
    let greatest = ((1i64 << 47) - 1).to_le_bytes().to_vec();
    let operands = vec![vec![1, 0], vec![5], greatest.clone()];
    assert_eq!(
        Trial { graph, operands, in_place: false, expected: None }.evaluate(),
        Ok(vec![greatest])
    );
}

#[test]
fn floats_overflow_where_they_do_in_the_reference_model() {
    let evaluate = |line: &str, operands| {
        Trial { graph: &graph(line), operands, in_place: false, expected: None }.evaluate().unwrap()
    };
    let halves = |values: [f32; 2]| values.map(|it| half::f16::from_f32(it).to_le_bytes()).concat();
    let factors = || vec![halves([-8.0, 256.0]), halves([256.0, 256.0])];
    let convolution = "f16[1,1,1,1] = conv2d %x: f16[1,1,1,2], %w: f16[1,1,1,2], %b: f16[1], f16(0), f16(0) {acc_type = f16}";
    let sums = evaluate(convolution, [factors(), vec![vec![0; 2]]].concat());
    assert_eq!(sums, [half::f16::INFINITY.to_le_bytes()]);
    let product = "f16[1,1,1] = matmul %a: f16[1,1,2], %b: f16[1,2,1], f16(0), f16(0)";
    assert_eq!(evaluate(product, factors()), [half::f16::from_f32(63_488.0).to_le_bytes()]);

    let transform = "f32[1,1,3], %z: f32[1,1,3] = rfft2d %a: f32[1,1,4]";
    let impulse = [3e38f32, 0.0, 0.0, 0.0].map(f32::to_le_bytes).concat();
    assert_eq!(evaluate(transform, vec![impulse])[0], 3e38f32.to_le_bytes().repeat(3));
}

#[test]
fn a_tensor_in_the_wrong_place_is_an_error() {
    let run = |line: &str, operand, result| {
        graph(line).kernel.run(&mut [0; 64], &[], &[Place::Scratch(operand)], &[result]).is_ok()
    };
    let (narrow, widen) = ("i16[4] = cast %x: i32[4]", "i32[4] = cast %x: i16[4]");
    assert!(run(narrow, 0, 16) && run(narrow, 0, 0) && run(narrow, 0, 56));
    assert!(!run(narrow, 0, 4) && !run(narrow, 0, 17) && !run(narrow, 0, 58));
    assert!(run(widen, 0, 8) && !run(widen, 0, 0));
}

#[test]
fn only_the_functions_that_platforms_round_differently_are_inexact() {
    let is_exact = |name| graph(&format!("f32[4] = {name} %x: f32[4]")).kernel.is_exact();
    assert_eq!(["floor", "rsqrt", "sigmoid", "erf"].map(is_exact), [true, true, true, false]);
}

#[test]
fn exp_and_tanh_are_within_units_in_the_last_place() {
    let cases = [("exp", f64::exp as fn(_) -> _, 105.0, 1), ("tanh", f64::tanh, 4.0, 2)];
    for (name, precise, reach, units) in cases {
        let graph = &graph(&format!("f32[65536] = {name} %x: f32[65536]"));
        let reals: Vec<_> = (0..65536).map(|step| (step as f32 / 32767.3 - 1.0) * reach).collect();
        let operands = vec![reals.iter().flat_map(|real| real.to_le_bytes()).collect()];
        let results =
            Trial { graph, operands, in_place: false, expected: None }.evaluate().unwrap();
        for (&real, bytes) in reals.iter().zip(results[0].as_chunks().0) {
            let nearest = precise(real.into()) as f32;
            assert!(
                nearest.to_bits().abs_diff(u32::from_le_bytes(*bytes)) <= units,
                "{name} {real}"
            );
        }
    }
}

#[test]
fn an_opaque_operator_is_never_computed_but_has_a_stand_in() {
    let model = Model::from_text("%y: i8[8] = custom %x: i8[8] {operator_name = \"F\"}").unwrap();
    let kernel = Kernel::of(model.regions[0].blocks[0].view(OpId(0))).unwrap();
    assert_eq!(kernel.run(&mut [0; 16], &[], &[Place::Scratch(0)], &[8]), Err(Failure::Opaque));
    let [one, other] = [0, 1].map(|last| {
        let mut scratch = [0; 16];
        scratch[7] = last;
        kernel.run_or_stand_in(&mut scratch, &[], &[Place::Scratch(0)], &[8]).unwrap();
        scratch[8..].to_vec()
    });
    assert_ne!(one, other);
}

#[test]
fn a_scatter_in_place_costs_only_its_rows() {
    let kernel =
        graph("i8[1,512,288] = scatter %v: i8[1,512,288], %i: i32[1,1], %r: i8[1,1,288]").kernel;
    assert_eq!(kernel.in_place(), Some(0));
    assert!(kernel.cycles(true) < 500 && kernel.cycles(false) > 25_000);
}

#[test]
fn equal_kernels_and_only_the_helpers_used_are_printed_once() {
    let lines = ["i32[3] = add %a: i32[3], i32(3)", "i32[3] = add %other: i32[3], i32(3)"];
    let kernels = lines.map(|line| graph(line).kernel);
    let (library, mut text) = (Library::new(&kernels), Vec::new());
    library.write_c(&mut text).unwrap();
    assert_eq!(
        library.call_c(&kernels[1], &["a", "b"]),
        "cpu_add_0((const cpu_i32 *)(const void *)(a), (cpu_i32 *)(void *)(b))"
    );
    let expected = indoc::indoc! {"
        #include <stdbool.h>
        #include <stdint.h>
        #include <string.h>

        typedef int32_t __attribute__((may_alias)) cpu_i32;

        /* Wraps on overflow. */
        static inline int32_t cpu_add_i32(int32_t a, int32_t b)
        {
            return (int32_t)((uint32_t)a + (uint32_t)b);
        }

        /* ADD i32[3] -> i32[3] */
        __attribute__((noinline))
        static void cpu_add_0(const cpu_i32 *input1, cpu_i32 *output)
        {
            for (int32_t i = 0; i < 3; i++) {
                output[i] = cpu_add_i32(input1[i], 3);
            }
        }
    "};
    assert_eq!(String::from_utf8(text).unwrap(), expected);
}

#[test]
fn what_has_no_kernel_says_why() {
    for (text, why) in [
        ("%y: f32[4] = cast %x: f4e2m1[4]", Unsupported::Type(DType::F4E2M1)),
        ("%y: i32[?] = abs %x: i32[?]", Unsupported::Size),
        ("%y: i32[65536,8192] = abs %x: i32[65536,8192]", Unsupported::Size),
    ] {
        let model = Model::from_text(text).unwrap();
        assert_eq!(Kernel::of(model.regions[0].blocks[0].view(OpId(0))), Err(why));
    }
}
