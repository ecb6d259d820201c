import numpy as np
import pytest

from fastppr.training import accuracy, bootstrap, f1, paired_t_test


def test_f1_is_the_harmonic_mean_of_macro_precision_and_recall():
    labels, predicted = np.array([0, 0, 0, 1, 1, 3]), np.array([0, 0, 1, 1, 1, 1])
    precision, recall = (1 + 1 / 2 + 0) / 3, (2 / 3 + 1 + 0) / 3
    assert f1(predicted, labels) == pytest.approx(2 * precision * recall / (precision + recall))
    assert accuracy(predicted, labels) == pytest.approx(4 / 6)
    assert f1(labels, labels) == 1
    assert f1(np.array([1, 0]), np.array([0, 1])) == 0


def test_the_bootstrap_interval_agrees_with_the_normal_one_and_repeats():
    values = np.random.default_rng(1).normal(0.85, 0.01, 400)
    estimate = bootstrap(values)
    assert estimate.low < estimate.mean == values.mean() < estimate.high
    assert estimate.margin == pytest.approx(1.96 * values.std() / 20, rel=0.15)
    assert bootstrap(values) == estimate


def test_the_t_test_pairs_runs():
    # Differences 1 and 3 give t = 2 on one degree of freedom, which is Cauchy-distributed.
    assert paired_t_test([11, 103], [10, 100]) == pytest.approx(1 - 2 * np.arctan(2) / np.pi)
    assert paired_t_test([0.5, 0.7], [0.5, 0.7]) == 1
    assert paired_t_test([0.5], [0.6]) is None
    with pytest.raises(ValueError, match="equally many"):
        paired_t_test([0.5, 0.6], [0.5])
