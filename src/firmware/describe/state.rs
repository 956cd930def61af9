//! Turns a pair of ports into a variable, which is read before every operator and written after.

use std::iter;

use super::StatePair;
use super::lookup::{self, Entry, Ports, Side};
use crate::firmware::Error;
use crate::ir::{Attr, Block, Extras, HashSet, Model, Op, OpKind, Value};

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
    // Vela's own reading of that file would have the old ports.
    model.import.tflite = None;
    let main = lookup::main(model)?;
    let block = &mut model[main];
    let mut names: HashSet<_> = block.values.iter().map(|value| value.name.to_string()).collect();
    let (mut reads, mut carried, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
    for pair in pairs {
        let output = ports.find_on(Some(Side::Output), &pair.output)?;
        let input = ports.find_on(Some(Side::Input), &pair.input)?;
        require_alike(block, output, input, pair)?;
        warnings.extend(disagreement(output, input, pair));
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
        let fresh =
            (1..).map(|number| format!("{name}_{number}")).find(|new| names.insert(new.clone()));
        block[input.value].name = fresh.unwrap_or_default().into();
        reads.push(Op::new(OpKind::Identity, Attr::Empty {}, &[variable], &[input.value]));
        block.add_op(Op::new(OpKind::Identity, Attr::Empty {}, &[output.value], &[variable]));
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
    let StatePair { output, input } = pair;
    Err(Error::Usage(format!("the output {output:?} cannot become the input {input:?}: {cause}")))
}

fn disagreement(output: &Entry, input: &Entry, pair: &StatePair) -> Option<String> {
    let (new, old) = (&output.meaning, &input.meaning);
    let (what, new, old) = match (new.zero_point.zip(old.zero_point), new.scale.zip(old.scale)) {
        (Some((new, old)), _) if new != old => ("zero point", new.to_string(), old.to_string()),
        (_, Some((new, old))) if new != old => ("scale", new.to_string(), old.to_string()),
        _ => return None,
    };
    let StatePair { output, input } = pair;
    Some(format!(
        "the output {output:?} has the {what} {new} and the input {input:?} has {old}, so the \
         state changes its meaning from one run to the next; quantize the two alike"
    ))
}
