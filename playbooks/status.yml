---
- name: Show every SGLang service, ours or not
  hosts: "{{ sglang_group | default('sglang_servers') }}"
  gather_facts: false
  tasks:
    - name: Describe the services
      ansible.builtin.import_role:
        name: gpufleet.inference.sglang
        tasks_from: status

    - name: Print them as one table  # noqa: run-once[task]
      gpufleet.inference._status_table:
        hosts: "{{ dict(ansible_play_hosts_all | zip(results)) }}"
      vars:
        results: "{{ ansible_play_hosts_all | map('extract', hostvars, 'sglang_info') | map('default', {}) }}"
      run_once: true
