---
# Needs the collection awx.awx, and CONTROLLER_HOST and CONTROLLER_OAUTH_TOKEN in the environment. See docs/awx.md.
- name: Create the objects in AWX
  hosts: localhost
  gather_facts: false
  vars_files: [objects.yml]
  vars:
    awx_organization: Default
    awx_name: SGLang
  tasks:
    - name: Register the execution environment
      awx.awx.execution_environment:
        name: "{{ awx_name }}"
        image: "{{ awx_image }}"

    - name: Create the credential type
      awx.awx.credential_type:
        name: "{{ awx_credential_type.name }}"
        kind: "{{ awx_credential_type.kind }}"
        inputs: "{{ awx_credential_type.inputs }}"
        injectors: "{{ awx_credential_type.injectors }}"

    - name: Create the credential, unless it exists
      awx.awx.credential:
        name: "{{ awx_credential_type.name }}"
        organization: "{{ awx_organization }}"
        credential_type: "{{ awx_credential_type.name }}"
        state: exists

    - name: Create the project
      awx.awx.project:
        name: "{{ awx_name }}"
        organization: "{{ awx_organization }}"
        scm_type: git
        scm_url: "{{ awx_project_url }}"
        scm_update_on_launch: true
        default_environment: "{{ awx_name }}"
        wait: true

    - name: Create the inventory
      awx.awx.inventory:
        name: "{{ awx_name }}"
        organization: "{{ awx_organization }}"

    - name: Fill it from the project
      awx.awx.inventory_source:
        name: "{{ awx_name }}"
        organization: "{{ awx_organization }}"
        inventory: "{{ awx_name }}"
        source: scm
        source_project: "{{ awx_name }}"
        source_path: inventory/hosts.yml
        overwrite: true
        overwrite_vars: true
        update_on_launch: true

    - name: Create the job templates
      awx.awx.job_template:
        name: "{{ item.name }}"
        organization: "{{ awx_organization }}"
        project: "{{ awx_name }}"
        inventory: "{{ awx_name }}"
        playbook: "{{ item.playbook }}"
        job_type: "{{ item.job_type }}"
        credentials: ["{{ awx_machine_credential }}", "{{ awx_credential_type.name }}"]
        become_enabled: true
        diff_mode: true
        ask_limit_on_launch: true
        survey_enabled: true
        survey_spec: {name: "", description: "", spec: "{{ item.questions }}"}
      loop: "{{ awx_job_templates }}"
      loop_control:
        label: "{{ item.name }}"

    - name: Create the workflow
      awx.awx.workflow_job_template:
        name: "{{ awx_workflow.name }}"
        organization: "{{ awx_organization }}"
        ask_limit_on_launch: true
        survey_enabled: true
        survey_spec: {name: "", description: "", spec: "{{ awx_workflow.questions }}"}
        workflow_nodes: "{{ awx_workflow.nodes }}"
