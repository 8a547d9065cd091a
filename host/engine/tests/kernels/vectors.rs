//! The test vectors, without the command: also where tests run under an emulator.

use hushsum_engine::conformance::{Engine, cases};
use hushsum_engine::kernel::Kernels;

#[test]
fn every_vector_passes_on_the_fastest_kernels() {
    let (cases, kernels) = (cases(), Kernels::default());
    assert!(!cases.is_empty());
    for case in cases {
        assert_eq!(
            case.answer(Engine::Kernels(&kernels)),
            case.expected,
            "{}: {}",
            case.id,
            case.comment
        );
    }
}
