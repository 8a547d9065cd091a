//! Rounds of format 2, whole or compact, under both ciphers, with any values and weights, and any bytes in place of the round.
//!
//! Firmware and a PC must send the same bytes. A sum that is released must be the plain one, but for rounding.

#![no_main]

use std::sync::LazyLock;

use arbitrary::Arbitrary;
use hushsum_core::keys::SecretKey;
use hushsum_core::mask::Cipher;
use hushsum_core::report::{Draft, Report};
use hushsum_engine::round::{Device, Digest, Error, Layout, Plan, Ring, Round, Task, Update};
use hushsum_engine::tensor::{Tensor, Tensors};
use hushsum_fuzz::{Damage, Hosts};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

const MODEL: Digest = Digest([1; 32]);

#[derive(Arbitrary, Debug)]
struct Input {
    is_wide: bool,
    damage: Damage,
    answers: [Answer; 2],
    /// In the narrow ring, how many bits a report leaves out.
    dropped: u8,
}

#[derive(Arbitrary, Debug)]
struct Answer {
    weight: u32,
    trained: [f32; 3],
    count: i32,
    variance: [f32; 2],
    loss: f32,
}

impl Answer {
    fn tensors(&self) -> Tensors {
        let tensors = [
            ("a", Tensor::new(&[3], &self.trained)),
            ("b", Tensor::new(&[], &[i64::from(self.count)])),
            ("c.running_var", Tensor::new(&[2], &self.variance)),
        ];
        tensors.map(|(name, tensor)| (name.into(), tensor.unwrap())).into()
    }
}

struct Fixture {
    hosts: Hosts,
    /// In the wide ring, and then at each width from 32 bits down.
    tasks: Vec<Task>,
    devices: [(SecretKey, (Device, Cipher)); 2],
}

static FIXTURE: LazyLock<Fixture> = LazyLock::new(|| {
    let hosts = Hosts::default();
    let zeros = Answer { weight: 1, trained: [0.0; 3], count: 0, variance: [0.0; 2], loss: 0.0 };
    let widths = [(Ring::Z64, 32)].into_iter().chain((4..=32).rev().map(|bits| (Ring::Z32, bits)));
    let tasks = Vec::from_iter(widths.map(|(ring, bits)| {
        let (max_weight, metrics) = (Some(u32::MAX), vec![("loss".into(), 1.0)]);
        let plan = Plan { self_scaling: true, ring, bits, max_weight, metrics, ..Plan::new(2, 2) };
        hosts.task(Layout::of(&zeros.tensors()).unwrap(), &plan)
    }));
    let devices = [(1, Cipher::Aes), (2, Cipher::ChaCha20)].map(|(byte, cipher)| {
        let key = SecretKey::from_bytes([byte; 32]);
        let device = Device::new(key.credentials(&hosts.public()).unwrap());
        (key, (device.with_cipher(cipher), cipher))
    });
    Fixture { hosts, tasks, devices }
});

/// The report, if both ways make one.
fn report(
    task: &Task,
    round: &Round,
    (device, cipher): &(Device, Cipher),
    answer: &Answer,
) -> Option<Vec<u8>> {
    let (tensors, metrics, nonces) =
        (answer.tensors(), &[("loss", answer.loss)], || ChaCha8Rng::seed_from_u64(0));
    let update = Update { metrics, ..Update::new(MODEL, &tensors).weighted(answer.weight) };
    let on_a_pc = device.report(task, round, &update, &Default::default(), &mut nonces());
    let mut bytes = Vec::new();
    let mut stream = || {
        let (asked, layout) = ((&**round, round.brief()), task.layout().core());
        let draft = Draft::with_brief(
            device.credentials(),
            task.core(),
            layout,
            asked,
            update.options,
            &mut nonces(),
        )?
        .masked_with(*cipher)?;
        let sink = &mut |more: &[u8]| bytes.extend_from_slice(more);
        let mut report = Report::begin(draft, sink);
        report.push(&answer.trained, sink)?;
        report.push(&[i64::from(answer.count)], sink)?;
        report.push(&answer.variance, sink)?;
        report.finish(metrics, sink)
    };
    let streamed = stream().map(|()| bytes);
    match on_a_pc {
        Ok(report) if round.kind() == hushsum_engine::round::Kind::Train => {
            assert_eq!(streamed.as_ref(), Ok(&report.bytes));
            Some(report.bytes)
        }
        // Only a host knows which tensors are integers, and must not be scaled.
        _ => {
            assert!(streamed.is_err() || task.check_round(round).is_err());
            None
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let task = &FIXTURE.tasks[if input.is_wide { 0 } else { 1 + usize::from(input.dropped % 29) }];
    let mut fleet = FIXTURE.hosts.serve(task);
    FIXTURE.devices.iter().for_each(|(key, _)| fleet.enroll_key(&key.public()).unwrap());
    let damaged = input.damage.to(fleet.training().round(1, MODEL, 0, &[]).unwrap().bytes());
    if let Ok(round) = Round::parse(damaged) {
        report(task, &round, &FIXTURE.devices[0].1, &input.answers[0]);
    }

    let sum = fleet.ask(fleet.training().clone(), MODEL, |fleet, round| {
        for ((_, device), answer) in FIXTURE.devices.iter().zip(&input.answers) {
            fleet.upload(report(task, round, device, answer).ok_or(Error::ZeroWeight)?)?;
        }
        Ok(())
    });
    let sum = match sum {
        Err(Error::ZeroWeight | Error::IntegerOverflow(_)) => return,
        sum => sum.unwrap(),
    };
    let weights = input.answers.each_ref().map(|answer| f64::from(answer.weight));
    let (total, updates) = (weights[0] + weights[1], input.answers.each_ref().map(Answer::tensors));
    for (name, mean) in sum.mean().unwrap() {
        let [a, b] = [0, 1].map(|device| {
            Vec::from_iter(updates[device][&name].values().map(|x| x * weights[device] / total))
        });
        let peak = a.iter().chain(&b).fold(0.0, |peak, x| x.abs().max(peak));
        // Subnormals are tallied as the least normal number.
        let tolerance =
            if name == "b" { 0.500_001 } else { 1e-3 * peak.max(f32::MIN_POSITIVE.into()) };
        let step = task
            .core()
            .bits()
            .filter(|_| name == "a")
            .map_or(0.0, |bits| f64::from(1u32 << (32 - bits)));
        let tolerance = tolerance + step * task.units_in(sum.round()).unwrap()[0] / total * 1.001;
        assert!(
            mean.values().enumerate().all(|(i, mean)| (mean - a[i] - b[i]).abs() <= tolerance),
            "{name}"
        );
    }
});
