//! The gradients of a product, which are products of the same kind.

use super::Shared;
use super::gradient::broadcast_axes;
use crate::mpc::algebra::{Product, ProductKind};
use crate::mpc::{Conv2d, Error};

impl Shared<'_> {
    /// Puts on the tape that it is the product of `x` and `y`.
    pub(super) fn as_product_of(self, x: Self, kind: ProductKind, y: Self) -> Self {
        match kind {
            ProductKind::Elementwise if x.node == y.node => {
                self.flowing_to(x, [x], |gradient, [x]| (gradient * x)? * 2)
            }
            ProductKind::Elementwise => {
                self.flowing_to(x, [x, y], of_factor).flowing_to(y, [y, x], of_factor)
            }
            ProductKind::Matrix => {
                self.flowing_to(x, [x, y], of_left).flowing_to(y, [x, y], of_right)
            }
            ProductKind::Convolution(conv) => self
                .flowing_to(x, [x, y], move |gradient, [x, y]| {
                    of_images(gradient, &x.shape(), y, conv)
                })
                .flowing_to(y, [x, y], move |gradient, [x, y]| {
                    of_filters(gradient, x, &y.shape(), conv)
                }),
        }
    }
}

fn of_factor<'p>(gradient: Shared<'p>, [own, other]: [Shared<'p>; 2]) -> Result<Shared<'p>, Error> {
    let axes = broadcast_axes(&own.shape(), &gradient.shape());
    if axes.is_empty() || other.is_public() || gradient.is_public() {
        return gradient * other;
    }
    // Added up while they are wide, the terms need no rounding and no check.
    let bits = own.program.frac_bits.wrapping_add_signed(other.finer);
    gradient.wide_dot("a gradient", other, &axes)?.rescaled(bits)?.confined().reshape(&own.shape())
}

/// With any axis that was dropped for a vector.
fn as_matrices<'p>(gradient: Shared<'p>, [x, y]: [Shared<'p>; 2]) -> Result<Shared<'p>, Error> {
    gradient.reshape(&Product { kind: ProductKind::Matrix, x: x.shape(), y: y.shape() }.shape()?)
}

fn of_left<'p>(gradient: Shared<'p>, [x, y]: [Shared<'p>; 2]) -> Result<Shared<'p>, Error> {
    as_matrices(gradient, [x, y])?.matmul(y.transpose()?)
}

fn of_right<'p>(gradient: Shared<'p>, [x, y]: [Shared<'p>; 2]) -> Result<Shared<'p>, Error> {
    let gradient = as_matrices(gradient, [x, y])?;
    let &[inner, columns] = &y.shape()[..] else { return x.transpose()?.matmul(gradient) };
    // Against a single matrix, the whole batch is one tall one.
    let rows = x.shape().iter().rev().skip(1).product();
    x.reshape(&[rows, inner])?.transpose()?.matmul(gradient.reshape(&[rows, columns])?)
}

/// A transposed convolution. The pixels at one place modulo the stride depend on only some taps, so each such
/// phase is a channel of an ordinary convolution, and the phases are then interleaved.
fn of_images<'p>(
    gradient: Shared<'p>,
    images: &[usize],
    filters: Shared<'p>,
    conv: Conv2d,
) -> Result<Shared<'p>, Error> {
    let (shape, Conv2d { stride, padding, dilation, groups }) = (filters.shape(), conv);
    let reach = [0, 1].map(|axis| (shape[2 + axis] - 1) * dilation[axis] + 1);
    // Without a stride, a dilation stays as it is.
    let spacing = [0, 1].map(|axis| if stride[axis] == 1 { dilation[axis] } else { 1 });
    let taps = [0, 1].map(|axis| reach[axis].div_ceil(stride[axis] * spacing[axis]));
    let mut filters = filters;
    for axis in 0..2 {
        let source = |i: usize| {
            let offset =
                i / taps[axis] + (taps[axis] - 1 - i % taps[axis]) * stride[axis] * spacing[axis];
            (offset.is_multiple_of(dilation[axis]) && offset < reach[axis])
                .then_some(offset / dilation[axis])
        };
        filters = filters.take(2 + axis, (0..stride[axis] * taps[axis]).map(source).collect())?;
    }
    let (outputs, inputs) = (shape[0] / groups, shape[1]);
    let filters = filters
        .reshape(&[groups, outputs, inputs, stride[0], taps[0], stride[1], taps[1]])?
        .permute(&[0, 2, 3, 5, 1, 4, 6])?
        .reshape(&[images[1] * stride[0] * stride[1], outputs, taps[0], taps[1]])?;

    // Whole rows of phases that lie in the padding are never computed.
    let spans = [0, 1].map(|axis| (taps[axis] - 1) * spacing[axis]);
    let skipped = [0, 1, 2, 3].map(|side| (padding[side] / stride[side % 2]).min(spans[side % 2]));
    let skipped =
        [0, 1, 2, 3].map(|side| if side < 2 || stride[side % 2] == 1 { skipped[side] } else { 0 });
    let borders = [0, 1, 2, 3].map(|side| spans[side % 2] - skipped[side]);
    let phases = gradient
        .conv2d(filters, Conv2d { stride: [1; 2], padding: borders, dilation: spacing, groups })?;
    let [height, width] = [2, 3].map(|axis| phases.shape()[axis]);
    let mut pixels = phases;
    if stride != [1; 2] {
        pixels = phases
            .reshape(&[images[0], images[1], stride[0], stride[1], height, width])?
            .permute(&[0, 1, 4, 2, 5, 3])?
            .reshape(&[images[0], images[1], height * stride[0], width * stride[1]])?;
    }
    (0..2).try_fold(pixels, |pixels, axis| {
        pixels.cropped(2 + axis, padding[axis] - skipped[axis] * stride[axis], images[2 + axis])
    })
}

/// The gradient slides over the images as a filter, with batch and channels exchanged.
fn of_filters<'p>(
    gradient: Shared<'p>,
    images: Shared<'p>,
    filters: &[usize],
    conv: Conv2d,
) -> Result<Shared<'p>, Error> {
    let (shape, groups) = (images.shape(), conv.groups);
    let images = images
        .reshape(&[shape[0], groups, filters[1], shape[2] * shape[3]])?
        .permute(&[2, 1, 0, 3])?
        .reshape(&[filters[1], groups * shape[0], shape[2], shape[3]])?;
    let turned = Conv2d { stride: conv.dilation, dilation: conv.stride, ..conv };
    let sums = images.conv2d(gradient.permute(&[1, 0, 2, 3])?, turned)?;
    sums.cropped(2, 0, filters[2])?.cropped(3, 0, filters[3])?.permute(&[1, 0, 2, 3])
}

impl Shared<'_> {
    /// `len` places from `start` on, with zeros beyond its end.
    fn cropped(self, axis: usize, start: usize, len: usize) -> Result<Self, Error> {
        match self.shape()[axis] {
            whole if (start, len) == (0, whole) => Ok(self),
            whole => self.take(
                axis,
                (start..start + len).map(|place| (place < whole).then_some(place)).collect(),
            ),
        }
    }
}
