---
sglang_gateway_host: 0.0.0.0
