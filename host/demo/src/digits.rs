//! The demo's data: 1,797 handwritten digits of 8 by 8 pixels.
//!
//! `digits.csv` is the test part of "Optical Recognition of Handwritten Digits" by E. Alpaydin and
//! C. Kaynak (UCI Machine Learning Repository, <https://doi.org/10.24432/C50P49>, CC BY 4.0), as
//! scikit-learn ships it. A row is 64 pixel counts from 0 to 16, then the digit.

use rand::seq::SliceRandom;
use rand::{Rng, RngExt};

pub const PIXELS: usize = 64;
pub const CLASSES: usize = 10;

/// All rows but every fifth.
pub const TRAINING_ROWS: u32 = 1437;

#[derive(Clone)]
pub struct Digit {
    /// From 0 to 1.
    pub pixels: [f32; PIXELS],
    pub label: usize,
}

/// The training rows and the held-out ones, which are the same under every seed.
pub fn load() -> (Vec<Digit>, Vec<Digit>) {
    let (mut training, mut held_out) = (Vec::new(), Vec::new());
    for (row, line) in include_str!("digits.csv").lines().enumerate() {
        let fields: Vec<u8> = line
            .split(',')
            .map(|field| field.parse::<u8>().expect("the data is embedded"))
            .collect();
        let digit = Digit {
            pixels: std::array::from_fn(|i| f32::from(fields[i]) / 16.0),
            label: fields[PIXELS].into(),
        };
        if row % 5 == 0 { &mut held_out } else { &mut training }.push(digit);
    }
    (training, held_out)
}

/// Deals the rows out unevenly, and at least one to each device.
pub fn deal(mut rows: Vec<Digit>, devices: usize, rng: &mut impl Rng) -> Vec<Vec<Digit>> {
    rows.shuffle(rng);
    let mut hands = vec![Vec::new(); devices];
    for (i, row) in rows.into_iter().enumerate() {
        let favoured = rng.random_range(0..devices).min(rng.random_range(0..2 * devices));
        hands[if i < devices { i } else { favoured }].push(row);
    }
    hands
}
