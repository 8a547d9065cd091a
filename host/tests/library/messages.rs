//! Messages between servers. This is a program of its own because it replaces the allocator.

use hushsum::round::message::{MemberList, Members, Message, SealedShare, Verdicts};
use hushsum::round::{Error, Round};
use hushsum_core::Error::{Malformed, TrailingBytes, Version};
use hushsum_core::wire::Digest;

type Parse = fn(&[u8]) -> Result<Vec<u8>, Error>;

fn reencoded<M: Message>(bytes: &[u8]) -> Result<Vec<u8>, Error> {
    M::from_bytes(bytes).map(|message| message.to_bytes())
}

#[test]
fn a_huge_length_is_an_error_without_an_allocation() {
    const TWO_TO_32: [u8; 5] = [0x80, 0x80, 0x80, 0x80, 0x10];
    let cases: [(Parse, Vec<u8>); 3] = [
        (reencoded::<Verdicts>, [&[1][..], &TWO_TO_32, &[1; 3]].concat()),
        (reencoded::<Members>, [&[1; 5][..], &TWO_TO_32, &[1; 3]].concat()),
        (reencoded::<SealedShare>, [&[1; 74][..], &[0], &TWO_TO_32].concat()),
    ];
    for (parse, bytes) in cases {
        let allocations = allocation_counter::measure(|| {
            assert!(matches!(parse(&bytes), Err(Error::Protocol(Malformed))));
        });
        assert_eq!(allocations.count_total, 0, "{bytes:?}");
    }
}

#[test]
fn a_message_is_exactly_its_bytes() {
    let list = [&[7, 0, 0, 0, 2, 0, 0, 0][..], &[9; 32]].concat();
    let cases: [(Parse, Vec<u8>); 5] = [
        (reencoded::<Verdicts>, vec![1, 2, 1, 0]),
        (reencoded::<Members>, [&[1, 7, 0, 0, 0, 1][..], &[5; 48]].concat()),
        (reencoded::<MemberList>, [&[1], &list[..]].concat()),
        (
            reencoded::<SealedShare>,
            [&[1, 0], &list[..], &[3; 32], &[1], &[4; 16], &[2, 5, 5]].concat(),
        ),
        (
            |bytes| Round::parse(bytes.into()).map(|round| round.bytes().into()),
            Round::new(7, Digest([9; 32]), -1, b"lr").unwrap().bytes().into(),
        ),
    ];
    assert!(matches!(Verdicts::from_bytes(&[1, 1, 2]), Err(Error::Protocol(Malformed))));
    for (parse, valid) in cases {
        assert_eq!(parse(&valid).unwrap(), valid);
        assert!(matches!(parse(&[&valid[..], &[0]].concat()), Err(Error::Protocol(TrailingBytes))));
        assert!(matches!(parse(&[&[2], &valid[1..]].concat()), Err(Error::Protocol(Version(2)))));
        assert!(
            (0..valid.len())
                .all(|cut| matches!(parse(&valid[..cut]), Err(Error::Protocol(Malformed))))
        );
    }
}
