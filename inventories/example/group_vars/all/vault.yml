---
# In your own inventory: a long random key, encrypted with `ansible-vault encrypt`.
vault_sglang_key: "{{ undef(hint='set vault_sglang_key to your own key') }}"
