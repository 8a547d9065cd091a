//! Batches of devices, and their images for flash.

use std::collections::BTreeMap;
use std::fs;

use hushsum_core::keys::Credentials;

use crate::Folder;

const PROVISION: &str = "provision --aggregator a.pem --aggregator b.pem";

fn factory() -> Folder {
    let folder = Folder::new();
    ["a", "b"].iter().for_each(|name| _ = folder.json(&format!("keygen --x25519 -o {name}.pem")));
    folder
}

fn roster(folder: &Folder) -> String {
    fs::read_to_string(folder.path("devices/roster.txt")).unwrap()
}

#[test]
fn a_later_batch_continues_the_numbers_and_the_roster() {
    let folder = factory();
    folder.json(&format!("{PROVISION} --count 2"));
    let first = roster(&folder);
    fs::remove_file(folder.path("devices/device-0002.keys")).unwrap();
    let utf_16 = Vec::from_iter(
        format!("\u{feff}{}", first.trim().replace('\n', "\r\n"))
            .encode_utf16()
            .flat_map(u16::to_le_bytes),
    );
    fs::write(folder.path("devices/roster.txt"), utf_16).unwrap();
    assert_eq!(folder.json(&format!("{PROVISION} --count 2 --c"))["first"], "device-0003.h");

    // The file of a batch that was cut off.
    fs::write(folder.path("devices/device-0005.keys"), "kept").unwrap();
    std::thread::scope(|scope| {
        (0..4).for_each(|_| _ = scope.spawn(|| folder.json(&format!("{PROVISION} --count 20"))))
    });
    let all = roster(&folder);
    assert!(all.starts_with(&first) && all.contains("device-0085.keys"));
    assert_eq!(hushsum::config::roster(&all).map(Result::unwrap).count(), 84);
    assert_eq!(fs::read(folder.path("devices/device-0005.keys")).unwrap(), b"kept");
}

#[test]
fn serial_numbers_name_the_files_and_none_is_used_twice() {
    let (folder, command) = (factory(), format!("{PROVISION} --serials batch.csv"));
    let write = |text: &str| fs::write(folder.path("batch.csv"), text).unwrap();
    write("\u{feff}Serial number,\r\n\"SN-007\",\r\n,\r\n aa:bb:cc:dd:ee:ff # a spare\r\n00042");
    assert_eq!(folder.json(&command)["devices"], 3);
    let before = roster(&folder);
    for name in
        ["SN-007", "aa-bb-cc-dd-ee-ff", "00042"].map(|serial| format!("device-{serial}.keys"))
    {
        assert!(before.contains(&name) && folder.path("devices").join(name).exists());
    }
    for (text, cause) in [
        ("1\nsn-007", "line 2 of the serials: sn-007 comes twice, or has its keys already"),
        ("1\n1", "line 2"),
        ("1\n../2", "line 2"),
        ("1,blue", "each line has one"),
        ("1.23E+11", "each line has one"),
        ("Devices\n1", "line 1"),
        ("", "and not 0"),
    ] {
        write(text);
        folder.refuses(&command, &[cause]);
        assert!(roster(&folder) == before && !folder.path("devices/device-1.keys").exists());
    }
}

/// Intel HEX, read again from its specification.
fn read_hex(text: &str) -> BTreeMap<u32, u8> {
    let (mut flash, mut upper) = (BTreeMap::new(), 0);
    assert!(text.ends_with(":00000001FF\n"));
    for record in text.lines().map(|line| hex::decode(&line[1..]).unwrap()) {
        assert_eq!(record.iter().fold(0u8, |sum, &byte| sum.wrapping_add(byte)), 0);
        let (offset, data) =
            (u16::from_be_bytes([record[1], record[2]]), &record[4..][..record[0].into()]);
        match record[3] {
            0 => flash.extend(
                data.iter().zip(0..).map(|(&byte, at)| (upper + u32::from(offset + at), byte)),
            ),
            4 => upper = u32::from_be_bytes([data[0], data[1], 0, 0]),
            kind => assert_eq!(kind, 1),
        }
    }
    flash
}

fn read_uf2(file: &[u8], family: u32) -> BTreeMap<u32, u8> {
    let mut flash = BTreeMap::new();
    for (block, number) in file.chunks(512).zip(0..) {
        let word = |index: usize| u32::from_le_bytes(block.as_chunks().0[index]);
        assert!(block.starts_with(b"UF2\nWQ]\x9e") && block.ends_with(b"0o\xb1\n"));
        assert_eq!(
            [2, 4, 5, 6, 7].map(word),
            [0x2000, 256, number, file.len() as u32 / 512, family]
        );
        flash.extend((word(3)..).zip(block[32..288].iter().copied()));
    }
    flash
}

#[test]
fn an_image_has_the_keys_and_a_counter_of_zero_at_their_addresses() {
    let folder = factory();
    folder.json(&format!(
        "{PROVISION} --count 1 --image hex --keys-at 0x0800FF80 --counter-at 0x800"
    ));
    folder.json(&format!("{PROVISION} --count 1 --image uf2 --family RP2040 --keys-at 0x101fe000 --counter-at 0x101ff000"));
    let hex = read_hex(&fs::read_to_string(folder.path("devices/device-0001.hex")).unwrap());
    let uf2 = read_uf2(&fs::read(folder.path("devices/device-0002.uf2")).unwrap(), 0xe48b_ff56);
    assert_eq!((hex.len(), uf2.len()), (282, 8192));
    for (mut flash, keys_at, counter_at) in
        [(hex, 0x0800_ff80, 0x800), (uf2, 0x101f_e000, 0x101f_f000)]
    {
        let mut take = |start: u32, len| {
            Vec::from_iter((start..start + len).map(|at| flash.remove(&at).unwrap()))
        };
        assert!(
            roster(&folder)
                .contains(&Credentials::from_bytes(&take(keys_at, 278)).unwrap().id().to_string())
        );
        assert_eq!(take(counter_at, 4), [0; 4]);
        assert!(flash.values().all(|&byte| byte == 0xff));
    }
    for (options, cause) in [
        ("hex --keys-at 0x1000 --counter-at 0x1114", "within the keys"),
        ("hex --keys-at 0xffffff00 --counter-at 0x0", "last address"),
        ("hex --keys-at 1000 --counter-at 0x0", "start with 0x"),
        ("hex --keys-at 0x1000", "--counter-at"),
        ("hex --keys-at 0x1000 --counter-at 0x0 --c", "not both"),
        ("uf2 --keys-at 0x1000 --counter-at 0x0", "--family"),
        ("uf2 --family 0x1 --keys-at 0x1100 --counter-at 0x0", "multiple of 4096"),
    ] {
        folder.refuses(&format!("{PROVISION} --count 1 -o other --image {options}"), &[cause]);
    }
}
