---
sglang_services: []
sglang_only: []
sglang_force: false
