---
gpu_hosts:
  hosts:
    pve1:
      gpu_host_nvidia: "{{ guest_node_1 }}"
      gpu_host_vfio: "{{ guest_node_0 }}"
      model_store_path: /tank/store
      model_store_python: /root/hub-client
      model_store_models: [{id: lab/tiny}]
sglang_servers:
  hosts:
    llm1:
      ansible_host: 10.78.0.20
      gpu_container_node: pve1
      gpu_container_vmid: 200
      gpu_container_gpus: "{{ guest_node_1 }}"
      gpu_container_network: ip=10.78.0.20/24
      gpu_container_mounts: [{source: /models, path: /models}, {source: /tank/store, path: /store}]
      gpu_container_known_hosts: "{{ guest_state }}/known_hosts"
      sglang_services:
        - name: api
          model: /store/tiny
          python: /models/engine/bin/python3
          args: {tp-size: 2}
          reasoning_parser: none
          tool_call_parser: none
