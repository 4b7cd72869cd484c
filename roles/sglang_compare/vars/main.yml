---
__sglang_compare_name: "{{ __sglang_compare_plan.original.name }}"
__sglang_compare_file: >-
  {{ sglang_compare_output }}/{{ inventory_hostname }}-{{ __sglang_compare_name }}-{{
  __sglang_compare_time | regex_replace('[-:]', '') }}
__sglang_compare_report: >-
  {{ __sglang_compare_outcomes | gpufleet.inference.compare_report(__sglang_compare_plan.original,
  sglang_compare_variants, {'host': inventory_hostname, 'time': __sglang_compare_time}) }}
__sglang_compare_plan: >-
  {{ sglang_services | gpufleet.inference.compare_plan(sglang_compare_service, sglang_compare_variants) }}
# Extra vars and INI files give a list as 1,8 or as a single number.
__sglang_compare_levels: >-
  {{ ([sglang_compare_concurrency] | flatten | join(',')).split(',') | map('int') | unique | list }}
