"""Devices, cores, precision, XLA's cache and TensorFlow's noise."""

import gzip
import logging
import os
import platform
import resource
import subprocess
import sys
import threading
from functools import cache

import numpy as np
import pytest

from running import ROOT, TINY, squadlab_process
from squadlab import machine
from squadlab.nn import backend, sessions, xla_cache
from squadlab.nn.backend import tf

pytestmark = pytest.mark.slow

ONE_GPU = "GPU 0: Tesla T4 (UUID: GPU-1)"
NOTEBOOK = """
import sys, threading
import tensorflow.compat.v1 as tf
print("IMPORTED", file=sys.stderr, flush=True)
from squadlab.nn import sessions

def cell():
    sessions.usable_precision("bfloat16")
    with tf.Graph().as_default() as graph, sessions.open_session(graph) as session:
        x = tf.placeholder(tf.float32, [None])
        print(session.run(tf.function(lambda x: 2 * x, jit_compile=True)(x), {x: [1, 2]}))

threads = [threading.Thread(target=cell) for _ in range(2)]
for thread in threads: thread.start()
for thread in threads: thread.join()
print("DONE", file=sys.stderr)
"""


@pytest.fixture
def hardware(monkeypatch, tmp_path, caplog):
    """Sets what the driver lists, and what TensorFlow finds."""

    def pretend(driver="", tensorflow="", visible=None):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{driver}'\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible or "")
        if visible is None:
            monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
        monkeypatch.setattr(sessions, "gpu_name", lambda: tensorflow)
        monkeypatch.setattr(sessions, "has_bfloat16", lambda: True)

    backend.import_tensorflow()
    caplog.set_level(logging.INFO, "squadlab")
    return pretend


def test_the_cpus_flags_pick_only_the_cpus_precision(hardware, caplog):
    hardware()
    sessions.announce_device("bfloat16")
    hardware(ONE_GPU, "Tesla T4")
    sessions.announce_device("bfloat16")
    on_cpu, on_gpu = caplog.messages
    assert "the CPU" in on_cpu and "in bfloat16" in on_cpu
    assert "Tesla T4" in on_gpu and "in float32" in on_gpu


@pytest.mark.parametrize(
    ("visible", "warns"),
    [(None, True), ("0", True), ("GPU-1", True), ("", False), ("-1", False), ("3", False)],
)
def test_a_gpu_that_tensorflow_cannot_use_is_named_unless_hidden(hardware, caplog, visible, warns):
    hardware(ONE_GPU, visible=visible)
    sessions.announce_device("float32")
    assert ("tensorflow[and-cuda]" in caplog.text) == warns


@pytest.mark.parametrize(
    ("driver", "gpu", "warns"), [("", 0, True), (ONE_GPU, 0, False), (ONE_GPU, 1, True), ("", -1, False)]
)
def test_a_gpu_that_is_not_there_means_the_cpu(hardware, caplog, driver, gpu, warns):
    hardware(driver)
    sessions.select_gpu(gpu)
    assert os.environ["CUDA_VISIBLE_DEVICES"] == str(gpu) and ("runs on the CPU" in caplog.text) == warns


@pytest.mark.parametrize(
    ("gpus", "visible", "taken"),
    [
        (2, None, ["0", "1", "0"]),
        (4, "3,1,2", ["3", "1", "2"]),
        (4, "GPU-1", ["GPU-1"] * 3),
        (2, "", [""] * 3),
        (0, None, [None] * 3),
    ],
)
def test_workers_take_the_visible_gpus_in_turn(hardware, gpus, visible, taken):
    for local_rank, expected in enumerate(taken):
        hardware("\n".join([ONE_GPU] * gpus), visible=visible)
        machine.take_own_gpu(local_rank)
        assert os.environ.get("CUDA_VISIBLE_DEVICES") == expected


@pytest.mark.parametrize(
    ("gpu", "gigabytes", "threads", "scale"), [("", 0, 4, 1), ("Tesla T4", 14, 1, 7), ("METAL", 0, 1, 1)]
)
def test_a_gpus_batches_follow_its_memory_and_not_the_cores(
    hardware, monkeypatch, gpu, gigabytes, threads, scale
):
    hardware(tensorflow=gpu)
    monkeypatch.setattr(sessions, "core_count", lambda: 8)
    monkeypatch.setattr(sessions, "_gpu_bytes", lambda: gigabytes * 2**30)
    assert (sessions.thread_count(), sessions.batch_scale()) == (threads, scale)


def test_a_model_trains_uncompiled_where_xla_fails(tmp_path):
    """XLA fails every compilation whose result it cannot store, and here its folder is under a file."""
    (tmp_path / "file").touch()
    broken = {"SQUADLAB_XLA": "1", "TF_XLA_FLAGS": f"--tf_xla_persistent_cache_directory={tmp_path}/file/xla"}
    outcome = squadlab_process(*TINY, f"--train_dir={tmp_path / 'run'}", env=os.environ | broken)
    assert outcome.status == 0 and outcome.err.count("runs uncompiled") == 1, outcome.err


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu.max": "200000 100000"}, 2),
        ({"cpu.max": "50000 100000"}, 1),
        ({"cpu.max": "9900000 100000"}, 64),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
        ({"cpu/cpu.cfs_quota_us": "250000", "cpu/cpu.cfs_period_us": "100000"}, 3),
    ],
)
def test_a_containers_quota_bounds_the_cores(tmp_path, monkeypatch, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert machine.core_count() == cores


def test_a_notebook_is_quiet_and_keeps_its_compiled_code(tmp_path):
    env = {name: value for name, value in os.environ.items() if not name.startswith(("TF_", "SQUADLAB_"))}
    env |= {"PYTHONPATH": str(ROOT / "code"), "SQUADLAB_CACHE": str(tmp_path)}
    env["TF_XLA_FLAGS"] = "--tf_xla_auto_jit=0"
    done = subprocess.run([sys.executable, "-c", NOTEBOOK], env=env, capture_output=True, text=True)
    assert done.stdout.count("[2. 4.]") == 2 and done.stderr.endswith("IMPORTED\nDONE\n"), done.stderr
    assert len(list(tmp_path.glob("xla-*/*.pb.gz"))) > 1  # One is the start-up's.


def test_keras_is_loaded_only_when_it_is_used():
    program = (
        "import sys; from squadlab import tf; tf.Graph(); print('keras' in sys.modules); "
        "from keras.src import optimizers; print(tf.keras.initializers.Ones()([1]).numpy())"
    )
    env = os.environ | {"PYTHONPATH": str(ROOT / "code")}
    done = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)
    assert done.stdout.split() == ["False", "[1.]"], done.stderr


def test_threads_give_stderr_back(capfd):
    def work():
        for _ in range(200):
            with backend.quietly():
                os.write(2, b"noise")

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    os.write(2, b"heard")
    assert capfd.readouterr().err == "heard"


@cache
def summing():
    with tf.Graph().as_default():
        x = tf.placeholder(tf.float32, [None])
        return x, tf.function(tf.reduce_sum, jit_compile=True)(x)


def compile_for(size):
    """A new session compiles afresh, or loads. Gives the names of the entries that XLA then has."""
    x, total = summing()
    with sessions.open_session(x.graph) as session:
        assert session.run(total, {x: np.ones(size)}) == size
    return set(tf.io.gfile.listdir(backend.XLA_FOLDER))


def forget():
    for name in tf.io.gfile.listdir(backend.XLA_FOLDER):
        tf.io.gfile.remove(f"{backend.XLA_FOLDER}/{name}")


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-40], lambda data: b"", lambda data: data[:200] + bytes(20) + data[220:]],
    ids=["cut", "empty", "changed"],
)
def test_a_damaged_entry_is_compiled_again_and_repaired(tmp_path, damage):
    compile_for(1), forget()
    (first,) = compile_for(2)
    (second,) = compile_for(3) - {first}
    xla_cache.save(tmp_path), forget()
    (tmp_path / f"{first}.gz").write_bytes(damage((tmp_path / f"{first}.gz").read_bytes()))
    xla_cache.load(tmp_path)
    assert compile_for(3) == {second} and compile_for(2) == {first, second}
    xla_cache.save(tmp_path), forget()
    xla_cache.load(tmp_path)
    assert compile_for(3) == {first, second}


def test_xla_uses_the_entries_that_are_loaded(tmp_path):
    compile_for(1), forget()
    (name,) = compile_for(5)
    (tmp_path / f"{name}.gz").write_bytes(gzip.compress(b"whole, but not XLA's"))
    xla_cache.load(tmp_path)
    with pytest.raises(tf.errors.OpError, match=name):
        compile_for(5)
    forget()


def test_a_full_or_missing_disk_stops_nothing(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        assert compile_for(4)
        xla_cache.save(tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())
    (tmp_path / "file").touch()
    xla_cache.save(tmp_path / "file" / "cache"), xla_cache.load(tmp_path / "file" / "cache")


def test_the_cache_drops_its_oldest_entries(tmp_path, monkeypatch):
    monkeypatch.setattr(xla_cache, "MAX_ENTRIES", 2)
    for age in range(4):
        (tmp_path / f"{age}.pb.gz").touch()
        os.utime(tmp_path / f"{age}.pb.gz", (0, 100 - age))
    xla_cache.load(tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["0.pb.gz", "1.pb.gz"]


def test_each_kind_of_gpu_has_its_own_cache(monkeypatch):
    folders = set()
    for name in ("", "Tesla T4", "NVIDIA A100"):
        monkeypatch.setattr(xla_cache, "gpu_name", lambda name=name: name)
        folders.add(xla_cache.folder_on_disk())
    assert len(folders) == 3


@pytest.mark.skipif(platform.machine() != "x86_64" or sys.platform != "linux", reason="needs x86-64 Linux")
def test_only_the_threads_that_run_batches_flush_subnormal_numbers():
    tiny = np.full(8, 1e-30, np.float32)
    with sessions.batch_threads() as threads:
        assert not threads.submit(np.multiply, tiny, 1e-10).result().any()
    assert (tiny * 1e-10).all()
