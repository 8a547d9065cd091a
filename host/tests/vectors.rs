//! The test vectors, without the command: also where tests run under an emulator.

use hushsum::conformance::{Engine, cases};
use hushsum::kernel::Kernels;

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

#[test]
fn every_test_that_the_security_page_names_exists() {
    fn sources(folder: &std::path::Path) -> String {
        let read = |path: std::path::PathBuf| match path.extension() {
            _ if path.is_dir() => sources(&path),
            Some(extension) if extension == "rs" => std::fs::read_to_string(path).unwrap(),
            _ => String::new(),
        };
        folder.read_dir().unwrap().map(|entry| read(entry.unwrap().path())).collect()
    }
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let code = String::from_iter(
        ["core/tests", "host/src", "host/tests"].map(|folder| sources(&root.join(folder))),
    );
    let page = std::fs::read_to_string(root.join("docs/security.md")).unwrap();
    let names =
        Vec::from_iter(page.split('`').skip(1).step_by(2).filter(|name| name.contains('_')));
    assert!(names.len() > 20);
    for name in names {
        assert!(code.contains(&format!("fn {name}()")), "{name}");
    }
}
