//! Compact reports, from firmware and from each instruction set.

use hushsum_core::report::{Draft, Report as Streaming};
use hushsum_core::task::Scales;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::kernel::{Isa, Options};

/// Trained tensors around a buffer, of lengths that end anywhere in a byte, a block and a segment.
fn tensors(rng: &mut ChaCha8Rng, longest: usize, has_buffer: bool) -> Tensors {
    let names = ["a", "b", if has_buffer { "c.running_var" } else { "c" }, "d", "e"];
    let lens =
        [rng.random_range(1..longest), 0, 3, rng.random_range(0..40), rng.random_range(0..longest)];
    let tensor = |(name, len): (&str, usize)| {
        let values = Vec::from_iter((0..len).map(|_| rng.random_range(-0.01..0.01f32)));
        (name.into(), Tensor::new(&[len], &values).unwrap())
    };
    names.into_iter().zip(lens).map(tensor).collect()
}

fn streamed(
    device: &Device,
    task: &Task,
    round: &Round,
    update: &Update<'_>,
    rng: &mut ChaCha8Rng,
) -> Vec<u8> {
    let (asked, nonces, mut bytes) =
        ((&**round, round.brief()), &mut ChaCha8Rng::seed_from_u64(0), Vec::new());
    let draft = Draft::with_brief(
        device.credentials(),
        task.core(),
        task.layout().core(),
        asked,
        update.options,
        nonces,
    );
    let sink = &mut |more: &[u8]| bytes.extend_from_slice(more);
    let mut report = Streaming::begin(draft.unwrap(), sink);
    let values = Vec::from_iter(update.tensors.values().flat_map(Tensor::values).map(|x| x as f32));
    report.measure(&values).unwrap();
    values
        .chunks(rng.random_range(1..300))
        .try_for_each(|values| report.push(values, sink))
        .unwrap();
    report.finish(update.metrics, sink).unwrap();
    bytes
}

#[test]
fn every_width_gives_the_same_report_everywhere_and_a_sum_within_half_a_step_each() {
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
    let plain = Plan { metrics: vec![("loss".into(), 1.0)], ..Plan::new(2, 2) };
    let plans = [
        Plan { self_scaling: true, max_weight: Some(u32::MAX), ..plain.clone() },
        Plan { self_scaling: true, clip: Some(0.01), ..plain.clone() },
        Plan { norm_bound: Some(10.0), unchecked: true, ..plain },
    ];
    let mut count = 0;
    for (bits, plan) in (4..32).flat_map(|bits| plans.iter().map(move |plan| (bits, plan))) {
        let longest = if bits % 4 == 0 { 70_000 } else { 200 };
        let update = tensors(rng, longest, plan.self_scaling);
        let mut plan = Plan { bits, ..plan.clone() };
        plan.peaks.observe(&update).unwrap();
        for isa in Isa::available() {
            let kernels = Kernels::new(Options { isa: Some(isa), ..Options::default() }).unwrap();
            let mut fleet = match Simulation::new(Layout::of(&update).unwrap(), &plan, 2, kernels) {
                Err(Error::TooFewBits { .. })
                    if bits < 16 && plan.scales() != Some(Scales::Following) =>
                {
                    break;
                }
                fleet => fleet.unwrap(),
            };
            let devices = [(); 2].map(|()| {
                fleet.enroll().unwrap().with_cipher(hushsum_core::mask::Cipher::ChaCha20)
            });
            let mut sent = Update { metrics: &[("loss", 0.5)], ..Update::new(MODEL, &update) };
            sent.options.segment_size = 64 * rng.random_range(1..40);
            let sum = fleet.ask(fleet.training().clone(), MODEL, |fleet, round| {
                for device in &devices {
                    let report = device.report(
                        fleet.task(),
                        round,
                        &sent,
                        fleet.kernels(),
                        &mut ChaCha8Rng::seed_from_u64(0),
                    )?;
                    assert!(
                        report.bytes == streamed(device, fleet.task(), round, &sent, rng),
                        "{bits} bits on {isa}"
                    );
                    assert_eq!(fleet.upload(report.bytes)?, Reply::Stored);
                }
                Ok::<_, Error>(())
            });
            let sum = sum.unwrap();
            assert_eq!(sum.metric("loss"), Some(1.0));
            for ((name, found), unit) in
                sum.sum().unwrap().iter().zip(fleet.task().units_in(sum.round()).unwrap())
            {
                let step = if name.ends_with("var") { 0.0 } else { f64::from(1u32 << (32 - bits)) };
                let is_near = |(found, own): (f64, f64)| {
                    (found - 2.0 * own).abs() <= (step + 1.0) * unit + 2e-9
                };
                assert!(
                    found.values().zip(update[name].values()).all(is_near),
                    "{name}: {bits} bits on {isa}"
                );
            }
            count += 1;
        }
    }
    assert!(count >= 66 * Isa::available().count());
}
