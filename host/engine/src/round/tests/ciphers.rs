//! Reports under ChaCha20 and under AES.

use hushsum_core::mask::Cipher;
use hushsum_core::report::{Draft, Report as Streaming};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use super::*;
use crate::kernel::{Isa, Options};

/// Long enough for the kernels, and with a buffer, which is too short for them.
fn tensors(factor: i64) -> (Vec<f32>, Tensors) {
    let values = Vec::from_iter((0..5000).map(|i| (i * factor) as f32 / 65536.0));
    let tensors = [("a", Tensor::new(&[5000], &values)), ("b", Tensor::new(&[], &[factor]))];
    (values, tensors.map(|(name, tensor)| (name.into(), tensor.unwrap())).into())
}

fn fleet(self_scaling: bool) -> (Simulation, Round) {
    let (layout, plan) =
        (Layout::of(&tensors(1).1).unwrap(), Plan { self_scaling, ..Plan::new(1, 4) });
    let mut fleet = Simulation::new(layout, &plan, 3, Kernels::default()).unwrap();
    let round = fleet.open(MODEL, 0).unwrap();
    (fleet, round)
}

fn report(
    fleet: &Simulation,
    round: &Round,
    device: &Device,
    kernels: &Kernels,
) -> Result<Vec<u8>, Error> {
    let (tensors, nonces) = (tensors(1).1, &mut ChaCha8Rng::seed_from_u64(0));
    Ok(device.report(fleet.task(), round, &Update::new(MODEL, &tensors), kernels, nonces)?.bytes)
}

fn device(fleet: &Simulation) -> Device {
    Device::provision(&SecretKey::from_bytes([1; 32]), fleet.task()).unwrap()
}

#[test]
fn one_sum_holds_reports_of_both_ciphers() {
    let (mut fleet, _) = fleet(true);
    let devices = [Cipher::Aes, Cipher::ChaCha20, Cipher::Aes]
        .map(|it| fleet.enroll().unwrap().with_cipher(it));
    let round = fleet.open(MODEL, 0).unwrap();
    for (device, factor) in devices.iter().zip([1, 2, 6]) {
        fleet.send(device, &round, &Update::new(MODEL, &tensors(factor).1)).unwrap();
    }
    assert_eq!(fleet.close(&round).unwrap().mean().unwrap(), tensors(3).1);
}

#[test]
fn the_kernels_and_the_streaming_core_agree_under_each_cipher() {
    let (fleet, round) = fleet(true);
    for &cipher in Cipher::ALL {
        let (device, task, (values, tensors)) =
            (device(&fleet).with_cipher(cipher), fleet.task(), tensors(1));
        let (options, nonces) =
            (Update::new(MODEL, &tensors).options, &mut ChaCha8Rng::seed_from_u64(0));
        let draft = Draft::with_brief(
            device.credentials(),
            task.core(),
            task.layout().core(),
            (&round, round.brief()),
            options,
            nonces,
        );
        let mut streamed = Vec::new();
        let sink = &mut |bytes: &[u8]| streamed.extend_from_slice(bytes);
        let mut streaming = Streaming::begin(draft.unwrap().masked_with(cipher).unwrap(), sink);
        streaming.push(&values, sink).and_then(|()| streaming.push(&[1i64], sink)).unwrap();
        streaming.finish(&[], sink).unwrap();
        assert!(
            report(&fleet, &round, &device, fleet.kernels()).unwrap() == streamed,
            "{cipher:?}"
        );
    }
}

#[test]
fn a_pc_picks_the_faster_cipher_and_in_format_1_only_chacha20() {
    for (isa, self_scaling) in Isa::available().flat_map(|isa| [(isa, true), (isa, false)]) {
        let kernels = Kernels::new(Options { isa: Some(isa), ..Options::default() }).unwrap();
        let (fleet, round) = fleet(self_scaling);
        let picked = report(&fleet, &round, &device(&fleet), &kernels).unwrap();
        let expected = if self_scaling { kernels.faster_cipher() } else { Cipher::ChaCha20 };
        for &cipher in Cipher::ALL {
            match report(&fleet, &round, &device(&fleet).with_cipher(cipher), &kernels) {
                Ok(bytes) => assert_eq!(bytes == picked, cipher == expected, "{isa}"),
                Err(error) => assert!(
                    !self_scaling && matches!(error, Error::Protocol(hushsum_core::Error::Cipher))
                ),
            }
        }
    }
}
