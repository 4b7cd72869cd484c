# SPDX-License-Identifier: GPL-3.0-or-later
import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._errors import Refused
from ansible_collections.gpufleet.inference.plugins.plugin_utils import _services, _variables


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("sglang_service", "sglang_services"),
        ("sglnag_services", "sglang_services"),
        ("SGLANG_FORCE", "sglang_force"),
        ("gpu_host_vifo", "gpu_host_vfio"),
        ("gpu_hosts_vfio", "gpu_host_vfio"),
    ],
)
def test_a_misspelt_variable_is_named(written, meant):
    assert _variables.misspelt([written]) == {written: meant}


def test_the_operators_own_variables_are_not():
    assert _variables.misspelt(["sglang_min_replicas", "sglang_my_own_list", "my_sglang_services", "other"]) == {}


@pytest.mark.parametrize("text", ['[{"name": "a", "standby": true}]', "- name: a\r\n  standby: on\r\n"])
def test_services_given_as_text_are_read(text):
    assert _services.listed(text) == [{"name": "a", "standby": True}]


@pytest.mark.parametrize("nothing", [None, "", "[]", ()])
def test_no_services(nothing):
    assert _services.listed(nothing) == []


@pytest.mark.parametrize("wrong", ['[{"api_key": "hush"', {"api_key": "hush"}, "hush"])
def test_other_shapes_are_refused_without_being_quoted(wrong):
    with pytest.raises(Refused, match="sglang_services") as refusal:
        _services.listed(wrong)
    assert "hush" not in str(refusal.value)
