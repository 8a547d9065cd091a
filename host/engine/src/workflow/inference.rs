//! What is checked before and after a model runs on shares.

use std::path::{Path, PathBuf};

use super::Source;
use crate::mpc::Seat;
use crate::onnx::{Drift, Layer, Model, Plan, Server, Settings, training};
use crate::tensor::{DType, Tensor, TensorFile, Tensors};
use crate::{Context, Result, Warning, bail, ensure, files};

/// How a party serves other people's requests.
#[derive(Clone, Copy, Debug, Default)]
pub struct ServingOptions {
    /// Party 0 ends the session after this many. Give it to [`Server::run`].
    pub max_requests: Option<u64>,
    /// A request that needs a larger tensor is refused. By default 2^26, which takes a few GiB.
    pub max_values: Option<usize>,
}

impl ServingOptions {
    fn most_values(self) -> usize {
        self.max_values.unwrap_or(1 << 26)
    }

    fn warning(self, seat: Seat) -> Option<Warning> {
        (self.max_requests.is_some() && !seat.is_first()).then_some(Warning::NotFirstParty)
    }
}

/// Some inputs of a model.
#[derive(Clone, Debug)]
pub struct Inputs {
    /// The input that it is. Otherwise its tensors go by their names, by the file's name, or in order.
    pub name: Option<String>,
    /// Where they are.
    pub source: Source,
}

/// Who runs a model, or asks for it to be run.
#[derive(Clone, Copy, Debug)]
pub enum Runner {
    /// A client that starts the parties itself.
    Local,
    /// A client of parties elsewhere. `true` if it compares with a run in the clear.
    Client(bool),
    /// The party with this number.
    Party(usize),
}

/// Reads a model, and refuses one without weights where the `runner` needs them.
pub fn read_model(
    path: &Path,
    settings: Settings,
    runner: Runner,
) -> Result<(Model, Option<Warning>)> {
    let (name, model) = (path.display().to_string(), Model::read(path).at(path.display())?);
    let why_needed = match (runner, settings.owner) {
        (Runner::Local, _) => Some("; give option `config` to ask parties that have them"),
        (Runner::Client(_), None) => Some("; the config names no party under `weights`"),
        (Runner::Client(checks), _) => checks.then_some("; option `check` needs them"),
        (Runner::Party(_), None) => Some(", but the config names no party under `weights`"),
        (Runner::Party(me), Some(owner)) => {
            (me == owner).then_some(", but the config says that this party has them")
        }
    };
    if let Some(why) = why_needed.filter(|_| !model.has_weights()) {
        bail!(Input, "{name}: its weights are withheld{why}");
    }
    let is_needless =
        why_needed.is_none() && model.has_weights() && model.weights().next().is_some();
    let warning = is_needless.then_some(match (runner, settings.owner) {
        (Runner::Party(_), Some(owner)) => Warning::WeightsNotNeeded { model: name, owner },
        _ => Warning::WeightsPassedOver { model: name },
    });
    Ok((model, warning))
}

/// The plan of a client, which shows every layer if it `checks`. One that starts the parties itself learns
/// here what is wrong with private weights.
pub fn plan(
    model: &Model,
    inputs: &Tensors,
    settings: Settings,
    runner: Runner,
    checks: bool,
) -> Result<Plan> {
    let is_owner = matches!(runner, Runner::Local) && settings.owner.is_some();
    Ok(Plan::for_inputs(model, inputs, settings, checks, is_owner)?)
}

/// The server of the model at `path`, for the party in `seat`.
pub fn server(
    path: &Path,
    settings: Settings,
    seat: Seat,
    options: ServingOptions,
) -> Result<(Server, Vec<Warning>)> {
    let (model, of_model) = read_model(path, settings, Runner::Party(seat.index()))?;
    let mut server = Server::new(model, settings, seat)?;
    server.max_values = options.most_values();
    Ok((server, options.warning(seat).into_iter().chain(of_model).collect()))
}

/// The server of a training, and the folder of its checkpoints. By default that lies beside the party's `key`, and is
/// called after the session's `config`.
pub fn training_server(
    settings: training::Settings,
    seat: Seat,
    checkpoints: Option<&Path>,
    [config, key]: [&Path; 2],
    options: ServingOptions,
) -> Result<(training::Server, PathBuf, Option<Warning>)> {
    let usual =
        || key.with_file_name(config.with_extension("checkpoints").file_name().unwrap_or_default());
    let folder = checkpoints.map_or_else(usual, PathBuf::from);
    let mut server = training::Server::new(settings, seat, Some(&folder))?;
    server.max_values = options.most_values();
    Ok((server, folder, options.warning(seat)))
}

/// Copies a model without its weights. Returns their names, and the size of the copy.
pub fn strip(path: &PathBuf, out: &Path) -> Result<(Vec<String>, usize)> {
    let model = Model::read(path).at(path.display())?;
    // A side file may be the only copy of the weights too.
    files::check_out(
        out,
        [path].into_iter().chain(model.side_files()),
        "model without weights",
        |path| {
            Model::read(path)
                .is_ok_and(|earlier| !earlier.has_weights() || earlier.weights().count() == 0)
        },
    )?;
    let bytes = model.without_weights().to_bytes();
    files::write(out, &bytes).map(|()| (model.weights().map(String::from).collect(), bytes.len()))
}

/// Checks, before any work is spent, that the model's outputs can go to `out`, and not in the place of any
/// of the `inputs`.
pub fn check_out<'a>(
    model: &'a Model,
    out: &Path,
    inputs: impl Iterator<Item = &'a PathBuf>,
) -> Result<()> {
    files::check_out_tensors(out, inputs.chain(model.side_files()))?;
    let empty = |name: &str| {
        Tensor::from_bytes(DType::F32, &[0], Vec::new()).map(|tensor| (name.into(), tensor))
    };
    let outputs: Tensors = model.outputs().map(empty).collect::<Result<_, _>>()?;
    Ok(TensorFile::from(outputs).check_writable(out)?)
}

/// Fails at the first of the `layers` that drifts from a run in the clear.
pub fn judge(layers: &[Layer], drifts: &[Drift], settings: Settings) -> Result<Option<Warning>> {
    ensure!(Input, layers.len() == drifts.len(), "each layer needs its drift");
    let (bound, frac_bits) = (settings.bound, settings.precision());
    let describe =
        |index: usize| format!("layer {:?} ({})", layers[index].name, layers[index].operator);
    let beyond = drifts.iter().position(|drift| drift.peak > bound);
    let excess = |index: usize| Warning::BeyondBound {
        layer: describe(index),
        peak: drifts[index].peak,
        bound,
    };
    let Some(first) = drifts.iter().position(|drift| drift.is_large) else {
        return Ok(beyond.map(excess));
    };
    let cause = match beyond.filter(|&index| index <= first) {
        Some(index) => excess(index).to_string(),
        None => format!(
            "{frac_bits} fractional bits are too few for it, unless a product within it is beyond the bound; a smaller bound gives more"
        ),
    };
    let Drift { peak, max_error, .. } = drifts[first];
    bail!(
        Options,
        "{} is the first to drift, by {max_error:.1e} where its values reach {peak:.1e}: {cause}",
        describe(first)
    )
}

/// Finds out which tensor of which file is which input of the model.
pub fn read_inputs(model: &Model, sources: &[Inputs]) -> Result<(Tensors, Option<Warning>)> {
    let wanted = Vec::from_iter(model.inputs());
    let known = Vec::from_iter(model.inputs().chain(model.optional_inputs()));
    let (mut inputs, mut unnamed, mut strangers) = (Tensors::new(), Vec::new(), Vec::new());
    for source in sources {
        let path = &source.source;
        for (name, tensor) in tensors_of(source, &known)? {
            if known.contains(&&*name) {
                let is_new = inputs.insert(name.clone(), tensor).is_none();
                ensure!(Input, is_new, "{path}: input {name:?} is given twice");
            } else if position(&name).is_some() {
                unnamed.push((path, name, tensor));
            } else {
                strangers.push((path, name, tensor));
            }
        }
    }
    // The only tensor is the only input, whatever they are called.
    if wanted.len() == 1
        && !inputs.contains_key(wanted[0])
        && unnamed.is_empty()
        && strangers.len() == 1
    {
        unnamed.append(&mut strangers);
    }

    let open = Vec::from_iter(wanted.iter().filter(|name| !inputs.contains_key(**name)));
    if let Some((path, name, _)) = unnamed.get(open.len()) {
        bail!(Input, "{} is one too many: the model takes {wanted:?}", place(path, name));
    }
    inputs.extend(
        open.into_iter().zip(unnamed).map(|(name, (.., tensor))| (name.to_string(), tensor)),
    );
    let unused = strangers.first().filter(|_| wanted.iter().all(|name| inputs.contains_key(*name)));
    let warning = unused.map(|(path, name, _)| Warning::UnusedInput {
        place: place(path, name),
        more: strangers.len() - 1,
    });
    // They stay, so that an error about a missing input can show what there was instead.
    inputs.extend(strangers.into_iter().map(|(_, name, tensor)| (name, tensor)));
    Ok((inputs, warning))
}

/// Under the names that the caller gives them, and in the order in which NumPy was given them.
fn tensors_of(
    Inputs { name, source: path }: &Inputs,
    wanted: &[&str],
) -> Result<Vec<(String, Tensor)>> {
    let mut tensors = Vec::from_iter(path.read()?.tensors.clone());
    tensors.sort_by_key(|(name, _)| position(name));
    if let Some(name) = name {
        ensure!(
            Input,
            wanted.contains(&&**name),
            "the model has no input {name:?}; it takes {wanted:?}"
        );
        if tensors.len() != 1 {
            tensors.retain(|(own, _)| own == name);
            ensure!(Input, !tensors.is_empty(), "{} is missing", place(path, name));
        }
        tensors[0].0.clone_from(name);
    } else if let [(own, _)] = &mut tensors[..]
        && !wanted.contains(&&**own)
        && let Some(stem) = wanted
            .iter()
            .find(|name| path.path().and_then(|path| path.file_stem()) == Some(name.as_ref()))
    {
        *own = stem.to_string();
    }
    Ok(tensors)
}

/// NumPy calls arrays without a name `arr_0`, `arr_1` and so on.
fn position(name: &str) -> Option<usize> {
    name.strip_prefix("arr_")?.parse().ok()
}

fn place(source: &Source, name: &str) -> String {
    format!("{source}: tensor {name:?}")
}
