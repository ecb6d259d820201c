"""The loop against a textbook one, its stopping rules, and whole runs."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

from fastppr import SparseFeatures, data, models, training
from fastppr.settings import MODELS, Settings, settings_for
from fastppr.training import loop
from fastppr.training.epoch import Epoch
from fastppr.training.pseudo_labels import enlarge
from fastppr.training.stopping import EarlyStopping

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_cuda)]
CAPTURED = ["appnp", "mlp", "gcn", "gat", "ngcn", "jk"]
READING_BACK = {"tolist", "numpy", "cpu"} | {
    f"aten::{name}"
    for name in ("_local_scalar_dense", "nonzero", "_unique2", "masked_select", "equal", "bincount")
}
TRAIN, STOPPING = torch.arange(20), torch.arange(20, 60)


def watched(settings):
    return None if settings.stopping == "none" else STOPPING


def observe(rule, scores):
    """The epoch kept, and the epoch after which the rule stops."""
    for epoch, (accuracy, loss) in enumerate(scores):
        if rule.observe(accuracy, loss):
            kept = epoch
        if rule.exhausted:
            return kept, epoch
    return kept, None


@pytest.mark.parametrize(
    "scores, expected",
    [
        ([(0.5, 1.0), (0.4, 1.1), (0.4, 1.1), (0.9, 0.1)], (0, 2)),
        ([(0.5, 1.0), (0.4, 1.1), (0.5, 1.2), (0.4, 1.1), (0.4, 1.1)], (0, 4)),
        ([(0.5, 1.0), (0.4, 1.1), (0.4, 1.0), (0.4, 1.1), (0.4, 1.1)], (0, 4)),
        ([(0.5, 1.0), (0.6, 1.3), (0.6, 1.2), (0.6, 1.25), (0.5, 0.1)], (2, None)),
    ],
    ids=["no progress", "accuracy matched", "loss matched", "accuracy first, then loss"],
)
def test_the_papers_stopping_rule(scores, expected):
    assert observe(EarlyStopping(2), scores) == expected


def test_stopping_on_the_loss_ignores_accuracy():
    scores = [(0.5, 1.0), (0.1, 0.9), (0.8, 1.0), (0.9, 1.0), (0.9, 0.1)]
    assert observe(EarlyStopping(2, watch_accuracy=False), scores) == (1, 3)


def test_a_loss_must_fall_by_the_margin_and_patience_counts_the_skipped_epochs():
    scores = [(0, 1.0), (0, 0.95), (0, 0.89), (0, 0.85), (0, 0.84), (0, 0.1)]
    assert observe(EarlyStopping(8, watch_accuracy=False, every=4, margin=0.1), scores) == (4, 4)


def test_an_accuracy_under_the_floor_stops_training_from_its_epoch_on():
    scores = [(0.1, 4.0), (0.2, 3.0), (0.5, 2.0), (0.4, 1.0), (0.9, 0.1)]
    assert observe(EarlyStopping(9, floor=(3, 0.5)), scores) == (2, 3)


@pytest.fixture
def toy():
    """A model with buffers and dropout, its input, and labels that it overfits."""
    torch.manual_seed(0)
    layers = nn.Linear(6, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.2), nn.Linear(16, 3)
    x = torch.randn(60, 6, dtype=torch.float64)
    return nn.Sequential(*layers).double(), x, (x[:, :3] + torch.randn(60, 3)).argmax(1)


def textbook(model, x, labels, settings):
    """Each epoch's accuracy, negated loss and weights, with the L2 term written in the loss."""
    matrices = [model[0].weight] + [model[-1].weight] * (settings.decay == "all")
    optimizer = torch.optim.Adam(model.parameters(), settings.learning_rate)

    def loss(logits, nodes):
        penalty = settings.weight_decay / 2 * sum((w**2).sum() for w in matrices)
        return F.cross_entropy(logits[nodes], labels[nodes]) + penalty

    for _ in range(settings.max_epochs):
        optimizer.zero_grad()
        loss(model.train()(x), TRAIN).backward()
        optimizer.step()
        logits = model.eval()(x)
        accuracy = (logits.argmax(1) == labels)[STOPPING].double().mean().item()
        yield accuracy, -loss(logits, STOPPING).item(), copy.deepcopy(model.state_dict())


@pytest.mark.parametrize("stopping", ["paper", "loss", "none"])
@pytest.mark.parametrize("decay", ["first", "all"])
def test_fit_equals_a_textbook_loop(toy, stopping, decay):
    model, x, labels = toy
    settings = Settings(
        learning_rate=0.05, weight_decay=0.1, decay=decay, stopping=stopping, max_epochs=40
    )
    torch.manual_seed(1)
    history = list(textbook(copy.deepcopy(model), x, labels, settings))
    rank = {"paper": lambda i: history[i][:2], "loss": lambda i: history[i][1], "none": int}
    best = max(range(40), key=rank[stopping])

    torch.manual_seed(1)
    result = training.fit(model, (x,), labels, TRAIN, watched(settings), settings)
    assert (result.epochs, result.best_epoch) == (40, best + 1)
    assert_close(model.state_dict(), history[best][2], rtol=1e-5, atol=1e-5)
    assert not model.training


@pytest.mark.parametrize("block", [1, 4])
def test_fit_judges_and_keeps_the_running_mean_of_a_textbook_loop(toy, block, monkeypatch):
    model, x, labels = toy
    monkeypatch.setattr(loop, "block_length", lambda *_: block)
    settings = Settings(learning_rate=0.02, weight_decay=0.1, stopping="loss", max_epochs=60)
    rule = EarlyStopping(60, watch_accuracy=False, every=3, penalised=False)
    mean, judge, history = {}, copy.deepcopy(model).eval(), []
    torch.manual_seed(1)
    for epoch, (*_, state) in enumerate(textbook(copy.deepcopy(model), x, labels, settings), 1):
        share = max(4 / (epoch + 3), 0.1)
        for name, _ in model.named_parameters():
            mean[name] = (1 - share) * mean.get(name, 0) + share * state[name]
        judge.load_state_dict(state | mean)
        loss = F.cross_entropy(judge(x)[STOPPING], labels[STOPPING]).item()
        history.append((loss, epoch, state | mean))
    _, best_epoch, expected = min(history[2::3])

    for trained in (copy.deepcopy(model), model):  # One rule serves any number of calls.
        torch.manual_seed(1)
        arguments = trained, (x,), labels, TRAIN, STOPPING, settings
        assert training.fit(*arguments, average=True, rule=rule).best_epoch == best_epoch < 60
        assert_close(trained.state_dict(), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("stopping", ["paper", "none"])
@pytest.mark.parametrize("deadline, epochs", [(-1, 1), (4.5, 5)])
def test_the_epoch_that_passes_the_deadline_is_the_last(
    toy, stopping, deadline, epochs, monkeypatch
):
    (model, x, labels), ticks = toy, []
    monkeypatch.setattr(loop.time, "monotonic", lambda: len(ticks))
    settings, capped = Settings(stopping=stopping, max_epochs=50), copy.deepcopy(model)
    given = (x,), labels, TRAIN, watched(settings)
    torch.manual_seed(1)
    result = training.fit(model, *given, settings, lambda: ticks.append(1), deadline=deadline)
    torch.manual_seed(1)
    training.fit(capped, *given, replace(settings, max_epochs=epochs))
    assert result.epochs == epochs
    assert_close(model.state_dict(), capped.state_dict(), rtol=0, atol=0)


def test_a_rule_is_refused_where_it_would_be_ignored_or_never_judge(toy):
    model, x, labels = toy
    with pytest.raises(ValueError, match="a rule was given"):
        training.fit(
            model, (x,), labels, TRAIN, None, Settings(stopping="none"), rule=EarlyStopping(1)
        )
    with pytest.raises(ValueError, match="must be positive, got 1 and 0"):
        EarlyStopping(1, every=0)


@pytest.mark.parametrize("stopping, max_epochs", [("paper", 500), ("loss", 500), ("none", 10)])
def test_blocks_of_epochs_decide_as_single_epochs_do(toy, stopping, max_epochs, monkeypatch):
    model, x, labels = toy
    settings = Settings(learning_rate=0.05, stopping=stopping, max_epochs=max_epochs, patience=5)
    outcomes = []
    for block in (1, 4, 16):
        monkeypatch.setattr(loop, "block_length", lambda *_, block=block: block)
        trained = copy.deepcopy(model)
        torch.manual_seed(1)
        result = training.fit(trained, (x,), labels, TRAIN, watched(settings), settings)
        outcomes.append((result.epochs, result.best_epoch, trained.state_dict()))
    assert outcomes[0][0] < 500
    for outcome in outcomes[1:]:
        assert_close(outcome, outcomes[0], rtol=0, atol=0)


def test_masks_work_and_frozen_or_unused_parameters_stay(toy):
    model, x, labels = toy
    model[0].requires_grad_(False)
    model.unused = nn.Parameter(torch.ones(2, 2))
    before = copy.deepcopy(model)
    mask = np.arange(60) < 20
    training.fit(model, (x,), labels.numpy(), mask, ~mask, Settings(max_epochs=3, decay="all"))
    assert torch.equal(model[0].weight, before[0].weight)
    assert torch.equal(model.unused, before.unused)
    assert not torch.equal(model[-1].weight, before[-1].weight)


@pytest.mark.parametrize(
    "train, stopping, message",
    [
        ([], STOPPING, "no train nodes"),
        (TRAIN, None, "no stopping nodes"),
        ([0, 60], STOPPING, "node id 60, which is out of range"),
        ([0, -1], STOPPING, "negative node id -1"),
        ([0.5], STOPPING, "list of node ids"),
        ([True, False], STOPPING, "a mask of 60 nodes"),
        ((np.arange(60) < 20).astype(np.uint8), STOPPING, "train is ambiguous"),
        (TRAIN, (torch.arange(60) >= 20).long(), "stopping is ambiguous"),
        (TRAIN, [21, 5], "node 5, which has no label"),
    ],
)
def test_bad_node_sets_are_refused(toy, train, stopping, message):
    model, x, labels = toy
    labels[5] = -1
    with pytest.raises(ValueError, match=message):
        training.fit(model, (x,), labels, train, stopping)


def test_stopping_nodes_are_refused_where_they_would_be_ignored(toy):
    model, x, labels = toy
    with pytest.raises(ValueError, match="stopping nodes were given"):
        training.fit(model, (x,), labels, TRAIN, STOPPING, Settings(stopping="none"))


def test_logits_must_have_a_row_for_each_label(toy):
    model, x, labels = toy
    with pytest.raises(ValueError, match=r"logits \[60, classes\]"):
        training.fit(model, (x.repeat(2, 1),), labels, TRAIN, STOPPING)


def test_divergence_is_an_error_not_a_result(toy):
    model, x, labels = toy
    with pytest.raises(ValueError, match="the loss is nan at epoch 1"):
        training.fit(model, (x * torch.inf,), labels, TRAIN, STOPPING)


@pytest.fixture(scope="module")
def demo():
    return data.load("demo")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", MODELS)
def test_every_model_learns_and_the_graph_helps(demo, name, device):
    problem, split = training.Problem(demo, device), data.paper_split(demo)
    settings = settings_for(name, max_epochs=60, weight_decay=5e-4)  # more decay needs more epochs
    run = training.train_and_test(problem, settings, split)
    assert 0.3 < run.accuracy < 0.55 if name == "mlp" else run.accuracy > 0.6


@pytest.mark.parametrize("device", DEVICES)
def test_a_run_depends_on_its_seed_and_not_on_the_test_labels(demo, device):
    problem, split = training.Problem(demo, device), data.paper_split(demo)
    hidden = demo.labels.copy()
    hidden[split.test] = -1

    def weights(seed, labels):
        model, _ = training.train(problem, Settings(max_epochs=10), split, seed, labels=labels)
        return next(model.parameters())

    assert torch.equal(weights(0, None), weights(0, hidden))
    assert not torch.equal(weights(0, None), weights(1, None))


def test_features_go_to_the_kernel_that_suits_their_density(demo):
    sparse, _ = training.model_inputs(replace(demo, features=demo.features.toarray()))
    dense, _ = training.model_inputs(replace(demo, features=np.ones((demo.num_nodes, 3))))
    third = np.eye(3)[demo.labels % 3]
    assert isinstance(training.model_inputs(replace(demo, features=third))[0], SparseFeatures)
    assert isinstance(sparse, SparseFeatures)
    assert type(dense) is torch.Tensor and dense.dtype == torch.float32


def test_class_ids_that_are_not_counts_are_refused(demo):
    with pytest.raises(ValueError, match="class ids must count from 0"):
        training.Problem(replace(demo, labels=demo.labels * 10**9))


def operations_of_an_epoch(model, demo, monkeypatch):
    """The operations of two epochs. The profiler, unlike a dispatch mode, changes no route."""
    split = data.paper_split(demo)
    nodes = map(torch.as_tensor, (demo.labels, split.train, split.stopping))
    features, graph = training.model_inputs(demo)
    epoch = Epoch(model, (features, graph.reorder()), *nodes, Settings(), EarlyStopping(1))
    epoch()  # As before a capture, the first epoch prepares what the others reuse.
    monkeypatch.setattr("fastppr._core.device.capturing", lambda x: True)

    def recorded(name, method):
        def call(*args, **kwargs):
            with torch.profiler.record_function(name):
                return method(*args, **kwargs)

        return call

    for name in ("tolist", "numpy", "cpu"):  # On the CPU these reach no operator.
        monkeypatch.setattr(torch.Tensor, name, recorded(name, getattr(torch.Tensor, name)))

    def inside_fused_adam(event):  # Only its CPU kernel reads the step count.
        return event and (event.name == "aten::_fused_adam_" or inside_fused_adam(event.cpu_parent))

    def operations():
        with torch.profiler.profile(acc_events=True) as profile:
            epoch()
        return [e.name for e in profile.events() if not inside_fused_adam(e.cpu_parent)]

    return operations(), operations()


@pytest.mark.parametrize("name", CAPTURED)
def test_capturable_epochs_repeat_their_operations_and_read_nothing_back(demo, name, monkeypatch):
    model = models.build(settings_for(name), demo.num_features, demo.num_classes)
    first, second = operations_of_an_epoch(model, demo, monkeypatch)
    assert model.capturable and first == second
    assert not READING_BACK & set(first)
    assert not [name for name in first if name.startswith("fastppr::")], "not the eager route"


@pytest.mark.parametrize(
    "read", [lambda z: bool(z.sum()), lambda z: z[z > 0], lambda z: z.tolist(), torch.unique]
)
def test_a_model_that_reads_back_is_noticed(demo, read, monkeypatch):
    model = models.build(Settings(), demo.num_features, demo.num_classes)
    model.register_forward_hook(lambda module, inputs, logits: (read(logits), logits)[1])
    assert READING_BACK & set(operations_of_an_epoch(model, demo, monkeypatch)[0])


@needs_cuda
@pytest.mark.parametrize("name", CAPTURED)
def test_captured_epochs_equal_eager_ones(demo, name):
    settings = settings_for(name, dropout=0.0, max_epochs=20, stopping="none")
    settings = replace(settings, edge_dropout=0.0)
    inputs, split = training.model_inputs(demo, "cuda"), data.paper_split(demo)
    captured = models.build(settings, demo.num_features, demo.num_classes).cuda()
    eager = copy.deepcopy(captured)
    eager.capturable = False
    for model in (captured, eager):
        training.fit(model, inputs, demo.labels, split.train, settings=settings)
    logits = [training.predict(model, inputs) for model in (captured, eager)]
    assert_close(*logits, rtol=1e-2, atol=1e-3)


def test_a_split_of_masks_is_enlarged_and_tested_like_one_of_ids(demo):
    problem, settings = training.Problem(demo), Settings(max_epochs=2)
    ids = data.Split(*map(np.sort, data.paper_split(demo)))
    masks = data.Split(*(np.isin(np.arange(demo.num_nodes), nodes) for nodes in ids))
    assert_close(*(enlarge(problem, settings, split, "co-training") for split in (ids, masks)))
    first, second = (training.train_and_test(problem, settings, split) for split in (ids, masks))
    assert first.accuracy == second.accuracy
    with pytest.raises(ValueError, match="test is ambiguous"):
        training.evaluate(problem, first.model, first.fit, masks.test.astype(np.uint8))
    with pytest.raises(ValueError, match="nodes is ambiguous"):
        demo.subgraph(masks.test.astype(np.int64))
