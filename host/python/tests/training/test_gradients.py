"""Each operator's outputs and gradients on shares, against PyTorch's in float64."""

import copy

import hushsum
import pytest
import torch
from torch import nn
from torch.nn import functional
from transformers import BertConfig, BertForSequenceClassification


class Of(nn.Module):
    """A function of the inputs, and of any `parts`."""

    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, *inputs):
        return self.function(*self.parts, *inputs)


def each(*parts):
    """Side by side, since an export takes longer than its run."""
    return Of(lambda *given: [part(given[-1]) for part in given[:-1]], *parts)


def error(found, expected):
    return ((found.double() - expected).norm() / expected.norm().clamp_min(1e-4)).item()


def check(module, *inputs, parties=2):
    for parameter in module.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    plain = copy.deepcopy(module).double()
    ours, theirs = (
        [x.to(dtype, copy=True).requires_grad_() if x.is_floating_point() else x for x in inputs]
        for dtype in (torch.float32, torch.float64)
    )
    with hushsum.Session(parties=parties) as session:
        shared = session.module(module, *ours)
        found, expected = (
            y if isinstance(y, list) else [y] for y in (shared(*ours), plain(*theirs))
        )
        # Each output by itself, so that a large gradient cannot hide a wrong one.
        for place, (y, wanted) in enumerate(zip(found, expected, strict=True)):
            assert error(y, wanted) < 2e-6, f"output {place}"
            for x in (*ours, *theirs, *shared.parameters(), *plain.parameters()):
                x.grad = None
            seed = torch.randn_like(y)
            y.backward(seed, retain_graph=True)
            wanted.backward(seed.double(), retain_graph=True)
            gradients = shared.gradients() | {i: x.grad for i, x in enumerate(ours)}
            for name, x in [*plain.named_parameters(), *enumerate(theirs)]:
                if x.grad is None:
                    assert gradients.get(name) is None, f"output {place} does not reach {name}"
                else:
                    assert error(gradients[name], x.grad) < 1e-5, f"output {place} by {name}"
    for name, buffer in plain.named_buffers():
        assert error(module.get_buffer(name), buffer.double()) < 2e-6, name


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_activations():
    kinds = (
        "ReLU ReLU6 LeakyReLU PReLU Hardswish Hardsigmoid Sigmoid Tanh GELU SiLU Softsign ELU SELU"
    )
    parts = [getattr(nn, kind)() for kind in kinds.split()]
    parts += [
        nn.GELU("tanh"),
        nn.Softplus(),
        Of(torch.erf),
        Of(torch.abs),
        Of(lambda x: (x / 4).exp()),
    ]
    parts += [nn.LogSigmoid(), Of(lambda x: x.sigmoid().log()), Of(lambda x: x.clamp(0, 25))]
    x = 4 * torch.randn(3, 40)
    x[0, :3] = torch.tensor([-30, 0, 25])
    check(each(*parts), x)


def test_quotients_and_roots():
    def all_of(x, y):
        positive = y.abs()
        roots = [positive.sqrt(), positive.rsqrt(), positive.log(), positive**-2, x**3]
        return [x / y, x / y[:1], y.reciprocal(), *roots]

    check(Of(all_of), torch.randn(3, 20), torch.randn(3, 20).sign() * 3 ** torch.randn(3, 20))


@pytest.mark.parametrize("parties", [2, 3])
def test_convolutions(parties):
    parts = [
        nn.Conv2d(4, 6, 3, padding=1),
        nn.Conv2d(4, 2, 1),
        nn.Conv2d(4, 6, (3, 2), (2, 3), (2, 0), bias=False),
        nn.Conv2d(4, 6, 3, 2, 3, dilation=(2, 3), groups=2),
        nn.Conv2d(4, 4, 3, padding=4, dilation=2, groups=4),
        nn.Conv2d(4, 3, 1, 2),
        nn.Conv2d(4, 3, 3, padding=1, padding_mode="reflect"),
        nn.ConvTranspose2d(4, 6, 2, 2),
        nn.ConvTranspose2d(4, 2, 3, 2, 1, 1, groups=2),
        nn.Sequential(nn.Flatten(2), nn.Conv1d(4, 3, 5, 2)),
        nn.Sequential(nn.Unflatten(1, (2, 2)), nn.Conv3d(2, 3, 2, padding=1)),
    ]
    check(each(*parts), torch.randn(2, 4, 9, 10), parties=parties)


def test_pools_and_moves():
    parts = [
        nn.MaxPool2d(2),
        nn.MaxPool2d(3, 2, 1),
        nn.MaxPool2d(4),
        nn.AvgPool2d(3, 2, 1),
        nn.AdaptiveAvgPool2d(1),
        nn.PixelShuffle(2),
        *(nn.Upsample(scale_factor=2, mode=mode) for mode in ["nearest", "bilinear", "bicubic"]),
        Of(lambda x: torch.cat([x[:, 1::2].flip(2), x.permute(0, 1, 3, 2) * 2], 1)),
        Of(lambda x: x.sum(1, keepdim=True).expand(-1, 3, -1, -1) - x.mean((0, 1))),
        Of(lambda x: x * x.detach()),
    ]
    # With many ties, whose first gets the gradient.
    check(each(*parts), torch.randint(-2, 3, (2, 4, 8, 8)).float())


@pytest.mark.parametrize("is_training", [True, False])
def test_normalisations(is_training):
    parts = [
        nn.BatchNorm2d(4),
        nn.BatchNorm2d(4, momentum=0.5, affine=False),
        nn.Sequential(nn.Flatten(), nn.BatchNorm1d(120)),
        nn.GroupNorm(2, 4),
        nn.InstanceNorm2d(4, affine=True),
        nn.LayerNorm([5, 6]),
        nn.LayerNorm(6, eps=1e-12),
        nn.RMSNorm(6, eps=1e-6),
    ]
    check(each(*parts).train(is_training), 3 + 2 * torch.randn(6, 4, 5, 6))


def test_softmax_choices_and_products():
    def all_of(x, y):
        softmaxes = [
            x.softmax(-1),
            (20 * x).softmax(1),
            x.log_softmax(-1),
            (9 * x).softmax(1).log(),
        ]
        masked = x.masked_fill((y > 1) & (y < y.amax(-1, keepdim=True)), -torch.inf).softmax(-1)
        choices = [torch.where(x > y, x * y, y), torch.maximum(x, y), x.amax(1), x.clamp(-0.5, 1.0)]
        products = [
            x @ y.mT,
            x @ y[0].mT,
            x[0] @ y.mT,
            x @ y[0, 0],
            x[0, 0] @ y.mT,
            x * y[0, :, :1],
        ]
        return [*softmaxes, masked, *choices, *products]

    check(Of(all_of), torch.randn(2, 5, 9), torch.randn(2, 5, 9))


def test_losses_and_picks_by_secret_labels():
    def all_of(x, labels, picks, weight):
        loss, shares = functional.cross_entropy, (x.detach() / 3).flip(0).softmax(1)
        return [
            loss(x, labels),
            loss(x, labels, weight.detach().abs(), label_smoothing=0.1),
            loss(x, shares, label_smoothing=0.2),
            functional.nll_loss(x[..., 0], picks[:, 0, 0], reduction="none"),
            x.gather(1, picks),
            functional.binary_cross_entropy_with_logits(9 * x, shares, reduction="sum"),
        ]

    labels, picks = torch.tensor([[0, 3], [-100, 2], [1, 1]]), torch.randint(4, (3, 5, 1))
    check(Of(all_of), torch.randn(3, 4, 2), labels, picks, torch.randn(4))
    x = torch.randn(2, 3)
    shared = hushsum.Session().module(nn.CrossEntropyLoss(), x, torch.tensor([0, 2]))
    for label in (3, -1):
        with pytest.raises(hushsum.RefusedError, match="not defined"):
            shared(x, torch.tensor([0, label]))


def test_a_stock_bert_with_its_own_loss():
    sizes = {"hidden_size": 8, "intermediate_size": 8, "max_position_embeddings": 9}
    config = BertConfig(vocab_size=20, num_hidden_layers=1, num_attention_heads=2, **sizes)
    model, tokens = BertForSequenceClassification(config).eval(), torch.randint(20, (2, 5))
    batch = {"attention_mask": (torch.arange(5) < torch.tensor([[3], [5]])).long()}
    batch["labels"], plain = torch.tensor([1, 0]), copy.deepcopy(model)
    shared = hushsum.Session().module(model, tokens, **batch)
    for module in (shared, plain):
        module(tokens, **batch).loss.backward()
    assert shared.config.hidden_size == 8
    expected = {name: x.grad for name, x in plain.named_parameters()}
    torch.testing.assert_close(shared.gradients(), expected, atol=1e-6, rtol=1e-4)


@pytest.mark.parametrize("parties", [2, 4])
def test_a_transformer_block_on_secret_tokens(parties):
    def run(embedding, block, tokens):
        return block(embedding(tokens), src_key_padding_mask=tokens == 0)

    block = nn.TransformerEncoderLayer(16, 2, 32, 0.0, "gelu", batch_first=True)
    tokens = torch.tensor([[3, 49, 3, 7, 0, 0], [1, 2, 48, 3, 17, 9]])
    check(Of(run, nn.Embedding(50, 16, padding_idx=0), block), tokens, parties=parties)


def test_dropout_drops_the_same_values_in_both_passes():
    def attend(x):
        ones = torch.ones_like(x[:, :, :1])
        return functional.scaled_dot_product_attention(ones, ones, x[:, :, :1], dropout_p=0.25)

    x = torch.ones(40, 50, 2, 2, requires_grad=True)
    with hushsum.Session() as session:
        shared = session.module(each(nn.Dropout(0.25), nn.Dropout2d(0.25), Of(attend)), x)
        first, second = shared(x), shared(x)
        for y, other in zip(first, second, strict=True):
            [gradient] = torch.autograd.grad(y.sum(), x, retain_graph=True)
            assert torch.allclose(gradient[:, :, : y.shape[2]], y)
            assert y.round(decimals=4).unique().tolist() == pytest.approx([0, 4 / 3], abs=1e-3)
            assert 0.19 < (y == 0).float().mean() < 0.31 and not torch.equal(y, other)
        assert (first[1] == first[1][..., :1, :1]).all()
        assert all(torch.allclose(y, torch.ones(())) for y in shared.eval()(x)[:2])
