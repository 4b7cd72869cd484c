# SPDX-License-Identifier: GPL-3.0-or-later
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._errors import Refused
from ansible_collections.gpufleet.inference.plugins.module_utils._handover import warming
from ansible_collections.gpufleet.inference.plugins.module_utils._host.nvidia import Gpu
from ansible_collections.gpufleet.inference.plugins.module_utils._plan import claims
from ansible_collections.gpufleet.inference.plugins.module_utils._plan.claims import Claim
from ansible_collections.gpufleet.inference.plugins.module_utils._preparation import hardware
from ansible_collections.gpufleet.inference.plugins.module_utils._sglang import resources, standby

GIB = 1 << 30
GPUS = [Gpu(str(index), f"GPU-{index}abc", f"00000000:0{index}:00.0", 80 * GIB, GIB) for index in range(8)]
GATED = {"gated-launch-port": {}}


@pytest.mark.parametrize(
    ("flags", "visible", "used"),
    [
        ({}, None, "0"),
        ({"tp-size": ["2"], "dp-size": ["2"]}, None, "0123"),
        ({"tp-size": ["2"], "base-gpu-id": ["4"], "gpu-id-step": ["2"]}, None, "46"),
        ({"tp-size": ["16"], "nnodes": ["2"]}, None, "01234567"),
        ({"tp-size": ["2"]}, ["GPU-7a", "3", "1"], "73"),
        ({"device": ["cpu"]}, None, ""),
    ],
)
def test_the_gpus_that_a_server_takes(flags, visible, used):
    assert resources.gpus_used(flags, visible, GPUS) == list(used)


@pytest.mark.parametrize(("visible", "cause"), [(["0", "1"], "needs 4 GPUs"), (["9"], "no GPU 9")])
def test_gpus_that_are_not_there_are_refused(visible, cause):
    with pytest.raises(Refused, match=cause):
        resources.gpus_used({"tp-size": ["4"]}, visible, GPUS)


def test_visible_gpus_are_read_as_far_as_cuda_reads_them():
    assert resources.visible_gpus({"CUDA_VISIBLE_DEVICES": "2,3 # second pair"}) == ["2", "3"]
    assert resources.visible_gpus({"CUDA_VISIBLE_DEVICES": "0,-1,1"}) == ["0"]


def test_what_clashes():
    first = Claim("a", "0.0.0.0", 1, ["0"], shares_gpus=True)
    assert first.clash(Claim("b", "127.0.0.1", 1)) == "port 1"
    assert first.clash(Claim("b", "127.0.0.1", 2, ["0"])) == "GPU 0"
    assert first.clash(Claim("b", "127.0.0.1", 2, ["0"], shares_gpus=True)) is None
    assert Claim("a", "127.0.0.2", 1).clash(Claim("b", "127.0.0.1", 1)) is None


def test_changes_that_depend_on_each_other_form_one_group():
    held = {name: Claim(name, "::", port, [str(port)]) for port, name in enumerate("abcd")}
    wanted = {
        "a": Claim("a", "::", 1),
        "b": Claim("b", "::", 0),
        "c": held["c"],
        "d": None,
        "e": Claim("e", "::", 9, ["3"]),
    }
    assert [sorted(group) for group in claims.groups(wanted, held)] == [["d", "e"], ["a", "b"], ["c"]]


@pytest.mark.parametrize(
    ("flags", "grammar", "free", "host", "reason"),
    [
        ({}, {}, {}, 99, "no launch gate"),
        ({"nccl-port": ["1"]}, GATED, {}, 99, "--nccl-port"),
        ({"dp-size": ["2"]}, GATED, {}, 99, "--dp-size"),
        ({}, GATED, {"0": 2 * GIB}, 99, "GPU 0 has 2.0 GiB"),
        ({}, GATED, {"0": 9 * GIB, "1": 4 * GIB}, 99, "GPU 1 has 4.0 GiB"),
        ({}, GATED, {"0": 9 * GIB}, 2, "2.0 GiB of memory"),
    ],
)
def test_why_there_is_no_standby(flags, grammar, free, host, reason):
    assert reason in standby.obstacle(flags, grammar, free, host * GIB)


def test_a_standby_may_take_a_quarter_of_what_was_free():
    assert standby.obstacle({"dp-size": ["1"]}, GATED, {"0": 8 * GIB}, 9 * GIB) is None
    assert standby.overreach({"0": 8 * GIB}, {"0": 6 * GIB}) is None
    assert "on GPU 0" in standby.overreach({"0": 8 * GIB}, {"0": 6 * GIB - 1})


def test_warming_leaves_room_for_pinned_pools_on_every_rank():
    flags = {"enable-hierarchical-cache": [], "hicache-size": ["100"]}
    pool = resources.pinned_pool(flags, [96 * GIB] * 8, weights=0)
    assert pool == 800 * 10**9
    assert warming.budget(1000 * GIB, 8, pool) == (1000 - 100 - 10) * GIB - pool
    assert warming.budget(1000 * GIB, 8, -pool) == warming.budget(1000 * GIB, 8, 0)
    assert warming.budget(GIB, 8, 0) == 0


def test_a_tiny_dev_shm_is_refused_and_a_full_one_pointed_out():
    with pytest.raises(Refused, match="64 MiB"):
        resources.shared_memory(64 << 20, 64 << 20)
    assert "100 MiB free" in resources.shared_memory(8 * GIB, 100 << 20)[0]
    assert resources.shared_memory(8 * GIB, 8 * GIB) == []


def test_ranks_on_nvlink_need_more_room_for_a_standby():
    free = dict.fromkeys("01234567", 8 * GIB)
    assert standby.obstacle({}, GATED, free, 99 * GIB) is None
    assert "wants 10.0" in standby.obstacle({}, GATED, free, 99 * GIB, nvlink=True)


def test_gpus_that_take_no_second_process_get_no_standby():
    assert standby.unshareable(["0", "1"], []) is None
    assert "GPU 1 is in exclusive-process" in standby.unshareable(["0", "1"], ["1"])
    assert "MIG" in standby.unshareable(["MIG-1234"], [])


@pytest.mark.parametrize(
    ("gpus", "env", "live", "translated", "nvlink", "off"),
    [
        ("01", {}, None, True, False, True),
        ("0", {}, None, True, False, False),
        ("01", {}, None, False, False, False),
        ("01", {}, None, True, True, False),
        ("01", {"NCCL_P2P_LEVEL": "SYS"}, None, True, False, False),
        ("01", {}, {}, True, False, False),
        ("01", {}, {"NCCL_P2P_DISABLE": "1"}, False, False, True),
    ],
)
def test_p2p_is_off_for_a_new_service_behind_a_translating_iommu(monkeypatch, gpus, env, live, translated, nvlink, off):
    monkeypatch.setattr(hardware.nvidia, "gpus", lambda: GPUS)
    monkeypatch.setattr(hardware.nvidia, "has_nvlink", lambda _index: nvlink)
    monkeypatch.setattr(hardware, "behind_translated_iommu", lambda _addresses: translated)
    old = None if live is None else SimpleNamespace(gpus=list(gpus), base_env=live, hand_written=None)
    assert hardware.must_avoid_p2p(SimpleNamespace(gpus=list(gpus), env=env), old) is off
