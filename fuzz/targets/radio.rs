//! A leader, and a radio that has its keys and sends whatever it likes, in any order.
//!
//! Each answer is bounded, and the leader counts no report but the whole one.

#![no_main]

use std::sync::LazyLock;

use arbitrary::Arbitrary;
use hushsum_core::keys::{PairKey, SecretKey};
use hushsum_core::link::radio::{self, Burst, Opening, Radio, Upload};
use hushsum_core::link::{Exchange, Request};
use hushsum_engine::round::{Device, Layout, Plan, Schedule, Simulation, Task, Update};
use hushsum_engine::tensor::{Tensor, Tensors};
use hushsum_fuzz::{Damage, Hosts, pick};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

#[derive(Arbitrary, Debug)]
enum Step {
    /// Begins anew, with frames that are authentic and may hold a damaged report.
    Upload {
        packet_size: u8,
        clock: u8,
        damage: Damage,
        losses: u64,
    },
    Repeat {
        packet: u8,
        damage: Damage,
    },
    Burst {
        download: u8,
        offset: u32,
        len: u16,
        packet_size: u16,
        wanted: u32,
    },
    Open {
        clock: u8,
        segment_size: u32,
        packet_size: u16,
        mark: u8,
    },
}

struct Fixture {
    hosts: Hosts,
    task: Task,
    key: SecretKey,
    device: Device,
    pair: PairKey,
}

fn update() -> Tensors {
    Tensors::from([("w".into(), Tensor::new(&[4, 25], &[0.5f32; 100]).unwrap())])
}

static FIXTURE: LazyLock<Fixture> = LazyLock::new(|| {
    let (hosts, key) = (Hosts::default(), SecretKey::from_bytes([1; 32]));
    let task =
        hosts.task(Layout::of(&update()).unwrap(), &Plan { clip: Some(1.0), ..Plan::new(1, 1) });
    let (device, pair) =
        (Device::provision(&key, &task), hosts.aggregators[0].pair_with_device(&key.public()));
    Fixture { hosts, task, key, device: device.unwrap(), pair: pair.unwrap() }
});

fn send(leader: &mut Simulation, packet: &[u8]) -> Vec<u8> {
    let answer = leader.receive(packet, Schedule::default()).ok().flatten().unwrap_or_default();
    assert!(radio::packets(packet, &answer).count() <= 32);
    answer
}

libfuzzer_sys::fuzz_target!(|steps: Vec<Step>| {
    let (Fixture { hosts, task, key, device, pair }, update) = (&*FIXTURE, update());
    let (leader, nonces, mut sent) =
        (&mut hosts.serve(task), &mut ChaCha8Rng::seed_from_u64(0), Vec::<Vec<u8>>::new());
    leader.enroll_key(&key.public()).unwrap();
    let round = leader.publish(task.publish(&update, 8, &[]).unwrap(), &[]).unwrap();
    let (digests, packet) = (
        [task.digest(), round.digest(), round.model(), round.patches().unwrap().whole.digest],
        &mut [0; 512],
    );
    let mut may_count = false;
    for step in steps.into_iter().take(30) {
        let request = match step {
            Step::Upload { packet_size, clock, damage, mut losses } => {
                let mut options = Update::new(round.model(), &update);
                (options.options.segment_size, options.options.clock) = (128, clock.into());
                let report =
                    device.report(task, &round, &options, leader.kernels(), nonces).unwrap().bytes;
                let (bytes, window) = (damage.to(&report), &mut [0; 1024]);
                let mut upload = Upload::new(
                    device.credentials(),
                    Radio::new(51 + u16::from(packet_size), 1).unwrap(),
                    window,
                )
                .unwrap();
                _ = upload.write(&bytes);
                // Bytes past the last frame are never sent.
                may_count |= bytes.starts_with(&report);
                upload.end();
                for _ in 0..4 {
                    while let Some(len) = upload.transmit(packet).unwrap() {
                        sent.push(packet[..len].into());
                        losses >>= 1;
                        if losses & 1 == 0 {
                            _ = upload.receive(&send(leader, &packet[..len]));
                        }
                    }
                    _ = upload.timeout();
                }
                assert!(upload.outcome() != Some(Ok(())) || may_count);
                continue;
            }
            Step::Repeat { packet, damage } => {
                pick(&sent, packet).iter().for_each(|packet| _ = send(leader, &damage.to(packet)));
                continue;
            }
            Step::Burst { download, offset, len, packet_size, wanted } => {
                let digest = pick(&digests, download).unwrap().prefix();
                Request::Burst(Burst {
                    device: device.id(),
                    salt: [0; _],
                    digest,
                    offset: offset.into(),
                    len,
                    packet_size,
                    wanted,
                })
            }
            Step::Open { clock, segment_size, packet_size, mark } => {
                let [task @ .., _, _, _, _] = task.digest().prefix();
                Request::Open(Opening {
                    device: device.id(),
                    task,
                    round: round.number(),
                    clock: clock.into(),
                    segment_size,
                    packet_size,
                    mark: [mark; _],
                    asked: 0,
                })
            }
        };
        let len = request.write(pair, packet).unwrap();
        send(leader, &packet[..len]);
    }
    if let Ok(sum) = leader.close(&round) {
        assert!(may_count && sum.sum().unwrap() == update);
    }
});
