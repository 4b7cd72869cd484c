# SPDX-License-Identifier: GPL-3.0-or-later
import threading

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._benchmark.figures import Timing, of_level
from ansible_collections.gpufleet.inference.plugins.module_utils._benchmark.load import Workload, measure
from ansible_collections.gpufleet.inference.plugins.module_utils._errors import Failure, Refused
from ansible_collections.gpufleet.inference.plugins.module_utils._http import Client
from scripted_server import Answer, ScriptedServer


def test_figures():
    fast = [Timing(0, 0.1, 1.1, 50, 101), Timing(0, 0.3, 2.0, 70, 101)]
    slow = [Timing(5, 5.2, 9.0, 50, 101), Timing(5, 5.6, 9.0, 70, 101)]
    level = of_level(2, [fast, slow, fast])
    assert level["tokens_per_second"] == {"median": 101, "low": 50.5, "high": 101}
    assert level["ttft_ms"] == {"median": 200, "low": 200, "high": 400}
    assert (level["itl_ms"]["median"], level["itl_p95_ms"]["median"]) == (13.5, 17)
    assert (level["requests"], level["input_tokens"]) == (6, 60)


def test_clients_run_together_with_prompts_that_share_no_prefix():
    together = threading.Barrier(3, timeout=10)
    server = ScriptedServer(lambda request: request.streamed and together.wait() < 0)
    with server.listening() as url:
        (level,) = measure(Client(url), Workload([3], 2, 500, 32, []))
    sent = [request for request in server.requests if request.streamed]
    assert (level["requests"], len(sent), level["output_tokens"]) == (12, 15, 32)
    assert 450 < level["input_tokens"] <= 505
    assert len({request.text[:20] for request in sent}) == 15


def test_failed_request_fails_the_benchmark():
    server = ScriptedServer(lambda request: request.streamed and Answer(finish="abort"))
    with server.listening() as url, pytest.raises(Failure, match="at concurrency 2: the server broke off"):
        measure(Client(url), Workload([2], 1, 10, 8, ["mine"]))


def test_impossible_workloads_are_refused():
    with pytest.raises(Refused, match="from 1 to 512"):
        Workload([1, 0], 1, 10, 8, [])
    with ScriptedServer(context=600).listening() as url, pytest.raises(Refused, match="do not fit"):
        measure(Client(url), Workload([1], 1, 512, 256, []))


def test_long_prompts_are_not_refused_where_a_gateway_states_no_context():
    with ScriptedServer(context=None, info=None).listening() as url:
        (level,) = measure(Client(url), Workload([1], 1, 8000, 8, []))
    assert level["input_tokens"] == pytest.approx(8000, rel=0.02)
