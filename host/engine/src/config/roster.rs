//! A roster: the devices that an operator has vetted.

use hushsum_core::keys::PublicKey;

use super::TextError;

/// About twenty million devices, with the comments that `hushsum provision` writes.
pub const MAX_ROSTER_MIB: u64 = 2048;

/// The key on each line that has one, with the line's number. `#` starts a comment.
pub fn roster(text: &str) -> impl Iterator<Item = Result<(usize, PublicKey), TextError>> {
    text.lines().zip(1..).filter_map(|(line, number)| {
        let digits = line.split('#').next().map(str::trim).filter(|digits| !digits.is_empty())?;
        Some(match hex::FromHex::from_hex(digits) {
            Ok(key) => Ok((number, PublicKey(key))),
            Err(_) => Err(TextError {
                line: Some(number),
                message:
                    "a device's public key is 64 hexadecimal digits, and a comment starts with #"
                        .into(),
            }),
        })
    })
}
