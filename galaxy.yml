---
namespace: gpufleet
name: inference
version: 0.1.0
readme: README.md
authors:
  - gpufleet.inference contributors
description: From bare PCI devices on Proxmox to verified SGLang endpoints, with rollouts that cannot leave a server down
license:
  - GPL-3.0-or-later
tags: [application, infrastructure, linux, gpu, sglang, proxmox]
repository: https://gpufleet.example/inference
build_ignore: [".*", Makefile, adopted, ansible.cfg, build, compare, extensions, pyproject.toml, tests]
