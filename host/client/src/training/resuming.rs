//! How a training begins, or goes on from its checkpoint without changing unsaid.

use std::collections::BTreeSet;
use std::path::Path;

use hushsum_engine::round::{Model, Round, Rule, Settings};
use hushsum_engine::tensor::{self, TensorFile, Tensors};

use super::checkpoint::{Checkpoint, Progress};
use super::saved::Saved;
use super::{Pace, Training, TrainingFolder};
use crate::waiting::Watch;
use crate::{Collector, Error};

impl<R: Rule> Training<R> {
    /// Goes on from the checkpoint in `folder`, and else begins with the model `start`. A checkpoint
    /// from an earlier task will do, if it has this task's tensors.
    ///
    /// A `start` that the checkpoint did not begin with is refused. If the `rule` or the `pace` differ
    /// from the checkpoint's, the first [`advance`](Self::advance) says how.
    pub fn resume(
        collector: Collector,
        folder: &Path,
        start: Option<Tensors>,
        rule: R,
        pace: Pace,
    ) -> Result<Self, Error> {
        Self::resume_in(
            collector,
            TrainingFolder::open(folder)?,
            start.map(TensorFile::from),
            rule,
            pace,
        )
    }

    /// The [model's file](Self::model_file) keeps the metadata and the order of `start`.
    pub(super) fn resume_in(
        collector: Collector,
        mut folder: TrainingFolder,
        start: Option<TensorFile>,
        mut rule: R,
        pace: Pace,
    ) -> Result<Self, Error> {
        let (task, mut notes) = (collector.task(), Vec::new());
        Round::new(0, task.digest(), pace.shift, &pace.settings)?;
        let (is_new, mut wanted) = (folder.found.is_none(), rule.settings());
        wanted.extend(pace.settings_by_name());
        let Checkpoint { model, earlier, state, progress: saved } =
            match (folder.found.take(), start) {
                (Some(mut checkpoint), start) => {
                    notes.extend(
                        check_start(&mut checkpoint, start).map_err(|cause| folder.fault(cause))?,
                    );
                    notes.extend(changes(
                        &checkpoint.progress.content,
                        &wanted,
                        &folder.more_settings,
                    ));
                    checkpoint
                }
                (None, Some(TensorFile { tensors, metadata })) => {
                    let start = Some(tensor::digest(&tensors).to_string());
                    let progress =
                        Saved::new(task, &[], Progress { start, metadata, ..Progress::default() });
                    Checkpoint {
                        model: Model::new(tensors),
                        earlier: Vec::new(),
                        state: rule.state(),
                        progress,
                    }
                }
                (None, None) => {
                    return Err(folder.fault(
                        "there is no checkpoint here yet, so a model is needed to start from",
                    ));
                }
            };
        if folder.has_fallen_back {
            notes.push(
                "the last checkpoint is missing, so the training goes on from the one before"
                    .into(),
            );
        }
        let published = task.publish(model.tensors(), pace.model_bits, &earlier)?.digest();
        rule.restore(state).map_err(|error| folder.fault(error))?;

        let (mut planned, plan) = folder.planned(task)?;
        let latest = |index| {
            let both =
                [saved.mark(task, index), plan.as_ref().and_then(|plan| plan.mark(task, index))];
            both.into_iter().flatten().max_by_key(|mark| mark.counts.total())
        };
        let marks = (0..task.fields().aggregators.len()).map(latest).collect();
        let applied = saved.content.applied.filter(|_| saved.is_for(task));
        planned.retain(|planned| Some(planned.round.number()) > applied);
        // With one round open at a time, an update is from the model that it moves.
        let had_one_open = saved
            .content
            .settings
            .as_ref()
            .is_some_and(|saved| saved.get("open-rounds").is_some_and(|open| open == "1"));
        if is_new || folder.has_fallen_back || had_one_open {
            planned.retain(|planned| planned.round.model() == published);
        }
        wanted.append(&mut folder.more_settings);
        let is_unsaved = folder.has_fallen_back || saved.content.settings.as_ref() != Some(&wanted);
        let question = saved.content.question.clone().filter(|_| saved.has_lineage_of(task));
        let mut training = Self {
            collector,
            folder,
            model,
            earlier,
            rule,
            pace,
            progress: Progress { applied, settings: Some(wanted), question, ..saved.content },
            saved_round: applied,
            is_unsaved,
            marks,
            notes,
            planned,
            watch: Watch::default(),
            to_repeat: None,
            repeats: None,
            useless: 0,
            is_announced: false,
            last_round: None,
            is_at_cap: false,
        };
        if is_new {
            training.save()?;
        }
        Ok(training)
    }
}

impl Pace {
    fn settings_by_name(&self) -> Settings {
        let named = [
            ("close-at", self.close_at.map_or("all".into(), |devices| devices.to_string())),
            ("deadline", format!("{}s", self.deadline.as_nanos() as f64 / 1e9)),
            ("open-rounds", self.open_rounds.clamp(1, 8).to_string()),
            ("shift", self.shift.to_string()),
            ("settings", hex::encode(&self.settings)),
        ];
        let compact = (self.model_bits != 32).then(|| ("model-bits", self.model_bits.to_string()));
        named.into_iter().chain(compact).map(|(name, value)| (name.into(), value)).collect()
    }
}

/// The model that it began with will do, and so will the one that it has now.
fn check_start(
    checkpoint: &mut Checkpoint,
    given: Option<TensorFile>,
) -> Result<Option<String>, &'static str> {
    let (model, progress) = (checkpoint.model.tensors(), &mut checkpoint.progress.content);
    if progress.history.is_empty() {
        progress.start.get_or_insert_with(|| tensor::digest(model).to_string());
    }
    let Some(TensorFile { tensors, metadata }) = given else { return Ok(None) };
    if progress.settings.is_none() {
        progress.metadata = metadata;
    }
    match &progress.start {
        _ if tensors == *model => Ok(None),
        Some(start) if *start == tensor::digest(&tensors).to_string() => Ok(None),
        Some(_) => Err("the training here began with another model; leave the model out to go on with it, or \
                        choose another folder"),
        None => Ok(Some("this checkpoint does not say which model it began with; it goes on, and the given one is passed over".into())),
    }
}

/// Those settings that are the caller's `own` are its to speak of.
fn changes(saved: &Progress, wanted: &Settings, own: &Settings) -> Option<String> {
    fn value<'a>(settings: &'a Settings, name: &str) -> &'a str {
        settings.get(name).map(String::as_str).filter(|value| !value.is_empty()).unwrap_or("none")
    }
    let Some(saved) = &saved.settings else {
        let all =
            Vec::from_iter(wanted.keys().map(|name| format!("{name} {}", value(wanted, name))));
        return Some(format!(
            "this checkpoint does not say how it was trained; unless you give its options again, it goes on with {}",
            all.join(", ")
        ));
    };
    let names = BTreeSet::from_iter(
        saved.keys().chain(wanted.keys()).filter(|name| !own.contains_key(*name)),
    );
    let changed = names.into_iter().filter(|name| value(saved, name) != value(wanted, name));
    let changed = Vec::from_iter(
        changed
            .map(|name| format!("{name} from {} to {}", value(saved, name), value(wanted, name))),
    );
    (!changed.is_empty()).then(|| format!("this changes the training's {}", changed.join(", ")))
}
