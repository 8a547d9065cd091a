//! Any bytes as an ONNX model. One that is accepted survives being saved, and its plan is the same for
//! those who lack its weights.

#![no_main]

use hushsum_engine::kernel::Kernels;
use hushsum_engine::onnx::{self, Error, Model, Plan, Settings};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(model) = Model::from_bytes(bytes.into()) else { return };
    let saved = Model::from_bytes(model.to_bytes()).unwrap();
    let public = Model::from_bytes(model.without_weights().to_bytes()).unwrap();
    assert!(saved.weights().eq(model.weights()) && public.weights().eq(model.weights()));

    let (Some(inputs), mut settings) = (model.sample_inputs(), Settings::new(2)) else { return };
    for owner in [None, Some(1)] {
        settings.owner = owner;
        if Plan::new(&model, &inputs, settings).is_err() {
            continue;
        }
        match onnx::in_memory(&saved, &inputs, settings, &Kernels::default()) {
            Err(Error::Refused { cause, .. }) => {
                assert!(!cause.contains("another model"), "{cause}")
            }
            Err(error @ (Error::Link { .. } | Error::Shares(_))) => panic!("{error}"),
            _ => (),
        }
    }
});
