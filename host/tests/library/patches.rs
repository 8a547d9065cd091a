//! Models that devices fetch at 8 or 4 bits a value, and models that arrive at 8.

use hushsum::kernel::Kernels;
use hushsum::round::{Layout, Plan, Published, Round, Simulation, Task, UpdateKind};
use hushsum::tensor::{DType, Tensor, Tensors};
use hushsum::workflow::Source;
use hushsum_core::patch::Patcher;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

fn task(model: &Tensors, update: UpdateKind) -> Task {
    let plan = Plan { self_scaling: true, update, ..Plan::new(1, 1) };
    Simulation::new(Layout::of(model).unwrap(), &plan, 2, Kernels::default())
        .unwrap()
        .task()
        .clone()
}

/// The model's bytes, the whole patch and any difference, as the leader finds them.
fn downloads(published: Published) -> Vec<Vec<u8>> {
    let round = Round::new(1, published.digest(), 0, &[])
        .unwrap()
        .with_patches(published.patches())
        .unwrap();
    let bytes = published.into_bytes();
    let cut = |(digest, at): (_, std::ops::Range<u64>)| {
        let own = bytes[at.start as usize..at.end as usize].to_vec();
        assert_eq!(hushsum::round::Digest::of(&own), digest);
        own
    };
    round.downloads(bytes.len() as u64).into_iter().map(cut).collect()
}

fn patched(mut model: Vec<u8>, patch: &[u8], piece: usize) -> Vec<u8> {
    let mut patcher = Patcher::new(&mut model, true);
    patch
        .chunks(piece)
        .try_for_each(|bytes| patcher.push(bytes))
        .and_then(|()| patcher.finish())
        .unwrap();
    model
}

proptest! {
    #![proptest_config(Config { cases: 100, rng_seed: RngSeed::Fixed(22), failure_persistence: None, ..Config::default() })]

    #[test]
    fn both_patches_give_the_published_bytes_and_errors_do_not_add_up(
        seed: u64,
        dtype in prop::sample::select(vec![DType::F16, DType::BF16, DType::F32, DType::F64]),
        len in 0..300usize,
        power in -12..=10,
        pace in prop::sample::select(vec![1e-4, 1e-2, 3.0]),
        piece in 1..50usize,
    ) {
        let (rng, size) = (&mut ChaCha8Rng::seed_from_u64(seed), 2f64.powi(power));
        let mut values = Vec::from_iter((0..len).map(|_| size * rng.random_range(-1.0..1.0)));
        let mut model = Tensors::from([
            ("mask".into(), Tensor::new(&[1, 2], &[f32::NEG_INFINITY, 0.3])?),
            ("steps".into(), Tensor::new(&[], &[7i64])?),
            ("w".into(), Tensor::from_f64(dtype, &[1, len], values.iter().copied())?),
        ]);
        let (task, mut earlier) = (task(&model, UpdateKind::Delta), Vec::new());
        for step in 0..14 {
            // The training stands still in the end.
            let change = if step < 10 { size * pace } else { 0.0 };
            values.iter_mut().for_each(|value| *value += change * rng.random_range(-1.0..1.0));
            model.insert("w".into(), Tensor::from_f64(dtype, &[1, len], values.iter().copied())?);
            let downloads = downloads(task.publish(&model, 4, &earlier)?);
            prop_assert_eq!(downloads.len(), if step == 0 { 2 } else { 3 });
            for (patch, held) in downloads[1..].iter().zip([vec![0xff; downloads[0].len()], earlier]) {
                prop_assert_eq!(&patched(held, patch, piece), &downloads[0]);
            }
            earlier = downloads[0].clone();

            let got = task.layout().unpack(&earlier)?;
            prop_assert!(got["mask"] == model["mask"] && got["steps"] == model["steps"]);
            let least = if dtype == DType::F16 { 2f64.powi(-14) } else { 0.0 };
            let code = (model["w"].peak()? / 63.0).max(least);
            let most = if step == 0 || step == 13 { code } else { 2.0 * code + size * pace / 3.0 };
            prop_assert!(got["w"].values().zip(model["w"].values()).all(|(a, b)| (a - b).abs() <= most), "step {step}");
        }
    }
}

#[test]
fn what_a_device_has_trained_in_place_cannot_reach_the_result_of_a_whole_patch() {
    // One f32, as a difference of nothing.
    let hostile = [7, 1, 0, 0, 0, 0, 0, 0];
    for (is_difference, left) in [(true, 5f32), (false, 0.0)] {
        let mut model = 5.5f32.to_le_bytes();
        Patcher::new(&mut model, is_difference).push(&hostile).unwrap();
        assert_eq!(model, left.to_le_bytes());
    }
}

#[test]
fn patches_have_a_byte_and_half_a_byte_a_value_and_are_refused_for_a_task_of_weights() {
    let model = Tensors::from([("w".into(), Tensor::new(&[100, 64], &[0.3f32; 6400]).unwrap())]);
    let (deltas, weights) = (task(&model, UpdateKind::Delta), task(&model, UpdateKind::Weights));
    let lens = |bits| {
        Vec::from_iter(
            downloads(deltas.publish(&model, bits, &[0; 25_600]).unwrap()).iter().map(Vec::len),
        )
    };
    assert_eq!([32, 8, 4].map(lens), [&[25_600][..], &[25_600, 6605], &[25_600, 6605, 3405]]);
    assert!(deltas.publish(&model, 5, &[]).is_err() && weights.publish(&model, 8, &[]).is_err());
}

#[test]
fn int8_with_scales_is_read_as_floats_under_each_exporter_s_names() {
    let codes = Tensor::new(&[2, 4], &[-128i8, 0, 2, 127, 1, 2, 3, 4]).unwrap();
    let floats = |shape: &[usize], values: &[f32]| Tensor::new(shape, values).unwrap();
    let read = |tensors: Vec<(&str, Tensor)>| {
        let tensors =
            Tensors::from_iter(tensors.into_iter().map(|(name, tensor)| (name.into(), tensor)));
        Source::named("the model", tensors).read_model().map(|(file, _)| file.tensors)
    };
    for ([name, scale], scales, expected) in [
        (["w", "w_scale"], floats(&[], &[0.5]), [-64.0, 0.0, 1.0, 63.5, 0.5, 1.0, 1.5, 2.0]),
        (
            ["w", "w.scale"],
            floats(&[2], &[1.0, 2.0]),
            [-128.0, 0.0, 2.0, 127.0, 2.0, 4.0, 6.0, 8.0],
        ),
        (
            ["w._data", "w._scale"],
            floats(&[2, 2], &[1.0, 2.0, 3.0, 4.0]),
            [-128.0, 0.0, 4.0, 254.0, 3.0, 6.0, 12.0, 16.0],
        ),
    ] {
        let model = read(vec![(name, codes.clone()), (scale, scales)]).unwrap();
        assert_eq!(model, Tensors::from([(name.into(), floats(&[2, 4], &expected))]));
    }
    let (unsigned, zero) =
        (Tensor::new(&[2], &[0u8, 255]).unwrap(), Tensor::new(&[], &[128u8]).unwrap());
    let model = read(vec![
        ("w_quantized", unsigned),
        ("w_scale", floats(&[], &[2.0])),
        ("w_zero_point", zero),
    ]);
    assert_eq!(
        model.unwrap(),
        Tensors::from([("w_quantized".into(), floats(&[2], &[-256.0, 254.0]))])
    );
    assert_eq!(read(vec![("counts", codes.clone())]).unwrap()["counts"], codes);
    let refusal = read(vec![("w", codes), ("w_scale", floats(&[3], &[1.0; 3]))]).unwrap_err();
    assert!(format!("{refusal:#}").contains("scales"), "{refusal:#}");
}
