//! Tensors, parameters and shares on their way through postcard and safetensors.

use hushsum::mpc::{Fixed, Record, RecordFile, Share};
use hushsum::tensor::{DType, TensorFile};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::*;

fn fixed(tensor: &Tensor, frac_bits: u8) -> Fixed {
    Fixed::encode(tensor, frac_bits, Fixed::bound_for(tensor).unwrap(), &Kernels::default())
        .unwrap()
}

fn shares(tensor: &Tensor, frac_bits: u8, parties: usize) -> Vec<Share> {
    Share::split(fixed(tensor, frac_bits), parties, &Kernels::default(), &mut rand::rng()).unwrap()
}

fn forms(tensor: Tensor) -> [Value; 3] {
    [fixed(&tensor, 12).into(), shares(&tensor, 20, 3).remove(1).into(), tensor.into()]
}

/// Every form, with a gradient that is absent, all zeros or of many elements, in every form.
fn parameters() -> Vec<Record> {
    let weights = || Tensor::from_f64(DType::BF16, &[2, 2], [0.1, -3.0, 0.0, 7.5]).unwrap();
    let gradients = [tensor(&[2, 2], &[0.0; 4]), weights()].into_iter().flat_map(forms).map(Some);
    let gradients = Vec::from_iter(gradients.chain([None]));
    let values = [weights(), tensor(&[], &[1.0]), tensor(&[0, 3], &[])].into_iter().flat_map(forms);
    let pairs =
        values.flat_map(|value| gradients.iter().map(move |gradient| (value.clone(), gradient)));
    let records = pairs.enumerate().map(|(index, (value, gradient))| {
        let mut record = Record::new(value);
        record.gradient = gradient.clone();
        record.requires_grad = index % 2 == 1;
        if index % 3 == 1 {
            record.id = index.to_string();
            record.tags = ["#layer 1".into(), "größe".into()].into();
            record.description = "a \"quote\",\nand a \0".into();
        }
        record
    });
    records.collect()
}

fn through_safetensors(file: RecordFile) -> Result<RecordFile, Error> {
    let bytes = TensorFile::try_from(file)?.to_safetensors()?;
    TensorFile::from_reader(bytes.as_slice())?.try_into()
}

#[test]
fn every_record_survives_postcard_and_safetensors() {
    let mut file = RecordFile::default();
    file.metadata.insert("format".into(), "pt".into());
    for (index, record) in parameters().into_iter().enumerate() {
        assert_eq!(Record::from_bytes(&record.to_bytes()).unwrap(), record);
        // Each name is the one that the gradient before it would like to have.
        file.records.insert(format!("w{}", ".grad".repeat(index)), record);
    }
    assert_eq!(through_safetensors(file.clone()).unwrap(), file);
}

#[test]
fn plain_tensors_stay_an_ordinary_file() {
    let plain = TensorFile::from(hushsum::tensor::Tensors::from([("w".into(), vector(&[1.0]))]));
    let records = RecordFile::try_from(plain.clone()).unwrap();
    assert_eq!(records.records["w"], Record::new(vector(&[1.0])));
    assert_eq!(TensorFile::try_from(records).unwrap(), plain);
}

#[test]
fn a_damaged_record_is_an_error_or_another_record() {
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
    for bytes in parameters().iter().map(Record::to_bytes) {
        assert!((0..bytes.len()).all(|len| Record::from_bytes(&bytes[..len]).is_err()));
        refused(Record::from_bytes(&[&bytes[..], &[0]].concat()), &["extra bytes"]);
        for _ in 0..200 {
            let mut damaged = bytes.clone();
            damaged[rng.random_range(0..bytes.len())] = rng.random();
            if let Ok(record) = Record::from_bytes(&damaged) {
                assert_eq!(record.to_bytes(), damaged);
                _ = record.value.to_tensor();
            }
        }
    }
    assert!(Record::from_bytes(&[1, 0, 0x80, 0x80, 0x80, 0x80, 0x10, 0, 0]).is_err());
}

#[test]
fn damaged_metadata_is_named() {
    let records = [("w".into(), Record::new(shares(&vector(&[1.0]), 16, 2).remove(0)))].into();
    let good = TensorFile::try_from(RecordFile { records, ..RecordFile::default() }).unwrap();
    for (from, to, cause) in [
        ("\"version\":1", "\"version\":2", "version 2"),
        ("\"party\":0", "\"party\":2", "no party"),
        ("\"frac_bits\":16", "\"frac_bits\":99", "61"),
        ("\"w\"", "\"v\"", "tensor \"v\""),
        ("{", "[", "damaged"),
    ] {
        let mut file = good.clone();
        file.metadata.values_mut().for_each(|text| *text = text.replace(from, to));
        assert!(RecordFile::try_from(file.clone()).is_err());
        // As in a file of the first release.
        for text in file.metadata.values_mut() {
            *text = text.split_once(",\"checksum\"").unwrap().0.to_owned() + "}";
        }
        refused(RecordFile::try_from(file), &[cause]);
    }
}

#[test]
fn shares_join_only_with_all_of_their_own_sharing() {
    let x = Tensor::new(&[3], &[1.5f32, -2.0, 0.25]).unwrap();
    let (ours, theirs, finer) = (shares(&x, 16, 3), shares(&x, 16, 3), shares(&x, 20, 3));
    assert_eq!(Share::join(ours.iter().rev()).unwrap().decode().unwrap(), x);
    refused(Share::join([&ours[0], &theirs[1], &ours[2]]), &["different sharings"]);
    refused(Share::join([&ours[0], &finer[1], &ours[2]]), &["precision", "16 and 20"]);
    refused(Share::join([&ours[0], &ours[2]]), &["party 1's share is missing"]);
    refused(Share::join([&ours[0], &ours[1], &ours[1]]), &["party 1's share is given twice"]);

    let mut bytes = Record::new(ours[1].clone()).to_bytes();
    *bytes.iter_mut().nth_back(2).unwrap() ^= 1;
    let Value::Share(damaged) = Record::from_bytes(&bytes).unwrap().value else { panic!() };
    refused(Share::join([&ours[0], &damaged, &ours[2]]), &["damaged"]);
}

#[test]
fn integers_come_back_exactly_and_halves_round_to_even() {
    let large = Tensor::new(&[2], &[(1i64 << 60) + 1, -3]).unwrap();
    assert_eq!(fixed(&large, 0).decode().unwrap(), large);
    let halves =
        Value::from(fixed(&vector(&[0.5, 1.5, -0.5, -2.5, 2.51]), 16)).decoding_to(DType::I8);
    assert_eq!(halves.to_tensor().unwrap(), Tensor::new(&[5], &[0i8, 2, 0, -2, 3]).unwrap());
    let bounds = [0.0, 0.3, 4.0, -5.0].map(|x| Fixed::bound_for(&vector(&[x])).unwrap());
    assert_eq!(bounds, [1.0, 0.5, 8.0, 8.0]);
}
