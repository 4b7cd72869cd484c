---
argument_specs:
  main:
    short_description: Split a Proxmox node's GPUs between the NVIDIA driver and vfio-pci
    description:
      - Binds the GPUs by address with M(gpufleet.inference.gpu_binding), and installs a boot unit that prepares the
        device nodes and driver libraries for containers. The NVIDIA driver is checked, not installed.
    options:
      gpu_host_nvidia:
        description: The GPUs for the NVIDIA driver, as a list of quoted PCI addresses or a mapping with C(numa_node).
        type: raw
        default: []
      gpu_host_vfio:
        description: The GPUs for vfio-pci, in the same forms.
        type: raw
        default: []
      gpu_host_sev_snp:
        description: Whether the node is meant for SEV-SNP guests, which rules out C(iommu=pt) and identity domains.
        type: bool
        default: false
      gpu_host_kernel_parameters:
        description: Kernel parameters to add to those that are there, as a list or as text with spaces between them.
        type: raw
        default: []
      gpu_host_live:
        description: Whether provably idle cards may change their driver without a reboot.
        type: bool
        default: true
      gpu_host_allow_console:
        description: Allow the GPU that shows the console to go to vfio-pci.
        type: bool
        default: false
      gpu_host_allow_reboot:
        description: Allow the role to reboot the node, with all its guests, when the bindings need it.
        type: bool
        default: false
      gpu_host_reboot_timeout:
        description: Seconds to wait for the node to come back.
        type: int
        default: 1800
      gpu_host_state:
        description: V(absent) undoes the bindings, and removes the boot unit unless a container needs it.
        type: str
        choices: [present, absent]
        default: present
