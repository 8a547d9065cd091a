//! Hosts that die, stall, disagree or talk nonsense.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use hushsum::mpc::{Fault, Fixed, Host, Party, Patience, Share};
use hushsum_core::mpc::Message;
use hushsum_core::wire::Digest;

use super::wiring::{Fate, Tap, encode, session};
use super::*;

const HOSTS: [Host; 4] = [Host::Party(0), Host::Party(1), Host::Party(2), Host::Dealer];

/// Long enough for the dealer to fill its window, so that it is still at work when a fault strikes.
fn long_program() -> Program {
    let program = Program::new(3, 16).unwrap();
    let x = program.public(&vector(&vec![0.5; 700_000])).unwrap();
    x.relu().unwrap().square().unwrap().reveal("y").unwrap();
    program
}

fn untouched() -> Tap {
    Arc::new(|_, _, _| Fate::Pass)
}

/// Every host but `unless` must have ended with this blame.
#[track_caller]
fn all_blame<T>(
    (parties, dealer): (Vec<Result<T, Error>>, Result<(), Error>),
    expected: (Host, Fault),
    unless: Option<Host>,
) {
    let hosts = (0..).map(Host::Party).zip(parties.into_iter().map(|outcome| outcome.map(drop)));
    for (host, outcome) in hosts.chain([(Host::Dealer, dealer)]) {
        match outcome {
            Err(_) if Some(host) == unless => {}
            Err(Error::Session(failure)) => {
                assert_eq!((failure.host, failure.fault), expected, "{host}")
            }
            other => panic!("{host} ended with {other:?}, and not {expected:?}"),
        }
    }
}

/// From the host's `after`th message of words on, all that it sends meets `fate`.
fn strike(victim: Host, after: u32, fate: fn() -> Fate) -> Tap {
    let count = AtomicU32::new(0);
    Arc::new(move |from, _, message| {
        let words =
            from == victim && matches!(message, Message::Opening(_) | Message::Correction(_));
        let struck = count.fetch_add(words.into(), Ordering::Relaxed) >= after;
        if from == victim && struck { fate() } else { Fate::Pass }
    })
}

#[test]
fn a_host_that_dies_is_named_by_all() {
    let program = long_program();
    for (victim, after) in HOSTS.into_iter().flat_map(|host| [(host, 0), (host, 200)]) {
        let tap = strike(victim, after, || Fate::Cut);
        let outcomes =
            session(3, |_| Patience::default(), tap, |party| party.run(&program, NO_INPUTS));
        all_blame(outcomes, (victim, Fault::Lost), Some(victim));
    }
}

#[test]
fn a_host_that_stalls_is_named_by_all() {
    let program = long_program();
    for victim in [Host::Party(2), Host::Dealer] {
        // The victim itself notices nothing, as if it were suspended.
        let seconds = |host| Duration::from_secs(if host == victim { 60 } else { 2 });
        let patience = |host| Patience::new(Patience::default().wait, seconds(host));
        let tap = strike(victim, 100, || Fate::Drop);
        let outcomes = session(3, patience, tap, |party| party.run(&program, NO_INPUTS));
        all_blame(outcomes, (victim, Fault::Stalled), None);
    }
}

#[test]
fn a_party_that_is_only_slow_is_waited_for_up_to_the_limit() {
    let program = Program::new(2, 16).unwrap();
    program.public(&vector(&[2.0])).unwrap().square().unwrap().reveal("y").unwrap();
    let dawdle = |wait, until: &(dyn Fn() + Sync), done: &AtomicBool| {
        let patience = Patience::new(wait, Duration::from_secs(2));
        session(
            2,
            |_| patience,
            untouched(),
            |party| {
                (party.seat().index() == 1).then(until);
                let outputs = party.run(&program, NO_INPUTS);
                done.store(true, Ordering::Relaxed);
                outputs
            },
        )
    };
    let longer_than_the_timeout = || std::thread::sleep(Duration::from_secs(3));
    let (parties, dealer) = dawdle(Duration::MAX, &longer_than_the_timeout, &false.into());
    assert!(dealer.is_ok() && parties.into_iter().all(|y| numbers(&y.unwrap()["y"]) == [4.0]));

    let gave_up = AtomicBool::new(false);
    let for_ever = || {
        while !gave_up.load(Ordering::Relaxed) {
            std::thread::sleep(Duration::from_millis(200));
        }
    };
    let outcomes = dawdle(Duration::ZERO, &for_ever, &gave_up);
    all_blame(outcomes, (Host::Party(1), Fault::Absent), Some(Host::Party(1)));
}

#[test]
fn a_party_with_another_program_is_named_by_all_before_anything_is_opened() {
    for (parties, odd, blamed) in [(3, 0, 0), (3, 2, 2), (4, 1, 1), (2, 0, 1)] {
        let tap = Arc::new(|_, _, message: Message<'_>| {
            assert!(!matches!(message, Message::Opening(_) | Message::Deal { .. }));
            Fate::Pass
        });
        let outcomes = session(
            parties,
            |_| Patience::default(),
            tap,
            |party| {
                let program = Program::new(parties.into(), 16)?;
                let factor = if party.seat().index() == odd { 1.5 } else { 1.25 };
                (program.input("x", 0, &[1], 1.0)? * factor)?.reveal("y")?;
                party.run(&program, [("x", vector(&[1.0]))])
            },
        );
        all_blame(outcomes, (Host::Party(blamed), Fault::OtherProgram), None);
    }
}

#[test]
fn a_share_from_another_sharing_is_named_by_all() {
    let (kernels, program) = (Kernels::default(), Program::new(3, 16).unwrap());
    program.shared_input("x", &[1], 1.0).unwrap().reveal("x").unwrap();
    let [shares, others] = [(); 2].map(|()| {
        let fixed = Fixed::encode(&vector(&[0.5]), 16, 1.0, &kernels).unwrap();
        Share::split(fixed, 3, &kernels, &mut rand::rng()).unwrap()
    });
    let outcomes = session(
        3,
        |_| Patience::default(),
        untouched(),
        |party| {
            let index = party.seat().index();
            party.run(&program, [("x", if index == 1 { &others } else { &shares }[index].clone())])
        },
    );
    all_blame(outcomes, (Host::Party(1), Fault::OtherSharing), None);
}

#[test]
fn a_party_that_leaves_early_is_named_by_all() {
    let program = Program::new(3, 16).unwrap();
    for leaver in 0..3 {
        let play = |party: &mut Party<'_>| {
            let runs = if party.seat().index() == usize::from(leaver) { 1 } else { 2 };
            (0..runs).try_for_each(|run| {
                // By then the dealer has long seen the leaver go.
                std::thread::sleep(Duration::from_millis(200) * run);
                party.run(&program, NO_INPUTS).map(drop)
            })
        };
        let outcomes = session(3, |_| Patience::default(), untouched(), play);
        all_blame(outcomes, (Host::Party(leaver), Fault::Left), None);
    }
}

#[test]
fn a_party_that_fails_after_the_last_run_fails_the_session() {
    let program = Program::new(3, 16).unwrap();
    program.input("x", 0, &[1], 8.0).unwrap().reveal_to(2, "x").unwrap();
    let play = |party: &mut Party<'_>| {
        let outputs = party.run(&program, [("x", vector(&[5.0]))])?;
        if outputs.is_empty() { Ok(()) } else { Err(Error::Missing) }
    };
    let outcomes = session(3, |_| Patience::default(), untouched(), play);
    all_blame(outcomes, (Host::Party(2), Fault::Failed), Some(Host::Party(2)));
}

#[test]
fn a_slow_last_step_is_no_failure() {
    let program = Program::new(2, 0).unwrap();
    program.public(&vector(&[2.0])).unwrap().square().unwrap().keep("y").unwrap();
    // The dealer lives, but its correction takes longer than anyone waits for a party to finish.
    let ticks = AtomicU32::new(0);
    let held = std::sync::Mutex::new(None);
    let tap = Arc::new(move |from, to, message: Message<'_>| match message {
        Message::Correction(_) => {
            *held.lock().unwrap() = Some(encode(message));
            Fate::Drop
        }
        Message::Alive(_)
            if (from, to) == (Host::Dealer, Host::Party(1))
                && ticks.fetch_add(1, Ordering::Relaxed) >= 14 =>
        {
            held.lock().unwrap().take().map_or(Fate::Pass, Fate::Replace)
        }
        _ => Fate::Pass,
    });
    let patience = Patience::new(Duration::ZERO, Duration::from_millis(2500));
    let (parties, dealer) = session(2, |_| patience, tap, |party| party.run(&program, NO_INPUTS));
    assert!(dealer.is_ok() && parties.iter().all(Result::is_ok), "{parties:?}");
}

#[test]
fn nonsense_ends_the_session_and_names_its_sender() {
    let program = long_program();
    type Garble = fn(Message<'_>) -> Option<Vec<u8>>;
    let garbles: [(Host, Garble); 6] = [
        (HOSTS[1], |message| matches!(message, Message::Hello(_)).then(|| vec![9, 9])),
        (HOSTS[1], |message| {
            matches!(message, Message::Opening(_)).then(|| encode(Message::Opening(&[0; 8])))
        }),
        (HOSTS[2], |message| {
            matches!(message, Message::Opening(_)).then(|| encode(Message::Pad([0; 32])))
        }),
        // One comparison of 99 digits.
        (HOSTS[0], |message| {
            matches!(message, Message::Orders([_, ..]))
                .then(|| encode(Message::Orders(&[1, 1, 0, 3, 1, 99, 0])))
        }),
        (HOSTS[3], |message| {
            matches!(message, Message::Correction(_)).then(|| encode(Message::Correction(&[0; 7])))
        }),
        // A deal for another run, as a replay would be.
        (HOSTS[3], |message| match message {
            Message::Deal { seed, .. } => {
                Some(encode(Message::Deal { run: Digest([0; 32]), seed }))
            }
            _ => None,
        }),
    ];
    for (sender, garble) in garbles {
        let tap = Arc::new(move |from, _, message: Message<'_>| {
            garble(message).filter(|_| from == sender).map_or(Fate::Pass, Fate::Replace)
        });
        let outcomes =
            session(3, |_| Patience::default(), tap, |party| party.run(&program, NO_INPUTS));
        all_blame(outcomes, (sender, Fault::Garbled), None);
    }
}

#[test]
fn the_dealer_works_ahead_of_the_parties() {
    let program = Program::new(2, 16).unwrap();
    let x = (program.public(&vector(&[1.0; 100])).unwrap() + 0).unwrap();
    (0..10).try_fold(x, |x, _| x.square()).unwrap().reveal("y").unwrap();
    let corrections = Arc::new(AtomicU32::new(0));
    // No opening gets through before the dealer has dealt all twenty rounds.
    let tap = Arc::new(move |_, _, message: Message<'_>| {
        corrections.fetch_add(matches!(message, Message::Correction(_)).into(), Ordering::Relaxed);
        for _ in 0..3000 {
            if !matches!(message, Message::Opening(_)) || corrections.load(Ordering::Relaxed) == 20
            {
                return Fate::Pass;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Fate::Cut
    });
    let (outputs, _) =
        session(2, |_| Patience::default(), tap, |party| party.run(&program, NO_INPUTS));
    assert_eq!(numbers(&outputs[1].as_ref().unwrap()["y"]), [1.0; 100]);
}

#[test]
#[should_panic = "a bug in one party"]
fn a_panic_in_one_party_ends_all_the_others() {
    let program = long_program();
    _ = mpc::in_memory(3, &Kernels::default(), |party| {
        assert!(party.seat().index() != 1, "a bug in one party");
        party.run(&program, NO_INPUTS)
    });
}
