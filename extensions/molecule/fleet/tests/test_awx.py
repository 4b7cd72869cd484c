# SPDX-License-Identifier: GPL-3.0-or-later
"""Each job template of extensions/awx, through real ansible-runner, as AWX would start it. No AWX takes part."""

from __future__ import annotations

import json
import shutil

import ansible_runner
import pytest
import yaml

from lab.deployment import SECRET, changed
from lab.fleet import ADMIN_KEY, GATEWAY, fresh_fleet
from lab.layout import CHECKOUT
from lab.playbooks import LAB_INVENTORY

AWX = CHECKOUT / "extensions/awx"
OBJECTS = yaml.load((AWX / "objects.yml").read_text(), yaml.BaseLoader)
TEMPLATES = {template["name"]: template for template in OBJECTS["awx_job_templates"]}


@pytest.fixture(scope="module")
def launch(api, tmp_path_factory):
    secrets = {"api_key": api["api_key"], "admin_key": ADMIN_KEY, "hf_token": f"{SECRET}of-the-hub"}
    injectors = OBJECTS["awx_credential_type"]["injectors"]["extra_vars"]
    credential = {variable: secrets[template.strip("{} ")] for variable, template in injectors.items()}

    def run(name, label, **answers):
        template, folder = TEMPLATES[name], tmp_path_factory.mktemp("job")
        survey = {question["variable"]: question["default"] for question in template["questions"]}
        assert set(answers) <= set(survey)
        env = {"HF_TOKEN": "{{ sglang_hf_token }}"}
        fleet.want(changed(api, api_key="{{ sglang_api_key }}", args={"label": label}, env=env))
        variables = {
            "sglang_compare_variants": {"current": {}, "other": {"args": {"label": "variant"}}},
            "sglang_compare_benchmark": {"rounds": 1, "input_tokens": 16, "output_tokens": 8},
            "sglang_compare_output": str(folder / "compare"),
        }
        gateway = {name: value for name, value in GATEWAY.items() if name not in credential}
        inventory = {
            "sglang_servers": {"hosts": fleet.hosts(), "vars": variables},
            "sglang_gateways": {"hosts": {fleet.names[0]: gateway}},
        }
        shutil.copytree(AWX / "project", folder / "project")
        shutil.copytree(LAB_INVENTORY / "group_vars", folder / "inventory/group_vars")
        (folder / "inventory/hosts.json").write_text(json.dumps(inventory))
        (folder / "env").mkdir()
        (folder / "env/extravars").write_text(json.dumps(survey | answers | credential))
        job = ansible_runner.run(
            private_data_dir=str(folder),
            playbook=template["playbook"],
            cmdline="--diff --check" if template["job_type"] == "check" else "--diff",
            envvars={"ANSIBLE_CONFIG": str(folder / "project/ansible.cfg")},
            verbosity=3,
            quiet=True,
        )
        events = list(job.events)
        assert SECRET not in json.dumps(events)
        (final,) = (event["event_data"] for event in events if event["event"] == "playbook_on_stats")
        return job.status, "\n".join(event.get("stdout", "") for event in events), final["artifact_data"]

    with fresh_fleet(1) as fleet:
        yield run


def outcomes(artifacts):
    return [(service["outcome"], service["revision"]) for service in artifacts["sglang"]["services"]]


def test_the_workflow_checks_rolls_out_and_verifies(launch):
    nodes = [node["unified_job_template"] for node in OBJECTS["awx_workflow"]["nodes"]]
    check, rollout, verify = (node["name"] for node in nodes if node["type"] == "job_template")

    status, output, artifacts = launch(check, "one")
    assert (status, outcomes(artifacts)) == ("successful", [("pending", None)])
    assert "+--label: one" in output

    status, output, artifacts = launch(rollout, "one")
    assert (status, outcomes(artifacts)) == ("successful", [("changed", 1)])
    assert "api verify: checking revision 1" in output

    status, _output, artifacts = launch(verify, "one")
    assert (status, outcomes(artifacts)) == ("successful", [("verified", 1)])


def test_rollback_and_the_refusal_that_follows_it(launch):
    answers = {"sglang_only": " api,", "sglang_batch_size": "50%"}
    assert launch("SGLang rollout", "two", **answers)[0] == "successful"
    status, _output, artifacts = launch("SGLang rollback", "two", **answers)
    assert (status, outcomes(artifacts)) == ("successful", [("changed", 1)])

    status, _output, artifacts = launch("SGLang rollout", "two", sglang_force="false")
    assert (status, artifacts["sglang"]["ok"]) == ("failed", False)
    assert "not tried again" in str(artifacts["sglang"]["errors"])


def test_status(launch):
    status, _output, artifacts = launch("SGLang status", "one")
    assert status == "successful"
    assert "99.0.1" in json.dumps(artifacts["sglang_status"])


def test_compare(launch):
    status, output, artifacts = launch("SGLang compare", "one", survey_concurrency="1, 2")
    assert status == "successful"
    assert "concurrency 2" in output
    assert "winners" in json.dumps(artifacts["sglang_compare"])
