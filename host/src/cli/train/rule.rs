//! The options that say what a sum does to the model.

use anyhow::ensure;
use clap::ValueEnum;
use hushsum::round::{Adam, OfMean, OfSum, Optimizer, Rule, Settings, Sgd, Task};
use hushsum_core::task::UpdateKind;

use super::inherit::inherit;

#[derive(clap::Args)]
#[command(next_help_heading = "Rule")]
pub struct RuleArgs {
    /// What the optimizer is given; both are weighted [default: mean]
    #[arg(long, value_enum, ignore_case = true)]
    rule: Option<Of>,
    /// How that moves the model [default: fedavg]
    #[arg(long, value_enum, ignore_case = true)]
    optimizer: Option<Kind>,
    /// The learning rate [default: 1, and for adam 0.001]
    #[arg(long, value_name = "RATE", value_parser = positive)]
    lr: Option<f64>,
    /// For sgd [default: 0.9]
    #[arg(long, value_name = "M", value_parser = fraction)]
    momentum: Option<f64>,
    /// For adam [default: 0.9,0.999]
    #[arg(long, value_name = "B1,B2", value_parser = betas)]
    betas: Option<[f64; 2]>,
    /// For adam [default: 1e-8]
    #[arg(long, value_name = "E", value_parser = positive)]
    eps: Option<f64>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Of {
    Mean,
    Sum,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Kind {
    Fedavg,
    Sgd,
    Adam,
}

impl RuleArgs {
    pub fn inherit(&mut self, saved: &Settings) -> anyhow::Result<()> {
        inherit(&mut self.rule, (saved, "rule"), |text| Of::from_str(text, true))?;
        inherit(&mut self.optimizer, (saved, "optimizer"), |text| Kind::from_str(text, true))?;
        // A rule of a program's own is not among the settings, and must not give way to the default.
        ensure!(
            saved.is_empty() || self.optimizer.is_some(),
            "this checkpoint is from a program with a rule of its own; give --optimizer to go on with another"
        );
        // Adam's rate is of another kind than the others'.
        if (self.optimizer == Some(Kind::Adam)) == saved.contains_key("betas") {
            inherit(&mut self.lr, (saved, "lr"), positive)?;
        }
        match self.optimizer {
            Some(Kind::Sgd) => inherit(&mut self.momentum, (saved, "momentum"), fraction),
            Some(Kind::Adam) => {
                inherit(&mut self.betas, (saved, "betas"), betas)?;
                inherit(&mut self.eps, (saved, "eps"), positive)
            }
            _ => Ok(()),
        }
    }

    /// The rule, and a line that describes it.
    pub fn rule(&self, task: &Task) -> anyhow::Result<(Box<dyn Rule>, String)> {
        let Self { optimizer, lr, momentum, betas, eps, .. } = *self;
        let optimizer = optimizer.unwrap_or(Kind::Fedavg);
        ensure!(momentum.is_none() || optimizer == Kind::Sgd, "--momentum is for --optimizer sgd");
        ensure!(
            (betas, eps) == (None, None) || optimizer == Kind::Adam,
            "--betas and --eps are for --optimizer adam"
        );
        let needs_rate = task.fields().update == UpdateKind::Gradient && optimizer != Kind::Adam;
        ensure!(
            lr.is_some() || !needs_rate,
            "devices send gradients in this task, so it needs --lr"
        );
        let rate = lr.unwrap_or(if optimizer == Kind::Adam { 1e-3 } else { 1.0 });
        let (rule, name) = match optimizer {
            Kind::Fedavg => (self.with(Sgd::new(rate, 0.0)), "FedAvg"),
            Kind::Sgd if momentum == Some(0.0) => (self.with(Sgd::new(rate, 0.0)), "SGD"),
            Kind::Sgd => (self.with(Sgd::new(rate, momentum.unwrap_or(0.9))), "SGD with momentum"),
            Kind::Adam => (
                self.with(Adam::new(rate, betas.unwrap_or([0.9, 0.999]), eps.unwrap_or(1e-8))),
                "Adam",
            ),
        };
        let of = if matches!(self.rule, Some(Of::Sum)) { "sum" } else { "mean" };
        Ok((rule, format!("Each round's {of} goes to {name}, at a rate of {rate}")))
    }

    fn with(&self, optimizer: impl Optimizer + 'static) -> Box<dyn Rule> {
        match self.rule.unwrap_or(Of::Mean) {
            Of::Mean => Box::new(OfMean(optimizer)),
            Of::Sum => Box::new(OfSum(optimizer)),
        }
    }
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.trim()
        .parse()
        .ok()
        .filter(|x: &f64| x.is_finite() && *x > 0.0)
        .ok_or("it must be a positive number")
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    text.trim()
        .parse()
        .ok()
        .filter(|x| (0.0..1.0).contains(x))
        .ok_or("it must be at least 0 and under 1")
}

fn betas(text: &str) -> Result<[f64; 2], &'static str> {
    let (first, second) = text.split_once(',').ok_or("give both, as in 0.9,0.999")?;
    Ok([fraction(first)?, fraction(second)?])
}
