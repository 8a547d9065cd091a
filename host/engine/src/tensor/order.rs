//! The order of a file's tensors, which matters to whoever loads a list of arrays.

use std::collections::HashSet;

use super::TensorFile;

/// In memory the order is an entry of the metadata. In a file it is the order itself.
pub(crate) const ORDER_KEY: &str = "hushsum.order";

impl TensorFile {
    /// The tensors' names in the order in which they were read, or that was [set](Self::set_order). Any
    /// others follow by name, with `arr_2` before `arr_10`.
    pub fn names(&self) -> Vec<&str> {
        let stated = self.metadata.get(ORDER_KEY).map(|text| serde_json::from_str(text));
        let stated: Vec<String> = stated.and_then(Result::ok).unwrap_or_default();
        let known = stated.iter().filter_map(|name| self.tensors.get_key_value(name));
        let (rest, mut seen) = (by_name(self.tensors.keys().map(String::as_str)), HashSet::new());
        known.map(|(name, _)| name.as_str()).chain(rest).filter(|name| seen.insert(*name)).collect()
    }

    /// Has the tensors written in this order.
    pub fn set_order(&mut self, names: &[impl AsRef<str>]) {
        let names = Vec::from_iter(names.iter().map(AsRef::as_ref));
        self.metadata.insert(ORDER_KEY.into(), serde_json::json!(names).to_string());
    }

    /// [`names`](Self::names), unless the file has no order of its own.
    pub fn own_order(&self) -> Option<Vec<&str>> {
        self.metadata.contains_key(ORDER_KEY).then(|| self.names())
    }

    /// The metadata that a file holds as such.
    pub(super) fn free_text(&self) -> impl Iterator<Item = (&String, &String)> {
        self.metadata.iter().filter(|(key, _)| *key != ORDER_KEY)
    }
}

/// Sorts a run of digits as its number.
pub(crate) fn by_name<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut names = Vec::from_iter(names);
    names.sort_by_cached_key(|name| {
        let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
        Vec::from_iter(
            runs.map(|run| (if run[0].is_ascii_digit() { b'0' } else { run[0] }, run.len(), run)),
        )
    });
    names
}
