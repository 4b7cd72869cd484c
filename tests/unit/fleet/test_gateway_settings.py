# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._errors import Refused
from ansible_collections.gpufleet.inference.plugins.module_utils._gateway import replicas, settings

OPTIONS = {
    "version": "1.13.0",
    "host": "127.0.0.1",
    "port": 30080,
    "metrics_host": "127.0.0.1",
    "metrics_port": 29000,
    "api_key": None,
    "admin_key": "hush-admin",
    "allow_unauthenticated": False,
    "hold_seconds": 120,
    "args": {},
}


def parse(old=None, **options):
    return settings.Settings.parse(OPTIONS | options, old)


def test_no_secret_is_in_the_unit():
    args = {"tenant_api_key": "team:hush-tenant", "redis-url": "redis://user:hush-redis@db"}
    files = parse(api_key="hush-client", args=args).files()
    assert "hush" not in files[settings.UNIT_FILE]
    assert files[settings.SECRETS_FILE].count("hush") == 4


def test_neither_the_order_of_flags_nor_the_hold_is_a_reason_to_restart():
    one, other = {"policy": "random", "queue_size": 5}, {"--queue-size": 5, "policy": "random"}
    assert parse(args=one).files() == parse(args=other, hold_seconds=5).files()


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"host": "0.0.0.0"}, "anyone could use"),
        ({"host": "gateway1"}, "IP address"),
        ({"api_key": "same", "admin_key": "same"}, "must differ"),
        ({"port": 29000}, "two different ports"),
        ({"hold_seconds": 0}, "at least 1"),
        ({"version": "../1"}, "one release"),
        ({"args": {"api-k": "x"}}, "--api-key has an option"),
        ({"args": {"worker_urls": ["http://a"]}}, "not available"),
        ({"args": {"retry-max-retries": "many"}}, "whole number"),
        ({"args": {"retry-max": 5}}, "in full, as retry-max-retries"),
        ({"args": {"queue_size": 1, "queue-size": 2}}, "twice"),
        ({"args": {"selector": {"app": "llm"}}}, "KEY=VALUE"),
        ({"api_key": 83}, "api_key as text"),
        ({"admin_key": True}, "admin_key as text"),
        ({"version": "1.0"}, "one release"),
    ],
)
def test_refusals(options, complaint):
    with pytest.raises(Refused, match=complaint):
        parse(**options)


@pytest.mark.parametrize(
    ("written", "clean"),
    [
        ({"host": "localhost"}, {}),
        ({"host": "[0::1]"}, {"host": "::1"}),
        ({"api_key": "sk-1\r\n"}, {"api_key": "sk-1"}),
        ({"args": {"log-json": "True", "dp_aware": "false"}}, {"args": {"log-json": True}}),
        ({"args": {"retry-max-retries": "2"}}, {}),
    ],
)
def test_other_spellings_mean_the_same(written, clean):
    assert parse(**written).files() == parse(**clean).files()


def test_a_flag_that_is_off_is_shown_to_the_parser_but_not_to_the_gateway():
    given = parse(args={"log-jsno": False})
    assert "--log-jsno" in given.command(only_parse=True)
    assert "--log-jsno" not in given.command()


def test_a_key_that_goes_missing_is_kept_until_it_is_dropped_in_so_many_words():
    old = parse(api_key="hush-client")
    assert parse(old, host="0.0.0.0", api_key="", admin_key=None) == parse(host="0.0.0.0", api_key="hush-client")
    assert parse(old, allow_unauthenticated=True).api_key == ""


def test_a_replica_does_not_stand_in_for_itself_or_count_twice():
    with pytest.raises(Refused, match="leave 1 live"):
        replicas.require_spare("m", ["a"], ["a", "b", "b"], 2, lambda _url: True)


def test_a_live_replica_stays_unless_enough_others_answer():
    with pytest.raises(Refused, match=r"leave 1 live .* no answer from dead"):
        replicas.require_spare("m", ["live0"], ["live1", "dead"], 2, lambda url: url != "dead")


def test_a_dead_replica_may_be_replaced_and_a_large_fleet_is_not_asked_in_full():
    asked = []
    replicas.require_spare("m", ["dead"], ["dead too"], 1, lambda _url: False)
    replicas.require_spare("m", ["a"], list(map(str, range(50))), 1, lambda url: not asked.append(url))
    assert len(asked) < 5
