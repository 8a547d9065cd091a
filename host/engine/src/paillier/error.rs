/// Why a key, a ciphertext or a number was refused. No variant carries a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error("a Paillier key has 2048 to 8192 bits, and this one has {0}")]
    KeySize(u32),
    #[error("the key is damaged: its modulus is not what its two primes make")]
    BadKey,
    #[error("the ciphertext is out of range for this key")]
    BadCiphertext,
    #[error("the ciphertext is under another key")]
    OtherKey,
    #[error("the sum has overflowed, or a part of it was encrypted under another key")]
    Overflow,
    #[error("the number is too large for this key")]
    TooLarge,
    #[error("the exponents {0} and {1} are too far apart for this key, so the sum could overflow")]
    Exponents(i32, i32),
    #[error("this is no finite number such as 12, -0.5 or 3e-7")]
    NotANumber,
    #[error("this is no Paillier {kind} in pheutil's JSON: {cause}")]
    Json { kind: &'static str, cause: String },
}
