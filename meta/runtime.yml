---
requires_ansible: ">=2.18.0"
plugin_routing:
  # That action follows jobs, shows warnings and points out misspelt variables.
  modules:
    gpu_binding: {action_plugin: gpufleet.inference._job}
    pve_container: {action_plugin: gpufleet.inference._job}
    sglang_gateway: {action_plugin: gpufleet.inference._job}
    sglang_gateway_worker: {action_plugin: gpufleet.inference._job}
    sglang_runtime: {action_plugin: gpufleet.inference._job}
    sglang_service_info: {action_plugin: gpufleet.inference._job}
