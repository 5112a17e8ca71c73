"""Real Weka reads our ARFF files, and prints the errors that we compute."""

import re

import numpy as np
import pytest

from gputex.experiments import reproduce_ulbpm, ulbpm
from gputex.experiments.ulbpm.stand_ins import stand_in_probabilities, weka_errors
from gputex.experiments.ulbpm.weka import CLASSES, Weka, write_rows
from tests import needs


@pytest.fixture(scope="module")
def weka():
    return Weka(needs.weka_jar())


@pytest.fixture(scope="module")
def problem():
    """Twelve overlapping classes, so that errors are large and names must sort as numbers."""
    rng = np.random.default_rng(0)
    labels = np.arange(360) % 12
    rows = (rng.normal(size=(12, 4))[labels] + rng.normal(0, 0.5, (360, 4))) * [1e-2, 1, 1e3, 1e9]
    return rows[:240], labels[:240], rows[240:], labels[240:]


@pytest.mark.parametrize("name", CLASSES)
def test_weka_prints_our_rate_and_errors(weka, problem, name, tmp_path):
    train, labels, test, truth = problem
    write_rows(tmp_path / "train.arff", train, labels)
    write_rows(tmp_path / "test.arff", test, truth)
    printed = weka.run(CLASSES[name], "-t", tmp_path / "train.arff", "-T", tmp_path / "test.arff")
    on_test = printed.split("Error on test data")[1]
    right, *errors = (
        float(re.search(rf"{line}\s+([\d.]+)", on_test)[1])
        for line in ("Correctly Classified Instances", "Mean absolute error", "mean squared error")
    )
    found = weka.probabilities(name, train, labels, test)
    assert 40 < right < len(test)
    assert (found.argmax(axis=1) == truth).sum() == right
    assert weka_errors(found, truth) == pytest.approx(errors, abs=6e-4)  # it prints 3 decimals


@pytest.mark.parametrize(("name", "least"), [("IBk", 0.98), ("NaiveBayes", 0.95)])
def test_stand_ins_choose_as_weka_does(weka, problem, name, least):
    """Not quite always: Weka widens IBk's ranges with test rows, and rounds NaiveBayes's inputs."""
    ours, theirs = (
        stand_in_probabilities(name, *problem[:3]),
        weka.probabilities(name, *problem[:3]),
    )
    assert np.mean(ours.argmax(axis=1) == theirs.argmax(axis=1)) >= least


def test_the_experiment_runs_weka_and_names_it(weka, monkeypatch, few_samples):
    """Java starts once here; a whole run would start it 256 times."""
    calls = []

    def first_class(self, name, train, labels, test, seed):
        calls.append(name)
        return np.eye(6)[np.zeros(len(test), int)]

    monkeypatch.setattr(Weka, "probabilities", first_class)
    results = reproduce_ulbpm(weka=weka.jar, device="cpu")
    assert set(calls) == set(CLASSES)
    assert f"Weka {weka.version}" in results.facts["Classifiers"]
    rates = results.measurements["table1"]
    cell = {"classifier": "J48", "measure": ulbpm.paper.RATE}
    assert [rates.measured(texture=name, **cell).mean() for name in ("weave", "grain")] == [100, 0]


def test_a_file_that_is_not_weka(weka, tmp_path):
    with pytest.raises(FileNotFoundError, match="no Weka jar"):
        Weka(tmp_path / "weka.jar")
    (tmp_path / "weka.jar").write_text("text")
    with pytest.raises(ValueError, match="could not run"):
        Weka(tmp_path / "weka.jar")


def test_no_java(tmp_path, monkeypatch):
    (tmp_path / "weka.jar").touch()
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="java on the PATH"):
        Weka(tmp_path / "weka.jar")
