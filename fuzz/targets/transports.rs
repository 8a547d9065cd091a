//! What the service reads before any message: serial lines, bodies in parts, configs and rosters.

#![no_main]

use hushsum_engine::config::{Config, DealerConfig, decode_text, roster};
use hushsum_engine::framing::{Unslip, part, read_part, slip};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // Whatever noise comes first, a packet arrives whole.
    let mut line = Unslip::default();
    bytes.iter().for_each(|&byte| _ = line.push(byte));
    let last = slip(bytes).into_iter().map(|byte| line.push(byte)).last().flatten();
    assert_eq!(last.unwrap_or_default(), bytes);

    let (mut rest, mut again) = (bytes, Vec::new());
    while let Ok(Some(message)) = read_part(&mut rest) {
        again.extend(part(&message));
    }
    assert!(bytes.starts_with(&again));

    let Ok(text) = decode_text(bytes) else { return };
    let lines = Vec::from_iter(text.split('\n'));
    for (number, key) in roster(&text).flatten() {
        let digits = String::from_iter(key.0.map(|byte| format!("{byte:02x}")));
        assert!(lines[number - 1].to_lowercase().trim().starts_with(&digits));
    }
    if let Err(error) = DealerConfig::parse(&text, "folder".as_ref()) {
        assert!(error.line.is_none_or(|line| (1..=lines.len()).contains(&line)));
    }
    match Config::parse(&text, "folder".as_ref()) {
        Ok(config) => {
            let on_windows = ["\u{feff}", &text.replace('\n', "\r\n")].concat();
            assert_eq!(
                Config::parse(&decode_text(on_windows.as_bytes()).unwrap(), "folder".as_ref()),
                Ok(config)
            );
        }
        Err(error) => assert!(error.line.is_none_or(|line| (1..=lines.len()).contains(&line))),
    }
});
