//! A roster: the devices that an operator has vetted.

use hushsum_core::keys::PublicKey;

use super::TextError;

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
