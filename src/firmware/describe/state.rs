//! Turns a pair of ports into a variable, which is read before every operator and written after.

use std::iter;

use super::StatePair;
use super::lookup::{self, Entry, Ports, Side};
use crate::firmware::Error;
use crate::ir::{Attr, Block, DType, Extras, HashSet, Model, Op, OpKind, Value};

/// The most that one variable may take.
const MAX_BYTES: u64 = 1 << 28;

/// Returns warnings.
pub(super) fn carry(
    model: &mut Model<'_>,
    ports: &Ports,
    pairs: &[StatePair],
) -> Result<Vec<String>, Error> {
    if pairs.is_empty() {
        return Ok(Vec::new());
    }
    let main = lookup::main(model)?;
    let block = &mut model[main];
    let mut names: HashSet<_> = block.values.iter().map(|value| value.name.to_string()).collect();
    let (mut reads, mut carried, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
    for pair in pairs {
        let output = ports.find_on(Some(Side::Output), &pair.output)?;
        let input = ports.find_on(Some(Side::Input), &pair.input)?;
        require_alike(block, output, input, pair)?;
        let table = conversion(block[output.value].dtype, output, input)
            .map_err(|cause| refusal(pair, &cause))?;
        block.inputs.retain(|&id| id != input.value);
        carried.push(output.value);

        // The variable takes the input's name, and the input becomes what was read from it.
        let Value { name, dtype, dims, .. } = block[input.value].clone();
        let mut variable = Value::tensor(name.clone(), dtype, &dims);
        variable.extras = Extras { variable: true, ..Extras::default() }.boxed();
        let start = input.meaning.zero_point.or(output.meaning.zero_point).unwrap_or(0);
        if start != 0 {
            let count = variable.element_count().unwrap_or(0) as usize;
            variable = variable.with_ints(iter::repeat_n(start.into(), count));
        }
        let variable = block.add_value(variable);
        let mut fresh = || {
            let mut numbered = (1..).map(|number| format!("{name}_{number}"));
            numbered.find(|new| names.insert(new.clone())).unwrap_or_default()
        };
        block[input.value].name = fresh().into();
        reads.push(Op::new(OpKind::Identity, Attr::Empty {}, &[variable], &[input.value]));
        let mut next = output.value;
        if let Some(entries) = table {
            let table = block.add_value(Value::tensor(fresh(), dtype, &[256]).with_ints(entries));
            next = block.add_value(Value::tensor(fresh(), dtype, &dims));
            block.add_op(Op::new(OpKind::Const, Attr::Empty {}, &[], &[table]));
            block.add_op(Op::new(OpKind::Table, Attr::Empty {}, &[output.value, table], &[next]));
        }
        block.add_op(Op::new(OpKind::Identity, Attr::Empty {}, &[next], &[variable]));
    }
    block.ops.splice(..0, reads);
    block.outputs.retain(|id| !carried.contains(id));
    if block.outputs.is_empty() {
        // A running sum, say, is its own result.
        block.outputs = carried.into_iter().take(1).collect();
        warnings.push("every output is state, so the first stays an output too".into());
    }
    Ok(warnings)
}

fn require_alike(
    block: &Block<'_>,
    output: &Entry,
    input: &Entry,
    pair: &StatePair,
) -> Result<(), Error> {
    let (new, old) = (&block[output.value], &block[input.value]);
    let cause = if !block.inputs.contains(&input.value) {
        "that input is state already".into()
    } else if (new.dtype, &new.dims) != (old.dtype, &old.dims) {
        format!(
            "one is {}{:?} and the other {}{:?}",
            new.dtype,
            &new.dims[..],
            old.dtype,
            &old.dims[..]
        )
    } else if old.byte_len().is_none_or(|bytes| bytes > MAX_BYTES) {
        "state needs a static shape, of at most 256 MiB".into()
    } else {
        return Ok(());
    };
    Err(refusal(pair, &cause))
}

fn refusal(StatePair { output, input }: &StatePair, cause: &str) -> Error {
    Error::Usage(format!("the output {output:?} cannot become the input {input:?}: {cause}"))
}

/// Where the two ports give their integers different meanings, the TABLE from one to the other.
/// It is TFLite's DEQUANTIZE followed by its QUANTIZE.
fn conversion(dtype: DType, output: &Entry, input: &Entry) -> Result<Option<Vec<i64>>, String> {
    let (new, old) = (&output.meaning, &input.meaning);
    let (zero_points, scales) = (new.zero_point.zip(old.zero_point), new.scale.zip(old.scale));
    let difference = match (zero_points, scales) {
        (Some((new, old)), _) if new != old => format!("their zero points are {new} and {old}"),
        (_, Some((new, old))) if new != old => format!("their scales are {new} and {old}"),
        (_, Some(_)) if new.unsigned != old.unsigned => "only one has a sign".into(),
        _ => return Ok(None),
    };
    if dtype != DType::I8 {
        return Err(format!(
            "{difference}, and only 8-bit state is converted; quantize the two alike"
        ));
    }
    let Some(((from_zero, to_zero), (from_scale, to_scale))) = zero_points.zip(scales) else {
        return Err(format!("{difference}; give both their scales, and the state is converted"));
    };
    let (least, most) = if old.unsigned { (0, 255) } else { (-128, 127) };
    let entry = |bits: i8| {
        let level = if new.unsigned { i32::from(bits as u8) } else { bits.into() };
        let steps = ((level - from_zero) as f32 * from_scale / to_scale).round() as i64;
        i64::from(steps.saturating_add(to_zero.into()).clamp(least, most) as i8)
    };
    Ok(Some((i8::MIN..=i8::MAX).map(entry).collect()))
}
