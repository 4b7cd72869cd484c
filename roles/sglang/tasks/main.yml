---
- name: Run the transaction to {{ sglang_operation }}
  gpufleet.inference.sglang_service:
    services: "{{ sglang_services }}"
    operation: "{{ sglang_operation }}"
    only: "{{ __sglang_step_only | default(sglang_only) }}"
    force: "{{ sglang_force }}"
    prune: "{{ sglang_runtime_prune | default(true) }}"
    runtime:
      packages: "{{ sglang_runtime_packages | default(omit) }}"
      no_deps: "{{ sglang_runtime_no_deps | default(omit) }}"
      index_url: "{{ sglang_runtime_index_url | default(omit) }}"
      extra_index_urls: "{{ sglang_runtime_extra_index_urls | default(omit) }}"
      wheelhouse: "{{ sglang_runtime_wheelhouse | default(omit) }}"
      git: "{{ sglang_runtime_git | default(omit) }}"
      git_revision: "{{ sglang_runtime_git_revision | default(omit) }}"
      git_subdirectory: "{{ sglang_runtime_git_subdirectory | default(omit) }}"
      system_packages: "{{ sglang_runtime_system_packages | default(omit) }}"
  register: sglang_result
