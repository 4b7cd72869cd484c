---
# wave.yml for a fleet with no gateway. A task costs a process for each host, even if it is skipped.
- name: Change the services, if enough replicas are live
  ignore_unreachable: true
  block:
    - name: Count the live replicas
      ansible.builtin.import_tasks: count.yml

    - name: Change the services
      ansible.builtin.import_tasks: change.yml
      when: __sglang_fleet_capacity is reachable
  rescue:
    - name: Stop after this batch
      ansible.builtin.debug:
        msg: No further host is changed.

- name: Record the batch
  ansible.builtin.import_tasks: record.yml
