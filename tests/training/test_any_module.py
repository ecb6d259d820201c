"""`fit` against a plain loop with torch's Adam, on modules whose tensors are unusual."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

from fastppr import training
from fastppr.settings import Settings

NODES, CLASSES = 40, 3
LABELS, TRAIN, STOPPING = torch.arange(NODES) % CLASSES, torch.arange(25), torch.arange(15, 40)
SETTINGS = Settings(learning_rate=0.3, weight_decay=0.05, stopping="loss", max_epochs=12)


class Table(nn.Module):
    """The logits are the parameter, which is a view of `memory`."""

    def __init__(self, view=lambda memory: memory[:, :CLASSES].clone()):
        super().__init__()
        self.memory = torch.randn(NODES, 2 * CLASSES)
        self.weight = nn.Parameter(view(self.memory))

    def forward(self):
        return self.weight.abs() if self.weight.is_complex() else self.weight.to_dense()


class Shared(Table):
    """One parameter has two names, and another overlaps it in memory."""

    def __init__(self):
        super().__init__()
        self.again, self.part = self.weight, nn.Parameter(self.weight.detach()[0])

    def forward(self):
        return self.weight + self.again.flip(0) + self.part


class Replacing(Table):
    """It replaces its parameter's memory and grows a buffer, and has buffers of odd layouts."""

    def __init__(self):
        super().__init__()
        self.register_buffer("history", torch.zeros(0))
        self.register_buffer("expanded", torch.ones(1).expand(NODES, CLASSES))
        self.register_buffer("mixing", torch.eye(NODES).to_sparse())

    def forward(self):
        if self.training:
            self.weight.data = self.weight.data.clamp(-1, 1)
            self.history = torch.cat([self.history, self.weight.detach().sum()[None]])
        return self.mixing @ self.weight * self.expanded


class CachingByVersion(Table):
    version = None

    def forward(self):
        if self.training:
            return self.weight
        if self.version != self.weight._version:
            self.version, self.cached = self.weight._version, self.weight.detach().clone()
        return self.cached


class Lazy(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.LazyLinear(CLASSES)

    def forward(self):
        return self.linear(torch.eye(NODES))


class TwoDevices(Table):
    def __init__(self):
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(CLASSES, device="cuda"))

    def forward(self):
        return self.weight.cuda() + self.bias


class SparseGradient(Table):
    def forward(self):
        return F.embedding(torch.arange(NODES), self.weight, sparse=True)


def plain_loop(model):
    """The weights of the epoch with the lowest stopping loss, and that epoch's number."""
    first, *others = model.parameters()
    groups = [{"params": [first], "weight_decay": SETTINGS.weight_decay}, {"params": others}]
    optimizer, history = torch.optim.Adam(groups, SETTINGS.learning_rate), []

    def loss(nodes):
        return F.cross_entropy(model().cpu().float()[nodes], LABELS[nodes])

    for epoch in range(1, SETTINGS.max_epochs + 1):
        model.train().zero_grad()
        loss(TRAIN).backward()
        optimizer.step()
        model.eval()
        score = loss(STOPPING) + SETTINGS.weight_decay / 2 * first.abs().float().square().sum()
        history.append((score.item(), epoch, copy.deepcopy(model.state_dict())))
    return min(history)[1:]


needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
TRAINABLE = {
    "sliced": lambda: Table(lambda memory: memory[:, :CLASSES]),
    "strided": lambda: Table(lambda memory: memory[:, ::2]),
    "transposed": lambda: Table(lambda memory: memory[:, :CLASSES].T.contiguous().T),
    "complex": lambda: Table(lambda memory: torch.complex(*memory.split(CLASSES, dim=1))),
    "bfloat16": lambda: Table().bfloat16(),
    "float16": lambda: Table(lambda memory: 100 * memory[:, :CLASSES].sign().half()),
    "shared": Shared,
    "replacing": Replacing,
    "lazy": Lazy,
}


@pytest.mark.parametrize(
    "build",
    [*TRAINABLE.values(), pytest.param(TwoDevices, marks=needs_cuda)],
    ids=[*TRAINABLE, "two devices"],
)
def test_fit_ends_with_the_weights_of_a_plain_loop(build):
    torch.manual_seed(0)
    best_epoch, expected = plain_loop(build())
    torch.manual_seed(0)
    model = build()
    assert training.fit(model, (), LABELS, TRAIN, STOPPING, SETTINGS).best_epoch == best_epoch
    assert_close(model.state_dict(), expected)


def test_a_cache_that_watches_versions_sees_every_update():
    model, fresh = CachingByVersion(), []

    def on_epoch():
        fresh.append(torch.equal(model.cached, model.weight))

    training.fit(model, (), LABELS, TRAIN, STOPPING, SETTINGS, on_epoch)
    assert fresh == [True] * SETTINGS.max_epochs


def test_a_slice_is_trained_in_place_and_the_memory_around_it_stays():
    model = TRAINABLE["sliced"]()
    around = model.memory[:, CLASSES:].clone()
    training.fit(model, (), LABELS, TRAIN, STOPPING, SETTINGS)
    assert torch.equal(model.memory, torch.cat([model.weight, around], dim=1))


@pytest.mark.parametrize(
    "build, message",
    [
        (SparseGradient, "does not support sparse gradients"),
        (lambda: Table(lambda memory: memory[:, :CLASSES].to_sparse()), "sparse gradients"),
        (lambda: Table(lambda memory: memory[:1, :CLASSES].expand(NODES, -1)), "single memory"),
    ],
    ids=["sparse gradient", "sparse parameter", "expanded parameter"],
)
def test_fit_raises_where_adam_does(build, message):
    with pytest.raises(RuntimeError, match=message):
        plain_loop(build())
    with pytest.raises(RuntimeError, match=message):
        training.fit(build(), (), LABELS, TRAIN, STOPPING, SETTINGS)


def test_an_average_follows_a_buffer_that_the_module_replaces():
    model, settings = Replacing(), Settings(stopping="none", max_epochs=5)
    training.fit(model, (), LABELS, TRAIN, settings=settings, average=True)
    assert len(model.history) == 5
