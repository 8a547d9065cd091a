//! The options that a checkpoint keeps. The library reads their text, as it reads the checkpoint's.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use hushsum::round::Settings;
use hushsum::service::TrainOptions;
use hushsum::workflow::Source;

/// A name, and text that is valid for it.
type Setting = (&'static str, String);

#[derive(clap::Args)]
#[command(next_help_heading = "Pace")]
pub struct SettingArgs {
    /// Stop once the model has had this many rounds in all [default: 10]
    #[arg(long, value_name = "R", value_parser = setting("rounds"))]
    rounds: Option<Setting>,
    /// Close a round once it has counted this many devices [default: all]
    #[arg(long, value_name = "N|all", value_parser = setting("close-at"))]
    close_at: Option<Setting>,
    /// Or after this long, if it has the task's minimum [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = setting("deadline"))]
    deadline: Option<Setting>,
    /// Keep this many rounds open at once, so that late devices count in the round they trained for
    /// [default: 1]
    #[arg(long, value_name = "K", value_parser = setting("open-rounds"))]
    open_rounds: Option<Setting>,
    /// Up to 64 bytes for the devices' application, in hexadecimal
    #[arg(long, value_name = "HEX", value_parser = setting("settings"))]
    settings: Option<Setting>,
    /// After each round, have the devices try the new model out and report these metrics
    #[arg(long, value_name = "NAME,..", value_parser = setting("evaluate"))]
    evaluate: Option<Setting>,
    /// Only after every K rounds, and after the last [default: 1]
    #[arg(long, value_name = "K", value_parser = setting("evaluate-every"))]
    evaluate_every: Option<Setting>,
    /// Multiply trained tensors by 2^S before they are clipped to a stated bound. That
    /// divides any norm bound and noise by as much [default: 0]
    #[arg(long, value_name = "S", value_parser = setting("shift"), allow_negative_numbers = true)]
    shift: Option<Setting>,
    /// Round the model that devices fetch to 8 bits a value; with 4, those that hold the last one fetch only a
    /// difference. The collector's own stays exact [default: 32]
    #[arg(long, value_name = "BITS", value_parser = one_of("model-bits", ["4", "8", "32"]))]
    model_bits: Option<Setting>,
    /// What the optimizer is given; both are weighted [default: mean]
    #[arg(long, value_parser = one_of("rule", ["mean", "sum"]), ignore_case = true, help_heading = "Rule")]
    rule: Option<Setting>,
    /// How that moves the model [default: fedavg]
    #[arg(long, value_parser = one_of("optimizer", ["fedavg", "sgd", "adam"]), ignore_case = true, help_heading = "Rule")]
    optimizer: Option<Setting>,
    /// The learning rate [default: 1, and for adam 0.001]
    #[arg(long, value_name = "RATE", value_parser = setting("lr"), help_heading = "Rule")]
    lr: Option<Setting>,
    /// For sgd [default: 0.9]
    #[arg(long, value_name = "M", value_parser = setting("momentum"), help_heading = "Rule")]
    momentum: Option<Setting>,
    /// For adam [default: 0.9,0.999]
    #[arg(long, value_name = "B1,B2", value_parser = setting("betas"), help_heading = "Rule")]
    betas: Option<Setting>,
    /// For adam [default: 1e-8]
    #[arg(long, value_name = "E", value_parser = setting("eps"), help_heading = "Rule")]
    eps: Option<Setting>,
}

fn setting(name: &'static str) -> impl TypedValueParser<Value = Setting> {
    move |text: &str| TrainOptions::default().fill(name, text).map(|()| (name, text.to_owned()))
}

fn one_of(
    name: &'static str,
    values: impl Into<PossibleValuesParser>,
) -> impl TypedValueParser<Value = Setting> {
    values.into().map(move |text| (name, text))
}

impl SettingArgs {
    pub fn options(&self, model: Option<Source>) -> TrainOptions {
        let mut options = TrainOptions { model, ..TrainOptions::default() };
        let pace = [
            &self.rounds,
            &self.close_at,
            &self.deadline,
            &self.open_rounds,
            &self.settings,
            &self.shift,
            &self.model_bits,
            &self.evaluate,
            &self.evaluate_every,
        ];
        let rule = [&self.rule, &self.optimizer, &self.lr, &self.momentum, &self.betas, &self.eps];
        for (name, text) in pace.into_iter().chain(rule).flatten() {
            options.fill(name, text).expect("it has been parsed");
        }
        options
    }
}

pub fn describe(settings: &Settings) -> String {
    let name = match &*settings["optimizer"] {
        "sgd" => "SGD with momentum",
        "adam" => "Adam",
        _ => "FedAvg",
    };
    format!("Each round's {} goes to {name}, at a rate of {}", settings["rule"], settings["lr"])
}
