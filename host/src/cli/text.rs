//! Text files as people save them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::ensure;
use zeroize::Zeroizing;

/// No config or key comes near this.
const MAX_TEXT: u64 = 1 << 20;

pub fn read_text(path: &Path) -> anyhow::Result<Zeroizing<String>> {
    let mut bytes = Zeroizing::new(Vec::with_capacity(4096));
    File::open(path)?.take(MAX_TEXT + 1).read_to_end(&mut bytes)?;
    decode_text(&bytes)
}

/// Editors on Windows add a byte-order mark, and may save UTF-16. Any other encoding can differ
/// from UTF-8 only in a comment.
pub fn decode_text(bytes: &[u8]) -> anyhow::Result<Zeroizing<String>> {
    ensure!(bytes.len() as u64 <= MAX_TEXT, "the file is over 1 MiB");
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().map(|&b| unit(b)).collect::<Vec<_>>())
    };
    let text = Zeroizing::new(match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest).into_owned(),
    });
    ensure!(!text.contains('\0'), "this is not a text file");
    Ok(text.replace("\r\n", "\n").replace('\r', "\n").into())
}
