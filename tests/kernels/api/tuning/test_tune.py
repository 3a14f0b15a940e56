"""Trials are real. No assertion depends on which of two plans was the faster."""

import json
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest
from captured_programs import bump_and_pick, numbers
from running import normal

import fusion_kernels as fk
from fusion_kernels.api.tuning.search import _outcome
from fusion_kernels.api.tuning.store import Store
from fusion_kernels.api.tuning.trials import Result


def chain(x):
    return np.abs(x * 2 + 1).sum(axis=1)


def sandboxes():
    return [one for one in psutil.Process().children() if "sandbox_process" in one.cmdline()[-1]]


def tuned(plan, candidates, act=lambda news: None, **options):
    """The plan and the news, after so many candidates."""
    cancel, seen = threading.Event(), []

    def follow(news):
        seen.append(news)
        act(news)
        if len(seen) >= candidates:
            cancel.set()

    return fk.tune(plan, 200, progress=follow, cancel=cancel, **options), seen


@pytest.fixture
def plan():
    return fk.Plan(fk.trace(chain, normal(256, 512)))


def test_the_outcome_lives_in_the_plan_and_a_second_run_repeats_no_trial(plan, tmp_path):
    store = tmp_path / "trials.jsonl"
    best, first = tuned(plan, 3, store=store)
    assert [news.tried for news in first] == [1, 2, 3] and best == first[-1].best and not sandboxes()
    assert fk.Plan.from_json(best.to_json(), plan.graph) == best and best.compile().verify().ok
    assert json.loads(store.read_text().splitlines()[0]) == {"format": "fusion-explorer-trials", "version": 1}

    with store.open("a") as file:
        file.write('\n{"key": "cut off')
    started = []
    again, second = tuned(plan, 3, lambda _: started.extend(sandboxes()), store=store)
    assert again == best and not started
    assert [(news.move, news.outcome) for news in second] == [(news.move, news.outcome) for news in first]


@pytest.mark.thorough
def test_it_goes_on_after_a_crash_and_after_a_hang(plan):
    def act(news):
        if news.tried == 1:
            sandboxes()[0].kill()
        if news.tried == 3:
            sandboxes()[0].suspend()

    best, seen = tuned(plan.fuse("*"), 4, act, regroup=False, store=False, timeout_s=10)
    assert [news.outcome for news in seen[1::2]] == ["crashed", "timeout"]
    assert "Killed" in seen[1].detail and seen[2].outcome in (
        "kept",
        "slower",
        "within the noise",
    )
    assert len(best.groups) == 1 and not sandboxes()


def test_a_crash_costs_one_candidate(plan):
    _, seen = tuned(plan.fuse("*"), 3, lambda news: news.tried == 1 and sandboxes()[0].kill(), regroup=False)
    assert [news.outcome == "crashed" for news in seen] == [False, True, False]


def test_a_plan_that_takes_too_long_is_given_up(plan):
    with pytest.raises(fk.DeviceError, match=r"no result after 0\.01 s"):
        fk.tune(plan, timeout_s=0.01)
    assert not sandboxes()


def test_a_wrong_candidate_is_never_kept():
    plan = fk.Plan(bump_and_pick(numbers()[::-1].copy())).assume_independent("*")
    best, seen = tuned(plan, 1)
    assert seen[0].outcome == "wrong" and best == plan
    with pytest.raises(fk.PlanError, match="gives a wrong result"):
        fk.tune(plan.fuse("*"))


@pytest.mark.parametrize(
    ("ratios", "outcome"),
    [
        ([0.9] * 8, "kept"),
        ([0.98] * 8, "within the noise"),
        ([0.5, 0.6, 0.7, 0.8, 0.9, 1.1, 1.2, 1.3], "within the noise"),
        ([1.1] * 8, "slower"),
    ],
)
def test_only_a_steady_gain_counts(ratios, outcome):
    drifting = [1.0, 3.0] * 4
    theirs = tuple(time_s * ratio for time_s, ratio in zip(drifting, ratios, strict=True))
    assert _outcome(Result("ok", "", tuple(drifting)), Result("ok", "", theirs)) == outcome


def test_a_short_budget_gives_the_plan_back(plan):
    assert fk.tune(plan, 1e-3) == plan and not sandboxes()


def test_bad_requests_are_named_and_no_file_is_lost(plan, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(fk.PlanError, match="holds no stored trials"):
        fk.tune(plan, store=notes)
    assert notes.read_text() == "mine"
    for budget_s in (0, float("nan"), "30"):
        with pytest.raises(fk.PlanError, match="budget_s"):
            fk.tune(plan, budget_s)
    with pytest.raises(fk.DeviceError, match=r"distributed\.Client"):
        fk.tune(plan, client="tcp://somewhere")


def test_cancel_is_an_event():
    with pytest.raises(fk.PlanError, match=r"threading\.Event, not bool"):
        fk.tune(fk.trace(chain, normal(4, 4)), cancel=True)


def test_a_store_of_version_1_opens_whole():
    store = Store(Path(__file__).with_name("version_1.jsonl"), "")
    (result,) = store.get("6d6f06d66e591c9d7e681509907bfc68")
    assert (result.status, result.launches, len(result.samples_s)) == ("ok", 3, 7)
