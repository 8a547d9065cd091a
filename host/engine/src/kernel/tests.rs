//! The choice between CPU and GPU. The results of each are tested in `tests/kernels.rs`.

use std::sync::Arc;

use ndarray::{Array2, ArrayView2, ArrayViewMut2};
use parking_lot::Mutex;

use super::*;

fn seeds(count: u8) -> Vec<Seed> {
    (0..count).map(|i| Seed::from_bytes([i; 32])).collect()
}

/// The slowest CPU there is, so that little work seems worth a GPU.
fn slow_auto() -> Kernels {
    let (threads, isa) = (NonZeroUsize::new(1), Isa::available().last());
    Kernels::new(Options { backend: Backend::Auto, threads, isa }).unwrap()
}

#[test]
fn auto_does_not_look_for_a_gpu_for_small_or_transfer_bound_work() {
    let kernels = slow_auto();
    for (seeds, len) in [(100, 4_000_000), (2, 1 << 32)] {
        assert!(kernels.gpu_for_masks(seeds, len).is_none());
    }
    assert!(kernels.gpu.get().is_none());
}

#[test]
#[ignore = "needs a GPU or lavapipe"]
fn gpu_in_software_is_never_chosen_by_auto() {
    let software = Gpu::open(Accept::Any).unwrap().device.name.contains("llvmpipe");
    let kernels = slow_auto();
    assert_eq!(kernels.gpu_for_masks(10_000, 1 << 22).is_none(), software);
    assert!(kernels.gpu.get().is_some(), "work this large must make it look");
    assert!(!kernels.gpu_failed.load(Ordering::Relaxed), "having no GPU is no failure");
}

#[test]
#[ignore = "needs a GPU or lavapipe"]
fn gpu_of_any_kind_must_outrun_the_cpu_and_gets_short_dispatches() {
    let (mut kernels, mut gpu) = (slow_auto(), Gpu::open(Accept::Any).unwrap());
    assert!(gpu.speed.mask_bytes > 0.0 && gpu.speed.multiply_adds > 0.0);
    (gpu.speed.mask_bytes, gpu.speed.multiply_adds) = (1e12, 3e7);
    assert_eq!((gpu.matmul_side(), gpu.shares_at_once(1024)), (128, 11));
    kernels.gpu = Some(gpu).into();
    assert!(kernels.gpu_for(Work::Masks, 9.0).is_some());
    assert!(kernels.gpu_for(Work::Products, 9.0).is_none());
}

/// One that `Auto` prefers, even if it is lavapipe.
fn fast_gpu() -> Gpu {
    let mut gpu = Gpu::open(Accept::Any).unwrap();
    (gpu.speed.mask_bytes, gpu.speed.multiply_adds) = (1e10, 2e10);
    gpu
}

#[test]
#[ignore = "needs a GPU or lavapipe"]
fn gpu_with_a_wrong_answer_is_refused() {
    let error = fast_gpu().with_faulty_masks().unwrap().check_answers().unwrap_err();
    assert_eq!(error.to_string(), "the GPU failed: it gives a wrong answer for a mask");
}

#[test]
#[ignore = "needs a GPU or lavapipe"]
fn gpu_dispatch_that_never_ran_is_noticed_in_every_shader() {
    let gpu = fast_gpu();
    // The known answers take 12 dispatches.
    for dropped in 1..=12 {
        gpu.device.drop_dispatch.store(dropped, Ordering::Relaxed);
        assert!(
            gpu.check_answers().unwrap_err().to_string().contains("left work undone"),
            "{dropped}"
        );
    }
}

#[test]
#[ignore = "needs a GPU or lavapipe"]
fn gpu_dispatch_that_never_ran_is_redone_on_the_cpu() {
    let (mut kernels, gpu) = (slow_auto(), fast_gpu());
    gpu.device.drop_dispatch.store(1, Ordering::Relaxed);
    kernels.gpu = Some(gpu).into();
    let [got, right] = [&kernels, &Kernels::default()]
        .map(|kernels| kernels.mask_sum(Ring::Z32, &seeds(16), 1 << 20).unwrap());
    assert!(*got == *right && kernels.gpu_failed.load(Ordering::Relaxed));
}

#[test]
#[ignore = "needs a GPU or lavapipe"]
fn gpu_without_64_bit_integers_gives_the_same_product() {
    let gpu = Gpu::open(Accept::Any).and_then(Gpu::without_u64).unwrap();
    let limbs = Kernels { backend: Backend::Gpu, gpu: Some(gpu).into(), ..Kernels::default() };
    let [a, b] = [1, 2].map(|seeds| {
        let mut words = random_words(seeds, 70 * 70);
        words[..300].fill(u64::MAX);
        words
    });
    let [on_gpu, on_cpu] = [limbs, Kernels::default()].map(|kernels| {
        let mut sum = vec![u64::MAX; 70 * 70];
        kernels.matmul([70; 3], &a, &b, &mut sum).unwrap();
        (sum, kernels.matmul_shader_time().is_zero())
    });
    assert!(on_gpu.0 == on_cpu.0 && !on_gpu.1 && on_cpu.1);
}

fn random_words(seed_count: u8, len: usize) -> Vec<u64> {
    let mut words = vec![0; len];
    Kernels::default().add_masks_from(&seeds(seed_count), 0, &mut words);
    words
}

#[test]
fn every_instruction_set_slices_words_into_their_bits() {
    let words = random_words(1, 3 * Plane::VALUES);
    for isa in Isa::available() {
        let mut sliced = words.clone();
        let groups: &mut [Planes] = bytemuck::cast_slice_mut(&mut sliced);
        Kernels::unopened(Options { isa: Some(isa), ..Options::default() }).bit_slice(groups);
        for (index, &word) in words.iter().enumerate() {
            let bits = groups[index / Plane::VALUES].map(|plane| plane.bit(index % Plane::VALUES));
            assert_eq!(bits.iter().rfold(0, |word, bit| word << 1 | bit), word, "{isa}");
        }
    }
}

#[test]
fn a_product_that_is_no_longer_wanted_stops() {
    let (a, mut sum) = (ndarray::Array2::ones((300, 300)), ndarray::Array2::zeros((300, 300)));
    for isa in Isa::available() {
        let kernels = Kernels::unopened(Options { isa: Some(isa), ..Options::default() });
        kernels.matmul_while(a.view(), a.view(), sum.view_mut(), &|| false).unwrap();
        assert_eq!(sum.sum(), 0, "{isa}");
    }
}

struct Warnings(Mutex<Vec<(std::thread::ThreadId, String)>>);

impl log::Log for Warnings {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target().starts_with("hushsum")
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata()) {
            self.0.lock().push((std::thread::current().id(), record.args().to_string()));
        }
    }

    fn flush(&self) {}
}

#[test]
#[ignore = "needs a GPU or lavapipe"]
fn gpu_lost_in_the_second_tile_costs_auto_only_a_warning() {
    static WARNINGS: Warnings = Warnings(Mutex::new(Vec::new()));
    log::set_logger(&WARNINGS).unwrap();
    log::set_max_level(log::LevelFilter::Warn);

    let kernels = Arc::new_cyclic(|weak: &std::sync::Weak<Kernels>| {
        let (mut kernels, weak, calls) = (slow_auto(), weak.clone(), Mutex::new(0));
        kernels.gpu = Some(fast_gpu()).into();
        kernels.on_progress(move |_| {
            let mut calls = calls.lock();
            *calls += 1;
            if *calls == 2 {
                weak.upgrade().unwrap().open_gpu().unwrap().device.destroy();
            }
        });
        kernels
    });
    let (seeds, values) = (seeds(8), 2 * TILE_VALUES as u32 + 5);
    let sum = kernels.mask_sum(Ring::Z16, &seeds, values).unwrap();

    assert!(*sum == *Kernels::default().mask_sum(Ring::Z16, &seeds, values).unwrap());
    assert_eq!(kernels.gpu_name(), None);
    let mut warnings = WARNINGS.0.lock();
    warnings.retain(|(thread, _)| *thread == std::thread::current().id());
    assert!(
        matches!(&warnings[..], [(_, only)] if only.ends_with("carrying on with the CPU")),
        "{warnings:?}"
    );
}

#[test]
#[ignore = "needs a GPU or lavapipe"]
fn gpu_lost_leaves_the_product_of_auto_to_the_cpu() {
    let mut kernels = slow_auto();
    kernels.gpu = Some(fast_gpu()).into();
    kernels.open_gpu().unwrap().device.destroy();
    let mut sum = vec![1; 1100 * 256];
    kernels.matmul([1100, 256, 256], &[2; 1100 * 256], &[3; 256 * 256], &mut sum).unwrap();
    assert!(sum.iter().all(|&word| word == 1 + 256 * 6) && kernels.gpu_name().is_none());
}

#[test]
#[ignore = "needs a GPU or lavapipe"]
fn gpu_lost_is_an_error_when_it_was_asked_for() {
    let kernels = Kernels::new(Options { backend: Backend::Gpu, ..Options::default() }).unwrap();
    kernels.open_gpu().unwrap().device.destroy();
    let mut vector = [7; 64];
    assert!(matches!(kernels.mask(Ring::Z32, &seeds(2), &mut vector), Err(GpuError::Failed(_))));
    assert!(matches!(kernels.add(Ring::Z32, &mut vector, &[&[1; 64]]), Err(GpuError::Failed(_))));
    assert_eq!(vector, [7; 64]);
    assert!(matches!(kernels.matmul([1; 3], &[2], &[3], &mut [0]), Err(GpuError::Failed(_))));
}

/// On random words, and on rows and columns of the extreme ones.
fn check_exact_product(
    [rows, inner, columns]: [usize; 3],
    add: impl Fn(
        ArrayView2<'_, u64>,
        ArrayView2<'_, u64>,
        ArrayViewMut2<'_, Wide>,
    ) -> Result<(), GpuError>,
) {
    let [mut a, mut b] = [(1, (rows, inner)), (2, (inner, columns))].map(|(seeds, shape)| {
        Array2::from_shape_vec(shape, random_words(seeds, shape.0 * shape.1)).unwrap()
    });
    for (place, word) in [u64::MAX, i64::MAX as u64, i64::MIN as u64].into_iter().enumerate() {
        a.row_mut(place).fill(word);
        b.column_mut(place).fill(word);
    }
    let mut sum = Array2::from_elem((rows, columns), Wide::new(7));
    add(a.view(), b.view(), sum.view_mut()).unwrap();
    for ((row, column), sum) in sum.indexed_iter() {
        let terms = a.row(row).into_iter().zip(b.column(column));
        assert_eq!(sum.get(), terms.fold(7, |sum, (&x, &y)| Wide::product(x, y).wrapping_add(sum)));
    }
}

#[test]
fn limbs_give_the_exact_product_in_the_longest_sums() {
    let kernels = Kernels::on_one_core();
    check_exact_product([3, (1 << 19) + 5, 3], |a, b, sum| {
        wide::multiply_by_limbs(a, b, sum, |a, b, part| kernels.matmul_while(a, b, part, &|| true))
    });
}

#[test]
#[ignore = "needs a GPU or lavapipe"]
fn gpu_gives_the_exact_product() {
    let on_gpu = Kernels::new(Options { backend: Backend::Gpu, ..Options::default() }).unwrap();
    check_exact_product([70, 33, 9], |a, b, sum| on_gpu.matmul_wide(a, b, sum, &|| true));
    assert!(!on_gpu.matmul_shader_time().is_zero());
}
