"""The user's own loop, with a module on shares in it."""

import copy
import io
from dataclasses import dataclass

import hushsum
import pytest
import torch
from torch import nn, optim


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(5, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4))
        # The exporter would give a value of its own this name.
        self.mul, self.unused = nn.Parameter(torch.ones(4, 1, 1)), nn.Parameter(torch.ones(1))

    def forward(self, features):
        skip, deep = features
        x = torch.cat([skip, nn.functional.interpolate(deep, skip.shape[2:])], 1)
        return {"mask": self.body(x).tanh() * self.mul}


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(1, 2, 3, padding=1), nn.Conv2d(2, 3, 2, 2)
        self.decoder = Decoder()

    def encode(self, images):
        skip = self.first(images)
        return [skip, self.second(skip)]

    def forward(self, images):
        return self.decoder(self.encode(images))["mask"]


def loss_of(model, seed, size=(4, 1, 6, 6)):
    images = torch.randn(size, generator=torch.Generator().manual_seed(seed))
    return (model(images) - images).square().mean()


def sgd_with_a_schedule(model):
    optimizer = optim.SGD(model.parameters(), 0.1, 0.9, nesterov=True, weight_decay=0.01)
    schedule = optim.lr_scheduler.ExponentialLR(optimizer, 0.7)
    for step, size in enumerate([(4, 1, 6, 6), (4, 1, 6, 6), (3, 1, 8, 4), (1, 1, 6, 6)]):
        optimizer.zero_grad()
        loss_of(model, step, size).backward()
        optimizer.step()
        schedule.step()


def adam_with_groups_and_accumulation(model):
    decoder, encoder = model.decoder, [*model.first.parameters(), *model.second.parameters()]
    groups = [{"params": decoder.body.parameters()}, {"params": [decoder.mul], "lr": 0.05}]
    optimizers = optim.AdamW(groups, 0.01, weight_decay=0.1), optim.Adam(encoder, 0.01)
    for step in range(3):
        # This one is thrown away, and the next never reaches the parameters.
        loss_of(model, 9).backward()
        model.zero_grad(set_to_none=step == 0)
        torch.autograd.grad(loss_of(model, 8), model.first.weight)
        loss_of(model, step).backward()
        (loss_of(model, step + 3) + 1e3 * loss_of(model, step + 6)).backward()
        for optimizer in optimizers:
            optimizer.step()


def closures_with_a_frozen_part(model):
    model.decoder.body[1].eval()
    model.decoder.mul.requires_grad_(False)
    optimizers = [
        optim.SGD(model.decoder.parameters(), 0.1, 0.5, dampening=0.3),
        optim.Adam(model.first.parameters(), 0.01, weight_decay=0.1),
    ]
    for step in range(3):
        model.zero_grad()
        optimizers[0].step(lambda step=step: loss_of(model, step).backward())
        optimizers[1].step()


def a_second_optimizer_and_gradients_that_are_never_cleared(model):
    for rate in (0.01, 0.003):
        optimizer = optim.Adam(model.parameters(), rate)
        for step in range(2):
            loss_of(model, step).backward()
            optimizer.step()


@pytest.mark.parametrize(
    "loop",
    [
        sgd_with_a_schedule,
        adam_with_groups_and_accumulation,
        closures_with_a_frozen_part,
        a_second_optimizer_and_gradients_that_are_never_cleared,
    ],
)
def test_a_loop_ends_as_it_does_in_the_clear(loop):
    model = Network()
    plain, decoder = copy.deepcopy(model), model.decoder
    loop(plain)
    with hushsum.Session() as session:
        model.decoder = session.module(decoder, model.encode(torch.zeros(2, 1, 4, 4)))
        loop(model)
        with torch.no_grad():
            torch.testing.assert_close(loss_of(model.eval(), 7), loss_of(plain.eval(), 7))
        if loop is sgd_with_a_schedule:
            torch.testing.assert_close(decoder.body.state_dict(), plain.decoder.body.state_dict())
            torch.testing.assert_close(model.state_dict(), plain.state_dict())
    torch.testing.assert_close(decoder.state_dict(), plain.decoder.state_dict())
    torch.testing.assert_close(model.first.weight, plain.first.weight)


@pytest.fixture
def layer():
    return nn.Linear(3, 2)


def test_what_would_go_wrong_in_silence_is_refused(layer):
    x = torch.randn(4, 3)
    with hushsum.Session() as session:
        shared = session.module(layer, x)
        optimizer = optim.SGD(shared.parameters(), 0.1)

        def refused(kind, match, action):
            optimizer.zero_grad()
            shared(x).sum().backward()
            with pytest.raises(kind, match=match):
                action()

        def scale():
            scaler = torch.amp.GradScaler("cpu")
            scaler.scale(shared(x).sum()).backward()
            scaler.step(optimizer)

        def penalise():
            own = x.clone().requires_grad_()
            torch.autograd.grad(shared(own).sum(), own, create_graph=True)

        def take_turns():
            for each in (optimizer, optim.SGD(layer.parameters(), 0.1), optimizer):
                each.step()

        def with_state():
            other = optim.SGD(layer.parameters(), 0.1, 0.9)
            other.state[layer.bias]["momentum_buffer"] = torch.ones(2)
            other.step()

        def with_a_hook():
            with layer.bias.register_hook(torch.neg):
                shared(x)

        def with_zeros():
            optimizer.zero_grad(set_to_none=False)
            optimizer.step()

        def step_between():
            y = shared(x)
            optimizer.step()
            y.sum().backward()

        weights = list(shared.parameters())
        for match, action in [
            ("clipped", lambda: nn.utils.clip_grad_norm_(weights, 1.0)),
            ("clipped", lambda: layer.bias.grad.data.clamp_(-1, 1)),
            ("scaled", scale),
            ("create_graph", penalise),
            ("uses a parameter", lambda: (shared(x).sum() + 0 * layer.bias.sum()).backward()),
            ("a plain backward", lambda: shared(x).sum().backward(inputs=weights)),
            ("a plain backward", lambda: torch.autograd.grad(shared(x).sum(), weights)),
            ("optimizer's state", with_state),
            ("no hook", with_a_hook),
            ("set_to_none", with_zeros),
        ]:
            refused(hushsum.OptionsError, match, action)
        refused(hushsum.OptionsError, "no RMSprop", optim.RMSprop(layer.parameters()).step)
        refused(hushsum.OptionsError, "amsgrad", optim.Adam(layer.parameters(), amsgrad=True).step)
        refused(hushsum.OptionsError, "load", lambda: layer.load_state_dict(layer.state_dict()))
        refused(hushsum.RefusedError, "have taken a step", step_between)
        refused(hushsum.InputError, "not finite", lambda: (shared(x).sum() / 0).backward())
        refused(hushsum.InputError, "beyond its bound", lambda: shared(x * 1e7))
        refused(hushsum.InputError, "are all under", lambda: shared(x * 1e-8))
        refused(hushsum.RefusedError, "overflows", lambda: (shared(x).sum() * 1e9).backward())
        refused(hushsum.OptionsError, "take turns", take_turns)
        before = copy.deepcopy(layer.state_dict())
        with torch.no_grad():
            torch.testing.assert_close(shared(x), layer(x))
            layer.bias.data += 1
        with pytest.raises(hushsum.OptionsError, match="only an optimizer"):
            shared(x)
    assert torch.equal(layer.weight, before["weight"])
    with pytest.raises(hushsum.RefusedError, match="closed"):
        session.module(layer, x)


class Through(torch.autograd.Function):
    forward = staticmethod(lambda _, x: x.clamp(0.0, 1.0))
    backward = staticmethod(lambda _, gradient: gradient)


PRIVATE = torch.randn(3)


@dataclass
class Batch:
    x: torch.Tensor


def without_gradients(x):
    with torch.no_grad():
        y = x * 2
    return x + y


@pytest.mark.parametrize(
    ("function", "match"),
    [
        (Through.apply, "written in Python"),
        (without_gradients, "use detach"),
        (torch.sin, r"\(Sin\): the operator is not supported"),
        (lambda x: x if x.sum() > 0 else -x, "cannot be exported"),
        (lambda x: x * PRIVATE, "that the parties would see"),
        (lambda x: (x, len(x)), "int objects"),
        (lambda x: Batch(x), "Batch objects"),
    ],
)
def test_a_module_that_shares_cannot_follow_is_refused(function, match):
    class Wrapper(nn.Module):
        def forward(self, x):
            return function(x)

    with pytest.raises(hushsum.InputError, match=match):
        hushsum.Session().module(Wrapper(), torch.ones(2, 3))


def test_no_tensor_reaches_the_parties_inside_the_graph(monkeypatch):
    class Holder(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("codes", torch.randint(-99, 99, (32,), dtype=torch.int8))
            self.register_buffer("offsets", torch.randn(32), persistent=False)

        def forward(self, x, flags):
            return x * self.codes + self.offsets * flags + torch.tensor([0.5] * 32)

    module, x, flags = Holder(), torch.randn(32), torch.ones(32, dtype=torch.bool)
    graphs, read = [], hushsum._native.Graph
    monkeypatch.setattr(hushsum._native, "Graph", lambda onnx: graphs.append(onnx) or read(onnx))
    expected = module(x, flags)
    shared = hushsum.Session().module(module, x, flags)
    torch.testing.assert_close(shared(x, flags), expected)
    assert not any(it.numpy().tobytes() in graphs[0] for it in (x, *module.buffers()))
    for wrapped in (Batch(x), x.numpy()):
        with pytest.raises(hushsum.InputError, match="objects cannot pass"):
            shared(wrapped, flags)
    with pytest.raises(hushsum.InputError, match="are all under"):
        shared(x * 1e-8, flags)


def test_whatever_reads_the_weights_gets_the_trained_ones(layer):
    module, x = nn.Sequential(layer, nn.BatchNorm1d(2)), torch.randn(8, 3)

    def saved(model):
        torch.save(model, file := io.BytesIO())
        return torch.load(io.BytesIO(file.getvalue()), weights_only=False).state_dict()

    def train(model):
        optimizer, found = optim.SGD(model.parameters(), 0.1), []
        for read in [
            lambda: torch.stack([it.norm() for it in model.parameters()]).detach(),
            lambda: next(model.parameters()).data.clone(),
            lambda: next(model.buffers()).tolist(),
            lambda: copy.deepcopy(model).state_dict(),
            lambda: saved(model),
        ]:
            optimizer.zero_grad()
            (model(x) - x[:, :2]).square().mean().backward()
            optimizer.step()
            found.append(read())
        return found

    expected = train(copy.deepcopy(module))
    with hushsum.Session() as session:
        torch.testing.assert_close(train(session.module(module, x)), expected)
    assert type(layer.weight) is nn.Parameter and type(module[1].running_mean) is torch.Tensor


def test_autocast_leaves_the_module_as_it_is(layer):
    x = torch.randn(4, 3).bfloat16()
    expected = layer(x.float())
    with torch.autocast("cpu"):
        torch.testing.assert_close(hushsum.Session().module(layer, x)(x), expected)


def test_a_changed_attribute_takes_effect_and_a_new_layer_is_refused(layer):
    module, x = nn.Sequential(layer, nn.LeakyReLU(0.1)), torch.randn(8, 3)
    shared = hushsum.Session().module(module, x)
    module[1].negative_slope = 0.5
    torch.testing.assert_close(shared(x), module(x))
    module[0] = nn.Linear(3, 2)
    with pytest.raises(hushsum.OptionsError, match="only an optimizer"):
        shared(x)


def test_code_that_depends_on_a_size_is_exported_again():
    class Picky(nn.Module):
        def forward(self, x):
            return x * 2 if len(x) > 4 else x * 3

    shared = hushsum.Session().module(Picky(), torch.ones(6))
    assert [shared(torch.ones(size))[0].item() for size in (6, 2, 9, 1)] == [2, 3, 2, 3]


def test_a_module_that_no_optimizer_has_is_warned_of(layer):
    x = torch.randn(4, 3, requires_grad=True)
    shared, optimizer = hushsum.Session().module(layer, x), optim.SGD([x], 0.1)
    shared(x).sum().backward()
    optimizer.step()
    with pytest.warns(hushsum.HushsumWarning, match="no optimizer has"):
        shared(x).sum().backward()


def test_local_parties_go_on_from_their_checkpoints(layer, tmp_path):
    x, plain, start = torch.randn(4, 3), copy.deepcopy(layer), copy.deepcopy(layer)

    def train(module, steps):
        optimizer = optim.Adam(module.parameters(), 0.1)
        for _ in range(steps):
            optimizer.zero_grad()
            module(x).square().sum().backward()
            optimizer.step()

    train(plain, 4)
    with hushsum.Session(checkpoints=tmp_path) as session:
        train(session.module(layer, x), 2)
    with hushsum.Session(checkpoints=tmp_path) as session:
        with pytest.warns(hushsum.HushsumWarning, match="after step 2"):
            shared = session.module(start, x)
        train(shared, 2)
        assert shared.steps == 4
    torch.testing.assert_close(start.state_dict(), plain.state_dict())
    for options, match in [({"bound": 100}, "another bound"), ({"parties": 3}, "none in common")]:
        with pytest.raises(hushsum.Error, match=match):
            hushsum.Session(checkpoints=tmp_path, **options).module(layer, x)
    with pytest.raises(hushsum.RefusedError, match='another network, in which "bias" differs'):
        hushsum.Session(checkpoints=tmp_path).module(nn.Linear(3, 5), x)
