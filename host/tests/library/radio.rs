//! Radio packets, on links that are slow, lossy or hostile.

use hushsum::kernel::Kernels;
use hushsum::round::{Layout, Plan, Round, Schedule, Simulation};
use hushsum::tensor::{Tensor, Tensors};
use hushsum_core::keys::PairKey;
use hushsum_core::link::radio::{self, Burst, Radio};
use hushsum_core::link::{Exchange, Request};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::air::{Air, Board, Traffic};
use crate::radio_round::Setting;

fn bytes(traffic: Traffic) -> usize {
    traffic.up + traffic.down
}

#[test]
fn a_round_of_10000_values_takes_26000_bytes_and_40_trips_and_little_more_on_a_bad_link() {
    let clean = Setting::COMPACT.traffic(Air::new(0, 20, 0.0), 3).unwrap();
    assert!(bytes(clean) <= 26_000 && clean.round_trips <= 40 && clean.longest_packet == 180);
    for round_trip in [20, 200, 1500, 3000] {
        let lossy =
            Setting::COMPACT.traffic(Air::new(round_trip.into(), round_trip, 0.05), 3).unwrap();
        assert!(
            bytes(clean) < bytes(lossy) && 10 * bytes(lossy) <= 13 * bytes(clean),
            "{round_trip} ms"
        );
    }
}

/// A round on a model of `len` values, and a board that can take part in it.
fn open(len: usize, air: Air, packet_size: u16, burst: u8) -> (Simulation, Board, Round) {
    let model = Tensors::from([("w".into(), Tensor::new(&[len], &values(len)).unwrap())]);
    let plan = Plan { self_scaling: true, ..Plan::new(1, 1) };
    let mut leader =
        Simulation::new(Layout::of(&model).unwrap(), &plan, 2, Kernels::default()).unwrap();
    let board = Board::new(&mut leader, air, packet_size, Some(burst)).unwrap();
    let round = leader.publish(leader.task().publish(&model, 32, &[]).unwrap(), &[]).unwrap();
    (leader, board, round)
}

fn values(len: usize) -> Vec<f32> {
    (0..len).map(|at| (at % 251 + 200) as f32 / 512.0).collect()
}

proptest! {
    #![proptest_config(Config { cases: 100, rng_seed: RngSeed::Fixed(22), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_report_arrives_whole_however_packets_are_lost_repeated_or_damaged(
        seed: u64,
        len in 1..3000usize,
        packet_size in prop_oneof![Just(51), 51..300u16, 300..=u16::MAX],
        burst in 3..=32u8,
        round_trip in 1..10_000u32,
        loss in 0.0..0.15,
        mischief in 0.0..0.3,
    ) {
        let mut air = Air::new(seed, round_trip, loss);
        air.mischief = mischief;
        let (mut leader, mut board, round) = open(len, air, packet_size, burst);
        board.take_part(&mut leader, &values(len)).unwrap();
        prop_assert!(board.air.traffic.longest_packet <= packet_size.into());
        prop_assert!(leader.close(&round)?.sum()?["w"].values().eq(values(len).into_iter().map(f64::from)));
    }
}

#[test]
fn a_device_that_holds_the_model_fetches_none() {
    let (mut leader, mut board, round) = open(5000, Air::new(0, 20, 0.0), 180, 8);
    board.take_part(&mut leader, &values(5000)).unwrap();
    let first = std::mem::take(&mut board.air.traffic);
    leader.abandon(&round).unwrap();
    leader.publish(hushsum::round::Published::new(board.model.clone()), &[]).unwrap();
    board.take_part(&mut leader, &values(5000)).unwrap();
    assert!(first.down > 20_000 && board.air.traffic.down < 1000);
}

#[test]
fn a_fetch_that_is_cut_off_goes_on_after_another_poll_past_64_kib() {
    let (mut leader, Board { keys, mut air, .. }, round) =
        open(40_000, Air::new(0, 20, 0.1), 100, 32);
    let (task, radio) = (leader.task().clone(), Radio::new(100, 32).unwrap());
    let (mut model, mut at, mut polls) = (vec![0; 160_000], 0, 0);
    while at < model.len() {
        let poll = radio::Poll::new(&keys, &task.layout().core(), radio, &mut rand::rng()).unwrap();
        let mut fetch =
            radio::Fetch::new(poll.caller(), radio, round.model(), at as u64, &mut model[at..]);
        (0..500).try_for_each(|_| air.step(&mut leader, &mut fetch, 100)).unwrap();
        (at, polls) = (160_000 - fetch.lacking(), polls + 1);
    }
    assert!(polls > 2 && hushsum::round::Digest::of(&model) == round.model());
    assert!(air.traffic.down < 160_000 * 14 / 10);
}

#[test]
fn a_forged_request_gets_no_answer_and_a_repeated_one_at_most_32_packets() {
    let (mut leader, board, round) = open(100_000, Air::new(0, 20, 0.0), 180, 8);
    let pair = PairKey::from_bytes(board.keys.expose()[50..82].try_into().unwrap());
    for packet_size in [51, 180, 2100, u16::MAX] {
        let (device, digest, packet) = (board.keys.id(), round.model().prefix(), &mut [0; 51]);
        let burst = Burst {
            device,
            salt: [0; 4],
            digest,
            offset: 0,
            len: u16::MAX,
            packet_size,
            wanted: u32::MAX,
        };
        let len = Request::Burst(burst).write(&pair, packet).unwrap();
        let answer = leader.receive(&packet[..len], Schedule::default()).unwrap().unwrap();
        assert!(radio::packets(&packet[..len], &answer).count() <= 32);
        assert_eq!(
            answer.len(),
            (32 * usize::from(packet_size))
                .min(65_535 + 11 * 65_535usize.div_ceil(burst.chunk_size()))
        );
        for bit in 0..8 * len {
            let mut forged = packet[..len].to_vec();
            forged[bit / 8] ^= 1 << (bit % 8);
            assert!(leader.receive(&forged, Schedule::default()).is_err());
        }
    }
}

#[test]
fn old_news_cannot_be_played_back() {
    let (mut leader, board, _) = open(10, Air::new(0, 20, 0.0), 51, 8);
    let (task, radio, packet) = (leader.task().clone(), Radio::new(51, 8).unwrap(), &mut [0; 51]);
    let [mut first, mut second] = [(); 2].map(|()| {
        radio::Poll::new(&board.keys, &task.layout().core(), radio, &mut rand::rng()).unwrap()
    });
    let len = second.transmit(packet).and(first.transmit(packet)).unwrap().unwrap();
    let news = leader.receive(&packet[..len], Schedule::default()).unwrap().unwrap();
    for piece in radio::packets(&packet[..len], &news) {
        assert!(second.receive(piece).is_err() && first.receive(piece).is_ok());
    }
    assert!(first.news().is_some() && second.news().is_none());
}
