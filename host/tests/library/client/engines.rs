//! A chip's own AES and SHA-256.

use super::*;

thread_local! {
    static HASH: RefCell<Hasher> = RefCell::default();
    /// The calls to each engine, and that from which AES does nothing.
    static CALLS: Cell<[u32; 2]> = const { Cell::new([0; 2]) };
    static IDLE_FROM: Cell<u32> = const { Cell::new(u32::MAX) };
}

extern "C" fn aes(key: &[u8; 32], blocks: &mut [u8; 64]) -> i32 {
    let [calls, others] = CALLS.get();
    CALLS.set([calls + 1, others]);
    if calls < IDLE_FROM.get() {
        aes::Aes256Enc::new(key.into()).encrypt_blocks(aes::Block::slice_as_chunks_mut(blocks).0);
    }
    0
}

extern "C" fn aes_with_its_key_reversed(key: &[u8; 32], blocks: &mut [u8; 64]) -> i32 {
    aes(&std::array::from_fn(|i| key[31 - i]), blocks)
}

#[allow(unsafe_code, reason = "FFI")]
extern "C" fn sha256(bytes: *const u8, len: usize, digest: Option<&mut [u8; 32]>) -> i32 {
    CALLS.set([CALLS.get()[0], CALLS.get()[1] + 1]);
    // SAFETY: the client passes a slice.
    HASH.with_borrow_mut(|hash| hash.update(unsafe { std::slice::from_raw_parts(bytes, len) }));
    digest.into_iter().for_each(|digest| *digest = HASH.take().finish().0);
    0
}

extern "C" fn sha256_of_whole_words(
    bytes: *const u8,
    len: usize,
    digest: Option<&mut [u8; 32]>,
) -> i32 {
    sha256(bytes, len & !3, digest)
}

fn with_engines(task: &Task, chip: &mut Chip) {
    chip.config = config(task, 100);
    chip.config.engines.aes = Some(aes);
    chip.config.engines.sha256 = Some(sha256);
    chip.reboot();
}

#[test]
fn the_chips_engines_make_the_masks_where_the_task_allows_and_the_tags() {
    for (plan, masks) in
        [(plan(), 48..999), (Plan { self_scaling: false, max_weight: None, ..plan() }, 0..9)]
    {
        let leader = &mut simulation(&plan);
        let mut chip = Chip::enroll(leader, 100);
        with_engines(leader.task(), &mut chip);
        CALLS.set([0; 2]);
        assert_near(
            &complete(leader, &mut chip, |leader| open(leader, &model(1)), &mut |_, _, _| None),
            1e-6,
            step,
        );
        assert!(masks.contains(&CALLS.get()[0]) && CALLS.get()[1] > 200, "{:?}", CALLS.get());
    }
}

#[test]
fn a_wrong_engine_is_refused_and_one_that_stops_gives_nothing_away() {
    let (mut leader, mut chip, round) = ready();
    for (aes, sha256) in
        [(Some(aes_with_its_key_reversed as _), None), (None, Some(sha256_of_whole_words as _))]
    {
        let mut config = chip.config;
        (config.engines.aes, config.engines.sha256) = (aes, sha256);
        assert_eq!(Client::new(&chip.keys, &config, 9999).err(), Some(Error::Engine));
    }
    with_engines(leader.task(), &mut chip);
    chip.step = Box::new(|_| 0.0);
    CALLS.set([0; 2]);
    assert_eq!(chip.turn(&mut in_memory(&mut leader)), REPORTED);
    leader.abandon(&round).unwrap();
    let (all, round) = (CALLS.get()[0], open(&mut leader, &model(0)));
    for calls in [0, 1, 2, 20, all - 2, all - 1] {
        IDLE_FROM.set(CALLS.get()[0] + calls);
        let outcome = chip.turn(&mut |packet| {
            assert!(
                packet[0] < 0x24
                    || packet[30.min(packet.len())..].windows(24).all(|bytes| bytes != [0; 24])
            );
            in_memory(&mut leader)(packet)
        });
        assert_eq!(
            (outcome, leader.reports(&round).unwrap()),
            (failed(Error::Engine), 0),
            "{calls}"
        );
    }
}
