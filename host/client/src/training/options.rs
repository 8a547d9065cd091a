//! The options of a training, and how a checkpoint fills in those that are left out.

use std::time::Duration;

use hushsum_engine::config::{LONGEST_TIME, parse_duration};
use hushsum_engine::round::{
    Adam, OfMean, OfSum, Optimizer, Rule, Settings, Sgd, Task, UpdateKind,
};
use hushsum_engine::text::from_name;
use hushsum_engine::workflow::{Of, Source};
use hushsum_engine::{Result, bail, ensure};
use serde::Deserialize;

use super::Pace;

/// What is `None` here is the checkpoint's, or in a new training the default.
#[derive(Clone, Debug, Default)]
pub struct TrainOptions {
    /// The model to start from. A checkpoint that began with another is refused.
    pub model: Option<Source>,
    /// It stops once the model has had this many rounds in all.
    pub rounds: Option<u32>,
    /// See [`Pace::close_at`].
    pub close_at: Option<CloseAt>,
    /// See [`Pace::deadline`].
    pub deadline: Option<Duration>,
    /// See [`Pace::open_rounds`].
    pub open_rounds: Option<u8>,
    /// See [`Pace::settings`].
    pub settings: Option<Vec<u8>>,
    /// See [`Pace::shift`].
    pub shift: Option<i8>,
    /// See [`Pace::model_bits`].
    pub model_bits: Option<u8>,
    /// Metrics for which the devices try each new model out, in a round of its own.
    pub evaluate: Option<Vec<String>>,
    /// Only after every so many rounds, and after the last. By default 1.
    pub evaluate_every: Option<u32>,
    /// What the optimizer is given. By default the mean.
    pub rule: Option<Of>,
    /// By default FedAvg.
    pub optimizer: Option<OptimizerKind>,
    /// The learning rate. By default 1, and for Adam 0.001.
    pub lr: Option<f64>,
    /// For SGD. By default 0.9.
    pub momentum: Option<f64>,
    /// For Adam. By default 0.9 and 0.999.
    pub betas: Option<[f64; 2]>,
    /// For Adam. By default 1e-8.
    pub eps: Option<f64>,
}

/// How many devices make a round ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum CloseAt {
    Devices(u32),
    All,
}

/// How a round's sum moves the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it")]
pub enum OptimizerKind {
    Fedavg,
    Sgd,
    Adam,
}

const POSITIVE: &str = "it must be a positive number";
const FRACTION: &str = "it must be at least 0 and under 1";
const MODEL_BITS: &str = "it must be 4, 8 or 32";
const DEVICES: &str = "it must be a number of devices, or `all`";

impl TrainOptions {
    /// The default of `rounds`.
    pub const ROUNDS: u32 = 10;

    /// Sets an option from `text`, unless it has a value. Its `name` and the text are as a checkpoint and the
    /// command line have them.
    pub fn fill(&mut self, name: &str, text: &str) -> Result<(), &'static str> {
        fn fill<T>(
            option: &mut Option<T>,
            parsed: Result<T, &'static str>,
        ) -> Result<(), &'static str> {
            if option.is_none() {
                *option = Some(parsed?);
            }
            Ok(())
        }
        let (text, whole) = (text.trim(), "it must be a whole number within its range");
        let number = |text: &str, fault| text.trim().parse::<f64>().or(Err(fault));
        let (both, first) = (text.split_once(',').ok_or("give both, as in 0.9,0.999"), |text| {
            number(text, FRACTION)
        });
        match name {
            "rounds" => fill(&mut self.rounds, text.parse().or(Err(whole))),
            "close-at" if text.eq_ignore_ascii_case("all") => {
                fill(&mut self.close_at, Ok(CloseAt::All))
            }
            "close-at" => {
                fill(&mut self.close_at, text.parse().map(CloseAt::Devices).or(Err(DEVICES)))
            }
            "deadline" => fill(&mut self.deadline, parse_duration(text)),
            "open-rounds" => fill(&mut self.open_rounds, text.parse().or(Err(whole))),
            "settings" => fill(
                &mut self.settings,
                hex::decode(text).or(Err("it must be bytes in hexadecimal")),
            ),
            "evaluate" => {
                let names = text.split(',').map(str::trim).filter(|name| !name.is_empty());
                fill(&mut self.evaluate, Ok(names.map(String::from).collect()))
            }
            "evaluate-every" => fill(&mut self.evaluate_every, text.parse().or(Err(whole))),
            "shift" => fill(&mut self.shift, text.parse().or(Err(whole))),
            "model-bits" => fill(&mut self.model_bits, text.parse().or(Err(MODEL_BITS))),
            "rule" => fill(&mut self.rule, from_name(text).ok_or("it must be mean or sum")),
            "optimizer" => {
                fill(&mut self.optimizer, from_name(text).ok_or("it must be fedavg, sgd or adam"))
            }
            "lr" => fill(&mut self.lr, number(text, POSITIVE)),
            "momentum" => fill(&mut self.momentum, number(text, FRACTION)),
            "betas" => fill(&mut self.betas, both.and_then(|(a, b)| Ok([first(a)?, first(b)?]))),
            "eps" => fill(&mut self.eps, number(text, POSITIVE)),
            _ => Err("there is no such option"),
        }?;
        self.fault().map_or(Ok(()), |(_, fault)| Err(fault))
    }

    /// The first option that is out of its range.
    fn fault(&self) -> Option<(&'static str, &'static str)> {
        let (is_positive, is_fraction) =
            (|x: f64| x.is_finite() && x > 0.0, |x: f64| (0.0..1.0).contains(&x));
        let checks = [
            (self.rounds != Some(0), "rounds", "it must be at least 1"),
            (self.evaluate_every != Some(0), "evaluate_every", "it must be at least 1"),
            (self.close_at != Some(CloseAt::Devices(0)), "close_at", DEVICES),
            (
                self.open_rounds.is_none_or(|open| (1..=8).contains(&open)),
                "open_rounds",
                "it must be 1 to 8",
            ),
            (
                self.deadline.is_none_or(|time| time <= LONGEST_TIME),
                "deadline",
                "it is over ten years",
            ),
            (matches!(self.model_bits, None | Some(4 | 8 | 32)), "model_bits", MODEL_BITS),
            (self.lr.is_none_or(is_positive), "lr", POSITIVE),
            (self.eps.is_none_or(is_positive), "eps", POSITIVE),
            (self.momentum.is_none_or(is_fraction), "momentum", FRACTION),
            (self.betas.into_iter().flatten().all(is_fraction), "betas", FRACTION),
        ];
        checks.into_iter().find(|(holds, ..)| !holds).map(|(_, name, fault)| (name, fault))
    }

    pub(super) fn inherit(&mut self, saved: &Settings) -> Result<()> {
        if let Some((name, fault)) = self.fault() {
            bail!(Options, "option `{name}`: {fault}");
        }
        self.take(
            saved,
            &[
                "rounds",
                "close-at",
                "deadline",
                "open-rounds",
                "settings",
                "evaluate",
                "evaluate-every",
                "shift",
                "model-bits",
                "rule",
                "optimizer",
            ],
        )?;
        // A rule of a program's own is not among the settings, and must not give way to the default.
        ensure!(
            Options,
            saved.is_empty() || self.optimizer.is_some(),
            "this checkpoint is from a program with a rule of its own; give option `optimizer` to go on with another"
        );
        // Adam's rate is of another kind than the others'.
        if (self.optimizer == Some(OptimizerKind::Adam)) == saved.contains_key("betas") {
            self.take(saved, &["lr"])?;
        }
        match self.optimizer {
            Some(OptimizerKind::Sgd) => self.take(saved, &["momentum"]),
            Some(OptimizerKind::Adam) => self.take(saved, &["betas", "eps"]),
            _ => Ok(()),
        }
    }

    pub(super) fn take(&mut self, saved: &Settings, names: &[&str]) -> Result<()> {
        for (name, text) in names.iter().filter_map(|name| saved.get_key_value(*name)) {
            if let Err(cause) = self.fill(name, text) {
                bail!(
                    Options,
                    "the checkpoint has {name} {text:?}: {cause}; give option `{}`",
                    name.replace('-', "_")
                );
            }
        }
        Ok(())
    }

    /// When rounds close under these options.
    pub fn pace(&self) -> Pace {
        let usual = Pace::default();
        Pace {
            close_at: if let Some(CloseAt::Devices(devices)) = self.close_at {
                Some(devices)
            } else {
                None
            },
            deadline: self.deadline.unwrap_or(usual.deadline),
            open_rounds: self.open_rounds.unwrap_or(usual.open_rounds),
            shift: self.shift.unwrap_or(usual.shift),
            settings: self.settings.clone().unwrap_or(usual.settings),
            config: usual.config,
            model_bits: self.model_bits.unwrap_or(usual.model_bits),
        }
    }

    pub(super) fn rule(&self, task: &Task) -> Result<Box<dyn Rule + Send>> {
        use OptimizerKind as Kind;
        let Self { optimizer, lr, momentum, betas, eps, .. } = *self;
        let optimizer = optimizer.unwrap_or(Kind::Fedavg);
        ensure!(
            Options,
            momentum.is_none() || optimizer == Kind::Sgd,
            "option `momentum` is for option `optimizer` sgd"
        );
        ensure!(
            Options,
            (betas, eps) == (None, None) || optimizer == Kind::Adam,
            "option `betas` and option `eps` are for option `optimizer` adam"
        );
        let needs_rate = task.fields().update == UpdateKind::Gradient && optimizer != Kind::Adam;
        ensure!(
            Options,
            lr.is_some() || !needs_rate,
            "devices send gradients in this task, so it needs option `lr`"
        );
        let rate = lr.unwrap_or(if optimizer == Kind::Adam { 1e-3 } else { 1.0 });
        Ok(match optimizer {
            Kind::Fedavg => self.with(Sgd::new(rate, 0.0)),
            Kind::Sgd => self.with(Sgd::new(rate, momentum.unwrap_or(0.9))),
            Kind::Adam => {
                self.with(Adam::new(rate, betas.unwrap_or([0.9, 0.999]), eps.unwrap_or(1e-8)))
            }
        })
    }

    fn with(&self, optimizer: impl Optimizer + Send + 'static) -> Box<dyn Rule + Send> {
        match self.rule.unwrap_or_default() {
            Of::Mean => Box::new(OfMean(optimizer)),
            Of::Sum => Box::new(OfSum(optimizer)),
        }
    }
}
