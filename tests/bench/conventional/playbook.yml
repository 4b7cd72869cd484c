---
# The baseline: a templated unit, a restart handler and uri polling, written to be as quick as that way allows.
# It gathers no facts, stops with SIGINT as the collection does, and polls /ready every second.
- name: Deploy SGLang the conventional way
  hosts: sglang_servers
  gather_facts: false
  serial: "{{ conventional_serial | default('100%') }}"
  tasks:
    - name: Create the user
      ansible.builtin.user:
        name: conventional
        system: true

    - name: Check that the runtime is there
      ansible.builtin.stat:
        path: "{{ conventional_python }}"
        get_checksum: false
      register: runtime
      failed_when: not runtime.stat.exists

    - name: Write the units
      ansible.builtin.template:
        src: unit.j2
        dest: /etc/systemd/system/conventional-{{ item.name }}.service
        mode: "0644"
      loop: "{{ conventional_services }}"
      register: units
      notify: Restart what changed

    - name: Restart now
      ansible.builtin.meta: flush_handlers

    - name: Start and enable the services
      ansible.builtin.systemd_service:
        name: conventional-{{ item.name }}
        state: started
        enabled: true
      loop: "{{ conventional_services }}"

    - name: Wait until they are ready
      ansible.builtin.uri:
        url: http://127.0.0.1:{{ item.port }}/ready
      loop: "{{ conventional_services }}"
      register: ready
      until: ready.status == 200
      retries: "{{ conventional_retries | default(120) }}"
      delay: 1

  handlers:
    - name: Restart what changed
      ansible.builtin.systemd_service:
        name: conventional-{{ item.name }}
        state: restarted
        daemon_reload: true
      loop: "{{ units.results | select('changed') | map(attribute='item') }}"
