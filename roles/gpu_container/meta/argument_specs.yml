---
argument_specs:
  main:
    short_description: Give a Proxmox container its GPUs, and make it ready for SGLang
    description:
      - Runs M(gpufleet.inference.pve_container) on the container's node. After a restart it verifies the services.
    options:
      gpu_container_node:
        description: The inventory host of the Proxmox node.
        type: str
        required: true
      gpu_container_vmid:
        description: The container's id.
        type: int
        required: true
      gpu_container_gpus:
        description: Exactly the container's GPUs, as a list of quoted PCI addresses or a mapping with C(numa_node).
        type: raw
        required: true
      gpu_container_mounts:
        description: Folders of the node to mount, each with C(source), C(path) and C(read_only), which defaults to true.
        type: raw
        default: []
      gpu_container_memory:
        description: The limit in MiB. A new container otherwise gets 80% of the memory of its GPUs' NUMA nodes.
        type: int
      gpu_container_network:
        description: Properties of C(net0), such as V(ip=192.0.2.20/24,gw=192.0.2.1). A new container starts from DHCP on vmbr0.
        type: str
      gpu_container_onboot:
        description: Whether it starts with the node. A new container does.
        type: bool
      gpu_container_pin_numa:
        description: Confine it to the CPUs and memory of its GPUs' NUMA nodes.
        type: bool
        default: true
      gpu_container_hostname:
        description: The host name of a new container. The default is its short inventory name.
        type: str
      gpu_container_template:
        description: The template of a new container. The default is the newest Debian standard template. A missing one is downloaded.
        type: str
      gpu_container_rootfs:
        description: The disk of a new container, as V(STORAGE:GIB). The default is 64 GiB on the only storage for containers.
        type: str
      gpu_container_models_disk:
        description:
          - A volume of a new container for downloaded models, as V(STORAGE:GIB), or V(none).
          - The default is half of what is free on a thinly provisioned storage, up to 2 TiB.
        type: str
      gpu_container_ssh_keys:
        description: Public keys to authorize for root. Without any, a new container gets those of the node's root.
        type: list
        elements: str
        default: []
      gpu_container_known_hosts:
        description: The file on the controller that learns the container's ssh host key through the node. Empty for none.
        type: str
        default: ~/.ssh/known_hosts
      gpu_container_allow_restart:
        description: Allow a restart, less memory or another network while the container is serving.
        type: bool
        default: false
      gpu_container_timeout:
        description: Seconds to wait for each of the container's shutdown, its start, and its services' models to load.
        type: int
        default: 1800
