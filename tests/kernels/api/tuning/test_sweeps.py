import csv
import io
import os
import signal
import threading

import numpy as np
import pytest
from distributed import Client, LocalCluster

import fusion_kernels as fk
from fusion_kernels.api.tuning.table import Row


def make_graph(size, dtype):
    return fk.trace(lambda x: np.abs(x * 2 + 1), np.ones(size, dtype))


def test_a_plan_is_carried_to_other_sizes_and_dtypes():
    mine = fk.Plan(make_graph(5, np.float32)).fuse("multiply_1", "add_1")
    plans = {"=mine": mine, "auto": "auto", "other": fk.Plan(fk.trace(np.sin, np.ones(3)))}
    found = fk.sweep(make_graph, np.array([16, 64]), plans=plans, dtypes=[np.float32, "int32"], budget_s=0.01)
    table = found.to_pandas()
    assert len(table) == 12 and not table.duplicated(["plan", "size", "dtype"]).any()
    assert set(zip(table.plan, table.status, table.launches.fillna(0), strict=True)) == {
        ("=mine", "ok", 2),
        ("auto", "ok", 1),
        ("other", "refused", 0),
    }
    first, _, other, *_ = csv.DictReader(io.StringIO(found.to_csv()))
    assert first["plan"] == "'=mine" and float(first["median_s"]) > 0 and "another graph" in other["detail"]
    assert fk.devices()[0].driver in first["hardware"]


def test_progress_can_be_printed(capsys):
    (row,) = fk.sweep(make_graph, [4], plans={"auto": "auto"}, budget_s=0.01, progress=True).rows
    assert str(row) in capsys.readouterr().err


def test_crossings_pass_over_the_noise_and_other_hardware():
    times = {"a": [1, 2, 4, 32], "b": [4, 2.01, 1, 2]}
    rows = [
        Row(plan, size, "float32", "cpu", "one", "ok", time_s, 0.0, 1, "")
        for plan, own in times.items()
        for size, time_s in zip([1, 10, 100, 1000], own, strict=True)
    ]
    stranger = Row("c", 1, "float32", "cpu", "two", "ok", 9.0, 0.0, 1, "")
    (found,) = fk.Sweep((*rows, stranger)).crossings()
    assert (found.faster_below, found.faster_above, found.between) == ("a", "b", (1, 100))
    assert found.size == pytest.approx(10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"plans": {"x": "fast"}}, "unfused"),
        ({"dtypes": ["real"]}, "no dtype"),
        ({"devices": "cpu"}, "a list"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(fk.PlanError, match=message):
        fk.sweep(make_graph, [4], **options)


def test_a_cluster_of_two_loses_a_worker_and_no_result():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            resources={"cpu:0": 1},
            host="127.0.0.1",
            dashboard_address=None,
        ) as cluster,
        Client(cluster) as client,
    ):
        victim, pid = next(iter(client.run(os.getpid).items()))
        has_died = threading.Event()

        def kill_when_busy():
            while not client.processing().get(victim) and not has_died.wait(0.005):
                pass
            os.kill(pid, signal.SIGKILL)
            has_died.set()

        def make(size, dtype):
            if size == 3:
                threading.Thread(target=kill_when_busy, daemon=True).start()
            return make_graph(size, dtype)

        found = fk.sweep(make, range(1, 5), budget_s=0.3, client=client)
        assert has_died.is_set() and victim not in client.nthreads()
        assert [(row.size, row.status) for row in found.rows] == [
            (n, "ok") for n in range(1, 5) for _ in "ab"
        ]

        cancel, plan = threading.Event(), fk.Plan(make_graph(4, np.float32))
        assert (
            fk.tune(plan, 100, client=client, cancel=cancel, progress=lambda _: cancel.set())
            .compile()
            .verify()
        )
        assert cancel.is_set()
        with pytest.raises(fk.DeviceError, match="No worker declares a device that matches 'gpu'"):
            fk.sweep(make_graph, [4], devices=["gpu"], client=client)
