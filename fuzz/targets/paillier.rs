//! pheutil's files, a number as it is typed, and a ciphertext.

#![no_main]

use std::sync::LazyLock;

use hushsum_engine::paillier::{Ciphertext, EncryptedNumber, Number, PrivateKey, PublicKey};

static KEY: LazyLock<PrivateKey> = LazyLock::new(|| {
    PrivateKey::from_json(include_str!("../../host/tests/files/paillier/key.json")).unwrap()
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(ciphertext) = Ciphertext::from_bytes(KEY.public(), bytes) {
        let sum = ciphertext.add(&ciphertext.multiply(-1)).unwrap();
        assert!(sum.to_bytes().iter().enumerate().all(|(at, &byte)| byte == u8::from(at == 0)));
    }
    let Ok(text) = str::from_utf8(bytes) else { return };
    if let Ok(key) = PublicKey::from_json(text) {
        assert_eq!(PublicKey::from_json(&key.to_json()), Ok(key));
    }
    if let Ok(key) = PrivateKey::from_json(text) {
        assert_eq!(PrivateKey::from_json(&key.to_json()).unwrap().public(), key.public());
    }
    if let Ok(number) = EncryptedNumber::from_json(KEY.public(), text) {
        assert_eq!(
            EncryptedNumber::from_json(KEY.public(), &number.to_json()).as_ref(),
            Ok(&number)
        );
        _ = number.decrypt(&KEY).map(|number| number.to_string());
    }
    if let Ok(number) = text.parse::<Number>() {
        assert_eq!(number.to_string().parse::<Number>().unwrap().to_f64(), number.to_f64());
    }
});
