//! Beaver products and truncation, whole on the 8-bit ring and at the edges of the 64-bit one.

use std::num::NonZeroU64;

use hushsum_core::mask::Seed;
use hushsum_core::mpc::{
    Divisor, Draw, Fault, Hello, Host, Message, Product, Seat, Tape, Triple, Truncation, open,
};
use hushsum_core::ring::{Element, Word};
use hushsum_core::wire::{self, Digest};
use hushsum_core::{Error, share};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

/// The parties, and a dealer with copies of their tapes.
struct Table {
    rng: ChaCha8Rng,
    tapes: Vec<[Tape; 2]>,
}

impl Table {
    fn new(parties: usize) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(parties as u64);
        let seeds: Vec<_> = (0..parties).map(|_| Seed::random(&mut rng)).collect();
        Self {
            rng,
            tapes: seeds.into_iter().map(|s| [Tape::new(s.clone()), Tape::new(s)]).collect(),
        }
    }

    /// The dealer's draws, and each party's with its seat.
    fn draw(&mut self) -> (Vec<Draw>, Vec<(Draw, Seat)>) {
        let parties = self.tapes.len();
        let both = self.tapes.iter_mut().enumerate().map(|(index, [dealer, party])| {
            (dealer.draw().unwrap(), (party.draw().unwrap(), Seat::new(index, parties).unwrap()))
        });
        both.unzip()
    }

    fn share<W: Word>(&mut self, values: &[i64]) -> Vec<Vec<Element<W>>> {
        let parties = self.tapes.len();
        let split =
            |&value| share::split(Element::from_signed(value), parties, &mut self.rng).unwrap();
        let shares: Vec<_> = values.iter().map(split).collect();
        (0..parties).map(|party| shares.iter().map(|shares| shares[party]).collect()).collect()
    }

    fn multiply<W: Word>(
        &mut self,
        product: Product,
        x: &[i64],
        y: &[i64],
        len: usize,
    ) -> Vec<i64> {
        let ((draws, seats), xs, ys) = (self.draw(), self.share::<W>(x), self.share::<W>(y));
        let mut correction = vec![0; len * size_of::<W>()];
        Triple::<W>::deal(&draws, product, &mut correction).unwrap();
        let mut opened = vec![0; (x.len() + y.len()) * size_of::<W>()];
        let masked = seats.into_iter().map(|(draw, seat)| {
            let mut opening = vec![0; opened.len()];
            let triple = Triple::new(draw, seat, product);
            let masked = triple.mask(&xs[seat.index()], &ys[seat.index()], &mut opening).unwrap();
            open::<W>(&mut opened, &opening).unwrap();
            (masked, seat)
        });
        total(len, masked.collect(), &correction, |masked, correction, result| {
            masked.combine(&opened, correction, result)
        })
    }

    fn divide<W: Word>(&mut self, x: &[i64], divisor: u64) -> Vec<i64> {
        let ((draws, seats), xs, divisor) = (self.draw(), self.share::<W>(x), prepared(divisor));
        let mut correction = vec![0; 2 * x.len() * size_of::<W>()];
        Truncation::<W>::deal(&draws, divisor, &mut correction).unwrap();
        let mut opened = vec![0; x.len() * size_of::<W>()];
        let masked = seats.into_iter().map(|(draw, seat)| {
            let mut opening = vec![0; opened.len()];
            let masked = Truncation::new(draw, seat, divisor).mask(&xs[seat.index()], &mut opening);
            open::<W>(&mut opened, &opening).unwrap();
            (masked.unwrap(), seat)
        });
        total(x.len(), masked.collect(), &correction, |masked, correction, result| {
            masked.combine(&opened, correction, result)
        })
    }
}

fn total<W: Word, T>(
    len: usize,
    parties: Vec<(T, Seat)>,
    correction: &[u8],
    combine: impl Fn(T, &[u8], &mut [Element<W>]) -> Result<(), Error>,
) -> Vec<i64> {
    let mut sum = vec![Element::default(); len];
    for (masked, seat) in parties {
        let mut result = vec![Element::from_signed(77); len];
        combine(masked, if seat.is_last() { correction } else { &[] }, &mut result).unwrap();
        sum.iter_mut().zip(result).for_each(|(sum, share)| *sum += share);
    }
    sum.into_iter().map(Element::signed).collect()
}

fn prepared(divisor: u64) -> Divisor {
    Divisor::new(NonZeroU64::new(divisor).unwrap())
}

fn is_under_one_unit_off(result: i64, x: i64, divisor: u64) -> bool {
    (i128::from(result) * i128::from(divisor) - i128::from(x)).abs() < divisor.into()
}

/// The quotient when the mask is `r`.
fn quotient<W: Word>(x: i64, r: i64, divisor: Divisor) -> i64 {
    let r = Element::<W>::from_signed(r);
    let opened = Element::from_signed(x) + Divisor::offset() + r;
    let others = [Element::from_signed(91), Element::from_signed(-17)];
    let [unsigned, signed] = divisor.quotients(r);
    let first = divisor.combine(true, opened, [unsigned - others[0], signed - others[1]]);
    (first + divisor.combine(false, opened, others)).signed()
}

#[test]
fn every_product_in_the_8_bit_ring_is_right() {
    let (x, y): (Vec<i64>, Vec<i64>) = (0..1 << 16).map(|i| (i >> 8, i & 255)).unzip();
    let expected: Vec<i64> = x.iter().zip(&y).map(|(x, y)| ((x * y) as i8).into()).collect();
    for parties in 2..=4 {
        let product = Product::Elementwise { len: x.len() };
        assert!(Table::new(parties).multiply::<u8>(product, &x, &y, x.len()) == expected);
    }
}

#[test]
fn matrix_products_of_every_small_shape_are_right() {
    for (parties, sizes) in (2..=4).cycle().zip(0..125) {
        let (rows, inner, columns) = (sizes / 25, sizes / 5 % 5, sizes % 5);
        let mut table = Table::new(parties);
        let mut random = |len| (0..len).map(|_| table.rng.random()).collect::<Vec<i64>>();
        let (x, y) = (random(rows * inner), random(inner * columns));
        let expected = (0..rows * columns).map(|at| {
            let terms = (0..inner)
                .map(|k| x[at / columns * inner + k].wrapping_mul(y[k * columns + at % columns]));
            terms.fold(0, i64::wrapping_add)
        });
        let product = Product::Matrix { rows, inner, columns };
        assert_eq!(
            table.multiply::<u64>(product, &x, &y, rows * columns),
            Vec::from_iter(expected)
        );
    }
}

#[test]
fn every_truncation_in_the_8_bit_ring_is_under_one_unit_off_for_every_mask() {
    for divisor in (1..=300).chain([u64::MAX]) {
        for x in -64..64 {
            let results: Vec<_> =
                (0..256).map(|r| quotient::<u8>(x, r, prepared(divisor))).collect();
            assert!(
                results.iter().all(|&q| is_under_one_unit_off(q, x, divisor)),
                "{x} / {divisor}"
            );
            if 128 % divisor == 0 {
                assert_eq!(results.iter().sum::<i64>() * divisor as i64, 256 * x, "it has no bias");
            }
        }
    }
}

#[test]
fn truncation_holds_at_the_edges_of_the_64_bit_ring() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    let around = |centres: &[i64]| -> Vec<i64> {
        centres.iter().flat_map(|centre| [-1, 0, 1].map(|step| centre.wrapping_add(step))).collect()
    };
    let powers = (0..64).flat_map(|bits| [(1 << bits) - 1, 1 << bits, (1 << bits) + 1u64]);
    for divisor in powers.chain([10, 1000, u64::MAX]).filter(|&divisor| divisor > 0) {
        for x in around(&[0, (1 << 62) - 2, 1 - (1 << 62), rng.random::<i64>() >> 2]) {
            for r in around(&[0, 1 << 62, i64::MIN, -1 << 62, divisor as i64, rng.random()]) {
                let result = quotient::<u64>(x, r, prepared(divisor));
                assert!(is_under_one_unit_off(result, x, divisor), "{x} / {divisor}, mask {r}");
            }
        }
    }
}

#[test]
fn vectors_are_truncated_by_any_number_of_parties() {
    let x: Vec<i64> = (-500..500).map(|i| i * i * i).collect();
    for (parties, divisor) in [(2, 1 << 16), (3, 10), (4, 1)] {
        let mut table = Table::new(parties);
        for results in [table.divide::<u32>(&x, divisor), table.divide::<u64>(&x, divisor)] {
            assert!(results.iter().zip(&x).all(|(&q, &x)| is_under_one_unit_off(q, x, divisor)));
        }
    }
}

#[test]
fn wrong_lengths_and_seats_are_errors() {
    let (mut table, product) = (Table::new(2), Product::Matrix { rows: 1, inner: 2, columns: 1 });
    let mut last = |product| {
        let (draw, seat) = table.draw().1.remove(1);
        Triple::<u64>::new(draw, seat, product)
    };
    let pair = [Element::default(); 2];
    let huge = Product::Matrix { rows: usize::MAX, inner: 2, columns: 1 };
    assert_eq!(last(huge).mask(&pair, &pair, &mut [0; 32]).err(), Some(Error::Length));
    assert_eq!(last(product).mask(&pair, &pair[1..], &mut [0; 24]).err(), Some(Error::Length));
    assert_eq!(last(product).mask(&pair, &pair, &mut [0; 31]).err(), Some(Error::Length));
    for (opened, correction, result) in [(31, 8, 1), (32, 0, 1), (32, 8, 2)] {
        let masked = last(product).mask(&pair, &pair, &mut [0; 32]).unwrap();
        let outcome =
            masked.combine(&vec![0; opened], &vec![0; correction], &mut { pair }[..result]);
        assert_eq!(outcome, Err(Error::Length));
    }
    for (opened, result) in [(8, 2), (16, 1)] {
        let ((draw, seat), divisor) = (table.draw().1.remove(0), prepared(3));
        let masked = Truncation::<u64>::new(draw, seat, divisor).mask(&pair, &mut [0; 16]).unwrap();
        assert_eq!(
            masked.combine(&vec![0; opened], &[], &mut { pair }[..result]),
            Err(Error::Length)
        );
    }
    assert_eq!(Seat::new(1, 3).map(|seat| (seat.index(), seat.parties())), Ok((1, 3)));
    assert_eq!(Triple::<u64>::deal(&[], product, &mut [0; 8]), Err(Error::Parties));
    assert_eq!(open::<u64>(&mut [0; 8], &[0; 16]), Err(Error::Length));
    assert_eq!([Seat::new(2, 2), Seat::new(0, 5)], [Err(Error::Seat), Err(Error::Parties)]);
}

#[test]
fn a_tape_never_repeats_a_stream() {
    let mut tape = Tape::new(Seed::from_bytes([0; 32]));
    let draws: Vec<_> = (0..50).map(|_| tape.draw().unwrap()).collect();
    let streams = draws.iter().flat_map(|draw| (0..20).map(|index| *draw.stream(index).expose()));
    assert_eq!(streams.collect::<std::collections::HashSet<_>>().len(), 1000);
}

#[test]
fn messages_have_their_documented_bytes_and_show_no_secret() {
    let (digest, secret) = (Digest([1; 32]), [0xab; 32]);
    let hello = Hello { program: digest, sharings: Digest([2; 32]), nonce: [3; 16] };
    let cases: [(Message, &[&[u8]]); 10] = [
        (Message::Hello(hello), &[&[1, 0], &[1; 32], &[2; 32], &[3; 16]]),
        (Message::Pad(secret), &[&[1, 1], &secret]),
        (Message::Orders(&[7]), &[&[1, 2, 1, 7]]),
        (Message::Deal { run: digest, seed: secret }, &[&[1, 3], &[1; 32], &secret]),
        (Message::Correction(&secret), &[&[1, 4, 32], &secret]),
        (Message::Opening(&secret), &[&[1, 5, 32], &secret]),
        (Message::Alive(1), &[&[1, 6, 1, 0, 0, 0]]),
        (Message::Bye, &[&[1, 7]]),
        (Message::Abort(Host::Party(2), Fault::Stalled), &[&[1, 8, 0, 2, 3]]),
        (Message::Abort(Host::Dealer, Fault::Absent), &[&[1, 8, 1, 0]]),
    ];
    for (message, parts) in cases {
        let (bytes, buffer) = (parts.concat(), &mut [0; 100]);
        assert_eq!(wire::encode(&message, buffer).unwrap(), bytes);
        assert_eq!(wire::encode(&wire::decode::<Message>(&bytes).unwrap(), buffer).unwrap(), bytes);
        assert!(wire::decode::<Message>(&bytes[..bytes.len() - 1]).is_err());
        assert_eq!(
            wire::decode::<Message>(&[&bytes[..], &[0]].concat()).err(),
            Some(Error::TrailingBytes)
        );
        let shown = format!("{message:?}");
        assert!(!shown.contains("171") && !shown.contains("abab"), "{shown}");
    }
    let lying_length = [1, 5, 0x80, 0x80, 0x80, 0x80, 0x10, 0, 0];
    assert_eq!(wire::decode::<Message>(&lying_length).err(), Some(Error::Malformed));
}
