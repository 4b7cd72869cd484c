---
__sglang_operation: "{{ __sglang_step.operation | default(sglang_operation | default('apply')) }}"
# Not `none`, which ansible-core 2.18 turns into an empty string.
__sglang_runtime:
  packages: "{{ sglang_runtime_packages | default(omit) }}"
  overrides: "{{ sglang_runtime_overrides | default(omit) }}"
  excludes: "{{ sglang_runtime_excludes | default(omit) }}"
  python_version: "{{ sglang_runtime_python_version | default(omit) }}"
  no_deps: "{{ sglang_runtime_no_deps | default(omit) }}"
  index_url: "{{ sglang_runtime_index_url | default(omit) }}"
  extra_index_urls: "{{ sglang_runtime_extra_index_urls | default(omit) }}"
  wheelhouse: "{{ sglang_runtime_wheelhouse | default(omit) }}"
  git: "{{ sglang_runtime_git | default(omit) }}"
  git_revision: "{{ sglang_runtime_git_revision | default(omit) }}"
  git_subdirectory: "{{ sglang_runtime_git_subdirectory | default(omit) }}"
  system_packages: "{{ sglang_runtime_system_packages | default(omit) }}"
