//! The keys and numbers of python-paillier's `pheutil`.

use base64ct::{Base64UrlUnpadded, Encoding};
use num_bigint::BigUint;
use serde::Deserialize;
use serde_json::error::Category;
use serde_json::json;
use serde_json::value::RawValue;
use zeroize::Zeroizing;

use super::number::MAX_DIGITS;
use super::{Ciphertext, EncryptedNumber, Error, PrivateKey, PublicKey, primes};

const KEY_TYPE: &str = "DAJ";

/// Paillier with the generator `n + 1`.
const ALGORITHM: &str = "PAI-GN1";

/// What our keys' "kid", which is free text, starts with.
const FINGERPRINT: &str = "sha256:";

/// Far beyond any `f64`, and it keeps a number's text short.
const MAX_EXPONENT: f64 = 4096.0;

/// The fields of all three kinds of file, so that an error can say which one was given. They borrow
/// from the text, which leaves no copy of a prime.
#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Fields<'a> {
    kty: Option<&'a str>,
    alg: Option<&'a str>,
    n: Option<&'a str>,
    kid: Option<&'a RawValue>,
    p: Option<&'a str>,
    q: Option<&'a str>,
    #[serde(rename = "pub")]
    public: Option<&'a RawValue>,
    v: Option<&'a RawValue>,
    e: Option<&'a RawValue>,
    /// Our addition to a number, which `pheutil` passes over: its key's fingerprint.
    key: Option<&'a str>,
}

/// The kind of file that is wanted.
#[derive(Clone, Copy)]
struct Kind(&'static str);

impl Kind {
    fn fault(self, cause: impl Into<String>) -> Error {
        Error::Json { kind: self.0, cause: cause.into() }
    }

    fn parse(self, text: &str) -> Result<Fields<'_>, Error> {
        serde_json::from_str(text).map_err(|error| match error.classify() {
            Category::Eof => self.fault("it is empty or cut short"),
            // The parser's own message would quote the value, which may be a secret.
            Category::Data => self.fault(format!(
                "a value has the wrong type, at line {} column {}; a key's numbers are text in base64url",
                error.line(),
                error.column()
            )),
            _ => self.fault(error.to_string()),
        })
    }

    fn field<T>(self, name: &str, value: Option<T>) -> Result<T, Error> {
        value.ok_or_else(|| self.fault(format!("it has no {name:?}")))
    }

    fn expect(self, name: &str, value: Option<&str>, wanted: &str) -> Result<(), Error> {
        let is_right = self.field(name, value)? == wanted;
        is_right.then_some(()).ok_or_else(|| self.fault(format!("its {name:?} is not {wanted}")))
    }

    /// The little-endian bytes of a number in base64.
    fn integer(self, name: &str, value: Option<&str>) -> Result<Zeroizing<Vec<u8>>, Error> {
        let bytes = Base64UrlUnpadded::decode_vec(self.field(name, value)?.trim_end_matches('='));
        let mut bytes = bytes.map_err(|_| self.fault(format!("its {name:?} is not base64url")))?;
        bytes.reverse();
        Ok(Zeroizing::new(bytes))
    }

    fn public_key(self, fields: &Fields<'_>) -> Result<PublicKey, Error> {
        if fields.v.is_some() {
            return Err(self.fault("it is an encrypted number"));
        }
        let inner = fields.public.map(|public| self.parse(public.get())).transpose()?;
        let Fields { kty, alg, n, kid, .. } = inner.as_ref().unwrap_or(fields);
        self.expect("kty", *kty, KEY_TYPE)?;
        self.expect("alg", *alg, ALGORITHM)?;
        let key = PublicKey::from_bytes(&self.integer("n", *n)?)?;
        // Nothing could decrypt under a modulus that was miscopied. Ours name their digest, and of others
        // most then have a small factor.
        let named = kid.and_then(|kid| kid.get().trim_matches('"').strip_prefix(FINGERPRINT));
        let is_whole = named.is_none_or(|named| named.eq_ignore_ascii_case(&key.fingerprint()))
            && primes::are_coprime(key.n(), &primes::primorial(key.bits())).to_bool();
        is_whole.then_some(key).ok_or(Error::BadKey)
    }
}

impl PublicKey {
    /// Reads a public key, or the public half of a private one.
    pub fn from_json(text: &str) -> Result<Self, Error> {
        let kind = Kind("key");
        kind.public_key(&kind.parse(text)?)
    }

    /// What `pheutil extract` would write.
    pub fn to_json(&self) -> String {
        let n = Base64UrlUnpadded::encode_string(&self.n().to_be_bytes_trimmed_vartime());
        let kid = format!("{FINGERPRINT}{}", self.fingerprint());
        json!({ "kty": KEY_TYPE, "alg": ALGORITHM, "key_ops": ["encrypt"], "n": n, "kid": kid })
            .to_string()
    }
}

impl PrivateKey {
    /// Reads what `pheutil genpkey` writes. Wiping `text` is up to the caller.
    pub fn from_json(text: &str) -> Result<Self, Error> {
        let kind = Kind("private key");
        let fields = kind.parse(text)?;
        let public = kind.public_key(&fields)?;
        if fields.public.is_none() {
            return Err(kind.fault("it is a public key"));
        }
        let key = Self::from_primes(&kind.integer("p", fields.p)?, &kind.integer("q", fields.q)?);
        key.ok().filter(|key| *key.public() == public).ok_or(Error::BadKey)
    }

    /// What `pheutil genpkey` would write.
    pub fn to_json(&self) -> Zeroizing<String> {
        let [p, q] =
            self.expose().map(|prime| Zeroizing::new(Base64UrlUnpadded::encode_string(&prime)));
        let start = format!(r#"{{"kty":"{KEY_TYPE}","key_ops":["decrypt"],"p":""#);
        let (public, kid) = (self.public().to_json(), self.public().fingerprint());
        let end = format!(r#"","pub":{public},"kid":"{FINGERPRINT}{kid}"}}"#);
        Zeroizing::new([&start, p.as_str(), r#"","q":""#, &q, &end].concat())
    }
}

impl EncryptedNumber {
    /// Reads what `pheutil encrypt` writes, as a number under `key`.
    pub fn from_json(key: &PublicKey, text: &str) -> Result<Self, Error> {
        let kind = Kind("number");
        let fields = kind.parse(text)?;
        if fields.kty.is_some() {
            return Err(kind.fault("it is a key"));
        }
        let digits = kind.field("v", fields.v)?.get().trim_matches('"');
        let exponent = kind.field("e", fields.e)?.get().trim_matches('"').parse().ok();
        let exponent = exponent.filter(|e: &f64| e.fract() == 0.0 && e.abs() <= MAX_EXPONENT);
        let exponent = exponent
            .ok_or_else(|| kind.fault(format!("its \"e\" is no integer within {MAX_EXPONENT}")))?
            as i32;
        if fields.key.is_some_and(|named| !named.eq_ignore_ascii_case(&key.fingerprint())) {
            return Err(Error::OtherKey);
        }
        if digits.len() > MAX_DIGITS || digits.starts_with('-') {
            return Err(Error::BadCiphertext);
        }
        let value: BigUint = digits.parse().map_err(|_| kind.fault("its \"v\" is no integer"))?;
        Ok(Self { mantissa: Ciphertext::from_bytes(key, &value.to_bytes_le())?, exponent })
    }

    /// What `pheutil encrypt` would write, and the key's fingerprint.
    pub fn to_json(&self) -> String {
        let Self { mantissa, exponent } = self;
        let v = mantissa.value.to_string_radix_vartime(10);
        json!({ "v": v, "e": exponent, "key": mantissa.key().fingerprint() }).to_string()
    }
}
