# SPDX-License-Identifier: GPL-3.0-or-later
"""No accepted plan splits a group or a card, on generated machines and after an earlier plan."""

from __future__ import annotations

from dataclasses import replace

from ansible_collections.gpufleet.inference.plugins.module_utils._errors import Refused
from ansible_collections.gpufleet.inference.plugins.module_utils._gpu.boot import GRUB, Boot
from ansible_collections.gpufleet.inference.plugins.module_utils._gpu.holders import Holders
from ansible_collections.gpufleet.inference.plugins.module_utils._gpu.host import Host
from ansible_collections.gpufleet.inference.plugins.module_utils._gpu.iommu import Iommu
from ansible_collections.gpufleet.inference.plugins.module_utils._gpu.pci import Device
from ansible_collections.gpufleet.inference.plugins.module_utils._gpu.plan import Request, plan_binding
from ansible_collections.gpufleet.inference.plugins.module_utils._gpu.record import Record
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

GPU, AUDIO, USB, DISK, NIC, BRIDGE = "030000", "040300", "0c0330", "010802", "020000", "060400"
CARDS = [[GPU], [GPU], [GPU, AUDIO], [GPU, AUDIO, USB], [USB], [DISK], [NIC, NIC], [BRIDGE]]
examples = settings(max_examples=200, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))


@st.composite
def machines(draw, isolated=False):
    devices = {}
    for bus, classes in enumerate(draw(st.lists(st.sampled_from(CARDS), min_size=1, max_size=8))):
        group = bus if isolated else draw(st.integers(0, 7))
        for function, pci_class in enumerate(classes):
            if function and not isolated:
                group = draw(st.sampled_from([group, group, group, (group + 1) % 8]))
            address = f"0000:{bus:02x}:00.{function}"
            driver = "nvidia" if pci_class == GPU else "host"
            devices[address] = Device(address, "10de", "2bb5", pci_class, 0, group, driver)
    iommu = Iommu("amd", dict.fromkeys(range(8), "DMA"))
    return Host(devices, iommu, Boot(GRUB, [], [], "6.14", "6.14"), None, Holders({}), [], {})


def draw_request(data, host):
    gpus = [address for address, device in host.devices.items() if device.pci_class == GPU]
    sides = {gpu: data.draw(st.sampled_from(["vfio", "nvidia", None])) for gpu in gpus}
    return Request(**{side: [gpu for gpu in gpus if sides[gpu] == side] for side in ("nvidia", "vfio")})


def applied(host, plan):
    drivers = {**dict.fromkeys(plan.released, "host"), **plan.pinned}
    devices = {
        address: replace(device, driver=drivers.get(address, device.driver), override=plan.pinned.get(address))
        for address, device in host.devices.items()
    }
    return replace(host, devices=devices), Record(plan.pinned, dict.fromkeys(plan.pinned, "10de:2bb5"))


@examples
@given(machines(), st.data())
def test_no_accepted_plan_splits_a_group_or_a_card(host, data):
    record = Record()
    for _round in range(3):
        request = draw_request(data, host)
        try:
            plan = plan_binding(host, request, record, Record())
        except Refused:
            continue
        host, record = applied(host, plan)
        assert all(host.devices[gpu].driver == "nvidia" for gpu in request.nvidia)
        assert all(host.devices[gpu].driver == "vfio-pci" for gpu in request.vfio)
        taken = [device for device in host.devices.values() if device.driver == "vfio-pci"]
        assert not {device.pci_class for device in taken} & {DISK, NIC, BRIDGE}
        for device in host.devices.values():
            if device.pci_class != BRIDGE and device not in taken:
                assert device.group not in {other.group for other in taken}
                assert device.address[:-2] not in {other.address[:-2] for other in taken}
        assert plan_binding(host, request, record, Record()).pinned == plan.pinned


@examples
@given(machines(isolated=True), st.data())
def test_cards_in_groups_of_their_own_can_be_split_in_any_way(host, data):
    request = draw_request(data, host)
    devices = plan_binding(host, request, Record(), Record()).devices
    assert {address[:-2] for address in devices} == {gpu[:-2] for gpu in request.nvidia + request.vfio}
