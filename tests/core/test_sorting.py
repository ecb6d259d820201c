"""The builder that a GPU uses, on CPU tensors, against the native one."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import awkward_edges, random_edges

from fastppr._core import sorting
from fastppr._core.layout import Layout
from fastppr._core.structure import Structure
from fastppr._core.topology import SELF_LOOPS


@pytest.fixture(autouse=True)
def several_parts(monkeypatch):
    monkeypatch.setattr(sorting, "EDGES_AT_ONCE", 5000)


def assert_same_layouts(edges, nodes, self_loops, sequence=None):
    topology = Structure(edges, nodes, self_loops).topology
    counts = sorting.survey(edges, max(topology.rows, topology.columns), self_loops).counts
    for transposed in (False, True):
        native = Layout(topology, transposed, sequence)
        assert native.matrix_with_ids is not None
        lengths = sorting.row_lengths(counts, topology, transposed)
        arrays = Layout(topology, transposed, sequence, lengths).arrays
        assert [x.tolist() for x in arrays] == [x.tolist() for x in native.arrays]


@pytest.mark.parametrize("self_loops", SELF_LOOPS)
def test_hubs_windows_and_a_local_order(self_loops):
    assert_same_layouts(*awkward_edges(), self_loops)
    sequence = np.random.default_rng(0).permutation(9000).astype(np.int32)
    assert_same_layouts(random_edges(9000, 20_000), 9000, self_loops, sequence)


@pytest.mark.parametrize("shape", [(40, 7), (7, 40)])
def test_rectangular_matrices(shape):
    edges = torch.stack([torch.randint(size, (3000,)) for size in reversed(shape)])
    assert_same_layouts(edges, shape, "none")


pairs = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=12)


@given(pairs, st.sampled_from(SELF_LOOPS), st.sampled_from([torch.int64, torch.int32, torch.uint8]))
def test_small_graphs_full_of_loops_and_duplicates(pairs, self_loops, dtype):
    assert_same_layouts(torch.tensor(pairs, dtype=dtype).T, 6, self_loops)


def test_symmetry_is_judged_as_on_the_host():
    edges, weight = random_edges(3000, 4000, symmetric=True), torch.rand(4000).repeat(2)
    cycle = torch.tensor([[0, 1, 2], [1, 2, 0]])
    graphs = [
        edges,
        edges[:, 1:],
        torch.cat([edges, edges[:, :1]], 1),
        torch.cat([edges, cycle], 1),
    ]
    verdicts = []
    for graph, weights in itertools.product(graphs, (None, weight, weight.sort()[0])):
        if weights is None or len(weights) == graph.shape[1]:
            forwards, backwards = sorting.hashes(graph, weights).tolist()
            verdicts.append(forwards == backwards)
            assert verdicts[-1] == Structure(graph, 3000, "none").symmetric_with(weights)
    assert verdicts == [True, True, False, False, False, False]
