//! safetensors, `.npy` and `.npz`, and records within them. What is read must survive being saved.

#![no_main]

use hushsum_engine::mpc::RecordFile;
use hushsum_engine::tensor::TensorFile;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(file) = TensorFile::from_reader(bytes).map_err(|error| error.to_string()) else {
        return;
    };
    for tensor in file.tensors.values() {
        let values: usize = tensor.shape().iter().product();
        assert_eq!(
            [tensor.values().count(), tensor.bytes().len() / tensor.dtype().bytes()],
            [values; 2]
        );
    }
    match file.to_safetensors() {
        Ok(saved) => assert_eq!(TensorFile::from_reader(&saved[..]).unwrap(), file),
        Err(_) => assert!(file.tensors.contains_key("__metadata__")),
    }
    if let Ok(records) = RecordFile::try_from(file) {
        let saved = TensorFile::try_from(records.clone()).unwrap();
        assert_eq!(RecordFile::try_from(saved).unwrap(), records);
    }
});
