---
argument_specs:
  main:
    short_description: Build an SGLang runtime ahead of its rollout
    description: See M(gpufleet.inference.sglang_runtime). The result is registered as C(sglang_runtime_result).
    options:
      sglang_runtime_version: {description: The SGLang release. 1.0.1 if left out., type: raw}
      sglang_runtime_state: {description: Whether it should exist., type: str, choices: [present, absent]}
      sglang_runtime_prune: {description: Set to false to keep runtimes that nothing needs., type: bool}
      sglang_runtime_packages: {description: Further requirements., type: list, elements: str}
      sglang_runtime_overrides: {description: Requirements that replace SGLang's own pins., type: list, elements: str}
      sglang_runtime_excludes: {description: Names of dependencies to leave out., type: list, elements: str}
      sglang_runtime_python_version: {description: The Python to use; in quotes., type: raw}
      sglang_runtime_no_deps: {description: Install only SGLang and the packages named., type: bool}
      sglang_runtime_index_url: {description: The package index., type: str}
      sglang_runtime_extra_index_urls: {description: Indexes that are asked first., type: list, elements: str}
      sglang_runtime_wheelhouse: {description: A folder of wheels on the host to use instead of any index., type: path}
      sglang_runtime_git: {description: A repository to install SGLang from., type: str}
      sglang_runtime_git_revision: {description: Its commit or tag., type: str}
      sglang_runtime_git_subdirectory: {description: The package's folder in it., type: str}
      sglang_runtime_system_packages: {description: Debian packages to install first., type: list, elements: str}
