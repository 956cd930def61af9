//! A convolution whose kernel is one row high treats each row alone, so a batch is only more rows.
//! Vela would make an operation for each image, and read the weights again for each.

use super::Rewrite;
use crate::edit::Build;
use crate::ir::ValueId;
use crate::optimize::draft::Draft;
use crate::optimize::layer::Layer;
use crate::optimize::trial;

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "stack-batch",
    summary: "batch of a convolution taken as rows",
    is_early: false,
    apply,
};

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    let Some(layer) = Layer::ending_in(draft, value) else { return false };
    let (rows, dims) = (layer.axes[0], draft.dims(layer.input));
    let is_flat = rows.kernel == 1 && rows.stride == 1 && !rows.is_padded();
    is_flat
        && dims[0] > 1
        && trial::attempt(draft, value, |draft| {
            let image = draft.reshaped(layer.input, &[1, dims[0] * dims[1], dims[2], dims[3]]);
            layer.rebuild(draft, [image, layer.weights], layer.is_depthwise, layer.how)
        })
}
