//! What the manual says of the source tree, and of itself.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn page(name: &str) -> String {
    std::fs::read_to_string(root().join("docs").join(name)).unwrap()
}

/// The files with this extension at or below `path`.
fn texts(path: &Path, extension: &str) -> BTreeMap<PathBuf, String> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| texts(&entry.unwrap().path(), extension)).collect(),
        _ if path.extension().is_none_or(|own| own != extension) => BTreeMap::new(),
        _ => [(path.into(), std::fs::read_to_string(path).unwrap())].into(),
    }
}

fn quoted(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}

/// What follows each `crate::` outside comments.
fn imports(source: &str) -> Vec<String> {
    let code = Vec::from_iter(source.lines().filter(|line| !line.trim_start().starts_with("//")));
    let word = |text: &str| {
        String::from_iter(
            text.trim_start().chars().take_while(|c| c.is_alphanumeric() || *c == '_'),
        )
    };
    let named = |rest: &str| match rest.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap().split(',').map(word).collect(),
        None => vec![word(rest)],
    };
    code.join(" ").split("crate::").skip(1).flat_map(named).collect()
}

#[test]
fn imports_point_down_the_list_of_modules() {
    let page = page("architecture.md");
    let rows =
        page.split("| module |").nth(1).unwrap().split("\n\n").next().unwrap().lines().skip(2);
    let layers = BTreeMap::from_iter(rows.enumerate().flat_map(|(layer, row)| {
        quoted(row.split('|').nth(1).unwrap()).map(move |module| (module, layer))
    }));
    let (source, mut crossings) = (root().join("host/engine/src"), 0);
    for (path, text) in texts(&source, "rs") {
        let top = Path::new(path.strip_prefix(&source).unwrap().iter().next().unwrap());
        let module = top.file_stem().unwrap().to_str().unwrap();
        if ["lib", "error", "warning", "fuzzing"].contains(&module) {
            continue;
        }
        let layer = layers.get(module).unwrap_or_else(|| panic!("{module} is not in the list"));
        let is_a_module =
            |name: &&String| source.join(name).is_dir() || layers.contains_key(name.as_str());
        for other in imports(&text)
            .iter()
            .filter(|other| *other != module && !other.is_empty())
            .filter(is_a_module)
        {
            let is_below = layers.get(&**other).is_some_and(|other| other > layer);
            assert!(is_below, "{} imports {other}", path.display());
            crossings += 1;
        }
    }
    assert!(crossings > 100);
}

#[test]
fn the_engine_has_no_runtime_and_the_client_no_store_or_server() {
    let needs = |package: &str, other: &str| {
        let mut cargo = std::process::Command::new(env!("CARGO"));
        cargo.args([
            "tree",
            "--locked",
            "--all-features",
            "--edges=normal",
            "--prefix=none",
            "-p",
            package,
        ]);
        let tree = String::from_utf8(cargo.output().unwrap().stdout).unwrap();
        tree.lines().any(|line| line.starts_with(other))
    };
    assert!(needs("hushsum-engine", "rayon") && !needs("hushsum-engine", "tokio"));
    for other in ["axum", "object_store", "rumqttc", "rusqlite", "tokio-postgres"] {
        assert!(needs("hushsum-server", other) && !needs("hushsum-client", other), "{other}");
    }
}

#[test]
fn every_test_that_the_security_page_names_exists() {
    let folders = ["core/tests", "host"].map(|folder| root().join(folder));
    let code =
        String::from_iter(folders.iter().flat_map(|folder| texts(folder, "rs").into_values()));
    let page = page("security.md");
    let names = Vec::from_iter(quoted(&page).filter(|name| name.contains('_')));
    assert!(names.len() > 20);
    for name in names {
        assert!(code.contains(&format!("fn {name}()")), "{name}");
    }
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches(['#', ' ']).chars();
        String::from_iter(kept.filter(|c| c.is_alphanumeric() || " -_".contains(*c)))
            .replace(' ', "-")
            .to_lowercase()
    };
    let pages = ["README.md", "docs"].iter().flat_map(|path| texts(&root().join(path), "md"));
    let mut links = 0;
    for (path, text) in pages {
        let prose = String::from_iter(text.split('`').step_by(2));
        let targets = prose.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for target in targets.filter(|target| !target.contains("://")) {
            let (file, heading) = target.split_once('#').unwrap_or((target, ""));
            let file = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_heading = || {
                let text = std::fs::read_to_string(&file).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            assert!(file.exists() && (heading.is_empty() || has_heading()), "{path:?}: {target}");
            links += 1;
        }
    }
    assert!(links > 50);
}
