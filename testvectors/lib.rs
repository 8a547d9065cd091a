//! The test vectors of the hushsum protocol. `schema.json` describes their files.

#![no_std]

macro_rules! files {
    ($($name:literal),*) => {
        /// The JSON text of an operation's vectors.
        pub fn of(operation: &str) -> Option<&'static str> {
            match operation {
                $($name => Some(include_str!(concat!("vectors/", $name, ".json"))),)*
                _ => None,
            }
        }
    };
}

files! {
    "aes-mask", "aes-report", "chacha20", "collect", "division", "encode", "fetch", "fixed",
    "follow", "hkdf", "joint", "judge", "keys", "layout", "lead", "mask", "matmul", "message",
    "open", "orders", "pack", "parts", "patch", "patches", "poll", "poly1305", "product", "project", "radio-fetch", "radio-poll", "radio-upload", "record",
    "release", "report", "report-keys", "request", "ring", "roster", "round", "share", "slip",
    "task", "task-file", "unfixed", "upload", "verdict", "worker", "x25519"
}
