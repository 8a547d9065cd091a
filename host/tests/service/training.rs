//! `hushsum train`, with `fetch` and `submit`.

use hushsum::round::Update;
use hushsum::tensor::{DType, Tensor, TensorFile, Tensors};
use serde_json::Value;

use crate::site::{PATIENCE, Site, keys_file, until};

fn numbers(value: &Value) -> Vec<f64> {
    value.as_array().unwrap().iter().map(|number| number.as_f64().unwrap()).collect()
}

fn flat(tensors: &Tensors) -> Vec<f64> {
    tensors.values().flat_map(Tensor::values).collect()
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert!(
        found.len() == expected.len()
            && found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance),
        "{found:?}"
    );
}

/// PyTorch in float64 ends there.
#[test]
fn two_clients_learn_a_line_through_fetch_and_submit() {
    let site = Site::init("--devices 2 --max-weight 2");
    let (_servers, training) = (site.servers(), site.train("--rounds 10"));
    for round in 1..=10 {
        for (device, rows) in
            [[[1.0, 1.0, 1.0], [0.0, 1.0, 1.0]], [[1.0, 0.0, 0.0], [0.0, 0.0, 0.0]]]
                .iter()
                .enumerate()
        {
            assert_eq!(
                site.json(&format!("fetch --wait --keys {}", keys_file(device)))["round"],
                round
            );
            let mut p = flat(&TensorFile::read(site.path("base.safetensors")).unwrap().tensors);
            for _ in 0..5 {
                let slopes = rows.map(|[a, b, y]| 2.0 * (p[0] + p[1] * a + p[2] * b - y));
                for ([a, b, _], slope) in rows.iter().zip(slopes) {
                    p.iter_mut().zip([1.0, *a, *b]).for_each(|(p, x)| *p -= 0.01 * slope * x);
                }
            }
            let trained = [("bias", &[1][..], &p[..1]), ("weight", &[1, 2], &p[1..])];
            let trained = trained
                .map(|(name, shape, values)| (name.into(), Tensor::new(shape, values).unwrap()));
            TensorFile::from(Tensors::from(trained)).write(site.path("trained.npz")).unwrap();
            site.json(&format!("submit trained.npz --base base.safetensors --weight 2 --metric loss={device} --keys {}", keys_file(device)));
        }
    }
    assert_close(&flat(&site.trained(training)), &[0.3477451452, 0.2248978867, 0.1137816932], 1e-4);
    let csv = site.text("run/rounds.csv");
    assert!(
        csv.starts_with(
            "round,counted,roster,refused,rejected,weight,seconds,mean_loss,repeats,clipped,bits\n1,2,2,0,0,4,") && csv.lines().skip(1).all(|row| row.contains(",0.5,0,0,")),
        "{csv}"
    );
    assert!(site.text("run/rounds.svg").contains("mean loss"));
    site.refuses("submit trained.npz --base base.safetensors", "needs --weight");
    site.refuses("submit trained.npz --base base.safetensors --weight 1", "metric \"loss\"");
    site.refuses(
        "submit trained.npz --base base.safetensors --weight 3",
        "this task's maximum is 2",
    );
    assert_eq!(site.json("fetch -o last.npz")["kind"], "done");
    let again =
        site.json("submit trained.npz --base base.safetensors --weight 2 --metric loss=500");
    assert!(again["repeat"] == true && again["warnings"].as_array().unwrap().len() == 1, "{again}");
}

#[test]
fn at_fixed_scales_a_metric_is_clipped_with_a_warning() {
    let site = Site::init("--devices 2 --fixed-scales");
    let (_servers, _training) = (site.servers(), site.train("--rounds 1"));
    site.json("fetch --wait");
    let sent = site.json("submit base.safetensors --base base.safetensors --metric loss=500");
    assert!(sent["warnings"][0].as_str().unwrap().contains("clipped to 100"), "{sent}");
    site.refuses("fetch", "no round wants a report");
}

#[test]
fn each_optimizer_matches_pytorch_across_a_restart() {
    let facts: Value = serde_json::from_str(include_str!("../files/optimizers.json")).unwrap();
    let model =
        |values: &Value, buffer: f64| {
            let tensors = [("w", numbers(values)), ("x.running_var", vec![buffer])];
            Tensors::from(tensors.map(|(name, values)| {
                (name.into(), Tensor::new(&[values.len()], &values).unwrap())
            }))
        };
    for (name, options) in [("fedavg", "--lr 1"), ("sgd", "--lr 0.3"), ("adam", "--lr 0.01")] {
        let site = Site::with_model(
            model(&facts["start"], 1.0),
            "--devices 1 --max-devices 1 --update gradient --ring 64 --clip 128",
        );
        let (_servers, client, mut end) = (site.servers(), site.client(0), Vec::new());
        for (rounds, gradients) in
            [6, 12].into_iter().zip(facts["gradients"].as_array().unwrap().chunks(6))
        {
            let training = site.train(&format!("--rounds {rounds} --optimizer {name} {options}"));
            for gradient in gradients {
                let (work, update) =
                    (client.fetch(PATIENCE).unwrap().unwrap(), model(gradient, 0.25));
                client
                    .submit(&work.task, &work.round, &Update::new(work.round.model(), &update))
                    .unwrap();
            }
            end = flat(&site.trained(training));
        }
        // A buffer gets the plain mean, whatever the optimizer.
        assert_close(&end, &[numbers(&facts[name]), vec![0.25]].concat(), 1e-9);
        if name == "adam" {
            site.refuses(
                "train collector.toml --rounds 13 --optimizer sgd --lr 1",
                "it is another optimizer's",
            );
        }
    }
}

#[test]
fn a_round_closes_at_its_deadline_and_a_command_can_stop_the_training() {
    let site = Site::new(40, "--min-devices 2");
    site.write("hook", "echo $HUSHSUM_ROUND >> seen; test -f \"$HUSHSUM_MODEL\" || exit 1; [ $HUSHSUM_ROUND = 1 ] || exit 99");
    let mut command = site.command("train collector.toml --model model.safetensors --deadline 0.2 --settings 2A --json --on-round");
    let (_servers, training) = (site.servers(), site.spawn("train", command.arg("sh hook")));
    for number in 1..=2 {
        let round = until(|| site.client(0).fetch(PATIENCE).unwrap()).round;
        assert_eq!((round.number(), round.settings()), (number, &[42][..]));
        site.refuses("train collector.toml", "another training is using this folder");
        (0..2).for_each(|device| _ = site.submit(device, &round).unwrap());
    }
    assert_eq!(flat(&site.trained(training))[..3], [1.0, 1.0, 0.0]);
    assert!(
        site.text("seen") == "1\n2\n" && site.text("train.log").contains("\"stopped_early\":true")
    );
    site.refuses("train collector.toml --on-round false", "--on-round failed after round 2");
}

#[test]
fn a_round_from_another_training_is_left_out() {
    let site = Site::new(40, "--devices 1");
    let (_servers, foreign) = (site.servers(), site.open(7));
    let (receipt, training) = (site.submit(0, &foreign).unwrap(), site.train("--rounds 1"));
    site.take_part(0, site.one_hot(1), "");
    assert_eq!(crate::site::ones(&site.trained(training)), [1]);
    assert!(site.text("train.log").contains("round 7 was open but not planned here"));
    assert_eq!(site.client(0).fate(&receipt).unwrap(), hushsum_core::report::Reply::Late);
}

#[test]
fn a_round_that_lacks_its_minimum_gives_way_once_a_dead_device_is_replaced() {
    let site = Site::new(40, "--devices 3 --min-devices 2");
    site.shorten_roster("leader", 2);
    let (_servers, training) = (site.servers(), site.train("--rounds 1 --deadline 0 --rule sum"));
    site.submit(0, &site.client(0).fetch(PATIENCE).unwrap().unwrap().round).unwrap();
    let roster = site.text("devices/roster.txt");
    site.write("leader.txt", Vec::from_iter(roster.lines().skip(1).step_by(2)).join("\n"));
    let round = until(|| site.client(2).fetch(PATIENCE).ok()?).round;
    [0, 2].into_iter().for_each(|device| _ = site.submit(device, &round).unwrap());
    assert_eq!(crate::site::ones(&site.trained(training)), [0, 2]);
}

#[test]
fn it_also_gives_way_once_the_other_aggregators_roster_is_mended() {
    let site = Site::new(40, "--devices 3 --min-devices 2");
    site.shorten_roster("helper", 2);
    let (_servers, training) = (site.servers(), site.train("--rounds 1 --deadline 0 --rule sum"));
    let first = site.client(0).fetch(PATIENCE).unwrap().unwrap().round;
    [0, 2].into_iter().for_each(|device| _ = site.submit(device, &first));
    site.write("helper.txt", site.text("devices/roster.txt"));
    let second = site.client(0).fetch(PATIENCE).unwrap().unwrap().round;
    [0, 2].into_iter().for_each(|device| _ = site.submit(device, &second).unwrap());
    assert_eq!(crate::site::ones(&site.trained(training)), [0, 2]);
}

#[test]
fn a_sum_that_overflows_the_model_is_left_out_and_leaves_no_momentum() {
    let model = |value: f64| {
        Tensors::from([("w".into(), Tensor::from_f64(DType::F16, &[1], [value]).unwrap())])
    };
    let site = Site::with_model(model(60_000.0), "--devices 1 --clip 32768");
    let (_servers, training, client) =
        (site.servers(), site.train("--rounds 1 --optimizer sgd"), site.client(0));
    for delta in [30_000.0, -32.0] {
        let work = client.fetch(PATIENCE).unwrap().unwrap();
        client
            .submit(&work.task, &work.round, &Update::new(work.round.model(), &model(delta)))
            .unwrap();
    }
    assert_eq!(site.trained(training), model(59_968.0));
    assert!(site.text("train.log").contains("round 1 is left out"));
}

#[test]
fn a_model_is_not_taken_for_a_delta_and_a_buffer_at_its_bound_is_noticed() {
    let model = |w: f32, mean: f32| {
        Tensors::from(
            [("w", w), ("bn.running_mean", mean)]
                .map(|(name, x)| (name.into(), Tensor::new(&[1], &[x]).unwrap())),
        )
    };
    let site =
        Site::with_model(model(1.0, 0.0), "--devices 1 --fixed-scales --clip 1 --buffer-clip 4");
    let (_servers, training) = (site.servers(), site.train("--rounds 1"));
    site.json("fetch --wait");
    TensorFile::from(model(1.25, 5.0)).write(site.path("trained.safetensors")).unwrap();
    site.refuses("submit trained.safetensors", "give the fetched one with --base");
    assert_eq!(site.json("submit trained.safetensors --base base.safetensors")["clipped"], 1);
    assert_eq!(site.trained(training), model(1.25, 4.0));
    assert!(site.text("train.log").contains("\"bn.running_mean\" has reached its bound"));

    let training = site.train("--rounds 2");
    site.json("fetch --wait");
    TensorFile::from(model(1.0, 2.0)).write(site.path("delta.safetensors")).unwrap();
    site.json("submit delta.safetensors --is-delta --base base.safetensors");
    assert_eq!(site.trained(training), model(2.25, 2.0));
}

#[test]
fn of_two_trainings_on_one_task_the_earlier_stops() {
    let site = Site::new(40, "");
    let (_servers, mut earlier) = (site.servers(), site.train("-o earlier"));
    site.client(0).fetch(PATIENCE).unwrap().unwrap();
    let _later = site.train("-o later");
    assert!(
        !earlier.wait().success()
            && site.text("train.log").contains("another training has taken this task over")
    );
}

#[test]
fn a_metrics_name_stays_text_in_the_csv_and_the_svg() {
    let site = Site::new(40, "--devices 1 --metric =</text>\"&=1");
    let (_servers, training) = (site.servers(), site.train("--rounds 1"));
    site.json("fetch --wait");
    site.json("submit base.safetensors --base base.safetensors --metric =</text>\"&=0.5");
    site.trained(training);
    assert!(site.text("run/rounds.csv").contains(",\"mean_=</text>\"\"&\",repeats"));
    assert!(site.text("run/rounds.svg").contains("mean =&lt;/text&gt;"));
}

#[test]
fn the_load_generator_checks_its_round() {
    let result = Site::new(1, "").json("bench service --devices 300 --values 20000");
    assert!(result["max_error"].as_f64().unwrap() < 1e-6 && result["peer_reports_per_s"].is_f64());
}
