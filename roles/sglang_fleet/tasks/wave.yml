---
# No failure and no lost host may end the play here, or nothing would be put back, reverted or summed up.
- name: Take the services out and change them
  ignore_unreachable: true
  block:
    - name: Count the live replicas
      ansible.builtin.import_tasks: count.yml

    - name: Drain or hold in the gateways, if enough replicas are live
      gpufleet.inference.sglang_gateway_worker:
        workers: "{{ item.workers }}"
      loop: "{{ lookup('gpufleet.inference.fleet', 'leaving', wave=__sglang_fleet_wave, undo=__sglang_fleet_undo) }}"
      loop_control:
        label: "{{ item.workers | map(attribute='name') | join(', ') }}"
      when: __sglang_fleet_capacity is reachable
      delegate_to: "{{ item.gateway }}"
      register: __sglang_fleet_leaving

    - name: Change the services
      ansible.builtin.import_tasks: change.yml
      when: __sglang_fleet_capacity is reachable and __sglang_fleet_leaving is reachable
  rescue:
    - name: Stop after this batch
      ansible.builtin.debug:
        msg: No further host is changed.

- name: Bring the services back
  ignore_unreachable: true
  block:
    - name: Put back into the gateways, and verify through them
      gpufleet.inference.sglang_gateway_worker:
        workers: "{{ item.workers }}"
      loop: "{{ lookup('gpufleet.inference.fleet', 'returning', wave=__sglang_fleet_wave, undo=__sglang_fleet_undo) }}"
      loop_control:
        label: "{{ item.workers | map(attribute='name') | join(', ') }}"
      delegate_to: "{{ item.gateway }}"
      register: __sglang_fleet_returning
  rescue:
    - name: Stop after this batch
      ansible.builtin.debug:
        msg: No further host is changed.

- name: Record the batch
  ansible.builtin.import_tasks: record.yml
