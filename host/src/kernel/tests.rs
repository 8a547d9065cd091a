//! The choice between CPU and GPU. The results of each are tested in `tests/kernels.rs`.

use std::sync::{Arc, Mutex};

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
fn gpu_that_is_not_discrete_must_win_a_trial() {
    let gpu = Gpu::open(Accept::Any).unwrap();
    assert!(gpu.outruns(0.0).unwrap());
    assert_eq!(gpu.outruns(f64::INFINITY).unwrap(), gpu.device.discrete);
}

struct Warnings(Mutex<Vec<String>>);

impl log::Log for Warnings {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target().starts_with("hushsum")
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata()) {
            self.0.lock().unwrap().push(record.args().to_string());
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
        kernels.gpu = Some(Gpu::open(Accept::Any).unwrap()).into();
        kernels.on_progress(move |_| {
            let mut calls = calls.lock().unwrap();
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
    let warnings = WARNINGS.0.lock().unwrap();
    assert!(
        matches!(&warnings[..], [only] if only.ends_with("carrying on with the CPU")),
        "{warnings:?}"
    );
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
}
