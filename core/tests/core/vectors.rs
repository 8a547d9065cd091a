//! A device's test vectors, through those of the host's adapters that need only this crate.

#[path = "../../../host/engine/src/conformance/device.rs"]
mod device;
#[path = "../../../host/engine/src/conformance/forms.rs"]
mod forms;
#[path = "../../../host/engine/src/conformance/patch.rs"]
mod patch;
#[path = "../../../host/engine/src/conformance/radio.rs"]
mod radio;
#[path = "../../../host/engine/src/conformance/shares.rs"]
mod shares;

use serde::de::DeserializeOwned;
use serde_json::Value;

fn check<Input: DeserializeOwned>(operation: &str, run: fn(Input) -> forms::Outcome) {
    let path = format!("{}/../testvectors/vectors/{operation}.json", env!("CARGO_MANIFEST_DIR"));
    let file: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let cases = file["cases"].as_array().unwrap();
    assert!(!cases.is_empty());
    for case in cases {
        let input = Input::deserialize(&case["input"]).map_err(forms::Refusal::bad_case);
        match input.and_then(run) {
            Ok(output) => assert_eq!(output, case["output"], "{}", case["id"]),
            Err(refusal) => assert_eq!(refusal.0, case["error"], "{}", case["id"]),
        }
    }
}

#[test]
fn the_vectors_of_a_round_pass() {
    check("keys", device::keys);
    check("report-keys", device::report_keys);
    check("task", device::task);
    check("round", device::round);
    check("report", device::report);
    #[cfg(feature = "aes")]
    check("aes-report", |case| device::report_under(hushsum_core::mask::Cipher::Aes, case));
    check("poll", device::poll);
    check("fetch", device::fetch);
    check("upload", device::upload);
    check("radio-poll", radio::poll);
    check("radio-fetch", radio::fetch);
    check("radio-upload", radio::upload);
    check("request", device::request);
    check("patches", patch::find);
    check("patch", patch::apply);
}

#[test]
fn the_vectors_of_computing_on_shares_pass() {
    check("fixed", shares::fixed);
    check("unfixed", shares::unfixed);
    check("share", shares::share);
    check("product", shares::product);
    check("division", shares::division);
}
