---
argument_specs:
  main:
    short_description: Keep verified Hugging Face models in a folder
    description:
      - Run it on a Proxmox node for a folder that several containers mount, or inside one container.
    options:
      model_store_models:
        description: The models. One that is taken off the list stays on the disk.
        type: list
        elements: dict
        default: []
        options:
          id:
            description: The Hugging Face id.
            type: str
            required: true
          revision:
            description: A commit, tag or branch; by default C(main). A branch stays at the commit first downloaded.
            type: str
          name:
            description: The model's name in the store. By default the part of the id after the slash.
            type: str
          exclude:
            description: Patterns of files to leave out, in place of the weights for other engines.
            type: list
            elements: str
      model_store_path:
        description: The store. Services that give their model as an id find it in the default one.
        type: path
        default: /var/lib/gpufleet/models
      model_store_token:
        description: A Hugging Face token, for private and gated models. It is not stored on the host.
        type: str
        no_log: true
      model_store_python:
        description: An interpreter that has C(huggingface_hub). By default the role sets one up.
        type: path
