---
- name: Download and verify the models
  gpufleet.inference.model_download:
    id: "{{ model_store_model.id }}"
    revision: "{{ model_store_model.revision | default(omit) }}"
    name: "{{ model_store_model.name | default(omit) }}"
    exclude: "{{ model_store_model.exclude | default(omit) }}"
    path: "{{ model_store_path }}"
    token: "{{ model_store_token | default(omit) }}"
    python: "{{ model_store_python | default(omit) }}"
  loop: "{{ model_store_models }}"
  loop_control:
    loop_var: model_store_model
    label: "{{ model_store_model.id }}"
  register: model_store_result
