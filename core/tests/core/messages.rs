//! Which tasks, rounds, layouts and keys are accepted.

use crate::common::{aggregator, aggregators, bytes, metrics, round_fields, task_fields};
use hushsum_core::dtype::DType;
use hushsum_core::keys::{Credentials, DeviceId, PublicKey};
use hushsum_core::layout::{self, Entry, Layout, Role, Span};

use hushsum_core::ring::Ring;
use hushsum_core::round::{Round, RoundFields};
use hushsum_core::task::{Task, TaskFields, UpdateKind};
use hushsum_core::wire::{self, Digest};
use hushsum_core::{Bound, Error};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

fn verdict(change: impl FnOnce(&mut TaskFields<'static>)) -> Result<(), Error> {
    let mut fields = task_fields();
    change(&mut fields);
    Task::parse(&bytes(&fields)).map(|task| assert_eq!(task.fields(), &fields))
}

#[test]
fn a_task_is_refused_exactly_when_its_worst_sum_could_wrap() {
    // A clipped value is 8 * 2^4 = 128 units, and 256 * 128 is one too many for 16 bits.
    let small = |devices, weight| {
        verdict(|task| {
            (task.ring, task.max_devices, task.max_weight) = (Ring::Z16, devices, weight)
        })
    };
    assert_eq!([small(255, 0), small(256, 0)], [Ok(()), Err(Error::Overflow)]);
    assert_eq!([small(5, 51), small(4, 64)], [Ok(()), Err(Error::Overflow)]);
    assert_eq!(verdict(|task| task.frac_bits = i16::MAX), Err(Error::Overflow));
}

#[test]
fn the_most_fractional_bits_fit_and_one_more_does_not() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    for _ in 0..500 {
        let clip = Bound::new(f32::from_bits(rng.random_range(1 << 23..255 << 23))).unwrap();
        let (ring, weight) =
            (Ring::ALL[rng.random_range(0..3)], rng.random::<u32>() >> rng.random_range(0..32));
        let base = TaskFields {
            ring,
            clip,
            max_weight: weight,
            max_devices: rng.random_range(2..1000),
            ..task_fields()
        };
        let most = clip.most_frac_bits(weight.max(1), base.room_per_device()).unwrap();
        let with = |frac_bits| verdict(|task| *task = TaskFields { frac_bits, ..base });
        assert_eq!([with(most), with(most + 1)], [Ok(()), Err(Error::Overflow)]);
        let worst = f64::from(clip.get()) * f64::from(weight.max(1)) * 2f64.powi(most.into());
        assert!(worst * f64::from(base.max_devices) <= ring.max_magnitude() as f64);
    }
}

#[test]
fn a_value_keeps_at_least_four_bits() {
    assert_eq!(verdict(|task| task.frac_bits = 1), Ok(()));
    assert_eq!(verdict(|task| task.frac_bits = 0), Err(Error::Precision));
    assert_eq!(verdict(|task| task.frac_bits = i16::MIN), Err(Error::Precision));
}

#[test]
fn a_task_that_makes_no_sense_is_refused_with_its_cause() {
    assert_eq!(verdict(|task| task.aggregators = aggregators(0..1)), Err(Error::Parties));
    assert_eq!(verdict(|task| task.aggregators = aggregators(0..5)), Err(Error::Parties));
    assert_eq!(verdict(|task| task.aggregators = aggregators([0, 1, 0])), Err(Error::RepeatedKey));
    assert_eq!(verdict(|task| task.collector = &task.aggregators[1]), Err(Error::RepeatedKey));
    assert_eq!(verdict(|task| task.min_devices = 0), Err(Error::DeviceLimits));
    assert_eq!(verdict(|task| task.min_devices = 11), Err(Error::DeviceLimits));
    assert_eq!(verdict(|task| task.metrics = metrics(&["a", "b", "a"], 1.0)), Err(Error::Metrics));
    assert_eq!(verdict(|task| task.metrics = metrics(&[""], 1.0)), Err(Error::Metrics));
    let letters: Vec<_> = "a b c d e f g h i j k l m n o p q".split(' ').collect();
    assert_eq!(verdict(|task| task.metrics = metrics(&letters[1..], 1.0)), Ok(()));
    assert_eq!(verdict(|task| task.metrics = metrics(&letters, 1.0)), Err(Error::Metrics));
    assert_eq!(verdict(|task| task.metrics = &metrics(&["a"], 1.0)[..5]), Err(Error::Malformed));
    assert_eq!(verdict(|task| task.prescales = &[0]), Err(Error::Malformed));
    assert_eq!(verdict(|task| task.prescales = &[0xff, 0x7f]), Err(Error::Malformed));
}

#[test]
fn a_norm_bound_needs_a_plain_task_with_room_for_it() {
    let bounded = |change: fn(&mut TaskFields<'static>)| {
        verdict(|task| {
            (task.norm_bound, task.prescales) = (1000, &[0; 6]);
            change(task);
        })
    };
    assert_eq!(bounded(|_| ()), Ok(()));
    assert_eq!(bounded(|task| task.ring = Ring::Z64), Err(Error::NormBoundTask));
    assert_eq!(bounded(|task| task.max_weight = 2), Err(Error::NormBoundTask));
    assert_eq!(bounded(|task| task.update = UpdateKind::Weights), Err(Error::NormBoundTask));
    assert_eq!(bounded(|task| task.prescales = &[0, 0, 1, 0]), Err(Error::NormBoundTask));
    assert_eq!(bounded(|task| task.max_devices = 1_073_741), Ok(()));
    assert_eq!(bounded(|task| task.max_devices = 1_073_742), Err(Error::Overflow));
    assert_eq!(bounded(|task| task.norm_bound = 17_179_870), Err(Error::Overflow));
}

#[test]
fn only_a_critical_extension_stops_an_old_device() {
    const IGNORABLE: &[u8] = &[9, 0, 0, 2, 0xaa, 0xbb];
    const THEN_CRITICAL: &[u8] = &[9, 0, 0, 0, 5, 1, 1, 0];
    let cases: [(&[u8], _); 3] = [
        (IGNORABLE, Ok(())),
        (THEN_CRITICAL, Err(Error::CriticalExtension(261))),
        (&IGNORABLE[..5], Err(Error::Malformed)),
    ];
    for (extensions, expected) in cases {
        assert_eq!(verdict(|task| task.extensions = extensions), expected);
        let round = Round::parse(&bytes(&RoundFields { extensions, ..round_fields() }));
        assert_eq!(round.map(drop), expected);
    }
}

#[test]
fn a_message_has_one_encoding() {
    type Parse = fn(&[u8]) -> Result<Digest, Error>;
    let task: Parse = |bytes| Task::parse(bytes).map(|task| task.digest());
    let round: Parse = |bytes| Round::parse(bytes).map(|round| round.digest());
    for (valid, parse) in [(bytes(&task_fields()), task), (bytes(&round_fields()), round)] {
        assert_eq!(parse(&valid), Ok(Digest::of(&valid)));
        assert_eq!(parse(&[&valid[..], &[0]].concat()), Err(Error::TrailingBytes));
        assert_eq!(parse(&[&[2], &valid[1..]].concat()), Err(Error::Version(2)));
        let padded_last_length = [&valid[..valid.len() - 1], &[0x80, 0]].concat();
        assert_eq!(parse(&padded_last_length), Err(Error::Malformed));
        for cut in 0..valid.len() {
            assert_eq!(parse(&valid[..cut]), Err(Error::Malformed));
        }
    }
    assert_eq!(wire::encode(&round_fields(), &mut [0; 20]), Err(Error::BufferTooSmall));
}

#[test]
fn a_damaged_task_is_refused_or_read_as_what_it_now_says() {
    let rng = &mut ChaCha8Rng::seed_from_u64(2);
    let (valid, mut accepted) = (bytes(&task_fields()), 0);
    for _ in 0..20_000 {
        let mut damaged = valid.clone();
        for _ in 0..rng.random_range(1..4) {
            damaged[rng.random_range(0..valid.len())] = rng.random();
        }
        if let Ok(task) = Task::parse(&damaged) {
            assert_eq!(bytes(task.fields()), damaged);
            accepted += 1;
        }
    }
    assert!((1..20_000).contains(&accepted));
}

#[test]
fn a_layout_digest_covers_every_field() {
    let base = Entry { name: "a", shape: &[2, 3], dtype: DType::F32, role: Role::Trained };
    let variants = [
        base,
        Entry { name: "b", ..base },
        Entry { shape: &[3, 2], ..base },
        Entry { shape: &[2, 3, 1], ..base },
        Entry { dtype: DType::F16, ..base },
        Entry { role: Role::Buffer, ..base },
    ];
    let digests: std::collections::HashSet<_> =
        variants.map(|entry| layout::digest([entry]).unwrap()).into();
    assert_eq!(digests.len(), variants.len());
    assert_eq!(layout::digest([variants[1], base]), Err(Error::LayoutOrder));
    assert_eq!(layout::digest([base, base]), Err(Error::LayoutOrder));
    assert_eq!(layout::digest([Entry { dtype: DType::I64, ..base }]), Err(Error::TrainedInteger));
    for lens in [[0, 0], [u32::MAX, 1]] {
        let spans = lens.map(|len| Span { len, role: Role::Trained });
        assert_eq!(Layout::new(&crate::common::LAYOUT, &spans).unwrap_err(), Error::LayoutSize);
    }
}

#[test]
fn a_key_of_low_order_is_refused_on_both_sides() {
    let mut one = [0; 32];
    one[0] = 1;
    for weak in [PublicKey([0; 32]), PublicKey(one)] {
        assert_eq!(aggregator(0).pair_with_device(&weak).unwrap_err(), Error::WeakKey);
        assert_eq!(
            aggregator(0).credentials(&[aggregator(1).public(), weak]).unwrap_err(),
            Error::WeakKey
        );
    }
}

#[test]
fn credentials_are_stored_whole() {
    let credentials = aggregator(9).credentials(aggregators(0..3)).unwrap();
    let stored = *credentials.expose();
    let pair = aggregator(1).pair_with_device(&aggregator(9).public()).unwrap();
    assert_eq!(stored[..18], [&[1, 3], &credentials.id().0[..]].concat());
    assert_eq!(stored[82..146], [aggregator(1).public().0, *pair.expose()].concat());
    assert_eq!(Credentials::from_bytes(&stored).unwrap().expose(), &stored);
    assert_eq!(Credentials::from_bytes(&stored[..277]).unwrap_err(), Error::Keys);
    for written in 0..stored.len() {
        let mut cut_short = stored;
        cut_short[written..].fill(0xff);
        assert_eq!(Credentials::from_bytes(&cut_short).unwrap_err(), Error::Keys);
    }
}

#[test]
fn a_device_id_starts_the_digest_of_its_key() {
    // SHA-256 of 32 zero bytes.
    assert_eq!(DeviceId::of(&PublicKey([0; 32])).to_string(), "66687aadf862bd776c8fc18b8e9f8e20");
}

#[test]
fn a_task_says_how_much_room_and_precision_it_has() {
    let fields = task_fields();
    assert_eq!((fields.clip.get(), fields.room_per_device()), (8.0, 214_748_364));
    let limit = |max_devices| TaskFields { max_devices, ..fields }.max_norm_bound();
    assert_eq!([limit(10), limit(1000)], [17_179_869, 1_073_741]);
    assert_eq!(fields.clip.most_frac_bits(1, u64::MAX / 2), Some(59));
    assert_eq!(fields.clip.most_frac_bits(u32::MAX, 1), Some(-35));

    // A value of weight 1 has 2 units.
    let light = bytes(&TaskFields { frac_bits: -2, max_weight: 100, ..fields });
    assert_eq!(
        [7, 8].map(|weight| Task::parse(&light).unwrap().is_precise_at(weight)),
        [false, true]
    );
}

#[test]
fn types_have_the_names_of_the_protocol() {
    let names = DType::ALL.map(|dtype| dtype.to_string()).join(" ");
    assert_eq!(names, "f16 bf16 f32 f64 i8 i16 i32 i64 u8 u16 u32 u64 bool");
}

#[test]
fn a_list_may_have_any_length_around_the_edges_of_its_varint() {
    for len in [126, 128, 130, 16_382, 16_384, 16_512] {
        let (fields, buffer) =
            (TaskFields { prescales: vec![0; len].leak(), ..task_fields() }, &mut [0; 17_000]);
        let task = Task::parse(wire::encode(&fields, buffer).unwrap());
        assert_eq!(task.map(|task| task.fields().prescales.len()), Ok(len));
    }
}
