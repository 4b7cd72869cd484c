---
sglang_gateway_state: present
