//! The committed header is what cbindgen makes of the source.

use std::path::Path;

#[test]
fn the_header_is_current() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    // In the order in which a reader needs them.
    let modules =
        "release result nonce keys hash task round patch report measure config event client link timer share party dealer"
            .split(' ');
    let builder = modules.fold(cbindgen::Builder::new().with_config(config), |builder, module| {
        builder.with_src(root.join(format!("src/{module}.rs")))
    });
    let mut generated = Vec::new();
    builder.generate().unwrap().write(&mut generated);

    let path = root.join("include/hushsum.h");
    if std::env::var_os("UPDATE_HEADER").is_some() {
        std::fs::write(&path, &generated).unwrap();
    }
    let committed = std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    assert!(committed.as_bytes() == generated, "it is stale; run this test with UPDATE_HEADER=1");
}

#[test]
fn the_header_names_this_release() {
    let parts = env!("CARGO_PKG_VERSION").split('.').map(|part| part.parse::<u32>().unwrap());
    assert_eq!(parts.fold(0, |number, part| 100 * number + part), hushsum_ffi::HUSHSUM_RELEASE);
}
