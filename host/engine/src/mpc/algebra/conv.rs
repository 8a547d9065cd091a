//! Two-dimensional convolution, as matrix products with the image's patches.

use ndarray::{ArrayView2, ArrayViewD, ArrayViewMut2, ArrayViewMutD, Axis, s};
use serde::{Deserialize, Serialize};

use super::{CHECKED, Multiplier, Total, view};
use crate::kernel::{SecretVec, SecretWords};
use crate::mpc::Error;
use crate::mpc::error::ensure_shape;

/// Patches repeat each pixel many times, so only about this many words of them exist at once.
const PATCH_WORDS: usize = 1 << 19;

/// With fewer patches in a product, packing the filters would outweigh it. With fewer
/// filters than this there is less to pack, and the patches need be no larger than they are.
const MIN_PATCHES: usize = 64;

/// Long patches are cut into bands of about so many taps.
const BAND_TAPS: usize = 2048;

/// The settings of a convolution, as in PyTorch and ONNX. Pairs are height and width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conv2d {
    /// The step from one output to the next.
    pub stride: [usize; 2],
    /// Zeros at the top, left, bottom and right.
    pub padding: [usize; 4],
    /// The step from one tap of the filter to the next.
    pub dilation: [usize; 2],
    /// The channels fall into this many groups, which do not mix.
    pub groups: usize,
}

impl Default for Conv2d {
    fn default() -> Self {
        Self { stride: [1; 2], padding: [0; 4], dilation: [1; 2], groups: 1 }
    }
}

impl Conv2d {
    pub(crate) fn shape(&self, images: &[usize], filters: &[usize]) -> Result<[usize; 4], Error> {
        let Self { stride, padding, dilation, groups } = *self;
        let (&[batch, channels, _, _], &[outputs, inputs, _, _]) = (images, filters) else {
            return Err(Error::Shape(format!(
                "a convolution takes [batch, channels, height, width] and \
                 [outputs, channels in a group, height, width], not {images:?} and {filters:?}"
            )));
        };
        let within = |least, sizes: &[usize]| sizes.iter().all(|n| (least..1 << 30).contains(n));
        ensure_shape!(
            within(1, &[stride, dilation, [groups; 2]].concat()) && within(0, &padding),
            "stride, dilation and groups must be at least 1, and like padding under 2^30"
        );
        ensure_shape!(
            inputs.checked_mul(groups) == Some(channels) && outputs.is_multiple_of(groups),
            "the filters {filters:?}, with groups = {groups}, do not fit {channels} channels"
        );
        let mut shape = [batch, outputs, 0, 0];
        for axis in 0..2 {
            let padded = images[2 + axis].saturating_add(padding[axis] + padding[2 + axis]);
            let reach = filters[2 + axis].saturating_sub(1).saturating_mul(dilation[axis]);
            ensure_shape!(
                filters[2 + axis] > 0 && reach < padded,
                "the filters {filters:?} do not fit in the images {images:?}, even with padding"
            );
            shape[2 + axis] = (padded - reach - 1) / stride[axis] + 1;
        }
        Ok(shape)
    }

    pub(super) fn add<T: Total>(
        &self,
        multiplier: Multiplier<'_>,
        images: ArrayViewD<'_, u64>,
        filters: ArrayViewD<'_, u64>,
        sum: ArrayViewMutD<'_, T>,
    ) -> Result<(), Error> {
        let plane = |shape: &[usize]| [shape[2], shape[3]];
        let (image, filter, output) =
            (plane(images.shape()), plane(filters.shape()), plane(sum.shape()));
        let (batch, inputs) = (images.len_of(Axis(0)), filters.len_of(Axis(1)));
        let outputs = filters.len_of(Axis(0)) / self.groups;
        let (taps, pixels) = (inputs * filter[0] * filter[1], output[0] * output[1]);
        if pixels < MIN_PATCHES
            && pixels < filter[0] * filter[1]
            && batch * pixels >= MIN_PATCHES.min(outputs)
        {
            return self.add_by_rows(multiplier, images, filters, sum);
        }

        let images = images.to_slice().expect(CHECKED).chunks_exact(inputs * image[0] * image[1]);
        let filters = filters.into_shape_with_order((self.groups, outputs, taps)).expect(CHECKED);
        let mut sums =
            sum.into_shape_with_order((batch * self.groups, outputs, pixels)).expect(CHECKED);
        let band = (PATCH_WORDS / taps).max(MIN_PATCHES.min(outputs)).min(pixels);
        let mut scratch = SecretWords::zeros(taps * band);

        for (index, (channels, mut sum)) in images.zip(sums.outer_iter_mut()).enumerate() {
            for first in (0..pixels).step_by(band) {
                let count = band.min(pixels - first);
                let patches = &mut scratch[..taps * count];
                for (tap, row) in patches.chunks_exact_mut(count).enumerate() {
                    let channel = &channels[tap / (filter[0] * filter[1]) * image[0] * image[1]..];
                    let tap = [tap / filter[1] % filter[0], tap % filter[1]];
                    self.gather(channel, image, tap, output[1], first, row);
                }
                T::add_matmul(
                    multiplier,
                    filters.index_axis(Axis(0), index % self.groups),
                    ArrayView2::from_shape((taps, count), patches).expect(CHECKED),
                    sum.slice_mut(s![.., first..first + count]),
                )?;
            }
        }
        Ok(())
    }

    /// The same for a filter that leaves few outputs, as in the gradient of a convolution's weights. Each output's
    /// patch is then a long row, and all images share one product.
    fn add_by_rows<T: Total>(
        &self,
        multiplier: Multiplier<'_>,
        images: ArrayViewD<'_, u64>,
        filters: ArrayViewD<'_, u64>,
        mut sum: ArrayViewMutD<'_, T>,
    ) -> Result<(), Error> {
        let plane = |shape: &[usize]| [shape[2], shape[3]];
        let (image, filter, output) =
            (plane(images.shape()), plane(filters.shape()), plane(sum.shape()));
        let (batch, inputs) = (images.len_of(Axis(0)), filters.len_of(Axis(1)));
        let (outputs, pixels) = (filters.len_of(Axis(0)) / self.groups, output[0] * output[1]);
        let (area, images) = (filter[0] * filter[1], images.to_slice().expect(CHECKED));
        let filters =
            filters.into_shape_with_order((self.groups, outputs, inputs * area)).expect(CHECKED);
        // Taps and outputs change places.
        let turned = Self { stride: self.dilation, dilation: self.stride, ..*self };
        let band = (BAND_TAPS / area).clamp(1, inputs);
        let stack = (PATCH_WORDS / (band * area * pixels)).clamp(1, batch);
        let (mut patches, mut columns) = (
            SecretWords::zeros(stack * pixels * band * area),
            SecretWords::zeros(band * area * outputs),
        );

        for (group, filters) in filters.outer_iter().enumerate() {
            let mut totals = SecretVec::<T>::zeros(batch * pixels * outputs);
            for first in (0..inputs).step_by(band) {
                let taps = band.min(inputs - first) * area;
                let mut columns =
                    ArrayViewMut2::from_shape((taps, outputs), &mut columns[..]).expect(CHECKED);
                columns.assign(&filters.slice(s![.., first * area..first * area + taps]).t());
                for (start, totals) in
                    (0..).step_by(stack).zip(totals.chunks_mut(stack * pixels * outputs))
                {
                    let rows = totals.len() / outputs;
                    for (row, patch) in patches.chunks_exact_mut(taps).take(rows).enumerate() {
                        let (channel, pixel) =
                            (((start + row / pixels) * self.groups + group) * inputs, row % pixels);
                        for (channel, part) in (channel + first..).zip(patch.chunks_exact_mut(area))
                        {
                            let (channel, at) = (
                                &images[channel * image[0] * image[1]..],
                                [pixel / output[1], pixel % output[1]],
                            );
                            turned.gather(channel, image, at, filter[1], 0, part);
                        }
                    }
                    let patches =
                        ArrayView2::from_shape((rows, taps), &patches[..]).expect(CHECKED);
                    let totals = ArrayViewMut2::from_shape((rows, outputs), totals).expect(CHECKED);
                    T::add_matmul(multiplier, patches, columns.view(), totals)?;
                }
            }
            let totals = view(&[batch, output[0], output[1], outputs], &totals)
                .permuted_axes(&[0, 3, 1, 2][..]);
            let mut own =
                sum.slice_axis_mut(Axis(1), (group * outputs..(group + 1) * outputs).into());
            own.zip_mut_with(&totals, |sum, &total| *sum = sum.added(total));
        }
        Ok(())
    }

    /// Fills `row` with what one tap of the filter sees, from output pixel `first` on.
    fn gather(
        &self,
        channel: &[u64],
        [height, width]: [usize; 2],
        tap: [usize; 2],
        output_width: usize,
        first: usize,
        mut row: &mut [u64],
    ) {
        // A place in the padding before the image wraps around, to beyond its end.
        let place = |axis: usize, output: usize| {
            (output * self.stride[axis] + tap[axis] * self.dilation[axis])
                .wrapping_sub(self.padding[axis])
        };
        let (mut y, mut x) = (first / output_width, first % output_width);
        while !row.is_empty() {
            let (run, source);
            (run, row) = row.split_at_mut(row.len().min(output_width - x));
            source =
                if place(0, y) < height { &channel[place(0, y) * width..][..width] } else { &[] };
            for (word, x) in run.iter_mut().zip(x..) {
                *word = source.get(place(1, x)).copied().unwrap_or(0);
            }
            (y, x) = (y + 1, 0);
        }
    }
}
