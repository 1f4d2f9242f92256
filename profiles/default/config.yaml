# Loaded on every call, and each key here replaces that of another profile: keep resources out.
cores: all
scheduler: greedy
rerun-incomplete: true
# The workflow takes a lock of its own, which needs no --unlock after a kill.
nolock: true
