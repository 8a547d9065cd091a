//! The network of `network.c`.

use crate::layout::*;

const FEATURES: usize = MODEL_HIDDEN_WEIGHT_LEN / HIDDEN;
const HIDDEN: usize = MODEL_HIDDEN_BIAS_LEN;
const SPEAKERS: usize = MODEL_OUTPUT_BIAS_LEN;

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Network {
    hidden_bias: [f32; HIDDEN],
    hidden_weight: [[f32; FEATURES]; HIDDEN],
    output_bias: [f32; SPEAKERS],
    output_weight: [[f32; HIDDEN]; SPEAKERS],
}

impl Network {
    pub fn tensors(&mut self) -> [(&'static str, &mut [f32]); 4] {
        [
            (MODEL_HIDDEN_WEIGHT_NAME, self.hidden_weight.as_flattened_mut()),
            (MODEL_HIDDEN_BIAS_NAME, &mut self.hidden_bias),
            (MODEL_OUTPUT_WEIGHT_NAME, self.output_weight.as_flattened_mut()),
            (MODEL_OUTPUT_BIAS_NAME, &mut self.output_bias),
        ]
    }

    /// One pass of stochastic gradient descent. Returns the mean loss along the way.
    pub fn train(&mut self, recordings: &[[u8; FEATURES + 1]], rate: f32) -> f32 {
        recordings.iter().map(|recording| self.learn(recording, rate)).sum::<f32>()
            / recordings.len() as f32
    }

    fn learn(&mut self, [features @ .., speaker]: &[u8; FEATURES + 1], rate: f32) -> f32 {
        let (features, speaker) =
            (features.map(|step| f32::from(step as i8) / 32.0), usize::from(*speaker));
        let hidden = layer(&self.hidden_weight, &self.hidden_bias, &features).map(|x| x.max(0.0));
        let scores = layer(&self.output_weight, &self.output_bias, &hidden);
        let top = scores.into_iter().fold(f32::MIN, f32::max);
        let shares = scores.map(|score| libm::expf(score - top));
        let total: f32 = shares.iter().sum();

        let slope: [f32; SPEAKERS] =
            core::array::from_fn(|at| shares[at] / total - f32::from(at == speaker));
        let back = |at: usize| {
            slope.iter().zip(&self.output_weight).map(|(slope, row)| slope * row[at]).sum()
        };
        let hidden_slope = core::array::from_fn(|at| if hidden[at] > 0.0 { back(at) } else { 0.0 });
        descend(&mut self.output_weight, &mut self.output_bias, slope.map(|x| rate * x), &hidden);
        descend(
            &mut self.hidden_weight,
            &mut self.hidden_bias,
            hidden_slope.map(|x| rate * x),
            &features,
        );
        libm::logf(total) + top - scores[speaker]
    }
}

fn layer<const IN: usize, const OUT: usize>(
    weight: &[[f32; IN]; OUT],
    bias: &[f32; OUT],
    input: &[f32; IN],
) -> [f32; OUT] {
    core::array::from_fn(|at| {
        weight[at].iter().zip(input).fold(bias[at], |sum, (w, x)| sum + w * x)
    })
}

fn descend<const IN: usize, const OUT: usize>(
    weight: &mut [[f32; IN]; OUT],
    bias: &mut [f32; OUT],
    steps: [f32; OUT],
    input: &[f32; IN],
) {
    for ((row, bias), step) in weight.iter_mut().zip(bias).zip(steps) {
        *bias -= step;
        row.iter_mut().zip(input).for_each(|(w, x)| *w -= step * x);
    }
}
