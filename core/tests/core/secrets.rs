//! What secrets leave behind, in print and in memory.

use hushsum_core::keys::SecretKey;
use hushsum_core::mask::Seed;
use hushsum_core::mpc::{Fault, Host, Message};
use hushsum_core::report::Tag;
use hushsum_core::ring::Element;
use hushsum_core::wire::Digest;

use crate::common::{aggregator, aggregators};

#[test]
fn secrets_are_not_printed() {
    let key = SecretKey::from_bytes([77; 32]);
    let pair = key.pair_with_device(&aggregator(0).public()).unwrap();
    let printed =
        format!("{key:?} {pair:?} {:?} {:?}", Seed::from_bytes([77; 32]), Element::new(77u32));
    assert_eq!(printed, "SecretKey(..) PairKey(..) Seed(..) Element(..)");
}

#[test]
fn what_is_public_is_printed() {
    let credentials = SecretKey::from_bytes([77; 32]).credentials(aggregators(0..2)).unwrap();
    let id = hex::encode(credentials.id().0);
    assert_eq!(
        format!("{credentials:?} {:?}", credentials.id()),
        format!("Credentials({id}) {id}")
    );
    assert_eq!(format!("{:?}", Tag([0xab; 16])), "Tag(..)");
    assert_eq!(format!("{:?}", Digest([0xab; 32])), "ab".repeat(32));
    assert!(
        format!("{:?}", Message::Abort(Host::Party(2), Fault::Lost)).starts_with("Abort(party 2 ")
    );
}

#[test]
#[cfg(target_os = "linux")]
fn secrets_are_wiped_when_dropped() {
    use hushsum_core::dtype::DType;
    use hushsum_core::encode::{Encoder, Scale};
    use hushsum_core::{Bound, share};

    use crate::common::assert_wiped;

    assert_wiped(Seed::from_bytes([77; 32]), &[77; 4]);
    let credentials = SecretKey::from_bytes([77; 32]).credentials(aggregators(0..2)).unwrap();
    let pair_key = credentials.expose()[50..82].to_vec();
    assert_wiped(credentials, &pair_key);

    let shares = share::split(Element::new(1u64), 2, &mut rand::rng()).unwrap();
    let share = shares[1].word().to_ne_bytes();
    assert_wiped(shares, &share);
    let scale = Scale::new(DType::F32, 0, Bound::new(1.0).unwrap(), 4);
    assert_wiped(Encoder::new(scale, Some(0x4d4d_4d4d)), &[0x4d; 4]);
}
