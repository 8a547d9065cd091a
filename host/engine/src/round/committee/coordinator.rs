//! The one server: it asks the nodes for answers, and the committee for masks.

use std::collections::{BTreeSet, HashMap};

use hushsum_core::keys::{PublicKey, SecretKey};
use hushsum_core::layout::Role;
use hushsum_core::ring::Ring;
use hushsum_core::wire::Digest;

use super::helpers::Helpers;
use super::messages::{Offer, Reply, Request, decode, encode};
use super::sum::MaskedSum;
use super::{Exchange, Letter, Mean, ROUNDS_IN_A_TURN, forms};
use crate::kernel::Kernels;
use crate::round::{
    Entry, Error, Fit, Layout, MAX_ATTEMPTS, MOST_IN_32_BITS, Plan, Question, Round, Task,
};
use crate::tensor::{self, Tensors};
use crate::{Result, bail, ensure};

const MOST_NODES: u32 = 1 << 20;

/// The leader and the collector of rounds with a committee.
pub struct Coordinator {
    minimum: u32,
    key: SecretKey,
    kernels: Kernels,
    helpers: Option<Helpers>,
    turns: u32,
    /// For each topic.
    last: HashMap<String, Last>,
}

/// What is kept of a topic's last mean. The next answers will probably look alike.
struct Last {
    layout: Layout,
    note: String,
    ring: Ring,
    question: Question,
    model: Digest,
    nodes: BTreeSet<u64>,
}

/// One question to the nodes, which may take several rounds.
pub struct Turn {
    topic: String,
    model: Tensors,
    digest: Digest,
    /// The number of its next round.
    next: u32,
    ring: Ring,
    /// The leader's, and then the committee's.
    keys: Vec<PublicKey>,
    minimum: u32,
    offered: Option<(Task, Round)>,
}

impl Coordinator {
    /// It takes no sum over fewer nodes than `minimum`.
    pub fn new(minimum: u32) -> Result<Self> {
        ensure!(
            Options,
            (2..=MOST_IN_32_BITS).contains(&minimum),
            "the minimum of nodes is 2 to 4,096"
        );
        let (key, kernels) = (SecretKey::random(&mut rand::rng()), Kernels::default());
        Ok(Self { minimum, key, kernels, helpers: None, turns: 0, last: HashMap::new() })
    }

    /// Forms a committee from the `connected` nodes, unless it has a whole one. Returns the request for each node
    /// that is to answer; send it with the `model`. Answers on one `topic` are expected to look alike.
    pub fn begin(
        &mut self,
        topic: &str,
        model: Tensors,
        connected: &[u64],
        exchange: Exchange<'_>,
    ) -> Result<(Turn, Vec<u8>)> {
        let helpers = match self.helpers.take().filter(|helpers| helpers.is_whole(connected)) {
            Some(helpers) => helpers,
            None => Helpers::form(connected, self.minimum, exchange)?,
        };
        self.turns += 1;
        let mut turn = Turn {
            topic: topic.into(),
            digest: tensor::digest(&model),
            model,
            next: self.turns * ROUNDS_IN_A_TURN,
            ring: if connected.len() > MOST_IN_32_BITS as usize { Ring::Z64 } else { Ring::Z32 },
            keys: [self.key.public()]
                .into_iter()
                .chain(self.helpers.insert(helpers).keys)
                .collect(),
            minimum: self.minimum,
            offered: None,
        };
        if let Some(last) = self.last.get(topic).filter(|last| last.ring == turn.ring) {
            turn.offered = Some(turn.round(&last.layout, |_| last.question.clone())?);
        }
        let offer = turn.offered.as_ref().map(|(task, round)| Offer::new(task, round));
        Ok((turn, encode(&Request::Work { turn: self.turns, offer })))
    }

    /// Takes the `replies` to that request, and asks the nodes again until the scales fit. After an error there
    /// is no mean, and the next turn can begin.
    pub fn finish(
        &mut self,
        mut turn: Turn,
        replies: Vec<Letter>,
        exchange: Exchange<'_>,
    ) -> Result<Mean> {
        let Self { key, kernels, helpers, last, minimum, .. } = self;
        let Some(helpers) = helpers else { bail!(Unavailable, "the turn's committee is gone") };
        let (before, offered) = (last.get(&turn.topic), turn.offered.take());
        let mut first = offered.map(|round| MaskedSum::new(round, key, kernels)).transpose()?;
        let mut outlines = sort(replies, first.as_mut())?;
        let reported = first.as_ref().map_or(Vec::new(), |sum| sum.nodes.clone());
        let ask_again = |round, nodes: &[u64], exchange: Exchange<'_>| -> Result<_> {
            let mut sum = MaskedSum::new(round, key, kernels)?;
            let request = encode(&Request::Again(sum.offer()));
            sort(
                exchange(nodes.iter().map(|&node| (node, request.clone())).collect())?,
                Some(&mut sum),
            )?;
            Ok(sum)
        };

        let most = outlines.pop_if(|most| most.nodes.len() > reported.len());
        let mut unlike = Vec::from_iter(outlines.into_iter().flat_map(|outline| outline.nodes));
        let (layout, note, mut sum) = match (most, first.zip(before)) {
            (None, Some((sum, before))) => (before.layout.clone(), before.note.clone(), sum),
            (Some(Outline { entries, note, nodes }), _) if nodes.len() >= *minimum as usize => {
                unlike.extend(reported);
                let (offered, guess) = (Layout::new(entries)?, |task: &Task| {
                    Question::train(task, nodes.len() as u32)
                });
                if offered.entries().iter().all(|entry| entry.role == Role::Buffer) {
                    let sum = ask_again(turn.round(&offered, guess)?, &nodes, exchange)?;
                    (offered, note, sum)
                } else {
                    // A wrong guess would cost each node a whole report.
                    let probe = ask_again(
                        turn.round(&forms::probe_of(&offered)?, guess)?,
                        &nodes,
                        exchange,
                    )?;
                    let Fit { best, slacks, .. } = probe.fit(helpers, exchange)?;
                    let taken = forms::choose(&offered, &slacks);
                    let entries =
                        offered.entries().iter().zip(&taken).filter(|(_, is_taken)| **is_taken);
                    let layout = Layout::new(entries.map(|(entry, _)| entry.clone()).collect())?;
                    let sum = ask_again(
                        turn.round(&layout, |_| best.only(&taken))?,
                        &probe.nodes,
                        exchange,
                    )?;
                    (layout, note, sum)
                }
            }
            (most, _) => {
                let count = most.map_or(0, |most| most.nodes.len() as u32);
                return Err(Error::BelowMinimum { count, minimum: *minimum }.into());
            }
        };

        let nodes = loop {
            let nodes = BTreeSet::from_iter(sum.nodes.iter().copied());
            let same_model = before.filter(|before| before.model == turn.digest);
            let changed =
                same_model.map_or(0, |before| before.nodes.symmetric_difference(&nodes).count());
            ensure!(
                Refused,
                !(1..*minimum as usize).contains(&changed),
                "the last mean was on this very model and over nearly the same nodes, so a second would give the \
                 difference away"
            );
            let fit = sum.fit(helpers, exchange)?;
            let Some(misfit) = fit.misfit else { break nodes };
            ensure!(
                Refused,
                turn.next % ROUNDS_IN_A_TURN <= MAX_ATTEMPTS.into(),
                "after {MAX_ATTEMPTS} tries, {misfit}"
            );
            sum = ask_again(turn.round(&layout, |_| fit.best)?, &sum.nodes, exchange)?;
        };
        let aggregate = sum.open(helpers, exchange)?;
        let (question, ring, model) = (aggregate.fit().next.clone(), turn.ring, turn.digest);
        last.insert(turn.topic, Last { layout, note: note.clone(), ring, question, model, nodes });
        Mean::of(&aggregate, &turn.model, note, [sum.nodes, unlike])
    }
}

impl Turn {
    /// Its next round, at the scales that `question` gives for the task.
    fn round(
        &mut self,
        layout: &Layout,
        question: impl FnOnce(&Task) -> Question,
    ) -> Result<(Task, Round)> {
        let most = if self.ring == Ring::Z32 { MOST_IN_32_BITS } else { MOST_NODES };
        let plan = Plan {
            self_scaling: true,
            max_weight: Some(u32::MAX),
            ring: self.ring,
            ..Plan::new(self.minimum, most)
        };
        // No share is sealed, so nobody needs the collector's key.
        let collector = SecretKey::random(&mut rand::rng()).public();
        let task = plan.task(layout.clone(), &self.keys, collector, &mut rand::rng())?;
        let round = question(&task).round(self.next, self.digest, 0, &[])?;
        self.next += 1;
        Ok((task, round))
    }
}

/// Answers that look alike, and have yet to be reported.
struct Outline {
    entries: Vec<Entry>,
    note: String,
    nodes: Vec<u64>,
}

/// Adds the reports to `sum`, and returns the outlines, the most common last.
fn sort(replies: Vec<Letter>, mut sum: Option<&mut MaskedSum<'_>>) -> Result<Vec<Outline>> {
    let mut outlines = Vec::<Outline>::new();
    for (node, bytes) in replies {
        match (decode(&bytes), &mut sum) {
            (Ok(Reply::Report(key, report)), Some(sum)) => sum.add(node, key, report)?,
            (Ok(Reply::Outline { entries, note }), _) => {
                match outlines.iter_mut().find(|it| forms::are_all_alike(&it.entries, &entries)) {
                    Some(alike) => alike.nodes.push(node),
                    None => outlines.push(Outline { entries, note, nodes: vec![node] }),
                }
            }
            _ => (),
        }
    }
    outlines.sort_by_key(|outline| outline.nodes.len());
    Ok(outlines)
}
