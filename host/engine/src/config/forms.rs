//! How a config writes addresses and times.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use fundu::DurationParser;
use fundu::TimeUnit::{Day, Hour, Minute, Second};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::TextError;
use crate::text::without_secrets;

/// A number, or text that may hold one.
#[derive(Deserialize)]
#[serde(untagged, expecting = "this is a number, or text in quotes")]
enum Loose {
    Number(f64),
    Text(String),
}

fn text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(match Loose::deserialize(deserializer)? {
        Loose::Number(number) => number.to_string(),
        Loose::Text(text) => text.trim().to_ascii_lowercase(),
    })
}

/// Reads where to listen: `IP:PORT`, or a port on loopback.
pub fn parse_listen(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").unwrap_or(text).parse::<u16>();
    let address = port.map(|port| (Ipv4Addr::LOCALHOST, port).into()).or_else(|_| text.parse());
    address.map_err(|_| "this is a port on loopback, or IP:PORT such as \"0.0.0.0:7400\"")
}

/// The longest time that a config or an option may state.
pub const LONGEST_TIME: Duration = Duration::from_hours(3650 * 24);

/// Reads seconds, or a number with the unit `s`, `m`, `h` or `d`, up to ten years.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let units = DurationParser::builder().time_units(&[Second, Minute, Hour, Day]);
    let time = units.allow_time_unit_delimiter().build().parse(&text.trim().to_ascii_lowercase());
    let time = time.ok().and_then(|time| time.try_into().ok()).filter(|time| *time <= LONGEST_TIME);
    time.ok_or("this is a time such as 90s, 15m, 2h or 7d, up to ten years")
}

pub(super) fn listen<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SocketAddr, D::Error> {
    parse_listen(&text(deserializer)?).map_err(D::Error::custom)
}

pub(super) fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    parse_duration(&text(deserializer)?).map_err(D::Error::custom)
}

pub(super) fn lease<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let lease = Some(duration(deserializer)?).filter(|lease| (1..=3600).contains(&lease.as_secs()));
    lease.ok_or_else(|| D::Error::custom("a lease lasts from 1s to 1h"))
}

pub(super) fn some<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<SocketAddr>, D::Error> {
    listen(deserializer).map(Some)
}

/// Makes `path` start from `folder`. A key in its place is refused, or each error would quote it.
pub(super) fn resolve(path: &mut PathBuf, folder: &Path) -> Result<(), TextError> {
    let text = path.to_string_lossy();
    if without_secrets(&text) != text || text.parse::<super::IdentityKey>().is_ok() {
        let message =
            "a key stands where the name of its file belongs; save it, and name that file";
        return Err(TextError { line: None, message: message.into() });
    }
    *path = folder.join(&path);
    Ok(())
}

/// Where another host is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Address {
    /// A name, or an IP address; one of version 6 has its brackets.
    pub host: String,
    /// Not 0.
    pub port: u16,
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

impl<'de> Deserialize<'de> for Address {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = text(deserializer)?;
        let is_name = |host: &str| {
            !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
        };
        match text.rsplit_once(':').map(|(host, port)| (host, port.parse())) {
            Some((host, Ok(port @ 1..))) if is_name(host) || text.parse::<SocketAddr>().is_ok() => {
                Ok(Self { host: host.into(), port })
            }
            _ => Err(D::Error::custom("an address is HOST:PORT, such as \"192.0.2.1:7400\"")),
        }
    }
}

/// Where a PostgreSQL database is. It may hold a password, so it is never printed.
#[derive(Clone, PartialEq, Eq)]
pub struct Database(String);

impl Database {
    /// `postgres://USER:PASSWORD@HOST/NAME`
    pub fn url(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Debug for Database {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Database")
    }
}

impl<'de> Deserialize<'de> for Database {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let url = String::deserialize(deserializer)?;
        match url.trim().split_once("://").map(|(scheme, rest)| (scheme.to_ascii_lowercase(), rest))
        {
            Some((scheme, rest)) if matches!(&*scheme, "postgres" | "postgresql") => {
                Ok(Self(format!("postgres://{rest}")))
            }
            _ => Err(D::Error::custom("a database is a URL such as \"postgres://USER@HOST/NAME\"")),
        }
    }
}

pub(super) fn topic<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let topic = String::deserialize(deserializer)?.trim().trim_end_matches('/').to_owned();
    match (1..=200).contains(&topic.len()) && !topic.contains(['+', '#', '\0']) {
        true => Ok(topic),
        false => Err(D::Error::custom("a topic has 1 to 200 bytes, and no + or #")),
    }
}
