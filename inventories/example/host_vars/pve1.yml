---
# Eight identical GPUs: four for the container llm1, four for an SEV-SNP guest.
gpu_host_nvidia: {numa_node: 0}
gpu_host_vfio: {numa_node: 1}
# Refuses iommu=pt and identity domains, with which these GPUs' firmware does not boot (FSP error 0x177).
gpu_host_sev_snp: true
