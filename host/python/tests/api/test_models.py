"""What people hold goes in, and comes back as it was."""

import collections
import copy
import json

import hushsum
import ml_dtypes
import numpy as np
import pytest
import torch
from torch import nn


def network(seed):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Linear(3, 3), nn.Linear(3, 3))
    model[2].weight = model[0].weight
    nn.init.ones_(model[3].weight).requires_grad_(False)
    for _ in range(seed):
        model(torch.randn(8, 3))
    return model


def test_modules_come_back_as_a_new_module_with_their_ties_and_frozen_parameters():
    a, b = network(1), network(5)
    before = copy.deepcopy(a.state_dict())
    mean = hushsum.average([a, b], weights=[1, 3])
    for name, value in mean.state_dict().items():
        wanted = (before[name] + 3 * b.state_dict()[name]) / 4
        torch.testing.assert_close(value, wanted.to(value.dtype), atol=1e-6, rtol=0)
    assert mean[2].weight is mean[0].weight and not mean[3].weight.requires_grad
    torch.testing.assert_close(a.state_dict(), before, atol=0, rtol=0)


def test_only_what_trains_is_sent():
    sent = hushsum.trainable(network(1))
    assert {"0.weight", "1.running_var", "3.bias"} <= set(sent)
    assert not {"2.weight", "3.weight"} & set(sent)
    assert "2.weight" not in hushsum.trainable(network(1).state_dict())
    zeros = np.zeros(2)
    assert list(hushsum.trainable({"a": zeros, "b": zeros})) == ["a", "b"]


def test_frozen_parameters_that_differ_and_ties_of_one_model_alone_are_averaged():
    a, b = network(1), network(2)
    b[3].weight.data.fill_(3)
    b[2].weight = nn.Parameter(b[0].weight.detach() + 2)
    mean = hushsum.average([a.state_dict(keep_vars=True), b.state_dict(keep_vars=True)])
    assert mean["3.weight"].equal(torch.full((3, 3), 2.0)) and not mean["3.weight"].requires_grad
    torch.testing.assert_close(mean["2.weight"], mean["0.weight"] + 1)
    with pytest.raises(hushsum.InputError, match=r"'0.weight' and '2.weight' are tied"):
        hushsum.average([a, b])


def test_a_state_dict_keeps_its_class_its_order_and_its_ties():
    states = [network(seed).state_dict() for seed in (1, 3)]
    mean = hushsum.average(states)
    assert type(mean) is collections.OrderedDict and list(mean) == list(states[0])
    assert mean._metadata == states[0]._metadata and mean["2.weight"] is mean["0.weight"]
    assert mean["1.num_batches_tracked"].item() == 2


@pytest.mark.parametrize(
    "make",
    [
        lambda x: [np.full(2, x + i, np.float32) for i in range(12)],
        lambda x: (
            np.float16(x),
            [np.array([[x, 0.0]]).T[::-1], {"text": "kept", 7: float(x)}],
            None,
        ),
        lambda x: {
            "big": np.full(2, x, ">f4").astype("<f4"),
            "empty": np.zeros((0, 2)),
            "list": [x, 2 * x],
        },
        lambda x: np.full(3, x, ml_dtypes.bfloat16),
        lambda x: collections.namedtuple("Pair", "a b")(np.array(x), np.array([True, False])),
    ],
)
def test_any_nesting_of_arrays_comes_back_in_its_form(make):
    assert repr(hushsum.average(make(x) for x in (1, 3))) == repr(make(2))


class Counting(nn.Linear):
    def get_extra_state(self):
        return {"seen": self.seen}

    def set_extra_state(self, state):
        self.seen = state["seen"]


def test_records_and_a_module_s_extra_state_are_averaged_too():
    records = [{"w": hushsum.Record(np.full(1, x), id="kept")} for x in (0.0, 1.0)]
    assert repr(hushsum.average(records)) == repr({"w": hushsum.Record(np.full(1, 0.5), id="kept")})
    a, b = Counting(1, 1), Counting(1, 1)
    a.seen, b.seen = 2, 4
    assert hushsum.average([nn.Sequential(a), nn.Sequential(b)])[0].seen == 3


def test_byte_order_and_strides_do_not_matter():
    values = np.arange(6.0).reshape(2, 3)
    forms = [values.astype(">f8"), np.asfortranarray(values), np.repeat(values, 2, 1)[:, ::2]]
    assert np.array_equal(hushsum.average(forms), values)


def test_bfloat16_and_other_devices_stay_as_they_are():
    import torch._lazy.ts_backend

    torch._lazy.ts_backend.init()
    models = [
        {"w": torch.full((2, 2), x, dtype=torch.bfloat16).t(), "b": torch.full((2,), x).to("lazy")}
        for x in (1.0, 2.0)
    ]
    mean = hushsum.average(models)
    assert mean["w"].dtype == torch.bfloat16 and mean["w"].eq(1.5).all()
    assert mean["b"].device.type == "lazy" and mean["b"].cpu().tolist() == [1.5, 1.5]


def test_the_options_are_the_library_s():
    pair = [np.array([1.0, -2.0]), np.array([3.0, 0.5])]
    assert hushsum.average(pair, torch.tensor([2, 1]), rule="sum").tolist() == [5, -3.5]
    assert hushsum.average(pair, scheme="paillier", key_bits=2048).tolist() == [2, -0.75]
    with pytest.warns(hushsum.HushsumWarning, match="wider") as caught:
        assert hushsum.average([np.float16(1), np.float32(2)]) == 1.5
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("models", "options", "error", "cause"),
    [
        ([], {}, hushsum.InputError, "no model"),
        ({"w": np.ones(2)}, {}, hushsum.InputError, "list of models"),
        (nn.Sequential(nn.Linear(1, 1)), {}, hushsum.InputError, "list of models"),
        ([{"a": 1.0, "b": iter([1.0])}], {}, hushsum.InputError, "b is a list_iterator"),
        ([1.0, 2.0], {"weights": {0: 5, 1: 5}}, hushsum.OptionsError, "give a list"),
        ([object()], {}, hushsum.InputError, "get_weights"),
        ([np.ones(2), np.ones(3)], {}, hushsum.InputError, r"model 1: .*\[3\]"),
        ([{"a": 1.0, "b": 1.0}, {"a": 1.0}], {}, hushsum.InputError, '"b" is missing'),
        ([{"a.b": 1.0, "a": {"b": 1.0}}], {}, hushsum.InputError, "two tensors"),
        ([np.array([np.nan])], {}, hushsum.InputError, "NaN"),
        ([np.ones(1, complex)], {}, hushsum.InputError, "complex128"),
        ([np.array([None])], {}, hushsum.InputError, "object"),
        ([1.0, 2.0], {"weights": [0.25, 0.75]}, hushsum.OptionsError, "whole number"),
        ([1.0, 2.0], {"weights": [1]}, hushsum.OptionsError, "1 number"),
        ([1.0], {"rule": "median"}, hushsum.OptionsError, "mean or sum"),
        ([1.0], {"key_bits": "many"}, hushsum.OptionsError, "key_bits"),
        ([1.0], {"clipping": 1}, TypeError, "clipping"),
    ],
)
def test_bad_input_is_told_apart(models, options, error, cause):
    with pytest.raises(error, match=cause):
        hushsum.average(models, **options)


def test_torch_s_own_files_are_read_without_running_them(tmp_path):
    state = network(2).to(torch.bfloat16).state_dict() | {
        "view": torch.arange(12.0).reshape(3, 4)[1:, ::2]
    }
    torch.save(state, tmp_path / "state.pt")
    loaded = hushsum.load(tmp_path / "state.pt", framework="torch")
    assert list(loaded) == list(state)
    torch.testing.assert_close(loaded, state, atol=0, rtol=0)
    assert hushsum.load(tmp_path / "state.pt")["0.bias"].tolist() == state["0.bias"].tolist()

    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    for other in [
        {"w": torch.ones(1), "trap": Trap()},
        network(1),
        {"model": state, "loss": torch.ones(1)},
    ]:
        torch.save(other, tmp_path / "other.pt")
        with pytest.raises(hushsum.InputError, match="state_dict"):
            hushsum.load(tmp_path / "other.pt")
    assert not (tmp_path / "ran").exists()


def test_hugging_face_folders_are_whole_models(tmp_path):
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(
        vocab_size=32, n_positions=8, n_embd=8, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0
    )
    a, b = GPT2LMHeadModel(config), GPT2LMHeadModel(config)
    a.save_pretrained(tmp_path / "a")
    b.save_pretrained(tmp_path / "b", max_shard_size="2KB")
    mean = hushsum.average([tmp_path / "a", str(tmp_path / "b")])
    hushsum.save(mean, tmp_path / "mean.safetensors")
    loaded = hushsum.load(tmp_path / "mean.safetensors", into=GPT2LMHeadModel(config))
    torch.testing.assert_close(loaded.state_dict(), hushsum.average([a, b]).state_dict())

    index = json.loads((tmp_path / "b/model.safetensors.index.json").read_text())
    with pytest.raises(hushsum.InputError, match="one shard"):
        hushsum.load(tmp_path / "b" / next(iter(index["weight_map"].values())))


def test_a_load_that_cannot_fit_changes_nothing(tmp_path):
    hushsum.save({"a": np.ones(2), "b": np.ones(2)}, tmp_path / "m.npz")
    for model in [
        {"a": np.zeros(2), "b": np.zeros(3)},
        {"a": np.zeros(2), "c": np.zeros(2)},
        {"a": np.zeros(2), "b": np.zeros(2, int)},
    ]:
        with pytest.raises(hushsum.InputError, match="'b'"):
            hushsum.load(tmp_path / "m.npz", into=model)
        assert not model["a"].any()


def test_a_save_loses_nothing(tmp_path):
    record = hushsum.Record(np.ones(2), requires_grad=True, gradient=np.zeros(2, np.float32))
    hushsum.save({"w": record}, tmp_path / "w.safetensors")
    assert repr(hushsum.load(tmp_path / "w.safetensors")) == repr({"w": record})
    with pytest.raises(hushsum.OptionsError, match="only safetensors"):
        hushsum.save({"w": record}, tmp_path / "w.npz")
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(hushsum.InputError, match="never overwritten"):
        hushsum.save(np.ones(1), tmp_path / "notes")
