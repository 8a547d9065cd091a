//! What the aggregators and the collector do.

use hushsum_core::dtype::DType;
use hushsum_core::keys::{PublicKey, SecretKey};
use hushsum_core::layout::Role;
use hushsum_core::report::Reply;
use hushsum_core::{mpc, wire};
use serde::Deserialize;
use serde_json::json;

use super::Engine;
use super::forms::{Hex, Key, Named, Outcome, Refusal, name_of};
use crate::kernel::Kernels;
use crate::mpc::norm::{Deal, Order};
use crate::paillier::PrivateKey;
use crate::round::message::{
    MemberList, Members, Message, Nonces, Opening, Proposal, Reveal, SealedShare, Verdicts,
};
use crate::round::record::Stage;
use crate::round::{Aggregator, Collector, Entry, Error, Layout, Round, Server, Task, seal};

#[derive(Deserialize)]
pub struct Tensors {
    tensors: Vec<Tensor>,
}

#[derive(Deserialize)]
struct Tensor {
    name: String,
    dtype: Named<DType>,
    shape: Vec<usize>,
    role: Named<Role>,
}

pub fn layout(Tensors { tensors }: Tensors) -> Outcome {
    let entry =
        |Tensor { name, dtype, shape, role }| Entry { name, shape, dtype: dtype.0, role: role.0 };
    let layout = Layout::in_order(tensors.into_iter().map(entry).collect())?;
    Ok(json!({ "digest": layout.core().digest().to_string(), "values": layout.values() }))
}

#[derive(Deserialize)]
pub struct TaskFile {
    file: Hex,
}

pub fn task_file(TaskFile { file }: TaskFile) -> Outcome {
    let task = Task::from_file_bytes(&file)?;
    Ok(json!({
        "task": task.digest().to_string(),
        "layout": task.fields().layout.to_string(),
        "sigma": task.safeguards().sigma,
        "max_rounds": task.safeguards().max_rounds,
        "checked": u8::from(task.is_checked()),
    }))
}

#[derive(Deserialize)]
pub struct AnyMessage {
    kind: String,
    message: Hex,
}

pub fn message(AnyMessage { kind, message }: AnyMessage) -> Outcome {
    let again = match &*kind {
        "members" => Members::from_bytes(&message)?.to_bytes(),
        "verdicts" => Verdicts::from_bytes(&message)?.to_bytes(),
        "member-list" => MemberList::from_bytes(&message)?.to_bytes(),
        "client" => wire::encode(
            &wire::decode::<crate::onnx::Message<'_>>(&message)?,
            &mut message.to_vec(),
        )?
        .to_vec(),
        "sealed-share" => SealedShare::from_bytes(&message)?.to_bytes(),
        "proposal" => Proposal::from_bytes(&message)?.to_bytes(),
        "nonces" => Nonces::from_bytes(&message)?.to_bytes(),
        "order" => Order::from_bytes(&message)?.to_bytes(),
        "deal" => Deal::from_bytes(&message)?.to_bytes(),
        "opening" => Opening::from_bytes(&message)?.to_bytes(),
        "reveal" => Reveal::from_bytes(&message)?.to_bytes(),
        _ => wire::encode(&wire::decode::<mpc::Message<'_>>(&message)?, &mut message.to_vec())?
            .to_vec(),
    };
    Ok(json!({ "message": hex::encode(again) }))
}

/// A task and a round, and the rest of a case.
#[derive(Deserialize)]
pub struct InRound<Rest> {
    file: Hex,
    round: Hex,
    #[serde(flatten)]
    pub rest: Rest,
}

impl<Rest> InRound<Rest> {
    pub fn parse(&self) -> Result<(Task, Round), Error> {
        Ok((Task::from_file_bytes(&self.file)?, Round::parse(self.round.to_vec())?))
    }
}

pub fn open(task: &Task, round: &Round, secret: &Key, roster: &[Key]) -> Result<Server, Error> {
    let mut server = Server::new(Aggregator::new(task.clone(), SecretKey::from_bytes(secret.0))?);
    roster.iter().try_for_each(|key| server.enroll(&PublicKey(key.0)))?;
    server.open(round).map(|()| server)
}

#[derive(Deserialize)]
pub struct Leading {
    secrets: Vec<Key>,
    rosters: Vec<Vec<Key>>,
    reports: Vec<Hex>,
}

pub fn lead(case: InRound<Leading>, engine: Engine<'_>) -> Outcome {
    let ((task, round), Leading { secrets, rosters, reports }) = (case.parse()?, &case.rest);
    let servers =
        secrets.iter().zip(rosters).map(|(secret, roster)| open(&task, &round, secret, roster));
    engine.with_kernels(|kernels| {
        transcript(&task, &round, servers.collect::<Result<_, _>>()?, reports, kernels)
    })
}

fn transcript(
    task: &Task,
    round: &Round,
    mut servers: Vec<Server>,
    reports: &[Hex],
    kernels: &Kernels,
) -> Outcome {
    let (leader, others) = servers.split_first_mut().ok_or(Error::WrongKey)?;
    let replies = reports.iter().map(|report| leader.upload(report.to_vec(), kernels));
    let replies = replies.collect::<Result<Vec<Reply>, _>>()?;

    let (role, stored) = (leader.leader()?, leader.round(round.number())?);
    let waiting = Vec::from_iter(stored.waiting(Stage::Stored).map(|(report, _)| report));
    let (mut members, mut verdicts) = (Vec::new(), Vec::new());
    for other in &*others {
        let batch = role.members(&stored.record, &waiting, other.aggregator.index())?;
        verdicts.push(other.vet(&batch)?);
        members.push(hex::encode(batch.to_bytes()));
    }
    leader.commit(role.admit(&stored.record, &waiting, &verdicts)?)?;
    leader.sum(round.number(), kernels)?;
    let stored = leader.round(round.number())?;
    let list = leader.commit(leader.leader()?.freeze(&stored.record, stored.reports.values())?)?;

    let (leader, mut shares) = (&servers[0], Vec::new());
    let stored = leader.round(round.number())?;
    let summed =
        Vec::from_iter(stored.reports.values().filter(|report| report.stage == Stage::Summed));
    let batches = (0..servers.len() as u8)
        .map(|index| leader.leader()?.members(&stored.record, &summed, index));
    let batches = Vec::from_iter(batches);
    // The case has no collector, so the shares are added as they are before sealing.
    for (server, batch) in servers.iter().zip(batches) {
        let stored = server.round(round.number())?;
        let release = server.aggregator.release(&stored.record, list)?.ok_or(Error::ShareSet)?;
        shares
            .push(release.add(&batch?, |id| server.devices.get(id), kernels)?.share(&stored.sum)?);
    }
    let mut sum = shares.pop().ok_or(Error::ShareSet)?;
    let shape = task.shape(round)?;
    shares.iter().try_for_each(|share| shape.add(&mut sum, share))?;
    Ok(json!({
        "replies": Vec::from_iter(replies.into_iter().map(name_of)),
        "members": members,
        "verdicts": Vec::from_iter(verdicts.iter().map(|verdicts| hex::encode(verdicts.to_bytes()))),
        "list": hex::encode(list.to_bytes()),
        "sum": hex::encode(&*sum),
    }))
}

#[derive(Deserialize)]
pub struct Releasing {
    secret: Key,
    roster: Vec<Key>,
    collector: Key,
    #[serde(flatten)]
    asked: Asked,
    earlier: Option<Asked>,
}

#[derive(Deserialize)]
struct Asked {
    list: Hex,
    members: Hex,
}

pub fn release(case: InRound<Releasing>, engine: Engine<'_>) -> Outcome {
    let ((task, round), Releasing { secret, roster, collector, asked, earlier }) =
        (case.parse()?, &case.rest);
    let mut server = open(&task, &round, secret, roster)?;
    for Asked { list, members } in earlier.iter().chain([asked]) {
        let (list, batches) =
            (MemberList::from_bytes(list)?, [Members::from_bytes(members)].into_iter());
        server.commit(engine.with_kernels(|kernels| server.release(list, batches, kernels))?)?;
    }
    let sealed = server.round(round.number())?.share.as_ref().ok_or(Error::ShareSet)?;
    let wanted = (seal::Of::Sum, task.shape(&round)?.sum_len());
    let share = seal::open(&task, &SecretKey::from_bytes(collector.0), &round, wanted, sealed);
    Ok(json!({ "share": hex::encode(&*share.ok_or_else(|| Refusal("bad-share".into()))?) }))
}

#[derive(Deserialize)]
pub struct Collecting {
    collector: Key,
    shares: Vec<Hex>,
    primes: Option<[Hex; 2]>,
}

impl InRound<Collecting> {
    fn collector(&self) -> Result<(Collector, Round, Vec<SealedShare>), Error> {
        let ((task, round), Collecting { collector, shares, primes }) = (self.parse()?, &self.rest);
        let shares =
            shares.iter().map(|share| SealedShare::from_bytes(share)).collect::<Result<_, _>>()?;
        let paillier = primes.as_ref().map(|[p, q]| PrivateKey::from_primes(p, q)).transpose()?;
        Ok((
            Collector::with_keys(task, SecretKey::from_bytes(collector.0), paillier)?,
            round,
            shares,
        ))
    }
}

pub fn collect(case: InRound<Collecting>) -> Outcome {
    let (collector, round, shares) = case.collector()?;
    let aggregate = collector.collect(&round, &shares, &Kernels::default())?;
    Ok(json!({ "count": aggregate.devices(), "sum": hex::encode(&*aggregate.sum) }))
}

/// Which scales come next is the collector's own choice, so only what it must refuse is compared.
pub fn judge(case: InRound<Collecting>) -> Outcome {
    let (collector, round, shares) = case.collector()?;
    let fit = collector.judge(&round, &shares, &Kernels::default())?;
    Ok(json!({
    "misfit": fit.misfit.map(|misfit| name_of(misfit.cause)),
    "clipped": fit.clipped.map_or(0, |(_, devices)| devices),
    }))
}

#[derive(Deserialize)]
pub struct Opened {
    secret: Key,
    earlier: Vec<Earlier>,
}

#[derive(Deserialize)]
struct Earlier {
    round: Hex,
    abandoned: bool,
}

pub fn open_round(case: InRound<Opened>) -> Outcome {
    let ((task, round), Opened { secret, earlier }) = (case.parse()?, &case.rest);
    let mut server = Server::new(Aggregator::new(task.clone(), SecretKey::from_bytes(secret.0))?);
    for Earlier { round, abandoned } in earlier {
        let round = Round::parse(round.to_vec())?;
        server.open(&round)?;
        if *abandoned {
            server.abandon(round.number())?;
        }
    }
    server.open(&round)?;
    let shape = task.shape(&round)?;
    Ok(json!({ "held": u8::from(shape.is_held()), "words_len": shape.words_len() }))
}
