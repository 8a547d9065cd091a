//! Any bytes as a patch, and the patches between any two models.

#![no_main]

use std::sync::LazyLock;

use arbitrary::Arbitrary;
use hushsum_core::patch::Patcher;
use hushsum_engine::round::{Layout, Plan, Task};
use hushsum_engine::tensor::{DType, Tensor, Tensors};
use hushsum_fuzz::Hosts;

/// With 66 values, each tensor has two groups.
const TYPES: [DType; 4] = [DType::F16, DType::BF16, DType::F32, DType::F64];
const MODEL_LEN: usize = 66 * 16;

#[derive(Arbitrary, Debug)]
struct Input<'a> {
    piece: u8,
    patch: &'a [u8],
    /// Each is repeated until it fills a model.
    models: [&'a [u8]; 2],
}

static TASK: LazyLock<Task> = LazyLock::new(|| {
    let zeros = |dtype| (format!("{dtype}"), Tensor::from_f64(dtype, &[2, 33], [0.0; 66]).unwrap());
    let layout = Layout::of(&Tensors::from(TYPES.map(zeros))).unwrap();
    Hosts::default().task(layout, &Plan { self_scaling: true, ..Plan::new(1, 1) })
});

fn apply(patch: &[u8], piece: usize, held: &[u8], is_difference: bool) -> Option<Vec<u8>> {
    let mut model = held.to_vec();
    let mut patcher = Patcher::new(&mut model, is_difference);
    patch
        .chunks(piece)
        .try_for_each(|bytes| patcher.push(bytes))
        .and_then(|()| patcher.finish())
        .ok()?;
    Some(model)
}

libfuzzer_sys::fuzz_target!(|input: Input<'_>| {
    let Input { patch, models: [held, _], .. } = input;
    let piece = usize::from(input.piece) + 1;
    assert_eq!(apply(patch, piece, held, true), apply(patch, usize::MAX, held, true));
    assert_eq!(apply(patch, piece, held, false), apply(patch, piece, &vec![0; held.len()], true));

    let [earlier, exact] = input
        .models
        .map(|bytes| Vec::from_iter(bytes.iter().chain(&[0]).copied().cycle().take(MODEL_LEN)));
    let published = TASK.publish(&TASK.layout().unpack(&exact).unwrap(), 4, &earlier).unwrap();
    let whole_len = published.patches().unwrap().whole.len as usize;
    let bytes = published.into_bytes();
    let (model, (whole, difference)) =
        (&bytes[..MODEL_LEN], bytes[MODEL_LEN..].split_at(whole_len));
    assert_eq!(apply(whole, piece, &earlier, false).as_deref(), Some(model));
    assert_eq!(apply(difference, piece, &earlier, true).as_deref(), Some(model));
});
