//! How a filter or a pool moves along one axis.

use crate::onnx::call::{Call, size};
use crate::onnx::error::{Result, require};

#[derive(Clone, Copy)]
pub struct Window {
    /// The input's length.
    pub len: usize,
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
    /// Before and after the input.
    pub padding: [usize; 2],
    pub outputs: usize,
}

impl Window {
    /// One that moves in steps of 1, for as long as it fits.
    pub fn plain(len: usize, taps: usize, padding: usize) -> Self {
        Self {
            len,
            taps,
            stride: 1,
            dilation: 1,
            padding: [padding; 2],
            outputs: len + 2 * padding + 1 - taps,
        }
    }

    /// As the attributes give them, for each axis of an `input` after its batch and channels. Their
    /// `outputs` are not yet known.
    pub fn stated(call: &Call<'_, '_>, input: &[usize], taps: &[usize]) -> Result<Vec<Self>> {
        let rank = taps.len();
        require!(
            rank != 0 && input.len() == rank + 2,
            "a window of {taps:?} does not fit the input {input:?}"
        );
        require!(
            !taps.contains(&0) && !input[2..].contains(&0),
            "the window {taps:?} or the input {input:?} is empty"
        );
        let (strides, dilations) =
            (call.sizes("strides", rank, 1)?, call.sizes("dilations", rank, 1)?);
        let pads = if call.text("auto_pad") == Some("VALID") {
            vec![0; 2 * rank]
        } else {
            call.sizes("pads", 2 * rank, 0)?
        };
        let window = |axis: usize| {
            let (len, padding) = (input[2 + axis], [pads[axis], pads[rank + axis]]);
            let window = Self {
                len,
                taps: taps[axis],
                stride: strides[axis],
                dilation: dilations[axis],
                padding,
                outputs: 0,
            };
            size(window.reach() as i64).map(|_| window)
        };
        (0..rank).map(window).collect()
    }

    /// The same for a convolution or a pool, with any automatic padding and with their outputs.
    pub fn sliding(call: &Call<'_, '_>, input: &[usize], taps: &[usize]) -> Result<Vec<Self>> {
        let mut windows = Self::stated(call, input, taps)?;
        for window in &mut windows {
            let (Self { len, stride, .. }, reach) = (*window, window.reach());
            if let Some(side @ ("SAME_UPPER" | "SAME_LOWER")) = call.text("auto_pad") {
                let total = ((len.div_ceil(stride) - 1) * stride + reach).saturating_sub(len);
                let before = if side == "SAME_UPPER" { total / 2 } else { total.div_ceil(2) };
                window.padding = [before, total - before];
            }
            let ([before, after], rounds_up) = (window.padding, call.int("ceil_mode", 0) != 0);
            let room = before + len + after + if rounds_up { stride - 1 } else { 0 };
            require!(
                room >= reach,
                "a window of {taps:?} does not fit the input {input:?}, even with padding"
            );
            let last = (room - reach) / stride;
            // Rounding up adds no window that starts after the input.
            window.outputs =
                size((last + 1 - usize::from(rounds_up && last * stride >= before + len)) as i64)?;
        }
        Ok(windows)
    }

    pub fn reach(self) -> usize {
        (self.taps - 1) * self.dilation + 1
    }

    /// Where a tap lies in the padded input.
    pub fn padded_place(self, output: usize, tap: usize) -> usize {
        output * self.stride + tap * self.dilation
    }

    /// The same in the input itself; `None` in its padding.
    pub fn place(self, output: usize, tap: usize) -> Option<usize> {
        self.padded_place(output, tap)
            .checked_sub(self.padding[0])
            .filter(|&place| place < self.len)
    }
}
