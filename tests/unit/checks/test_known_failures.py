# SPDX-License-Identifier: GPL-3.0-or-later
import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._checks.baseline import Baseline
from ansible_collections.gpufleet.inference.plugins.module_utils._checks.fingerprint import Kinship
from ansible_collections.gpufleet.inference.plugins.module_utils._checks.outcome import Outcome


@pytest.mark.parametrize(
    ("check", "before", "touched", "blocks"),
    [
        ("tool_calls", "failed", {"max-running-requests"}, False),
        ("tool_calls", "failed", {"tool-call-parser"}, True),
        ("tool_calls", "failed", {"model"}, True),
        ("tool_calls", "failed", {"speculative-algorithm"}, False),
        ("tool_calls_streamed", "failed", {"speculative-algorithm"}, True),
        ("tool_calls", "inconclusive", set(), True),
        ("reasoning", "failed", {"tool-call-parser"}, False),
        ("long_prompt", "failed", {"runtime"}, True),
        ("long_prompt", "failed", {"env.NCCL_P2P_DISABLE"}, True),
        ("kv_pool", "failed", {"reasoning-parser"}, False),
        ("kv_pool", "failed", {"mem-fraction-static"}, True),
        ("prompt_2", "failed", {"expect"}, True),
        ("prompt_2", "failed", set(), False),
        ("same_process", "failed", set(), True),
        ("responsive", "failed", set(), True),
    ],
)
def test_failure_is_excused_only_if_known_and_untouched(check, before, touched, blocks):
    failure = Outcome(check, "failed", "")
    others = [Outcome("speed", "inconclusive", ""), Outcome("generation", "passed", "")]
    kinship = Kinship.OTHER if "model" in touched else Kinship.SAME
    baseline = Baseline(latest=[Outcome(check, before, "")], touched=touched, kinship=kinship)
    assert baseline.blocking([failure, *others]) == ([failure] if blocks else [])
