---
__sglang_runtime:
  packages: "{{ sglang_runtime_packages | default(none) }}"
  overrides: "{{ sglang_runtime_overrides | default(none) }}"
  excludes: "{{ sglang_runtime_excludes | default(none) }}"
  python_version: "{{ sglang_runtime_python_version | default(none) }}"
  no_deps: "{{ sglang_runtime_no_deps | default(none) }}"
  index_url: "{{ sglang_runtime_index_url | default(none) }}"
  extra_index_urls: "{{ sglang_runtime_extra_index_urls | default(none) }}"
  wheelhouse: "{{ sglang_runtime_wheelhouse | default(none) }}"
  git: "{{ sglang_runtime_git | default(none) }}"
  git_revision: "{{ sglang_runtime_git_revision | default(none) }}"
  git_subdirectory: "{{ sglang_runtime_git_subdirectory | default(none) }}"
  system_packages: "{{ sglang_runtime_system_packages | default(none) }}"
