import numpy as np
import pytest

from fastppr.training import accuracy, bootstrap, f1, mean_interval, paired_t_test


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


@pytest.mark.parametrize("runs", [1, 2, 3, 5, 20, 99])
def test_an_interval_covers_the_true_mean_95_times_in_100(runs):
    estimates = map(mean_interval, np.random.default_rng(runs).normal(size=(3000, runs)))
    covered = np.mean([low <= 0 <= high for _, low, high in estimates])
    assert covered == (1 if runs == 1 else pytest.approx(0.95, abs=0.012))


def test_the_bootstrap_covers_from_the_first_count_that_uses_it():
    estimates = list(map(mean_interval, np.random.default_rng(0).normal(size=(2000, 100))))
    assert np.mean([low <= 0 <= high for _, low, high in estimates]) == pytest.approx(
        0.95, abs=0.015
    )
    mean, low, high = estimates[0]
    assert mean - low != pytest.approx(high - mean)  # Student's interval is symmetric.


def test_the_t_test_pairs_runs():
    # Differences 1 and 3 give t = 2 on one degree of freedom, which is Cauchy-distributed.
    assert paired_t_test([11, 103], [10, 100]) == pytest.approx(1 - 2 * np.arctan(2) / np.pi)
    assert paired_t_test([0.5, 0.7], [0.5, 0.7]) == 1
    assert paired_t_test([0.5], [0.6]) is None
    with pytest.raises(ValueError, match="equally many"):
        paired_t_test([0.5, 0.6], [0.5])
