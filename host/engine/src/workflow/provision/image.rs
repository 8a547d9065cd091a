//! A device's keys and its counter, as a file that a programmer or a boot loader writes to flash.

use hushsum_core::keys::Credentials;
use ihex::Record;
use zeroize::Zeroizing;

use crate::{Result, ensure};

/// That of `port_load` in the example firmware.
const COUNTER: [u8; 4] = [0; 4];

/// An RP2040 can lose a UF2 file's data unless that fills its sectors (erratum E14).
const SECTOR: u32 = 4096;
const UF2_PAYLOAD: usize = 256;

/// Where in flash a device's keys and its counter go.
#[derive(Clone, Copy, Debug)]
pub struct Image {
    /// That of the file.
    pub format: ImageFormat,
    /// The address of the keys.
    pub keys_at: u32,
    /// That of the counter, which the firmware rewrites. Erasing it must leave the keys alone.
    pub counter_at: u32,
}

/// A format of files for flash.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum ImageFormat {
    /// Intel HEX.
    Hex,
    /// UF2, for the chips of this family.
    Uf2(u32),
}

impl Image {
    pub(super) fn check(self) -> Result<()> {
        let (step, keys_len) = match self.format {
            ImageFormat::Hex => (4, Credentials::LEN as u64),
            ImageFormat::Uf2(_) => (SECTOR, SECTOR.into()),
        };
        for (option, address) in [("keys_at", self.keys_at), ("counter_at", self.counter_at)] {
            ensure!(
                Options,
                address % step == 0,
                "option `{option}`: in this format it is a multiple of {step}"
            );
        }
        let keys = u64::from(self.keys_at)..u64::from(self.keys_at) + keys_len;
        ensure!(
            Options,
            keys.end <= 1 << 32,
            "option `keys_at`: the keys would pass the last address"
        );
        ensure!(
            Options,
            !keys.contains(&self.counter_at.into()),
            "option `counter_at`: that is within the keys; give the counter a page of its own"
        );
        Ok(())
    }

    pub(super) fn extension(self) -> &'static str {
        match self.format {
            ImageFormat::Hex => "hex",
            ImageFormat::Uf2(_) => "uf2",
        }
    }

    pub(super) fn of(self, credentials: &Credentials) -> Zeroizing<Vec<u8>> {
        let mut parts = [(self.keys_at, &credentials.expose()[..]), (self.counter_at, &COUNTER)];
        parts.sort_by_key(|&(address, _)| address);
        Zeroizing::new(match self.format {
            ImageFormat::Hex => intel_hex(&parts),
            ImageFormat::Uf2(family) => uf2(&parts, family),
        })
    }
}

fn intel_hex(parts: &[(u32, &[u8])]) -> Vec<u8> {
    let (mut records, mut upper) = (Vec::new(), None);
    for &(start, bytes) in parts {
        // A word cannot lie across the end of 64 KiB, which a record must not.
        for (word, index) in bytes.chunks(4).zip(0..) {
            let address = start + 4 * index;
            let page = (address >> 16) as u16;
            records.extend(
                (upper.replace(page) != Some(page)).then_some(Record::ExtendedLinearAddress(page)),
            );
            records.push(Record::Data { offset: address as u16, value: word.into() });
        }
    }
    records.push(Record::EndOfFile);
    ihex::create_object_file_representation(&records)
        .expect("the records are short, and have an end")
        .into()
}

fn uf2(parts: &[(u32, &[u8])], family: u32) -> Vec<u8> {
    const HAS_FAMILY: u32 = 0x2000;
    let each = SECTOR / UF2_PAYLOAD as u32;
    let mut file = Vec::with_capacity(512 * each as usize * parts.len());
    for (&(start, bytes), part) in parts.iter().zip(0..) {
        let mut sector = Zeroizing::new([0xff; SECTOR as usize]);
        sector[..bytes.len()].copy_from_slice(bytes);
        for (payload, index) in sector.chunks(UF2_PAYLOAD).zip(0..) {
            let (size, count) = (UF2_PAYLOAD as u32, each * parts.len() as u32);
            let head = [
                0x0a32_4655,
                0x9e5d_5157,
                HAS_FAMILY,
                start + index * size,
                size,
                part * each + index,
                count,
                family,
            ];
            file.extend(head.into_iter().flat_map(u32::to_le_bytes));
            file.extend(
                payload.iter().chain(&[0; 476 - UF2_PAYLOAD]).chain(&0x0ab1_6f30u32.to_le_bytes()),
            );
        }
    }
    file
}
