---
# Each entry holds the options of the awx.awx module that configure.yml gives it to.
awx_credential_type:
  name: SGLang keys
  kind: cloud
  inputs:
    fields:
      - {id: api_key, label: The clients' key, type: string, secret: true}
      - {id: admin_key, label: The gateway's admin key (random if empty), type: string, secret: true}
      - {id: hf_token, label: Hugging Face token, type: string, secret: true}
    required: [api_key]
  injectors:
    extra_vars:
      sglang_api_key: !unsafe "{{ api_key }}"
      sglang_gateway_admin_key: !unsafe "{{ admin_key }}"
      sglang_hf_token: !unsafe "{{ hf_token }}"

awx_questions:
  - &only
    variable: sglang_only
    question_name: Services, with commas between them (all if empty)
    type: text
    required: false
    default: ""
  - &batch_size
    variable: sglang_batch_size
    question_name: Hosts at once after the canary, as a number or a percentage
    type: text
    required: true
    default: "1"
  - &force
    variable: sglang_force
    question_name: Try a configuration again that failed or was rolled back?
    type: multiplechoice
    choices: ["false", "true"]
    required: true
    default: "false"
  - &revert
    variable: sglang_revert_on_failure
    question_name: After a failure, revert the hosts already changed?
    type: multiplechoice
    choices: ["false", "true"]
    required: true
    default: "false"

awx_job_templates:
  - name: SGLang check
    playbook: rollout.yml
    job_type: check
    questions: &rollout [*only, *batch_size, *force, *revert]
  - {name: SGLang rollout, playbook: rollout.yml, job_type: run, questions: *rollout}
  - {name: SGLang rollback, playbook: rollback.yml, job_type: run, questions: [*only, *batch_size]}
  - {name: SGLang verify, playbook: verify.yml, job_type: run, questions: [*only]}
  - name: SGLang status
    playbook: status.yml
    job_type: run
    questions:
      - {variable: sglang_group, question_name: The group of hosts, type: text, required: true, default: sglang_servers}
  - name: SGLang compare
    playbook: compare.yml
    job_type: run
    questions:
      - variable: sglang_compare_service
        question_name: The service to vary (if the host has several)
        type: text
        required: false
        default: ""
      - variable: survey_concurrency
        question_name: Numbers of clients, with commas between them
        type: text
        required: true
        default: 1, 4, 16, 64

awx_workflow:
  name: SGLang change
  questions: *rollout
  nodes:
    - identifier: check
      unified_job_template: {name: SGLang check, type: job_template}
      related: {success_nodes: [{identifier: approve}]}
    - identifier: approve
      unified_job_template: {name: Approve what the check shows, type: workflow_approval, timeout: 86400}
      related: {success_nodes: [{identifier: rollout}]}
    - identifier: rollout
      unified_job_template: {name: SGLang rollout, type: job_template}
      related: {success_nodes: [{identifier: verify}]}
    - identifier: verify
      unified_job_template: {name: SGLang verify, type: job_template}
