//! Nonces through power cuts and old news.

use super::*;

/// Notes each report's bytes as its frames show them, by its nonce.
#[derive(Default)]
struct Eavesdropper {
    frames: HashMap<[u8; 8], HashMap<u32, Vec<u8>>>,
    openings: u32,
    by_nonce: HashMap<[u8; 16], Vec<HashMap<u32, Vec<u8>>>>,
}

impl Eavesdropper {
    fn hear(&mut self, packet: &[u8]) {
        match Request::peek(packet) {
            Ok(Request::Frame(frame)) => {
                _ = self
                    .frames
                    .entry(frame.handle.0)
                    .or_default()
                    .insert(frame.index, frame.tagged.into())
            }
            Ok(Request::Open(_)) => self.openings += 1,
            _ => (),
        }
    }

    /// Returns how many reports had an earlier one's nonce.
    fn assert_no_nonce_has_two_reports(&mut self) -> usize {
        for (_, frames) in self.frames.drain() {
            let Some(header) = frames.get(&0).map(|start| Header::peek(start).unwrap()) else {
                continue;
            };
            let earlier = self.by_nonce.entry(header.nonce).or_default();
            for other in &*earlier {
                assert!(
                    frames
                        .iter()
                        .all(|(index, bytes)| other.get(index).is_none_or(|other| other == bytes))
                );
            }
            earlier.push(frames);
        }
        self.by_nonce.values().map(|reports| reports.len() - 1).sum()
    }
}

/// The boot count lies in flash, whose writes tear or fail; and each training gives another update.
#[test]
fn with_the_power_cut_at_a_thousand_points_no_nonce_has_two_reports_and_each_device_counts_once() {
    let (rng, leader) = (&mut ChaCha8Rng::seed_from_u64(1), &mut simulation(&plan()));
    let (mut chip, mut flash, mut eavesdropper) =
        (Chip::enroll(leader, 100), 0u32, Eavesdropper::default());
    chip.loss = 0.05;
    let (mut cuts, mut cuts_in_reports) = (0, 0);
    while cuts < 1000 {
        let (round, mut sent) = (open(leader, &model(cuts)), Vec::new());
        // A replayed clock is the worst that a device can be told.
        let mut link = |packet: &[u8], leader: &mut Simulation| {
            eavesdropper.hear(packet);
            leader.receive(packet, Schedule::default()).ok().flatten().unwrap_or_default()
        };
        loop {
            let change = rng.random_range(1..64) as f32 / 64.0;
            (chip.step, chip.power) = (Box::new(move |_| change), rng.random_range(0..190));
            let (trainings, mut has_opened) = (chip.trainings, false);
            let outcome = chip.turn(&mut |packet| {
                has_opened |= matches!(Request::peek(packet), Ok(Request::Open(_)));
                link(packet, leader)
            });
            sent.extend((chip.trainings > trainings).then_some(change));
            match outcome {
                Some(Outcome::Reported | Outcome::Idle) => break,
                Some(outcome) => assert_eq!(outcome, Outcome::Failed(Error::NoAnswer)),
                None => {
                    (cuts, cuts_in_reports) = (cuts + 1, cuts_in_reports + u32::from(has_opened));
                    flash = [flash.wrapping_add(1), flash, flash & rng.random::<u32>(), u32::MAX]
                        [rng.random_range(0..4)];
                    chip.config.boot = u128::from(flash).to_le_bytes();
                    chip.reboot();
                }
            }
        }
        assert_eq!(leader.reports(&round).unwrap(), 1);
        if let Ok(sum) = leader.close(&round) {
            assert_eq!(sum.devices(), 1);
            assert_near(&sum, 1e-6, |_, _| f64::from(*sent.last().unwrap()));
        }
        eavesdropper.assert_no_nonce_has_two_reports();
    }
    assert!(cuts_in_reports > 300 && eavesdropper.by_nonce.len() > 300, "{cuts_in_reports}");
}

#[test]
fn a_device_that_is_played_the_same_news_after_each_boot_repeats_a_nonce_only_with_its_report() {
    let (mut leader, mut chip, _) = ready();
    let (mut tape, mut eavesdropper) = (HashMap::new(), Eavesdropper::default());
    for (change, repeats) in [(0.5, 0), (0.25, 0), (0.5, 1)] {
        chip.step = Box::new(move |at| if at == 332 { change } else { 0.0 });
        chip.reboot();
        // The leader has never heard of its reports, and acknowledges them in its place.
        let mut forged = simulation_that_forgets(&mut leader, &mut tape, &chip.keys);
        chip.turn(&mut |packet| {
            eavesdropper.hear(packet);
            forged(packet)
        });
        assert_eq!(eavesdropper.assert_no_nonce_has_two_reports(), repeats);
    }
    assert_eq!(eavesdropper.by_nonce.len(), 2);
}

fn simulation_that_forgets<'a>(
    leader: &'a mut Simulation,
    tape: &'a mut HashMap<Vec<u8>, Vec<u8>>,
    keys: &Credentials,
) -> impl FnMut(&[u8]) -> Vec<u8> + use<'a> {
    use hushsum_core::link::{Answer, Progress};
    let pair = hushsum_core::keys::PairKey::from_bytes(keys.expose()[50..82].try_into().unwrap());
    move |packet| {
        let missing = match Request::peek(packet).unwrap() {
            Request::Open(_) => 0,
            Request::Frame(frame) => frame.index + 1,
            _ => {
                return tape
                    .entry(packet.into())
                    .or_insert_with(|| in_memory(leader)(packet))
                    .clone();
            }
        };
        let mut answer = vec![0; 100];
        let len = Answer::Progress(Progress { missing, held: 0 })
            .write(&pair, packet, &mut answer)
            .unwrap();
        answer[..len].into()
    }
}

#[test]
fn the_leader_refuses_the_second_use_of_a_nonce_from_the_calls_below_the_client() {
    use hushsum_core::link::radio::{self, Radio};
    use hushsum_core::link::{self, Exchange};

    for size in [None, Some(51), Some(60), Some(180)] {
        let leader = &mut simulation(&plan());
        let device = leader.enroll().unwrap();
        let round = open(leader, &model(0));
        let mut begin = |clock: u64, seed: u64| {
            let (tensors, keys, window) = (model(clock), device.credentials(), &mut [0; 400]);
            let mut update = hushsum::round::Update {
                metrics: &[("loss", 1.0)],
                ..hushsum::round::Update::new(round.model(), &tensors)
            };
            (update.options.clock, update.options.segment_size) = (clock, 128);
            let nonces = &mut ChaCha8Rng::seed_from_u64(seed);
            let report = device
                .report(leader.task(), &round, &update, &Kernels::default(), nonces)
                .unwrap()
                .bytes;
            let mut upload: Box<dyn Exchange> = match size {
                Some(size) => {
                    let mut upload =
                        radio::Upload::new(keys, Radio::new(size, 8).unwrap(), window).unwrap();
                    upload.write(&report).unwrap();
                    Box::new(upload)
                }
                None => {
                    let mut upload = link::Upload::new(keys, window);
                    upload.write(&report).unwrap();
                    Box::new(upload)
                }
            };
            let packet = &mut [0; 180];
            while let Some(len) = upload.transmit(packet).unwrap() {
                _ = upload.receive(&in_memory(leader)(&packet[..len]));
            }
            upload.outcome()
        };
        let again = Some(Err(Reply::BeginAgain));
        assert_eq!(
            [begin(1, 1), begin(2, 2), begin(3, 1), begin(4, 2), begin(5, 3)],
            [None, None, again, again, None],
            "{size:?}"
        );
    }
}
