use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{Attr, DType, Dims, OpKind, OpView};
use crate::spec::{self, Role, Shown};

pub(super) const RULE: Rule = Rule {
    code: "T008",
    name: "operand-shape",
    severity: Severity::Error,
    summary: "The shapes of an operator's operands do not fit together.",
    explanation: "Broadcasting needs equal ranks, and stretches only dimensions of 1. Weights \
        must have the input's channels, and a bias one element or one per output channel. \
        CONCAT's operands may differ on its axis only. Zero points are `[1]`, and a TABLE has \
        256 entries for int8 and 513 for int16.",
    example: "\
%y: i32[2,4] = add %a: i32[2,4], %b: i32[4]
output %y",
    remedy: "give the operand the expected shape, with a RESHAPE if only its rank is wrong",
    check: Check::EveryOp(check),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    use OpKind::*;
    let Some(signature) = spec::signature(op.kind) else { return Ok(()) };
    let dims = |index: usize| &op.input(index).dims;
    let expect = |index: usize, wanted: &[i32]| match dims(index) {
        found if found[..] == *wanted => Ok(()),
        found => Err(misfit(op, index, format!("{} should be {}", Shown(found), Shown(wanted)))),
    };
    let expect_dim = |index: usize, axis: usize, wanted: i32| {
        let mut shape = Dims::from_slice(dims(index));
        shape[axis] = wanted;
        expect(index, &shape)
    };
    let expect_bias = |channels| if dims(2)[0] == 1 { Ok(()) } else { expect(2, &[channels]) };
    for (index, operand) in signature.inputs.iter().enumerate() {
        if matches!(operand.role, Role::Scalar | Role::ZeroPoint) {
            expect(index, &[1])?;
        }
    }
    match op.kind {
        Select => broadcast(op, 3),
        _ if signature.inputs.get(1).is_some_and(|it| it.name == "input2") => broadcast(op, 2),
        Conv2d | Conv3d | TransposeConv2d => {
            let channels = dims(0).len() - 1;
            expect_dim(1, channels, dims(0)[channels])?;
            expect_bias(dims(1)[0])
        }
        DepthwiseConv2d => {
            expect_dim(1, 2, dims(0)[3])?;
            expect_bias(dims(1)[2].saturating_mul(dims(1)[3]))
        }
        MatMul => expect(1, &[dims(0)[0], dims(0)[2], dims(1)[2]]),
        Fft2d => expect(1, dims(0)).and_then(|()| powers_of_two(op)),
        Rfft2d => powers_of_two(op),
        Table => expect(1, &[if op.input(0).dtype == DType::I8 { 256 } else { 513 }]),
        Concat => {
            let Some(axis) = spec::axis(op) else { return Ok(()) };
            let mut wanted = dims(0).clone();
            (1..op.inputs.len()).try_for_each(|index| {
                wanted[axis] = dims(index).get(axis).copied().unwrap_or(1);
                expect(index, &wanted)
            })
        }
        Gather => expect_dim(1, 0, dims(0)[0]),
        Scatter => {
            expect_dim(1, 0, dims(0)[0])?;
            expect(2, &[dims(0)[0], dims(1)[1], dims(0)[2]])
        }
        Rescale => {
            let channels = match op.attr {
                Attr::Rescale { per_channel: true, .. } => dims(0).last().copied(),
                _ => Some(1),
            };
            channels.map_or(Ok(()), |count| expect(1, &[count]).and(expect(2, &[count])))
        }
        CondIf if op.input(0).element_count() != Some(1) => {
            Err(misfit(op, 0, format!("{} should have one element", Shown(dims(0)))))
        }
        _ => Ok(()),
    }
}

fn misfit(op: OpView<'_>, index: usize, label: String) -> Problem {
    let operands = spec::signature(op.kind).map_or(&[][..], |signature| signature.inputs);
    let name = operands.get(index).or(operands.last()).map_or("", |operand| operand.name);
    let message = format!("{} has `{name}` of the wrong shape", op.kind.spec_name());
    Problem::new(message).operand(index).label(label)
}

fn broadcast(op: OpView<'_>, operands: usize) -> Verdict {
    for index in 1..operands {
        let dims = &op.input(index).dims;
        for earlier in op.input_values().take(index).map(|value| &value.dims) {
            let fits = |(&a, &b): (&i32, &i32)| a == b || a == 1 || b == 1;
            if dims.len() != earlier.len() || !dims.iter().zip(earlier).all(fits) {
                let label = format!("{} does not broadcast with {}", Shown(dims), Shown(earlier));
                return Err(misfit(op, index, label));
            }
        }
    }
    Ok(())
}

fn powers_of_two(op: OpView<'_>) -> Verdict {
    match op.input(0).dims[1..].iter().find(|side| side.count_ones() != 1) {
        Some(side) => Err(misfit(op, 0, format!("{side} is not a power of two"))
            .help("pad the height and the width to powers of two")),
        None => Ok(()),
    }
}
