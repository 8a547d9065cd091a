//! A party that uses only `hushsum_core`, as a microcontroller would, in a session with the host's
//! own party and dealer.

use std::thread;

use hushsum::mpc::{Channel, Host, MemoryChannel, Network, Party, Patience};
use hushsum_core::mask::Seed;
use hushsum_core::mpc::{Divisor, Hello, Message, Product, Seat, Tape, Triple, Truncation, open};
use hushsum_core::ring::{Element, Ring};
use hushsum_core::wire::{self, Digest};

use super::wiring::{encode, secret};
use super::*;

fn send(link: &MemoryChannel, message: Message<'_>) {
    link.send(secret(&encode(message))).unwrap();
}

/// The secret or the words in the next message that has any.
fn receive(link: &MemoryChannel) -> Vec<u8> {
    loop {
        match wire::decode(&link.receive().unwrap()).unwrap() {
            Message::Pad(seed) | Message::Deal { seed, .. } => return seed.into(),
            Message::Opening(words) | Message::Correction(words) => return words.into(),
            Message::Hello(_) | Message::Alive(_) => {}
            other => panic!("{other:?}"),
        }
    }
}

/// The last of two parties. It owns `y`, and gives the product to party 0.
fn firmware(program: Digest, y: [i64; 6], peer: &MemoryChannel, dealer: &MemoryChannel) {
    let hello = Hello { program, sharings: Digest::of(&[]), nonce: rand::random() };
    [peer, dealer].iter().for_each(|link| send(link, Message::Hello(hello)));
    let [mut pads, mut tape] =
        [peer, dealer].map(|link| Tape::new(Seed::from_bytes(receive(link).try_into().unwrap())));
    let exchange = |opening: &mut [u8]| {
        send(peer, Message::Opening(opening));
        open::<u64>(opening, &receive(peer)).unwrap();
    };
    let (seat, mut z) = (Seat::new(1, 2).unwrap(), [Element::<u64>::default(); 4]);

    let (product, opening) = (Product::Matrix { rows: 2, inner: 3, columns: 2 }, &mut [0; 96]);
    let triple = Triple::new(tape.draw().unwrap(), seat, product);
    let triple =
        triple.mask(&[Element::default(); 6], &y.map(Element::from_signed), opening).unwrap();
    exchange(opening);
    triple.combine(opening, &receive(dealer), &mut z).unwrap();

    let (divisor, opening) = (Divisor::new((1 << 16).try_into().unwrap()), &mut [0; 32]);
    let truncation =
        Truncation::new(tape.draw().unwrap(), seat, divisor).mask(&z, opening).unwrap();
    exchange(opening);
    truncation.combine(opening, &receive(dealer), &mut z).unwrap();

    // The later party takes the pad away: z - pad = -(-z + pad).
    let mut share = z.map(|z| (-z).word().to_le_bytes()).concat();
    pads.draw().unwrap().stream(0).add_mask(Ring::Z64, 0, &mut share);
    Ring::Z64.negate(&mut share);
    send(peer, Message::Opening(&share));
    send(peer, Message::Opening(&[]));
    assert!(receive(peer).is_empty(), "the run ends with an empty opening");
    [peer, dealer].iter().for_each(|link| send(link, Message::Bye));
}

#[test]
fn a_party_made_of_core_alone_computes_with_the_host() {
    let (program, kernels) = (Program::new(2, 16).unwrap(), Kernels::default());
    let x = program.input("x", 0, &[2, 3], 8.0).unwrap();
    x.matmul(program.input("y", 1, &[3, 2], 8.0).unwrap()).unwrap().reveal_to(0, "z").unwrap();

    let [mut first, mut dealer] =
        [Host::Party(0), Host::Dealer].map(|me| Network::new(me, 2, Patience::default()).unwrap());
    let [[a, b], [c, to_first], [d, to_dealer]] = [(); 3].map(|()| MemoryChannel::pair());
    first.attach(Host::Dealer, a);
    dealer.attach(Host::Party(0), b);
    first.attach(Host::Party(1), c);
    dealer.attach(Host::Party(1), d);

    let y = [1, -2, 0, 4, 3, 1].map(|y| y << 15);
    let outputs = thread::scope(|scope| {
        scope.spawn(|| mpc::deal(dealer, &kernels).unwrap());
        scope.spawn(|| firmware(program.digest(), y, &to_first, &to_dealer));
        let mut party = Party::new(first, &kernels).unwrap();
        let outputs =
            party.run(&program, [("x", tensor(&[2, 3], &[1.0, 2.0, 3.0, -4.0, 0.5, 0.0]))]);
        party.finish().and(outputs).unwrap()
    });
    assert_eq!(numbers(&outputs["z"]), [5.0, 4.5, -2.0, 5.0]);
}
