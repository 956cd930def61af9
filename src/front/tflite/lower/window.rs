//! Where a kernel slides.

use super::prelude::*;
use crate::ir::OpKind;
use crate::tflite::wire::Padding;

/// Height, then width.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub padding: Padding,
    pub kernel: [i32; 2],
    pub stride: [i32; 2],
    pub dilation: [i32; 2],
}

impl Window {
    /// How many places the kernel takes along `axis` of `size`, the padding before the first, and
    /// the padding after the last. The latter is negative if the kernel never reaches the end.
    pub(super) fn along(self, axis: usize, size: i32) -> Result<(i32, [i32; 2])> {
        let [size, kernel, stride, dilation] =
            [size, self.kernel[axis], self.stride[axis], self.dilation[axis]].map(i64::from);
        let reach = (kernel - 1) * dilation + 1;
        let is_sound = kernel.min(stride).min(dilation) > 0 && reach.max(stride) < 1 << 30;
        ensure!(is_sound, "a kernel of {kernel} has the stride {stride} and dilation {dilation}");
        let places = match self.padding {
            Padding::SAME => (size + stride - 1) / stride,
            Padding::VALID => (size + stride - reach) / stride,
            other => return Err(unsupported(format!("the padding {other:?}"))),
        };
        ensure!(places > 0, "a kernel of {reach} does not fit in {size}");
        let total = (places - 1) * stride + reach - size;
        let before = total.max(0) / 2;
        Ok((places as i32, [before as i32, (total - before) as i32]))
    }

    /// The part of `image` that is read, and its padding: in TOSA the stride divides evenly.
    /// `border` is padding that the image has besides the window's own.
    pub(super) fn fit(
        self,
        graph: &mut Graph<'_>,
        image: ValueId,
        mut border: [[i32; 2]; 2],
    ) -> Result<(ValueId, [[i32; 2]; 2])> {
        let mut size = graph.dims(image);
        for (axis, [before, after]) in border.iter_mut().enumerate() {
            let (_, own) = self.along(axis, size[axis + 1] + *before + *after)?;
            (*before, *after) = (*before + own[0], *after + own[1]);
            size[axis + 1] += (*after).min(0);
            *after = (*after).max(0);
        }
        Ok((graph.sliced(image, &[0; 4], &size), border))
    }

    /// The same for a convolution, which takes over a PAD of zeros that would cost a copy.
    pub(super) fn fit_through_pad(
        self,
        graph: &mut Graph<'_>,
        image: &Operand,
    ) -> Result<(ValueId, [[i32; 2]; 2])> {
        let pad = graph.scope.editor.made_by(image.value, OpKind::Pad);
        let of_zeros = pad.filter(|pad| pad.input(2).int(0) == Some(image.zero_point));
        let unpadded = of_zeros.and_then(|pad| {
            let amounts: Vec<i32> = pad.input(1).ints().map(|amount| amount as i32).collect();
            let &[[0, 0], rows, columns, [0, 0]] = amounts.as_chunks().0 else { return None };
            let fits =
                |axis: usize, [before, after]: [i32; 2]| before.max(after) < self.kernel[axis];
            (fits(0, rows) && fits(1, columns)).then_some((pad.inputs[0], [rows, columns]))
        });
        let (image, border) = unpadded.unwrap_or((image.value, [[0; 2]; 2]));
        self.fit(graph, image, border)
    }
}
