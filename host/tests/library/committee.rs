//! Rounds with one operator: what its nodes refuse, and what it makes of their replies.

use hushsum::kernel::Kernels;
use hushsum::round::committee::{Answer, Coordinator, Letter, Mean, Node};
use hushsum::tensor::{Tensor, Tensors};
use hushsum::{ErrorKind, Result};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const NODES: [u64; 5] = [0, 1, 2, 3, 4];

fn tensors(w: f32) -> Tensors {
    Tensors::from([("w".into(), Tensor::new(&[4, 10], &[w; 40]).unwrap())])
}

/// Node `n` answers with `n * size`, of weight `n + 1`. Each is started anew for each message.
#[derive(Clone)]
struct Fleet {
    states: Vec<Vec<u8>>,
    size: f32,
}

impl Fleet {
    fn new() -> Self {
        Self { states: NODES.map(|_| Node::default().to_bytes()).into(), size: 1.0 }
    }

    fn reply(&mut self, (id, request): &Letter, model: f32) -> Result<Vec<u8>> {
        let mut node = Node::from_bytes(&self.states[*id as usize])?;
        let answer = Answer {
            tensors: tensors(*id as f32 * self.size),
            weight: *id as u32 + 1,
            ..Answer::default()
        };
        let reply = node.reply(request, 3, &Kernels::default(), || Ok((tensors(model), answer)));
        self.states[*id as usize] = node.to_bytes();
        reply
    }
}

/// One turn on a model. `carry` is given each letter with the number of its exchange.
fn turn(
    coordinator: &mut Coordinator,
    model: f32,
    mut carry: impl FnMut(usize, &Letter) -> Option<Vec<u8>>,
) -> Result<Mean> {
    let mut exchanges = 0;
    let mut exchange = |letters: Vec<Letter>| {
        exchanges += 1;
        Ok(Vec::from_iter(
            letters.iter().filter_map(|letter| Some((letter.0, carry(exchanges - 1, letter)?))),
        ))
    };
    let (turn, request) = coordinator.begin("train", tensors(model), &NODES, &mut exchange)?;
    let replies = exchange(NODES.map(|id| (id, request.clone())).into())?;
    coordinator.finish(turn, replies, &mut exchange)
}

fn is_right(mean: &Mean, size: f32) -> bool {
    let weight: u64 = mean.nodes.iter().map(|id| id + 1).sum();
    let exact = mean.nodes.iter().map(|id| id * (id + 1)).sum::<u64>() as f64 / weight as f64
        * f64::from(size);
    mean.weight == weight && mean.tensors["w"].values().all(|w| (w / exact - 1.0).abs() < 1e-5)
}

/// The first turn's exchanges: two for the committee, the outlines, the probe and its tallies, and then these.
const REPORTS: usize = 5;
const TALLIES: usize = 6;
const SUM: usize = 7;

/// A first turn's letters, each with its exchange.
fn recorded(fleet: &mut Fleet) -> Vec<(usize, Letter)> {
    let mut letters = Vec::new();
    let mean = turn(&mut Coordinator::new(3).unwrap(), 0.5, |exchange, letter| {
        letters.push((exchange, letter.clone()));
        fleet.reply(letter, 0.5).ok()
    });
    assert!(is_right(&mean.unwrap(), 1.0) && letters.last().unwrap().0 == SUM);
    letters
}

#[test]
fn later_turns_ask_each_node_once_and_the_helpers_five_times() {
    let (mut fleet, mut coordinator) = (Fleet::new(), Coordinator::new(3).unwrap());
    for (model, size, wanted) in
        [(0.5, 1.0, 29), (0.25, 1.1, 10), (0.125, 1e6, 18), (0.75, 1e6, 10)]
    {
        let mut letters = 0;
        fleet.size = size;
        let mean = turn(&mut coordinator, model, |_, letter| {
            letters += 1;
            fleet.reply(letter, model).ok()
        });
        assert!(is_right(&mean.unwrap(), size));
        assert_eq!(letters, wanted);
    }
}

#[test]
fn a_helper_gives_masks_for_one_list_and_one_sum_of_a_turn() {
    let mut fleet = Fleet::new();
    let letters = recorded(&mut fleet);
    let (_, last) = letters.last().unwrap();
    assert!(fleet.reply(last, 0.5).is_ok(), "the same request may be repeated");
    let refusal = |fleet: &mut Fleet, request: Vec<u8>| {
        fleet.reply(&(last.0, request), 0.5).unwrap_err().to_string()
    };

    // A closing ends in the number of its members, those, and three flags.
    let (member, end) = (32 + 16 + 3 * 16, last.1.len() - 3);
    let count = end - NODES.len() * member - 1;
    let with = |members: usize| {
        [
            &last.1[..count],
            &[members as u8],
            &last.1[count + 1..][..members * member],
            &last.1[end..],
        ]
        .concat()
    };
    assert_eq!(with(5), last.1);
    assert!(refusal(&mut fleet, with(4)).contains("another list"));
    assert!(refusal(&mut fleet, with(2)).contains("minimum"));

    let mut later = last.1.clone();
    let number = (0..count).rfind(|&at| later[at..].starts_with(&[1, 17, 0, 0, 0])).unwrap() + 1;
    later[number] += 1;
    assert!(refusal(&mut fleet, later).contains("has been released"));

    let (_, join) = letters.iter().find(|(exchange, _)| *exchange == 1).unwrap();
    assert!(refusal(&mut fleet, join.1.clone()).contains("no such seat"));
}

#[test]
fn a_node_reports_an_answer_to_one_committee_and_for_one_model() {
    let (mut fleet, mut other) = (Fleet::new(), Fleet::new());
    let (own, others) = (recorded(&mut fleet), recorded(&mut other));
    let at = |letters: &[(usize, Letter)], wanted| {
        letters.iter().find(|(exchange, _)| *exchange == wanted).unwrap().1.clone()
    };
    assert!(fleet.reply(&at(&own, REPORTS), 0.5).is_ok());
    assert!(
        fleet
            .reply(&at(&others, REPORTS), 0.5)
            .unwrap_err()
            .to_string()
            .contains("another committee")
    );

    let mean = turn(&mut Coordinator::new(3).unwrap(), 0.5, |_, letter| {
        fleet.reply(letter, if letter.0 == 4 { 0.25 } else { 0.5 }).ok()
    });
    assert!(mean.is_ok_and(|mean| is_right(&mean, 1.0) && mean.nodes == [0, 1, 2, 3]));
}

#[test]
fn two_lost_helpers_cost_one_turn() {
    let (mut fleet, mut coordinator) = (Fleet::new(), Coordinator::new(3).unwrap());
    let lost = turn(&mut coordinator, 0.5, |exchange, letter| {
        fleet.reply(letter, 0.5).ok().filter(|_| exchange != TALLIES)
    });
    assert_eq!(lost.unwrap_err().kind(), ErrorKind::Unavailable);
    assert!(is_right(
        &turn(&mut coordinator, 0.5, |_, letter| fleet.reply(letter, 0.5).ok()).unwrap(),
        1.0
    ));
}

#[test]
fn a_helper_that_has_lost_its_state_is_replaced_before_it_is_needed() {
    for lost in NODES {
        let (mut fleet, mut coordinator) = (Fleet::new(), Coordinator::new(3).unwrap());
        for (model, gone) in (1..).zip([9, 9, 0, 1, 2, 3, 4]) {
            if model == 2 {
                fleet.states[lost as usize] = Node::default().to_bytes();
            }
            let model = model as f32;
            let mean = turn(&mut coordinator, model, |_, letter| {
                fleet.reply(letter, model).ok().filter(|_| letter.0 != gone)
            });
            assert!(is_right(&mean.unwrap(), 1.0));
        }
    }
}

#[test]
fn two_coordinators_can_take_turns_with_the_same_nodes() {
    let (mut fleet, mut coordinators) =
        (Fleet::new(), [(); 2].map(|()| Coordinator::new(3).unwrap()));
    for number in 0..10 {
        let model = number as f32;
        let mean =
            turn(&mut coordinators[number % 2], model, |_, letter| fleet.reply(letter, model).ok());
        assert!(is_right(&mean.unwrap(), 1.0));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    /// Helpers' masks have no tag of their own, so those rely on the transport.
    #[test]
    fn a_damaged_request_or_report_gives_no_wrong_mean(exchange in 0..=SUM, at: usize, bit in 0..8, is_reply: bool) {
        let (mut fleet, mut is_done) = (Fleet::new(), false);
        let mean = turn(&mut Coordinator::new(3).unwrap(), 0.5, |now, letter| {
            let is_due = now == exchange && !std::mem::replace(&mut is_done, true);
            let flip = |mut bytes: Vec<u8>, applies: bool| {
                let len = bytes.len();
                bytes[at % len] ^= u8::from(is_due && applies) << bit;
                bytes
            };
            // A helper cannot tell which of its keys were meant.
            let is_a_flag = now >= 4 && now != REPORTS && at % letter.1.len() >= letter.1.len() - 2;
            let request = flip(letter.1.clone(), !is_reply && !is_a_flag);
            Some(flip(fleet.reply(&(letter.0, request), 0.5).ok()?, is_reply && [2, 3, REPORTS].contains(&now)))
        });
        prop_assert!(mean.is_err() || is_right(&mean.unwrap(), 1.0));
    }
}
