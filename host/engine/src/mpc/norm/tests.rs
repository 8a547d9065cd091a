use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::kernel::{Kernels, Projection};

fn order(parties: u8, reports: usize, rng: &mut ChaCha8Rng) -> Order {
    Order {
        reports: reports as u32,
        parties: (0..parties).map(|seat| ([seat; 32], rng.random())).collect(),
    }
}

/// The verdicts, and all that was opened.
fn run(
    parties: usize,
    bound: u32,
    plain: &[Projection],
    rng: &mut ChaCha8Rng,
) -> (Vec<bool>, Vec<Vec<u8>>) {
    let (kernels, dealer, order) =
        (&Kernels::default(), Dealer::new(rng), order(parties as u8, plain.len(), rng));
    let mut shares = vec![plain.to_vec(); parties];
    for (report, row) in (0..plain.len()).flat_map(|report| (0..ROWS).map(move |row| (report, row)))
    {
        for seat in 1..parties {
            shares[seat][report][row] = rng.random();
            shares[0][report][row] = shares[0][report][row].wrapping_sub(shares[seat][report][row]);
        }
    }
    let mut seated = Vec::from_iter((0..parties).map(|seat| {
        let deal = dealer.deal(&order, &[seat as u8; 32], kernels).unwrap();
        Party::new([seat, parties], bound, plain.len(), &deal.share, kernels).unwrap()
    }));
    let mut openings =
        Vec::from_iter(seated.iter().zip(&shares).map(|(party, shares)| party.start(shares)));
    let mut transcript = Vec::new();
    for step in 0..OPENINGS {
        let mut opened = openings.pop().unwrap();
        openings.iter().for_each(|opening| combine(step, &mut opened, opening));
        openings = seated.iter_mut().map(|party| party.take(&opened)).collect();
        transcript.push(opened);
    }
    assert!(openings.iter().all(Vec::is_empty));
    let xor = |a: Vec<bool>, b: Vec<bool>| a.into_iter().zip(b).map(|(a, b)| a ^ b).collect();
    (seated.into_iter().map(Party::finish).reduce(xor).unwrap(), transcript)
}

#[test]
fn a_verdict_is_exact_at_the_threshold_and_for_any_words() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    for (parties, bound) in [(2, 3u32), (3, 1000), (4, 17_179_869), (2, 17_179_869)] {
        let mut plain = Vec::new();
        for _ in 0..60 {
            // 224 words at the bound are just within it.
            let mut words: Projection = std::array::from_fn(|row| match row {
                ..224 if rng.random() => bound,
                ..224 => bound.wrapping_neg(),
                _ => 0,
            });
            let edges = [0, 0, 1, u32::MAX, (1 << 30) - 1, 1 << 30, 1 << 31, 3 << 30, rng.random()];
            words[rng.random_range(222..226)] = edges[rng.random_range(0..edges.len())];
            let shift = rng.random_range(0..32);
            plain.extend([words, std::array::from_fn(|_| (rng.random::<i32>() >> shift) as u32)]);
        }
        let passes = |words: &Projection| {
            words.iter().map(|&word| i128::from(word as i32).pow(2)).sum::<i128>()
                <= 224 * i128::from(bound).pow(2)
        };
        let expected = Vec::from_iter(plain.iter().map(passes));
        assert!(expected.contains(&true) && expected.contains(&false));
        assert_eq!(run(parties, bound, &plain, rng).0, expected);
    }
}

#[test]
fn all_that_a_check_opens_is_uniform() {
    let (_, transcript) = run(2, 1000, &[[0; ROWS]; 400], &mut ChaCha8Rng::seed_from_u64(2));
    for (step, opened) in transcript.iter().enumerate() {
        let size = opened.len() / 400;
        for bit in 0..8 * size {
            let ones =
                opened.chunks(size).filter(|bytes| bytes[bit / 8] >> (bit % 8) & 1 == 1).count();
            assert!(ones.abs_diff(200) < 55, "bit {bit} of opening {step}");
        }
    }
}

#[test]
fn the_dealer_gives_a_caller_only_its_own_share_of_that_very_order() {
    let (rng, kernels) = (&mut ChaCha8Rng::seed_from_u64(3), &Kernels::default());
    let (dealer, order) = (Dealer::new(rng), order(3, 2, rng));
    let deal = |dealer: &Dealer, order: &Order, seat| {
        dealer.deal(order, &[seat; 32], kernels).map(|deal| (deal.name, deal.share.clone()))
    };
    let changed = |change: fn(&mut Order)| {
        let mut order = order.clone();
        change(&mut order);
        deal(&dealer, &order, 1)
    };
    let (name, share) = deal(&dealer, &order, 1).unwrap();
    assert_eq!(changed(|_| ()), Some((name, share.clone())));
    assert!(deal(&dealer, &order, 0).is_some_and(|first| first.0 == name && first.1 != share));
    for other in [
        changed(|order| order.parties[2].1[0] ^= 1),
        changed(|order| order.parties[0].0[0] ^= 1),
        changed(|order| order.parties.swap(0, 1)),
        changed(|order| order.reports = 1),
        deal(&Dealer::new(rng), &order, 1),
    ] {
        assert!(other.is_some_and(|other| other.0 != name && other.1 != share));
    }
    assert_eq!(deal(&dealer, &order, 3), None);
    assert_eq!(changed(|order| order.parties[0].0 = [1; 32]), None);
    assert_eq!(changed(|order| order.parties = vec![order.parties[1]]), None);
    assert_eq!(
        [changed(|order| order.reports = 0), changed(|order| order.reports = 1025)],
        [None, None]
    );
}
