//! Where a kernel slides.

use super::prelude::*;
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
    pub(super) fn fit(
        self,
        graph: &mut Graph<'_>,
        image: &Operand,
    ) -> Result<(ValueId, [[i32; 2]; 2])> {
        let (mut size, mut pad) = (image.dims.clone(), [[0; 2]; 2]);
        for axis in 0..2 {
            let (_, [before, after]) = self.along(axis, size[axis + 1])?;
            size[axis + 1] += after.min(0);
            pad[axis] = [before, after.max(0)];
        }
        Ok((graph.sliced(image.value, &[0; 4], &size), pad))
    }
}
