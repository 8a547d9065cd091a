//! All that a training needs to go on, as one file of tensors.

use std::collections::BTreeMap;

use hushsum_engine::files::training::KEY;
use hushsum_engine::round::{Model, Question, Settings};
use hushsum_engine::tensor::{Tensor, TensorFile, Tensors};
use serde::{Deserialize, Serialize};

use super::Outcome;
use super::saved::Saved;

/// Its key in the metadata.
const CHECKSUM: &str = "hushsum.checksum";

/// How the names of its tensors start: the model's, its master's, and the rule's.
const PREFIXES: [&str; 3] = ["model.", "master.", "rule."];

/// The tensor with the bytes of the model that was published before the last step.
const EARLIER: &str = "published";

pub struct Checkpoint {
    pub model: Model,
    pub earlier: Vec<u8>,
    pub state: Tensors,
    pub progress: Saved<Progress>,
}

/// Version 1 has only the first two.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// The last round of this task that is in the model.
    pub applied: Option<u32>,
    pub history: Vec<Outcome>,
    /// The digest of the model that it began with.
    pub start: Option<String>,
    /// That model's metadata, and the order of its tensors.
    pub metadata: BTreeMap<String, String>,
    pub settings: Option<Settings>,
    /// The scales that it has come to.
    pub question: Option<Question>,
}

impl Checkpoint {
    pub fn from_file(mut file: TensorFile) -> Result<Self, String> {
        let progress = Saved::parse(file.metadata.get(KEY).map_or("", String::as_str))?;
        let stated = file.metadata.get(CHECKSUM);
        if (progress.version > 1 || stated.is_some())
            && stated != Some(&file.checksum(CHECKSUM, ""))
        {
            return Err("this is damaged: it does not match its checksum".into());
        }
        let [model, master, state] = PREFIXES.map(|prefix| {
            let own = file.tensors.extract_if(.., |name, _| name.starts_with(prefix));
            own.map(|(name, tensor)| (name[prefix.len()..].into(), tensor)).collect()
        });
        let earlier = file.tensors.get(EARLIER).map_or(Vec::new(), |tensor| tensor.bytes().into());
        Ok(Self { model: Model::with_master(model, master), earlier, state, progress })
    }
}

pub fn to_file(
    model: &Model,
    earlier: &[u8],
    state: &Tensors,
    progress: &Saved<&Progress>,
) -> TensorFile {
    let groups = PREFIXES.into_iter().zip([model.tensors(), model.master(), state]);
    let tensors = groups.flat_map(|(prefix, tensors)| {
        tensors.iter().map(move |(name, tensor)| ([prefix, name].concat(), tensor.clone()))
    });
    let earlier = Tensor::new(&[earlier.len()], earlier).ok().filter(|_| !earlier.is_empty());
    let mut file = TensorFile {
        tensors: tensors.chain(earlier.map(|bytes| (EARLIER.into(), bytes))).collect(),
        metadata: [(KEY.into(), progress.to_json())].into(),
    };
    file.metadata.insert(CHECKSUM.into(), file.checksum(CHECKSUM, ""));
    file
}
