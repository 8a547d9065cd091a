//! Tensor files. Those in `files/` were written by NumPy and PyTorch, with `files/make.py`.

use std::path::PathBuf;

use hushsum::tensor::{DType, Error, Tensor, TensorFile, Tensors, UNNAMED};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

const SOUND: [&str; 5] =
    ["stored.npz", "deflated.npz", "transposed.npy", "version3.npy", "torch.safetensors"];

fn path(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests", "files", name].iter().collect()
}

fn read(name: &str) -> TensorFile {
    TensorFile::read(path(name)).unwrap()
}

fn parts(tensor: &Tensor) -> (DType, &[usize], Vec<f64>) {
    (tensor.dtype(), tensor.shape(), tensor.values().collect())
}

fn refusal(bytes: &[u8]) -> String {
    TensorFile::from_reader(bytes).unwrap_err().to_string()
}

fn npy(header: &str) -> Vec<u8> {
    [b"\x93NUMPY\x02\x00", &(header.len() as u32).to_le_bytes()[..], header.as_bytes()].concat()
}

fn safetensors(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

#[test]
fn npz_is_read_in_every_type_and_order() {
    use DType::*;
    let tensors = read("stored.npz").tensors;
    assert_eq!(read("deflated.npz").tensors, tensors);
    let codes = [
        "f2",
        "f4",
        "f8",
        "i1",
        "i2",
        "i4",
        "i8",
        "u1",
        "u2",
        "u4",
        "u8",
        "big_endian",
        "fortran",
        "fortran/big_endian ü",
    ];
    for (name, dtype) in
        codes.into_iter().zip([F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, F32, F32, I16])
    {
        assert_eq!(
            parts(&tensors[name]),
            (dtype, &[2, 3, 4][..], (0..24).map(f64::from).collect()),
            "{name}"
        );
    }
    assert_eq!(parts(&tensors["bool"]), (Bool, &[2, 3, 4][..], [0.0, 1.0].repeat(12)));
    assert_eq!(parts(&tensors["scalar"]), (I64, &[][..], vec![-7.0]));
    assert_eq!(parts(&tensors["empty"]), (F32, &[0, 3][..], vec![]));
}

#[test]
fn npy_is_one_unnamed_tensor() {
    let transposed = &read("transposed.npy").tensors[UNNAMED];
    assert_eq!(parts(transposed), (DType::F64, &[3, 2][..], vec![0.0, 3.0, 1.0, 4.0, 2.0, 5.0]));
    assert_eq!(
        parts(&read("version3.npy").tensors[UNNAMED]),
        (DType::F16, &[2][..], vec![0.5, -2.0])
    );
}

#[test]
fn a_pytorch_state_dict_is_read() {
    let TensorFile { tensors, metadata } = read("torch.safetensors");
    assert_eq!((tensors.len(), &*metadata["format"]), (7, "pt"));
    assert_eq!(tensors["0.weight"].bytes()[..2], 0x3dcd_u16.to_le_bytes());
    assert_eq!(parts(&tensors["0.weight"]), (DType::BF16, &[2, 2][..], vec![0.100_097_656_25; 4]));
    assert_eq!(parts(&tensors["1.running_var"]), (DType::F16, &[2][..], vec![1.0; 2]));
    assert_eq!(parts(&tensors["1.num_batches_tracked"]), (DType::I64, &[][..], vec![100.0]));
}

#[test]
fn what_is_written_reads_back_the_same() {
    let folder = tempfile::tempdir().unwrap();
    let round_trip = |file: TensorFile, name: &str| {
        file.write(folder.path().join(name)).unwrap();
        assert_eq!(TensorFile::read(folder.path().join(name)).unwrap(), file);
    };
    round_trip(read("torch.safetensors"), "a.safetensors");
    round_trip(read("stored.npz"), "a.safetensors");
    round_trip(read("stored.npz"), "a.NPZ");
    for tensor in read("stored.npz").tensors.into_values() {
        round_trip(Tensors::from([(UNNAMED.into(), tensor)]).into(), "a.npy");
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 3, "no temporary file is left");
}

#[test]
fn a_write_that_cannot_work_leaves_the_old_file() {
    let folder = tempfile::tempdir().unwrap();
    for (name, cause) in [
        ("a.npy", "holds one tensor"),
        ("a.npz", "\"0.bias\": NumPy has no bf16"),
        ("a.pt", "not written"),
    ] {
        let path = folder.path().join(name);
        std::fs::write(&path, "old").unwrap();
        let error = read("torch.safetensors").write(&path).unwrap_err().to_string();
        assert!(error.contains(name) && error.contains(cause), "{error}");
        assert_eq!(std::fs::read(&path).unwrap(), b"old");
    }
    assert!(read("torch.safetensors").write(folder.path()).is_err());
}

#[test]
#[cfg(unix)]
fn a_write_goes_through_a_link_and_keeps_the_mode() {
    use std::os::unix::fs::PermissionsExt;
    let folder = tempfile::tempdir().unwrap();
    let [target, link] = ["target", "latest"].map(|name| folder.path().join(name));
    std::fs::write(&target, "old").unwrap();
    std::fs::set_permissions(&target, std::fs::Permissions::from_mode(0o600)).unwrap();
    std::os::unix::fs::symlink("target", &link).unwrap();
    read("stored.npz").write(&link).unwrap();
    assert!(link.is_symlink() && TensorFile::read(&target).unwrap() == read("stored.npz"));
    assert_eq!(target.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_foreign_file_is_told_what_it_is() {
    for (name, cause) in [
        ("module.pt", "torch.save(model.state_dict(), path)"),
        ("nested.pt", "more than a state dict"),
        ("dict.npy", "numpy.savez"),
        ("structured.npy", "structured array"),
        ("complex.npz", "tensor \"z\": its type complex"),
        ("make.py", "not a safetensors, .pt, .npy or .npz file"),
    ] {
        let error = TensorFile::read(path(name)).unwrap_err().to_string();
        assert!(error.contains(name) && error.contains(cause), "{error}");
    }
    assert!(refusal(b"").contains("empty"));
    assert!(refusal(b"version https://git-lfs.github.com/spec/v1\n").contains("git lfs pull"));
    let fp8 = safetensors(r#"{"q":{"dtype":"F8_E4M3","shape":[1],"data_offsets":[0,1]}}"#, &[0]);
    assert!(refusal(&fp8).starts_with("tensor \"q\": its type F8_E4M3"));
}

#[test]
fn a_file_cut_anywhere_or_extended_is_refused() {
    for name in SOUND {
        let bytes = std::fs::read(path(name)).unwrap();
        for len in 9..bytes.len() {
            assert!(
                refusal(&bytes[..len]).contains("cut short"),
                "{name} at {len}: {}",
                refusal(&bytes[..len])
            );
        }
        if name.ends_with(".safetensors") {
            assert!(refusal(&[&bytes[..], &[0]].concat()).contains("more bytes follow"));
        }
    }
    let bytes = std::fs::read(path("torch.safetensors")).unwrap();
    assert!(refusal(&bytes[..bytes.len() - 1]).starts_with("tensor \"1.weight\""));
}

#[test]
fn any_npy_of_real_numbers_that_numpy_loads_loads() {
    let load = |header: &str, data: &[u8]| {
        let file = TensorFile::from_reader(&*[&npy(header), data].concat()).unwrap();
        Vec::from_iter(file.tensors[UNNAMED].values())
    };
    let data = [1.5f32, -2.0].map(f32::to_le_bytes).concat();
    for header in [
        "{'descr': '<f4', 'fortran_order': False, 'shape': (1L, 2L), }\n",
        "{u'descr': u'=f4', u'fortran_order': True, u'shape': (2,)}",
        "{\"shape\":(2,),\n\t\"fortran_order\":False,\"descr\":\"float32\"}\r\n",
        " {'descr': 'f', 'fortran_order': False, 'shape': (0x2,)}",
        "{'descr': ('<f4', ()), # a note\n 'fortran_order': False, 'shape': (2,)}",
    ] {
        assert_eq!(load(header, &data), [1.5, -2.0], "{header}");
        assert_eq!(load(header, &data.repeat(3)), [1.5, -2.0], "another array may follow");
    }
    #[cfg(target_arch = "x86_64")]
    {
        let long = [0x3fff_c000_0000_0000_0000_u128, 0xabcd_c000_8000_0000_0000_0000, 0]
            .map(u128::to_le_bytes);
        assert_eq!(
            load("{'descr': '<f16', 'fortran_order': False, 'shape': (3,)}", &long.concat()),
            [1.5, -2.0, 0.0]
        );
    }
}

#[test]
fn a_header_that_promises_too_much_is_refused_before_memory_is_spent() {
    let shaped = |shape: &str| {
        npy(&format!("{{'descr': '<f8', 'fortran_order': False, 'shape': {shape}, }}"))
    };
    assert!(refusal(&shaped("(4000000000,)")).contains("cut short"));
    assert!(refusal(&shaped("(65536, 65536)")).contains("more than 4,294,967,295 values"));
    assert!(refusal(&shaped(&format!("({})", "1, ".repeat(65)))).contains("64 dimensions"));
    let nested = format!("{}1,{}", "(".repeat(9000), ")".repeat(9000));
    for shape in [
        "(4294967296, 4294967296, 0)",
        "(0xffffffffffffffff, 9)",
        "(4_294_967_296, 4_294_967_296)",
        "(-1,)",
        &nested,
    ] {
        let message = refusal(&shaped(shape));
        assert!(
            message.contains("damaged") || message.contains("more than 4,294,967,295"),
            "{shape}"
        );
    }
    assert!(refusal(b"\x93NUMPY\x02\x00\xff\xff\xff\xff").contains("header is over"));
    assert!(refusal(b"\xff\xff\xff\xff\0\0\0\0{").contains("header is over"));
    let overlapping = r#"{"a":{"dtype":"U8","shape":[1],"data_offsets":[0,1]},"b":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}"#;
    assert!(refusal(&safetensors(overlapping, &[0])).contains("damaged"));
}

#[test]
fn random_damage_never_panics_and_a_checksum_catches_it_in_npz() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    for name in SOUND {
        let (bytes, original) = (std::fs::read(path(name)).unwrap(), read(name).tensors);
        for _ in 0..1500 {
            let mut damaged = bytes.clone();
            let at = rng.random_range(0..bytes.len());
            damaged[at] =
                if rng.random() { rng.random() } else { bytes[rng.random_range(0..bytes.len())] };
            if let (Ok(file), true) = (TensorFile::from_reader(&*damaged), name.ends_with(".npz")) {
                assert!(
                    file.tensors
                        .values()
                        .all(|tensor| original.values().any(|known| known == tensor))
                );
            }
        }
    }
}

#[test]
fn narrowing_rounds_once_and_refuses_what_does_not_fit() {
    let narrow =
        |dtype, value| Tensor::from_f64(dtype, &[], [value]).map(|tensor| parts(&tensor).2[0]);
    for (dtype, step) in [(DType::F16, 2f64.powi(-10)), (DType::BF16, 2f64.powi(-7))] {
        let tie = 1.0 + step / 2.0;
        assert_eq!(
            [narrow(dtype, tie).unwrap(), narrow(dtype, tie.next_up()).unwrap()],
            [1.0, 1.0 + step]
        );
    }
    assert_eq!(
        [narrow(DType::I8, -128.4).unwrap(), narrow(DType::U8, 254.5).unwrap()],
        [-128.0, 254.0]
    );
    for (dtype, value) in [
        (DType::F16, 65520.0),
        (DType::F32, 1e39),
        (DType::I8, 128.0),
        (DType::U8, -1.0),
        (DType::Bool, 2.0),
        (DType::I64, f64::NAN),
    ] {
        assert!(matches!(narrow(dtype, value), Err(Error::OutOfRange(0, _))), "{dtype}");
    }
}

#[test]
fn equal_files_have_equal_bytes() {
    let mut file = read("torch.safetensors");
    file.metadata.extend((0..20).map(|key| (format!("\"{key}\n"), "é".repeat(key))));
    let bytes = file.to_safetensors().unwrap();
    assert!(file.to_safetensors().unwrap() == bytes);
    assert_eq!(TensorFile::from_reader(&bytes[..]).unwrap(), file);
}
