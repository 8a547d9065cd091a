//! The TOML file that describes a session.

use std::ops::RangeInclusive;
use std::time::Duration;

use hushsum_core::{MAX_PARTIES, MIN_PARTIES};
use hushsum_engine::config::{Address, TextError, from_toml, parse_duration};
use hushsum_engine::mpc::{Host, MAX_FRAC_BITS, Patience};
use hushsum_engine::onnx::{Settings, training};
use hushsum_engine::tensor::bound_at_least;
use hushsum_engine::text::from_name;
use hushsum_engine::workflow::shares::{
    OperandConfig, Operation, OperationConfig, Private, Reveal,
};
use hushsum_engine::{Error, Result, bail, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;

use crate::{IdentityKey, Peer, Peers};

/// Up to a week, which is as good as no limit.
const TIMES: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_hours(7 * 24);

/// A session's config, which is the same on every host.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// Its hosts.
    pub peers: Peers,
    /// How long they wait for one another.
    pub patience: Patience,
    /// What they do.
    pub work: Work,
}

/// What a session is for.
#[derive(Clone, Debug)]
pub enum Work {
    /// One operation on the hosts' own tensors.
    Operation(OperationConfig),
    /// Running a model, for the clients with these identities.
    Inference(Settings, Vec<IdentityKey>),
    /// Whatever the parties' own programs compute.
    Program,
    /// Training a network, for these clients.
    Training(training::Settings, Vec<Client>),
}

/// A client of a training.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Client {
    /// Its identity.
    pub identity: IdentityKey,
    /// Whether the parties show it the weights.
    pub may_see: bool,
}

type Time = Option<Spanned<toml::Value>>;

/// What says which other keys the file has.
#[derive(Deserialize)]
struct Head {
    operation: Spanned<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct InferenceFile {
    operation: Spanned<String>,
    clients: Spanned<Vec<IdentityKey>>,
    weights: Option<Spanned<toml::Value>>,
    bound: Option<Spanned<f64>>,
    frac_bits: Option<Spanned<i64>>,
    wait: Time,
    timeout: Time,
    dealer: Spanned<HostTable>,
    party: Vec<Spanned<HostTable>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TrainingFile {
    #[serde(rename = "operation")]
    _operation: IgnoredAny,
    clients: Spanned<Vec<IdentityKey>>,
    reveal: Spanned<Vec<IdentityKey>>,
    bound: Option<Spanned<f64>>,
    wait: Time,
    timeout: Time,
    dealer: Spanned<HostTable>,
    party: Vec<Spanned<HostTable>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OperationFile {
    operation: Spanned<String>,
    reveal: Spanned<toml::Value>,
    frac_bits: Option<Spanned<i64>>,
    wait: Time,
    timeout: Time,
    a: Spanned<OperandTable>,
    b: Option<Spanned<OperandTable>>,
    dealer: Spanned<HostTable>,
    party: Vec<Spanned<HostTable>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ProgramFile {
    #[serde(rename = "operation")]
    _operation: IgnoredAny,
    wait: Time,
    timeout: Time,
    dealer: Spanned<HostTable>,
    party: Vec<Spanned<HostTable>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OperandTable {
    owner: Spanned<toml::Value>,
    tensor: Option<String>,
    shape: Option<Vec<usize>>,
    bound: Option<f64>,
    #[serde(default)]
    integers: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct HostTable {
    address: Option<Address>,
    identity: IdentityKey,
}

/// The file's text, to put line numbers on errors.
struct Lines<'a>(&'a str);

impl Config {
    /// Errors name the line.
    pub fn parse(text: &str) -> Result<Self> {
        let (Head { operation }, lines) = (from_toml(text)?, Lines(text));
        let name = operation.get_ref().trim();
        match from_name(name) {
            Some(known) => lines.operation(known, from_toml(text)?),
            None if name.eq_ignore_ascii_case("infer") => lines.inference(from_toml(text)?),
            None if name.eq_ignore_ascii_case("train") => lines.training(from_toml(text)?),
            None if name.eq_ignore_ascii_case("program") => {
                let ProgramFile { wait, timeout, dealer, party, .. } = from_toml(text)?;
                let (peers, patience) =
                    (lines.peers(&party, &dealer, false)?, lines.patience(&wait, &timeout)?);
                Ok(Self { peers, patience, work: Work::Program })
            }
            None => Err(lines
                .error(&operation, "the operation is train, program, matmul, mul, relu or infer")),
        }
    }
}

impl Lines<'_> {
    fn operation(&self, operation: Operation, file: OperationFile) -> Result<Config> {
        let peers = self.peers(&file.party, &file.dealer, false)?;
        let parties = peers.parties.len();
        let tables: Vec<_> = [&file.a].into_iter().chain(&file.b).collect();
        if tables.len() != operation.operands() {
            let takes = ["only [a]", "[a] and [b]"][operation.operands() - 1];
            return Err(self.error(&file.operation, &format!("this operation takes {takes}")));
        }
        let reveal = match self.party_or(&file.reveal, parties, &["all", "none"])? {
            Ok(party) => Reveal::To(party),
            Err("all") => Reveal::All,
            Err(_) => Reveal::None,
        };
        let (patience, frac_bits) =
            (self.patience(&file.wait, &file.timeout)?, self.frac_bits(&file.frac_bits)?);
        let operands = tables
            .into_iter()
            .map(|table| self.operand(table, parties))
            .collect::<Result<_, _>>()?;
        Ok(Config {
            peers,
            patience,
            work: Work::Operation(OperationConfig { operation, frac_bits, reveal, operands }),
        })
    }

    fn inference(&self, file: InferenceFile) -> Result<Config> {
        let peers = self.peers(&file.party, &file.dealer, true)?;
        let mut settings = Settings::new(peers.parties.len());
        settings.frac_bits = self.frac_bits(&file.frac_bits)?.unwrap_or(settings.frac_bits);
        settings.bound = file.bound.as_ref().map_or(settings.bound, |bound| *bound.get_ref());
        if let Some(weights) = &file.weights {
            settings.owner = self.party_or(weights, settings.parties, &["public"])?.ok();
        }
        let blamed = file
            .bound
            .map(|bound| bound.span())
            .or(file.frac_bits.map(|bits| bits.span()))
            .unwrap_or(file.operation.span());
        let settings =
            settings.check().map_err(|error| self.error_at(blamed.start, &error.to_string()))?;

        let (clients, patience) =
            (self.clients(&file.clients)?.into(), self.patience(&file.wait, &file.timeout)?);
        Ok(Config { peers, patience, work: Work::Inference(settings, clients) })
    }

    fn training(&self, file: TrainingFile) -> Result<Config> {
        let peers = self.peers(&file.party, &file.dealer, true)?;
        let mut settings = training::Settings::new(peers.parties.len());
        if let Some(bound) = &file.bound {
            settings.bound = *bound.get_ref();
            settings.check().map_err(|error| self.error(bound, &error.to_string()))?;
        }
        let (clients, named) = (self.clients(&file.clients)?, file.reveal.get_ref());
        if let Some(stranger) = named.iter().find(|identity| !clients.contains(identity)) {
            return Err(self.error(&file.reveal, &format!("{stranger} is not among `clients`")));
        }
        let clients =
            clients.iter().map(|&identity| Client { identity, may_see: named.contains(&identity) });
        let patience = self.patience(&file.wait, &file.timeout)?;
        Ok(Config { peers, patience, work: Work::Training(settings, clients.collect()) })
    }

    fn clients<'c>(&self, clients: &'c Spanned<Vec<IdentityKey>>) -> Result<&'c [IdentityKey]> {
        match &clients.get_ref()[..] {
            [] => Err(self
                .error(clients, "this lists the identity of each client, from `hushsum keygen`")),
            all => Ok(all),
        }
    }

    fn peers(
        &self,
        parties: &[Spanned<HostTable>],
        dealer: &Spanned<HostTable>,
        has_clients: bool,
    ) -> Result<Peers> {
        let count = parties.len();
        let valid = (MIN_PARTIES..=MAX_PARTIES).contains(&count);
        ensure!(Options, valid, "there must be 2 to 4 [[party]] tables, and not {count}");
        if has_clients && parties[count - 1].get_ref().address.is_none() {
            return Err(self
                .error(&parties[count - 1], "clients call every party, so each needs an address"));
        }
        let parties = parties.iter().enumerate().map(|(i, table)| self.peer(table, i + 1 < count));
        let peers = Peers::new(parties.collect::<Result<_, _>>()?, self.peer(dealer, true)?);

        let hosts: Vec<(Host, &Peer)> = peers.iter().collect();
        for (index, (host, peer)) in hosts.iter().enumerate() {
            if let Some((other, _)) =
                hosts[..index].iter().find(|(_, other)| other.identity == peer.identity)
            {
                bail!(Options, "{other} and {host} have the same identity; each needs its own");
            }
        }
        Ok(peers)
    }

    fn peer(&self, table: &Spanned<HostTable>, listens: bool) -> Result<Peer> {
        let HostTable { address, identity } = table.get_ref();
        if listens && address.is_none() {
            return Err(self.error(table, "every host but the last party needs an address"));
        }
        Ok(Peer::new(&address.as_ref().map(Address::to_string).unwrap_or_default(), *identity))
    }

    fn frac_bits(&self, bits: &Option<Spanned<i64>>) -> Result<Option<u8>> {
        let Some(bits) = bits else { return Ok(None) };
        let valid = u8::try_from(*bits.get_ref()).ok().filter(|&bits| bits <= MAX_FRAC_BITS);
        valid
            .map(Some)
            .ok_or_else(|| self.error(bits, &format!("frac_bits is 0 to {MAX_FRAC_BITS}")))
    }

    fn patience(&self, wait: &Time, timeout: &Time) -> Result<Patience> {
        let default = Patience::default();
        Ok(Patience::new(self.time(wait, default.wait)?, self.time(timeout, default.timeout)?))
    }

    fn operand(&self, table: &Spanned<OperandTable>, parties: usize) -> Result<OperandConfig> {
        let OperandTable { owner, tensor, shape, bound, integers } = table.get_ref();
        if bound.is_some_and(|bound| bound_at_least(bound).is_none()) {
            return Err(self.error(table, &hushsum_engine::mpc::Error::Bound.to_string()));
        }
        let private = match (self.party_or(owner, parties, &["shares"])?, shape.clone(), *bound) {
            (Ok(owner), Some(shape), bound) => {
                Some(Private { owner, shape, bound, integers: *integers })
            }
            (Ok(_), ..) => {
                return Err(self.error(table, "a party's tensor needs a shape"));
            }
            (Err(_), None, None) => None,
            (Err(_), ..) => return Err(self.error(table, "shares bring their own shape and bound")),
        };
        Ok(OperandConfig { tensor: tensor.clone(), private })
    }

    /// A party's number, or else one of `words`.
    fn party_or(
        &self,
        value: &Spanned<toml::Value>,
        parties: usize,
        words: &[&'static str],
    ) -> Result<Result<usize, &'static str>> {
        let text = value.get_ref().as_str().map(str::trim);
        let number = value.get_ref().as_integer().or_else(|| text?.parse().ok());
        let party = number.and_then(|number| number.try_into().ok()).filter(|&n| n < parties);
        let word =
            words.iter().find(|word| text.is_some_and(|text| text.eq_ignore_ascii_case(word)));
        party.map(Ok).or(word.copied().map(Err)).ok_or_else(|| {
            let words = words.join("\" or \"");
            self.error(
                value,
                &format!("this is a party's number, 0 to {}, or \"{words}\"", parties - 1),
            )
        })
    }

    fn time(&self, value: &Time, default: Duration) -> Result<Duration> {
        let Some(value) = value else { return Ok(default) };
        let text = match value.get_ref() {
            toml::Value::Integer(seconds) => seconds.to_string(),
            toml::Value::Float(seconds) => seconds.to_string(),
            other => other.as_str().unwrap_or_default().into(),
        };
        let time = parse_duration(&text).ok().filter(|time| TIMES.contains(time));
        time.ok_or_else(|| self.error(value, "this is 1s to 7d, as seconds or such as \"15m\""))
    }

    fn error<T>(&self, value: &Spanned<T>, message: &str) -> Error {
        self.error_at(value.span().start, message)
    }

    fn error_at(&self, offset: usize, message: &str) -> Error {
        TextError::at(self.0, offset, message).into()
    }
}
