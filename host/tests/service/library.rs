//! A program that uses only the library gets the command's refusals and warnings, with their types.

use hushsum::service::{Collector, End, Identity, TrainOptions, Training, read_task, x25519};
use hushsum::workflow::{self, Source, Submission};
use hushsum::{ErrorKind, Warning};

use crate::site::{PATIENCE, Site, vector};

#[test]
fn a_device_is_refused_and_warned_as_the_command_is() {
    let site = Site::with_model(vector(vec![8.0; 4]), "--clip 1 --max-weight 9");
    let (_servers, _training) = (site.servers(), site.train("--rounds 1"));
    let (client, tensor) = (site.client(0), "w".to_owned());
    let work = client.fetch(PATIENCE).unwrap().unwrap();
    let weighted =
        |value| Submission { weight: Some(2), ..work.submission(vector(vec![value; 4])) };
    let refusal = |submission| client.report(&submission).unwrap_err();

    assert_eq!(refusal(Submission { weight: None, ..weighted(8.5) }).kind(), ErrorKind::Options);
    assert_eq!(refusal(weighted(0.5)).kind(), ErrorKind::Input);
    let base = Some(Source::named("another", vector(vec![7.0; 4])));
    assert!(
        refusal(Submission { base, ..weighted(8.5) })
            .to_string()
            .starts_with("another: this is not")
    );
    let warnings = client.report(&Submission { is_delta: true, ..weighted(8.5) }).unwrap().warnings;
    let input = "the trained model".into();
    assert_eq!(
        warnings,
        [Warning::ModelSentAsChange { input }, Warning::Clipped { tensor, values: 4 }]
    );
    assert_eq!(
        client.report(&weighted(8.5)).unwrap().warnings,
        [Warning::AlreadyReported { round: 1 }]
    );
}

#[test]
fn a_training_keeps_its_options_and_stops_at_the_cap() {
    let site = Site::new(4, "--max-rounds 1");
    let start = |options| {
        let collector = Collector::from_file(&site.path("collector.toml"), None).unwrap();
        Training::start(collector, &site.path("run"), options)
    };
    let model = Some(Source::File(site.path("model.safetensors")));
    let mut options = TrainOptions { model, rounds: Some(2), ..TrainOptions::default() };
    options.fill("deadline", "61.14").unwrap();
    let bad = start(TrainOptions { lr: Some(f64::NAN), ..options.clone() });
    assert_eq!(bad.err().unwrap().kind(), ErrorKind::Options);
    assert_eq!(start(options).unwrap().1, [Warning::RoundsOverCap { cap: 1 }]);

    let (_servers, (mut training, _)) = (site.servers(), start(TrainOptions::default()).unwrap());
    assert_eq!((training.rounds(), training.pace().deadline.as_micros()), (2, 61_140_000));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let round = site.client(0).fetch(PATIENCE).unwrap().unwrap().round;
            (0..3).for_each(|device| _ = site.submit(device, &round).unwrap());
        });
        assert_eq!(training.run(&mut |_| (), |_| Ok(true)).unwrap(), End::BudgetSpent);
    });
}

#[test]
fn a_time_has_every_form_that_a_config_could_hold() {
    let millis = |text| hushsum::config::parse_duration(text).ok().map(|time| time.as_millis());
    for text in ["1800", "1800.S", "+30 m", ".5h", "1.8e3s", "1800.0000000000001s"] {
        assert_eq!(millis(text), Some(1_800_000), "{text}");
    }
    assert_eq!(["", "s", "-1", "inf", "1e99d", "1 5m"].map(millis), [None; 6]);
}

#[test]
fn a_program_overwrites_no_task_and_no_key() {
    let site = Site::new(1, "");
    let (key, before) = (site.path("keys/leader.pem"), site.text("keys/leader.pem"));
    let outcomes = [
        workflow::write_task(&workflow::renew_task(&site.task).0, &site.path("task.bin")),
        x25519::generate(&key).map(drop),
        Identity::generate(&key).map(drop),
    ];
    assert_eq!(outcomes.map(|outcome| outcome.unwrap_err().kind()), [ErrorKind::Input; 3]);
    assert_eq!(read_task(&site.path("task.bin")).unwrap().digest(), site.task.digest());
    assert_eq!(site.text("keys/leader.pem"), before);
}
