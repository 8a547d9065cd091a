//! Text files as people save them.

use std::io;
use std::path::Path;

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};
use zeroize::Zeroizing;

use crate::files::{decode_text, read_up_to};
use crate::text::{printable, without_secrets};

/// No config or key comes near this.
const MAX_TEXT_MIB: u64 = 1;

/// What is wrong with a text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{message}", line.map_or(String::new(), |line| format!("line {line}: ")))]
#[non_exhaustive]
pub struct TextError {
    /// Where, counted from 1, unless it is about the whole text.
    pub line: Option<usize>,
    /// It never quotes the line, which in the wrong file could be a key.
    pub message: String,
}

impl TextError {
    /// About the line of `text` that has the byte at `offset`.
    pub fn at(text: &str, offset: usize, message: impl ToString) -> Self {
        let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        Self { line: Some(line), message: message.to_string() }
    }
}

/// Reads a key or a config of up to 1 MiB, in any form that [`decode_text`] takes.
pub fn read_text(path: &Path) -> io::Result<Zeroizing<String>> {
    decode_text(&Zeroizing::new(read_up_to(path, MAX_TEXT_MIB)?)).map(Zeroizing::new)
}

/// Reads TOML whose keys may be in either letter case.
pub fn from_toml<T: DeserializeOwned>(text: &str) -> Result<T, TextError> {
    let explain = |error: toml::de::Error| {
        let message = printable(&without_secrets(error.message()));
        match error.span().filter(|span| span.end > 0) {
            Some(span) => TextError::at(text, span.start, message),
            None => TextError { line: None, message },
        }
    };
    let mut table = DeTable::parse(text).map_err(explain)?;
    lower_keys(table.get_mut()).map_err(|at| TextError::at(text, at, "duplicate key"))?;
    T::deserialize(Deserializer::from(table)).map_err(explain)
}

/// Fails with the place of a key that another differs from only in case.
fn lower_keys(table: &mut DeTable<'_>) -> Result<(), usize> {
    for (key, mut value) in std::mem::take(table) {
        lower_keys_within(value.get_mut())?;
        let lower = Spanned::new(key.span(), key.get_ref().to_ascii_lowercase().into());
        if let Some(other) = table.insert(lower, value) {
            return Err(other.span().start.max(key.span().start));
        }
    }
    Ok(())
}

fn lower_keys_within(value: &mut DeValue<'_>) -> Result<(), usize> {
    match value {
        DeValue::Table(table) => lower_keys(table),
        DeValue::Array(items) => {
            items.iter_mut().try_for_each(|item| lower_keys_within(item.get_mut()))
        }
        _ => Ok(()),
    }
}
