"""What a repeated call on a GPU asks of torch. On small graphs, that is most of its time."""

import sys
from collections import Counter

import pytest
import torch
from support import random_edges

import fastppr
from fastppr._core import halves

N = 60
ABOUT_STREAMS = ("Stream", "current_stream", "device", "is_current_stream_capturing")
HANDLES = ("_cuda_getCurrentRawStream", "_cuda_getDevice")


@pytest.fixture
def questions(machine, monkeypatch):
    """Counts fastppr's calls into the part of torch that knows streams and devices."""
    counts = Counter()

    def counting(name, real):
        def call(*args, **kwargs):
            counts[name] += sys._getframe(1).f_globals["__name__"].startswith("fastppr")
            return real(*args, **kwargs)

        return call

    for module, names in ((torch.cuda, ABOUT_STREAMS), (torch._C, HANDLES)):
        for name in names:
            monkeypatch.setattr(module, name, counting(name, getattr(module, name)))
    return counts


def repeated(call, machine, questions=None, dtype=torch.float32, nodes=N):
    """Leaves the counts of the second of two calls, each with its backward pass."""
    h = torch.randn(nodes, 4, device="cuda", dtype=dtype, requires_grad=True)
    for _ in range(2):
        machine.reset_counts()
        if questions is not None:
            questions.clear()
        torch.autograd.grad(call(h), h, h.detach())


@pytest.mark.parametrize("through", ["the function", "a cached layer"])
@pytest.mark.parametrize("on_default_stream", [True, False])
def test_a_call_makes_no_stream_or_device_object(machine, questions, through, on_default_stream):
    with torch.cuda.stream(
        torch.cuda.default_stream() if on_default_stream else torch.cuda.Stream()
    ):
        edges, layer = random_edges(N, 200, "cuda"), fastppr.nn.APPNP(10, 0.1, cached=True)
        graph = fastppr.Graph(edges, N)
        calls = {"the function": lambda h: fastppr.appnp(h, graph)}
        repeated(calls.get(through, lambda h: layer(h, edges)), machine, questions)
    assert machine.launches == ["chain", "chain"]
    assert questions == Counter(
        _cuda_getCurrentRawStream=4,
        _cuda_getDevice=2,
        is_current_stream_capturing=0 if on_default_stream else 2,
    )


def test_a_call_switches_to_the_device_of_its_input_and_back(machine, questions):
    graph = fastppr.Graph(random_edges(N, 200, "cuda"), N)
    with torch.cuda.device(1):
        repeated(lambda h: fastppr.appnp(h, graph), machine, questions)
        assert machine.current_device == 1 and questions["device"] == 2


@pytest.mark.parametrize("weighted", [False, True])
def test_an_uncached_layer_waits_only_for_a_comparison_behind_which_its_steps_are_queued(
    machine, weighted
):
    edges, layer = random_edges(N, 200, "cuda"), fastppr.nn.APPNP(10, 0.1)
    weight = torch.rand(200, device="cuda") if weighted else None
    h, timeline = torch.randn(N, 4, device="cuda"), machine.timeline
    layer(h, edges, weight)
    machine.reset_counts()
    layer(h, edges, weight)
    assert machine.launches == ["compare"] * (1 + weighted) + ["chain"] and len(machine.waits) == 1
    assert timeline.finished[timeline.stream] == timeline.stream.clock[timeline.stream] - 1
    assert timeline.queued_at_last_wait == timeline.stream.clock


def test_an_uncached_layer_adds_one_stream_for_the_event_of_its_comparison(machine, questions):
    edges, layer = random_edges(N, 200, "cuda"), fastppr.nn.APPNP(10, 0.1)
    repeated(lambda h: layer(h, edges), machine, questions)
    assert machine.launches == ["compare", "chain", "chain"]
    assert questions == Counter(
        _cuda_getCurrentRawStream=6,
        _cuda_getDevice=3,
        current_stream=1,
        is_current_stream_capturing=1,
    )


@pytest.mark.parametrize("nodes", [N, halves.FEWEST_NODES])
@pytest.mark.parametrize("dropout", [0.0, 0.5])
def test_bfloat16_launches_no_more_than_float32(machine, nodes, dropout):
    graph = fastppr.Graph(random_edges(nodes, 2 * nodes, "cuda", symmetric=True), nodes)
    launches = []
    for dtype in (torch.float32, torch.bfloat16):
        repeated(lambda h: fastppr.appnp(h, graph, 2, 0.1, dropout), machine, None, dtype, nodes)
        launches.append(list(machine.launches))
    assert launches[0] == launches[1]
