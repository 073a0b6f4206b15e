"""What a scheduler or a host program sets: shards, CPU quotas and BLAS threads."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from geneimpute._system.threads import _cgroup_quota, single_threaded_blas


@pytest.mark.skipif(os.name != "posix", reason="needs bash")
@pytest.mark.parametrize(
    ("tasks", "task", "shards", "expected"),
    [
        ([3], 3, "", "3/10"),
        ([1], 1, "", "1/10"),
        ([1, 7], 7, "", "7/10"),
        ([13], 13, "20", "13/20"),
        (range(1, 21), 3, "", "3/20"),
        (range(4), 0, "", "4/4"),
    ],
)
def test_the_job_script_keeps_each_task_s_shard(tmp_path, tasks, task, shards, expected):
    (tmp_path / "geneimpute").write_text('#!/bin/sh\necho "$@"\n')
    (tmp_path / "geneimpute").chmod(0o755)
    array = {"ID": task, "COUNT": len(tasks), "MIN": min(tasks), "MAX": max(tasks)}
    variables = {f"SLURM_ARRAY_TASK_{name}": str(value) for name, value in array.items()}
    variables |= {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SHARDS": shards}
    script = Path(__file__).parents[2] / "examples" / "batch.sbatch"
    command = subprocess.check_output(["bash", script, "in", "out"], env=variables, text=True)
    assert command == f"batch in -o out --shard {expected}\n"


@pytest.mark.parametrize("mount", ["cpuacct,cpu", "cpu,cpuacct", "cpu"])
def test_a_quota_is_found_under_any_spelling_of_its_mount(tmp_path, mount):
    (tmp_path / mount).mkdir()
    (tmp_path / mount / "cpu.cfs_quota_us").write_text("300")
    (tmp_path / mount / "cpu.cfs_period_us").write_text("100")
    (tmp_path / "membership").write_text("3:cpuacct,cpu:/job")
    assert _cgroup_quota(tmp_path, tmp_path / "membership") == 3


def test_a_call_on_another_thread_holds_blas_and_leaves_the_host_in_control():
    def blas_threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    def call():
        with single_threaded_blas():
            return blas_threads()

    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as pool:
        assert pool.submit(call).result() == {1}
        assert blas_threads() == {2}
        with threadpool_limits(1, "blas"):
            assert blas_threads() == {1}
