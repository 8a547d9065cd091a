//! A task's promise, with all that it takes to work that out again.

use serde::{Deserialize, Serialize};

use crate::round::{Privacy, Task};

/// What one aggregator's noise promises. Lengths are in ring units. `docs/privacy.md` has the formulas.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Statement {
    /// What is protected.
    pub unit: String,
    /// What the outputs must not tell apart.
    pub neighbours: String,
    /// Whom they must not tell.
    pub holds_against: String,
    /// Of zero-concentrated differential privacy.
    pub rho: f64,
    /// What that comes to at `delta`.
    pub epsilon: f64,
    /// The task's.
    pub delta: f64,
    /// The norm bound.
    pub bound: u32,
    /// How many values an update has.
    pub values: u32,
    /// The cap on the rounds of training.
    pub rounds: u32,
    /// The most of them for one device.
    pub turns: u32,
    /// How far apart those are at least.
    pub spacing: u32,
    /// The scale of the discrete Gaussian in them.
    pub sigma: f64,
    /// The decay and the weight of each buffer of correlated noise.
    pub buffers: Vec<[f64; 2]>,
    /// The part of `rho` for their metrics.
    pub rho_of_metrics: f64,
    /// The part for evaluations and sums.
    pub rho_of_questions: f64,
}

impl Task {
    /// `None` in a task without noise.
    pub fn statement(&self) -> Option<Statement> {
        let (fields, rounds, sigma) = (self.fields(), self.max_rounds()?, self.safeguards().sigma);
        let Privacy { epsilon, delta } = self.privacy_after(rounds)?;
        let holds_against = match self.is_checked() {
            true => "the collector, other devices, and servers that follow the protocol",
            false => "everyone together but this aggregator",
        };
        let plain = Statement {
            unit: "one device's key, in this task and its renewals".into(),
            neighbours: "all its updates are replaced by any others; who takes part is public"
                .into(),
            holds_against: holds_against.into(),
            rho: 2.0
                * f64::from(rounds)
                * (f64::from(fields.norm_bound) / f64::from(sigma)).powi(2),
            epsilon,
            delta,
            bound: fields.norm_bound,
            values: self.layout().values(),
            rounds,
            turns: rounds,
            spacing: 1,
            sigma: sigma.into(),
            buffers: Vec::new(),
            rho_of_metrics: 0.0,
            rho_of_questions: 0.0,
        };
        let Some(terms) = self.terms() else { return Some(plain) };
        let turns = terms.turns;
        Some(Statement {
            unit: "one device's key, in all of this aggregator's tasks with turns, unless one of them promises less".into(),
            turns: turns.turns,
            spacing: turns.spacing,
            sigma: terms.sigma(),
            buffers: turns
                .correlation
                .buffers()
                .into_iter()
                .filter(|_| turns.is_correlated())
                .collect(),
            rho_of_metrics: terms.share(turns.metrics_share),
            rho_of_questions: terms.share(turns.questions_share),
            ..plain
        })
    }
}
