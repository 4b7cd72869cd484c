---
- name: Put the stand-in engine and a stand-in hub on the node
  hosts: gpu_hosts
  gather_facts: false
  vars:
    share: "{{ guest_state }}/../lab/share"
  tasks:
    - name: Copy the engine's wheel
      ansible.builtin.copy:
        src: "{{ share }}/stand-in/wheels/sglang-99.0.1-py3-none-any.whl"
        dest: /root/engine.whl
        mode: "0644"

    - name: Copy the maker of tiny models
      ansible.builtin.copy:
        src: "{{ lookup('ansible.builtin.env', 'GPUFLEET_LAB') }}/tiny_models.py"
        dest: /root/tiny_models.py
        mode: "0644"

    - name: Copy the hub's client
      ansible.builtin.copy:
        content: "#!/usr/bin/python3\n{{ lookup('ansible.builtin.file', 'hub_client.py') }}"
        dest: /root/hub-client
        mode: "0755"

    - name: Make the engine's environment and the model
      ansible.builtin.shell: |
        set -e
        python3 -m venv --without-pip /models/engine
        python3 -m zipfile -e /root/engine.whl /models/engine/lib/python3*/site-packages
        python3 /root/tiny_models.py /srv/hub
        [ -z "$(ls /var/lib/vz/template/cache)" ]
      changed_when: true

    - name: Preview the whole run on the bare guest
      ansible.builtin.command:
        argv: [ansible-playbook, gpufleet.inference.site, --check, --diff, -i, "{{ guest_inventory }}", -i, "{{ playbook_dir }}/hosts.yml"]
      vars:
        guest_inventory: "{{ lookup('ansible.builtin.env', 'GPUFLEET_LAB') }}/../guest/molecule/connection.yml"
      delegate_to: localhost
      changed_when: false

    - name: See that the preview wrote nothing
      ansible.builtin.command: >-
        find / -xdev -newer /srv/hub/tiny-plain/model.safetensors
        ( -path '*gpufleet*' -o -path '/tank*' -o -path '/var/lib/vz/*' )
      register: written
      changed_when: false
      failed_when: written.stdout != ''
