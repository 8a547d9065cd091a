//! The whole client against a real leader whose packets are lost, damaged and played back, with firmware that
//! slips. Beside that, any bytes as its table of names, a ticket, a file of tickets and a lineage.
//!
//! A model that it calls verified is the leader's, its keys stay, and only its true update is counted.

#![no_main]

use std::collections::VecDeque;
use std::sync::LazyLock;

use arbitrary::Arbitrary;
use hushsum_core::client::{Client, Config, Event, Room, Spec};
use hushsum_core::keys::{Credentials, SecretKey, Ticket};
use hushsum_core::link::radio::{self, Stranger, TicketRequest};
use hushsum_core::task::TaskFields;
use hushsum_engine::round::handover::Tickets;
use hushsum_engine::round::{Layout, Plan, Schedule, Task};
use hushsum_engine::tensor::{Tensor, Tensors};
use hushsum_fuzz::{Damage, Hosts, pick};

#[derive(Arbitrary, Debug)]
struct Input<'a> {
    packet_size: u8,
    more_arena: u8,
    names: Damage,
    steps: Vec<Step>,
    bytes: &'a [u8],
}

/// What happens after one event.
#[derive(Arbitrary, Clone, Copy, Debug)]
enum Step {
    Nothing,
    Lose,
    Replay(u8, Damage),
    /// The leader poses as another, and has a ticket of the input's bytes.
    Pose,
    Ignore,
    Early,
}

const NAMES: [&str; 2] = ["b", "w"];

fn tensors(value: f32) -> Tensors {
    NAMES.map(|name| (name.into(), Tensor::new(&[20], &[value; 20]).unwrap())).into()
}

static FIXTURE: LazyLock<(Hosts, Task, SecretKey, Credentials)> = LazyLock::new(|| {
    let (hosts, key) = (Hosts::default(), SecretKey::from_bytes([1; 32]));
    let task = hosts
        .task(Layout::of(&tensors(0.0)).unwrap(), &Plan { clip: Some(1.0), ..Plan::new(1, 1) });
    let keys = key.credentials(&hosts.public()).unwrap();
    (hosts, task, key, keys)
});

fn read_everywhere(bytes: &[u8], task: &Task) {
    let body = [b"hushsum tickets 1\n", bytes].concat();
    if let Ok(tickets) =
        Tickets::parse(&[&body[..], &crc32fast::hash(&body).to_le_bytes()].concat())
    {
        _ = tickets.check(task, &[]);
        _ = TicketRequest::parse(&bytes[bytes.len() - 33..])
            .map(|request| tickets.answer(&request));
    }
    let extensions = &postcard::to_allocvec(&(3u8, 0u8, false, bytes)).unwrap();
    let fields = postcard::to_allocvec(&TaskFields { extensions, ..*task.fields() }).unwrap();
    if let Ok(task) = Task::parse(fields, task.layout().clone()) {
        assert_eq!(task.renewed(&mut rand::rng()).lineage(), task.lineage());
        _ = task.replacement();
    }
}

libfuzzer_sys::fuzz_target!(|input: Input<'_>| {
    let (hosts, task, key, keys) = &*FIXTURE;
    read_everywhere(input.bytes, task);

    let (names, size) =
        (input.names.to(&task.layout().names()), 51 + usize::from(input.packet_size));
    let spec = Spec { layout: task.layout().core(), names: &names, task: task.bytes() };
    let mut arena = vec![0; spec.arena_len().unwrap() + 2 * size + usize::from(input.more_arena)];
    let Ok(mut client) = Client::new(keys, &Config::new(spec, size as u16), arena.len()) else {
        return;
    };
    let leader = &mut hosts.serve(task);
    leader.enroll_key(&key.public()).unwrap();
    let round = leader.publish(task.publish(&tensors(0.25), 8, &[]).unwrap(), &[]).unwrap();

    let (mut steps, mut packet, mut now) =
        (input.steps.into_iter().take(200), vec![0; size], u32::MAX - 2000);
    let (mut model, mut inbox, mut heard) =
        ([[0f32; 20]; 2], VecDeque::new(), Vec::<Vec<u8>>::new());
    let ticket = Ticket(std::array::from_fn(|at| input.bytes.get(at).copied().unwrap_or(0)));
    for _ in 0..3 {
        let mut room = Room::new(&mut arena);
        let mut turn = client.turn(&mut room, now);
        loop {
            let (event, step) =
                (turn.next(now, &mut packet), steps.next().unwrap_or(Step::Nothing));
            match step {
                Step::Lose => _ = inbox.pop_front(),
                Step::Replay(which, damage) => {
                    inbox.extend(pick(&heard, which).map(|it| damage.to(it)))
                }
                Step::Early => _ = turn.give("w", &[0.75f32; 20], Some(&[0.25; 20])),
                _ => (),
            }
            _ = match event {
                Event::Sleep { .. } => break,
                _ if matches!(step, Step::Ignore) => Ok(()),
                Event::Send(len) => {
                    let request = &packet[..len];
                    let answer = match (TicketRequest::parse(request), step) {
                        (Some(request), _) => Some(request.answer(&ticket).into()),
                        (_, Step::Pose) => Stranger::answer(request, &key.public()).map(Vec::from),
                        _ => leader.receive(request, Schedule::default()).ok().flatten(),
                    };
                    let answers = Vec::from_iter(
                        radio::packets(request, &answer.unwrap_or_default()).map(Vec::from),
                    );
                    heard.extend(answers.clone());
                    inbox.extend(answers);
                    Ok(())
                }
                Event::Wait(millis) => {
                    now = now.wrapping_add(if inbox.is_empty() { millis } else { 1 });
                    inbox.pop_front().map_or(Ok(()), |answer| turn.receive(&answer, now))
                }
                Event::Model(_) => NAMES
                    .iter()
                    .zip(&mut model)
                    .try_for_each(|(name, array)| turn.store(name, array)),
                Event::Train(_) => {
                    assert_eq!(model, [[0.25; 20]; 2]);
                    turn.answer(1, &[])
                }
                Event::Values(_) => NAMES
                    .iter()
                    .try_for_each(|name| turn.give(name, &[0.75f32; 20], Some(&[0.25; 20]))),
                event => panic!("{event:?}"),
            };
        }
    }
    if let Ok(sum) = leader.close(&round) {
        assert_eq!(sum.sum().unwrap(), tensors(0.5));
    }
});
