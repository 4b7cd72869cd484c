---
model_store_models: []
model_store_path: /var/lib/gpufleet/models
