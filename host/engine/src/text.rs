//! Text from files and from other hosts, made fit for a terminal or a log.

use heck::{ToKebabCase, ToPascalCase};
use serde::Serialize;
use serde::de::DeserializeOwned;
use thousands::Separable;

const HIDDEN: &str = "[a secret, not shown]";

/// How the base64 of an X25519 or an Ed25519 private key starts, in both versions of PKCS #8.
const KEY_STARTS: [&str; 2] = ["MC4CAQAw", "MFECAQEw"];

/// One line in which nothing can drive a terminal or reorder the text. The escapes are also JSON's.
pub fn printable(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        match c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            true => line += &format!("\\u{:04x}", u32::from(c)),
            false => line.push(c),
        }
    }
    line
}

/// `1 value` or `2,410 values`.
pub fn count<N: Separable>(number: N, noun: &str) -> String {
    let number = number.separate_with_commas();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// The name of an enum's variant, as JSON and the command line have it.
pub fn name_of(variant: &impl Serialize) -> String {
    serde_variant::to_variant_name(variant).expect("it is an enum").to_kebab_case()
}

/// The variant with that name, in either letter case.
pub fn from_name<T: DeserializeOwned>(name: &str) -> Option<T> {
    serde_json::from_value(name.to_lowercase().to_pascal_case().into()).ok()
}

/// Leaves out private keys and the passwords of URLs, which people paste where a file's name belongs.
pub fn without_secrets(mut text: &str) -> String {
    let mut kept = String::new();
    let finders = [pem_block, key_line, paillier_key, password];
    while let Some((start, end)) = finders.iter().filter_map(|find| find(text)).min() {
        kept.extend([&text[..start], HIDDEN]);
        text = &text[end..];
    }
    kept + text
}

type Span = Option<(usize, usize)>;

fn pem_block(text: &str) -> Span {
    let start = text.find("-----BEGIN")?;
    let end = |last: usize| Some(last + text[last..].find("-----")? + 5);
    let last = text[start..].find("-----END").map(|at| start + at + 5);
    Some((start, last.and_then(end).unwrap_or(text.len())))
}

fn key_line(text: &str) -> Span {
    let start = KEY_STARTS.iter().filter_map(|start| text.find(start)).min()?;
    let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
    Some((start, text.len() - text[start..].trim_start_matches(is_base64).len()))
}

fn paillier_key(text: &str) -> Span {
    let start = text.find('{').filter(|&start| text[start..].contains("kty"))?;
    Some((start, text[start..].rfind('}').map_or(text.len(), |last| start + last + 1)))
}

fn password(text: &str) -> Span {
    text.match_indices("://").find_map(|(at, _)| {
        let url = text[at + 3..].split(char::is_whitespace).next()?;
        let (user, password) = url.rsplit_once('@')?.0.split_once(':')?;
        let start = at + 3 + user.len() + 1;
        Some((start, start + password.len()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_goes_and_the_words_around_it_stay() {
        for (before, secret, after) in [
            ("a/", "-----BEGIN PRIVATE KEY-----\nxyz\n-----END PRIVATE KEY-----", "\n: missing"),
            ("cut: ", "-----BEGIN PRIVATE KEY-----\nxyz", ""),
            ("field `", "MC4CAQAwBQYDK2VuBCIEI+/x=", "`, expected"),
            ("", r#"{"p": "AQ", "pub": {"kty": "DAJ"}}"#, ": too long"),
            ("http://a:1/ or http://me:", "p@ss/word", "@host:7402 is wrong"),
        ] {
            let hidden = without_secrets(&[before, secret, after].concat());
            assert_eq!(hidden, [before, HIDDEN, after].concat());
        }
    }

    #[test]
    fn escapes_are_json() {
        let text = "é\u{1b}[2J\u{9b}\n\u{202e}";
        assert_eq!(printable(text), r"é\u001b[2J\u009b\u000a\u202e");
        assert_eq!(
            serde_json::from_str::<String>(&format!("\"{}\"", printable(text))).unwrap(),
            text
        );
    }
}
