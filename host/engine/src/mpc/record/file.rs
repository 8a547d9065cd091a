//! Records in safetensors: their words as tensors, and all else as JSON in the metadata.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Record;
use super::stored::{Form, Stored};
use crate::mpc::{Error, Value};
use crate::tensor::{self, Tensor, TensorFile, Tensors};

/// The key in the metadata.
const KEY: &str = "hushsum.records";

const VERSION: u8 = 1;

/// Records by name, which convert to and from a [`TensorFile`]. Any file of tensors is one, of
/// plain records. Write it as safetensors: NumPy's formats drop the metadata, without which
/// fixed-point words and shares mean nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RecordFile {
    /// The records.
    pub records: BTreeMap<String, Record>,
    /// Free text. The key `hushsum.records` is taken.
    pub metadata: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Index {
    version: u8,
    records: BTreeMap<String, Entry>,
    /// Of the whole file, if it has a share. Damage to one shows in no other way.
    #[serde(skip_serializing_if = "Option::is_none")]
    checksum: Option<String>,
}

impl Index {
    fn checksum_with(&self, file: &TensorFile) -> String {
        file.checksum(KEY, &serde_json::json!(self.records).to_string())
    }
}

impl RecordFile {
    /// Whether a file with this `metadata` holds shares, or seems to.
    pub fn has_shares(metadata: &BTreeMap<String, String>) -> bool {
        let is_share = |entry: &Entry| entry.form.is_share();
        let index = metadata.get(KEY).map(|text| parse(text));
        index.is_some_and(|index| index.map_or(true, |index| index.records.values().any(is_share)))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    id: String,
    tags: BTreeSet<String>,
    description: String,
    requires_grad: bool,
    form: Form,
    /// The name of its tensor, and its form.
    gradient: Option<(String, Form)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    hidden: Vec<u8>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    gradient_hidden: Vec<u8>,
}

impl TryFrom<RecordFile> for TensorFile {
    type Error = Error;

    fn try_from(RecordFile { records, metadata }: RecordFile) -> Result<Self, Error> {
        if metadata.contains_key(KEY) {
            return Err(Error::RepeatedName(KEY.into()));
        }
        let mut taken: BTreeSet<String> = records.keys().cloned().collect();
        let (mut tensors, mut entries) = (Tensors::new(), BTreeMap::new());
        let mut has_shares = false;
        let mut store = |name: &str, value: &Value| {
            has_shares |= matches!(value, Value::Share(_));
            let (Stored { form, shape, bytes }, hidden) = Stored::apart(value);
            tensors
                .insert(name.into(), Tensor::from_bytes(form.stored_as(), &shape, bytes.into())?);
            Ok::<_, Error>((form, hidden.to_vec()))
        };
        for (name, Record { id, tags, description, requires_grad, value, gradient }) in records {
            let (form, hidden) = store(&name, &value)?;
            let gradient = gradient.map(|gradient| {
                let mut name = format!("{name}.grad");
                while !taken.insert(name.clone()) {
                    name.push('_');
                }
                store(&name, &gradient).map(|(form, hidden)| ((name, form), hidden))
            });
            let (gradient, gradient_hidden) = gradient.transpose()?.unzip();
            let gradient_hidden = gradient_hidden.unwrap_or_default();
            let bare = id.is_empty() && tags.is_empty() && description.is_empty() && !requires_grad;
            if !(bare && gradient.is_none() && matches!(value, Value::Plain(_))) {
                entries.insert(
                    name,
                    Entry {
                        id,
                        tags,
                        description,
                        requires_grad,
                        form,
                        gradient,
                        hidden,
                        gradient_hidden,
                    },
                );
            }
        }
        let mut file = Self { tensors, metadata };
        if !entries.is_empty() {
            let mut index = Index { version: VERSION, records: entries, checksum: None };
            index.checksum = has_shares.then(|| index.checksum_with(&file));
            file.metadata.insert(KEY.into(), serde_json::json!(index).to_string());
        }
        Ok(file)
    }
}

impl TryFrom<TensorFile> for RecordFile {
    type Error = Error;

    fn try_from(mut file: TensorFile) -> Result<Self, Error> {
        let index = file.metadata.remove(KEY).map(|text| parse(&text)).transpose()?;
        if let Some(index @ Index { checksum: Some(stated), .. }) = &index
            && *stated != index.checksum_with(&file)
        {
            return Err(tensor::Error::Damaged("it does not match its checksum".into()).into());
        }
        let (TensorFile { mut tensors, metadata }, entries) =
            (file, index.map(|index| index.records));
        let mut load = |name: &str, form: Form, hidden: &[u8]| {
            let tensor = tensors.remove(name).filter(|tensor| tensor.dtype() == form.stored_as());
            let absent = || Error::Record(format!("it needs {} values here", form.stored_as()));
            let value = tensor.ok_or_else(absent).and_then(|tensor| {
                let bytes = if hidden.is_empty() {
                    tensor.bytes().into()
                } else {
                    [tensor.bytes(), hidden].concat().into()
                };
                Stored { form, shape: tensor.shape().into(), bytes }.into_value()
            });
            value.map_err(|error| error.in_tensor(name))
        };
        let mut records = BTreeMap::new();
        for (name, entry) in entries.unwrap_or_default() {
            let Entry {
                id,
                tags,
                description,
                requires_grad,
                form,
                gradient,
                hidden,
                gradient_hidden,
            } = entry;
            let value = load(&name, form, &hidden)?;
            let gradient =
                gradient.map(|(name, form)| load(&name, form, &gradient_hidden)).transpose()?;
            records.insert(name, Record { id, tags, description, requires_grad, value, gradient });
        }
        records.extend(tensors.into_iter().map(|(name, tensor)| (name, Record::new(tensor))));
        Ok(Self { records, metadata })
    }
}

fn parse(text: &str) -> Result<Index, Error> {
    #[derive(Deserialize)]
    struct Any {
        version: u8,
    }
    let damaged = |error: serde_json::Error| {
        Error::Record(error.to_string().escape_debug().take(200).collect())
    };
    match serde_json::from_str::<Any>(text).map_err(damaged)?.version {
        VERSION => serde_json::from_str(text).map_err(damaged),
        version => Err(hushsum_core::Error::Version(version).into()),
    }
}
