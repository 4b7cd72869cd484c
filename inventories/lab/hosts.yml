---
# The container that `make lab` starts. Reach it with tests/lab/run.
sglang_servers:
  hosts:
    lab1:
      ansible_host: 10.77.0.11
