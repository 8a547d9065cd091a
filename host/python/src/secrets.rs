//! Secret tensors: Python writes a computation down as steps, and the parties run it as one program.

use std::path::PathBuf;

use hushsum::kernel::Kernels;
use hushsum::mpc::{self, Host, Party, Program, Shared, Values};
use hushsum::service::Deployment;
use hushsum::service::session::{Member, Work};
use hushsum::tensor::Tensor;
use hushsum::{Result, hushsum_core};
use hushsum_engine::{bail, ensure};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::calling::{Held, call};
use crate::tensors::{Tensors, tensor};

const RESULT: &str = "the result";

/// An operation, the earlier steps that are its operands, its numbers, and any tensor that this host has for it.
pub struct Step(String, Vec<usize>, Vec<usize>, Option<Tensor>);

impl FromPyObject<'_, '_> for Step {
    type Error = PyErr;

    fn extract(step: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (operation, operands, numbers, raw): (String, _, _, Option<Bound<'_, PyAny>>) =
            step.extract()?;
        let tensor = raw.map(|raw| tensor(&operation, &raw)).transpose()?;
        Ok(Self(operation, operands, numbers, tensor))
    }
}

/// Returns the last step's result, and the private inputs that this host has.
fn build<'p>(program: &'p Program, steps: &[Step]) -> Result<(Shared<'p>, Values)> {
    let (mut results, mut inputs) = (Vec::<Shared<'_>>::new(), Values::new());
    let mut secrets = (1..).map(|number| format!("secret {number}"));
    for Step(operation, operands, numbers, tensor) in steps {
        let operands =
            Vec::from_iter(operands.iter().filter_map(|&step| results.get(step).copied()));
        let result = match (&**operation, &operands[..], &numbers[..], tensor) {
            ("secret", [], [owner, shape @ ..], own) => {
                let name = secrets.next().expect("there is no end to them");
                inputs.extend(own.clone().map(|own| (name.clone(), own.into())));
                program.private(&name, *owner, shape)
            }
            ("public", [], [], Some(tensor)) => program.public(tensor),
            ("add", &[a, b], [], _) => a + b,
            ("subtract", &[a, b], [], _) => a - b,
            ("multiply", &[a, b], [], _) => a * b,
            ("matmul", &[a, b], [], _) => a.matmul(b),
            ("relu", [a], [], _) => a.relu(),
            ("sum", [a], axes, _) => a.sum(axes.iter().copied()),
            ("mean", [a], axes, _) => a.mean(axes.iter().copied()),
            ("reshape", [a], shape, _) => a.reshape(shape),
            ("permute", [a], axes, _) => a.permute(axes),
            _ => bail!(Input, "there is no operation {operation:?} with those operands"),
        };
        results.push(result?);
    }
    let Some(last) = results.pop() else { bail!(Input, "there is nothing to compute") };
    Ok((last, inputs))
}

fn program(parties: usize, bound: Option<f64>) -> Result<Program, mpc::Error> {
    bound.map_or_else(|| Program::checked(parties), |bound| Program::checked_within(parties, bound))
}

fn result(outputs: &Values) -> Result<Option<Tensors>> {
    Ok(outputs.get(RESULT).map(mpc::Value::to_tensor).transpose()?.map(Into::into))
}

#[pyfunction]
pub fn shape_of(py: Python<'_>, steps: Vec<Step>) -> PyResult<Vec<usize>> {
    call(py, "computing", move |_| {
        Ok(build(&program(hushsum_core::MAX_PARTIES, None)?, &steps)?.0.shape())
    })
}

/// With all parties and the dealer in this process.
#[pyfunction]
pub fn reveal(
    py: Python<'_>,
    steps: Vec<Step>,
    parties: usize,
    bound: Option<f64>,
) -> PyResult<Option<Tensors>> {
    call(py, "computing", move |_| {
        let program = program(parties, bound)?;
        let (last, inputs) = build(&program, &steps)?;
        last.reveal_to(0, RESULT)?;
        // Each party takes only the inputs that it owns.
        result(
            &mpc::in_memory(parties, &Kernels::default(), |party| {
                party.run(&program, inputs.clone())
            })?[0],
        )
    })
}

/// Returns the config, and then the key of each party and of the dealer.
#[pyfunction]
pub fn write_session(
    py: Python<'_>,
    folder: PathBuf,
    parties: usize,
    trains: bool,
) -> PyResult<Vec<PathBuf>> {
    call(py, "writing", move |_| Deployment::write_session(&folder, parties, trains))
}

#[pyfunction]
pub fn deal(py: Python<'_>, config: PathBuf, identity: PathBuf) -> PyResult<()> {
    call(py, "dealing", move |_| {
        let member = Member::read(&config, &identity, None)?;
        ensure!(
            Input,
            member.me == Host::Dealer,
            "{}: this is the key of {}",
            identity.display(),
            member.me
        );
        let dealt = mpc::deal(member.connect(member.listen()?)?, &Kernels::default());
        dealt.map(drop).map_err(|error| member.explain(error))
    })
}

/// `None` once it has left.
type Seated<'k> = Option<Party<'k>>;

self_cell::self_cell! {
    struct Seat {
        owner: Kernels,
        #[covariant]
        dependent: Seated,
    }
}

#[pyclass(frozen, module = "hushsum._native")]
pub struct Session {
    seat: Held<Seat>,
    #[pyo3(get)]
    party: usize,
    #[pyo3(get)]
    parties: usize,
}

impl Session {
    fn with<T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Party<'_>) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let seat = self.seat.clone();
        call(py, "computing", move |_| {
            seat.lock()?.with_dependent_mut(|_, party| match party {
                Some(party) => work(party),
                None => bail!(Refused, "this session has been closed"),
            })
        })
    }
}

#[pymethods]
impl Session {
    #[new]
    fn new(py: Python<'_>, config: PathBuf, identity: PathBuf) -> PyResult<Self> {
        call(py, "waiting for the other hosts", move |_| {
            let member = Member::read(&config, &identity, None)?;
            let is_for_programs = matches!(member.config.work, Work::Program);
            ensure!(
                Options,
                is_for_programs,
                "{}: its operation must be \"program\" or \"train\"",
                config.display()
            );
            let Host::Party(party) = member.me else {
                bail!(
                    Input,
                    "{}: this is the dealer's key; give it to hushsum.deal",
                    identity.display()
                );
            };
            let network = member.connect(member.listen()?)?;
            let seat = Seat::try_new(Kernels::default(), |kernels| {
                Party::new(network, kernels).map(Some)
            })?;
            Ok(Self {
                seat: Held::new(seat),
                party: party.into(),
                parties: member.config.peers.parties.len(),
            })
        })
    }

    /// Returns what each party has said.
    fn confer<'py>(&self, py: Python<'py>, own: Vec<u8>) -> PyResult<Vec<Bound<'py, PyBytes>>> {
        let all = self.with(py, move |party| Ok(party.confer(&own)?))?;
        Ok(all.iter().map(|bytes| PyBytes::new(py, bytes)).collect())
    }

    /// `None` unless this party is told.
    fn reveal(
        &self,
        py: Python<'_>,
        steps: Vec<Step>,
        to: Option<usize>,
        bound: Option<f64>,
    ) -> PyResult<Option<Tensors>> {
        self.with(py, move |party| {
            let program = program(party.seat().parties(), bound)?;
            let (last, inputs) = build(&program, &steps)?;
            to.map_or_else(|| last.reveal(RESULT), |to| last.reveal_to(to, RESULT))?;
            // A run would not wait for long, and another party may be at work of its own.
            party.confer(&[])?;
            result(&party.run(&program, inputs)?)
        })
    }

    /// Unless it `is_done`, the others learn that this party has failed.
    fn close(&self, py: Python<'_>, is_done: bool) -> PyResult<()> {
        let seat = self.seat.clone();
        call(py, "closing", move |_| {
            seat.lock()?.with_dependent_mut(|_, party| {
                let Some(party) = party.take().filter(|_| is_done) else { return Ok(()) };
                Ok(party.confer(&[]).and_then(|_| party.finish()).map(drop)?)
            })
        })
    }
}
